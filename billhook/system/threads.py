"""Threads that are kept, so that their connections are too."""

import contextvars
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import ParamSpec, TypeVar

THREADS = 32

P = ParamSpec("P")
T = TypeVar("T")


class Threads:
    """Threads for one kind of call, so that a slow kind holds up neither another nor the app."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._pid: int | None = None

    def start(self, call: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Queue a call, with the caller's context variables."""
        if self._pid != os.getpid():  # Threads do not survive a fork.
            self._executor = ThreadPoolExecutor(THREADS, f"billhook-{self._name}")
            self._pid = os.getpid()
        return self._executor.submit(contextvars.copy_context().run, partial(call, *args, **kwargs))

    def together(self, *calls: Callable[[], T]) -> list[T]:
        """Make calls side by side, and return their results in order.

        The caller makes those that no thread has taken up, so a call may use `together` itself.
        """
        jobs = [self.start(call) for call in calls[1:]]
        try:
            results = [call() for call in calls[:1]]
            for call, job in zip(calls[1:], jobs, strict=True):
                results.append(call() if job.cancel() else job.result())
            return results
        finally:
            # Nothing goes on behind the back of a caller who has got an error.
            wait([job for job in jobs if not job.cancel()])
