"""The simulated Stripe as a whole: its accounts, its API as a WSGI app, and its deliveries."""

import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from http.client import responses
from wsgiref.types import StartResponse, WSGIEnvironment

import werkzeug

from billhook.simulator import delivery, pages
from billhook.simulator.account import Account
from billhook.simulator.api import event_log, keys, reads, resources
from billhook.simulator.api.call import Call
from billhook.simulator.api.endpoints import Endpoints
from billhook.simulator.api.idempotency import IdempotencyKeys
from billhook.simulator.errors import ApiError
from billhook.simulator.events import Event, Json, encode
from billhook.simulator.faults import Faults
from billhook.simulator.wire import Request, Response, parameters
from billhook.simulator.world import World


class SimulatedStripe:
    def __init__(
        self,
        *,
        livemode: bool = False,
        clock: Callable[[], float] = time.time,
        seed: int | None = None,
        every_event: bool = False,
    ) -> None:
        """With `every_event`, each sale also makes the events of its routine steps.

        Those are `payment_intent.succeeded`, `charge.succeeded`, `invoice.finalized` and the like.
        """
        self._world = world = World(livemode, clock, seed)
        world.every_event = every_event
        self.faults = Faults(world)
        self._endpoints = Endpoints(world, self.faults)
        self.api_key = world.new_id(f"sk_{world.mode}", 99)
        self.signing_secret = world.new_id("whsec", 32)
        self.account_id = world.new_id("acct", 16)
        self.on_events: Callable[[], object] | None = None
        """Called when a request has made events, before it is answered."""
        self.events = world.events
        self.reads: list[str] = []
        self.endpoints = self._endpoints.by_id
        self.keys: dict[str, keys.Grants] = {self.api_key: None, f"r{self.api_key[1:]}": None}
        self._requests = 0
        self._chance = world.new_random()
        self._routes = reads.ROUTES | event_log.ROUTES | resources.ROUTES | self._endpoints.routes()
        self._routes["GET /v1/account"] = self._show_account
        self.reset()

    def reset(self) -> None:
        """Forget all objects, events and faults. The keys, secrets and endpoints stay."""
        with self._world.lock:
            self.platform = Account(self._world, None)
            self._connected: dict[str, Account] = {}
            self._disconnected: set[str] = set()
            self._idempotency = IdempotencyKeys()
            self._taken = 0
            self.events.clear()
            self.reads.clear()
            self.faults.reset()

    def restricted_key(self, *permissions: str, prefix: str = "rk") -> str:
        """A new key that may read "invoices", say, or also write with "customers:write"."""
        if unknown := set(permissions) - keys.PERMISSIONS:
            raise ValueError(f"There is no permission {min(unknown)!r}.")
        key = self._world.new_id(f"{prefix}_{self._world.mode}", 99)
        self.keys[key] = set(permissions)
        return key

    def connected(self, account_id: str) -> Account:
        """The connected account with this id, made on first use."""
        with self._world.lock:
            if account_id not in self._connected:
                self._connected[account_id] = Account(self._world, account_id)
            return self._connected[account_id]

    def disconnect(self, account_id: str) -> Event:
        """A connected account leaves the platform, whose requests for it now get 403."""
        self._disconnected.add(account_id)
        return self._tell_platform(account_id, "deauthorized")

    def reconnect(self, account_id: str) -> Event:
        self._disconnected.discard(account_id)
        return self._tell_platform(account_id, "authorized")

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
        made = self.take_events() if events is None else events
        due = [each for each in made if thin or not getattr(each, "thin_only", False)]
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
        request = werkzeug.Request(environ)
        query, sent = request.query_string.decode(), dict(request.headers)
        status, headers, body = self.answer(
            request.method, request.path, query, sent, request.get_data()
        )
        headers["Content-Length"] = str(len(body))
        start_response(f"{status} {responses.get(status, 'Error')}", list(headers.items()))
        return [body]

    def answer(
        self, method: str, path: str, query: str, headers: Mapping[str, str], body: bytes = b""
    ) -> Response:
        """Answer one request without a socket. Headers are named as the SDK names them."""
        request = Request(method.upper(), path, query, headers, body)
        with self._world.lock:
            self._requests += 1
            number, before, stall = self._requests, len(self.events), None
            if path.startswith(pages.PREFIXES):
                response = pages.respond(request, (self.platform, *self._connected.values()))
            else:
                response, stall = self._respond(request), self.faults.take_stall(path)
            if stall:
                self._idempotency.in_flight.add(number)
            made_events = len(self.events) > before
        if made_events and self.on_events:
            self.on_events()
        if stall:
            stall.hold()
            self._idempotency.in_flight.discard(number)
        return response

    def _respond(self, request: Request) -> Response:
        headers = {"Content-Type": "application/json", "Request-Id": f"req_{self._requests:014}"}
        if request.method == "GET":
            self.reads.append(request.path)
        try:
            return Response(200, headers, self._carry_out(request, headers))
        except ApiError as error:
            return Response(error.status, headers | error.headers, encode(error.body))

    def _carry_out(self, request: Request, headers: dict[str, str]) -> bytes:
        grants, account = self._authenticate(request)
        route, ids = self._route(request)
        self.faults.check(request.path, route)
        if route not in self._routes:
            raise ApiError(
                404,
                f"Unrecognized request URL ({request.method}: {request.path})."
                " It is misspelt, or it is not simulated.",
            )
        keys.check_path(grants, request.method, request.path)
        lags = request.method == "GET" and route not in event_log.ROUTES
        seen = account.as_read_by(f"{request.path}?{request.query}") if lags else account
        params = parameters(request)
        call = Call(account, seen, request, params, self.faults.missing, grants, self._requests)
        run = partial(self._run, route, call, ids)
        if request.method == "POST" and (key := request.headers.get("Idempotency-Key")):
            return self._idempotency.once(key, call, headers, run)
        return run()

    def _run(self, route: str, call: Call, ids: list[str]) -> bytes:
        answer = self._routes[route](call, *ids)
        if "expand" in call.params and answer.get("object") == "list":
            self.faults.check_expanded(answer)
        body = encode(answer)
        # Only now, since the answer to a debit is that it is being processed.
        call.live.hear_from_banks()
        return body

    def _route(self, request: Request) -> tuple[str, list[str]]:
        """The route that a request takes, and the id in its path, which is last or next to last."""
        asked = f"{request.method} {request.path}"
        if asked not in self._routes and not asked.endswith("/search"):
            parts = asked.split("/")
            for at in (len(parts) - 1, len(parts) - 2):
                if (route := "/".join((*parts[:at], "<id>", *parts[at + 1 :]))) in self._routes:
                    return route, [parts[at]]
        return asked, []

    def _authenticate(self, request: Request) -> tuple[keys.Grants, Account]:
        key = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if key not in self.keys:
            raise ApiError(401, f"Invalid API Key provided: {key[:8]}{'*' * 12}{key[-4:]}")
        context = request.headers.get("Stripe-Account") or request.headers.get("Stripe-Context")
        id = (context or self.account_id).removeprefix(f"{self.account_id}/")
        if id == self.account_id:
            return self.keys[key], self.platform
        if id not in self._connected or id in self._disconnected:
            message = f"The provided key does not have access to account '{id}'."
            raise ApiError(403, message, code="account_invalid")
        return self.keys[key], self._connected[id]

    def _show_account(self, call: Call) -> Json:
        call.accept()
        return {"id": call.account.id or self.account_id, "object": "account"}

    def _tell_platform(self, account_id: str, verb: str) -> Event:
        application = {"id": self._endpoints.application, "object": "application", "name": None}
        return self.connected(account_id).emit(f"account.application.{verb}", application)
