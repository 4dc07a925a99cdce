"""An event, in both of Stripe's styles."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import msgspec

Json = dict[str, Any]

API_VERSION = "2026-12-16.endive"


def encode(value: Json) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        # Only the slower encoder can write the lone surrogate that `Account.garble` plants.
        return json.dumps(value).encode()


def rfc3339(timestamp: int) -> str:
    return datetime.fromtimestamp(timestamp, UTC).strftime("%Y-%m-%dT%H:%M:%S.000Z")


@dataclass(frozen=True, slots=True)
class Event:
    id: str
    type: str
    created: int
    account: str | None
    object_id: str | None
    thin_id: str = field(repr=False)
    livemode: bool = field(repr=False)
    object_type: str = field(repr=False)
    # JSON text, so that later changes to the object cannot reach it.
    data: bytes = field(repr=False)
    context: str | None = field(default=None, repr=False)
    thin_only: bool = field(default=False, repr=False)

    def snapshot(self) -> Json:
        event = {
            "id": self.id,
            "object": "event",
            "api_version": API_VERSION,
            "created": self.created,
            "data": json.loads(self.data),
            "livemode": self.livemode,
            "pending_webhooks": 1,
            "request": {"id": None, "idempotency_key": None},
            "type": self.type,
        }
        if self.account:
            event["account"] = self.account
        if self.context:
            event["context"] = self.context
        return event

    def thin(self) -> Json:
        event: Json = {
            "id": self.thin_id,
            "object": "v2.core.event",
            "created": rfc3339(self.created),
            "livemode": self.livemode,
            "type": f"v1.{self.type}",
        }
        if self.object_id:
            event["related_object"] = {
                "id": self.object_id,
                "type": self.object_type,
                "url": f"/v1/{self.object_type.replace('.', '/')}s/{self.object_id}",
            }
        if context := self.context or self.account:
            event["context"] = context
        return event

    def thin_fetched(self) -> Json:
        """The thin event as the API returns it, which unlike a delivery names its twin."""
        event = self.thin() | {"snapshot_event": None if self.thin_only else self.id}
        if self.type == "invoice.upcoming":  # It has no object to fetch, so it names whose it is.
            invoice = json.loads(self.data)["object"]
            details = (invoice.get("parent") or {}).get("subscription_details") or {}
            whose = {
                "customer": invoice.get("customer"),
                "subscription": details.get("subscription"),
            }
            event["data"] = whose
        return event
