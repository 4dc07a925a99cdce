"""Reads from Stripe when events come too far apart to share one, on the simulated clock."""

import random
from collections.abc import Callable

from benchmarks.rig import SEED
from benchmarks.sizes import sized
from rigs.simulation.pipeline import Pipeline
from rigs.simulation.scheduler import Worker

CUSTOMERS = sized(50, tiny=2)
GAP_SECONDS = 1.5


def measure() -> dict[str, float]:
    random.seed(SEED)
    signup, renewal, events = _reads(Pipeline())
    _, renewal_with_intents, _ = _reads(Pipeline(payment_intents=True))
    return {
        "stripe_reads_per_renewal": renewal,
        "stripe_reads_per_renewal_payment_intents": renewal_with_intents,
        "stripe_reads_per_signup_spaced": signup,
        "stripe_reads_per_event_spaced": (signup + renewal) / events,
    }


def _reads(pipeline: Pipeline) -> tuple[float, float, float]:
    """The reads for a signup and for a renewal, and the events that the two make."""
    account, consumers = pipeline.stripe.platform, pipeline.start_consumers()
    sender = Worker(pipeline.scheduler)

    def send() -> None:
        for event in filter(pipeline.is_subscribed, pipeline.stripe.take_events()):
            pipeline.deliver([event])
            sender.sleep(GAP_SECONDS)

    def mean_reads(happen: Callable[[int], object]) -> float:
        before = len(pipeline.stripe.reads)
        for number in range(CUSTOMERS):
            happen(number)
            sender.finish(send, consumers)
            pipeline.drain(consumers)
        assert not pipeline.dlq.waiting
        return (len(pipeline.stripe.reads) - before) / CUSTOMERS

    signup = mean_reads(lambda number: account.subscribe(reference=f"user_{number}"))
    renewal = mean_reads(lambda number: account.renew(list(account.subscriptions)[number]))
    return signup, renewal, pipeline.queue.sent / CUSTOMERS
