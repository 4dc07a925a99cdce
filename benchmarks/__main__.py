"""`python -m benchmarks [NAME ...]`: a line for each target, then one JSON object.

Exits 1 if a target is missed or a measurement fails. With `BENCHMARKS_TINY=1` the figures mean
nothing, so no target applies.
"""

import argparse
import json
from typing import Any

from benchmarks.measurements import ALL, measure, rounded
from benchmarks.sizes import IS_TINY

AT_MOST = {
    "stripe_reads_ratio_lean_worst": 1.0,
    "stripe_reads_per_event_storm": 1.0,
    "backfill_minutes": 10,
    "entitlements_wait_minutes": 15,
    "signup_wait_seconds_worst": 10,
    "stripe_reads_ratio_lean": 0.9,
    "backfill_reads_per_customer": 0.05,
    "renewal_wait_minutes": 20,
    "signup_wait_seconds": 10,
    "access_read_ratio": 1.15,
    "usd_per_million_all_in": 35,
    "cold_start_ratio_lean": 1.0,
    "warm_ack_ratio": 1.25,
    "stripe_reads_per_renewal": 2,
    "growth_10x_ratio": 1.2,
    "usd_per_million": 22,
    "peak_memory_mb": 128,
    "wrong_subscriptions": 0,
    "spend_ratio": 2.8,
    "usd_per_million_spends": 3.5,
    "usd_per_million_holds": 7,
    "api_ratio": 1.3,
    "spend_growth_10x_ratio": 1.2,
    "checkout_round_trips": 4,
    "checkout_round_trips_returning": 3,
    "overview_round_trips": 2,
}
AT_LEAST = {"spends_per_second_one_user": 400}


def main() -> int:
    figures, failed = measure(_chosen())
    targets = {} if IS_TINY else AT_MOST | AT_LEAST
    judged = {key: _judged(key, figures[key]) for key in targets if key in figures}
    missed = {key for key, figure in judged.items() if not _meets_target(key, figure)}
    for key, figure in judged.items():
        bound = "at least" if key in AT_LEAST else "at most"
        verdict = "MISSED" if key in missed else "met"
        print(f"{key:30}{figure:9.3f} {bound:>8} {targets[key]:<6}{verdict}")
    for name in failed:
        print(f"{name} FAILED, with the error above. To repeat it: make bench ONLY={name}")
    print(json.dumps(rounded({key: figures[key] for key in (*judged, *figures)})))
    return 1 if missed or failed else 0


def _chosen() -> set[str]:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"only these: {', '.join(ALL)}")
    names = set(parser.parse_args().names or ALL)
    if unknown := sorted(names - ALL.keys()):
        parser.error(f"there is no measurement {unknown[0]!r}. Choose from {', '.join(ALL)}.")
    return names


def _meets_target(key: str, figure: float) -> bool:
    return figure >= AT_LEAST[key] if key in AT_LEAST else figure <= AT_MOST[key]


def _judged(key: str, figure: Any) -> Any:
    """The number that a key's target applies to."""
    match key:
        case "peak_memory_mb":
            return max(figure.values())
        case "wrong_subscriptions":
            return figure["billhook"]
        case _:
            return figure


if __name__ == "__main__":
    raise SystemExit(main())
