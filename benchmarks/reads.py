"""Reads from Stripe, counted where they arrive, with both designs working at once in real time."""

import random
import time

from benchmarks import workload
from benchmarks.design import Design
from benchmarks.pollers import consuming
from benchmarks.rig import Rig, running
from benchmarks.sizes import sized
from benchmarks.stack import shape
from benchmarks.stored import wrong_subscriptions
from billhook.formats.settings import LIVE_CONSUMERS, QUEUE_DELAY_SECONDS

CUSTOMERS = sized(60, tiny=2)


def stripe_latency(chance: random.Random) -> float:
    return chance.uniform(0.1, 0.3)


def live() -> dict[str, float]:
    with running(stripe_latency, shape().reads_per_second) as rig:
        receivers = [design.load("receiver") for design in rig.designs]
        with consuming(rig.designs, LIVE_CONSUMERS):
            workload.play(rig.stripe, workload.signups(rig.stripe, CUSTOMERS), *receivers)
        with consuming(rig.designs, LIVE_CONSUMERS):
            workload.play(rig.stripe, workload.renewals(rig.stripe), *receivers)
        return _counted(rig, "live", lean_ratio="stripe_reads_ratio_lean")


def backlog() -> dict[str, float]:
    with running(stripe_latency, shape().reads_per_second) as rig:
        receivers = [design.load("receiver") for design in rig.designs]
        workload.pile_up(rig.stripe, CUSTOMERS, *receivers)
        time.sleep(QUEUE_DELAY_SECONDS)
        with consuming(rig.designs, LIVE_CONSUMERS):
            pass
        return _counted(rig, "backlog", lean_ratio="stripe_reads_ratio_lean_backlog")


def _counted(rig: Rig, name: str, *, lean_ratio: str) -> dict[str, float]:
    wrong = wrong_subscriptions(rig.stripe.platform, rig.designs)
    assert not any(wrong.values()), f"Subscriptions were left wrong: {wrong}."

    def per_event(design: Design) -> float:
        return rig.reads(design) / (CUSTOMERS * workload.EVENTS_PER_CUSTOMER)

    ours, lean = per_event(rig.billhook), per_event(rig.baseline)
    return {
        lean_ratio: ours / lean,
        f"stripe_reads_per_event_{name}": ours,
        f"lean_stripe_reads_per_event_{name}": lean,
    }
