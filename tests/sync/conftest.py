import json
from functools import partial

import pytest

from billhook import Change
from billhook.formats.rows import ChangeRow, UserRow
from billhook.models import NO_ACCESS
from billhook.store.erasure import Erasure
from rigs.simulation.pipeline import Pipeline
from rigs.simulation.scheduler import START, Worker


class World(Pipeline):
    """The real consumer and SDK on a simulated clock, for many orders of events and large rows."""

    def __init__(self, **settings):
        super().__init__(**settings)
        self.account = self.stripe.platform
        self.workers = self.start_consumers()

    def play(self, events=None):
        self.deliver(events)
        self.drain(self.workers)

    def an_hour_on(self):
        """Let the schedule run the reconciler, and work what that queues."""
        self.scheduler.now += 3600
        report = self.run_hourly(self.workers)
        self.drain(self.workers)
        return report

    def call(self, request):
        """Invoke the checkout function, as `Billing` does."""
        worker = Worker(self.scheduler)
        return worker.finish(partial(self.checkout(worker), request), self.workers)

    def ask(self, task):
        """Run one of the reconciler's tasks, as a command does, and work what that queues."""
        worker = Worker(self.scheduler)
        worker.finish(partial(self.reconciler(worker), {"task": task}), self.workers)
        self.drain(self.workers)

    def erase(self, user_id):
        erasure = Erasure(self.store, None, user_id)
        erasure.erase(erasure.find(), Worker(self.scheduler).now())

    def flips(self, user_id):
        told = (each for each in self.changes("user.access.") if each.user_id == user_id)
        return [each.type.rpartition(".")[2] for each in sorted(told, key=lambda e: e.version)]

    def user(self, id):
        row = self.store.get(UserRow, None, id)
        return row.access() if row else NO_ACCESS

    def changes(self, prefix=""):
        rows = self.store.log.between(ChangeRow, START, Worker(self.scheduler).now())
        events = ({"detail-type": row.type, "detail": json.loads(row.detail)} for row in rows)
        return [each for each in map(Change.parse, events) if each.type.startswith(prefix)][::-1]

    def announced(self, prefix=""):
        return [change.type for change in self.changes(prefix)]


@pytest.fixture
def simulate():
    """Starts a `World` with settings. It takes a fraction of the time that `deploy` does."""
    return World


@pytest.fixture
def world():
    return World()
