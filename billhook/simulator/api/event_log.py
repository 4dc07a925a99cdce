"""The events API in both versions, and the names of event types that each accepts."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from datetime import datetime
from fnmatch import fnmatchcase
from functools import cache
from operator import attrgetter
from typing import get_args

import stripe
import stripe.events

from billhook.simulator.account.periods import DAY
from billhook.simulator.api.call import Call
from billhook.simulator.errors import ApiError, no_such
from billhook.simulator.events import Event, Json

RETENTION = 30 * DAY
MAX_TYPES = 20


def check_types(names: list[str], param: str, *, thin: bool) -> None:
    """Refuse a name that the installed SDK does not know in this style."""
    for position, name in enumerate(names):
        if not _exists(name, thin):
            where = f"{param}[{position}]"
            raise ApiError(400, f"Invalid {where}: {name} is not an event type.", param=where)


@cache
def _exists(name: str, thin: bool) -> bool:
    if not thin:
        return name in get_args(stripe.Event.__annotations__["type"])
    words = "".join(word.capitalize() for word in re.split(r"[\W_]", name))
    known = getattr(stripe.events, f"{words}EventNotification", None)
    return getattr(known, "LOOKUP_TYPE", None) == name


def list_snapshots(call: Call) -> Json:
    call.accept("limit", "starting_after", "created", "type", "types")
    pattern = call.params.get("type", "*")
    events = _newest_first(call, thin=False)
    return call.page((each for each in events if fnmatchcase(each.type, pattern)), Event.snapshot)


def list_thin(call: Call) -> Json:
    call.accept("limit", "page", "created", "object_id", "types")
    about = call.params.get("object_id")
    events = _newest_first(call, thin=True)
    wanted = (each for each in events if about in (None, each.object_id))
    return call.page_v2(wanted, Event.thin_fetched)


def retrieve(call: Call, id: str) -> Json:
    call.accept()
    event = call.find(call.account.events_by_id, "event", id)
    thin = call.request.path.startswith("/v2/")
    if thin != (id == event.thin_id) or event.created < call.account.world.now() - RETENTION:
        raise no_such("event", id)
    return event.thin_fetched() if thin else event.snapshot()


def _newest_first(call: Call, *, thin: bool) -> Iterator[Event]:
    types = call.params.get("types", [])
    if len(types) > MAX_TYPES:
        raise ApiError(400, f"You may pass at most {MAX_TYPES} types.", param="types")
    check_types(types, "types", thin=thin)
    timeline, created = call.account.timeline, attrgetter("created")
    earliest, latest = call.window("created", _from_rfc3339 if thin else int)
    start = bisect_left(timeline, max(earliest, call.account.world.now() - RETENTION), key=created)
    end = bisect_right(timeline, latest, key=created)
    cursor = "page" if thin else "starting_after"
    if id := call.params.get(cursor):
        last = call.find(call.account.events_by_id, "event", id, cursor)
        ties = range(bisect_left(timeline, last.created, key=created), len(timeline))
        end = min(end, next(position for position in ties if timeline[position] is last))
    wanted = {name.removeprefix("v1.") for name in types}
    events = (timeline[position] for position in reversed(range(start, end)))
    return (e for e in events if (not wanted or e.type in wanted) and (thin or not e.thin_only))


def _from_rfc3339(text: str) -> float:
    moment = datetime.fromisoformat(text)
    if moment.tzinfo is None:
        raise ValueError("RFC 3339 needs an offset.")
    return moment.timestamp()


ROUTES: dict[str, Callable[..., Json]] = {
    "GET /v1/events": list_snapshots,
    "GET /v1/events/<id>": retrieve,
    "GET /v2/core/events": list_thin,
    "GET /v2/core/events/<id>": retrieve,
}
