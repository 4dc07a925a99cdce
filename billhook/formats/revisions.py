"""Which fields each revision of the subscription row added, so that an upgrade is quiet.

Filling in a field that a stored row predates is neither a change nor drift. To add a field to
`Subscription` or `Item`, give it a default and list it under a new revision here.
"""

from typing import NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from billhook.models import SubscriptionSummary


class Added(NamedTuple):
    subscription: tuple[str, ...] = ()
    item: tuple[str, ...] = ()


ADDED = {
    1: Added(
        subscription=("cancellation_reason", "pause_behavior", "resumes_at"),
        item=("id", "unit_amount", "currency", "interval", "interval_count", "new_lookup_key"),
    ),
    2: Added(subscription=("started_at", "billing_anchor", "cancellation_feedback")),
    3: Added(
        subscription=("withheld", "granted", "granted_quantity", "grant_ends_at"),
        item=("withheld",),
    ),
}
REVISION = max(ADDED)
STANDING = 3
"""The first revision that was judged by its invoices."""

AnySubscription = TypeVar("AnySubscription", bound=SubscriptionSummary)
AnyStruct = TypeVar("AnyStruct", bound=Struct)


def added_since(revision: int) -> Added:
    """Return the fields that a row of this revision does not know."""
    later = [added for number, added in ADDED.items() if number > revision]
    return Added(
        subscription=tuple(name for each in later for name in each.subscription),
        item=tuple(name for each in later for name in each.item),
    )


def as_of(revision: int, subscription: AnySubscription) -> AnySubscription:
    """Return the subscription as a row of that revision would hold it."""
    if revision >= REVISION:
        return subscription
    added = added_since(revision)
    items = tuple(_blanked(item, added.item) for item in subscription.items)
    return replace(_blanked(subscription, added.subscription), items=items)


def _blanked(row: AnyStruct, names: tuple[str, ...]) -> AnyStruct:
    kept = (name for name in row.__struct_fields__ if name not in names)
    return type(row)(**{name: getattr(row, name) for name in kept})
