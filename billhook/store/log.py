"""The Log table: what became of each event, and the changes, which are both outbox and history."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import msgspec
from botocore.exceptions import ClientError
from msgspec.structs import replace

from billhook.changes import Change
from billhook.errors import ReadLags
from billhook.formats import schema
from billhook.formats.messages import Message
from billhook.formats.rows import ChangeRow, EventOutcome, EventRow, Failure, Kind
from billhook.formats.schema import BLANK, BY_CUSTOMER, BY_DAY, Key
from billhook.store.table import Row, Table, address, sortable

if TYPE_CHECKING:
    from mypy_boto3_dynamodb.type_defs import PutTypeDef

KEPT_ERRORS = 5
UNPROCESSED = "attribute_not_exists(processed_at)"


class Log:
    def __init__(self, table: Table) -> None:
        self.table = table

    def event(self, account: str | None, event_id: str) -> EventRow | None:
        return self.table.get(Key("event", account, event_id), EventRow)

    def events(self, account: str | None, event_ids: Iterable[str]) -> dict[str, EventRow]:
        """Return the rows of those of these events that have one, by id."""
        pks = (Key("event", account, event_id).pk for event_id in event_ids)
        return {row.message.event_id: row for row in self.table.get_many(pks, EventRow)}

    def change(self, account: str | None, change_id: str) -> ChangeRow | None:
        return self.table.get(Key("change", account, change_id), ChangeRow)

    def record_failure(self, message: Message, failure: Failure, outcome: EventOutcome) -> EventRow:
        """Add a failed attempt to the event's row, and return the row."""
        row = self._latest(message)
        if failure.cause == ReadLags.cause:
            row = replace(row, lagged_at=(*row.lagged_at, failure.at))
        errors = (*row.errors, failure)[-KEPT_ERRORS:]
        row = replace(row, outcome=outcome, attempts=row.attempts + 1, errors=errors)
        self._record(row)
        return row

    def record_discard(self, message: Message) -> None:
        self._record(replace(self._latest(message), outcome="discarded"))

    def count_duplicate(self, message: Message) -> None:
        # A statistic is not worth a retry.
        with suppress(ClientError):
            self.table.client.update_item(
                TableName=self.table.name,
                Key=address(Key("event", message.account, message.event_id).pk),
                UpdateExpression="ADD duplicates :one",
                ConditionExpression="attribute_exists(processed_at)",
                ExpressionAttributeValues={":one": {"N": "1"}},
            )

    def delete_change(self, account: str | None, change_id: str) -> None:
        key = address(Key("change", account, change_id).pk)
        self.table.client.delete_item(TableName=self.table.name, Key=key)

    def delete_payload(self, account: str | None, event_id: str) -> None:
        """Remove an event's kept payload, unless its row has expired."""
        client = self.table.client
        with suppress(client.exceptions.ConditionalCheckFailedException):
            client.update_item(
                TableName=self.table.name,
                Key=address(Key("event", account, event_id).pk),
                UpdateExpression="REMOVE #message.payload",
                ConditionExpression="attribute_exists(pk)",
                ExpressionAttributeNames={"#message": "message"},
            )

    def event_request(self, row: EventRow) -> "PutTypeDef":
        """Whether it marks the event or records a failure, it never replaces a mark."""
        message = row.message
        key = Key("event", message.account, message.event_id)
        extra = _indexed(key, message.customer_id, message.received_at)
        return {**self.table.put_request(key, row, extra), "ConditionExpression": UNPROCESSED}

    def change_request(self, change: Change, *, publish: bool) -> "PutTypeDef":
        key = Key("change", change.account, change.change_id)
        row = ChangeRow(
            change_id=change.change_id,
            type=change.type,
            subject=change.subject,
            occurred_at=change.occurred_at,
            event_id=change.cause.event_id,
            outbox=schema.PUBLISHABLE if publish else "hold",
            detail=msgspec.json.encode(change).decode(),
        )
        kind, _, id = change.subject.partition(":")
        # A guest has no customer, so the sale's own id finds its changes.
        timeline = change.customer_id or (id if kind in ("order", "invoice") else None)
        extra = _indexed(key, timeline, change.occurred_at)
        return self.table.put_request(key, row, extra)

    def record_once(self, change: Change) -> None:
        """Put a change into the outbox by itself, unless it is there already."""
        client, put = self.table.client, self.change_request(change, publish=True)
        with suppress(client.exceptions.ConditionalCheckFailedException):
            client.put_item(
                TableName=put["TableName"],
                Item=put["Item"],
                ConditionExpression="attribute_not_exists(pk)",
            )

    def between(
        self, kind: type[Row], since: datetime, until: datetime, type: str | None = None
    ) -> Iterator[Row]:
        """Yield the events or changes of a span of time, newest first."""
        first, last = (each.astimezone(UTC).date() for each in (since, until))
        for days_back in range((last - first).days + 1):
            partition = f"{_KINDS[kind]}#{last - timedelta(days=days_back)}"
            for pks in self.table.pages(BY_DAY, partition, sortable(since), sortable(until)):
                rows = self.table.get_many(pks, kind)
                yield from (row for row in rows if type in (None, _type_of(row)))

    def of_customer(self, kind: type[Row], account: str | None, customer_id: str) -> Iterator[Row]:
        """A customer's events or changes, newest first."""
        for pks in self.table.pages(BY_CUSTOMER, _customer_key(_KINDS[kind], account, customer_id)):
            yield from self.table.get_many(pks, kind)

    def _latest(self, message: Message) -> EventRow:
        stored = self.event(message.account, message.event_id)
        return stored or EventRow(message=message, outcome="failed", attempts=0)

    def _record(self, row: EventRow) -> None:
        client = self.table.client
        put = self.event_request(row)
        # If another copy of the event was processed meanwhile, its mark stands.
        with suppress(client.exceptions.ConditionalCheckFailedException):
            client.put_item(
                TableName=put["TableName"], Item=put["Item"], ConditionExpression=UNPROCESSED
            )


_KINDS: dict[type, Kind] = {EventRow: "event", ChangeRow: "change"}


def _type_of(row: object) -> str:
    assert isinstance(row, EventRow | ChangeRow)
    return row.message.type if isinstance(row, EventRow) else row.type


def texts_in(document: str) -> list[tuple[str, str]]:
    """List each key in a JSON document, at any depth, that has text as its value, with the text."""
    pairs: list[tuple[str, object]] = []
    json.loads(document, object_pairs_hook=pairs.extend)
    return [(key, value) for key, value in pairs if isinstance(value, str)]


def _indexed(key: Key, customer_id: str | None, at: datetime) -> dict[str, object]:
    attributes: dict[str, object] = {
        BY_DAY.partition_key: f"{key.kind}#{at.astimezone(UTC).date()}",
        BY_DAY.sort_key: sortable(at),
        schema.TTL_ATTRIBUTE: int((at + schema.LOG_RETENTION).timestamp()),
    }
    if customer_id:
        attributes[BY_CUSTOMER.partition_key] = _customer_key(key.kind, key.account, customer_id)
    return attributes


def _customer_key(kind: Kind, account: str | None, customer_id: str) -> str:
    return f"{kind}#{account or BLANK}#{customer_id}"
