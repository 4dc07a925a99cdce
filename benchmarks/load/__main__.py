"""`python -m benchmarks.load`: prints each violation, then one JSON object. Exits 1 on any."""

import argparse
import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from benchmarks.load import audit, stories, storm
from benchmarks.load.sweeps import sweep_while
from benchmarks.pollers import StreamPoller, polling
from benchmarks.rig import Rig, running
from benchmarks.sizes import IS_TINY, sized
from benchmarks.stored import Json, rows
from billhook.aws import clients
from billhook.aws.queue import Queue
from billhook.local import resources

CUSTOMERS = sized(664, tiny=20)
UNSWEPT = 1 / 3
"""The share of the lives that end after the last sweep, so that no sweep can hide their faults."""


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.load")
    parser.add_argument("--customers", type=int, default=CUSTOMERS)
    customers = parser.parse_args().customers
    print(f"{customers} customers. At the full size this takes a few minutes.")
    began = time.monotonic()
    with running(storm.stalling, payment_intents=True) as rig:
        deployment, account, sqs = rig.deployment, rig.stripe.platform, clients.client("sqs")
        target = Queue(sqs, resources.subscribe_to_changes(clients.client, deployment.bus_name))
        toll, sweeps = _run(rig, customers)
        log, announced = rows(deployment.log_table), _announced(target)
        violations = [
            *audit.nothing_lost(toll.delivered, log, announced),
            *audit.store_equals_stripe(account, rows(deployment.state_table)),
            *audit.announced_once(account, announced),
        ]
        if dead := Queue(sqs, deployment.dlq_url).depth().total:
            violations.append(f"{dead} messages are in the dead-letter queue.")
        invoice_pages = rig.lines["billhook"].paths.count("/v1/invoices")
        if not (IS_TINY or (invoice_pages and sweeps["customers_synced"])):
            violations.append(
                "The renewals or the sweeps read no page, so the run proves too little."
            )

    for violation in violations:
        print(violation[:500])
    events = [row for row in log if row["kind"] == "event"]
    summary: dict[str, Any] = {
        "violations": len(violations),
        "events": len(toll.delivered),
        "deliveries": toll.delivered.total(),
        "refunds": len(account.refunds),
        "disputes": len(account.disputes),
        "consumers_killed_at_work": toll.killed_at_work["billhook"],
        "sweeps": sweeps,
        "invoice_pages": invoice_pages,
        "stripe_reads": rig.reads(rig.billhook),
        "outcomes": Counter(row["outcome"] for row in events),
        "failures": Counter(error["cause"] for row in events for error in row.get("errors", [])),
        "most_attempts": int(max(row["attempts"] for row in events)),
        "changes_announced": len(announced),
        "seconds": round(time.monotonic() - began),
    }
    print(json.dumps(summary))
    return 1 if violations else 0


def _run(rig: Rig, customers: int) -> tuple[storm.Toll, Counter[str]]:
    account, design = rig.stripe.platform, rig.billhook
    lives = stories.lives(account, (*stories.SUBSCRIBERS, *stories.BUYERS), customers)
    if not IS_TINY:
        lives.insert(customers // 2, stories.holds_the_most(account, "user_large"))
    stream = StreamPoller(rig.deployment.log_table, design.load("publisher"))
    with polling([stream]), ThreadPoolExecutor(1) as aside:
        sweeps = aside.submit(
            sweep_while, design.load("reconciler"), lambda: len(lives) > UNSWEPT * customers
        )
        try:
            toll = storm.blow(rig, [design], lives, before_draining=sweeps.result)
        finally:
            lives.clear()
    return toll, sweeps.result()


def _announced(target: Queue) -> list[Json]:
    changes = []
    while messages := target.receive(hide_seconds=3600):
        changes += [json.loads(message["Body"])["detail"] for message in messages]
    return changes


if __name__ == "__main__":
    raise SystemExit(main())
