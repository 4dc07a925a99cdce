"""As much of DynamoDB as the sync uses, in memory. Anything else fails the test."""

import zlib
from collections import defaultdict
from types import SimpleNamespace

import msgspec
import pytest
from botocore.exceptions import ClientError

MAX_ACTIONS = 100


class ConditionalCheckFailed(ClientError):
    pass


def refusal(code, kind=ClientError, **more):
    return kind({"Error": {"Code": code, "Message": code}, **more}, "DynamoDB")


def cancellation(codes):
    reasons = [{"Code": code} for code in codes]
    return refusal("TransactionCanceledException", CancellationReasons=reasons)


class DynamoDB:
    exceptions = SimpleNamespace(ConditionalCheckFailedException=ConditionalCheckFailed)

    def __init__(self):
        self.tables = defaultdict(dict)
        self.on_write = lambda pairs: None
        """Told of each atomic write, as the items' (before, after)."""

    def item(self, table, pk):
        packed = self.tables[table].get(pk)
        return packed and msgspec.json.decode(zlib.decompress(packed))

    def get_item(self, *, TableName, Key, ConsistentRead):  # noqa: N803
        _expect(ConsistentRead, "an eventually consistent read")
        item = self.item(TableName, Key["pk"]["S"])
        return {"Item": item} if item else {}

    def batch_get_item(self, *, RequestItems):  # noqa: N803
        [(table, request)] = RequestItems.items()
        _expect(request["ConsistentRead"], "an eventually consistent read")
        items = [self.item(table, key["pk"]["S"]) for key in request["Keys"]]
        return {"Responses": {table: list(filter(None, items))}, "UnprocessedKeys": {}}

    def put_item(self, **put):
        if not _allows(put, self._replaced_by(put)):
            raise refusal("ConditionalCheckFailedException", ConditionalCheckFailed)
        self._write([put])
        return {}

    def update_item(self, **update):
        expression = update["UpdateExpression"]
        _expect(expression == "ADD duplicates :one", expression)
        key = update["Key"]
        item = self.item(update["TableName"], key["pk"]["S"]) or key
        added = update["ExpressionAttributeValues"][":one"]
        total = int(item.get("duplicates", {"N": 0})["N"]) + int(added["N"])
        return self.put_item(**update, Item={**item, "duplicates": {"N": str(total)}})

    def transact_write_items(self, *, TransactItems):  # noqa: N803
        puts = [action["Put"] for action in TransactItems]
        keys = {(put["TableName"], put["Item"]["pk"]["S"]) for put in puts}
        if not 0 < len(puts) <= MAX_ACTIONS or len(keys) < len(puts):
            raise refusal("ValidationException")
        allowed = [_allows(put, self._replaced_by(put)) for put in puts]
        if not all(allowed):
            raise cancellation("None" if each else "ConditionalCheckFailed" for each in allowed)
        self._write(puts)
        return {}

    def _replaced_by(self, put):
        return self.item(put["TableName"], put["Item"]["pk"]["S"]) or {}

    def _write(self, puts):
        pairs = [(self._replaced_by(put), put["Item"]) for put in puts]
        for put in puts:
            # Packed, since the longest run holds most of a million items.
            packed = zlib.compress(msgspec.json.encode(put["Item"]), 1)
            self.tables[put["TableName"]][put["Item"]["pk"]["S"]] = packed
        self.on_write(pairs)


def _allows(request, item):
    condition = request.get("ConditionExpression", "")
    match condition.replace("(", " ").replace(")", " ").split():
        case []:
            return True
        case ["attribute_exists", name]:
            return name in item
        case ["attribute_not_exists", name]:
            return name not in item
        case [name, "=", value]:
            return item.get(name) == request["ExpressionAttributeValues"][value]
    return _expect(False, condition)


def _expect(known, what):
    # Unlike an assertion's, this failure is no Exception, so the consumer cannot swallow it.
    if not known:
        pytest.fail(f"The in-memory DynamoDB does not model {what}.")
