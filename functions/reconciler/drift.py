"""Whether a stored subscription still equals the one in Stripe's list."""

from datetime import datetime
from typing import Literal, TypeVar

from msgspec.structs import replace

from billhook.formats import revisions
from billhook.formats.rows import AccessRow, SubscriptionRow
from billhook.models import Subscription, SubscriptionSummary
from billhook.rules import owners, standing, subscriptions

Verdict = Literal["same", "missing", "outdated", "drifted"]
AnySubscription = TypeVar("AnySubscription", bound=SubscriptionSummary)


def compare(
    stored: SubscriptionRow | None, found: Subscription, metadata_user_id: str | None, now: datetime
) -> Verdict:
    """Compare a row with Stripe's subscription, whose `user_id` is from its own metadata.

    `drifted` means that an event was missed. `outdated` needs a sync too, but no event was due:
    there are new fields to fill in, a lookup key has changed, a user is to be looked for, or time
    has run out for a grant or for arrears.
    """
    if stored is None:
        return "missing"
    named = found.user_id or metadata_user_id
    from_checkout = stored.checkout_user_id or stored.user_id
    expected = subscriptions.row_for(found, stored, user_id=named or from_checkout)
    expected = expected.anonymized() if stored.erased else expected
    if subscriptions.changed_fields(_without_keys(stored), _without_keys(expected)):
        return "drifted"
    is_incomplete = stored.revision < revisions.REVISION or stored.items != expected.items
    if is_incomplete or standing.is_due(stored, now):
        return "outdated"
    if named or stored.checkout_user_id or stored.search_over or stored.erased or not found.live:
        return "same"
    # Its user, if it has one, came from metadata that is gone or from a link that may be wrong.
    return "outdated" if stored.user_id or owners.sessions_have_closed(found, now) else "same"


def is_listed(row: AccessRow | None, subscription: SubscriptionRow) -> bool:
    """Return whether a user's or customer's row gives the access that the subscription does."""
    if row is None:
        return False
    listed = next((each for each in row.subscriptions if each.id == subscription.id), None)
    if listed is None or not subscription.live:
        return (listed is not None) == subscription.live
    return _access_given(listed) == _access_given(subscription)


def _without_keys(subscription: AnySubscription) -> AnySubscription:
    items = (replace(item, lookup_key=None, new_lookup_key=None) for item in subscription.items)
    return replace(subscription, items=tuple(items))


def _access_given(subscription: SubscriptionSummary) -> object:
    """Return what even the shortened summary in a very large row holds."""
    items = [(each.price_id, each.lookup_key, each.quantity) for each in subscription.items]
    return subscription.status, subscription.withheld, subscription.user_id, items
