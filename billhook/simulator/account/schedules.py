"""Subscription schedules: the phases through which a subscription is to go."""

from typing import Any

from billhook.simulator.account import objects, periods
from billhook.simulator.account.cards import Outcome
from billhook.simulator.account.changes import Change, Changes
from billhook.simulator.account.records import Impossible, atomic
from billhook.simulator.account.subscriptions import ends_with_period, is_flexible, period_end
from billhook.simulator.events import Json

MAX_PHASES = 10
"""How many present and future phases a schedule can have."""

_SET_BY_PHASE = ("automatic_tax", "default_tax_rates", "description")
"""The subscription's fields that every phase replaces."""
_KEPT_UNLESS_SET = ("collection_method", "default_payment_method")


class Schedules(Changes):
    @atomic
    def create_schedule(self, subscription: str) -> str:
        """Put a subscription on a schedule, whose one phase is its present period."""
        stored = self.subscriptions[subscription]
        if stored["schedule"] or stored["status"] in (*objects.ENDED, "incomplete"):
            raise Impossible(f"{subscription} is not running, or already has a schedule.")
        customer, phase = stored["customer"], self._present_phase(stored)
        phase["end_date"] = stored["cancel_at"] or phase["end_date"]
        id = self.world.new_id("sub_sched")
        schedule = objects.common(self.world, "subscription_schedule", id, self.now(customer))
        schedule |= dict.fromkeys(("canceled_at", "completed_at", "released_at"))
        schedule.update(
            billing_mode=stored["billing_mode"],
            current_phase=_dates(phase),
            customer=customer,
            end_behavior="cancel" if stored["cancel_at"] else "release",
            phases=[phase],
            released_subscription=None,
            status="active",
            subscription=subscription,
            test_clock=stored["test_clock"],
        )
        self.schedules.put(schedule)
        self.emit("subscription_schedule.created", schedule)
        self.update_subscription(subscription, schedule=id)
        return id

    @atomic
    def update_schedule(
        self, /, id: str, proration: str = "create_prorations", **fields: Any
    ) -> str:
        """Set the `phases`, of which the first is the present one, or any other field.

        The subscription loses what the present phase leaves out, even its trial.
        """
        schedule = self.active_schedule(id)
        stored = self.subscriptions[schedule["subscription"]]
        change = Change(proration=proration)
        if phases := fields.get("phases"):
            past = [
                each for each in schedule["phases"] if each["end_date"] <= phases[0]["start_date"]
            ]
            fields.update(current_phase=_dates(phases[0]), phases=[*past, *phases])
            ends_trial = stored["status"] == "trialing" and not phases[0]["trial_end"]
            wanted = self._fields_in(stored, phases[0])
            change = Change(wanted, phases[0]["discounts"], proration, restart=ends_trial)
        after = schedule | fields
        ends = after["phases"][-1]["end_date"] if after["end_behavior"] == "cancel" else None
        if ends != stored["cancel_at"]:
            change.fields.update(self.plan_to_end(stored, ends))
        super().change_subscription(stored["id"], change)
        return self.edit(schedule, fields)

    @atomic
    def change_subscription(self, id: str, change: Change) -> str:
        """Change a subscription directly. The next phase of its schedule will overwrite that."""
        super().change_subscription(id, change)
        self._split_phase(self.subscriptions[id])
        return id

    @atomic
    def change_at_period_end(self, subscription: str, items: list[Json]) -> str:
        """Schedule other `phase_item`s for the next period, as the portal does for a downgrade."""
        stored = self.subscriptions[subscription]
        schedule = self.schedules[stored["schedule"] or self.create_schedule(subscription)]
        present = self._present_phase(stored)
        present["start_date"], begins = schedule["current_phase"]["start_date"], present["end_date"]
        price = self.prices[items[0]["price"]]
        coming = present | {
            "billing_cycle_anchor": "phase_start" if _other_interval(stored, price) else None,
            "end_date": periods.after(begins, price["recurring"]),
            "items": items,
            "start_date": begins,
            "trial_end": None,
        }
        return self.update_schedule(
            schedule["id"], phases=[present, coming], end_behavior="release"
        )

    @atomic
    def release_schedule(self, id: str, *, keep_end: bool = False) -> str:
        """Let the subscription go on as it is now. An end that the schedule had set goes too."""
        schedule = self.active_schedule(id)
        stored = self.subscriptions[schedule["subscription"]]
        drops_end = schedule["end_behavior"] == "cancel" and not keep_end
        fields = self.plan_to_end(stored, None) if drops_end else {}
        self._finish(schedule, "released", released_subscription=stored["id"], subscription=None)
        self.change_subscription(stored["id"], Change(fields | {"schedule": None}))
        return id

    @atomic
    def cancel_subscription(
        self, /, id: str, reason: str = "cancellation_requested", **fields: Any
    ) -> str:
        """End a subscription now, and with it its schedule."""
        super().cancel_subscription(id, reason, **fields)
        if schedule := self.schedules.get(self.subscriptions[id]["schedule"]):
            # Only an end that was planned brings its own `canceled_at`.
            planned = schedule["end_behavior"] == "cancel" and "canceled_at" in fields
            self._finish(schedule, "completed" if planned else "canceled")
        return id

    def next_phase(self, subscription: Json) -> Json | None:
        """The phase that a subscription's schedule has in store for it, if any."""
        schedule = self.schedules.get(subscription["schedule"])
        present = schedule and schedule["current_phase"]
        return self._phase_from(schedule, present["end_date"]) if schedule and present else None

    def active_schedule(self, id: str) -> Json:
        schedule = self.schedules[id]
        if schedule["status"] != "active":
            raise Impossible(f"The schedule {id} is {schedule['status']}, and cannot be changed.")
        return schedule

    def _begin_period(
        self,
        stored: Json,
        start: int | None,
        outcome: Outcome | None,
        reason: str = "subscription_cycle",
        changes: Json | None = None,
    ) -> None:
        """Begin a period in the schedule's next phase, if that has come."""
        schedule, begins = self.schedules.get(stored["schedule"]), start or period_end(stored)
        while schedule and schedule["current_phase"] and not ends_with_period(stored):
            if (turns := schedule["current_phase"]["end_date"]) > begins:
                break
            if turns == begins and self._renews_into_next_phase(stored):
                changes = (changes or {}) | self._turn_phase(schedule, stored, begins)
                continue
            with self.dated(turns):
                self._enter_next_phase(schedule)
            if period_end(stored) > begins and not start:
                return
        super()._begin_period(stored, start, outcome, reason, changes)

    def _renews_into_next_phase(self, stored: Json) -> bool:
        """Whether a period begins with the next phase.

        In flexible billing, a longer interval that keeps the old anchor is a change in mid-period.
        """
        phase = self.next_phase(stored)
        if not phase or phase["billing_cycle_anchor"] == "phase_start" or not is_flexible(stored):
            return True
        price, at = self.prices[phase["items"][0]["price"]], phase["start_date"]
        opens, _ = periods.around(stored["billing_cycle_anchor"], price["recurring"], at)
        return opens == at or not _other_interval(stored, price)

    def _turn_phase(self, schedule: Json, stored: Json, at: int) -> Json:
        """Move a schedule on at the end of a period, and return the subscription's new fields."""
        if not (phase := self._phase_from(schedule, at)):
            self._finish(
                schedule, "released", released_subscription=stored["id"], subscription=None
            )
            return {"schedule": None}
        self.edit(schedule, {"current_phase": _dates(phase)})
        fields = self._fields_in(stored, phase)
        items = fields["items"]
        resets = not is_flexible(stored) and _other_interval(stored, items[0]["price"])
        if resets or phase["billing_cycle_anchor"] == "phase_start":
            fields["billing_cycle_anchor"] = at
        discounts = self.redeem(phase["discounts"], stored["customer"], subscription=stored["id"])
        return fields | {"items": stored["items"] | {"data": items}, "discounts": discounts}

    def _enter_next_phase(self, schedule: Json) -> None:
        """Move a schedule on in the middle of a period."""
        if not (phase := self._phase_from(schedule, schedule["current_phase"]["end_date"])):
            self.release_schedule(schedule["id"])
            return
        stored = self.subscriptions[schedule["subscription"]]
        self._drop_pending(stored)
        self.edit(schedule, {"current_phase": _dates(phase)})
        restart = phase["billing_cycle_anchor"] == "phase_start" or stored["status"] == "trialing"
        fields, proration = self._fields_in(stored, phase), phase["proration_behavior"]
        self._apply(stored, Change(fields, phase["discounts"], proration, restart=restart))

    def _reward_payment(self, subscription: Json, invoice: Json, method: str | None) -> None:
        super()._reward_payment(subscription, invoice, method)
        self._split_phase(subscription)

    def _split_phase(self, stored: Json) -> None:
        """If a subscription's items have left its present phase, begin a phase that has them."""
        schedule = self.schedules.get(stored["schedule"])
        if not (schedule and schedule["current_phase"]):
            return
        phases, now = schedule["phases"], self.now(stored["customer"])
        at = [*map(_dates, phases)].index(schedule["current_phase"])
        present, items = phases[at], list(map(phase_item, stored["items"]["data"]))
        if items == present["items"] or now >= present["end_date"]:
            return
        over = [present | {"end_date": now}] if now > present["start_date"] else []
        rest = present | {"items": items, "start_date": max(now, present["start_date"])}
        phases = [*phases[:at], *over, rest, *phases[at + 1 :]]
        self.edit(schedule, {"current_phase": _dates(rest), "phases": phases})

    def _phase_from(self, schedule: Json, start: int) -> Json | None:
        return next((each for each in schedule["phases"] if each["start_date"] == start), None)

    def _present_phase(self, subscription: Json) -> Json:
        items, trialing = subscription["items"]["data"], subscription["status"] == "trialing"
        discounts = map(self.discounts.__getitem__, subscription["discounts"])
        return {
            **{name: subscription[name] for name in ("currency", *_SET_BY_PHASE)},
            **dict.fromkeys(("billing_cycle_anchor", "invoice_settings", *_KEPT_UNLESS_SET)),
            "discounts": [
                {
                    "coupon": each["source"]["coupon"],
                    "discount": each["id"],
                    "promotion_code": each["promotion_code"],
                }
                for each in discounts
            ],
            "end_date": period_end(subscription),
            "items": list(map(phase_item, items)),
            "metadata": {},
            "proration_behavior": "create_prorations",
            "start_date": items[0]["current_period_start"],
            "trial_end": subscription["trial_end"] if trialing else None,
        }

    def _fields_in(self, stored: Json, phase: Json) -> Json:
        """A subscription's fields in a phase. An unchanged price keeps its item."""
        held = stored["items"]["data"]
        kept = {item["price"]["id"]: item for item in held}
        period = {name: held[0][name] for name in ("current_period_start", "current_period_end")}
        items = []
        for wanted in phase["items"]:
            item = kept.get(wanted["price"]) or self.new_item(stored, self.prices[wanted["price"]])
            items.append(item | period | wanted | {"price": item["price"]})
        metadata = stored["metadata"] | phase["metadata"]
        fields = {name: phase[name] for name in _SET_BY_PHASE}
        fields |= {name: phase[name] for name in _KEPT_UNLESS_SET if phase[name]}
        if (days := (phase["invoice_settings"] or {}).get("days_until_due")) is not None:
            fields["days_until_due"] = days
        return fields | {"items": items, "metadata": {k: v for k, v in metadata.items() if v}}

    def _finish(self, schedule: Json, status: str, **fields: Any) -> None:
        schedule.update(fields, status=status, current_phase=None)
        schedule[f"{status}_at"] = self.now(schedule["customer"])
        self.emit(f"subscription_schedule.{status}", schedule)


def phase_item(item: Json) -> Json:
    """A subscription's item as a phase holds it."""
    copied: Json = {
        name: item[name] for name in ("metadata", "quantity", "tax_rates") if name in item
    }
    return {"price": item["price"]["id"], **copied}


def _other_interval(subscription: Json, price: Json) -> bool:
    return objects.period_of(price) != objects.period_of(subscription["items"]["data"][0]["price"])


def _dates(phase: Json) -> Json:
    return {"start_date": phase["start_date"], "end_date": phase["end_date"]}
