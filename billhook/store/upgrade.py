"""Brings rows that an earlier release wrote into today's shape, as they are read.

Only this module knows the old shapes. Fields that only Stripe can fill in are the exception: see
`formats/revisions.py`.
"""

from collections.abc import Callable
from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from billhook.formats.cursors import CatchUpCursor, SweepCursor
from billhook.formats.rows import (
    LONG_AGO,
    AccessRow,
    AnnouncedChanges,
    ErasureRow,
    InvoiceRow,
    Link,
    OrderRow,
    SubscriptionRow,
    UserRow,
)
from billhook.models import Invoice, Order, Subscription

Attributes = dict[str, Any]
Step = Callable[[Attributes], Attributes]
"""Returns the attributes to set in a stored row: none, if the row needs no upgrade."""


def upgraded(attributes: Attributes, kind: type) -> Attributes:
    """Return a row's attributes as this release would have stored them.

    Raises `msgspec.ValidationError` if the row is damaged.
    """
    for step in _STEPS.get(kind, ()):
        attributes = attributes | step(attributes)
    return attributes


def with_link(row: SubscriptionRow, link: Link | None) -> SubscriptionRow:
    """Finish the upgrade of a subscription's row, given its customer's stored link.

    0.1 went by the link alone, and an upgrade moves nobody's subscription. So the link's user keeps
    it, as if its own Checkout had named them.
    """
    is_by_link = row.revision == 0 and link is not None and row.user_id == link.user_id
    return replace(row, checkout_user_id=row.user_id) if is_by_link else row


def _order_announcements(row: Attributes) -> Attributes:
    """0.1 did not list what it had announced, which was the order's status."""
    if row.get("announced") is not None:
        return {}
    status = msgspec.convert(row, Order).status
    return {"announced": [] if status == "pending" else [f"order.{status}"]}


def _invoice_announcements(row: Attributes) -> Attributes:
    """0.1 stored an invoice only to announce a payment or a failure, and followed it no further."""
    if row.get("announced") is not None:
        return {}
    invoice = msgspec.convert(row, Invoice)
    if invoice.status == "paid":
        return {"announced": ["invoice.paid"]}
    failure = f"invoice.payment_failed attempt {invoice.attempt_count}"
    return {"announced": [failure], "status_untracked": True}


def _erased_descriptions(row: Attributes) -> Attributes:
    """Up to 0.3, an erasure left the descriptions of a sale's `line_items`, which can be names."""
    lines = row.get("line_items") or ()
    if not (row.get("erased") and any(each.get("description") for each in lines)):
        return {}
    return {"line_items": [each | {"description": None} for each in lines]}


def _story(row: Attributes) -> Attributes:
    """Before 0.3 there were no lifecycle changes. What had happened by then is not announced."""
    if row.get("story") is not None:
        return {}
    subscription = msgspec.convert(row, Subscription)
    if subscription.status in ("incomplete", "incomplete_expired"):
        return {"story": AnnouncedChanges()}
    endings = (subscription.ends_at,) if subscription.ends_at else ()
    return {"story": AnnouncedChanges(started=True, endings=endings)}


def _user_announced(row: Attributes) -> Attributes:
    """An active user may have been imported in silence. Assume that any other was announced."""
    return {"announced": not row.get("active")} if row.get("announced") is None else {}


def _user_customers(row: Attributes) -> Attributes:
    """0.1 did not keep when a user bought through each customer. Their subscriptions tell."""
    if row.get("customers") is not None:
        return {}
    subscriptions = msgspec.convert(row, AccessRow).subscriptions
    live = {each.customer_id: each.created_at for each in subscriptions}
    return {"customers": dict.fromkeys(row.get("customer_ids", ()), LONG_AGO) | live}


def _erased_version(row: Attributes) -> Attributes:
    """0.2 did not keep an erased user's version. The time in seconds is above any that they had."""
    if row.get("last_version") is not None:
        return {}
    seconds = int(msgspec.convert(row.get("erased_at"), datetime).timestamp())
    return {"last_version": seconds}


def _sweep_position(row: Attributes) -> Attributes:
    """A sweep under way begins again: 0.2 had other stages, and 0.3 could lose its start time."""
    return {} if "settings" in row else {"unfinished": None}


def _events_set_aside(row: Attributes) -> Attributes:
    """0.2 and 0.3 set aside the events that the key could not read. Reach back for them."""
    window = row.get("unfinished") or {}
    if not (times := [each["parked_since"] for each in (row, window) if each.get("parked_since")]):
        return {}
    times += filter(None, [row.get("waiting_since")])
    return {"waiting_since": min(msgspec.convert(times, list[datetime])), "unfinished": None}


_STEPS: dict[type, tuple[Step, ...]] = {
    OrderRow: (_order_announcements, _erased_descriptions),
    Order: (_erased_descriptions,),
    InvoiceRow: (_invoice_announcements, _erased_descriptions),
    SubscriptionRow: (_story,),
    UserRow: (_user_announced, _user_customers),
    ErasureRow: (_erased_version,),
    SweepCursor: (_sweep_position,),
    CatchUpCursor: (_events_set_aside,),
}
