"""Consumers as processes, so that they can be killed at any instruction."""

import multiprocessing
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from random import Random
from typing import Any

from benchmarks.design import Design
from benchmarks.pollers import IDLE_SECONDS, QueuePoller
from billhook.functions.consumer import backoff

COPIES = 4
SECONDS_BETWEEN_KILLS = 2
HIDE_SECONDS = 10
"""For the stack's six minutes. A batch that outlasts it is worked twice at once."""
BACKOFF_SECONDS = 1, 4
"""For the first minute and the longest fifteen."""

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([__name__, "billhook.functions.consumer.consumer"])


class Consumers:
    def __init__(self, design: Design) -> None:
        self.killed_at_work = 0
        self._design = design
        self._copies = [_Copy(design) for _ in range(COPIES)]

    @contextmanager
    def being_killed(self, chance: Random) -> Iterator[None]:
        stop = threading.Event()

        def kill_and_replace() -> None:
            while not stop.wait(chance.uniform(0, 2 * SECONDS_BETWEEN_KILLS)):
                victim = self._copies.pop(chance.randrange(COPIES))
                self._copies.append(_Copy(self._design))
                victim.kill()
                self.killed_at_work += victim.is_at_work.value

        killer = threading.Thread(target=kill_and_replace)
        killer.start()
        try:
            yield
        finally:
            stop.set()
            killer.join()

    def close(self) -> None:
        for copy in self._copies:
            copy.kill()


class _Copy:
    def __init__(self, design: Design) -> None:
        self.is_at_work = _processes.RawValue("b")
        self._process = _processes.Process(
            target=_work, args=(design, self.is_at_work), daemon=True
        )
        self._process.start()

    def kill(self) -> None:
        self._process.kill()
        self._process.join()


def _work(design: Design, is_at_work: Any) -> None:
    os.environ.update(design.environment)
    backoff.FIRST_SECONDS, backoff.LONGEST_SECONDS = BACKOFF_SECONDS
    consumer = design.load("consumer")

    def watched(batch: Any, context: Any) -> Any:
        is_at_work.value = True
        answer = consumer(batch, context)
        is_at_work.value = False
        return answer

    poll = QueuePoller(design.queue_url, watched, HIDE_SECONDS)
    while True:
        if not poll():
            time.sleep(IDLE_SECONDS)
