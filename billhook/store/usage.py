"""The Usage table. Each user has one partition, with their counters and receipts."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import groupby
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar
from uuid import uuid4

import msgspec
from botocore.exceptions import ClientError
from msgspec import Struct
from msgspec.structs import replace

from billhook.errors import Contention
from billhook.formats.rows import CreditsRow, UserRow
from billhook.formats.schema import CLOCK_HEADER, FORMAT, THRESHOLD, Key, digest, usage_table
from billhook.formats.usage import Counter, Entry, Receipt, ReceiptKind, Threshold
from billhook.store.attributes import to_item
from billhook.store.table import address, decode

if TYPE_CHECKING:
    from mypy_boto3_dynamodb import DynamoDBClient

Row = TypeVar("Row", bound=Struct)

_KINDS: dict[str, type[Struct]] = {
    "user": UserRow,
    "credits": CreditsRow,
    "counter": Counter,
    THRESHOLD: Threshold,
}
"""Every other row that is read here is a receipt, which says its own kind."""
# botocore retries none of a transaction's reasons, and the last of these only briefly.
_WORTH_RETRYING = {
    "None",
    "ConditionalCheckFailed",
    "TransactionConflict",
    "ThrottlingError",
    "ProvisionedThroughputExceeded",
    "TransactionInProgress",
}


ReceiptId = tuple[ReceiptKind, str]
"""A receipt's kind and key."""


class Snapshot(NamedTuple):
    """The rows that one allowance of one user depends on. Each was read by itself."""

    user: UserRow | None
    credits: CreditsRow | None
    counter: Counter
    receipts: Mapping[ReceiptId, Receipt]
    now: datetime | None = None
    """The local emulator's time."""


class Usage:
    def __init__(self, client: "DynamoDBClient", state_table: str) -> None:
        self._client = client
        self._state = state_table
        self.name = usage_table(state_table)

    def read(self, user: Key, allowance: str, receipts: Iterable[ReceiptId]) -> Snapshot:
        """Read both tables in one request. Raises `Contention` if DynamoDB left a row unread."""
        state = [address(user.pk), address(Key("credits", user.account, digest(user.id)).pk)]
        use = [_receipt_key(user, allowance, *each) for each in receipts]
        answer = self._client.batch_get_item(
            RequestItems={
                self._state: {"Keys": state, "ConsistentRead": True},
                self.name: {"Keys": [_counter_key(user, allowance), *use], "ConsistentRead": True},
            }
        )
        if any(each["Keys"] for each in answer.get("UnprocessedKeys", {}).values()):
            raise Contention("DynamoDB is throttling reads.")
        rows = [_decoded(item) for some in answer["Responses"].values() for item in some]

        def first(kind: type[Row]) -> Row | None:
            return next((each for each in rows if isinstance(each, kind)), None)

        now = answer["ResponseMetadata"]["HTTPHeaders"].get(CLOCK_HEADER)
        return Snapshot(
            first(UserRow),
            first(CreditsRow),
            first(Counter) or Counter(user_id=user.id, allowance=allowance),
            {(each.kind, each.key): each for each in rows if isinstance(each, Receipt)},
            datetime.fromisoformat(now) if now else None,
        )

    def write(self, user: Key, read: Snapshot, entry: Entry) -> None:
        """Write all of an entry or none of it, unless what was `read` no longer allows it.

        It is always a transaction, for which botocore sends a token, so one that it resends is not
        applied twice. Raises `Contention` if it is to be decided again.
        """
        actions: list[Any] = [self._counter_action(user, read.counter, entry)]
        for receipt in entry.receipts:
            before = read.receipts.get((receipt.kind, receipt.key))
            key = _receipt_key(user, receipt.allowance, receipt.kind, receipt.key)
            row = replace(receipt, version=before.version + 1) if before else receipt
            actions.append(self._put(user, key, row, _as_read(before)))
        for each in entry.thresholds:
            key = _key(user, f"{THRESHOLD}#{each.allowance}#{each.window}#{each.percent}")
            actions.append(self._put(user, key, each, {}))
        try:
            self._client.transact_write_items(TransactItems=actions)
        except ClientError as error:
            response: Any = error.response
            codes = {each.get("Code", "None") for each in response.get("CancellationReasons", ())}
            codes = codes or {response["Error"].get("Code", "").removesuffix("Exception")}
            if codes <= _WORTH_RETRYING:
                raise Contention(f"DynamoDB gave {', '.join(sorted(codes - {'None'}))}.") from None
            raise

    def of_user(self, account: str | None, user_id: str) -> tuple[list[Counter], list[Receipt]]:
        """Return a user's counters, and their receipts, newest first."""
        rows = list(map(_decoded, self._items_of(Key("user", account, user_id))))
        receipts = (each for each in rows if isinstance(each, Receipt))
        counters = [each for each in rows if isinstance(each, Counter)]
        return counters, sorted(receipts, key=lambda each: each.at, reverse=True)

    def scan(self) -> Iterator[tuple[str | None, str | None, Counter | Receipt]]:
        """Yield every counter and receipt, with its connected account and user, page by page."""
        pages = self._client.get_paginator("scan").paginate(
            TableName=self.name, ConsistentRead=True
        )
        items = (item for page in pages for item in page["Items"])
        # A partition's rows come together, and its counters, which name the user, sort first.
        for _, partition in groupby(items, key=lambda item: item["pk"]):
            user_id = None
            for item in partition:
                row = _decoded(item)
                user_id = row.user_id if isinstance(row, Counter) else user_id
                if isinstance(row, Counter | Receipt):
                    yield item["account"].get("S"), user_id, row

    def erase(self, account: str | None, user_id: str) -> int:
        """Delete a user's rows, and return how many there were. Erase their State first."""
        user, count = Key("user", account, user_id), 0
        # Counters first, which stops the spends under way. A second pass finds what they wrote.
        for _ in range(2):
            for item in self._items_of(user):
                self._client.delete_item(
                    TableName=self.name, Key={n: item[n] for n in ("pk", "sk")}
                )
                count += 1
        return count

    def _items_of(self, user: Key) -> Iterator[dict[str, Any]]:
        pages = self._client.get_paginator("query").paginate(
            TableName=self.name,
            ConsistentRead=True,
            KeyConditionExpression="pk = :user",
            ExpressionAttributeValues={":user": _counter_key(user, "")["pk"]},
        )
        return (item for page in pages for item in page["Items"])

    def _counter_action(self, user: Key, before: Counter, entry: Entry) -> dict[str, Any]:
        """Add to the counter if that will do, and otherwise replace it."""
        key = _counter_key(user, before.allowance)
        if before.version and entry.slack is not None:
            return {"Update": {"TableName": self.name, "Key": key, **_update(before, entry)}}
        row = replace(entry.counter, id=uuid4().hex, version=before.version + 1)
        return self._put(user, key, row, _as_read(before if before.id else None))

    def _put(self, user: Key, key: dict[str, Any], row: Struct, condition: Any) -> dict[str, Any]:
        kind = next((name for name, each in _KINDS.items() if each is type(row)), None)
        fields = {
            "kind": kind,
            **msgspec.to_builtins(row),
            "account": user.account,
            "format": FORMAT,
        }
        return {"Put": {"TableName": self.name, "Item": {**to_item(fields), **key}, **condition}}


def _as_read(row: Counter | Receipt | None) -> dict[str, Any]:
    """Return the condition that a row has not been written since it was read."""
    if row is None:
        return {"ConditionExpression": "attribute_not_exists(pk)"}
    version = "version = :version" if row.version else "attribute_not_exists(version)"
    values = {":id": row.id} | ({":version": row.version} if row.version else {})
    return {
        "ConditionExpression": f"id = :id AND {version}",
        "ExpressionAttributeValues": to_item(values),
    }


def _update(before: Counter, entry: Entry) -> dict[str, Any]:
    """Return the expressions that add what an entry changes to a counter, within its slack."""
    names, values = dict[str, str](), dict[str, object]({":id": before.id, ":zero": 0})
    sets, removed, conditions = list[str](), list[str](), ["id = :id"]
    was, now = _counts(before), _counts(replace(entry.counter, version=before.version + 1))
    for number, place in enumerate(e for e in was | now if was.get(e) != now.get(e)):
        parts = {f"#n{number}_{depth}": name for depth, name in enumerate(place)}
        path, value = ".".join(parts), f":v{number}"
        names |= parts
        if place in now:
            sets.append(f"{path} = if_not_exists({path}, :zero) + {value}")
            values[value] = now[place] - was.get(place, 0)
        else:
            removed.append(path)
            conditions.append(f"{path} = {value}")
            values[value] = was[place]
    if entry.slack is not None and entry.slack < inf:
        conditions.append("taken <= :taken")
        values[":taken"] = before.taken + int(entry.slack)
    return {
        "UpdateExpression": f"SET {', '.join(sets)}"
        + (f" REMOVE {', '.join(removed)}" if removed else ""),
        "ConditionExpression": " AND ".join(conditions),
        "ExpressionAttributeNames": names,
        "ExpressionAttributeValues": to_item(values),
    }


def _counts(counter: Counter) -> dict[tuple[str, ...], int]:
    """Return the numbers that calls add to, each by its path in the row."""
    totals = ("version", "taken", "extra_used", "topped_up")
    maps = ("used", "extra_by_window", "held", "holds")
    inner: dict[tuple[str, ...], int] = {
        (name, key): n for name in maps for key, n in getattr(counter, name).items()
    }
    return {**{(name,): getattr(counter, name) for name in totals}, **inner}


def _decoded(item: dict[str, Any]) -> Struct:
    return decode(item, _KINDS.get(item["kind"]["S"], Receipt))


def _key(user: Key, sort_key: str) -> dict[str, Any]:
    return to_item({"pk": Key("use", user.account, digest(user.id)).pk, "sk": sort_key})


def _counter_key(user: Key, allowance: str) -> dict[str, Any]:
    return _key(user, f"counter#{allowance}")


def _receipt_key(user: Key, allowance: str, kind: ReceiptKind, key: str) -> dict[str, Any]:
    return _key(user, f"{kind}#{allowance}#{digest(key)}")
