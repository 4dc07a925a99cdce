"""How an access row stores the items that give nothing, although their status says they do.

Apps in other languages take every one of `items` under such a status to be held. So items that
are withheld, alone or with their subscription, or have a quantity of 0, are stored only in
`all_items`. Likewise, the features that Stripe goes on giving to a withheld customer are stored
only in `all_features`.
"""

from typing import Any

from billhook.models import ACTIVE_STATUSES

Attributes = dict[str, Any]


def as_stored(row: Attributes, *, hides_features: bool) -> Attributes:
    """Return an access row's attributes, with only what is held in each subscription's `items`."""
    row = row | {"subscriptions": list(map(_with_held_items, row["subscriptions"]))}
    if hides_features and row.get("features"):
        return row | {"features": [], "all_features": row["features"]}
    return row


def as_read(row: Attributes) -> Attributes:
    """Undo `as_stored`."""
    if "all_features" in row:
        row["features"] = row.pop("all_features")
    subscriptions = row.get("subscriptions")
    for each in subscriptions if isinstance(subscriptions, list) else ():
        if isinstance(each, dict) and "all_items" in each:
            each["items"] = each.pop("all_items")
    return row


def _with_held_items(subscription: Attributes) -> Attributes:
    items = list(subscription["items"])
    given = [] if subscription.get("withheld") else items
    held = [each for each in given if each.get("quantity") != 0 and not each.get("withheld")]
    if held == items or subscription["status"] not in ACTIVE_STATUSES:
        return subscription
    return subscription | {"items": held, "all_items": items}
