"""What travels on the queue: ids, types, statuses and times."""

import os
from datetime import datetime
from typing import Annotated, Literal, Self

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from billhook.errors import UnreadableMessage
from billhook.formats.claims import Claim
from billhook.formats.events import AccountPath, Event, Id
from billhook.formats.routes import (
    CAPTURE,
    HISTORY_PREFIX,
    REPAIR,
    REVIEW_PREFIX,
    ROUTES,
    News,
    ObjectKind,
    Route,
)

FORMAT = 1
MAX_PAYLOAD_BYTES = 200_000
"""As a JSON string. The message then fits any SQS queue, and the log row DynamoDB's 400 KB."""
BULK_READ = "billhook.bulk_read"

Source = Literal["webhook", "catch_up", "replay", "repair", "checkout"]
HistoryKind = Literal["payment", "order", "invoice", "intent"]


class Message(Struct, frozen=True, kw_only=True, omit_defaults=True):
    format: int
    event_id: Id
    type: Id
    source: Source
    received_at: Annotated[datetime, Meta(tz=True)]
    account: AccountPath | None = None
    context: AccountPath | None = None
    object_id: Id | None = None
    customer_id: Id | None = None
    replay_of: str | None = None
    payload: str | None = None
    payload_too_large: bool = False
    claim: Claim | None = None
    account_unconfirmed: bool = False
    """`account` comes from the event's context, so it may be the deployment's own account."""
    happened_at: int | None = None
    parent_id: Id | None = None

    @classmethod
    def of(cls, event: Event, source: Source, now: datetime) -> Self:
        return cls(
            format=FORMAT,
            event_id=event.id,
            type=event.type,
            source=source,
            received_at=now,
            account=event.account,
            context=event.context,
            object_id=event.object_id,
            customer_id=event.customer_id,
            claim=event.claim,
            account_unconfirmed=event.account_unconfirmed,
            happened_at=event.happened_at,
            parent_id=event.parent_id,
        )

    @classmethod
    def repair(
        cls,
        account: str | None,
        customer_id: str,
        subscription_id: str,
        now: datetime,
        *,
        event_id: str | None = None,
    ) -> Self:
        """Ask for a customer to be synced, because one of its subscriptions may be stored wrong."""
        message = cls._own(REPAIR, "repair", account, subscription_id, now)
        return replace(message, event_id=event_id or message.event_id, customer_id=customer_id)

    @classmethod
    def history(cls, account: str | None, kind: HistoryKind, id: str, now: datetime) -> Self:
        """Ask for an earlier sale to be stored without announcing anything."""
        return cls._own(HISTORY_PREFIX + kind, "repair", account, id, now)

    @classmethod
    def review(
        cls, account: str | None, kind: Literal["customer", "payment"], id: str, now: datetime
    ) -> Self:
        """Ask for something to be read again, because its row is from other rules."""
        return cls._own(REVIEW_PREFIX + kind, "repair", account, id, now)

    @classmethod
    def capture(cls, account: str | None, intent_id: str, now: datetime) -> Self:
        """Ask for a pending order to be synced, because its payment is no longer pending."""
        return cls._own(CAPTURE, "repair", account, intent_id, now)

    @classmethod
    def checkout_return(cls, account: str | None, session_id: str, now: datetime) -> Self:
        """Stand for a success page's call. It is never queued, and leaves no mark."""
        return cls._own("billhook.checkout_return", "checkout", account, session_id, now)

    @classmethod
    def app_call(cls, account: str | None, what: str, now: datetime) -> Self:
        """Stand for `sync_user` or `sync_invoice`. It is never queued, and leaves no mark."""
        return cls._own(f"billhook.sync_{what}", "checkout", account, None, now)

    @classmethod
    def bulk_read(cls, account: str | None, context: str | None, now: datetime) -> Self:
        """Stand for a page of one of Stripe's lists. It is never queued, and leaves no mark."""
        return replace(cls._own(BULK_READ, "repair", account, None, now), context=context)

    @classmethod
    def read_ahead(cls, renewal: "Message", now: datetime) -> Self:
        """Stand for a page of the renewals near one. It is never queued, and leaves no mark."""
        message = cls._own("billhook.read_ahead", "repair", renewal.account, None, now)
        return replace(message, context=renewal.context)

    @classmethod
    def _own(
        cls, type: str, source: Source, account: str | None, object_id: str | None, now: datetime
    ) -> Self:
        return cls(
            format=FORMAT,
            event_id=_new_id("return" if source == "checkout" else source),
            type=type,
            source=source,
            received_at=now,
            account=account,
            object_id=object_id,
        )

    @classmethod
    def decode(cls, body: str) -> Self:
        try:
            found = msgspec.json.decode(body, type=_Versioned).format
            if found != FORMAT:
                raise UnreadableMessage(f"The message has format {found}. Upgrade billhook.")
            message = msgspec.json.decode(body, type=cls)
        except (msgspec.DecodeError, RecursionError):
            raise UnreadableMessage("The message is not one of billhook's.") from None
        if message.route and message.route.needs_object and not message.object_id:
            raise UnreadableMessage("The message names no object.")
        return message

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()

    @property
    def route(self) -> Route | None:
        return ROUTES.get(self.type)

    def says(self, kind: ObjectKind, *news: News) -> bool:
        return self.route is not None and self.route.says(kind, *news)

    @property
    def is_repair(self) -> bool:
        """Whether the sweep sent it, having found that a stored subscription differs."""
        return self.type in (REPAIR, BULK_READ)

    @property
    def is_from_stripe(self) -> bool:
        """Whether it is an event as Stripe sent or listed it, and not work of billhook's own."""
        return self.source in ("webhook", "catch_up")

    @property
    def may_be_renewal(self) -> bool:
        """Whether it can be an ordinary renewal's event. A thin one does not say that it is not."""
        is_ruled_out = self.claim is not None and self.claim.renewed_at is None
        is_of_renewals = self.route is not None and self.route.backlog == "renewal"
        return self.is_from_stripe and is_of_renewals and not is_ruled_out

    @property
    def can_wait(self) -> bool:
        """Whether it tells of an end or of a later renewal, which no payer is waiting for."""
        has_stopped = self.claim is not None and self.claim.status in ("unpaid", "paused")
        return has_stopped or (self.route is not None and self.route.backlog == "can_wait")

    def with_payload(self, body: bytes) -> Self:
        text = body.decode(errors="replace")
        if len(msgspec.json.encode(text)) > MAX_PAYLOAD_BYTES:
            return replace(self, payload_too_large=True)
        # SQS refuses these two characters, which in JSON can only stand inside a string.
        return replace(self, payload=text.replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff"))

    def replayed(self, now: datetime, *, processed: bool) -> Self:
        """Return the message to queue again. Once processed it needs a new id, to pass its mark."""
        again = replace(self, source="replay")
        if not processed:
            return again
        original = self.replay_of or self.event_id
        return replace(
            again, event_id=_new_id("replay"), replay_of=original, received_at=now, payload=None
        )


class _Versioned(Struct):
    format: int


def _new_id(prefix: str) -> str:
    return f"{prefix}_{os.urandom(12).hex()}"
