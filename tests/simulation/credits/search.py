"""Plays the schedules of many seeds, and sums up what the greedy customers got."""

import traceback
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

from tests.simulation.credits.schedule import Broken, Greedy, Honest, TooHard
from tests.simulation.logs import watched_logs
from tests.simulation.search import TOO_HARD

TESTED_SEEDS = range(300)
"""Those that `make test` plays."""


@dataclass
class Report:
    tally: Counter = field(default_factory=Counter)
    violations: dict = field(default_factory=dict)
    """By seed."""
    records: dict = field(default_factory=dict)
    """By name, the most that a greedy customer got, with their seed."""

    def add(self, other):
        self.tally += other.tally
        self.violations |= other.violations
        for name, record in other.records.items():
            self.records[name] = max(record, self.records.get(name, record))
        return self


def search(seeds, *, stop=False, **options):
    """Play each seed, with `stop` only up to a violation. `options` are for `Schedule`."""
    report = Report()
    for seed in seeds:
        if report.add(play(seed, **options)).violations and stop:
            break
    return report


def play(seed, **options):
    """Every third customer is honest."""
    kind = Honest if seed % 3 == 0 else Greedy
    schedule, report = kind(seed, **options), Report()
    try:
        with watched_logs(partial(report.violations.setdefault, seed)):
            schedule.play()
    except Broken as broken:
        report.violations[seed] = str(broken)
    except Exception as error:  # noqa: BLE001
        report.violations.setdefault(seed, f"no_error_is_unexpected: {error!r}")
        schedule.tell(traceback.format_exc())
    except TooHard:
        print(f"Seed {seed} is {TOO_HARD}.", flush=True)
        report.tally[TOO_HARD] += 1
    report.tally += schedule.tally + Counter({f"{kind.weight} customers": 1})
    if kind is Honest:
        report.tally["balances that a payer checked"] += schedule.payer.checks
    else:
        report.records = {name: (each, seed) for name, each in _takings(schedule.merchant)}
    return report


def _takings(merchant):
    """Free, trial and granted windows are left out, and so is what a dispute put beyond recall."""
    taken = merchant.used - merchant.on_top
    if merchant.grace:
        yield "windows of grace", (taken - merchant.bought) / merchant.grace
    if merchant.bought >= 1:  # Charges and credits that cancel out can leave a rounding error.
        yield "times the list price's credits, with grace", taken / merchant.bought
        yield (
            "times the list price's credits, after grace",
            (taken - merchant.grace) / merchant.bought,
        )
