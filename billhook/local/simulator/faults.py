"""The ways in which the simulated API can be told to misbehave."""

import threading
from typing import TypeVar

from billhook.local.simulator.wire import ApiError
from billhook.local.simulator.world import World

T = TypeVar("T")


class Stall:
    """A response that is already computed, and so grows stale while it is held."""

    def __init__(self) -> None:
        self.reached = threading.Event()
        self._released = threading.Event()

    def release(self) -> None:
        self._released.set()

    def hold(self) -> None:
        self.reached.set()
        self._released.wait()


class Faults:
    def __init__(self, world: World) -> None:
        self.outage: int | None = None  # The status of every request.
        self.failure_rate = 0.0  # The chance of a 429 or a 500.
        self.forbidden: set[str] = set()  # Path prefixes that the key may not use.
        self.missing: set[str] = set()  # Ids that give 404.
        self.rate_limit: int | None = None  # Requests in each second of the clock.
        self._world = world
        self._random = world.new_random()
        self._failures: list[tuple[str, int]] = []
        self._stalls: list[tuple[str, Stall]] = []
        self._second = 0
        self._requests_this_second = 0

    def fail_next(self, status: int, times: int = 1, *, path: str = "") -> None:
        with self._world.lock:
            self._failures += [(path, status)] * times

    def stall_next(self, path: str = "") -> Stall:
        stall = Stall()
        with self._world.lock:
            self._stalls.append((path, stall))
        return stall

    def take_stall(self, path: str) -> Stall | None:
        return _take(self._stalls, path)

    def check(self, path: str) -> None:
        """Raise the error, if any, that is due for this request."""
        if status := self.outage or _take(self._failures, path):
            raise _failure(status)
        if self._over_rate_limit():
            raise _failure(429)
        if self._random.random() < self.failure_rate:
            raise _failure(self._random.choice((429, 500)))
        if path.startswith(tuple(self.forbidden)):
            raise ApiError(403, "The provided key lacks the permissions for this endpoint.")

    def _over_rate_limit(self) -> bool:
        if self.rate_limit is None:
            return False
        if (now := self._world.now()) != self._second:
            self._second, self._requests_this_second = now, 0
        self._requests_this_second += 1
        return self._requests_this_second > self.rate_limit


def _take(queue: list[tuple[str, T]], path: str) -> T | None:
    for position, (prefix, _) in enumerate(queue):
        if path.startswith(prefix):
            return queue.pop(position)[1]
    return None


def _failure(status: int) -> ApiError:
    if status == 429:
        return ApiError(status, "Request rate limit exceeded.", code="rate_limit")
    return ApiError(status, f"A simulated failure with status {status}.")
