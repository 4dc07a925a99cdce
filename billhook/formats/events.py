"""The few facts that billhook takes from one of Stripe's events."""

import json
import re
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from billhook.errors import InvalidSetting, NotAnEvent
from billhook.formats.claims import Claim, claim_of
from billhook.formats.routes import ROUTES, THIN_PREFIX, UPCOMING

TIMED_TYPES = (
    "checkout.session.completed",
    "checkout.session.async_payment_succeeded",
    "credit_note.created",
    "credit_note.voided",
    UPCOMING,
)
Id = Annotated[str, Meta(pattern=r"\A[!-~]{1,255}\Z")]
AccountPath = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_]{1,64}(/[A-Za-z0-9_]{1,64}){0,3}\Z")]


def forwardable(types: Iterable[str]) -> tuple[str, ...]:
    """Check a `forward_events` setting, and spell it without `v1.`."""
    names = tuple(dict.fromkeys(name.strip().removeprefix(THIN_PREFIX) for name in types))
    for name in names:
        if not re.fullmatch(r"[a-z0-9_\[\]]+(\.[a-z0-9_\[\]]+)+", name):
            raise InvalidSetting(
                f"forward_events: {name!r} is no exact event type, such as 'charge.refunded'."
            )
        if name == "invoice.created":
            raise InvalidSetting(
                "forward_events: remove 'invoice.created'. If its delivery fails, "
                "Stripe holds back your invoices for up to 72 hours."
            )
    return names


class Event(Struct, frozen=True, kw_only=True):
    id: str
    type: str
    """Without the `v1.` of a thin event."""
    livemode: bool
    account: str | None
    account_unconfirmed: bool
    """`account` comes from `context`, where Stripe may also name the key's own account."""
    context: str | None
    """Kept only where it says more than `account`: an organization's path to it."""
    object_id: str | None
    customer_id: str | None
    claim: Claim | None
    happened_at: int | None = None
    """The event's own time, for the types where no read tells it."""
    parent_id: str | None = None
    """The invoice of a credit note, or the subscription of an upcoming invoice."""


class _Data(Struct):
    # Unhandled types put all sorts of things here, and must still be answered with 200.
    object: dict[str, Any] | None = None
    previous_attributes: dict[str, Any] | None = None


class _Envelope(Struct):
    id: Id
    object: Literal["event", "v2.core.event"]
    type: Id
    livemode: bool
    account: AccountPath | None = None
    context: AccountPath | None = None
    data: _Data | None = None
    related_object: dict[str, Any] | None = None
    created: Any = None


_decoder = msgspec.json.Decoder(_Envelope)


def parse(body: bytes) -> Event:
    """Read a snapshot or thin event of any API version. Raises `NotAnEvent`."""
    try:
        return _event(_decoder.decode(body))
    except (ValueError, msgspec.DecodeError, RecursionError):
        pass
    try:
        # A buyer's name can end in half an emoji, which only this slower parser lets pass.
        return from_object(json.loads(body.decode()))
    except (ValueError, RecursionError):
        raise NotAnEvent("not_an_event") from None


def from_object(listed: object) -> Event:
    """Read an event that is already parsed, as in one of Stripe's lists. Raises `NotAnEvent`."""
    try:
        return _event(msgspec.convert(listed, _Envelope))
    except (msgspec.ValidationError, UnicodeError):
        raise NotAnEvent("not_an_event") from None


def _event(envelope: _Envelope) -> Event:
    kind = envelope.type.removeprefix(THIN_PREFIX)
    route = ROUTES.get(kind)
    about = envelope.related_object or (envelope.data and envelope.data.object) or {}
    object_id, customer_id = _id(about.get("id")), _id(about.get("customer"))
    if route and route.object == "customer":
        customer_id = customer_id or object_id
    if route and route.needs_object and not object_id:
        raise NotAnEvent("not_an_event")
    claim = None
    if route and envelope.data:
        previous = envelope.data.previous_attributes or {}
        claim = claim_of(kind, route.object, about, previous, envelope.created)
    scope = envelope.account or envelope.context or ""
    return Event(
        id=envelope.id,
        type=kind,
        livemode=envelope.livemode,
        account=scope.rpartition("/")[2] or None,
        account_unconfirmed=bool(scope) and not envelope.account and "/" not in scope,
        context=scope if "/" in scope else None,
        object_id=object_id,
        customer_id=customer_id,
        claim=claim,
        happened_at=_seconds(envelope.created) if kind in TIMED_TYPES else None,
        parent_id=_parent_id(kind, about),
    )


def _parent_id(kind: str, about: dict[str, Any]) -> str | None:
    if kind != UPCOMING:
        return _id(about.get("invoice")) if kind.startswith("credit_note.") else None
    # API versions before 2025 name it at the top.
    holder: Any = about
    for name in ("parent", "subscription_details"):
        holder = holder.get(name) if isinstance(holder, dict) else None
    return _id((holder if isinstance(holder, dict) else about).get("subscription"))


def _seconds(created: object) -> int | None:
    """Return an event's time, which a snapshot has in seconds and a thin event as text."""
    try:
        return int(msgspec.convert(created, datetime, strict=False).timestamp())
    except (msgspec.ValidationError, ValueError, OverflowError):
        return None


def _id(reference: object) -> str | None:
    """Return the id in a reference, which Stripe may have expanded to the whole object."""
    candidate = reference.get("id") if isinstance(reference, dict) else reference
    try:
        return str(msgspec.convert(candidate, Id))
    except (msgspec.ValidationError, UnicodeError):
        return None
