"""Repeating a command's request while Stripe is busy or down."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

from billhook.errors import StripeRateLimited, StripeUnavailable
from billhook.system.clock import Clock

T = TypeVar("T")


def retrying(request: Callable[[], T], pauses_seconds: Iterable[float]) -> T:
    """Return the request's answer. It is tried at once, and again after each pause."""
    for seconds in pauses_seconds:
        with suppress(StripeRateLimited, StripeUnavailable):
            return request()
        Clock().sleep(seconds)
    return request()
