"""Plays the plans of many seeds, and cuts one that breaks a guarantee down to what matters."""

from collections import Counter

from tests.simulation.author import draw
from tests.simulation.schedule import Schedule

TESTED_SEEDS = (*range(199), 305, 2727)
"""Those that `make test` plays. The last two are the first in which an add-on outlasts a grant, and
in which only the sweep announces a grant's end."""
TOO_HARD = "too hard to judge"
"""The tally of the schedules in which the oracle gave up on some answers."""


class Violation(AssertionError):
    def __init__(self, seed, what):
        super().__init__(seed, what)
        self.seed, self.what = seed, what

    def __str__(self):
        return f"{self.what}\nTo see why: python -m tests.simulation --replay {self.seed}"


def search(seeds, *, tally=None, only=None):
    """Raise `Violation` at the first seed that fails. With `only`, no other invariant counts."""
    tally = Counter() if tally is None else tally
    for seed in seeds:
        schedule = play(draw(seed), only=only)
        if schedule.violations:
            raise Violation(seed, schedule.violations[0])
        if schedule.app and schedule.app.is_too_hard:
            print(f"Seed {seed} is {TOO_HARD}.", flush=True)
            tally[TOO_HARD] += 1
        tally.update(schedule.tally)
        tally.update(schedule.scheduler.injected)
        for ledger in schedule.ledgers:
            tally.update(ledger.tally)
        tally["calls to Stripe and DynamoDB"] += schedule.network.calls.total()
        tally["writes that met a transaction"] += schedule.dynamodb.conflicts
        # Only those that did something count.
        tally["schedules"] += any(ledger.marked for ledger in schedule.ledgers)
    return tally


def play(plan, **options):
    """Take a plan's steps, up to the first that breaks a guarantee."""
    with Schedule(plan.world, **options) as schedule:
        for step in plan.steps:
            schedule.play(step)
            if schedule.violations:
                break
    return schedule


def minimised(plan):
    """A plan that breaks the same invariant, and no longer does if anything is taken out."""
    broken = _broken(plan)
    while simpler := next((each for each in _simpler(plan) if _broken(each) == broken), None):
        plan = simpler
    return plan


def _broken(plan):
    return [each.partition(":")[0] for each in play(plan).violations[:1]]


def _simpler(plan):
    world, steps = plan
    for size in (8, 4, 2, 1):
        for start in range(len(steps)):
            yield plan._replace(steps=steps[:start] + steps[start + size :])
    for plainer in _with_a_default(world):
        yield plan._replace(world=plainer)
    for place, step in enumerate(steps):
        for plainer in _with_a_default(step):
            yield plan._replace(steps=[*steps[:place], plainer, *steps[place + 1 :]])


def _with_a_default(part):
    for name, default in part._field_defaults.items():
        if getattr(part, name) != default:
            yield part._replace(**{name: default})
