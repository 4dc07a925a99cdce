"""One design's way to the simulated Stripe: counted, and as slow as a measurement asks."""

import json
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from random import Random
from wsgiref.types import StartResponse, WSGIEnvironment

from werkzeug import Response

from billhook.local.simulator import SimulatedStripe
from billhook.local.simulator.wire import ApiError

EVENT_PATH = "/v1/events/"

Latency = Callable[[Random], float]


@dataclass
class StripeLine:
    """An answer is made at once, and grows stale on its way back."""

    stripe: SimulatedStripe
    latency: Latency
    chance: Random
    paths: list[str] = field(default_factory=list)

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        self.paths.append(path := environ["PATH_INFO"])
        app = self._event(path) if path.startswith(EVENT_PATH) else self.stripe
        answer = app(environ, start_response)
        time.sleep(self.latency(self.chance))
        return answer

    def _event(self, path: str) -> Response:
        """Only the baseline retrieves events, so the simulator has no such route."""
        try:
            self.stripe.faults.check(path)
        except ApiError as error:
            return Response(json.dumps(error.body), error.status)
        event = self.stripe.platform.events_by_id[path.removeprefix(EVENT_PATH)]
        return Response(json.dumps(event.snapshot()))
