"""Checking what an app passes to a call about an allowance. Each raises `InvalidUse`."""

import uuid
from datetime import timedelta

from billhook.errors import InvalidUse
from billhook.formats.catalog import MAX_AMOUNT, Catalog, Unlimited

MAX_KEY_LENGTH = 500
LONGEST_TTL = timedelta(days=30)
"""A hold's key lasts longer, so that a late `settle` still finds it."""


def checked_allowance(name: str, catalog: Catalog) -> str:
    if not catalog.allowances:
        raise InvalidUse("There are no allowances. Pass `catalog`, or set BILLHOOK_CATALOG.")
    if not (isinstance(name, str) and name.strip() in catalog.allowances):
        known = ", ".join(map(repr, catalog.allowances))
        raise InvalidUse(f"The catalog has no allowance {name!r:.80}. It has {known}.")
    return name.strip()


def checked_amount(amount: object, least: int = 1) -> int:
    if not isinstance(amount, int) or isinstance(amount, bool):
        raise InvalidUse(f"The amount must be a whole number, as an int, not {amount!r:.80}.")
    if not least <= amount <= MAX_AMOUNT:
        raise InvalidUse(f"The amount must be a whole number from {least} to 10^15.")
    return amount


def checked_key(key: object) -> str:
    # Any other object's text may differ from one process to the next, or be the same for all.
    is_id = isinstance(key, str | int | uuid.UUID) and not isinstance(key, bool)
    text = str(key).strip() if is_id else ""
    if not 0 < len(text) <= MAX_KEY_LENGTH or text.encode(errors="ignore").decode() != text:
        raise InvalidUse(
            f"The key must be a text of 1 to {MAX_KEY_LENGTH} characters, an int or a UUID, "
            "such as the id of the request or of the thing."
        )
    return text


def checked_ttl(ttl: object) -> float:
    """Return a hold's time to live, in seconds."""
    seconds = ttl.total_seconds() if isinstance(ttl, timedelta) else ttl
    is_number = isinstance(seconds, int | float) and not isinstance(seconds, bool)
    if (
        isinstance(seconds, int | float)
        and is_number
        and 1 <= seconds <= LONGEST_TTL.total_seconds()
    ):
        return seconds
    raise InvalidUse(
        f"The ttl must be 1 second to 30 days, in seconds or as a timedelta, not {ttl!r:.80}."
    )


def checked_limit(limit: object) -> int | Unlimited | None:
    if limit is None:
        return None
    if isinstance(limit, str) and limit.strip().lower() == "unlimited":
        return "unlimited"
    if isinstance(limit, int) and not isinstance(limit, bool) and 0 <= limit <= MAX_AMOUNT:
        return limit
    raise InvalidUse('The limit must be a whole number from 0 to 10^15, "unlimited" or None.')
