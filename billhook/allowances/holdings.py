"""Which plans a user holds, through what, and until when each is paid for."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from billhook.formats.usage import FOR_GOOD
from billhook.models import Access, Invoice, Item, Purchase, SubscriptionSummary

Plans = Mapping[str, Sequence[str]]
Arrears = Mapping[str, datetime]
"""Since when each `past_due` subscription is unpaid."""
_OF_A_PERIOD = ("subscription_create", "subscription_cycle")


class Holding(NamedTuple):
    plan: str
    seats: int
    paid_until: datetime
    """No window that starts from then on has this plan."""
    subscription: SubscriptionSummary | None = None


def holdings(access: Access, plans: Plans, arrears: Arrears) -> Iterator[Holding]:
    """Yield each way in which the user holds one of `plans`."""
    active = [each for each in access.subscriptions if each.active]
    for plan, prices in plans.items():
        names = (plan, *prices)
        held = [
            Holding(plan, _seats(item), _paid_until(subscription, arrears), subscription)
            for subscription in active
            for item in subscription.held_items
            if not item.names.isdisjoint(names)
        ]
        bought = (each for each in access.purchases if not each.names.isdisjoint(names))
        held += (Holding(plan, _seats(each), FOR_GOOD.end) for each in bought)
        if not held and any(name in access.features for name in names):
            # Stripe does not say which subscription gave a feature.
            until = max((_paid_until(each, arrears) for each in active), default=FOR_GOOD.end)
            held.append(Holding(plan, 1, until))
        yield from held


def unpaid_since(
    subscription: SubscriptionSummary, newest_first: Iterable[Invoice]
) -> datetime | None:
    """Return since when a `past_due` subscription is unpaid, or None if no window is affected.

    Its period does not say: that moves on while it is unpaid, and stays when an upgrade is.
    """
    began_at, since = period_start(subscription), None
    for invoice in (each for each in newest_first if each.subscription_id == subscription.id):
        if invoice.status == "paid" and invoice.billing_reason in _OF_A_PERIOD:
            # With no failed invoice stored yet, it is the renewal's, unless that is this one.
            return since or (began_at if invoice.created_at < began_at else None)
        if invoice.status in ("open", "uncollectible"):
            since = _billed_from(invoice)
    return since or began_at


def period_start(subscription: SubscriptionSummary) -> datetime:
    starts = filter(None, (item.current_period_start for item in subscription.items))
    return max(starts, default=subscription.created_at)


def anchor(subscription: SubscriptionSummary) -> datetime:
    """Return its billing anchor or, for a row from before that was stored, a time in step."""
    trial_end = subscription.trial_end if subscription.status == "trialing" else None
    return subscription.billing_anchor or trial_end or period_start(subscription)


def _billed_from(invoice: Invoice) -> datetime:
    """Stripe makes a renewal's invoice a little after the moment at which its periods meet."""
    times = (time for line in invoice.lines for time in (line.period_start, line.period_end))
    past = (time for time in times if time and time <= invoice.created_at)
    return max(past, default=invoice.created_at)


def _paid_until(subscription: SubscriptionSummary, arrears: Arrears) -> datetime:
    """Its end counts too, since the event that tells of it can be late."""
    return min(arrears.get(subscription.id, FOR_GOOD.end), subscription.ends_at or FOR_GOOD.end)


def _seats(held: Item | Purchase) -> int:
    return 1 if held.quantity is None else held.quantity
