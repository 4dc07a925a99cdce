"""What all the accounts of one simulated Stripe share."""

import random
import string
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from billhook.simulator.events import Event

P = ParamSpec("P")
T = TypeVar("T")

_BYTE_TO_LETTER = ((string.ascii_letters + string.digits) * 5)[:256].encode()


class World:
    def __init__(self, livemode: bool, clock: Callable[[], float], seed: int | None) -> None:
        self.livemode = livemode
        self.mode = "live" if livemode else "test"
        self.lock = threading.RLock()
        self.events: list[Event] = []
        self.every_event = False
        self.clock = clock
        self._random = random.Random(seed)
        self._spare = random.Random(None if seed is None else f"spare {seed}")

    def locked(self, action: Callable[P, T]) -> Callable[P, T]:
        """Have an action hold the lock, so that no read sees half of a change."""

        def run(*args: P.args, **kwargs: P.kwargs) -> T:
            with self.lock:
                return action(*args, **kwargs)

        return run

    def now(self) -> int:
        return int(self.clock())

    def new_id(self, prefix: str, length: int = 24) -> str:
        return f"{prefix}_{self._random.randbytes(length).translate(_BYTE_TO_LETTER).decode()}"

    def spare_id(self, prefix: str) -> str:
        """An id from a second stream, so that making it leaves a seed's other ids alone."""
        return f"{prefix}_{self._spare.randbytes(24).translate(_BYTE_TO_LETTER).decode()}"

    def aside(self) -> "World":
        """A world with the same time, whose events go nowhere."""
        return World(self.livemode, self.clock, self._spare.getrandbits(64))

    def new_random(self) -> random.Random:
        """A separate stream of chance, so that faults and deliveries leave the ids alone."""
        return random.Random(self._random.getrandbits(64))
