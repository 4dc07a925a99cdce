"""What was paid for a subscription, over time. A user's credits are worked out from it.

Times are Unix seconds and prices are short digests, since every read of a user's row carries this.
"""

from collections import Counter
from collections.abc import Collection
from datetime import datetime
from typing import Self

from msgspec import Struct

from billhook.formats.schema import short_digest
from billhook.models import Item, SubscriptionSummary

FOREVER = 2**40
LONGEST_WINDOW = 366 * 86_400
ARREARS_STATUSES = ("past_due", "unpaid")


class Span(Struct, frozen=True, array_like=True):
    """Seats of a price for a span of time. They are negative if that time was credited back."""

    price: str
    seats: int
    start: int
    end: int


class Overcredit(Struct, frozen=True, array_like=True):
    """The lines of an invoice that credited time which was never paid for."""

    at: int
    """When the credit becomes a debt: at the end of the time that money had paid for."""
    spans: tuple[Span, ...]


class Adoption(Struct, frozen=True, array_like=True):
    """When billhook took over a subscription that was already running, and its anchor then."""

    at: int
    anchor: int


class Funding(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a subscription's invoices have paid for, and what has changed since the last one."""

    paid: tuple[Span, ...] = ()
    on_terms: tuple[Span, ...] = ()
    due_at: int = 0
    """What was sent `on_terms` counts as paid until then."""
    unpaid: tuple[Span, ...] = ()
    """What was billed, and whose payment failed or was lost in a dispute."""
    lapsed: tuple[Span, ...] = ()
    """The part of `unpaid` that once counted as paid, which still holds the windows in place."""
    overcredits: tuple[Overcredit, ...] = ()
    opening: tuple[Span, ...] = ()
    """The seats that are given on trust until a first invoice is paid."""
    free_at: tuple[int, ...] = ()
    """The last few times at which it began to cost nothing, as a trial or on a price of 0."""
    waived_until: int = 0
    """The end of the last period that the merchant waived, by a void or by pausing collection."""
    held_since: int = 0
    """From then on a credit may be waiting for an invoice, so no more counts than was held."""
    held: tuple[Span, ...] = ()
    changed_at: int = 0
    """Since when the subscription has had its present items. `held` has the earlier ones."""
    adoption: Adoption | None = None
    ended_at: int | None = None
    prices: dict[str, tuple[str, ...]] = {}
    """The names of those prices in the spans that the subscription's items do not show."""

    @property
    def free_since(self) -> int:
        return max(self.free_at, default=0)

    @classmethod
    def presumed(cls, subscription: SubscriptionSummary, at: datetime) -> Self:
        """Return the funding of a subscription that is older than what is known of its invoices.

        Its items count as paid for all of the present window, unless Stripe says that they are not.
        """
        began_at = period_start(subscription)
        is_trial = subscription.status == "trialing"
        trial_end = subscription.trial_end if is_trial else None
        anchor = seconds(subscription.billing_anchor or trial_end) or began_at
        start = seconds(subscription.created_at) - LONGEST_WINDOW
        has_renewed = began_at > seconds(subscription.trial_end or subscription.created_at)
        is_behind = subscription.status in ARREARS_STATUSES and has_renewed
        end = began_at if is_behind else period_end(subscription) or began_at + 1
        is_billed = (is_behind or subscription.status == "active") and not subscription.granted
        seats = billed_seats(subscription) if is_billed else {}
        return cls(
            paid=tuple(Span(price, count, start, end) for price, count in seats.items()),
            adoption=Adoption(max(seconds(at), began_at), anchor),
        )


def price_key(price_id: str) -> str:
    return short_digest(price_id)


def is_billed_ahead(item: Item) -> bool:
    """Return whether an invoice pays for an item's time. A metered one is billed afterwards."""
    return item.quantity is not None and item.unit_amount != 0


def billed_seats(subscription: SubscriptionSummary) -> dict[str, int]:
    """Return, by price, the seats that a subscription pays for ahead. A metered item has one."""
    seats: dict[str, int] = {}
    for item in (each for each in subscription.items if not each.withheld):
        if item.quantity is None or (item.quantity and is_billed_ahead(item)):
            key = price_key(item.price_id)
            seats[key] = seats.get(key, 0) + (item.quantity or 1)
    return seats


def period_start(subscription: SubscriptionSummary) -> int:
    starts = filter(None, (item.current_period_start for item in subscription.items))
    return seconds(max(starts, default=subscription.created_at))


def period_end(subscription: SubscriptionSummary) -> int:
    ends = filter(None, (item.current_period_end for item in subscription.items))
    return seconds(min(ends, default=None))


def seconds(time: datetime | None) -> int:
    return int(time.timestamp()) if time else 0


def paid_until(spans: Collection[Span]) -> int:
    """Return the end of the last time that is paid for and was not credited back, or 0."""
    for end in sorted({time for each in spans for time in (each.start, each.end)}, reverse=True):
        seats = Counter[str]()
        for each in spans:
            seats[each.price] += each.seats if each.start < end <= each.end else 0
        if +seats:
            return end
    return 0
