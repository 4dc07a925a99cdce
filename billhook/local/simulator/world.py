"""What all the accounts of one simulated Stripe share."""

import random
import string
import threading
from collections.abc import Callable

from billhook.local.simulator.events import Event

_ALPHABET = string.ascii_letters + string.digits


class World:
    def __init__(self, livemode: bool, clock: Callable[[], float], seed: int | None) -> None:
        self.livemode = livemode
        self.mode = "live" if livemode else "test"
        self.lock = threading.RLock()
        self.events: list[Event] = []
        self._clock = clock
        self._random = random.Random(seed)

    def now(self) -> int:
        return int(self._clock())

    def new_id(self, prefix: str, length: int = 24) -> str:
        return f"{prefix}_{''.join(self._random.choices(_ALPHABET, k=length))}"

    def new_random(self) -> random.Random:
        """A separate stream of chance, so that faults and deliveries leave the ids alone."""
        return random.Random(self._random.getrandbits(64))
