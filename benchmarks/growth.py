"""The consumer's time per event, with ten times the events and customers."""

import time
from contextlib import ExitStack
from typing import Any

from benchmarks import workload
from benchmarks.pollers import QueuePoller
from benchmarks.rig import Rig, running
from benchmarks.sizes import sized
from billhook.formats.settings import QUEUE_DELAY_SECONDS
from billhook.rules.staleness import LAG

CUSTOMERS = sized(100, tiny=1)
FACTOR = 10


class _Backlog:
    """Only the handler is timed: ministack's own receive and delete slow down with the queue."""

    def __init__(self, rig: Rig, customers: int) -> None:
        self._events = workload.pile_up(rig.stripe, customers, rig.billhook.load("receiver"))
        self._consumer = rig.billhook.load("consumer")
        self._pollers = [QueuePoller(url, self._timed) for url in rig.billhook.queue_urls]
        self._seconds = 0.0

    def poll(self) -> int:
        return sum(poll() for poll in self._pollers)

    def is_empty(self) -> bool:
        return not any(each.queue.depth().total for each in self._pollers)

    def _timed(self, batch: Any, context: Any) -> Any:
        began = time.perf_counter()
        answer = self._consumer(batch, context)
        self._seconds += time.perf_counter() - began
        assert not answer["batchItemFailures"]
        return answer

    @property
    def milliseconds_per_event(self) -> float:
        return 1000 * self._seconds / self._events


def measure() -> dict[str, float]:
    with ExitStack() as stack:
        small = _Backlog(stack.enter_context(running()), CUSTOMERS)
        large = _Backlog(stack.enter_context(running()), FACTOR * CUSTOMERS)
        # Soon after its event, a read that shows a later state is taken to lag and tried again.
        time.sleep(LAG.total_seconds())
        while not (small.is_empty() and large.is_empty()):
            time.sleep(QUEUE_DELAY_SECONDS)
            # In turns, so that whatever else the machine is doing slows both alike.
            while small.poll() + sum(large.poll() for _ in range(FACTOR)):
                pass
    return {
        "growth_10x_ratio": large.milliseconds_per_event / small.milliseconds_per_event,
        "ms_per_event": small.milliseconds_per_event,
        "ms_per_event_10x": large.milliseconds_per_event,
    }
