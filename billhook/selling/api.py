"""Calls through the app's Stripe client, for one account. Stripe's errors pass as they are."""

import hashlib
import json
import random
import time
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

from billhook.stripe.objects import decode
from billhook.system.threads import Threads

if TYPE_CHECKING:
    from stripe import StripeClient

T = TypeVar("T")
Params = dict[str, Any]
Method = Callable[..., Any]

PAUSES_SECONDS = {
    409: (0.05, 0.1, 0.2, 0.4, 0.8, 1.5, 2, 2, 3, 5),  # Its idempotency key is in use just now.
    429: (0.1, 0.3, 0.9),  # Too many requests, or another has locked the object.
}
"""The waits between the tries of a request, by the status with which Stripe turns it away."""

_THREADS = Threads("stripe")


def together(*calls: Callable[[], Any]) -> list[Any]:
    """Make calls that do not depend on each other side by side, and return their results."""
    return _THREADS.together(*calls)


def sdk() -> ModuleType:
    """Return the `stripe` package, for its errors. An app that never sells need not have it."""
    import stripe

    return stripe


class Api:
    def __init__(self, client: "StripeClient", account: str | None) -> None:
        self.v1: Any = client.v1
        self.account = account

    def send(self, method: Method, *ids: str, params: Params, key: str | None = None) -> Any:
        """Make one request, and repeat it briefly while Stripe is too busy for it."""
        options = {"stripe_account": self.account, "idempotency_key": key}
        options = {name: value for name, value in options.items() if value}
        pauses = {status: iter(seconds) for status, seconds in PAUSES_SECONDS.items()}
        while True:
            try:
                return method(*ids, params, options)
            except sdk().StripeError as error:
                pause = next(pauses.get(error.http_status, iter(())), None)
                if pause is None or is_replayed(error):
                    raise
            time.sleep(pause * random.uniform(0.5, 1.5))

    def get(self, service: Any, id: str, kind: type[T], **params: Any) -> T:
        return read(self.send(service.retrieve, id, params=params), kind)

    def find(self, service: Any, id: str, kind: type[T], **params: Any) -> T | None:
        """Return an object, or None if Stripe has none with this id."""
        try:
            return self.get(service, id, kind, **params)
        except sdk().StripeError as error:
            if error.code == "resource_missing":
                return None
            raise

    def newest(self, listing: Method, kind: type[T], **params: Any) -> list[T]:
        """Return the first page of what a `list` or `search` method gives."""
        return [read(each, kind) for each in next(self._pages(listing, (), params), ())]

    def all(self, listing: Method, kind: type[T], *ids: str, **params: Any) -> list[T]:
        """Return all that a `list` method gives."""
        return [read(each, kind) for page in self._pages(listing, ids, params) for each in page]

    def create_once(self, service: Any, params: Params, occasion: object = None) -> Any:
        """Create an object, or return the first answer to this same request within a day.

        The answer may be out of date. To get another object, name another `occasion`.
        """
        key = key_for(params, occasion)
        try:
            return self.send(service.create, params=params, key=key)
        except sdk().StripeError as error:
            if not is_replayed(error):
                raise
        # Stripe repeats a failure for a day too. All who meet it move on to the same next key.
        return self.create_once(service, params, key)

    def _pages(self, listing: Method, ids: tuple[str, ...], params: Params) -> Iterator[list[Any]]:
        cursor: Params | None = {}
        while cursor is not None:
            try:
                page = self.send(listing, *ids, params={"limit": 100, **params, **cursor})
            except sdk().StripeError as error:
                # A customer or product that is gone has nothing.
                if error.code == "resource_missing" and not cursor:
                    return
                raise
            yield page.data
            cursor = {"starting_after": page.data[-1].id} if page.has_more else None


def read(answer: Any, kind: type[T]) -> T:
    """Return the fields of one of the SDK's objects that `kind` names."""
    return decode(answer.to_dict(), kind)


def key_for(*parts: object) -> str:
    """Return the idempotency key that is the same for all who give the same parts."""
    text = json.dumps(parts, sort_keys=True, default=str)
    return f"billhook-{hashlib.sha256(text.encode()).hexdigest()}"


def is_replayed(outcome: Any) -> bool:
    """Return whether an answer or error is Stripe's memory of an earlier request with its key."""
    response = getattr(outcome, "last_response", outcome)
    headers = {name.lower(): value for name, value in (response.headers or {}).items()}
    return bool(headers.get("idempotent-replayed") == "true")
