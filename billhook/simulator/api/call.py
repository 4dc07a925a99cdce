"""One request to the API, and what its handler needs to find objects and to list them."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlencode

from billhook.simulator.account import Account, objects
from billhook.simulator.account.invoices import HOSTED
from billhook.simulator.account.records import Records
from billhook.simulator.api.form import Form
from billhook.simulator.errors import ApiError, no_such
from billhook.simulator.events import Json
from billhook.simulator.wire import Request, accept

T = TypeVar("T")


@dataclass(frozen=True)
class Call:
    live: Account
    account: Records
    """What the call reads: `live`, or an earlier state of it."""
    request: Request
    params: Json
    missing: set[str]
    grants: set[str] | None
    number: int

    def accept(self, *names: str) -> None:
        accept(self.params, names)

    def require(self, name: str) -> Any:
        if not self.params.get(name):
            message = f"Missing required param: {name}."
            raise ApiError(400, message, code="parameter_missing", param=name)
        return self.params[name]

    def find(self, store: Mapping[str, T], kind: str, id: str, param: str = "id") -> T:
        """An unknown id is a 404 in the path and a 400 in a parameter."""
        if not isinstance(id, str):
            raise ApiError(400, f"Invalid string: {param} must be an id.", param=param)
        if id in self.missing:
            raise no_such(kind, id, 404, param)
        if id not in store:
            raise no_such(kind, id, 404 if param == "id" else 400, param)
        return store[id]

    def get(self, kind: str, id: str, param: str = "id") -> Json:
        return self.find(self.account.table(kind), kind, id, param)

    def existing(self, kind: str, id: str, param: str = "id") -> Json:
        """An object that has not been deleted."""
        if "deleted" in (found := self.get(kind, id, param)):
            raise no_such(kind, id, 404 if param == "id" else 400, param)
        return found

    def customer(self, id: str, param: str = "customer") -> Json:
        return self.existing("customer", id, param)

    def named(self, kind: str, form: Form, name: str) -> Json:
        """The object whose id a form gives under this name."""
        return self.get(kind, form[name], form.param(name))

    def page_url(self, page: str, id: str) -> str:
        return f"http://{self.request.headers.get('Host', '127.0.0.1')}/{page}/{id}"

    def show(self, obj: Json) -> Json:
        """An object as this call sees it. An invoice's links are new on each read."""
        shown = objects.shown(obj)
        for name in ("hosted_invoice_url", "invoice_pdf"):
            if shown.get(name):
                shown[name] += f"?s={self.number}"
        if (link := shown.get("hosted_invoice_url")) and "Host" in self.request.headers:
            shown["hosted_invoice_url"] = self.page_url("invoice", link.removeprefix(HOSTED))
        return shown

    def window(self, name: str, parse: Callable[[str], float] = int) -> tuple[float, float]:
        """A filter by time, such as `created`, as inclusive bounds."""
        given = self.params.get(name, {})
        if not isinstance(given, dict):
            given = {"gte": given, "lte": given}
        accept(given, ("gt", "gte", "lt", "lte"), name)
        try:
            bounds = {bound: parse(value) for bound, value in given.items()}
        except (TypeError, ValueError):
            raise ApiError(400, f"Invalid time in the {name} filter.", param=name) from None
        above = math.nextafter(bounds.get("gt", -math.inf), math.inf)
        below = math.nextafter(bounds.get("lt", math.inf), -math.inf)
        return max(above, bounds.get("gte", above)), min(below, bounds.get("lte", below))

    def after_cursor(self, ordered: list[Json], param: str = "starting_after") -> list[Json]:
        if (cursor := self.params.get(param)) is None:
            return ordered
        for position, obj in enumerate(ordered, 1):
            if obj["id"] == cursor:
                return ordered[position:]
        raise no_such("object", cursor, 400, param)

    def page(self, rest: Iterable[T], show: Callable[[T], Json]) -> Json:
        limit = str(self.params.get("limit", 10))
        if not (limit.isdecimal() and 1 <= int(limit) <= 100):
            raise ApiError(400, "The limit must be an integer from 1 to 100.", param="limit")
        size = int(limit)
        found = list(islice(rest, size + 1))
        return objects.listing(self.request.path, map(show, found[:size]), len(found) > size)

    def page_v2(self, rest: Iterable[T], show: Callable[[T], Json]) -> Json:
        page = self.page(rest, show)
        following = None
        if page["has_more"]:
            query = [pair for pair in parse_qsl(self.request.query) if pair[0] != "page"]
            following = (
                f"{self.request.path}?{urlencode([*query, ('page', page['data'][-1]['id'])])}"
            )
        return {"data": page["data"], "next_page_url": following, "previous_page_url": None}
