"""Consumers as processes, so that they can be killed at any instruction."""

import multiprocessing
import os
import time
from typing import Any
from unittest.mock import patch

from benchmarks.design import Design
from benchmarks.pollers import QueuePoller
from billhook.bulk import read_ahead
from billhook.functions.consumer import backoff, lanes

COPIES = 4, 2
"""For the live queue and for the bulk queue."""
HIDE_SECONDS = 10
"""For the stack's six minutes. A batch that outlasts it is worked twice at once."""
BACKOFF_SECONDS = 1, 4
"""For the first minute and the longest fifteen."""
LANES: dict[str, Any] = {"RENEWAL_DELAY_SECONDS": 4, "CROWDED_MESSAGES": 10}
"""So that even this run's few renewals are read by the page, and their events follow closely."""

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([__name__, "billhook.functions.consumer.consumer"])


class Consumers:
    def __init__(self, design: Design) -> None:
        self.killed_at_work = 0
        self._design = design
        queues = zip(design.queue_urls, COPIES, strict=False)
        self._copies = [_Copy(design, url) for url, count in queues for _ in range(count)]

    def kill_one(self) -> None:
        """One in the middle of a batch, if there is one. Another takes its place."""
        victim = max(self._copies, key=lambda copy: copy.is_at_work.value)
        victim.kill()
        self.killed_at_work += victim.is_at_work.value
        self._copies.remove(victim)
        self._copies.append(_Copy(self._design, victim.queue_url))

    def close(self) -> None:
        for copy in self._copies:
            copy.kill()


class _Copy:
    def __init__(self, design: Design, queue_url: str) -> None:
        self.queue_url = queue_url
        self.is_at_work = _processes.RawValue("b")
        self._process = _processes.Process(
            target=_work, args=(design, queue_url, self.is_at_work), daemon=True
        )
        self._process.start()

    def kill(self) -> None:
        self._process.kill()
        self._process.join()


def _work(design: Design, queue_url: str, is_at_work: Any) -> None:
    os.environ.update(design.environment)
    backoff.FIRST_SECONDS, backoff.LONGEST_SECONDS = BACKOFF_SECONDS
    patch.multiple(lanes, **LANES).start()
    patch.object(read_ahead, "WORTH_A_PAGE", 0).start()
    consumer = design.load("consumer")

    def watched(batch: Any, context: Any) -> Any:
        is_at_work.value = True
        answer = consumer(batch, context)
        is_at_work.value = False
        return answer

    poll = QueuePoller(queue_url, watched, HIDE_SECONDS)
    while True:
        if not poll():
            time.sleep(poll.idle_seconds)
