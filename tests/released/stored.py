"""The tables as data."""

import json

import msgspec
from boto3.dynamodb.types import TypeDeserializer

from billhook.formats.schema import usage_table

TABLES = ("state_table", "log_table")

_as_json = msgspec.json.Encoder(decimal_format="number", enc_hook=repr).encode


def _name(hook, table):
    deployment = hook.deployment
    is_usage = table == "usage_table"
    return usage_table(deployment.state_table) if is_usage else getattr(deployment, table)


def dump(hook, tables=TABLES):
    scan = hook.client("dynamodb").get_paginator("scan").paginate
    return {table: list(scan(TableName=_name(hook, table)).search("Items")) for table in tables}


def load(hook, table, items):
    name = _name(hook, table)
    for start in range(0, len(items), 25):
        puts = [{"PutRequest": {"Item": item}} for item in items[start : start + 25]]
        hook.client("dynamodb").batch_write_item(RequestItems={name: puts})


def plain(item):
    """A row as a release hands it to its decoder."""
    row = TypeDeserializer().deserialize({"M": item})
    return json.loads(_as_json(row))


def holds(now, was):
    """Whether `now` is `was`, but for fields that were added."""
    if isinstance(was, dict):
        return all(name in now and holds(now[name], value) for name, value in was.items())
    if isinstance(was, list):
        return len(now) == len(was) and all(map(holds, now, was))
    return now == was
