"""A new payer's wait behind crowds other than a plain hour of renewals, on the simulated clock."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.bulk import complete, percentile_99
from benchmarks.sizes import sized
from rigs.simulation import hauls
from rigs.simulation.scheduler import Worker
from rigs.simulation.sqs import Queue

CROWD = sized(1000, tiny=50)
COUNTS_LAG_SECONDS = 60


def measure() -> dict[str, Any]:
    cases = {
        "cancellations": _cancellations,
        "redrive": _redrive,
        "lagging_counts": _lagging_counts,
    }
    waits = {name: percentile_99(case().signup_waits) for name, case in cases.items()}
    return {"signup_wait_seconds_worst": max(waits.values()), "signup_wait_seconds_behind": waits}


def _cancellations() -> hauls.Outcome:
    haul = hauls.Haul(lifetime_prices=("ltd",))
    haul.add_subscribers(CROWD)
    driver = Worker(haul.scheduler)
    driver.finish(partial(haul.backfill, driver))

    def cancel() -> None:
        for id in ids:
            haul.account.cancel_subscription(id)
        haul.deliver()

    ids = list(haul.account.subscriptions)
    outcome = _with_a_payer_right_behind(haul, cancel)
    assert (outcome.dead, outcome.unapplied) == (0, CROWD), "Every leaver must be revoked."
    return outcome


def _redrive() -> hauls.Outcome:
    """As `billhook dlq redrive` does it, to the bulk queue."""
    haul = hauls.Haul()
    haul.add_subscribers(CROWD)

    def redrive() -> None:
        for each in stored:
            event = haul.account.emit("customer.subscription.updated", each)
            haul.bulk_queue.send(haul.message(event.snapshot(), "replay").encode())
        haul.stripe.take_events()

    stored = list(haul.account.subscriptions.values())
    return complete(_with_a_payer_right_behind(haul, redrive))


def _lagging_counts() -> hauls.Outcome:
    haul = hauls.Haul()
    haul.add_subscribers(CROWD)
    for queue in haul.queues:
        _lag_counts(haul, queue)

    def renew() -> None:
        for id in ids:
            haul.account.renew(id)
        haul.deliver()

    ids = list(haul.account.subscriptions)
    return complete(_with_a_payer_right_behind(haul, renew))


def _with_a_payer_right_behind(haul: hauls.Haul, crowd: Callable[[], None]) -> hauls.Outcome:
    def job(_: Worker) -> None:
        crowd()
        haul.pay("first_behind")

    return haul.run(job, signups=True)


def _lag_counts(haul: hauls.Haul, queue: Queue) -> None:
    """Answer with the counts as they were at least a minute ago."""
    true_counts = queue.attributes
    seen = deque([(haul.scheduler.now - COUNTS_LAG_SECONDS, true_counts())])

    def attributes() -> dict[str, str]:
        seen.append((now := haul.scheduler.now, true_counts()))
        while seen[1][0] <= now - COUNTS_LAG_SECONDS:
            seen.popleft()
        return seen[0][1]

    queue.attributes = attributes  # type: ignore[method-assign]
