"""The real handlers on moto, and a simulated Stripe, both over HTTP and moved step by step."""

import json
from contextlib import contextmanager
from datetime import timedelta

from billhook import Billing, Change
from billhook.aws.queue import Queue
from billhook.local import resources
from billhook.local.emulator import Context
from billhook.local.pipeline import Pipeline, StripeAccess
from billhook.simulator import SimulatedStripe
from billhook.store.state import Store
from billhook.system.clock import Clock
from tests.privacy import assert_private


class SkippingClock(Clock):
    """Real time, plus whatever a test has skipped. Sleeping skips too."""

    skipped = timedelta()

    def now(self):
        return super().now() + self.skipped

    def skip(self, **duration):
        self.skipped += timedelta(**duration)

    def sleep(self, seconds):
        self.skip(seconds=seconds)


class WatchedPipeline(Pipeline):
    """Lets a test see, and disturb, the AWS calls of every function."""

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.clients = {}

    def client(self, service):
        if service not in self.clients:
            self.clients[service] = super().client(service)
        return self.clients[service]


class Harness:
    @classmethod
    @contextmanager
    def running(cls, emulator, *, mode="test", **settings):
        emulator.reset()
        clock = SkippingClock()
        stripe = SimulatedStripe(
            livemode=mode == "live", clock=lambda: clock.now().timestamp(), seed=7
        )
        options = {f"BILLHOOK_{name.upper()}": str(value) for name, value in settings.items()}
        with StripeAccess.simulated(stripe, mode) as access:
            # No backoff: `work` takes one batch at a time, and `drain` goes on to the end.
            pipeline = WatchedPipeline(
                emulator, access, options=options, backoff_scale=0, clock=clock
            )
            with pipeline.listening():
                harness = cls(pipeline, stripe, clock)
                yield harness
        if not settings.get("keep_payloads"):
            for body in harness.sent:
                assert_private(body)

    def __init__(self, pipeline, stripe, clock):
        self.pipeline = pipeline
        self.stripe = stripe
        self.account = stripe.platform
        self.clock = clock
        self.deployment = deployment = pipeline.deployment
        self.client = client = pipeline.client
        self.url = deployment.webhook_url
        self.billing = Billing(deployment.state_table, session=pipeline.emulator.session)
        self.store = Store(client("dynamodb"), deployment.state_table, deployment.log_table)
        self.queue = pipeline.queue
        self.dlq = Queue(client("sqs"), deployment.dlq_url)
        self._target = Queue(
            client("sqs"), resources.subscribe_to_changes(client, deployment.bus_name)
        )
        self._published = []
        self.sent = []
        self.before("sqs.SendMessage", lambda params: self.sent.append(params["MessageBody"]))

    def deliver(self, events=None, **how):
        """POST events, by default the new ones, and expect each to be accepted."""
        assert set(self.stripe.deliver(self.url, events, **how)) <= {200}

    def work(self):
        return self.pipeline.messages.poll()

    def drain(self):
        self.pipeline.drain()

    def play(self, events=None, **how):
        self.deliver(events, **how)
        self.drain()

    def reconcile(self, **request):
        return self.pipeline.reconciler(request, Context())

    def published(self):
        """Every EventBridge event that a target has got so far."""
        self.drain_stream()
        while messages := self._target.receive(hide_seconds=3600):
            self._published += [json.loads(message["Body"]) for message in messages]
        return self._published

    def drain_stream(self):
        for stream in self.pipeline.streams:
            while stream.poll():
                pass

    def changes(self, prefix=""):
        parsed = map(Change.parse, self.published())
        return [change for change in parsed if change.type.startswith(prefix)]

    def announced(self, prefix=""):
        return [change.type for change in self.changes(prefix)]

    def event_row(self, event):
        return self.store.log.event(event.account, event.id)

    def set_secret(self, secret_id, value):
        self.client("secretsmanager").put_secret_value(SecretId=secret_id, SecretString=value)

    def before(self, operation, action):
        """Call `action(params)` ahead of each AWS call such as "sqs.SendMessage"."""

        def hook(params, **_):
            action(params)

        self._register("provide-client-params", operation, hook)

    def answer_next(self, operation, answer, *, status=200, times=1):
        """Have AWS give this answer to the next calls of an operation, and not carry them out."""
        left = [answer] * times

        def hook(**_):
            return (_Status(status), left.pop()) if left else None

        self._register("before-call", operation, hook)

    def fail_next(self, operation, code="InternalServerError", *, times=1, **more):
        answer = {"Error": {"Code": code, "Message": "Injected."}, **more}
        self.answer_next(operation, answer, status=400, times=times)

    def _register(self, stage, operation, hook):
        service, _, name = operation.partition(".")
        self.client(service).meta.events.register(f"{stage}.*.{name}", hook)


class _Status:
    def __init__(self, status_code):
        self.status_code = status_code
