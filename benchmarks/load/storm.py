"""Stripe goes on changing while its events arrive shuffled, doubled and into failing reads."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from random import Random
from typing import NamedTuple

from benchmarks.design import Design, deliver
from benchmarks.load.consumers import Consumers
from benchmarks.load.stories import Story
from benchmarks.pollers import wait_for_room
from benchmarks.rig import SEED, Rig
from benchmarks.workload import DUPLICATED
from billhook.formats.routes import subscribed_types
from billhook.simulator import Event, SimulatedStripe

FAILING_READS = 0.05
STALLED_READS, STALL_SECONDS = 0.02, 1.0
CUSTOMERS_AT_ONCE = 100
"""So many that a life lasts longer than the queue, and is read while it is changing."""
EVENTS_UNDER_WAY = 50
"""Each delivery is drawn at random from this many, so any event can be overtaken by hundreds."""
DELIVERIES_BETWEEN_KILLS = 200
LONGEST_QUEUE = 200
"""Behind a long backlog every read finds the final state, and no race can go wrong."""


class Toll(NamedTuple):
    delivered: Counter[str]
    """How often each event was."""
    killed_at_work: dict[str, int]


def stalling(chance: Random) -> float:
    return STALL_SECONDS if chance.random() < STALLED_READS else 0


def blow(
    rig: Rig,
    designs: Sequence[Design],
    lives: list[Story],
    before_draining: Callable[[], object] = lambda: None,
) -> Toll:
    """Play the lives, taking each off the list as it ends. Returns once every queue is empty."""
    chance = Random(SEED)
    rig.stripe.faults.failure_rate = FAILING_READS
    receivers = [design.load("receiver") for design in designs]
    types = set(subscribed_types(rig.deployment))
    delivered: Counter[str] = Counter()
    with ExitStack() as alive:
        fleets = {each.name: alive.enter_context(closing(Consumers(each))) for each in designs}
        events = (each for each in _events(rig.stripe, lives, chance) if each.type in types)
        for deliveries, event in enumerate(_shuffled(events, chance), 1):
            delivered[event.id] += 1
            for receiver in receivers:
                deliver(receiver, rig.stripe, event)
            if deliveries % DELIVERIES_BETWEEN_KILLS == 0:
                for design in designs:
                    wait_for_room(design, LONGEST_QUEUE)
                    fleets[design.name].kill_one()
            if deliveries % 1000 == 0:
                print(f"{deliveries} delivered", file=sys.stderr)
        before_draining()
        for design in designs:
            wait_for_room(design)
    return Toll(delivered, {name: fleet.killed_at_work for name, fleet in fleets.items()})


def _events(stripe: SimulatedStripe, lives: list[Story], chance: Random) -> Iterator[Event]:
    while lives:
        life = chance.choice(lives[:CUSTOMERS_AT_ONCE])
        if next(life, None) is None:
            lives.remove(life)
        yield from stripe.take_events()


def _shuffled(events: Iterator[Event], chance: Random) -> Iterator[Event]:
    under_way: list[Event] = []
    for event in events:
        under_way += [event] * (2 if chance.random() < DUPLICATED else 1)
        while len(under_way) > EVENTS_UNDER_WAY:
            yield under_way.pop(chance.randrange(len(under_way)))
    yield from chance.sample(under_way, len(under_way))
