"""The real functions and SDK on tables in memory and a simulated clock, for tests of logic."""

import itertools
import json
from functools import cached_property, partial

import msgspec

from billhook import Billing, Change
from billhook.formats.checkout_call import CheckoutAnswer
from billhook.formats.rows import ChangeRow, UserRow
from billhook.models import NO_ACCESS
from billhook.store.erasure import Erasure
from rigs.simulation.pipeline import Pipeline, session_of
from rigs.simulation.scheduler import START, Worker

HOUR, DAY = 3600, 86_400
LONG_AGO = int(START.timestamp()) - 100 * DAY


class World(Pipeline):
    """Nothing moves by itself. `play` delivers Stripe's new events and works them."""

    def __init__(self, **settings):
        super().__init__(**settings)
        self.account = self.stripe.platform
        self.clock = Worker(self.scheduler)
        self._reconciler = None

    # Events

    @cached_property
    def workers(self):
        """The consumers, which begin to poll when they are first needed."""
        return self.start_consumers()

    def deliver(self, sent=None, *, thin=None, twice=False):
        events = self.stripe.take_events() if sent is None else sent
        return super().deliver([e for e in events for _ in range(1 + twice)], thin=thin)

    def settle(self):
        self.drain(self.workers)

    def play(self, events=None, **how):
        self.deliver(events, **how)
        self.settle()

    def work(self, seconds, others=()):
        self.clock.finish(partial(self.clock.sleep, seconds), [*self.workers, *others])

    def skip(self, seconds):
        self.scheduler.now += seconds

    # The reconciler

    def reconcile(self, others=(), **request):
        """Invoke it once, and return its report. Only `others` work meanwhile."""
        self._reconciler = self._reconciler or self.reconciler(self.clock)
        return self.clock.finish(partial(self._reconciler, request), others)

    def an_hour_on(self):
        """Let the schedule run the reconciler, and work what that queues."""
        self.skip(HOUR)
        report = self.run_hourly(self.workers)
        self.settle()
        return report

    def ask(self, task):
        """Run one of the reconciler's tasks, as a command does, and work what that queues."""
        self.reconcile(self.workers, task=task)
        self.settle()

    # The app and the operator

    @property
    def app(self):
        """A `Billing` whose reads take no simulated time."""
        clients = self.clients(self.clock) | {"dynamodb": self.dynamodb}
        billing = Billing("state", session=session_of(clients))
        billing._clock = self.clock
        billing._call = lambda request: msgspec.convert(
            self.call(msgspec.to_builtins(request)), CheckoutAnswer
        )
        return billing

    def call(self, request):
        """Invoke the checkout function."""
        worker = Worker(self.scheduler)
        return worker.finish(partial(self.checkout(worker), request), self.workers)

    def erase(self, user_id):
        erasure = Erasure(self.store, None, user_id)
        erasure.erase(erasure.find(), self.clock.now())

    # What is stored

    def user(self, id, account=None):
        """A user's access as their row has it, whatever an app's catalog would make of it."""
        row = self.store.get(UserRow, account, id)
        return row.access() if row else NO_ACCESS

    def event_row(self, event):
        return self.store.log.event(event.account, event.id)

    def changes(self, prefix=""):
        rows = self.store.log.between(ChangeRow, START, self.clock.now())
        events = ({"detail-type": row.type, "detail": json.loads(row.detail)} for row in rows)
        return [each for each in map(Change.parse, events) if each.type.startswith(prefix)][::-1]

    def announced(self, prefix=""):
        return [change.type for change in self.changes(prefix)]

    def flips(self, user_id):
        told = (each for each in self.changes("user.access.") if each.user_id == user_id)
        return [each.type.rpartition(".")[2] for each in sorted(told, key=lambda e: e.version)]


def lose_the_reply_to_commit(number, monkeypatch):
    commits = itertools.count()

    def meets(worker, fault):
        return fault == "lost commit reply" and next(commits) == number

    monkeypatch.setattr(Worker, "meets", meets)
