"""One user's spends at once, on a DynamoDB whose transactions conflict."""

import random
from functools import partial
from typing import NamedTuple

from billhook.errors import AllowanceUnavailable
from billhook.formats.catalog import load
from billhook.spending import Process
from rigs.simulation.pipeline import Pipeline
from rigs.simulation.scheduler import Worker

TRANSACTION_SECONDS = 0.01
"""Assumed, like the 10 ms of each round trip: how long a transaction holds its items."""


class Answer(NamedTuple):
    allowed: bool | None
    """None if the call gave up."""
    seconds: float


class Spenders(Pipeline):
    """A user with `included` runs, and the app's requests for them.

    The requests go in turn to this many `servers`. With None, each has a process of its own.
    """

    def __init__(self, included: int, *, seed: int = 0, servers: int | None = None) -> None:
        random.seed(seed)
        super().__init__()
        self._servers = [Process() for _ in range(servers or 0)]
        self.network.transaction_seconds = TRANSACTION_SECONDS
        self.catalog = load({"allowances": {"runs": {"resets": "month", "free": included}}})

    def spend(self, delays: list[float]) -> list[Answer]:
        """Spend one run after each of these delays, in order, and return the answers."""
        scheduler, began_at = self.scheduler, self.scheduler.now
        answers: list[Answer] = []
        busy: list[Worker] = []
        for number, delay in enumerate(delays):
            arrival = Worker(scheduler)
            arrival.finish(partial(arrival.sleep, began_at + delay - scheduler.now), busy)
            busy = [*(each for each in busy if each.busy), worker := Worker(scheduler)]
            worker.start(partial(self._request, worker, number, answers))
        scheduler.run(busy, until=lambda: False)
        return answers

    def used(self) -> int:
        return self.billing(Worker(self.scheduler), self.catalog).balance("user", "runs").used

    def _request(self, worker: Worker, key: int, answers: list[Answer]) -> None:
        began_at, billing = self.scheduler.now, self.billing(worker, self.catalog)
        if self._servers:
            billing._process = self._servers[key % len(self._servers)]
        try:
            allowed = bool(billing.spend("user", "runs", key=key))
        except AllowanceUnavailable:
            allowed = None
        answers.append(Answer(allowed, self.scheduler.now - began_at))
