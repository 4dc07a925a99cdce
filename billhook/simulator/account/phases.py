"""A schedule's phases, and what each means for its subscription."""

from dataclasses import dataclass

from billhook.simulator.account import objects, periods
from billhook.simulator.account.coupons import Coupons
from billhook.simulator.account.records import Records
from billhook.simulator.account.subscriptions import Subscriptions, is_flexible, period_end
from billhook.simulator.events import Json

_SET_BY_PHASE = ("automatic_tax", "default_tax_rates", "description")
"""The subscription's fields that every phase replaces."""

_KEPT_UNLESS_SET = ("collection_method", "default_payment_method")


@dataclass
class Phases:
    records: Records
    coupons: Coupons
    subscriptions: Subscriptions

    def next_phase(self, subscription: Json) -> Json | None:
        """The phase that a subscription's schedule has in store for it, if any."""
        schedule = self.records.schedules.get(subscription["schedule"])
        present = schedule and schedule["current_phase"]
        return self.phase_from(schedule, present["end_date"]) if schedule and present else None

    def present_phase(self, subscription: Json) -> Json:
        items, trialing = subscription["items"]["data"], subscription["status"] == "trialing"
        discounts = map(self.records.discounts.__getitem__, subscription["discounts"])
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

    def fields_in(self, stored: Json, phase: Json) -> Json:
        """A subscription's fields in a phase. An unchanged price keeps its item."""
        held = stored["items"]["data"]
        kept = {item["price"]["id"]: item for item in held}
        period = {name: held[0][name] for name in ("current_period_start", "current_period_end")}
        items = []
        for wanted in phase["items"]:
            item = kept.get(wanted["price"]) or self.subscriptions.new_item(
                stored, self.records.prices[wanted["price"]]
            )
            items.append(item | period | wanted | {"price": item["price"]})
        metadata = stored["metadata"] | phase["metadata"]
        fields = {name: phase[name] for name in _SET_BY_PHASE}
        fields |= {name: phase[name] for name in _KEPT_UNLESS_SET if phase[name]}
        if (days := (phase["invoice_settings"] or {}).get("days_until_due")) is not None:
            fields["days_until_due"] = days
        return fields | {"items": items, "metadata": {k: v for k, v in metadata.items() if v}}

    def renews_into_next_phase(self, stored: Json) -> bool:
        """Whether a period begins with the next phase.

        In flexible billing, a longer interval that keeps the old anchor is a change in mid-period.
        """
        phase = self.next_phase(stored)
        if not phase or phase["billing_cycle_anchor"] == "phase_start" or not is_flexible(stored):
            return True
        price, at = self.records.prices[phase["items"][0]["price"]], phase["start_date"]
        opens, _ = periods.around(stored["billing_cycle_anchor"], price["recurring"], at)
        return opens == at or not has_other_interval(stored, price)

    def turn_phase(self, schedule: Json, stored: Json, at: int) -> Json:
        """Move a schedule on at the end of a period, and return the subscription's new fields."""
        if not (phase := self.phase_from(schedule, at)):
            self.subscriptions.finish_schedule(
                schedule, "released", released_subscription=stored["id"], subscription=None
            )
            return {"schedule": None}
        self.records.edit(schedule, {"current_phase": dates_of(phase)})
        fields = self.fields_in(stored, phase)
        items = fields["items"]
        resets = not is_flexible(stored) and has_other_interval(stored, items[0]["price"])
        if resets or phase["billing_cycle_anchor"] == "phase_start":
            fields["billing_cycle_anchor"] = at
        discounts = self.coupons.redeem(
            phase["discounts"], stored["customer"], subscription=stored["id"]
        )
        return fields | {"items": stored["items"] | {"data": items}, "discounts": discounts}

    def split_phase(self, stored: Json) -> None:
        """If a subscription's items have left its present phase, begin a phase that has them."""
        schedule = self.records.schedules.get(stored["schedule"])
        if not (schedule and schedule["current_phase"]):
            return
        phases, now = schedule["phases"], self.records.now(stored["customer"])
        at = [*map(dates_of, phases)].index(schedule["current_phase"])
        present, items = phases[at], list(map(phase_item, stored["items"]["data"]))
        if items == present["items"] or now >= present["end_date"]:
            return
        over = [present | {"end_date": now}] if now > present["start_date"] else []
        rest = present | {"items": items, "start_date": max(now, present["start_date"])}
        phases = [*phases[:at], *over, rest, *phases[at + 1 :]]
        self.records.edit(schedule, {"current_phase": dates_of(rest), "phases": phases})

    def phase_from(self, schedule: Json, start: int) -> Json | None:
        return next((each for each in schedule["phases"] if each["start_date"] == start), None)


def phase_item(item: Json) -> Json:
    """A subscription's item as a phase holds it."""
    copied: Json = {
        name: item[name] for name in ("metadata", "quantity", "tax_rates") if name in item
    }
    return {"price": item["price"]["id"], **copied}


def has_other_interval(subscription: Json, price: Json) -> bool:
    return objects.period_of(price) != objects.period_of(subscription["items"]["data"][0]["price"])


def dates_of(phase: Json) -> Json:
    return {"start_date": phase["start_date"], "end_date": phase["end_date"]}
