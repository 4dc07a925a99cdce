"""A worker's calls to Stripe and DynamoDB. An answer is computed, then comes late or never."""

import random
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import msgspec
import stripe
from botocore.exceptions import ClientError, ReadTimeoutError

from billhook.simulator import SimulatedStripe
from billhook.stripe.api import TIMEOUT_SECONDS
from rigs.simulation.dynamodb import DynamoDB, cancellation, paginator, refusal
from rigs.simulation.scheduler import Worker

FAULTS = (
    "crash",
    "lost commit reply",
    "transaction conflict",
    "throttling",
    "stripe 429",
    "stripe 500",
    "stripe timeout",
)
RESENT = "resent write"
"""A write is made, its reply is lost, and botocore sends it again."""
WRITES = ("transact_write_items", "put_item", "update_item", "delete_item")
DYNAMODB_TIMEOUT_SECONDS = 4


@dataclass
class Network:
    """What all the lines share: how long calls take, what goes wrong, and how many were made."""

    stripe_seconds: float = 0.2
    """For one read, on average. Each takes from half of this to one and a half times."""
    listed_seconds: float = 0.005
    """More for each object in a list: half a second for a page of 100."""
    expanded_seconds: float = 0.04
    """The same where the list expands its objects: four seconds for a page of 100."""
    dynamodb_seconds: float = 0.01
    transaction_seconds: float = 0
    """How long a transaction holds its items, on average. At 0, no two ever conflict by chance."""
    weather: Callable[[str], str | None] = lambda path: None
    """The fault, if any, that a request to Stripe meets just now, whoever makes it."""
    on_answer: Callable[[Worker, str, int], None] = lambda worker, url, status: None
    """Told of each answer that Stripe computes."""
    calls: Counter[str] = field(default_factory=Counter)
    """By DynamoDB's operation, and "stripe"."""


class StripeLine(stripe.HTTPClient):
    """Carries the real SDK's requests to the simulated Stripe, without a socket."""

    name = "simulation"

    def __init__(self, worker: Worker, simulated: SimulatedStripe, network: Network) -> None:
        super().__init__()
        self._worker = worker
        self._simulated = simulated
        self._network = network

    def request(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str] | None,
        post_data: Any = None,
        **_: Any,
    ) -> tuple[Any, int, Mapping[str, str]]:
        worker, network, target = self._worker, self._network, urlsplit(url)
        network.calls["stripe"] += 1
        worker.pause("before stripe", network.stripe_seconds * random.uniform(0.25, 0.75))
        worker.armed = network.weather(target.path) or worker.armed
        for status in (429, 500):
            if worker.meets(f"stripe {status}"):
                self._simulated.faults.fail_next(status)
        status, answered, body = self._simulated.answer(
            method.upper(), target.path, target.query, headers or {}
        )
        network.on_answer(worker, url, status)
        seconds = network.stripe_seconds * random.uniform(0.25, 0.75)
        seconds += self._listing_seconds(target.query, body)
        if worker.meets("stripe timeout") or seconds > TIMEOUT_SECONDS[1]:
            worker.pause("after stripe", TIMEOUT_SECONDS[1])
            raise stripe.APIConnectionError("Timed out.")  # type: ignore[no-untyped-call]
        worker.pause("after stripe", seconds)
        return body, status, answered

    def _listing_seconds(self, query: str, body: bytes) -> float:
        if "limit=" not in query:
            return 0
        each = self._network.expanded_seconds if "expand" in query else self._network.listed_seconds
        # msgspec refuses a lone surrogate, even in what it skips.
        return each * len(_page_of(body.replace(b"\\ud", b"\\u0")).data)


class _Page(msgspec.Struct):
    data: tuple[msgspec.Raw, ...] = ()


_page_of = msgspec.json.Decoder(_Page).decode


class DynamoLine:
    """Stands where the boto3 client does, so a fault other than `RESENT` outlasted its retries."""

    def __init__(self, worker: Worker, dynamodb: DynamoDB, network: Network) -> None:
        self._worker = worker
        self._dynamodb = dynamodb
        self._network = network
        self.exceptions = dynamodb.exceptions

    def get_paginator(self, operation: str) -> Any:
        return paginator(getattr(self, operation))

    def __getattr__(self, operation: str) -> Callable[..., Any]:
        setattr(self, operation, call := partial(self._call, operation))
        return call

    def _call(self, operation: str, **request: Any) -> Any:
        worker = self._worker
        if worker.armed and operation in WRITES and worker.meets(RESENT):
            if operation == "transact_write_items":
                # botocore makes one token for all the tries of a call. Other writes have none.
                request.setdefault("ClientRequestToken", f"{random.getrandbits(128):x}")
            with suppress(ClientError):
                self._send(operation, request)
            worker.pause("after dynamodb", DYNAMODB_TIMEOUT_SECONDS + random.random())
        answer = self._send(operation, request)
        if operation in ("transact_write_items", "put_item") and worker.meets("lost commit reply"):
            raise ReadTimeoutError(endpoint_url="dynamodb")
        return answer

    def _send(self, operation: str, request: dict[str, Any]) -> Any:
        worker, one_way = self._worker, self._network.dynamodb_seconds / 2
        self._network.calls[operation] += 1
        worker.pause("before dynamodb", one_way)
        try:
            answer = worker.armed and self._disturbed(operation, request)
            answer = answer or self._carry_out(operation, request)
        except Exception:
            worker.pause("after dynamodb", one_way)
            raise
        worker.pause("after dynamodb", one_way)
        return answer

    def _carry_out(self, operation: str, request: dict[str, Any]) -> Any:
        if not (operation == "transact_write_items" and self._network.transaction_seconds):
            return getattr(self._dynamodb, operation)(**request)
        seconds = self._network.transaction_seconds * random.uniform(0.5, 1.5)
        transaction = self._dynamodb.begin(request, seconds=seconds)
        try:
            self._worker.pause("in a transaction", seconds)
        except BaseException:
            # Its caller's crash does not stop it.
            with suppress(ClientError):
                self._dynamodb.end(transaction)
            raise
        return self._dynamodb.end(transaction)

    def _disturbed(self, operation: str, request: dict[str, Any]) -> Any:
        meets = self._worker.meets
        match operation:
            case "transact_write_items" if meets("transaction conflict"):
                raise _cancelled(request, "TransactionConflict")
            case "transact_write_items" if meets("throttling"):
                raise _cancelled(request, "ThrottlingError")
            case "put_item" | "update_item" | "delete_item" if meets("transaction conflict"):
                raise refusal("TransactionConflictException")
            case "batch_get_item" if meets("throttling"):
                return {"Responses": {}, "UnprocessedKeys": request["RequestItems"]}
            case _ if meets("throttling"):
                raise refusal("ThrottlingException")
        return None


def _cancelled(request: dict[str, Any], code: str) -> Exception:
    codes = ["None"] * len(request["TransactItems"])
    codes[random.randrange(len(codes))] = code
    return cancellation({"Code": each} for each in codes)
