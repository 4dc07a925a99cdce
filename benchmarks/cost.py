"""The AWS bill, from what the functions were counted to use."""

import random
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any
from unittest.mock import patch

from benchmarks import capacity, workload
from benchmarks.design import LOG_OUTPUT
from benchmarks.meter import Meter
from benchmarks.rig import SEED
from benchmarks.sizes import sized
from benchmarks.stack import shape
from billhook.formats.metrics import Metric
from billhook.formats.schema import LOG_RETENTION, TTL_ATTRIBUTE
from billhook.simulator import SimulatedStripe
from rigs.simulation.scheduler import Worker

GIGABYTE = 2**30
MILLION = 1_000_000

# Dollars in us-east-1.
PRICES = {
    "http_api": 1.00 / MILLION,
    "lambda_requests": 0.20 / MILLION,
    "lambda_duration": 13.3334 / MILLION,  # A gigabyte for a second.
    "sqs": 0.40 / MILLION,
    "dynamodb_writes": 0.625 / MILLION,
    "dynamodb_index_writes": 0.625 / MILLION,
    "dynamodb_reads": 0.125 / MILLION,
    "eventbridge": 1.00 / MILLION,
    "logs": 0.50 / GIGABYTE,
}
# Dollars a month.
STORED_BYTE, BACKED_UP_BYTE, KEPT_LOG_BYTE = 0.25 / GIGABYTE, 0.20 / GIGABYTE, 0.03 / GIGABYTE
METRIC, ALARM, SECRET = 0.30, 0.10, 0.40

IDLE_POLLS_PER_MINUTE = 15
"""Assumed: five long polls of 20 s on each queue."""
IDLE_RECONCILER_SECONDS = 5
IDLE_METRICS = (
    Metric.RECONCILER_RUNS,
    Metric.EVENTS_RECOVERED,
    Metric.DRIFT,
    Metric.ENDPOINT_DISABLED,
)
"""A metric is billed only while it gets data."""

HOUR, DAY = 3600, 24 * 3600
HOURS_A_MONTH, DAYS_A_YEAR = 730, 365
DAYS_A_MONTH = DAYS_A_YEAR / 12

CUSTOMERS = sized(500, tiny=5)
EVENTS = CUSTOMERS * workload.EVENTS_PER_CUSTOMER
SWEPT_DAYS = sized(30, tiny=2)
"""The reconciler does some things weekly, and some monthly."""
RENEWALS = MILLION / workload.EVENTS_PER_RENEWAL
"""So many make the million events of the all-in year."""

Bill = dict[str, float]
Phase = Callable[[SimulatedStripe], list[workload.Arrival]]
SIGNUPS: Phase = partial(workload.signups, customers=CUSTOMERS, dated=True)
"""The sweep's cursor lists all that were created in one second, which would inflate its cost."""


def measure() -> dict[str, Any]:
    random.seed(SEED)
    busy, idle = Meter(), Meter()
    events = _times(MILLION / EVENTS, _bill(busy, _live_traffic))

    def beyond_idle(work: Callable[[Meter], None]) -> float:
        return sum(_bill(busy, work).values()) - sum(_bill(idle, work).values())

    catch_up = beyond_idle(_catch_ups) * MILLION / EVENTS
    for meter in (busy, idle):
        _bill(meter, _first_runs)
    sweeps = beyond_idle(_sweeps) * DAYS_A_YEAR / SWEPT_DAYS / CUSTOMERS
    log_bytes = events["logs"] / PRICES["logs"]

    def all_in(subscribers: float) -> Bill:
        return {
            "events": sum(events.values()),
            "catch_up": catch_up,
            "sweep": sweeps * subscribers,
            **_storage(busy, subscribers),
            "kept_logs": log_bytes * KEPT_LOG_BYTE * shape().log_days / DAYS_A_MONTH,
        }

    monthly = all_in(RENEWALS / 12)
    return {
        "usd_per_million": sum(events.values()),
        "usd_per_million_parts": events,
        "usd_per_million_renewals": _million_after_signups(workload.renewals),
        "usd_per_million_renewal_notices": _million_after_signups(workload.renewal_notices),
        "usd_per_million_all_in": sum(monthly.values()),
        "usd_per_million_all_in_parts": monthly,
        "all_in_subscribers": round(RENEWALS / 12),
        "usd_per_million_all_in_yearly_plans": sum(all_in(RENEWALS).values()),
        "idle_usd_per_month": _idle(),
    }


def _bill(meter: Meter, work: Callable[[Meter], None]) -> Bill:
    meter.used.clear()
    with patch.object(LOG_OUTPUT, "stream", meter):
        work(meter)
    assert meter.used.keys() <= PRICES.keys()
    return {part: price * meter.used[part] for part, price in PRICES.items()}


def _million_after_signups(phase: Phase) -> float:
    meter = Meter()
    _bill(meter, partial(_live_traffic, phases=[SIGNUPS]))
    bill = _bill(meter, partial(_live_traffic, phases=[phase]))
    return sum(bill.values()) * MILLION / CUSTOMERS


def _live_traffic(meter: Meter, phases: Sequence[Phase] = (SIGNUPS, workload.renewals)) -> None:
    stripe, sender = meter.stripe, Worker(meter.scheduler)
    receiver = meter.receiver(sender)
    workers = [*meter.start_consumers(), meter.start_publisher()]
    events = set()
    for phase in phases:
        arrivals = phase(stripe)
        events |= {each.event.id for each in arrivals}
        sender.finish(partial(workload.play, stripe, arrivals, receiver, clock=sender), workers)
        meter.drain(workers)
    assert not meter.dlq.waiting
    assert meter.used["eventbridge"] >= len(events), "Each of these events is worth a change."


def _catch_ups(meter: Meter) -> None:
    """Until the traffic has left the overlap of their windows."""
    reports = [_reconcile(meter, {"task": "catch_up"}, after_seconds=HOUR) for _ in range(3)]
    assert not any(report["events_queued"] for report in reports), reports


def _first_runs(meter: Meter) -> None:
    """Run what follows a deploy. The reviews among it come once a release, and not every day."""
    for _ in range(2):
        _reconcile(meter, {}, after_seconds=HOUR)


def _sweeps(meter: Meter) -> None:
    for _ in range(SWEPT_DAYS):
        report = _reconcile(meter, {}, after_seconds=DAY)
        assert report["subscriptions_listed"] == len(meter.stripe.platform.subscriptions), report
        assert not report["repairs_queued"], report


def _reconcile(meter: Meter, request: dict[str, str], *, after_seconds: float) -> Any:
    meter.scheduler.now += after_seconds
    worker = Worker(meter.scheduler)
    return worker.finish(partial(meter.reconciler(worker), request))


def _storage(meter: Meter, subscribers: float) -> Bill:
    """The year's rows, each kept for a year or until it expires."""
    invoices = len(meter.stripe.platform.invoices)
    bill: Bill = defaultdict(float)
    for item in capacity.items(meter.dynamodb):
        if TTL_ATTRIBUTE in item:
            row_months = MILLION / EVENTS * LOG_RETENTION.days / DAYS_A_MONTH
        elif item["kind"]["S"] == "invoice":
            row_months = RENEWALS / invoices * 12
        else:
            row_months = subscribers / CUSTOMERS * 12
        size = capacity.table_bytes(item)
        bill["storage"] += row_months * (size + capacity.index_bytes(item)) * STORED_BYTE
        bill["backups"] += row_months * size * BACKED_UP_BYTE
    return bill


def _idle() -> float:
    stack = shape()
    polls = HOURS_A_MONTH * 60 * IDLE_POLLS_PER_MINUTE * stack.polled_queues
    reconciling = HOURS_A_MONTH * IDLE_RECONCILER_SECONDS * stack.megabytes["reconciler"] / 1024
    fixed = stack.alarms * ALARM + stack.secrets * SECRET + len(IDLE_METRICS) * METRIC
    return fixed + polls * PRICES["sqs"] + reconciling * PRICES["lambda_duration"]


def _times(factor: float, bill: Mapping[str, float]) -> Bill:
    return {part: factor * dollars for part, dollars in bill.items()}
