"""Keeping rows small: DynamoDB bills each kilobyte written, and takes no row over 400 KB."""

from functools import cache
from typing import Any

import msgspec
from msgspec import NODEFAULT, Struct

from billhook.formats.revisions import added_since
from billhook.formats.rows import AccessRow, OwnedRow

MAX_ROW_BYTES = 405_000
"""400 KiB, less room for the keys and for rounding."""
ALWAYS_FITS = 20
"""Subscriptions, each with Stripe's limit of 20 items, which need no measuring."""

_ADDED = added_since(0)
_LATER = frozenset({*_ADDED.subscription, *_ADDED.item})
_DETAILS = frozenset(_LATER - {"id", "new_lookup_key", "withheld", "granted", "granted_quantity"})
_UPGRADED = frozenset({"announced", "customers", "story"})
"""A row without one of these is taken for an earlier release's: see `store/upgrade.py`."""
_PERIODS = frozenset({"current_period_start", "current_period_end"})


def attributes(row: Struct) -> dict[str, Any]:
    """Return what to store of a row. A field with its default is left out, unless apps read it."""
    stored: dict[str, Any] = msgspec.to_builtins(row)
    if not isinstance(row, AccessRow | OwnedRow):
        return stored
    public = AccessRow.__struct_fields__ if isinstance(row, AccessRow) else ()
    slim = _without_defaults(row, stored) | {name: stored[name] for name in public}
    # Older rows lack the later fields, so every reader copes without them.
    for each in slim["subscriptions"] if public else ():
        for part in (each, *each["items"]):
            for name in [name for name in _LATER if _is_blank(part.get(name, 0))]:
                del part[name]
    return slim


def _without_defaults(struct: Struct, stored: dict[str, Any]) -> dict[str, Any]:
    slim = {}
    for name, default in _defaults(type(struct)).items():
        value = getattr(struct, name)
        if value == default and name not in _UPGRADED:
            continue
        slim[name] = stored[name]
        if isinstance(value, tuple) and value and isinstance(value[0], Struct):
            slim[name] = list(map(_without_defaults, value, stored[name]))
    return slim


@cache
def _defaults(kind: type[Struct]) -> dict[str, object]:
    return {
        each.name: each.default if each.default_factory is NODEFAULT else each.default_factory()
        for each in msgspec.structs.fields(kind)
    }


def shortened(row: AccessRow) -> dict[str, Any]:
    """Return the attributes to store in place of the row's own: none, unless it is too large.

    What `has` and `quantity` need always stays. The subscriptions' own rows keep everything.
    """
    if len(row.subscriptions) <= ALWAYS_FITS:
        return {}
    whole = msgspec.to_builtins(row)
    for dropped in (_DETAILS, _DETAILS | _PERIODS):
        if _size(whole) <= MAX_ROW_BYTES:
            break
        whole["subscriptions"] = [
            _without(each, dropped)
            | {"items": [_without(item, dropped | {"id"}) for item in each["items"]]}
            for each in whole["subscriptions"]
        ]
    # Without their funding, the subscriptions count as paid.
    funding: dict[str, Any] = {"funding": {}} if _size(whole) > MAX_ROW_BYTES else {}
    return {"subscriptions": whole["subscriptions"], **funding}


def _without(attributes: dict[str, Any], names: frozenset[str]) -> dict[str, Any]:
    return {name: v for name, v in attributes.items() if not (name in names or _is_blank(v))}


def _is_blank(value: object) -> bool:
    return value is None or value is False


def _size(value: object) -> int:
    """Measure a value by DynamoDB's rules, in bytes."""
    if isinstance(value, dict):
        return 3 + sum(1 + _size(name) + _size(each) for name, each in value.items())
    if isinstance(value, list | tuple):
        return 3 + sum(1 + _size(each) for each in value)
    if isinstance(value, str):
        return len(value.encode())
    return 1 if value is None or isinstance(value, bool) else 1 + (len(str(value)) + 1) // 2
