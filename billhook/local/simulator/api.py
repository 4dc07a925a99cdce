"""The reads of Stripe's API."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from datetime import datetime
from operator import attrgetter, itemgetter

from billhook.local.simulator import objects
from billhook.local.simulator.events import Event, Json
from billhook.local.simulator.wire import ApiError, Call, no_such

PAGING = ("limit", "starting_after")
RETENTION = 30 * objects.DAY
MAX_TYPES = 20


def list_subscriptions(call: Call) -> Json:
    call.accept(*PAGING, "created", "expand", "customer", "status")
    customer, status = call.params.get("customer"), call.params.get("status")
    listing = call.account.deleted_listings.get(customer or "")
    if customer and listing == "error":
        raise no_such("customer", customer, 400, "customer")

    def wanted(subscription: Json) -> bool:
        if listing == "empty" or (subscription["test_clock"] and not customer):
            return False
        if status is None:
            return bool(subscription["status"] != "canceled")
        return status in ("all", subscription["status"])

    return _list(call, call.account.subscriptions, wanted)


def list_by_status(call: Call, store: dict[str, Json]) -> Json:
    call.accept(*PAGING, "created", "expand", "customer", "status")
    return _list(call, store, lambda obj: call.params.get("status") in (None, obj["status"]))


def list_payment_intents(call: Call) -> Json:
    call.accept(*PAGING, "created", "expand", "customer")
    return _list(call, call.account.payment_intents, lambda _: True)


def list_customers(call: Call) -> Json:
    call.accept(*PAGING, "created")
    return _list(call, call.account.customers, lambda customer: "deleted" not in customer)


def retrieve(call: Call, store: dict[str, Json], kind: str, id: str) -> Json:
    call.accept("expand")
    return _expanded(call, call.find(store, kind, id), call.params.get("expand", []))


def list_subscription_items(call: Call) -> Json:
    call.accept(*PAGING, "subscription")
    id = call.require("subscription")
    subscription = call.find(call.account.subscriptions, "subscription", id, "subscription")
    return call.page(call.after_cursor(subscription["items"]["data"]), dict)


def list_lines(call: Call, store: dict[str, Json], kind: str, id: str, field: str) -> Json:
    call.accept(*PAGING)
    return call.page(call.after_cursor(call.find(store, kind, id)[field]["data"]), dict)


def list_events(call: Call) -> Json:
    call.accept(*PAGING, "created", "types")
    return call.page(_events(call, "starting_after", "", int), Event.snapshot)


def list_thin_events(call: Call) -> Json:
    call.accept("limit", "page", "created", "types")
    return call.page_v2(_events(call, "page", "v1.", _from_rfc3339), Event.thin)


def _list(call: Call, store: dict[str, Json], wanted: Callable[[Json], bool]) -> Json:
    if customer := call.params.get("customer"):
        call.find(call.account.customers, "customer", customer, "customer")
        found = call.account.owned_by(customer, store)
    else:
        found = [obj for obj in store.values() if "created" in obj]
    expand = call.params.get("expand", [])
    if bare := [path for path in expand if not path.startswith("data.")]:
        raise _not_expandable(bare[0])
    fields = [path.removeprefix("data.") for path in expand]
    earliest, latest = _window(call, int)
    # Filters come after the cursor, which may itself have stopped matching them.
    rest = call.after_cursor(sorted(found, key=itemgetter("created"))[::-1])
    matching = (obj for obj in rest if wanted(obj) and earliest <= obj["created"] <= latest)
    return call.page(matching, lambda obj: _expanded(call, obj, fields))


def _expanded(call: Call, obj: Json, fields: list[str]) -> Json:
    stores = {
        "customer": call.account.customers,
        "invoice": call.account.invoices,
        "latest_invoice": call.account.invoices,
        "payment_intent": call.account.payment_intents,
        "subscription": call.account.subscriptions,
    }
    result = objects.shown(obj)
    for field in fields:
        if field not in obj or field not in (*stores, "line_items"):
            raise _not_expandable(field)
        if field == "line_items":
            result[field] = objects.first_page(obj[field])
        elif obj[field]:
            result[field] = objects.shown(stores[field][obj[field]])
    return result


def _not_expandable(path: str) -> ApiError:
    return ApiError(400, f"This property cannot be expanded ({path}).", param="expand")


def _events(call: Call, cursor: str, prefix: str, parse: Callable[[str], float]) -> Iterator[Event]:
    types = call.params.get("types", [])
    if len(types) > MAX_TYPES:
        raise ApiError(400, f"You may pass at most {MAX_TYPES} types.", param="types")
    timeline, created = call.account.timeline, attrgetter("created")
    earliest, latest = _window(call, parse)
    start = bisect_left(timeline, max(earliest, call.account.world.now() - RETENTION), key=created)
    end = bisect_right(timeline, latest, key=created)
    if id := call.params.get(cursor):
        last = call.find(call.account.events_by_id, "event", id, cursor)
        ties = range(bisect_left(timeline, last.created, key=created), len(timeline))
        end = min(end, next(position for position in ties if timeline[position] is last))
    newest_first = (timeline[position] for position in reversed(range(start, end)))
    return (event for event in newest_first if not types or prefix + event.type in types)


def _window(call: Call, parse: Callable[[str], float]) -> tuple[float, float]:
    """The `created` filter as inclusive bounds."""
    try:
        bounds = {name: parse(value) for name, value in call.params.get("created", {}).items()}
    except (AttributeError, ValueError):
        raise ApiError(400, "Invalid time in the created filter.", param="created") from None
    above = math.nextafter(bounds.get("gt", -math.inf), math.inf)
    below = math.nextafter(bounds.get("lt", math.inf), -math.inf)
    return max(above, bounds.get("gte", above)), min(below, bounds.get("lte", below))


def _from_rfc3339(text: str) -> float:
    moment = datetime.fromisoformat(text)
    if moment.tzinfo is None:
        raise ValueError("RFC 3339 needs an offset.")
    return moment.timestamp()


ROUTES: dict[str, Callable[..., Json]] = {
    "GET /v1/checkout/sessions": lambda call: list_by_status(call, call.account.sessions),
    "GET /v1/checkout/sessions/<id>": lambda call, id: retrieve(
        call, call.account.sessions, "checkout.session", id
    ),
    "GET /v1/checkout/sessions/<id>/line_items": lambda call, id: list_lines(
        call, call.account.sessions, "checkout.session", id, "line_items"
    ),
    "GET /v1/customers": list_customers,
    "GET /v1/customers/<id>": lambda call, id: retrieve(
        call, call.account.customers, "customer", id
    ),
    "GET /v1/events": list_events,
    "GET /v1/invoices": lambda call: list_by_status(call, call.account.invoices),
    "GET /v1/invoices/<id>": lambda call, id: retrieve(call, call.account.invoices, "invoice", id),
    "GET /v1/invoices/<id>/lines": lambda call, id: list_lines(
        call, call.account.invoices, "invoice", id, "lines"
    ),
    "GET /v1/payment_intents": list_payment_intents,
    "GET /v1/subscription_items": list_subscription_items,
    "GET /v1/subscriptions": list_subscriptions,
    "GET /v1/subscriptions/<id>": lambda call, id: retrieve(
        call, call.account.subscriptions, "subscription", id
    ),
    "GET /v2/core/events": list_thin_events,
}
