"""Workers that run only when told to, on a clock that moves only when told to."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any, TypeVar

from greenlet import greenlet  # type: ignore[import-untyped]

from billhook.system.clock import Clock

START = datetime(2027, 1, 1, tzinfo=UTC)

T = TypeVar("T")


class Scheduler:
    def __init__(self) -> None:
        self.now = START.timestamp()
        self.injected: Counter[str] = Counter()
        """The faults that really struck."""

    @property
    def elapsed(self) -> float:
        return self.now - START.timestamp()

    def run(self, workers: Sequence["Worker"], until: Callable[[], object]) -> None:
        """Resume whichever busy worker is due first, as real time would."""
        due = attrgetter("due")
        while not until() and (worker := min(workers, key=due)).busy:
            worker.resume()


class Worker(Clock):
    """One copy of a function, and its clock. It pauses before and after each outside call."""

    def __init__(self, scheduler: Scheduler, skew: float = 0.0) -> None:
        self.scheduler = scheduler
        self.skew = skew
        self.due = float("inf")
        self.place: str | None = None
        """Where it is paused, such as "after stripe"."""
        self.armed: str | None = None
        """A fault that strikes at the next call which it fits."""
        self.runs_on = False
        """Whether nobody else will run meanwhile, so that a pause need only pass the time."""
        self._job: Any = None

    @property
    def busy(self) -> bool:
        return bool(self._job)

    @property
    def is_running(self) -> bool:
        return self.busy and self.place is None

    def start(self, job: Callable[[], object]) -> None:
        """Run a job up to its first pause."""
        self._job = greenlet(job)
        self.due = self.scheduler.now
        self.resume()

    def resume(self) -> None:
        if self.due > self.scheduler.now:
            self.scheduler.now = self.due
        self.due = float("inf")
        self._job.switch()

    def finish(self, job: Callable[[], T], others: Sequence["Worker"] = ()) -> T:
        """Run a job to its end, and the other workers meanwhile. Returns what the job does."""
        results: list[T] = []
        self.start(lambda: results.append(job()))
        self.scheduler.run([self, *others], until=lambda: results)
        return results[0]

    def kill(self) -> None:
        """Stop the job where it is. Unlike an error, this gives it no more outside calls."""
        while self.busy:
            self._job.throw()
        self.due, self.place = float("inf"), None

    @contextmanager
    def undisturbed(self) -> Iterator[None]:
        """In this block, as while a function starts up, calls take no time and meet no fault."""
        before = self._job, self.armed, self.runs_on
        self._job, self.armed, self.runs_on = None, None, False
        try:
            yield
        finally:
            self._job, self.armed, self.runs_on = before

    # The rest is called from inside the job.

    def pause(self, place: str, seconds: float) -> None:
        """Let time pass, and the others run. Outside a job a call takes no time."""
        if self.runs_on:
            self.scheduler.now += seconds
        elif self._job:
            self.place, self.due = place, self.scheduler.now + seconds
            self._job.parent.switch()
            self.place = None

    def meets(self, fault: str) -> bool:
        if self.armed != fault:
            return False
        self.armed = None
        self.scheduler.injected[fault] += 1
        return True

    def now(self) -> datetime:
        return datetime.fromtimestamp(self.scheduler.now + self.skew, UTC)

    def sleep(self, seconds: float) -> None:
        self.pause("asleep", seconds)

    def signal(self) -> "Wakeup":
        return Wakeup(self)


class Wakeup:
    """Keeps a worker paused until another sets it."""

    def __init__(self, worker: Worker) -> None:
        self._worker, self._is_set = worker, False

    def set(self) -> None:
        self._is_set = True
        if self._worker.place == "waiting":
            self._worker.due = self._worker.scheduler.now

    def wait(self) -> None:
        if not self._is_set:
            self._worker.pause("waiting", float("inf"))
