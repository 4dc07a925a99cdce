"""A design's functions, each loaded as Lambda would load one more copy of it."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec, module_from_spec
from typing import Any
from unittest.mock import patch

from billhook.aws.telemetry import logger
from billhook.formats.settings import WEBHOOK_PATH
from billhook.simulator import Event, SimulatedStripe

Handler = Callable[[Any, Any], Any]

# The lines are still made and written, but nobody wants to read them here.
LOG_OUTPUT = logger.registered_handler
assert isinstance(LOG_OUTPUT, logging.StreamHandler)
LOG_OUTPUT.setStream(open(os.devnull, "w"))  # noqa: PTH123, SIM115 - For the life of the process.


@dataclass(frozen=True)
class Design:
    name: str
    modules: str
    """The module of a function's handler, with `{}` for the function's name."""
    queue_urls: tuple[str, ...]
    """The receiver's queue, then any other that the consumer works."""
    table: str
    """Where it keeps subscriptions."""
    environment: dict[str, str]

    @property
    def queue_url(self) -> str:
        return self.queue_urls[0]

    def load(self, function: str) -> Handler:
        spec = find_spec(self.modules.format(function))
        assert spec
        assert spec.loader
        module = module_from_spec(spec)
        with patch.dict(os.environ, self.environment):
            spec.loader.exec_module(module)
        handler: Handler = module.handler
        return handler


def webhook(stripe: SimulatedStripe, event: Event) -> dict[str, Any]:
    """The event, signed just now, as API Gateway hands it to a receiver."""
    body, signature = stripe.signed(event)
    http = {"method": "POST", "path": WEBHOOK_PATH, "sourceIp": "127.0.0.1"}
    return {
        "version": "2.0",
        "rawPath": WEBHOOK_PATH,
        "headers": {"content-type": "application/json", "stripe-signature": signature},
        "requestContext": {"stage": "$default", "http": http},
        "body": body.decode(),
        "isBase64Encoded": False,
    }


def deliver(receiver: Handler, stripe: SimulatedStripe, event: Event) -> None:
    answer = receiver(webhook(stripe, event), None)
    assert answer["statusCode"] == 200, answer
