"""Every measurement by name, and the order in which they run."""

import gc
import json
import multiprocessing
import sys
import time
import traceback
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ProcessPoolExecutor, as_completed
from typing import Any, NamedTuple

from benchmarks import (
    access_read,
    api,
    bulk,
    bundles,
    cold_start,
    cost,
    crowds,
    faults,
    footprint,
    growth,
    reads,
    round_trips,
    setups,
    spaced_reads,
    spends,
    warm_ack,
)

Figures = dict[str, Any]
Measurements = Mapping[str, Callable[[], Figures]]

COUNTED: Measurements = {
    "waits": bulk.waits,
    "sweeps": bulk.sweeps,
    "waits-harder": bulk.harder_waits,
    "growth": growth.measure,
    "spend-growth": spends.growth,
    "faults": faults.measure,
    "reads-live": reads.live,
    "reads-backlog": reads.backlog,
    "footprint": footprint.measure,
    "cost": cost.measure,
    "waits-behind": crowds.measure,
    "spend-rates": spends.rates,
    "reads-setups": setups.measure,
    "reads-backfill": bulk.backfill_reads,
    "reads-spaced": spaced_reads.measure,
}
"""These run side by side, the longest first, so that all cores finish at about the same time."""
TIMED: Measurements = {
    "access-read": access_read.measure,
    "spend": spends.measure,
    "api": api.measure,
    "round-trips": round_trips.measure,
    "warm-ack": warm_ack.measure,
    "cold-start": cold_start.measure,
}
"""These run last, and alone."""
ALL = {**COUNTED, **TIMED}
SIMULATED_CROWDS = {"waits", "sweeps", "waits-harder"}
CORES = 2


class Results(NamedTuple):
    figures: Figures
    failed: list[str]
    """The measurements that raised an error, which costs the others nothing."""


def measure(names: Collection[str]) -> Results:
    """Run each measurement in a fresh process, so that none inherits another's heap or patches."""
    if "footprint" in names or "cold-start" in names:
        bundles.runtime_python()
    results = Results({}, [])
    for group, processes in ((COUNTED, CORES), (TIMED, 1)):
        spawn = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(processes, spawn, max_tasks_per_child=1) as pool:
            running = {pool.submit(_run, name): name for name in group if name in names}
            for future in as_completed(running):
                if error := future.exception():
                    traceback.print_exception(error)
                    results.failed.append(running[future])
                else:
                    results.figures.update(future.result())
    return results


def rounded(figure: Any) -> Any:
    if isinstance(figure, dict):
        return {key: rounded(each) for key, each in figure.items()}
    return round(figure, 3)


def _run(name: str) -> Figures:
    if name in SIMULATED_CROWDS:
        # Their millions of objects live to the end, and the collector would keep walking them.
        gc.set_threshold(200_000, 50, 100)
    began = time.monotonic()
    found = ALL[name]()
    seconds = time.monotonic() - began
    print(f"{name} ({seconds:.0f} s): {json.dumps(rounded(found))}", file=sys.stderr)
    return found
