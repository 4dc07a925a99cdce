"""The ways in which the simulated API can be told to misbehave."""

import threading
from collections import Counter
from typing import TypeVar

from billhook.simulator.errors import ApiError, too_many
from billhook.simulator.events import Json
from billhook.simulator.world import World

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
        self._world = world
        self._random = world.new_random()
        self.reset()

    def reset(self) -> None:
        """Behave from now on."""
        self.outage: int | None = None  # The status of every request.
        self.failure_rate = 0.0  # The chance of a 429 or a 500.
        self.forbidden: set[str] = set()  # Path prefixes that the key may not use.
        self.missing: set[str] = set()  # Ids that give 404.
        self.only_api_version: str | None = None  # A new endpoint may pin no other.
        self.rate_limit: int | None = None  # Requests in each second of the clock.
        self.endpoint_rate_limit: int | None = None  # The same, for each route.
        self.expanded_page_limit: int | None = None  # The most objects in an expanded list.
        self.concurrency_limit: int | None = None  # Expanded lists in progress at once.
        self.expanded_seconds = 3.0  # How long one of 100 objects counts as in progress.
        self._failures: list[tuple[str, ApiError]] = []
        self._stalls: list[tuple[str, Stall]] = []
        self._second = 0
        self._requests_this_second = Counter[str]()
        self._busy_until: list[float] = []

    def fail_next(self, status: int, times: int = 1, *, path: str = "") -> None:
        with self._world.lock:
            self._failures += [(path, _failure(status)) for _ in range(times)]

    def lock_next(self, path: str = "", times: int = 1) -> None:
        """Answer as if another request held the object, as after a double click."""
        message = "This object cannot be accessed right now, since another request is using it."
        with self._world.lock:
            self._failures += [
                (path, ApiError(429, message, code="lock_timeout")) for _ in range(times)
            ]

    def stall_next(self, path: str = "") -> Stall:
        stall = Stall()
        with self._world.lock:
            self._stalls.append((path, stall))
        return stall

    def take_stall(self, path: str) -> Stall | None:
        return _take(self._stalls, path)

    def check(self, path: str, route: str = "") -> None:
        """Raise the error, if any, that is due for this request."""
        if self.outage:
            raise _failure(self.outage)
        if failure := _take(self._failures, path):
            raise failure
        if self._over(self.rate_limit, "*"):
            raise too_many("global-rate")
        if self._over(self.endpoint_rate_limit, route or path):
            raise too_many("endpoint-rate")
        if self.failure_rate and self._random.random() < self.failure_rate:
            raise _failure(self._random.choice((429, 500)))
        if path.startswith(tuple(self.forbidden)):
            raise ApiError(403, "The provided key lacks the permissions for this endpoint.")

    def check_expanded(self, page: Json) -> None:
        """Refuse an expanded list that is too long, or one too many at this time."""
        size = len(page["data"])
        if self.expanded_page_limit is not None and size > self.expanded_page_limit:
            raise too_many("endpoint-concurrency")
        if self.concurrency_limit is not None:
            now = self._world.clock()
            self._busy_until = [end for end in self._busy_until if end > now]
            if len(self._busy_until) >= self.concurrency_limit:
                raise too_many("endpoint-concurrency")
            self._busy_until.append(now + self.expanded_seconds * size / 100)

    def _over(self, limit: int | None, what: str) -> bool:
        if limit is None:
            return False
        if (now := self._world.now()) != self._second:
            self._second = now
            self._requests_this_second.clear()
        self._requests_this_second[what] += 1
        return self._requests_this_second[what] > limit


def _take(queue: list[tuple[str, T]], path: str) -> T | None:
    for position, (prefix, _) in enumerate(queue):
        if path.startswith(prefix):
            return queue.pop(position)[1]
    return None


def _failure(status: int) -> ApiError:
    if status == 429:
        return too_many("global-rate")
    return ApiError(status, f"A simulated failure with status {status}.")
