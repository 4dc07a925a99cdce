"""A subscription's schedule, and the phases that change one item at the end of its period.

The merchant may have planned other things in the same schedule, such as a discount's end. All of
that is sent back as it was read, since an update unsets what it leaves out.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from billhook.selling.api import Params
from billhook.selling.objects import (
    Discount,
    Phase,
    PhaseItem,
    Price,
    Schedule,
    Subscription,
    SubscriptionItem,
)
from billhook.stripe import objects as stripe
from billhook.stripe.translate import id_of

_OF_ITS_START: dict[str, Any] = dict.fromkeys(
    ("add_invoice_items", "billing_cycle_anchor", "proration_behavior", "trial_end")
)
"""What belongs to the beginning of a phase, and must not happen again."""


def phases(full: Subscription) -> list[Phase]:
    """Return the present phase and those to come. Without a schedule there are none."""
    schedule = full.schedule
    if not (isinstance(schedule, Schedule) and schedule.current_phase):
        return []
    return [each for each in schedule.phases if each.end_date > schedule.current_phase.start_date]


@dataclass(frozen=True)
class Swap:
    """What is to stand in the place of one of a subscription's items after its present period."""

    full: Subscription
    item: SubscriptionItem
    is_successor: Callable[[Price], bool]
    """Whether a price in a later phase can stand for the item there."""
    price: Price | None
    """None drops the item."""
    quantity: int | None = None

    @property
    def at(self) -> int:
        return self.item.current_period_end or 0

    def is_planned(self) -> bool:
        """Return whether the next period has what is wanted."""
        phase = next((each for each in phases(self.full) if each.end_date > self.at), None)
        planned = self._counterpart(phase) if phase else self.item
        if not (planned and self.price):
            return not (planned or self.price)
        return (id_of(planned.price), planned.quantity) == (self.price.id, self.quantity)

    def leaves_nothing_planned(self) -> bool:
        """Return whether the schedule would have nothing to do, were the item swapped today."""
        present, *later = (self._swapped(each) for each in self._phases())
        return all(
            _terms(each) == _terms(present) and not (each.add_invoice_items or each.trial_end)
            for each in later
        )

    def request(self) -> Params:
        """Return the schedule's update."""
        planned = self._phases()
        before = [
            replace(e, end_date=min(e.end_date, self.at)) for e in planned if e.start_date < self.at
        ]
        before[-1] = replace(before[-1], end_date=self.at)
        after = [each for each in planned if each.end_date > self.at]
        if not after or after[0].start_date < self.at:
            going_on = replace(
                after[0] if after else before[-1], start_date=self.at, **_OF_ITS_START
            )
            after[:1] = [going_on]
        # Without a new anchor, Stripe can change the interval and collect nothing.
        restarts = self.price is not None and self.price.every != self.item.price.every
        anchor = "phase_start" if restarts else None
        after[0] = replace(after[0], billing_cycle_anchor=anchor, proration_behavior="none")
        sent = [_as_params(each) for each in (*before, *map(self._swapped, after))]
        if after[-1].end_date <= self.at:
            del sent[-1]["end_date"]
            sent[-1]["duration"] = (self.price or self.item.price).every
        return {"phases": sent, "proration_behavior": "none"}

    def _phases(self) -> list[Phase]:
        """The present phase has the items that are held, so that sending it changes nothing."""
        present, *later = phases(self.full)
        known = {id_of(each.price): each for each in present.items}
        items = [
            replace(known.get(e.price.id, PhaseItem(price=e.price)), quantity=e.quantity)
            for e in self.full.items.data
        ]
        trial_end = self.full.trial_end if self.full.status == "trialing" else None
        return [replace(present, items=items, **_OF_ITS_START | {"trial_end": trial_end}), *later]

    def _counterpart(self, phase: Phase) -> PhaseItem | None:
        others = {each.price.id for each in self.full.items.data} - {self.item.price.id}
        possible = [
            each
            for each in phase.items
            if isinstance(each.price, Price) and each.price.id not in others
            if each.price.id == self.item.price.id or self.is_successor(each.price)
        ]
        return min(possible, key=lambda e: id_of(e.price) != self.item.price.id, default=None)

    def _swapped(self, phase: Phase) -> Phase:
        old = self._counterpart(phase)
        items = [each for each in phase.items if each is not old]
        if self.price:
            # An item that was dropped comes back with its tax rates and metadata.
            kept = old or self._counterpart(self._phases()[0]) or PhaseItem(price=self.price)
            position = phase.items.index(old) if old else len(items)
            items.insert(position, replace(kept, price=self.price, quantity=self.quantity))
        return replace(phase, items=items)


def _terms(phase: Phase) -> Params:
    """Return what holds throughout a phase."""
    items = sorted(phase.items, key=lambda each: id_of(each.price))
    terms: Params = _as_params(
        replace(phase, items=items, start_date=0, end_date=0, **_OF_ITS_START)
    )
    return terms


def _as_params(value: Any) -> Any:
    """Return part of a schedule as a request spells it: with ids, and without what is unset."""
    match value:
        case stripe.Object(id=id):
            return id
        case Discount(discount=str(id)):
            # The coupon would begin the discount anew.
            return {"discount": id}
        case Discount(promotion_code=str(id)):
            return {"promotion_code": id}
        case msgspec.Struct():
            return _as_params(msgspec.structs.asdict(value))
        case dict():
            given = {name: _as_params(each) for name, each in value.items()}
            return {name: each for name, each in given.items() if each not in (None, [], {})}
        case list():
            return [_as_params(each) for each in value]
    return value
