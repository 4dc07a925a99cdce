"""One account's objects and events, indexed for the API's reads."""

import json
from bisect import insort
from collections import defaultdict
from operator import attrgetter

from billhook.local.simulator import objects
from billhook.local.simulator.events import Event, Json
from billhook.local.simulator.world import World


class Records:
    def __init__(self, world: World, id: str | None) -> None:
        self.id = id
        self.world = world
        # Embedded lists are stored whole, and cut short only when shown.
        self.customers: dict[str, Json] = {}
        self.subscriptions: dict[str, Json] = {}
        self.sessions: dict[str, Json] = {}
        self.invoices: dict[str, Json] = {}
        self.payment_intents: dict[str, Json] = {}
        self.deleted_listings: dict[str, str] = {}
        # Ordered by `created`, which differs from insertion when a test turns the clock back.
        self.timeline: list[Event] = []
        self.events_by_id: dict[str, Event] = {}
        self._owned: defaultdict[str, list[str]] = defaultdict(list)

    def emit(self, type: str, obj: Json, previous: Json | None = None) -> Event:
        """Announce `obj` as it is now. `previous` holds the old values of changed fields."""
        with self.world.lock:
            data = {"object": objects.shown(obj)}
            if previous:
                data["previous_attributes"] = objects.shown(previous)
            event = Event(
                id=self.world.new_id("evt"),
                type=type,
                created=self.world.now(),
                account=self.id,
                object_id=obj.get("id"),
                thin_id=self.world.new_id("evt" if self.world.livemode else "evt_test", 46),
                livemode=self.world.livemode,
                object_type=obj.get("object", type.rpartition(".")[0]),
                data=json.dumps(data, separators=(",", ":")),
            )
            self.world.events.append(event)
            insort(self.timeline, event, key=attrgetter("created"))
            self.events_by_id[event.id] = self.events_by_id[event.thin_id] = event
            return event

    def owned_by(self, customer: str, store: dict[str, Json]) -> list[Json]:
        return [store[id] for id in self._owned.get(customer, ()) if id in store]

    def _add(self, store: dict[str, Json], obj: Json) -> str:
        id: str = obj["id"]
        store[id] = obj
        if customer := obj.get("customer"):
            self._owned[customer].append(id)
        return id
