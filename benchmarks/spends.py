"""A spend from an allowance: its time, its price, its growth, and the rate for one user."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import takewhile
from statistics import median
from typing import Any
from uuid import uuid4

import boto3
from botocore import xform_name

from benchmarks import capacity, cost
from benchmarks.bulk import percentile_99
from benchmarks.design import deliver
from benchmarks.pollers import consuming
from benchmarks.rig import Rig, running
from benchmarks.sizes import sized
from billhook import Billing
from billhook.aws import clients
from billhook.formats import catalog
from billhook.formats.deployment import catalog_digest
from billhook.formats.schema import usage_table
from billhook.local import resources
from rigs.simulation.dynamodb import DynamoDB
from rigs.simulation.spenders import Spenders

ALLOWANCE, INCLUDED, PACK_CREDITS = "generations", 1000, 500
CATALOG = {
    "plans": {"pro": ["pro"]},
    "allowances": {
        ALLOWANCE: {"resets": "month", "plans": {"pro": INCLUDED}, "packs": {"pack": PACK_CREDITS}}
    },
}
ROUNDS = sized(500, tiny=3)
PRICED_SPENDS = sized(100, tiny=3)
EARLIER_SPENDS = sized(1000, tiny=1)
PACKS = sized(10, tiny=1)
FACTOR = 10
AT_ONCE, SERVERS = 50, 2
RATES_OF_SERVERS = (100, 400, 800, 1200)
RATES_OF_PROCESSES = (10, 40, 60, 80)
SECONDS = sized(20, tiny=1)


class _App:
    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._state = rig.deployment.state_table
        self._billing = Billing(self._state, catalog=CATALOG, session=boto3.Session())
        self._dynamodb = self._billing._table.client
        resources.add_catalog(clients.client, rig.deployment, catalog.load(CATALOG))

    def sign_up(self, user: str, packs: int) -> None:
        """Buy a plan and packs in Stripe, whose events billhook then works."""
        stripe, design = self._rig.stripe, self._rig.billhook
        deployed = {"BILLHOOK_CATALOG_DIGEST": catalog_digest(catalog.load(CATALOG)) or ""}
        design = replace(design, environment=design.environment | deployed)
        customer = stripe.platform.subscribe(reference=user).customer
        for _ in range(packs):
            stripe.platform.checkout(customer=customer, reference=user, prices=["pack"])
        receiver = design.load("receiver")
        with consuming([design]):
            for event in stripe.take_events():
                deliver(receiver, stripe, event)
        balance = self._billing.balance(user, ALLOWANCE)
        assert balance.remaining == INCLUDED + packs * PACK_CREDITS, balance

    def spend(self, user: str) -> None:
        assert self._billing.spend(user, ALLOWANCE, key=uuid4())

    def hold(self, user: str) -> None:
        with self._billing.reserve(user, ALLOWANCE, 2) as hold:
            hold.used = 1

    def bare_transaction(self) -> None:
        """The least that counts once for a key."""
        table = usage_table(self._state)
        self._dynamodb.transact_write_items(
            TransactItems=[
                {
                    "Update": {
                        "TableName": table,
                        "Key": {"pk": {"S": "bare"}, "sk": {"S": "counter"}},
                        "UpdateExpression": "ADD used :one",
                        "ExpressionAttributeValues": {":one": {"N": "1"}},
                    }
                },
                {
                    "Put": {
                        "TableName": table,
                        "Item": {"pk": {"S": "bare"}, "sk": {"S": str(uuid4())}},
                        "ConditionExpression": "attribute_not_exists(pk)",
                    }
                },
            ]
        )

    def equal_transaction(self, user: str) -> Callable[[], None]:
        """Return what sends a spend's own transaction again, each time with a new receipt."""
        self.spend(user)
        with self._recording() as requests:
            self.spend(user)
        actions = dict(requests)["transact_write_items"]["TransactItems"]

        def send() -> None:
            actions[1]["Put"]["Item"]["sk"] = {"S": str(uuid4())}
            self._dynamodb.transact_write_items(TransactItems=actions)

        return send

    def price_of(self, call: Callable[[], None]) -> cost.Bill:
        """Price each request by the rows as they are afterwards, when they are largest."""
        with self._recording() as requests:
            for _ in range(PRICED_SPENDS):
                call()
        copy = DynamoDB()
        for table in (self._state, usage_table(self._state)):
            pages = self._dynamodb.get_paginator("scan").paginate(TableName=table)
            for item in pages.search("Items"):
                copy.put_item(TableName=table, Item=item)
        units = {"dynamodb_reads": capacity.read_units, "dynamodb_writes": capacity.write_units}
        return {
            part: cost.PRICES[part] * sum(count(copy, *each) for each in requests) / PRICED_SPENDS
            for part, count in units.items()
        }

    @contextmanager
    def _recording(self) -> Iterator[list[tuple[str, dict[str, Any]]]]:
        requests = []

        def record(params: dict[str, Any], model: Any, **_: Any) -> None:
            requests.append((xform_name(model.name), params))

        self._dynamodb.meta.events.register("provide-client-params.dynamodb", record)
        yield requests
        self._dynamodb.meta.events.unregister("provide-client-params.dynamodb", record)


def measure() -> dict[str, Any]:
    with running() as rig:
        app = _App(rig)
        for user in ("user", "other"):
            app.sign_up(user, packs=1)
        spend, bare, equal = _in_turns(
            partial(app.spend, "user"), app.bare_transaction, app.equal_transaction("other")
        )
        bill = app.price_of(partial(app.spend, "user"))
        bill = {part: cost.MILLION * usd for part, usd in bill.items()}
        hold = sum(app.price_of(partial(app.hold, "user")).values())
    return {
        "spend_ratio": spend / bare,
        "spend_ratio_equal_transaction": spend / equal,
        "spend_ms": spend,
        "bare_transaction_ms": bare,
        "usd_per_million_spends": sum(bill.values()),
        "usd_per_million_spends_parts": bill,
        "usd_per_million_holds": cost.MILLION * hold,
    }


def growth() -> dict[str, float]:
    with running() as rig:
        app = _App(rig)
        for user, factor in (("small", 1), ("large", FACTOR)):
            app.sign_up(user, packs=factor * PACKS)
            for _ in range(factor * EARLIER_SPENDS):
                app.spend(user)
        small, large = _in_turns(partial(app.spend, "small"), partial(app.spend, "large"))
    return {"spend_growth_10x_ratio": large / small}


def rates() -> dict[str, Any]:
    """One user's spends on the simulated clock, where transactions conflict."""
    shared = {rate: _figures(_at_random(rate), SERVERS) for rate in RATES_OF_SERVERS}
    alone = {rate: _figures(_at_random(rate), None) for rate in RATES_OF_PROCESSES}
    return {
        "spends_per_second_one_user": _highest_kept_up(shared),
        "spends_per_second_one_user_lambda": _highest_kept_up(alone),
        "spends_at_once": _figures([0] * AT_ONCE, None),
        "spends_from_servers": {str(rate): each for rate, each in shared.items()},
        "spends_from_processes": {str(rate): each for rate, each in alone.items()},
    }


def _at_random(rate: int) -> list[float]:
    draw = random.Random(rate)
    return sorted(draw.uniform(0, SECONDS) for _ in range(SECONDS * rate))


def _figures(arrivals: list[float], servers: int | None) -> dict[str, float]:
    world = Spenders(cost.MILLION, servers=servers)
    answers = world.spend(arrivals)
    times = [each.seconds for each in answers]
    return {
        "median_seconds": median(times),
        "seconds_99th": percentile_99(times),
        "transactions_each": world.network.calls["transact_write_items"] / len(answers),
        "unanswered": sum(each.allowed is None for each in answers),
    }


def _highest_kept_up(by_rate: dict[int, dict[str, float]]) -> int:
    """Return the rate up to which all were answered, and 99% within a second."""

    def keeps_up(rate: int) -> bool:
        return not by_rate[rate]["unanswered"] and by_rate[rate]["seconds_99th"] <= 1

    return max(takewhile(keeps_up, by_rate), default=0)


def _in_turns(*calls: Callable[[], None]) -> list[float]:
    """Return each call's median in milliseconds."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, own in zip(calls, times, strict=True):
            began = time.perf_counter()
            call()
            own.append(1000 * (time.perf_counter() - began))
    return [median(each) for each in times]
