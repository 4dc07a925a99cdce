"""The objects of one kind, indexed so that a page of a list costs the same at any size."""

import math
from bisect import bisect_left, insort
from collections.abc import Iterator

from billhook.simulator.events import Json

Place = tuple[int, int, str]
"""Where an object stands in a list: by `created`, then in the order of making."""

_REFERENCES = ("customer", "subscription", "invoice", "payment_intent", "charge")


class Table(dict[str, Json]):
    def __init__(self) -> None:
        self._places: dict[str, Place] = {}
        self._order: list[Place] = []
        self._referrers: dict[str, list[str]] = {}

    def put(self, obj: Json) -> str:
        """Store an object, or index it again after it has come to name another."""
        id: str = obj["id"]
        self[id] = obj
        if id not in self._places:
            created = obj.get("created") or obj.get("date", 0)  # An invoice item has a `date`.
            self._places[id] = place = (created, len(self._order), id)
            insort(self._order, place)
        for target in references(obj):
            if id not in (ids := self._referrers.setdefault(target, [])):
                ids.append(id)
        return id

    def naming(self, target: str) -> list[Json]:
        """The objects that name the one with this id, in the order of making."""
        return [self[id] for id in self._referrers.get(target, ()) if id in self]

    def newest_first(
        self, *, naming: str | None, after: str | None, earliest: float, latest: float
    ) -> Iterator[Json]:
        """The objects created within the bounds that follow the one called `after`."""
        order = self._order
        if naming:
            order = sorted(self._places[id] for id in self._referrers.get(naming, ()))
        end = bisect_left(order, (latest, math.inf))
        if after:
            end = min(end, bisect_left(order, self._places[after]))
        ids = (order[at][2] for at in reversed(range(bisect_left(order, (earliest,)), end)))
        return (self[id] for id in ids if id in self)


def references(obj: Json) -> list[str]:
    """The ids of the objects that `obj` names, and by which it can be listed."""
    parent = (obj.get("parent") or {}).get("subscription_details")
    holders = filter(None, (obj, parent, obj.get("payment")))
    return [id for holder in holders for name in _REFERENCES if (id := holder.get(name))]
