"""Letting the calls that wait for one counter in a process share a transaction.

DynamoDB cancels a transaction that meets another on the same row. So one call at a time writes,
for itself and for all that have arrived since the last write began. A lone call waits for nobody.
"""

import os
import threading
from dataclasses import dataclass
from typing import Any

from billhook.errors import AllowanceUnavailable
from billhook.formats.schema import Key
from billhook.spending.meter import Meter, Request, Unanswered
from billhook.system.clock import Signal


@dataclass(eq=False)
class _Waiter:
    request: Request
    signal: Signal
    """Set when it has its answer, or when it is its turn to write."""
    has_been_tried: bool = False
    is_answered: bool = False
    answer: object = None


class Turns:
    def __init__(self) -> None:
        self._pid: int | None = None
        self._start()

    def run(self, meter: Meter, request: Request) -> Any:
        """Return a request's answer, or raise its error."""
        self._start()
        counter, waiter = (meter.user, meter.allowance), _Waiter(request, meter.clock.signal())
        with self._lock:
            queue = self._queues.setdefault(counter, [])
            queue.append(waiter)
            is_first = len(queue) == 1
        try:
            if not is_first:
                waiter.signal.wait()
            if not waiter.is_answered:
                self._write(meter, queue)
        finally:
            self._leave(counter, queue, [waiter])
        if isinstance(waiter.answer, Exception):
            raise waiter.answer
        return waiter.answer

    def _write(self, meter: Meter, queue: list[_Waiter]) -> None:
        """Carry out the waiting requests. If this call is interrupted, the next one takes over."""
        with self._lock:
            batch = queue[: meter.most_at_once]
        try:
            answers = meter.carry_out([each.request for each in batch], lambda: len(queue) > 1)
        except AllowanceUnavailable as error:
            # The others get one more try, which finds their receipts if only the reply was lost.
            failed = [each for each in batch if each is batch[0] or each.has_been_tried]
            for each in batch:
                each.has_been_tried = True
            batch, answers = failed, [_copied(error, each is batch[0]) for each in failed]
        for waiter, answer in zip(batch, answers, strict=True):
            waiter.answer, waiter.is_answered = answer, True
        self._leave((meter.user, meter.allowance), queue, batch)
        for waiter in batch:
            waiter.signal.set()

    def _leave(self, counter: tuple[Key, str], queue: list[_Waiter], done: list[_Waiter]) -> None:
        """Take waiters out of their queue. If the first was among them, wake the new first."""
        with self._lock:
            had_the_turn = bool(queue) and queue[0] in done
            queue[:] = [each for each in queue if each not in done]
            if had_the_turn and queue:
                queue[0].signal.set()
            elif had_the_turn:
                del self._queues[counter]

    def _start(self) -> None:
        # The threads that held the lock or a turn do not survive a fork.
        if self._pid != os.getpid():
            self._lock, self._pid = threading.Lock(), os.getpid()
            self._queues: dict[tuple[Key, str], list[_Waiter]] = {}


def _copied(error: AllowanceUnavailable, is_own: bool) -> AllowanceUnavailable:
    """An error is raised in one thread only. An earlier try may have written another's request."""
    return error if is_own else Unanswered(str(error))
