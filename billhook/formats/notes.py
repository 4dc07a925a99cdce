"""What `Seller` notes in Stripe's metadata for the stack to read."""

from collections.abc import Mapping

from billhook.formats.schema import short_digest

GRANT = "billhook_grant"
"""On a grant, the id of the product that its coupon makes free."""
GRANT_DAYS = "billhook_grant_days"
GRANT_QUANTITY = "billhook_grant_quantity"
"""The terms of a grant, which the portal can change on the subscription itself."""


def lookup_key_note(price_id: str, lookup_key: str | None) -> dict[str, str]:
    """Return the metadata that keeps a price's lookup key, should Stripe move it to another."""
    return {_lookup_key_name(price_id): lookup_key} if lookup_key else {}


def noted_lookup_key(metadata: Mapping[str, str] | None, price_id: str) -> str | None:
    """Return the lookup key that a price had when it was sold, if that was noted."""
    return (metadata or {}).get(_lookup_key_name(price_id))


def _lookup_key_name(price_id: str) -> str:
    # A metadata key has at most 40 characters, and a price's id can be longer.
    return f"billhook_key_{short_digest(price_id)}"
