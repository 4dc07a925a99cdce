"""Stripe's conventions over HTTP: parameters, errors and pages."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar
from urllib.parse import urlencode

from werkzeug import Request

from billhook.local.simulator import objects
from billhook.local.simulator.events import Json
from billhook.local.simulator.records import Records

T = TypeVar("T")


class ApiError(Exception):
    def __init__(self, status: int, message: str, **details: str) -> None:
        super().__init__(message)
        self.status = status
        kind = "api_error" if status >= 500 else "invalid_request_error"
        self.body = {"error": {"type": kind, "message": message, **details}}


def no_such(kind: str, id: str, status: int = 404, param: str = "id") -> ApiError:
    return ApiError(status, f"No such {kind}: '{id}'", code="resource_missing", param=param)


def parameters(request: Request) -> Json:
    """`a[0]=x` and `a[]=x` make a list, `a[b]=x` a mapping. Version 2 posts JSON."""
    params: Json = dict(request.get_json()) if request.is_json and request.data else {}
    for key, value in request.values.items(multi=True):
        if not (nested := re.fullmatch(r"(\w+)\[(.*)\]", key)):
            params[key] = value
        elif nested[2] == "" or nested[2].isdecimal():
            params.setdefault(nested[1], []).append(value)
        else:
            params.setdefault(nested[1], {})[nested[2]] = value
    return params


@dataclass(frozen=True)
class Call:
    account: Records
    request: Request
    params: Json
    missing: set[str]

    def accept(self, *names: str) -> None:
        """Refuse any other parameter, so that a filter is never ignored in silence."""
        if unknown := self.params.keys() - set(names):
            name = min(unknown)
            message = f"Received unknown parameter: {name}"
            raise ApiError(400, message, code="parameter_unknown", param=name)

    def require(self, name: str) -> Any:
        if not self.params.get(name):
            message = f"Missing required param: {name}."
            raise ApiError(400, message, code="parameter_missing", param=name)
        return self.params[name]

    def find(self, store: dict[str, T], kind: str, id: str, param: str = "id") -> T:
        """An unknown id is a 404 in the path and a 400 in a parameter."""
        if id in self.missing:
            raise no_such(kind, id, 404, param)
        if id not in store:
            raise no_such(kind, id, 404 if param == "id" else 400, param)
        return store[id]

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
            query = self.request.args.copy()
            query["page"] = page["data"][-1]["id"]
            following = f"{self.request.path}?{urlencode(list(query.items(multi=True)))}"
        return {"data": page["data"], "next_page_url": following, "previous_page_url": None}
