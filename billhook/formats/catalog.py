"""The catalog: an app's plans, and how much of each allowance they and its packs give."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from billhook.errors import InvalidSetting
from billhook.plans import Plans

VARIABLE = "BILLHOOK_CATALOG"
MAX_BYTES = 100_000
MAX_NAME_LENGTH = 200
"""Stripe's limit on a lookup key."""
MAX_AMOUNT = 10**15
"""Sums of such amounts stay exact in JavaScript too, for a while."""

Period = Literal["day", "month", "year"]
Amount = Annotated[int, Meta(ge=0, le=MAX_AMOUNT)]
Credits = Annotated[int, Meta(gt=0, le=MAX_AMOUNT)]
Percentages = tuple[Annotated[int, Meta(ge=1, le=100)], ...]
Unlimited = Literal["unlimited"]


class PerSeat(Struct, frozen=True, forbid_unknown_fields=True):
    per_seat: Amount


Quota = Amount | Unlimited | PerSeat


class Allowance(Struct, frozen=True, kw_only=True, omit_defaults=True):
    resets: Period | None = None
    """None for a limit on things held."""
    free: Amount | Unlimited = 0
    plans: dict[str, Quota] = {}
    trial: Amount | Unlimited | None = None
    """For a whole trial. None gives the plan's quota for one seat."""
    notify_at: tuple[int, ...] = ()
    """The percentages of `included` whose use is announced."""
    packs: dict[str, int] = {}
    packs_since: datetime | None = None


class Packs(Struct, frozen=True, omit_defaults=True):
    """The packs of one allowance."""

    credits: dict[str, int]
    """By price id, lookup key or product id."""
    since: datetime | None = None


class Catalog(Struct, frozen=True, kw_only=True, omit_defaults=True, dict=True):
    plans: dict[str, tuple[str, ...]] = {}
    add_ons: tuple[str, ...] = ()
    """The plans that may be held beside another. The others are alternatives."""
    allowances: dict[str, Allowance] = {}

    @property
    def packs(self) -> dict[str, Packs]:
        """The packs of each allowance that has any."""
        sold = {name: each for name, each in self.allowances.items() if each.packs}
        return {name: Packs(each.packs, each.packs_since) for name, each in sold.items()}

    @cached_property
    def as_plans(self) -> Plans:
        """What it alone says of prices. Every access check asks, so it is worked out once."""
        return self.to_plans()

    def to_plans(self, lifetime_prices: Iterable[str] = ()) -> Plans:
        """Return what it says of prices, together with the stack's `lifetime_prices`."""
        return Plans(
            prices=self.plans,
            add_ons=self.add_ons,
            lifetime_prices=frozenset(lifetime_prices),
            packs=frozenset(name for each in self.allowances.values() for name in each.packs),
        )

    def to_json(self) -> str:
        # Not sorted, since the order of the plans ranks them.
        return msgspec.json.encode(self).decode()


Source = str | os.PathLike[str] | Mapping[str, Any] | Catalog

_WHOLE = "a whole number from {} to 10^15"
_ADVICE: dict[Any, str] = {
    Period | None: '"day", "month" or "year", or leave it out for a limit on things held',
    Amount | Unlimited: f'{_WHOLE.format(0)}, or "unlimited"',
    Quota: f'{_WHOLE.format(0)}, "unlimited" or {{"per_seat": 500}}',
    Percentages: "a list of whole percentages from 1 to 100, such as [80, 100]",
    Credits: _WHOLE.format(1),
    Annotated[datetime, Meta(tz=True)] | None: 'a time with its zone, like "2027-01-31T09:00:00Z"',
    tuple[str, ...]: 'a list of prices, such as ["pro_monthly", "pro_yearly"]',
}


def load(source: Source) -> Catalog:
    """Read a catalog from its file, or check a mapping of the same shape.

    Raises `InvalidSetting`, naming the place and the cause.
    """
    if isinstance(source, Catalog):
        return source
    path = Path(os.fspath(source).strip()) if isinstance(source, str | os.PathLike) else None
    try:
        return _catalog(_read(path) if path else source)
    except InvalidSetting as error:
        raise InvalidSetting(f"catalog{f' {str(path)!r}' if path else ''}: {error}") from None


def find(source: Source | None) -> Catalog:
    """Load the catalog that is given, or else the one that the environment names, if any."""
    if source is None:
        source = os.environ.get(VARIABLE, "").strip() or Catalog()
    return load(source)


def plans(given: object) -> dict[str, tuple[str, ...]]:
    """Check plans as a catalog has them. Raises `InvalidSetting`."""
    entries = _entries(given, "plans")
    return {name: _prices(each, f"plans.{name}") for name, each in entries.items()}


def _read(path: Path) -> object:
    try:
        with path.expanduser().open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InvalidSetting(f"it is over the limit of {MAX_BYTES:,} bytes.")
        return json.loads(content, object_pairs_hook=_Pairs, parse_float=_decimal)
    except InvalidSetting:
        raise
    except OSError as error:
        raise InvalidSetting(f"it cannot be read from {Path.cwd()}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InvalidSetting(f"it is not JSON: {error}.") from None


def _decimal(written: str) -> float | str:
    """Keep 1.000 as text, which is then refused: to many it means a thousand."""
    return written if re.fullmatch(r"\d+\.\d{3}", written) else float(written)


class _Pairs(dict[str, object]):
    """A JSON object that remembers its names as written, since a dict would drop a repeated one."""

    def __init__(self, pairs: list[tuple[str, object]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def _catalog(given: object) -> Catalog:
    parts = _entries(given, "the top level", Catalog.__struct_fields__)
    named = plans(parts.get("plans", {}))
    allowances = _entries(parts.get("allowances", {}), "allowances")
    return Catalog(
        plans=named,
        add_ons=_add_ons(parts.get("add_ons", ()), named),
        allowances={
            name: _allowance(each, f"allowances.{name}", named) for name, each in allowances.items()
        },
    )


def _prices(given: object, place: str) -> tuple[str, ...]:
    listed = _value([given] if isinstance(given, str) else given, place, tuple[str, ...])
    if not listed:
        raise InvalidSetting(f"{place} is empty. List the prices that give this plan.")
    return tuple(dict.fromkeys(_name(each, place) for each in listed))


def _add_ons(given: object, plan_names: Iterable[str]) -> tuple[str, ...]:
    listed = [given] if isinstance(given, str) else given
    if not isinstance(listed, list | tuple):
        raise InvalidSetting(f'add_ons is {_shown(given)}. Use a list of plans, like ["storage"].')
    names = dict.fromkeys(_name(each, "add_ons") for each in listed)
    return tuple(_entries(names, "add_ons", plan_names))


def _allowance(given: object, place: str, plan_names: Iterable[str]) -> Allowance:
    parts = _entries(given, place, Allowance.__struct_fields__)
    quotas = _entries(parts.get("plans", {}), f"{place}.plans", plan_names)
    packs = _entries(parts.get("packs", {}), f"{place}.packs")
    zoned = Annotated[datetime, Meta(tz=True)] | None
    trial = parts.get("trial")
    if trial is not None and parts.get("resets") is None:
        raise InvalidSetting(
            f'{place} has "trial" without "resets". A limit on things held follows the plan.'
        )
    percentages = _value(parts.get("notify_at", ()), f"{place}.notify_at", Percentages)
    return Allowance(
        resets=_value(parts.get("resets"), f"{place}.resets", Period | None),
        free=_value(parts.get("free", 0), f"{place}.free", Amount | Unlimited),
        plans={name: _value(e, f"{place}.plans.{name}", Quota) for name, e in quotas.items()},
        trial=None if trial is None else _value(trial, f"{place}.trial", Amount | Unlimited),
        notify_at=tuple(sorted({*percentages})),
        packs={name: _value(e, f"{place}.packs.{name}", Credits) for name, e in packs.items()},
        packs_since=_value(parts.get("packs_since"), f"{place}.packs_since", zoned),
    )


def _entries(given: object, place: str, known: Iterable[str] | None = None) -> dict[str, object]:
    """Return an object's values by name. With `known`, it may have no other names."""
    if not isinstance(given, Mapping):
        raise InvalidSetting(f"{place} is {_shown(given)}. Use an object, in braces.")
    entries = {}
    for written, value in given.pairs if isinstance(given, _Pairs) else given.items():
        name = _name(written, place)
        if name in entries:
            raise InvalidSetting(f"{place} has {name!r} twice. Keep one.")
        if known is not None and name not in known:
            choices = ", ".join(map(repr, known)) or 'those under "plans", which has none'
            raise InvalidSetting(f"{place} has the unknown name {name!r}. Use one of {choices}.")
        entries[name] = value
    return entries


def _name(given: object, place: str) -> str:
    name = given.strip() if isinstance(given, str) else ""
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
        raise InvalidSetting(
            f"{place} has the name {_shown(given)}. Use 1 to {MAX_NAME_LENGTH} visible characters."
        )
    return name


def _value(given: object, place: str, kind: Any) -> Any:
    try:
        return msgspec.convert(_as_meant(given), kind)
    except (msgspec.ValidationError, UnicodeError):
        raise InvalidSetting(f"{place} is {_shown(given)}. Use {_ADVICE[kind]}.") from None


def _as_meant(value: object) -> object:
    """Take "Month" for "month", and 20.0, 2e1 or "20" for 20."""
    match value:
        case str() if re.fullmatch(r"[0-9]{1,16}", value.strip()):
            return int(value)
        case str():
            return value.strip().lower()
        case float() if value.is_integer():
            return int(value)
        case list():
            return [_as_meant(each) if isinstance(each, float) else each for each in value]
        case {"per_seat": amount, **rest} if isinstance(amount, str | float):
            return {"per_seat": _as_meant(amount), **rest}
    return value


def _shown(value: object) -> str:
    return repr(value)[:80]
