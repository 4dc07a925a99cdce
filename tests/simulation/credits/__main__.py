"""Greedy and honest customers on every core, or one seed's story."""

import argparse
import gc
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import reduce

from tests.simulation.credits.search import Report, play, search
from tests.simulation.search import TOO_HARD

SEEDS_PER_TASK = 100


def main():
    parser = argparse.ArgumentParser("python -m tests.simulation.credits", description=__doc__)
    parser.add_argument("--schedules", type=int, default=20_000, help="how many to play")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many processes")
    parser.add_argument("--replay", type=int, metavar="SEED", help="tell one seed's story")
    options = parser.parse_args()
    if options.replay is not None:
        return play(options.replay, tell=print).violations.get(options.replay)
    return soak(range(options.first, options.first + options.schedules), options.jobs)


def soak(seeds, jobs):
    began = time.monotonic()
    # A schedule leaves thousands of objects, and little else is worth the collector's time.
    gc.freeze()
    gc.set_threshold(100_000)
    tasks = [seeds[at : at + SEEDS_PER_TASK] for at in range(0, len(seeds), SEEDS_PER_TASK)]
    with ProcessPoolExecutor(jobs) as pool:
        report = reduce(Report.add, pool.map(search_aloud, tasks), Report())
    print(*(f"{count:>12,} {name}" for name, count in sorted(report.tally.items())), sep="\n")
    print("The most that a greedy customer got:")
    for name, (figure, seed) in sorted(report.records.items()):
        print(f"{figure:>12,.3f} {name} (seed {seed})")
    print(
        f"{len(report.violations)} violations and {report.tally[TOO_HARD]} {TOO_HARD} "
        f"in {time.monotonic() - began:,.0f} s."
    )
    return bool(report.violations)


def search_aloud(seeds):
    report = search(seeds)
    for seed, violation in report.violations.items():
        print(f"Seed {seed}: {violation}", flush=True)
    return report


if __name__ == "__main__":
    sys.exit(main())
