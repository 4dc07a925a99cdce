"""Stored rows beside Stripe's objects, by a route that shares no code with any design."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from boto3.dynamodb.types import TypeDeserializer

from benchmarks.design import Design
from billhook.aws import clients
from billhook.simulator import Account

Json = dict[str, Any]


def rows(table: str) -> list[Json]:
    pages = clients.client("dynamodb").get_paginator("scan").paginate(TableName=table)
    return [TypeDeserializer().deserialize({"M": item}) for item in pages.search("Items")]


def snapshots(account: Account, kind: str) -> list[Json]:
    """Every state in which an event has shown an object of this kind, oldest first."""
    events = (event for event in account.timeline if event.object_type == kind)
    return [event.snapshot()["data"]["object"] for event in events]


def plan(subscription: Json) -> object:
    """The status, and each item's price, quantity and period end, from any of the three shapes."""
    if subscription.get("object") == "subscription":
        items = [
            (each["price"]["id"], each["quantity"], each["current_period_end"])
            for each in subscription["items"]["data"]
        ]
    else:
        items = [(e["price_id"], e["quantity"], _period_end(e)) for e in subscription["items"]]
    return subscription["status"], items


def wrong_subscriptions(account: Account, designs: Iterable[Design]) -> dict[str, int]:
    """For each design, how many are missing or differ."""
    found = {}
    for design in designs:
        stored = {row["id"]: row for row in rows(design.table) if "id" in row}
        found[design.name] = sum(
            id not in stored or plan(stored[id]) != plan(truth)
            for id, truth in account.subscriptions.items()
        )
    return found


def _period_end(item: Json) -> float:
    if "period_end" in item:
        return float(item["period_end"])
    return datetime.fromisoformat(item["current_period_end"]).timestamp()
