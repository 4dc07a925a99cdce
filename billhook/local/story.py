"""The demo's story: one subscriber on a bad day."""

import json
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from billhook.aws.queue import Queue
from billhook.client import Billing
from billhook.local import resources
from billhook.local.pipeline import Pipeline
from billhook.simulator import SimulatedStripe, delivery

USER = "u_42"
OWNER = {"user_id": USER}
TIMEOUT_SECONDS = 20


class Comparison(NamedTuple):
    fact: str
    stored: object
    stripe: object


class Story:
    def __init__(self, pipeline: Pipeline, stripe: SimulatedStripe) -> None:
        self._pipeline = pipeline
        self._stripe = stripe
        self._account = stripe.platform
        self._url = pipeline.deployment.webhook_url
        self._billing = Billing(pipeline.deployment.state_table, session=pipeline.emulator.session)
        changes_url = resources.subscribe_to_changes(pipeline.client, pipeline.deployment.bus_name)
        self._changes = Queue(pipeline.client("sqs"), changes_url)

    def chapters(self) -> Iterator[tuple[str, Callable[[], None]]]:
        yield f"{USER} starts a trial, and Stripe's events arrive in reverse order", self._subscribe
        yield "The trial is about to end, and Stripe says so twice", self._duplicate
        yield "A worker reads 2 seats and stalls, while another commits 5", self._slow_worker
        yield "The first charge fails while Stripe's API is down", self._outage
        yield "The unpaid invoice is written off", self._write_off
        yield "Someone forges a cancellation", self._forgery
        yield f"{USER} buys a book, and the success page is there before the webhook", self._order
        yield "Part of it is refunded, the rest disputed, and the events are reversed", self._refund

    def announced(self) -> Counter[str]:
        """How many changes of each type a target on the bus has got."""
        details = {}
        while messages := self._changes.receive(hide_seconds=3600):
            for message in messages:
                detail = json.loads(message["Body"])["detail"]
                details[detail["change_id"]] = detail
        return Counter(detail["type"] for detail in details.values())

    def comparisons(self) -> list[Comparison]:
        theirs = self._account.subscriptions[self._bought.subscription]
        [their_item] = theirs["items"]["data"]
        session = self._account.sessions[self._session]
        [refund], [dispute] = self._account.refunds.values(), self._account.disputes.values()
        ours = self._billing.subscription(self._bought.subscription)
        order = self._billing.order(self._session)
        invoice = self._billing.invoice(self._renewal)
        access = self._billing.user(USER)
        return [
            Comparison("subscription", ours and ours.status, theirs["status"]),
            Comparison("price", ours and ours.items[0].price_id, their_item["price"]["id"]),
            Comparison(f"seats of {USER}", access.quantity("pro"), their_item["quantity"]),
            Comparison(
                "renewal invoice",
                invoice and invoice.status,
                self._account.invoices[self._renewal]["status"],
            ),
            Comparison("order", order and order.status, session["payment_status"]),
            Comparison("order total", order and order.amount_total, session["amount_total"]),
            Comparison("refunded", order and order.amount_refunded, refund["amount"]),
            Comparison("dispute", order and order.dispute_status, dispute["status"]),
        ]

    def _subscribe(self) -> None:
        self._bought = self._account.subscribe(metadata=OWNER, trial_days=14)
        self._first_events = self._stripe.take_events()
        self._stripe.deliver(self._url, reversed(self._first_events))
        self._settle()

    def _duplicate(self) -> None:
        self._account.trial_will_end(self._bought.subscription)
        self._stripe.deliver(self._url, duplicate=1)
        self._settle()

    def _slow_worker(self) -> None:
        stall = self._stripe.faults.stall_next("/v1/subscriptions")
        self._change_seats(2)
        slow = threading.Thread(target=self._pipeline.messages.poll)
        slow.start()
        stall.reached.wait(TIMEOUT_SECONDS)
        self._change_seats(5)
        self._pipeline.drain()
        stall.release()
        slow.join()
        self._settle()

    def _outage(self) -> None:
        self._stripe.faults.outage = 503
        self._renewal = self._account.renew(self._bought.subscription, paid=False)
        self._stripe.deliver(self._url)
        self._pipeline.drain()
        self._stripe.faults.outage = None
        self._settle()

    def _write_off(self) -> None:
        self._account.mark_uncollectible(self._renewal)
        self._stripe.deliver(self._url)
        self._settle()

    def _forgery(self) -> None:
        forged = self._first_events[0].snapshot() | {"type": "customer.subscription.deleted"}
        delivery.post(self._url, *self._stripe.signed(forged, secret="a guess"))

    def _order(self) -> None:
        self._session = self._account.checkout(metadata=OWNER)
        self._billing.sync_checkout(self._session, expected_user=USER)
        self._stripe.deliver(self._url)
        self._settle()

    def _refund(self) -> None:
        self._account.refund(self._session, 1000)
        self._account.update_dispute(self._account.dispute(self._session, 1500), "lost")
        events = self._pipeline.subscribed(self._stripe.take_events())
        self._stripe.deliver(self._url, reversed(events))
        self._settle()

    def _change_seats(self, seats: int) -> None:
        self._account.update_subscription(self._bought.subscription, quantity=seats)
        self._stripe.deliver(self._url)

    def _settle(self) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        self._pipeline.drain()
        while self._pipeline.queue.depth().total and time.monotonic() < deadline:
            time.sleep(0.1)
            self._pipeline.drain()
