"""The reconciler and the consumers on a simulated clock, for days of time and many rows."""

import json

from billhook.formats.messages import Message
from billhook.formats.rows import ChangeRow, UserRow
from billhook.models import NO_ACCESS, Subscription
from billhook.stripe.api import API_VERSION
from billhook.stripe.endpoints import THIN_ENDPOINTS
from rigs.simulation.pipeline import Pipeline
from rigs.simulation.scheduler import START, Worker

HOUR, DAY = 3600, 86400
LONG_AGO = int(START.timestamp()) - 100 * DAY


class World(Pipeline):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.account = self.stripe.platform
        self.accounts = self.store.accounts
        self.worker = Worker(self.scheduler)
        self._reconciler = None
        self._consumers = []

    def redeploy(self, **settings):
        self.settings |= settings
        self._reconciler, self._consumers = None, []

    def reconcile(self, others=(), **request):
        self._reconciler = self._reconciler or self.reconciler(self.worker)
        return self.worker.finish(lambda: self._reconciler(request), others)

    def in_steps(self, task, seconds=5):
        """The reports of a task run as the CLI runs it."""
        reports = [self.reconcile(task=task, seconds=seconds)]
        while not reports[-1]["finished"]:
            began_at = reports[0]["began_at"]
            reports.append(self.reconcile(task=task, seconds=seconds, began_at=began_at))
        return reports

    @property
    def consumers(self):
        self._consumers = self._consumers or self.start_consumers()
        return self._consumers

    def work(self, seconds, others=()):
        self.worker.finish(lambda: self.worker.sleep(seconds), [*self.consumers, *others])

    def settle(self):
        self.drain(self.consumers)

    def play(self):
        self.deliver()
        self.settle()

    def skip(self, seconds):
        self.scheduler.now += seconds

    def register_endpoint(self, url, *, thin):
        headers = {"Authorization": f"Bearer {self.stripe.api_key}"}
        headers["Content-Type"] = "application/json"
        headers["Stripe-Version"] = API_VERSION
        body = {
            "name": "billhook",
            "type": "webhook_endpoint",
            "event_payload": "thin" if thin else "snapshot",
            "enabled_events": ["v1.invoice.paid" if thin else "invoice.paid"],
            "webhook_endpoint": {"url": url},
        }
        self.stripe.answer("POST", THIN_ENDPOINTS, "", headers, json.dumps(body).encode())
        assert self.stripe.endpoints

    def connect(self, count):
        ids = [f"acct_{number:05}" for number in range(count)]
        for id in ids:
            self.accounts.note(id, None)
        return [self.stripe.connected(id) for id in ids]

    def older_subscribers(self, count, account=None):
        """Users `u_0` and on. The odd ones are named only by their Checkout's reference."""
        subscribe = (account or self.account).subscribe
        now, signups = self.scheduler.now, []
        for n in range(count):
            self.scheduler.now = LONG_AGO + n * 300
            link = {"reference": f"u_{n}"} if n % 2 else {"metadata": {"user_id": f"u_{n}"}}
            signups.append(subscribe(**link))
        self.scheduler.now = now
        self.stripe.take_events()
        return signups

    def user(self, id, account=None):
        row = self.store.get(UserRow, account, id)
        return row.access() if row else NO_ACCESS

    def refused(self, count):
        return [n for n in range(count) if not self.user(f"u_{n}").has("pro")]

    def unlike_stripe(self):
        theirs = self.account.subscriptions
        rows = self.store.get_many(Subscription, None, theirs)
        ours = {id: (row.status, row.items[0].quantity) for id, row in rows.items()}
        return [
            id
            for id, each in theirs.items()
            if ours.get(id) != (each["status"], each["items"]["data"][0]["quantity"])
        ]

    def announced(self):
        now = self.worker.now()
        return sorted(row.type for row in self.store.log.between(ChangeRow, START, now))

    def repairs(self):
        return [Message.decode(body).object_id for body in self.bulk_queue.bodies]
