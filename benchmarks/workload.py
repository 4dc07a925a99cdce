"""The events that all designs get, and when each arrives."""

import random
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from benchmarks.design import Handler, deliver
from benchmarks.rig import SEED
from billhook.simulator import Event, SimulatedStripe
from billhook.system.clock import Clock

EVENTS_PER_SIGNUP, EVENTS_PER_RENEWAL = 4, 2
EVENTS_PER_CUSTOMER = EVENTS_PER_SIGNUP + EVENTS_PER_RENEWAL
DUPLICATED = 0.1
BURSTS_PER_SECOND = 2
GAP_SECONDS = 0.4
"""The mean time between the events of one burst."""
JITTER_SECONDS = 0.5
"""Each delivery is late by up to this, which can change their order."""
REDELIVERY_SECONDS = 5
REAL_TIME = Clock()


class Arrival(NamedTuple):
    at: float
    event: Event


def signups(stripe: SimulatedStripe, customers: int, *, dated: bool = False) -> list[Arrival]:
    """`created`, `updated`, `invoice.paid` and the Checkout, which alone names the user.

    If `dated`, each is created about when it arrives, and not all in one second of a stopped clock.
    """
    bursts, now = [], stripe.platform.now()
    for number in range(customers):
        created = now + number // BURSTS_PER_SECOND if dated else None
        stripe.platform.subscribe(reference=f"user_{number}", created=created)
        bursts.append(_burst(stripe, EVENTS_PER_SIGNUP))
    return timed(bursts)


def renewals(stripe: SimulatedStripe) -> list[Arrival]:
    """`updated` and `invoice.paid`, for every subscription."""
    return _for_each_subscription(stripe, stripe.platform.renew, events=EVENTS_PER_RENEWAL)


def renewal_notices(stripe: SimulatedStripe) -> list[Arrival]:
    """`invoice.upcoming`, for every subscription."""
    return _for_each_subscription(stripe, stripe.platform.announce_renewal, events=1)


def play(
    stripe: SimulatedStripe,
    arrivals: Iterable[Arrival],
    *receivers: Handler,
    clock: Clock = REAL_TIME,
) -> None:
    """Deliver each at its time."""
    start = clock.now().timestamp()
    for at, event in arrivals:
        clock.sleep(max(0, start + at - clock.now().timestamp()))
        for receiver in receivers:
            deliver(receiver, stripe, event)


def pile_up(stripe: SimulatedStripe, customers: int, *receivers: Handler) -> int:
    """Queue it all in the same order, with no consumer running. Returns how many deliveries."""
    arrivals = signups(stripe, customers) + renewals(stripe)
    for _, event in arrivals:
        for receiver in receivers:
            deliver(receiver, stripe, event)
    return len(arrivals)


def _for_each_subscription(
    stripe: SimulatedStripe, happen: Callable[[str], object], *, events: int
) -> list[Arrival]:
    bursts = []
    for subscription in stripe.platform.subscriptions:
        happen(subscription)
        bursts.append(_burst(stripe, events))
    return timed(bursts)


def _burst(stripe: SimulatedStripe, size: int) -> list[Event]:
    burst = stripe.take_events()
    assert len(burst) == size, [event.type for event in burst]
    return burst


def timed(bursts: Sequence[list[Event]]) -> list[Arrival]:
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
