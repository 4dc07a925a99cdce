"""Searching for customers by one value of their metadata."""

import math
import re

from billhook.simulator.api.call import Call
from billhook.simulator.api.expansion import expanded
from billhook.simulator.errors import ApiError
from billhook.simulator.events import Json

LAG_SECONDS = 60
"""How long a new customer is missing from a search."""

_QUOTED = r"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_BY_METADATA = re.compile(rf"\s*metadata\[{_QUOTED}\]:\s*{_QUOTED}\s*", re.DOTALL)


def customers(call: Call) -> Json:
    call.accept("query", "limit", "page", "expand")
    if not (clause := _BY_METADATA.fullmatch(str(call.require("query")))):
        message = 'The query is malformed, or it is not simulated. metadata["key"]:"value" is.'
        raise ApiError(400, message, param="query")
    key, value = (re.sub(r"(?s)\\(.)", r"\1", each[1:-1]) for each in clause.groups())
    found = [
        each
        for each in call.account.customers.newest_first(
            naming=None, after=None, earliest=0, latest=math.inf
        )
        if each.get("metadata", {}).get(key, "").lower() == value.lower()
        and "deleted" not in each
        and each["created"] + LAG_SECONDS <= call.live.now(each["id"])
    ]
    page = expanded(call, call.page(call.after_cursor(found, "page"), call.show), "customer[]")
    following = page["data"][-1]["id"] if page["has_more"] else None
    return page | {"object": "search_result", "next_page": following}
