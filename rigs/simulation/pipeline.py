"""The real consumer, checkout and reconciler functions, wired to the simulated world."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import msgspec

from billhook.client import Billing
from billhook.formats import events, routes
from billhook.formats.catalog import Catalog, load
from billhook.formats.catalog import Source as CatalogSource
from billhook.formats.deployment import catalog_digest, catalog_parameter, to_parts
from billhook.formats.messages import Message, Source
from billhook.formats.settings import (
    BULK_CONSUMERS,
    QUEUE_DELAY_SECONDS,
    ConsumerSettings,
    ReconcilerSettings,
    Settings,
    StripeReaderSettings,
)
from billhook.functions.checkout.checkout import Checkout
from billhook.functions.consumer.consumer import Consumer
from billhook.functions.reconciler.reconciler import Reconciler
from billhook.simulator import Event, SimulatedStripe
from billhook.store.state import Store
from billhook.stripe.api import StripeApi
from billhook.sync import wiring
from rigs.simulation.dynamodb import DynamoDB
from rigs.simulation.network import DynamoLine, Network, StripeLine
from rigs.simulation.scheduler import START, Scheduler, Worker
from rigs.simulation.sqs import Queue, Sqs
from rigs.simulation.ssm import Ssm

CONSUMERS = 4
BATCH_SIZE = 10
CONSUMER_SECONDS = 60
RECONCILER_SECONDS = 14 * 60
SETTINGS: dict[str, Any] = {
    "deployment": "simulation",
    "mode": "live",
    "api_key_secret_id": "api-key",
    "state_table": "state",
    "log_table": "log",
    "queue_url": "queue",
    "bulk_queue_url": "bulk",
    "dlq_url": "dlq",
    "webhook_url": "https://billhook.example/webhooks/stripe",
    "reads_per_second": 5,
    "stripe_api": "http://127.0.0.1:9",
    "announce_from": START,
}
"""As in a live stack with the defaults."""


class Pipeline:
    """A deployment. `settings` replace those in `SETTINGS`, and `packed` saves memory.

    With `thin`, its endpoint takes thin events. The setting `catalog` is the stack's catalog.
    """

    stripe_api: type[StripeApi] = StripeApi

    def __init__(self, *, packed: bool = False, thin: bool = False, **settings: Any) -> None:
        self.thin = thin
        self.settings, self.catalog = SETTINGS, Catalog()
        self._configure(settings)
        self.scheduler = scheduler = Scheduler()
        self.network = Network()
        self.stripe = SimulatedStripe(
            livemode=True,
            clock=lambda: scheduler.now,
            seed=0,
            every_event=settings.get("payment_intents", False),
        )
        self.dynamodb = DynamoDB(packed=packed, clock=lambda: scheduler.now)
        self.dlq = Queue(scheduler, "dlq")
        self.queue = Queue(scheduler, "queue", delay=QUEUE_DELAY_SECONDS, dlq=self.dlq)
        self.bulk_queue = Queue(scheduler, "bulk", dlq=self.dlq)
        self.queues = [self.queue, self.bulk_queue]
        self.sqs = Sqs(*self.queues, self.dlq)
        self.receiver_clock = Worker(scheduler)

    @property
    def store(self) -> Store:
        """For looking at the tables, which takes no simulated time."""
        client: Any = self.dynamodb
        return Store(client, "state", "log")

    def redeploy(self, **settings: Any) -> None:
        """Change settings. As in Lambda, an invocation under way ends with the old ones."""
        self._configure(settings)
        self.stripe.platform.world.every_event |= self._config.payment_intents

    def _configure(self, settings: dict[str, Any]) -> None:
        if "catalog" in settings:
            self.catalog = catalog = load(settings.pop("catalog"))
            settings["catalog_digest"] = catalog_digest(catalog)
        self.settings = self.settings | settings
        self._config = msgspec.convert(self.settings, StripeReaderSettings)

    def run_hourly(self, others: Sequence[Worker] = ()) -> Any:
        """Run the reconciler as its schedule does, and the others meanwhile. Returns its report."""
        worker = Worker(self.scheduler)
        return worker.finish(partial(self.reconciler(worker), {}), others)

    def message(self, payload: dict[str, Any], source: Source = "webhook") -> Message:
        """What the receiver makes of an event."""
        event = events.parse(msgspec.json.encode(payload))
        return Message.of(event, source, self.receiver_clock.now())

    def wants(self, type: str) -> bool:
        return routes.is_wanted(type, self._config)

    def is_subscribed(self, event: Event) -> bool:
        return self.wants(event.type) and not event.thin_only

    def deliver(
        self, sent: Iterable[Event] | None = None, *, thin: bool | None = None
    ) -> list[Message]:
        """Queue events as the receiver would, by default Stripe's new ones."""
        thin = self.thin if thin is None else thin
        made = self.stripe.take_events() if sent is None else sent
        wanted = (e for e in made if self.wants(e.type) and (thin or not e.thin_only))
        messages = [self.message(each.thin() if thin else each.snapshot()) for each in wanted]
        for message in messages:
            self.queue.send(message.encode())
        return messages

    def consumer(self, worker: Worker) -> Callable[[int, Queue], None]:
        """A job that does what Lambda's event source does, for one batch from a queue."""
        handler = self._deployed(Consumer, ConsumerSettings, worker)

        def invoke(batch_size: int, queue: Queue) -> None:
            records = queue.receive(batch_size)
            if not records:
                return
            context = self._context(CONSUMER_SECONDS)
            answer = handler({"Records": records}, context)
            # A function that ran out of time has no answer, so its whole batch comes back.
            if context.get_remaining_time_in_millis() >= 0:
                failed = {each["itemIdentifier"] for each in answer["batchItemFailures"]}
                for record in records:
                    if record["messageId"] not in failed:
                        queue.delete(int(record["messageId"]))

        return invoke

    def checkout(self, worker: Worker) -> Callable[[dict[str, Any]], Any]:
        handler = self._deployed(Checkout, StripeReaderSettings, worker)
        return lambda request: handler(request, self._context(CONSUMER_SECONDS))

    def reconciler(self, worker: Worker) -> Callable[[dict[str, Any]], Any]:
        """One invocation, from request to report. Call it in a job, such as `worker.finish`'s."""
        handler = self._deployed(Reconciler, ReconcilerSettings, worker)
        return lambda request: handler(request, self._context(RECONCILER_SECONDS))

    def billing(self, worker: Worker, catalog: CatalogSource | None = None) -> Billing:
        """An app's client, on a worker's line and clock."""
        billing = Billing("state", session=session_of(self.clients(worker)), catalog=catalog)
        billing._clock = billing._table._clock = worker
        return billing

    def start_consumers(self, count: int = CONSUMERS) -> list[Worker]:
        """Workers that poll for good: `count` on the live queue, and the bulk queue's."""
        workers = []
        for queue in [self.queue] * count + [self.bulk_queue] * BULK_CONSUMERS:
            workers.append(worker := Worker(self.scheduler))
            worker.start(partial(self._poll, worker, self.consumer(worker), queue))
        return workers

    def is_drained(self) -> bool:
        return not any(queue.waiting for queue in self.queues)

    def next_visible_at(self) -> float:
        return min(queue.next_visible_at() for queue in self.queues)

    def drain(self, workers: list[Worker]) -> None:
        self.scheduler.run(workers, until=self.is_drained)

    def clients(self, worker: Worker) -> dict[str, Any]:
        """The AWS clients of a worker's function, by service."""
        secret = {"SecretString": self.stripe.api_key}
        return {
            "dynamodb": DynamoLine(worker, self.dynamodb, self.network),
            "sqs": self.sqs,
            "ssm": Ssm(self._parameters),
            "secretsmanager": SimpleNamespace(get_secret_value=lambda **_: secret),
        }

    def _parameters(self) -> dict[str, str]:
        return {catalog_parameter("state", n): e for n, e in enumerate(to_parts(self.catalog))}

    def stripe_line(self, worker: Worker) -> StripeLine:
        return StripeLine(worker, self.stripe, self.network)

    def _poll(self, worker: Worker, invoke: Callable[[int, Queue], None], queue: Queue) -> None:
        while True:
            invoke(BATCH_SIZE, queue)
            queue.wait(worker)

    def _context(self, seconds: float) -> Any:
        deadline = self.scheduler.now + seconds
        return SimpleNamespace(
            get_remaining_time_in_millis=lambda: (deadline - self.scheduler.now) * 1000
        )

    def _deployed(self, kind: Any, settings: type[Settings], worker: Worker) -> Callable[..., Any]:
        """A handler that starts cold at its first invocation after each `redeploy`."""
        config, handler = self._config, self.function(kind, settings, worker)

        def invoke(*arguments: Any) -> Any:
            nonlocal config, handler
            if config is not self._config:
                config, handler = self._config, self.function(kind, settings, worker)
            return handler(*arguments)

        return invoke

    def function(self, kind: Any, settings: type[Settings], worker: Worker) -> Any:
        """A handler, given those of this deployment's settings that it takes."""
        names = settings.__struct_fields__
        own = {name: value for name, value in self.settings.items() if name in names}
        api = partial(self.stripe_api, transport=self.stripe_line(worker))
        with worker.undisturbed(), patch.object(wiring, "StripeApi", api):
            return kind(settings(**own), self.clients(worker).__getitem__, worker)


def session_of(clients: dict[str, Any]) -> Any:
    """Return what stands for a boto3 session. Its clients take hooks, and call none."""

    def client(service: str, **_: object) -> Any:
        clients[service].meta = SimpleNamespace(events=SimpleNamespace(register=lambda *_: None))
        return clients[service]

    return SimpleNamespace(client=client)
