"""Webhook endpoints (API version 1) and event destinations (version 2): two views of one list."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from billhook.simulator.api.call import Call
from billhook.simulator.api.event_log import check_types
from billhook.simulator.errors import ApiError, no_such
from billhook.simulator.events import Event, Json, rfc3339
from billhook.simulator.faults import Faults
from billhook.simulator.world import World

MAX_ENDPOINTS = 16
MAX_API_VERSIONS = 3
_EDITABLE = ("description", "enabled_events", "metadata")


@dataclass
class Endpoint:
    id: str
    url: str
    enabled_events: list[str]
    secret: str = field(repr=False)
    created: int
    thin: bool
    connect: bool
    enabled: bool = True
    api_version: str | None = None
    name: str = ""
    description: str = ""
    metadata: dict[str, str] = field(default_factory=dict)

    def wants(self, event: Event) -> bool:
        names = {f"v1.{event.type}"} if self.thin else {event.type, "*"}
        in_scope = self.connect == (event.account is not None)
        in_style = self.thin or not event.thin_only
        return self.enabled and in_scope and in_style and not names.isdisjoint(self.enabled_events)


class Endpoints:
    def __init__(self, world: World, faults: Faults) -> None:
        self.by_id: dict[str, Endpoint] = {}
        self._world = world
        self._faults = faults
        self.application = world.new_id("ca", 32)

    def routes(self) -> dict[str, Callable[..., Json]]:
        v1, v2 = "/v1/webhook_endpoints", "/v2/core/event_destinations"
        return {
            f"POST {v1}": self._create_v1,
            f"GET {v1}": self._list_v1,
            f"GET {v1}/<id>": lambda call, id: self._show_v1(self._find_v1(call, id)),
            f"POST {v1}/<id>": self._update_v1,
            f"DELETE {v1}/<id>": self._delete_v1,
            f"POST {v2}": self._create_v2,
            f"GET {v2}": self._list_v2,
            f"GET {v2}/<id>": lambda call, id: self._show_v2(call, self._find(call, id)),
            f"POST {v2}/<id>": self._update_v2,
            f"POST {v2}/<id>/enable": partial(self._switch_v2, enabled=True),
            f"POST {v2}/<id>/disable": partial(self._switch_v2, enabled=False),
            f"DELETE {v2}/<id>": self._delete_v2,
        }

    def _create(self, call: Call, url: str, *, thin: bool, connect: bool) -> Endpoint:
        if len(self.by_id) >= MAX_ENDPOINTS:
            raise ApiError(400, f"You have reached the maximum of {MAX_ENDPOINTS} endpoints.")
        world = self._world
        endpoint = Endpoint(
            id=world.new_id(f"ed_{world.mode}", 46) if thin else world.new_id("we"),
            url=url,
            enabled_events=call.require("enabled_events"),
            secret=world.new_id("whsec", 32),
            created=world.now(),
            thin=thin,
            connect=connect,
            api_version=self._pinned_version(call),
        )
        self.by_id[endpoint.id] = _edit(endpoint, call.params)
        return endpoint

    def _pinned_version(self, call: Call) -> str | None:
        param = "api_version" if "api_version" in call.params else "snapshot_api_version"
        version: str | None = call.params.get(param)
        if version and (only := self._faults.only_api_version) not in (None, version):
            raise ApiError(400, f"This account's endpoints can use only {only}.", param=param)
        in_use = {each.api_version for each in self.by_id.values() if each.api_version}
        if version and len(in_use | {version}) > MAX_API_VERSIONS:
            message = f"Endpoints can use at most {MAX_API_VERSIONS} different API versions."
            raise ApiError(400, message, param=param)
        return version

    def _find(self, call: Call, id: str) -> Endpoint:
        return call.find(self.by_id, "webhook endpoint", id)

    def _find_v1(self, call: Call, id: str) -> Endpoint:
        if (endpoint := self._find(call, id)).thin:
            raise no_such("webhook endpoint", id)
        return endpoint

    def _create_v1(self, call: Call) -> Json:
        call.accept(*_EDITABLE, "url", "api_version", "connect")
        connect = call.params.get("connect") == "true"
        endpoint = self._create(call, call.require("url"), thin=False, connect=connect)
        return self._show_v1(endpoint) | {"secret": endpoint.secret}

    def _list_v1(self, call: Call) -> Json:
        call.accept("limit", "starting_after")
        shown = [self._show_v1(each) for each in reversed(self.by_id.values()) if not each.thin]
        return call.page(call.after_cursor(shown), dict)

    def _update_v1(self, call: Call, id: str) -> Json:
        call.accept(*_EDITABLE, "url", "disabled")
        endpoint = _edit(self._find_v1(call, id), call.params)
        if "disabled" in call.params:
            endpoint.enabled = call.params["disabled"] != "true"
        return self._show_v1(endpoint)

    def _delete_v1(self, call: Call, id: str) -> Json:
        del self.by_id[self._find_v1(call, id).id]
        return {"id": id, "object": "webhook_endpoint", "deleted": True}

    def _show_v1(self, endpoint: Endpoint) -> Json:
        return self._show(endpoint) | {
            "object": "webhook_endpoint",
            "api_version": endpoint.api_version,
            "application": self.application if endpoint.connect else None,
            "created": endpoint.created,
            "url": endpoint.url,
        }

    def _create_v2(self, call: Call) -> Json:
        required = ("name", "type", "event_payload", "webhook_endpoint")
        call.accept(*_EDITABLE, *required, "events_from", "include", "snapshot_api_version")
        _, _, payload, target = map(call.require, required)
        scope = call.params.get("events_from", ["@self"])
        if scope not in (["@self"], ["@accounts"]):
            raise ApiError(400, "events_from must be @self or @accounts.", param="events_from")
        endpoint = self._create(
            call, target["url"], thin=payload == "thin", connect=scope == ["@accounts"]
        )
        shown = self._show_v2(call, endpoint)
        if "webhook_endpoint.signing_secret" in call.params.get("include", []):
            shown["webhook_endpoint"]["signing_secret"] = endpoint.secret
        return shown

    def _list_v2(self, call: Call) -> Json:
        call.accept("limit", "page", "include")
        shown = [self._show_v2(call, each) for each in reversed(self.by_id.values())]
        return call.page_v2(call.after_cursor(shown, "page"), dict)

    def _update_v2(self, call: Call, id: str) -> Json:
        call.accept(*_EDITABLE, "name", "webhook_endpoint", "include")
        changes = call.params | call.params.get("webhook_endpoint", {})
        return self._show_v2(call, _edit(self._find(call, id), changes))

    def _switch_v2(self, call: Call, id: str, *, enabled: bool) -> Json:
        endpoint = self._find(call, id)
        endpoint.enabled = enabled
        return self._show_v2(call, endpoint)

    def _delete_v2(self, call: Call, id: str) -> Json:
        del self.by_id[self._find(call, id).id]
        return {"id": id, "object": "v2.core.event_destination"}

    def _show_v2(self, call: Call, endpoint: Endpoint) -> Json:
        with_url = "webhook_endpoint.url" in call.params.get("include", [])
        return self._show(endpoint) | {
            "object": "v2.core.event_destination",
            "created": rfc3339(endpoint.created),
            "event_payload": "thin" if endpoint.thin else "snapshot",
            "events_from": ["@accounts" if endpoint.connect else "@self"],
            "name": endpoint.name,
            "snapshot_api_version": endpoint.api_version,
            "type": "webhook_endpoint",
            "webhook_endpoint": {"signing_secret": None, "url": endpoint.url if with_url else None},
        }

    def _show(self, endpoint: Endpoint) -> Json:
        return {
            "id": endpoint.id,
            "description": endpoint.description,
            "enabled_events": endpoint.enabled_events,
            "livemode": self._world.livemode,
            "metadata": endpoint.metadata,
            "status": "enabled" if endpoint.enabled else "disabled",
        }


def _edit(endpoint: Endpoint, changes: Json) -> Endpoint:
    if (types := changes.get("enabled_events", [])) != ["*"] or endpoint.thin:
        check_types(types, "enabled_events", thin=endpoint.thin)
    for name in changes.keys() & {"url", "name", "description", "enabled_events"}:
        setattr(endpoint, name, changes[name])
    endpoint.metadata.update(changes.get("metadata", {}))
    return endpoint
