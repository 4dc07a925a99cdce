"""The simulated Stripe as a whole: its accounts, its API as a WSGI app, and its deliveries."""

import json
import time
from collections.abc import Callable, Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

from werkzeug import Request, Response
from werkzeug.exceptions import HTTPException
from werkzeug.routing import Map, Rule

from billhook.local.simulator import api, delivery
from billhook.local.simulator.account import Account
from billhook.local.simulator.endpoints import Endpoints
from billhook.local.simulator.events import Event, Json
from billhook.local.simulator.faults import Faults
from billhook.local.simulator.wire import ApiError, Call, parameters
from billhook.local.simulator.world import World


class SimulatedStripe:
    def __init__(
        self,
        *,
        livemode: bool = False,
        clock: Callable[[], float] = time.time,
        seed: int | None = None,
    ) -> None:
        self._world = world = World(livemode, clock, seed)
        endpoints = Endpoints(world)
        self.api_key = world.new_id(f"sk_{world.mode}", 99)
        self.signing_secret = world.new_id("whsec", 32)
        self.platform = Account(world, None)
        self.events = world.events
        self.reads: list[str] = []
        self.faults = Faults(world)
        self.endpoints = endpoints.by_id
        self._connected: dict[str, Account] = {}
        self._taken = 0
        self._requests = 0
        self._chance = world.new_random()
        self._routes = Map()
        for route, handler in (api.ROUTES | endpoints.routes()).items():
            method, path = route.split()
            self._routes.add(Rule(path, methods=[method], endpoint=handler))

    def connected(self, account_id: str) -> Account:
        with self._world.lock:
            return self._connected.setdefault(account_id, Account(self._world, account_id))

    def take_events(self) -> list[Event]:
        """The events made since the last call."""
        with self._world.lock:
            taken, self._taken = self.events[self._taken :], len(self.events)
            return taken

    def signed(
        self, event: Event | Json, *, thin: bool = False, secret: str | None = None
    ) -> tuple[bytes, str]:
        """A request's body and its Stripe-Signature header."""
        if isinstance(event, Event):
            event = event.thin() if thin else event.snapshot()
        return delivery.sign(event, secret or self.signing_secret, self._world.now())

    def deliver(
        self,
        url: str,
        events: Iterable[Event] | None = None,
        *,
        thin: bool = False,
        secret: str | None = None,
        duplicate: float = 0.0,
        reorder: bool = False,
        drop: float = 0.0,
    ) -> list[int]:
        """Post events, by default the new ones. `duplicate` and `drop` are chances per event."""
        due = self.take_events() if events is None else events
        sent = delivery.disturb(due, self._chance, duplicate=duplicate, reorder=reorder, drop=drop)
        return [delivery.post(url, *self.signed(each, thin=thin, secret=secret)) for each in sent]

    def deliver_to_endpoints(self) -> list[int]:
        """Post the new events to each registered endpoint that subscribes to them."""
        return [
            delivery.post(to.url, *self.signed(event, thin=to.thin, secret=to.secret))
            for event in self.take_events()
            for to in list(self.endpoints.values())
            if to.wants(event)
        ]

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        request = Request(environ)
        request.get_data()  # A slow sender must not hold the lock.
        with self._world.lock:
            if request.method == "GET":
                self.reads.append(request.path)
            try:
                status, body = 200, self._answer(request)
            except ApiError as error:
                status, body = error.status, error.body
            self._requests += 1
            headers = {"Request-Id": f"req_{self._requests:014}"}
            response = Response(json.dumps(body), status, headers, mimetype="application/json")
            stall = self.faults.take_stall(request.path)
        if stall:
            stall.hold()
        return response(environ, start_response)

    def _answer(self, request: Request) -> Json:
        account = self._authenticate(request)
        self.faults.check(request.path)
        try:
            handler, arguments = self._routes.bind("").match(request.path, request.method)
        except HTTPException:
            message = f"Unrecognized request URL ({request.method}: {request.path})."
            raise ApiError(404, message) from None
        call = Call(account, request, parameters(request), self.faults.missing)
        answer: Json = handler(call, **arguments)
        return answer

    def _authenticate(self, request: Request) -> Account:
        key = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if key not in (self.api_key, f"r{self.api_key[1:]}"):
            raise ApiError(401, f"Invalid API Key provided: {key[:8]}{'*' * 12}{key[-4:]}")
        id = request.headers.get("Stripe-Account") or request.headers.get("Stripe-Context")
        if not id:
            return self.platform
        if id not in self._connected:
            message = f"The provided key does not have access to account '{id}'."
            raise ApiError(403, message, code="account_invalid")
        return self._connected[id]
