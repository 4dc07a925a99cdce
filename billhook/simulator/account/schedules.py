"""Making, changing and releasing subscription schedules."""

from dataclasses import dataclass
from typing import Any

from billhook.simulator.account import objects, periods
from billhook.simulator.account.changes import Change, Changes
from billhook.simulator.account.pending_updates import PendingUpdates
from billhook.simulator.account.phases import Phases, dates_of, has_other_interval
from billhook.simulator.account.records import Impossible, Records
from billhook.simulator.account.subscriptions import Subscriptions, ends_with_period, period_end
from billhook.simulator.events import Json

MAX_PHASES = 10
"""How many present and future phases a schedule can have."""


@dataclass
class Schedules:
    records: Records
    subscriptions: Subscriptions
    phases: Phases
    pending_updates: PendingUpdates
    changes: Changes

    def create_schedule(self, subscription: str) -> str:
        """Put a subscription on a schedule, whose one phase is its present period."""
        stored = self.records.subscriptions[subscription]
        if stored["schedule"] or stored["status"] in (*objects.ENDED, "incomplete"):
            raise Impossible(f"{subscription} is not running, or already has a schedule.")
        customer, phase = stored["customer"], self.phases.present_phase(stored)
        phase["end_date"] = stored["cancel_at"] or phase["end_date"]
        id = self.records.world.new_id("sub_sched")
        schedule = objects.common(
            self.records.world, "subscription_schedule", id, self.records.now(customer)
        )
        schedule |= dict.fromkeys(("canceled_at", "completed_at", "released_at"))
        schedule.update(
            billing_mode=stored["billing_mode"],
            current_phase=dates_of(phase),
            customer=customer,
            end_behavior="cancel" if stored["cancel_at"] else "release",
            phases=[phase],
            released_subscription=None,
            status="active",
            subscription=subscription,
            test_clock=stored["test_clock"],
        )
        self.records.schedules.put(schedule)
        self.records.emit("subscription_schedule.created", schedule)
        self.subscriptions.update_subscription(subscription, schedule=id)
        return id

    def update_schedule(
        self, /, id: str, proration: str = "create_prorations", **fields: Any
    ) -> str:
        """Set the `phases`, of which the first is the present one, or any other field.

        The subscription loses what the present phase leaves out, even its trial.
        """
        schedule = self.active_schedule(id)
        stored = self.records.subscriptions[schedule["subscription"]]
        change = Change(proration=proration)
        if phases := fields.get("phases"):
            past = [
                each for each in schedule["phases"] if each["end_date"] <= phases[0]["start_date"]
            ]
            fields.update(current_phase=dates_of(phases[0]), phases=[*past, *phases])
            ends_trial = stored["status"] == "trialing" and not phases[0]["trial_end"]
            wanted = self.phases.fields_in(stored, phases[0])
            change = Change(wanted, phases[0]["discounts"], proration, restart=ends_trial)
        after = schedule | fields
        ends = after["phases"][-1]["end_date"] if after["end_behavior"] == "cancel" else None
        if ends != stored["cancel_at"]:
            change.fields.update(self.subscriptions.plan_to_end(stored, ends))
        self.changes.make_change(stored["id"], change)
        return self.records.edit(schedule, fields)

    def change_at_period_end(self, subscription: str, items: list[Json]) -> str:
        """Schedule other `phase_item`s for the next period, as the portal does for a downgrade."""
        stored = self.records.subscriptions[subscription]
        schedule = self.records.schedules[stored["schedule"] or self.create_schedule(subscription)]
        present = self.phases.present_phase(stored)
        present["start_date"], begins = schedule["current_phase"]["start_date"], present["end_date"]
        price = self.records.prices[items[0]["price"]]
        coming = present | {
            "billing_cycle_anchor": "phase_start" if has_other_interval(stored, price) else None,
            "end_date": periods.after(begins, price["recurring"]),
            "items": items,
            "start_date": begins,
            "trial_end": None,
        }
        return self.update_schedule(
            schedule["id"], phases=[present, coming], end_behavior="release"
        )

    def release_schedule(self, id: str, *, keep_end: bool = False) -> str:
        """Let the subscription go on as it is now. An end that the schedule had set goes too."""
        schedule = self.active_schedule(id)
        stored = self.records.subscriptions[schedule["subscription"]]
        drops_end = schedule["end_behavior"] == "cancel" and not keep_end
        fields = self.subscriptions.plan_to_end(stored, None) if drops_end else {}
        self.subscriptions.finish_schedule(
            schedule, "released", released_subscription=stored["id"], subscription=None
        )
        self.changes.change_subscription(stored["id"], Change(fields | {"schedule": None}))
        return id

    def active_schedule(self, id: str) -> Json:
        schedule = self.records.schedules[id]
        if schedule["status"] != "active":
            raise Impossible(f"The schedule {id} is {schedule['status']}, and cannot be changed.")
        return schedule

    def enter_next_phase(self, schedule: Json) -> None:
        """Move a schedule on in the middle of a period."""
        if not (phase := self.phases.phase_from(schedule, schedule["current_phase"]["end_date"])):
            self.release_schedule(schedule["id"])
            return
        stored = self.records.subscriptions[schedule["subscription"]]
        self.pending_updates.drop_pending(stored)
        self.records.edit(schedule, {"current_phase": dates_of(phase)})
        restart = phase["billing_cycle_anchor"] == "phase_start" or stored["status"] == "trialing"
        fields, proration = self.phases.fields_in(stored, phase), phase["proration_behavior"]
        self.changes.apply(stored, Change(fields, phase["discounts"], proration, restart=restart))

    def pass_phases(self, stored: Json, start: int | None) -> Json | None:
        """Move a schedule on to a new period at `start`, or else at the present period's end.

        Returns the subscription's fields from then on, or None if a phase has put that end off.
        """
        schedule = self.records.schedules.get(stored["schedule"])
        begins = start or period_end(stored)
        fields: Json = {}
        while schedule and schedule["current_phase"] and not ends_with_period(stored):
            if (turns := schedule["current_phase"]["end_date"]) > begins:
                break
            if turns == begins and self.phases.renews_into_next_phase(stored):
                fields |= self.phases.turn_phase(schedule, stored, begins)
                continue
            with self.records.dated(turns):
                self.enter_next_phase(schedule)
            if period_end(stored) > begins and not start:
                return None
        return fields
