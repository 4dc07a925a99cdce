"""A warm invocation of the HTTP API, over the same call in Python."""

import json
import time
from statistics import median

import boto3

from benchmarks import workload
from benchmarks.cost import MILLION, PRICES
from benchmarks.design import deliver
from benchmarks.pollers import consuming
from benchmarks.rig import running
from benchmarks.sizes import sized
from billhook import Billing

ROUNDS = sized(2000, tiny=3)
USER = "user_0"
REQUEST = {
    "rawPath": "/v1/billing/user",
    "requestContext": {"http": {"method": "POST"}},
    "body": json.dumps({"user_id": USER}),
}
ACCESS_CHECK = {
    "http_api": 1,
    "lambda_requests": 1,
    "lambda_duration": 0.020 * 0.5,
    "dynamodb_reads": 1,
    "logs": 600,
}
"""Assumed: 20 ms at 512 MB, and the bytes of the access log's line and Lambda's own three."""


def measure() -> dict[str, float]:
    with running() as rig:
        with consuming([rig.billhook]):
            receiver = rig.billhook.load("receiver")
            for _, event in workload.signups(rig.stripe, 1):
                deliver(receiver, rig.stripe, event)
        api = rig.billhook.load("api")
        billing = Billing(rig.deployment.state_table, session=boto3.Session())
        invocations, calls = [], []
        for _ in range(ROUNDS):
            began = time.perf_counter()
            answer = api(REQUEST, None)
            answered = time.perf_counter()
            access = billing.user(USER)
            calls.append(time.perf_counter() - answered)
            invocations.append(answered - began)
            assert access.active
            assert json.loads(answer["body"]) == access.to_dict()
    return {
        "api_ratio": median(invocations) / median(calls),
        "api_ms": 1000 * median(invocations),
        "usd_per_million_api_checks": MILLION * sum(PRICES[p] * n for p, n in ACCESS_CHECK.items()),
    }
