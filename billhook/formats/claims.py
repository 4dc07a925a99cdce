"""What a snapshot event said of its object, kept only to notice a read that is older than it."""

import json
import zlib
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

if TYPE_CHECKING:
    from billhook.models import Subscription

LAPSED_STATUSES = ("unpaid", "paused")
SIGNUP_SECONDS = 60
RENEWAL_REASON = "subscription_cycle"
RENEWAL_SECONDS = 6 * 3600
"""Stripe may renew a subscription this long after its period began."""

Status = Annotated[str, Meta(pattern=r"\A[a-z_]{1,40}\Z")]
Count = Annotated[int, Meta(ge=0, le=2**40)]


class Claim(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """It travels with the queue's message, and never becomes state."""

    status: Status | None = None
    attempt_count: Count | None = None
    trial_end: Count | None = None
    checksum: int | None = None
    """Of a subscription's terms, or of a customer's metadata or features."""
    metadata_unchanged: bool = field(default=False, name="is_idle")
    """The event is about a customer, of which only a change of metadata matters."""
    status_unchanged: bool = False
    """The event is about a refund or a dispute, and tells of a change to something else."""
    is_signup: bool = False
    """A subscription that is new and has no metadata, so its Checkout probably names its user."""
    is_paid_signup: bool = False
    """A subscription that is new and paid for, as Checkout makes them."""
    has_lapsed: bool = False
    """A subscription that has just gone from a status with access to `unpaid` or `paused`."""
    renewed_at: Count | None = None
    """Set if the event looks like an ordinary renewal's: about when that took place."""
    renews_at: Count | None = None
    """The renewal that an upcoming invoice is for."""


class _Price(Struct):
    id: str


class _Item(Struct):
    price: _Price
    quantity: int | None = None
    current_period_start: int | None = None
    current_period_end: int | None = None


class _Items(Struct):
    data: list[_Item]


class _Entitlement(Struct):
    lookup_key: str


class _Entitlements(Struct):
    data: list[_Entitlement]
    has_more: bool = False


class _Period(Struct):
    start: Count


class _Line(Struct):
    period: _Period


class _Lines(Struct):
    data: list[_Line]


class _Upcoming(Struct):
    lines: _Lines
    created: Count
    period_end: Count


class _Subscription(Struct):
    items: _Items
    created: int
    metadata: dict[str, str] | None = None
    # API versions before 2025 have the period here.
    current_period_start: int | None = None
    current_period_end: int | None = None
    cancel_at: int | None = None
    cancel_at_period_end: bool = False
    pause_collection: Any = None


def claim_of(
    type: str,
    kind: str,
    snapshot: Mapping[str, Any],
    previous: Mapping[str, Any],
    event_created: object,
) -> Claim | None:
    """Return what an event's object of this kind claims, or None if that cannot be told.

    `previous` holds the earlier values of the fields that the event says have changed.
    """
    stated = {name: snapshot.get(name) for name in ("status", "attempt_count", "trial_end")}
    if snapshot.get("billing_reason") == RENEWAL_REASON:
        stated["renewed_at"] = snapshot.get("created")
    if kind == "intent" and _may_pay_an_invoice(snapshot):
        stated["renewed_at"] = event_created
    if kind in ("refund", "dispute"):
        stated["status_unchanged"] = bool(previous) and "status" not in previous
    try:
        if type == "invoice.upcoming":
            draft = msgspec.convert(snapshot, _Upcoming)
            starts = (each.period.start for each in draft.lines.data)
            return Claim(renews_at=max((draft.period_end, draft.created, *starts)))
        claim = msgspec.convert(stated, Claim)
        if kind == "customer" and "metadata" in snapshot:
            metadata = snapshot["metadata"]
            is_same = bool(previous) and "metadata" not in previous
            is_unchanged = not metadata if type == "customer.created" else is_same
            return Claim(checksum=metadata_checksum(metadata), metadata_unchanged=is_unchanged)
        if kind == "customer" and "entitlements" in snapshot:
            held = msgspec.convert(snapshot["entitlements"], _Entitlements)
            keys = (each.lookup_key for each in held.data)
            return None if held.has_more else Claim(checksum=features_checksum(keys))
        if kind == "subscription" and "items" in snapshot:
            found, at = msgspec.convert((snapshot, event_created), tuple[_Subscription, Count])
            was_active = previous.get("status") in ("trialing", "active", "past_due")
            claim = replace(claim, has_lapsed=was_active and claim.status in LAPSED_STATUSES)
            return _with_terms(claim, found, at, same_terms=_has_same_terms(found, previous))
    except (msgspec.ValidationError, UnicodeError):
        return None
    return claim if claim.status else None


def _may_pay_an_invoice(intent: Mapping[str, Any]) -> bool:
    """Only an intent that names a user, or is captured by hand, has news of an order."""
    is_plain = not intent.get("metadata") and intent.get("capture_method") != "manual"
    return is_plain and bool(intent.get("customer"))


def _has_same_terms(found: _Subscription, previous: Mapping[str, Any]) -> bool:
    """Tell a renewal from an upgrade, which can begin a new period too."""
    try:
        before = msgspec.convert(previous.get("items", found.items), _Items)
    except msgspec.ValidationError:
        before = found.items
    was, now = ({(e.price.id, e.quantity) for e in items.data} for items in (before, found.items))
    return was == now and not previous.keys() & {"status", "metadata", "plan", "quantity"}


def _with_terms(claim: Claim, found: _Subscription, at: int, *, same_terms: bool) -> Claim:
    items = found.items.data
    terms = [
        (e.price.id, e.quantity, e.current_period_end or found.current_period_end) for e in items
    ]
    ends = bool(found.cancel_at or found.cancel_at_period_end)
    starts = (each.current_period_start or found.current_period_start or 0 for each in items)
    period_start = max(starts, default=0)
    has_renewed = period_start > found.created and 0 <= at - period_start < RENEWAL_SECONDS
    is_new = at - found.created < SIGNUP_SECONDS
    return replace(
        claim,
        checksum=_checksum(terms, ends, bool(found.pause_collection), found.metadata),
        is_signup=is_new and not found.metadata,
        is_paid_signup=is_new and claim.status != "incomplete",
        renewed_at=at if has_renewed and claim.status == "active" and same_terms else None,
    )


def checksum(subscription: "Subscription") -> int:
    """Return the checksum that an event about the subscription in this state would claim."""
    items = [
        (
            each.price_id,
            each.quantity,
            each.current_period_end and int(each.current_period_end.timestamp()),
        )
        for each in subscription.items
    ]
    ends = subscription.ends_at is not None
    return _checksum(items, ends, subscription.collection_paused, subscription.metadata)


def metadata_checksum(metadata: object) -> int:
    return _checksum((), False, False, metadata)


def features_checksum(lookup_keys: Iterable[str]) -> int:
    return _checksum(set(lookup_keys), False, False, None)


def _checksum(items: Iterable[object], ends: bool, paused: bool, metadata: object) -> int:
    terms = [sorted(map(str, items)), ends, paused, metadata or {}]
    return zlib.crc32(json.dumps(terms, sort_keys=True).encode())
