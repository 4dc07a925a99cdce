"""Sharing a run's time, so that no job and no account can keep the others waiting."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import Any

from billhook.formats.cursors import Round
from billhook.functions.reconciler.job import Job, TimeShare
from billhook.functions.reconciler.run import Run
from billhook.store.accounts import AccountRow
from billhook.stripe.api import PLATFORM, Scope

Turn = Callable[[TimeShare], bool]
"""Works while its time lasts, and tells whether it has finished."""


def take_turns(run: Run, jobs: Sequence[Job[Any]], deadline: datetime) -> bool:
    """Run each job in your own account and in the connected ones. Tell whether all finished.

    Each turn gets an equal share of the time that is left, again and again until the deadline.
    """
    turns: list[Turn] = []
    for job in jobs:
        turns.append(partial(_in_own_account, job))
        if job.per_account:
            turns.append(partial(_in_connected_accounts, job))
    while True:
        unfinished = []
        for place, turn in enumerate(turns):
            now = run.clock.now()
            share = (deadline - now) / (len(turns) - place)
            with run.isolating_failure():
                if not turn(TimeShare(run.clock, now + share)):
                    unfinished.append(turn)
        turns = unfinished
        if not turns or run.clock.now() >= deadline:
            return not turns


def _in_own_account(job: Job[Any], time: TimeShare) -> bool:
    return job.work(PLATFORM, time, job.run.report.began_at)


def _in_connected_accounts(job: Job[Any], time: TimeShare) -> bool:
    """Go on with the round from the account where it stopped, so that none is visited twice."""
    run = job.run
    # The schedule passes over accounts that are not due, so a request has a round of its own.
    name = job.cursor_type.name + ("_requested" if run.requested else "")
    round = run.cursors.get_round(name)
    if not round or (
        round.started_at < run.report.began_at and (run.requested or not round.next_account)
    ):
        round = Round(started_at=run.report.began_at)
    elif not round.next_account:
        return True
    stopped_at = None
    for account in run.store.accounts.covered(round.next_account):
        if time.is_spent() or not _in_account(job, account, time, round.started_at):
            stopped_at = account.id
            break
        time.used = True
    run.cursors.put_round(name, Round(started_at=round.started_at, next_account=stopped_at))
    return stopped_at is None


def _in_account(job: Job[Any], account: AccountRow, time: TimeShare, as_of: datetime) -> bool:
    with job.run.isolating_failure(account):
        return job.work(Scope(account.id, account.context), time, as_of)
    return True
