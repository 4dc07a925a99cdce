"""What the reconciler's jobs have in common: passes over one account, a page at a time."""

from abc import ABC, abstractmethod
from datetime import datetime, timedelta
from typing import ClassVar, Generic, TypeVar

from msgspec.structs import replace

from billhook.errors import StripeNotFound, StripeRequestInvalid
from billhook.formats.cursors import (
    CapturesCursor,
    CatchUpCursor,
    ErasuresCursor,
    HistoryCursor,
    OwnerlessCursor,
    ReviewCursor,
    SweepCursor,
)
from billhook.functions.reconciler.run import Run
from billhook.stripe.api import Scope
from billhook.system.clock import Clock

DAILY = timedelta(hours=23, minutes=30)
"""Short of a day, or the hourly schedule's jitter would make it 25 hours."""
LONGEST_SYNC = timedelta(minutes=16)
"""No function runs for longer."""

Pass = TypeVar(
    "Pass",
    CatchUpCursor,
    SweepCursor,
    HistoryCursor,
    ReviewCursor,
    CapturesCursor,
    ErasuresCursor,
    OwnerlessCursor,
)


class TimeShare:
    """A share of a run's time. It allows at least one step, so that every run gets somewhere."""

    def __init__(self, clock: Clock, deadline: datetime) -> None:
        self._clock = clock
        self._deadline = deadline
        self.used = False

    def is_spent(self) -> bool:
        return self.used and self._clock.now() >= self._deadline


class Job(ABC, Generic[Pass]):
    """A job supplies a pass's first position and its steps. The cursor is saved after each."""

    cursor_type: type[Pass]
    interval: ClassVar[timedelta] = timedelta()
    """The least time between the starts of two scheduled passes."""
    per_account: ClassVar[bool] = True

    def __init__(self, run: Run) -> None:
        self.run = run

    @abstractmethod
    def begin(self, scope: Scope, cursor: Pass) -> Pass:
        """Return the cursor with a new pass's position, or without one to wait for another run."""

    @abstractmethod
    def step(self, scope: Scope, cursor: Pass) -> Pass:
        """Work one page. Return the cursor with the next position, or with none at the end."""

    def is_due(self, cursor: Pass, as_of: datetime) -> bool:
        """Tell whether to begin a pass, in a run or task that began `as_of` then."""
        return cursor.began_before(as_of if self.run.requested else as_of - self.interval)

    def work(self, scope: Scope, time: TimeShare, as_of: datetime) -> bool:
        """Finish the pass under way, and make one if due `as_of` then. Tell if that is done."""
        run = self.run
        cursor = run.cursors.get(self.cursor_type, scope.account)
        while cursor.unfinished or self.is_due(cursor, as_of):
            if time.is_spent():
                return False
            if not cursor.unfinished:
                cursor = self.begin(scope, cursor)
                if not cursor.unfinished:
                    break
                # This copy's clock may be behind that of the one which began the task.
                cursor = replace(cursor, started_at=max(run.clock.now(), as_of), skipped=())
            time.used = True
            cursor = self._step(scope, cursor)
        return True

    def _step(self, scope: Scope, cursor: Pass) -> Pass:
        try:
            cursor = self.step(scope, cursor)
        except (StripeNotFound, StripeRequestInvalid):
            # Stripe may have forgotten the position's object: the next run starts afresh.
            self.run.cursors.put(replace(cursor, unfinished=None, started_at=None), scope.account)
            raise
        if not cursor.unfinished:
            cursor = replace(cursor, finished_at=self.run.clock.now())
        self.run.cursors.put(cursor, scope.account)
        return cursor
