"""Time, passed in so that tests can stretch and skip it."""

import threading
import time
from datetime import UTC, datetime, timedelta
from typing import Protocol


class Signal(Protocol):
    """What one thread waits for, and another sets."""

    def set(self) -> None: ...

    def wait(self) -> object: ...


class Clock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def signal(self) -> Signal:
        return threading.Event()


class MovableClock(Clock):
    """Real time, plus the time that an app's test has skipped."""

    skipped = timedelta()

    def now(self) -> datetime:
        return super().now() + self.skipped

    def timestamp(self) -> float:
        return self.now().timestamp()
