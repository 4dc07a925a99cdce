"""Reads from Stripe in three ordinary set-ups, and in a storm, on the simulated clock.

The lean baseline reads once for each distinct event that it takes, as `reads-live` confirms.
"""

import random
from collections.abc import Callable, Sequence
from typing import Any

from benchmarks import workload
from benchmarks.rig import SEED
from benchmarks.sizes import sized
from billhook.simulator import Event
from rigs.simulation.pipeline import Pipeline
from rigs.simulation.scheduler import Worker

CUSTOMERS = sized(300, tiny=5)
LEAN_TYPES = ("customer.subscription.", "invoice.paid", "checkout.session.completed")
STORM_EVENTS, STORM_CUSTOMERS, STORM_GAP_SECONDS = 80, 6, 0.1

SETUPS: dict[str, Callable[[str], dict[str, Any]]] = {
    "reference": lambda user: {"reference": user},
    "tutorial": lambda user: {"metadata": {"user_id": user}, "trial_days": 14},
    "manual": lambda user: {"metadata": {"user_id": user}, "session_metadata": {"user_id": user}},
}
"""How each names its user when it makes a Checkout."""


def measure() -> dict[str, Any]:
    ratios = {name: _ratio(naming) for name, naming in SETUPS.items()}
    return {
        "stripe_reads_ratio_lean_worst": max(ratios.values()),
        "stripe_reads_ratio_lean_by_setup": ratios,
        "stripe_reads_per_event_storm": _storm(),
    }


def _ratio(naming: Callable[[str], dict[str, Any]]) -> float:
    """Play a sign-up and a renewal for each customer, whose invoice is paid an hour later."""
    random.seed(SEED)
    pipeline = Pipeline()
    account, consumers = pipeline.stripe.platform, pipeline.start_consumers()
    sent: list[Event] = []

    def play(happen: Callable[[int], object]) -> None:
        bursts = []
        for number in range(CUSTOMERS):
            happen(number)
            bursts.append(list(filter(pipeline.is_subscribed, pipeline.stripe.take_events())))
            sent.extend(bursts[-1])
        _deliver(pipeline, workload.timed(bursts), consumers)
        pipeline.scheduler.now += 3600

    def sign_up(number: int) -> None:
        session = account.begin_signup(**naming(f"user_{number}"))
        account.complete_checkout(session, stop_after="payment")
        # Checkout gives its new customer a currency and an invoice prefix.
        account.update_customer(list(account.customers)[-1], {}, currency="usd")
        account.complete_checkout(session)

    invoices: list[str] = []
    play(sign_up)
    ids = list(account.subscriptions)
    play(lambda number: invoices.append(account.renew(ids[number], outcome="processing")))
    play(lambda number: account.retry_invoice(invoices[number], paid=True))
    return len(pipeline.stripe.reads) / sum(each.type.startswith(LEAN_TYPES) for each in sent)


def _storm() -> float:
    random.seed(SEED)
    pipeline = Pipeline()
    account, consumers = pipeline.stripe.platform, pipeline.start_consumers()
    ids = [account.subscribe(reference=f"user_{n}").subscription for n in range(STORM_CUSTOMERS)]
    pipeline.deliver()
    pipeline.drain(consumers)
    before, sender = len(pipeline.stripe.reads), Worker(pipeline.scheduler)

    def send() -> None:
        for number in range(STORM_EVENTS):
            status = ("past_due", "unpaid", "active")[number // len(ids) % 3]
            account.update_subscription(ids[number % len(ids)], status=status)
            pipeline.deliver()
            sender.sleep(STORM_GAP_SECONDS)

    sender.finish(send, consumers)
    pipeline.drain(consumers)
    return (len(pipeline.stripe.reads) - before) / STORM_EVENTS


def _deliver(
    pipeline: Pipeline, arrivals: Sequence[workload.Arrival], consumers: list[Worker]
) -> None:
    sender, start = Worker(pipeline.scheduler), pipeline.scheduler.now

    def send() -> None:
        for at, event in arrivals:
            sender.sleep(max(0, start + at - pipeline.scheduler.now))
            pipeline.deliver([event])

    sender.finish(send, consumers)
    pipeline.drain(consumers)
    assert not pipeline.dlq.waiting
