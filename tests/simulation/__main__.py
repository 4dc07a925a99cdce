"""The long search on every core, or one seed's failure told call by call."""

import argparse
import gc
import os
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.simulation.author import draw
from tests.simulation.search import TOO_HARD, Violation, minimised, play, search

SEEDS_PER_TASK = 100


def main():
    parser = argparse.ArgumentParser("python -m tests.simulation", description=__doc__)
    parser.add_argument("--schedules", type=int, default=50_000, help="how many to play")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many processes")
    parser.add_argument("--replay", type=int, metavar="SEED", help="minimise and tell one seed")
    options = parser.parse_args()
    if options.replay is not None:
        return replay(options.replay)
    return soak(options.schedules, options.first, options.jobs)


def soak(schedules, first, jobs):
    tally, began = Counter(), time.monotonic()
    # A schedule leaves thousands of objects, and little else is worth the collector's time.
    gc.freeze()
    gc.set_threshold(100_000)
    with ProcessPoolExecutor(jobs) as pool:
        # A few seeds do nothing, and do not count.
        while (left := schedules - tally["schedules"]) > 0 and not tally["violations"]:
            seeds, first = range(first, first + left), first + left
            tasks = [seeds[at : at + SEEDS_PER_TASK] for at in range(0, left, SEEDS_PER_TASK)]
            tally = sum(pool.map(search_past_violations, tasks), tally)
    print(*(f"{count:>12,} {name}" for name, count in sorted(tally.items())), sep="\n")
    outcome = f"{tally['violations']} violations and {tally[TOO_HARD]} schedules {TOO_HARD}"
    print(f"{outcome}, in {time.monotonic() - began:,.0f} s.")
    return bool(tally["violations"])


def search_past_violations(seeds):
    tally = Counter()
    for seed in seeds:
        try:
            search([seed], tally=tally)
        except Violation as violation:
            print(violation, flush=True)
            tally["violations"] += 1
    return tally


def replay(seed):
    plan = draw(seed)
    if play(plan).violations:
        plan = minimised(plan)
    print(plan.world)
    return "\n".join(play(plan, tell=print).violations) or None


if __name__ == "__main__":
    sys.exit(main())
