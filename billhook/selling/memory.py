"""What a `Seller` keeps from one call to the next."""

import threading
import time
from collections.abc import Hashable
from typing import Any
from weakref import WeakSet

_memories: "WeakSet[Memory]" = WeakSet()


class Memory:
    """Values that are forgotten after `seconds`, or sooner to make room for newer ones."""

    def __init__(self, *, seconds: float, size: int) -> None:
        self._seconds = seconds
        self._size = size
        self._values: dict[Hashable, tuple[float, Any]] = {}
        self._lock = threading.Lock()
        _memories.add(self)

    def get(self, key: Hashable) -> Any:
        until, value = self._values.get(key, (0, None))
        return value if time.monotonic() < until else None

    def put(self, key: Hashable, value: object) -> None:
        with self._lock:
            self._values.pop(key, None)
            self._values[key] = time.monotonic() + self._seconds, value
            if len(self._values) > self._size:
                del self._values[next(iter(self._values))]

    def clear(self) -> None:
        with self._lock:
            self._values.clear()


def clear_all() -> None:
    """Make every `Seller` in this process forget what it has read."""
    for each in list(_memories):
        each.clear()
