"""One design's way to the simulated Stripe: counted, and as slow as a measurement asks."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from random import Random
from wsgiref.types import StartResponse, WSGIEnvironment

from billhook.simulator import SimulatedStripe

Latency = Callable[[Random], float]


@dataclass
class StripeLine:
    """An answer is made at once, and grows stale on its way back."""

    stripe: SimulatedStripe
    latency: Latency
    chance: Random
    paths: list[str] = field(default_factory=list)

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        self.paths.append(environ["PATH_INFO"])
        answer = self.stripe(environ, start_response)
        time.sleep(self.latency(self.chance))
        return answer
