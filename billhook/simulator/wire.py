"""Stripe's conventions over HTTP: requests, responses and nested parameters."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple
from urllib.parse import parse_qsl

from billhook.simulator.errors import ApiError
from billhook.simulator.events import Json

_LISTS = ("enabled_events", "expand", "include", "items", "line_items", "lookup_keys", "types")


class Request(NamedTuple):
    method: str
    path: str
    query: str
    headers: Mapping[str, str]
    body: bytes


class Response(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes


def parameters(request: Request) -> Json:
    """The query and the body as one mapping, nested as in `a[b][0]=x`. Version 2 posts JSON."""
    params: Json = {}
    pairs = parse_qsl(request.query, keep_blank_values=True)
    if request.path.startswith("/v2/"):
        params = json.loads(request.body or "{}")
    elif request.body:
        pairs += parse_qsl(request.body.decode(errors="replace"), keep_blank_values=True)
    for key, value in pairs:
        holder, (*outer, last) = params, re.split(r"\]?\[", key.removesuffix("]"))
        for name in outer:
            holder = holder.setdefault(name, {})
            if not isinstance(holder, dict):
                raise ApiError(400, f"Invalid object: {name}", param=name)
        holder[last or str(len(holder))] = value
    for name in params.keys() & _LISTS:
        if isinstance(params[name], dict):
            params[name] = list(params[name].values())
        elif not isinstance(params[name], list):
            raise ApiError(400, f"Invalid array: {name}", param=name)
    return params


def accept(given: Json, names: Iterable[str], within: str = "") -> None:
    """Refuse any other parameter, so that none is ever ignored in silence."""
    if unknown := given.keys() - names:
        name = f"{within}[{min(unknown)}]" if within else min(unknown)
        message = f"Received unknown parameter: {name}. It is misspelt, or it is not simulated."
        raise ApiError(400, message, code="parameter_unknown", param=name)
