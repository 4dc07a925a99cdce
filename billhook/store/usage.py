"""The Usage table. Each user has one partition, with their counters and receipts."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import msgspec
from botocore.exceptions import ClientError
from msgspec import Struct

from billhook.errors import Contention
from billhook.formats.rows import CreditsRow, UserRow
from billhook.formats.schema import CLOCK_HEADER, FORMAT, Key, digest, usage_table
from billhook.formats.usage import Counter, Entry, Receipt, ReceiptKind
from billhook.store.attributes import to_item
from billhook.store.table import address, decode

if TYPE_CHECKING:
    from mypy_boto3_dynamodb import DynamoDBClient

Row = TypeVar("Row", bound=Struct)

# botocore retries none of a transaction's reasons, and the last of these only briefly.
_WORTH_RETRYING = {
    "None",
    "ConditionalCheckFailed",
    "TransactionConflict",
    "ThrottlingError",
    "ProvisionedThroughputExceeded",
    "TransactionInProgress",
}


class Snapshot(NamedTuple):
    """The rows that one allowance of one user depends on. Each was read by itself."""

    user: UserRow | None
    credits: CreditsRow | None
    counter: Counter
    receipt: Receipt | None = None
    now: datetime | None = None
    """The local emulator's time."""


class Usage:
    def __init__(self, client: "DynamoDBClient", state_table: str) -> None:
        self._client = client
        self._state = state_table
        self.name = usage_table(state_table)

    def read(self, user: Key, allowance: str, kind: ReceiptKind, key: str | None) -> Snapshot:
        """Read both tables in one request. Raises `Contention` if DynamoDB left a row unread."""
        state = [address(user.pk), address(Key("credits", user.account, digest(user.id)).pk)]
        use = [_counter_key(user, allowance), _receipt_key(user, allowance, kind, key or "")]
        answer = self._client.batch_get_item(
            RequestItems={
                self._state: {"Keys": state, "ConsistentRead": True},
                self.name: {"Keys": use if key else use[:1], "ConsistentRead": True},
            }
        )
        if any(each["Keys"] for each in answer.get("UnprocessedKeys", {}).values()):
            raise Contention("DynamoDB is throttling reads.")
        items = {item["kind"]["S"]: item for some in answer["Responses"].values() for item in some}

        def row(name: str, row_type: type[Row]) -> Row | None:
            return decode(items[name], row_type) if name in items else None

        now = answer["ResponseMetadata"]["HTTPHeaders"].get(CLOCK_HEADER)
        return Snapshot(
            row("user", UserRow),
            row("credits", CreditsRow),
            row("counter", Counter) or Counter(user_id=user.id, allowance=allowance),
            row(kind, Receipt),
            datetime.fromisoformat(now) if now else None,
        )

    def write(self, user: Key, read: Snapshot, entry: Entry, after: Counter) -> None:
        """Write all of an entry or none of it, unless what was `read` no longer allows it.

        `after` is the counter to store if there is none yet. It is always a transaction, for which
        botocore sends a token, so one that it resends is not applied twice. Raises `Contention`
        if it is to be decided again.
        """
        key = _counter_key(user, after.allowance)
        actions: list[Any] = [
            {"Update": {"TableName": self.name, "Key": key, **_update(read.counter, entry)}}
            if read.counter.id
            else self._put(user, key, after, {"kind": "counter"}, _ABSENT)
        ]
        if receipt := entry.receipt:
            key = _receipt_key(user, receipt.allowance, receipt.kind, receipt.key)
            actions.append(self._put(user, key, receipt, {}, _as_read(read.receipt)))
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
        return _sorted_out(self._items_of(Key("user", account, user_id)))

    def scan(self) -> Iterator[tuple[str | None, list[Counter], list[Receipt]]]:
        """Yield each user's connected account, counters and receipts. It reads the whole table."""
        by_user: dict[str, list[dict[str, Any]]] = {}
        scan = self._client.get_paginator("scan")
        for page in scan.paginate(TableName=self.name, ConsistentRead=True):
            for item in page["Items"]:
                by_user.setdefault(item["pk"]["S"], []).append(item)
        for items in by_user.values():
            yield items[0]["account"].get("S"), *_sorted_out(items)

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

    def _put(
        self, user: Key, key: dict[str, Any], row: Struct, extra: dict[str, str], condition: Any
    ) -> dict[str, Any]:
        fields = {**msgspec.to_builtins(row), **extra, "account": user.account, "format": FORMAT}
        return {"Put": {"TableName": self.name, "Item": {**to_item(fields), **key}, **condition}}


_ABSENT = {"ConditionExpression": "attribute_not_exists(pk)"}


def _as_read(receipt: Receipt | None) -> dict[str, Any]:
    if receipt is None:
        return _ABSENT
    given_back = "given_back = :back" if receipt.given_back else "attribute_not_exists(given_back)"
    values = {":id": receipt.id} | ({":back": receipt.given_back} if receipt.given_back else {})
    return {
        "ConditionExpression": f"id = :id AND {given_back}",
        "ExpressionAttributeValues": to_item(values),
    }


def _update(counter: Counter, entry: Entry) -> dict[str, Any]:
    """Return the expressions that add an entry to a counter, within its bounds."""
    names, values = dict[str, str](), dict[str, object]({":id": counter.id})
    sets, conditions = ["id = :id"], ["id = :id"]
    counts = (
        ("used", "#used.#window", entry.used, entry.used_limit),
        ("extra", "extra_used", entry.extra_used, entry.extra_limit),
        ("topped_up", "topped_up", entry.topped_up, None),
    )
    for name, path, amount, limit in (each for each in counts if each[2]):
        sets.append(f"{path} = if_not_exists({path}, :zero) + :{name}")
        values |= {":zero": 0, f":{name}": amount}
        if amount < 0:
            conditions.append(f"{path} >= :{name}_bound")
            values[f":{name}_bound"] = -amount
        elif limit is not None:
            conditions.append(f"(attribute_not_exists({path}) OR {path} <= :{name}_bound)")
            values[f":{name}_bound"] = limit - amount
    if entry.used and entry.window:
        names["#window"] = entry.window
    closed = {f"#closed{index}": id for index, id in enumerate(entry.closed)}
    if closed:
        sets.append("debt = :debt")
        values[":debt"] = msgspec.to_builtins(entry.debt)
        # A slow spend must not put back the debt from before another one's.
        conditions.append("attribute_exists(#used.#closed0)")
    removed = " REMOVE " + ", ".join(f"#used.{name}" for name in closed) if closed else ""
    names |= closed
    return {
        "UpdateExpression": f"SET {', '.join(sets)}{removed}",
        "ConditionExpression": " AND ".join(conditions),
        "ExpressionAttributeValues": to_item(values),
        **({"ExpressionAttributeNames": {**names, "#used": "used"}} if names else {}),
    }


def _counter_key(user: Key, allowance: str) -> dict[str, Any]:
    return to_item(
        {"pk": Key("use", user.account, digest(user.id)).pk, "sk": f"counter#{allowance}"}
    )


def _receipt_key(user: Key, allowance: str, kind: ReceiptKind, key: str) -> dict[str, Any]:
    return _counter_key(user, allowance) | to_item({"sk": f"{kind}#{allowance}#{digest(key)}"})


def _sorted_out(items: Iterable[dict[str, Any]]) -> tuple[list[Counter], list[Receipt]]:
    counters, receipts = list[Counter](), list[Receipt]()
    for item in items:
        if item["kind"]["S"] == "counter":
            counters.append(decode(item, Counter))
        else:
            receipts.append(decode(item, Receipt))
    return counters, sorted(receipts, key=lambda each: each.at, reverse=True)
