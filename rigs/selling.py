"""What a `Seller` needs to run on a simulated pipeline, without a socket."""

from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

import msgspec
import stripe

from billhook.client import Billing
from billhook.formats.checkout_call import CheckoutAnswer
from billhook.formats.settings import SyncSettings
from billhook.simulator import SimulatedStripe
from rigs.simulation.pipeline import Pipeline
from rigs.simulation.scheduler import Worker

Answer = tuple[Any, int, Mapping[str, str]]
Around = Callable[[str, str, Callable[[], Answer]], Answer]


class Line(stripe.HTTPClient):
    """Carries an app's requests to the simulated Stripe, and lists them in `sent`.

    `around` may stand in for each. It is given the method, the path and how to send the request.
    """

    name = "line"

    def __init__(self, simulated: SimulatedStripe) -> None:
        super().__init__()
        self.around: Around | None = None
        self.sent: list[str] = []
        self._simulated = simulated

    def client(self, retries: int = 0) -> stripe.StripeClient:
        return stripe.StripeClient(
            self._simulated.api_key,
            base_addresses={"api": "http://127.0.0.1:9"},
            http_client=self,
            max_network_retries=retries,
        )

    def request(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str] | None,
        post_data: Any = None,
        **_: Any,
    ) -> Answer:
        method, target, body = method.upper(), urlsplit(url), (post_data or "").encode()

        def send() -> Answer:
            answer = self._simulated.answer(method, target.path, target.query, headers or {}, body)
            return answer.body, answer.status, answer.headers

        self.sent.append(f"{method} {target.path}")
        return self.around(method, target.path, send) if self.around else send()

    def _sleep_time_seconds(self, *_: Any, **__: Any) -> float:
        return 0


def billing_for_seller(pipeline: Pipeline) -> Billing:
    """Return an app's client that can also read the stack's settings, and call its function."""

    def call(request: msgspec.Struct) -> CheckoutAnswer:
        answer = pipeline.checkout(Worker(pipeline.scheduler))(msgspec.to_builtins(request))
        return msgspec.convert(answer, CheckoutAnswer)

    billing: Any = pipeline.billing(Worker(pipeline.scheduler))
    settings = msgspec.convert(pipeline.settings, SyncSettings)
    billing._checkout = SimpleNamespace(deployment=lambda: settings, call=call)
    client: Billing = billing
    return client
