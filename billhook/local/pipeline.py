"""The real functions, wired to an emulator as the stack wires them to AWS."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, Self

import msgspec

from billhook.aws.queue import Queue
from billhook.client import Billing
from billhook.formats import catalog, settings
from billhook.formats.deployment import Deployment, catalog_digest
from billhook.formats.events import forwardable
from billhook.formats.routes import subscribed_types
from billhook.formats.schema import usage_table
from billhook.formats.settings import AnySettings, Mode
from billhook.functions.api.api import Api
from billhook.functions.checkout.checkout import Checkout
from billhook.functions.consumer.consumer import Consumer
from billhook.functions.publisher.publisher import Publisher
from billhook.functions.receiver.receiver import Receiver
from billhook.functions.reconciler.reconciler import Reconciler
from billhook.local import handlers, resources, workers
from billhook.local.emulator import Emulator, Function
from billhook.local.event_sources import QueueSource, StreamSource
from billhook.local.gateway import closed_to_web_pages, gateway
from billhook.local.server import serve
from billhook.simulator import Event, SimulatedStripe
from billhook.system.clock import Clock

SETTLE_POLL_SECONDS = 0.1
SYNC_SETTINGS = settings.SyncSettings.__struct_fields__


@dataclass(frozen=True, kw_only=True)
class StripeAccess:
    api_url: str
    api_key: str
    signing_secret: str
    mode: Mode = "test"
    reads_per_second: float = 1000

    @classmethod
    @contextmanager
    def simulated(cls, stripe: SimulatedStripe, mode: Mode = "test") -> Iterator[Self]:
        with serve(stripe) as url:
            yield cls(
                api_url=url, api_key=stripe.api_key, signing_secret=stripe.signing_secret, mode=mode
            )


class Pipeline:
    """Nothing moves by itself: call `drain`, or keep it `working` in the background."""

    receiver: Receiver
    deployment: Deployment

    def __init__(
        self,
        emulator: Emulator,
        stripe: StripeAccess,
        *,
        options: Mapping[str, str] = {},
        backoff_scale: float = 1 / 60,
        clock: Clock | None = None,
    ) -> None:
        """`options` are `BILLHOOK_` variables. By default, minutes of backoff become seconds."""
        self.emulator = emulator
        self.stripe = stripe
        self.options = options
        self.catalog = catalog.Catalog()
        self.call_listeners: list[Callable[[handlers.Call], None]] = []
        """Each is told of every call of an app's handler."""
        self._backoff_scale = backoff_scale
        self._clock = emulator.clock = clock or Clock()
        self._clients: dict[str, Any] = {}

    @contextmanager
    def listening(self, port: int = 0) -> Iterator[Self]:
        """Serve the webhook, with everything behind it deployed."""
        with serve(gateway(lambda request: self.receiver(request)), port) as url:
            self.deploy(url + settings.WEBHOOK_PATH, self.options)
            yield self

    @contextmanager
    def serving_api(self) -> Iterator[str]:
        """Serve the HTTP API for apps, and yield its URL. It sells with the pipeline's own key.

        It has a port of its own, since the webhook's is often opened to the internet by a tunnel.
        """
        deployment = self.deployment
        chosen = msgspec.structs.replace(
            self.settings(settings.ApiSettings), selling_key_secret_id=deployment.api_key_secret_id
        )
        billing = Billing(deployment.state_table, session=self.emulator.session)
        api = Api(chosen, billing, self.client, self._clock)
        with serve(closed_to_web_pages(gateway(api))) as url:
            yield url

    def deploy(self, webhook_url: str, options: Mapping[str, str]) -> None:
        """Create the tables, queues and functions on an emulator that has none."""
        stripe, client = self.stripe, self.client
        self.deployment = deployment = resources.create(
            client,
            mode=stripe.mode,
            webhook_url=webhook_url,
            stripe_api=stripe.api_url,
            api_key=stripe.api_key,
            signing_secret=stripe.signing_secret,
        )
        self.queue = Queue(client("sqs"), deployment.queue_url)
        self.bulk_queue = Queue(client("sqs"), deployment.bulk_queue_url)
        self.dlq = Queue(client("sqs"), deployment.dlq_url)
        self.publisher = Publisher(self.settings(settings.PublisherSettings), client, self._clock)
        self.stream = StreamSource(self.emulator, deployment.log_table, self.publisher)
        usage = usage_table(deployment.state_table)
        self.streams = [StreamSource(self.emulator, usage, self.publisher), self.stream]
        self._handlers: dict[Function, handlers.HandlerSource] = {}
        self._handled_types: dict[Function, set[str]] = {}
        self.configure(options)

    def configure(self, options: Mapping[str, str]) -> None:
        """Start the functions anew with these `BILLHOOK_` variables, and keep the data."""
        # First, so that a bad setting changes nothing.
        forwardable(settings.from_environment(settings.SyncSettings, options).forward_events)
        path = options.get(catalog.VARIABLE, "").strip()
        self.catalog = catalog.load(path) if path else catalog.Catalog()
        self.options = options
        chosen = self.settings(settings.StripeReaderSettings)
        client, clock = self.client, self._clock
        deployment = msgspec.structs.replace(self.deployment, **settings.sync_settings(chosen))
        self.deployment = deployment
        resources.add_catalog(client, deployment, self.catalog)
        resources.describe(client, deployment)
        self.receiver = Receiver(self.settings(settings.ReceiverSettings), client, clock)
        self.consumer = Consumer(self.settings(settings.ConsumerSettings), client, clock)
        self.checkout = Checkout(chosen, client, clock)
        self.reconciler = Reconciler(self.settings(settings.ReconcilerSettings), client, clock)
        self.emulator.functions[deployment.checkout_function] = self.checkout
        self.emulator.functions[deployment.reconciler_function] = self.reconciler
        self.messages = QueueSource(self.queue, self.consumer)
        self.bulk = QueueSource(self.bulk_queue, self.consumer)

    def on(self, types: str | Iterable[str], function: Function) -> None:
        """Send changes to an app's function. Do this before `working`."""
        handlers.check(function)
        wanted = handlers.change_types(types, self.deployment.forward_events)
        # As in the stack, a function has one rule, so types that overlap are not delivered twice.
        self._handled_types.setdefault(function, set()).update(wanted)
        name = f"handler-{[*self._handled_types].index(function)}"
        url = resources.subscribe_to_changes(
            self.client, self.deployment.bus_name, name, self._handled_types[function]
        )
        queue = Queue(self.client("sqs"), url)
        self._handlers[function] = handlers.HandlerSource(
            queue, function, self.call_listeners, self._clock
        )

    def handlers_of(self, change_type: str) -> list[handlers.HandlerSource]:
        """List the app's handlers that get changes of this type."""
        wanted = self._handled_types
        return [
            each for function, each in self._handlers.items() if change_type in wanted[function]
        ]

    def event_types(self) -> list[str]:
        """The types to which the webhook's endpoint in Stripe would be subscribed."""
        return subscribed_types(self.deployment)

    def subscribed(self, events: Iterable[Event]) -> list[Event]:
        """Those of the simulated Stripe's events that it would send to that endpoint."""
        types = self.event_types()
        return [event for event in events if event.type in types]

    def working(self, consumers: int) -> AbstractContextManager[None]:
        """Work in background threads, for as long as a `with` block lasts."""
        emulator = self.emulator
        queues: list[workers.Source] = [self.messages] * consumers
        queues += [self.bulk, *self._handlers.values()]
        streams = ((each, emulator.table_writes) for each in self.streams)
        return workers.working([*streams, *((each, emulator.queue_writes) for each in queues)])

    def drain(self) -> int:
        """Work all that is ready now, and say how much. What is backing off is left to wait."""
        done = 0
        while worked := self.messages.poll() or self.bulk.poll():
            done += worked
        later: list[workers.Source] = [*self.streams, *self._handlers.values()]
        for source in later:
            while worked := source.poll():
                done += worked
        return done

    def wait_until_settled(self, seconds: float) -> bool:
        """While it is `working`, wait until nothing is left to do. False if time runs out."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            # Work moves on to later sources, but a handler that calls Stripe feeds the first.
            seen = self.emulator.queue_writes.count
            busy = any(source.has_work() for source in self._sources())
            if not busy and self.emulator.queue_writes.count == seen:
                return True
            time.sleep(SETTLE_POLL_SECONDS)
        return False

    def client(self, service: str) -> Any:
        if service not in self._clients:
            self._clients[service] = client = self.emulator.session.client(service)
            for operation in ("ChangeMessageVisibility", "SendMessage"):
                client.meta.events.register(
                    f"provide-client-params.sqs.{operation}", self._shorten_wait
                )
        return self._clients[service]

    def settings(self, kind: type[AnySettings]) -> AnySettings:
        """A function's settings, by way of the same variables as on Lambda."""
        described = msgspec.structs.asdict(self.deployment).items()
        given = {k: v for k, v in described if isinstance(v, str) and k not in SYNC_SETTINGS}
        given["deployment"] = self.deployment.name
        given["reads_per_second"] = str(self.stripe.reads_per_second)
        variables = {f"BILLHOOK_{name.upper()}": value for name, value in given.items()}
        variables["BILLHOOK_CATALOG_DIGEST"] = catalog_digest(self.catalog) or ""
        read = settings.from_environment(kind, {**self.options, **variables})
        if forwarded := getattr(read, "forward_events", ()):
            return msgspec.structs.replace(read, forward_events=forwardable(forwarded))
        return read

    def _sources(self) -> list[workers.Source]:
        """In the order in which work passes through them."""
        return [self.messages, self.bulk, *self.streams, *self._handlers.values()]

    def _shorten_wait(self, params: dict[str, Any], **_: object) -> None:
        """Shorten a message's backoff or delay."""
        for wait in params.keys() & {"VisibilityTimeout", "DelaySeconds"}:
            params[wait] = round(params[wait] * self._backoff_scale)
