"""An app's own functions, called with changes as EventBridge and Lambda would call them."""

import inspect
import json
import pkgutil
import traceback
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
import requests

from billhook.aws.queue import Queue
from billhook.changes import CHANGE_TYPES, FORWARDED_PREFIX
from billhook.errors import BillhookError, InvalidSetting
from billhook.formats.urls import is_loopback_url
from billhook.local.emulator import Context, Function
from billhook.local.loopback import ACCOUNT
from billhook.system.clock import Clock

RETRY_SECONDS = (60, 120)
"""Lambda tries a failed asynchronous call twice more, after these waits."""
HANDLER_SECONDS = 900


@dataclass(frozen=True, kw_only=True)
class Call:
    """One call of a handler. After `failed` it is called again, and after `dead` it is not."""

    handler: str
    change_type: str
    change_id: str
    outcome: Literal["handled", "failed", "dead"]
    result: Any = None
    error: BaseException | None = None

    @property
    def traceback(self) -> str | None:
        if self.error is None:
            return None
        assert self.error.__traceback__
        own_frames = self.error.__traceback__.tb_next
        return "".join(traceback.format_exception(type(self.error), self.error, own_frames))


class HandlerSource:
    """Calls one function with the changes that a rule has put on its queue."""

    def __init__(
        self,
        queue: Queue,
        function: Function,
        listeners: Iterable[Callable[[Call], None]],
        clock: Clock,
    ) -> None:
        self._queue = queue
        self._function = function
        self._name = _name_of(function)
        self._listeners = listeners
        self._clock = clock

    def poll(self) -> int:
        """Work one batch, and return its size."""
        messages = self._queue.receive(hide_seconds=HANDLER_SECONDS)
        for message in messages:
            retries = int(message["Attributes"]["ApproximateReceiveCount"]) - 1
            call = self._call(json.loads(message["Body"]), last=retries >= len(RETRY_SECONDS))
            for tell in self._listeners:
                tell(call)
            if call.outcome == "failed":
                wait = RETRY_SECONDS[retries]
                self._queue.show_again(message["ReceiptHandle"], after_seconds=wait)
            else:
                self._queue.delete(message["ReceiptHandle"])
        return len(messages)

    def deliver(self, event: dict[str, Any]) -> None:
        """Queue an event for this function alone."""
        self._queue.send_body(json.dumps(event))

    def has_work(self) -> bool:
        return self._queue.depth().total > 0

    def _call(self, event: dict[str, Any], *, last: bool) -> Call:
        # moto adds the first and leaves out the second.
        event.pop("ingestion-time", None)
        event["account"] = ACCOUNT
        event["time"] = f"{self._clock.now():%Y-%m-%dT%H:%M:%SZ}"  # moto knows only real time.
        about = {
            "handler": self._name,
            "change_type": event["detail-type"],
            "change_id": event["detail"]["change_id"],
        }
        try:
            result = self._function(event, Context(HANDLER_SECONDS))
            # Lambda fails a call whose result is not JSON.
            return Call(**about, outcome="handled", result=msgspec.to_builtins(result))
        except (Exception, SystemExit) as error:  # noqa: BLE001 - It is shown, and retried.
            return Call(**about, outcome="dead" if last else "failed", error=error)


@dataclass(frozen=True)
class PostTo:
    """A handler in another process, which gets each event as the JSON body of a POST."""

    url: str

    def __call__(self, event: dict[str, Any], context: object) -> None:
        with requests.Session() as session:
            session.trust_env = False  # A proxy could not reach loopback.
            answer = session.post(
                self.url, json=event, timeout=HANDLER_SECONDS, allow_redirects=False
            )
        if not 200 <= answer.status_code < 300:
            raise BillhookError(f"{self.url} answered {answer.status_code}.")


def _name_of(function: Function) -> str:
    if isinstance(function, PostTo):
        return function.url
    return f"{function.__module__}:{getattr(function, '__name__', 'handler')}"


def change_types(given: str | Iterable[str], forward_events: Collection[str]) -> set[str]:
    """Check the types that a handler asks for. In one text, they have commas between them."""
    known = [*CHANGE_TYPES, *(FORWARDED_PREFIX + name for name in forward_events)]
    wanted = {name.strip() for name in (given.split(",") if isinstance(given, str) else given)}
    if unknown := (wanted or {""}).difference(known):
        raise InvalidSetting(
            f"{min(unknown)!r} is no change type. Use {', '.join(known)}, "
            "or stripe.TYPE for a TYPE that is in forward_events."
        )
    return wanted


def check(function: Function) -> None:
    """Raise `InvalidSetting` unless Lambda could call this."""
    if not callable(function):
        raise InvalidSetting(f"{function!r} is no function. Name a handler as MODULE:FUNCTION.")
    if inspect.iscoroutinefunction(function):
        raise InvalidSetting(
            f"The handler {function.__name__} is async, which Lambda cannot call. "
            "Give a plain function that calls it with asyncio.run."
        )


def load(name: str) -> Function:
    """Import a function by a name such as `shop.billing:fulfil`, or make one for a URL."""
    if "://" in name:
        if not is_loopback_url(name.strip()):
            raise InvalidSetting(
                f"The handler {name!r} is not on this machine. Give a URL such as "
                "http://127.0.0.1:3000/changes."
            )
        return PostTo(name.strip())
    try:
        function: Function = pkgutil.resolve_name(name.strip())
    except (ImportError, AttributeError, ValueError) as error:
        raise InvalidSetting(
            f"The handler {name!r} cannot be loaded: {error}. "
            "Name it as MODULE:FUNCTION, such as shop.billing:fulfil for shop/billing.py."
        ) from None
    return function
