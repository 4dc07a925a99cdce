"""What the manual says of Stripe's read allocation."""

import re
from pathlib import Path

from tests.functions.reconciler.world import World
from tests.world import HOUR

MANUAL = (Path(__file__).parents[2] / "docs/deploying.md").read_text()


def idle_reads_in_30_days(connected_accounts):
    world, reads = World(), []
    world.connect(connected_accounts)
    world.reconcile()
    answer, start = world.stripe.answer, world.scheduler.now
    world.stripe.answer = lambda *request: reads.append(request) or answer(*request)
    for hour in range(1, 3 * 24 + 1):
        world.scheduler.now = start + hour * HOUR
        world.reconcile()
    return 10 * len(reads)  # Each day is the same.


def test_an_idle_account_costs_the_reads_that_the_manual_says():
    own = idle_reads_in_30_days(0)
    connected = idle_reads_in_30_days(1) - own
    assert re.findall(r"idle .*, in 30 days \| (\d+) \|", MANUAL) == [str(own), str(connected)]
