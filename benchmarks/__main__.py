"""`python -m benchmarks`: a line for each target, then one JSON object. Exits 1 on a miss."""

import json
import sys
from collections.abc import Callable, Mapping
from typing import Any

from benchmarks import bundles, cold_start, cost, faults, footprint, growth, reads, warm_ack

AT_MOST = {
    "cold_start_ratio": 0.35,
    "cold_start_ratio_bytecode": 0.75,
    "warm_ack_ratio": 1.25,
    "stripe_reads_ratio_live": 0.7,
    "stripe_reads_ratio_backlog": 0.5,
    "growth_10x_ratio": 1.2,
    "usd_per_million": 20,
}
MEMORY_MEGABYTES = 128

MEASUREMENTS: dict[str, Callable[[], Mapping[str, Any]]] = {
    "memory and size": footprint.measure,
    "faults": faults.measure,
    "Stripe reads, backlog": reads.backlog,
    "Stripe reads, live": reads.live,
    "cost": cost.measure,
    "growth": growth.measure,
    "warm answer": warm_ack.measure,
    "cold start": cold_start.measure,
}


def main() -> int:
    bundles.runtime_python()
    figures: dict[str, Any] = {}
    for number, (name, measure) in enumerate(MEASUREMENTS.items(), 1):
        print(f"[{number}/{len(MEASUREMENTS)}] {name}", file=sys.stderr)
        found = dict(measure())
        print(f"      {json.dumps(_rounded(found))}", file=sys.stderr)
        figures |= found
    targets = [
        *((key, figures[key], limit) for key, limit in AT_MOST.items()),
        ("peak_memory_mb", max(figures["peak_memory_mb"].values()), MEMORY_MEGABYTES),
        ("wrong_subscriptions", figures["wrong_subscriptions"]["billhook"], 0),
    ]
    for key, figure, limit in targets:
        print(f"{key:28}{figure:8.3f}  at most {limit:<6}{'met' if figure <= limit else 'MISSED'}")
    print(json.dumps(_rounded({key: figures[key] for key in (*AT_MOST, *figures)})))
    return 1 if any(figure > limit for _, figure, limit in targets) else 0


def _rounded(figure: Any) -> Any:
    if isinstance(figure, dict):
        return {key: _rounded(each) for key, each in figure.items()}
    return round(figure, 3)


if __name__ == "__main__":
    raise SystemExit(main())
