"""A `World` with what only the reconciler's tests need: many rows, accounts and endpoints."""

import json

from billhook.formats.messages import Message
from billhook.models import Subscription
from billhook.stripe.api import API_VERSION
from billhook.stripe.endpoints import THIN_ENDPOINTS
from tests import world
from tests.world import LONG_AGO


class World(world.World):
    def in_steps(self, task, seconds=5):
        """The reports of a task run as the CLI runs it."""
        reports = [self.reconcile(task=task, seconds=seconds)]
        while not reports[-1]["finished"]:
            began_at = reports[0]["began_at"]
            reports.append(self.reconcile(task=task, seconds=seconds, began_at=began_at))
        return reports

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
            self.store.accounts.note(id, None)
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

    def repairs(self):
        return [Message.decode(body).object_id for body in self.bulk_queue.bodies]
