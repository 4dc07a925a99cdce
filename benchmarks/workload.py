"""The events that both designs get, and when each arrives."""

import random
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from benchmarks.design import Handler, deliver
from benchmarks.rig import SEED
from billhook.local.simulator import Event, SimulatedStripe

EVENTS_PER_CUSTOMER = 6
DUPLICATED = 0.1
BURSTS_PER_SECOND = 2
GAP_SECONDS = 0.4
"""The mean time between the events of one burst."""
JITTER_SECONDS = 0.5
"""Each delivery is late by up to this, which can change their order."""
REDELIVERY_SECONDS = 5


class Arrival(NamedTuple):
    at: float
    event: Event


def signups(stripe: SimulatedStripe, customers: int) -> list[Arrival]:
    """`created`, `updated`, `invoice.paid` and the Checkout, which alone names the user."""
    bursts = []
    for number in range(customers):
        stripe.platform.subscribe(reference=f"user_{number}")
        bursts.append(stripe.take_events())
    return _timed(bursts)


def renewals(stripe: SimulatedStripe) -> list[Arrival]:
    """`updated` and `invoice.paid`, for every subscription."""
    bursts = []
    for subscription in stripe.platform.subscriptions:
        stripe.platform.renew(subscription)
        bursts.append(stripe.take_events())
    return _timed(bursts)


def play(stripe: SimulatedStripe, arrivals: Iterable[Arrival], *receivers: Handler) -> None:
    """Deliver each at its time."""
    start = time.monotonic()
    for at, event in arrivals:
        time.sleep(max(0, start + at - time.monotonic()))
        for receiver in receivers:
            deliver(receiver, stripe, event)


def pile_up(stripe: SimulatedStripe, customers: int, *receivers: Handler) -> None:
    """Queue it all in the same order, with no consumer running."""
    for _, event in signups(stripe, customers) + renewals(stripe):
        for receiver in receivers:
            deliver(receiver, stripe, event)


def _timed(bursts: Sequence[list[Event]]) -> list[Arrival]:
    chance = random.Random(SEED)
    arrivals, start = [], 0.0
    for burst in bursts:
        made = start = start + chance.expovariate(BURSTS_PER_SECOND)
        for event in burst:
            arrivals.append(Arrival(made + chance.uniform(0, JITTER_SECONDS), event))
            made += chance.expovariate(1 / GAP_SECONDS)
    for at, event in chance.sample(arrivals, round(len(arrivals) * DUPLICATED)):
        arrivals.append(Arrival(at + chance.uniform(0, REDELIVERY_SECONDS), event))
    return sorted(arrivals, key=lambda arrival: arrival.at)
