"""A DynamoDB table of typed rows, each with its format number."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from botocore.exceptions import ClientError
from msgspec import Struct

from billhook.errors import IndexNotReady, StoreThrottled, UnknownFormat
from billhook.formats import held_items, sizes
from billhook.formats.rows import AccessRow, CustomerRow, Kind
from billhook.formats.schema import BLANK, FORMAT, PARTITION_KEY, SORT_KEY, Index, Key
from billhook.store.attributes import from_item, to_item
from billhook.store.upgrade import upgraded
from billhook.system.clock import Clock

if TYPE_CHECKING:
    from mypy_boto3_dynamodb import DynamoDBClient
    from mypy_boto3_dynamodb.type_defs import PutTypeDef

BATCH_KEYS = 100
FIRST_PAUSE_SECONDS = 0.05
LONGEST_PAUSE_SECONDS = 1.0
FRUITLESS_TRIES = 6

Row = TypeVar("Row", bound=Struct)


class Table:
    """Reads and writes rows. Reads by key are strongly consistent.

    A read raises `UnknownFormat` for a row that is damaged or of a newer format.
    """

    def __init__(self, client: "DynamoDBClient", name: str, clock: Clock | None = None) -> None:
        self.client = client
        self.name = name
        self._clock = clock or Clock()

    def get(self, key: Key, kind: type[Row]) -> Row | None:
        """The row with this key, or None."""
        answer = self.client.get_item(TableName=self.name, Key=address(key.pk), ConsistentRead=True)
        return decode(answer["Item"], kind) if "Item" in answer else None

    def get_many(
        self, pks: Iterable[str], kind: type[Row], *, consistent: bool = True
    ) -> list[Row]:
        """The rows that exist, in the order asked for. They are no snapshot.

        Without `consistent` they cost half, and can be a moment old.
        Raises `StoreThrottled` if DynamoDB keeps handing back every key unread.
        """
        wanted = list(dict.fromkeys(pks))
        found = {
            item[PARTITION_KEY]["S"]: decode(item, kind)
            for start in range(0, len(wanted), BATCH_KEYS)
            for item in self._batch(wanted[start : start + BATCH_KEYS], consistent)
        }
        return [found[pk] for pk in wanted if pk in found]

    def scan(self, name: Kind, kind: type[Row]) -> Iterator[tuple[str | None, Row]]:
        """Yield every row of one kind with its connected account. It reads the whole table."""
        pages = self.client.get_paginator("scan").paginate(
            TableName=self.name,
            ConsistentRead=True,
            FilterExpression="begins_with(pk, :kind)",
            ExpressionAttributeValues={":kind": {"S": f"{name}#"}},
        )
        for page in pages:
            for item in page["Items"]:
                yield item.get("account", {}).get("S"), decode(item, kind)

    def pages(
        self,
        index: Index,
        partition: str,
        low: str = "!",
        high: str = "~",
        *,
        size: int = BATCH_KEYS,
    ) -> Iterator[list[str]]:
        """The `pk`s in a range of an index, highest first. An index can lag by a moment.

        Raises `IndexNotReady` while DynamoDB is still building it.
        """
        pages = self.client.get_paginator("query").paginate(
            TableName=self.name,
            IndexName=index.name,
            KeyConditionExpression="#partition = :partition AND #order BETWEEN :low AND :high",
            ExpressionAttributeNames={"#partition": index.partition_key, "#order": index.sort_key},
            ExpressionAttributeValues={
                ":partition": {"S": partition},
                ":low": {"S": low},
                ":high": {"S": high},
            },
            ScanIndexForward=False,
            PaginationConfig={"PageSize": min(size, BATCH_KEYS)},
        )
        try:
            for page in pages:
                yield [item[PARTITION_KEY]["S"] for item in page["Items"]]
        except ClientError as error:
            code, text = (error.response["Error"].get(name, "") for name in ("Code", "Message"))
            is_absent = code == "ResourceNotFoundException" and "index" in str(text).lower()
            if code != "ValidationException" and not is_absent:
                raise
            raise IndexNotReady(
                f"The table's index {index.name} is not ready. DynamoDB builds it after the deploy "
                "that adds it, and `billhook doctor` says when it is done."
            ) from None

    def put(self, key: Key, row: Struct, extra: Mapping[str, object] = {}) -> None:
        """Write a row, whatever is stored under its key."""
        self.client.put_item(TableName=self.name, Item=self.put_request(key, row, extra)["Item"])

    def put_request(self, key: Key, row: Struct, extra: Mapping[str, object] = {}) -> "PutTypeDef":
        """A put, for the caller to add a condition to. `extra` holds index keys and the like."""
        attributes = {
            **sizes.attributes(row),
            **extra,
            "kind": key.kind,
            "account": key.account,
            "format": FORMAT,
        }
        if isinstance(row, AccessRow):
            is_withheld = isinstance(row, CustomerRow) and row.is_withheld
            attributes = held_items.as_stored(attributes, hides_features=is_withheld)
        return {"TableName": self.name, "Item": {**to_item(attributes), **address(key.pk)}}

    def created_at(self) -> datetime:
        """When the table was made."""
        return self.client.describe_table(TableName=self.name)["Table"]["CreationDateTime"]

    def _batch(self, pks: list[str], consistent: bool) -> Iterator[dict[str, Any]]:
        """Read up to 100 keys, backing off before asking again for those that were left unread."""
        keys: Sequence[Any] = [address(pk) for pk in pks]
        pause, fruitless = FIRST_PAUSE_SECONDS, 0
        while fruitless < FRUITLESS_TRIES:
            answer = self.client.batch_get_item(
                RequestItems={self.name: {"Keys": keys, "ConsistentRead": consistent}}
            )
            yield from answer["Responses"].get(self.name, [])
            left = answer.get("UnprocessedKeys", {}).get(self.name)
            if not (left and left["Keys"]):
                return
            # Large rows come a few at a time, which is no reason to give up.
            fruitless = fruitless + 1 if len(left["Keys"]) == len(keys) else 0
            keys = left["Keys"]
            self._clock.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
        raise StoreThrottled("DynamoDB is throttling reads, and kept leaving rows unread.")


def address(pk: str) -> dict[str, Any]:
    """The `Key` of a request for the row with this `pk`."""
    return {PARTITION_KEY: {"S": pk}, SORT_KEY: {"S": BLANK}}


def unchanged_since(version: int) -> dict[str, Any]:
    """The condition of a put, that the row still has this version. A missing row's is 0."""
    if version == 0:
        return {"ConditionExpression": "attribute_not_exists(pk)"}
    return {
        "ConditionExpression": "version = :read",
        "ExpressionAttributeValues": {":read": {"N": str(version)}},
    }


def sortable(time: datetime) -> str:
    """A time as text of one length, so that an index sorts it in order."""
    return time.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def decode(item: Mapping[str, Any], kind: type[Row]) -> Row:
    """Return an item's row, in today's shape. Raises `UnknownFormat` if damaged or too new."""
    attributes = held_items.as_read(from_item(item))
    if (found := attributes.get("format")) != FORMAT:
        trouble = f"has format {found}, and this billhook reads {FORMAT}. Upgrade billhook"
    else:
        try:
            return msgspec.convert(upgraded(attributes, kind), kind)
        except msgspec.ValidationError as error:
            trouble = f"is damaged: {error}"
    # The key stays out of the message, since a user's id can be an e-mail address.
    raise UnknownFormat(f"A stored {attributes[PARTITION_KEY].partition('#')[0]} row {trouble}.")
