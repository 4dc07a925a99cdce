"""Customers, and what their deletion takes with it."""

from dataclasses import dataclass
from typing import Any, Literal

from billhook.simulator.account import objects
from billhook.simulator.account.cards import Card
from billhook.simulator.account.objects import ENDED, Metadata
from billhook.simulator.account.payment_methods import PaymentMethods
from billhook.simulator.account.records import Records
from billhook.simulator.account.subscriptions import Subscriptions


@dataclass
class Customers:
    records: Records
    payment_methods: PaymentMethods
    subscriptions: Subscriptions

    def create_customer(
        self,
        /,
        metadata: Metadata = None,
        *,
        test_clock: str | None = None,
        source: Card | None = None,
        **details: Any,
    ) -> str:
        """`details` are fields such as `email`. A test clock dates all that the customer does."""
        at = (
            self.records.test_clocks[test_clock]["frozen_time"]
            if test_clock
            else self.records.now()
        )
        customer = objects.customer(self.records.world, at, metadata) | details
        customer["test_clock"] = test_clock
        if source:
            customer["default_source"] = self.payment_methods.create_source(source, customer["id"])
        self.records.emit("customer.created", customer)
        return self.records.customers.put(customer)

    def update_customer(self, /, id: str, metadata: Metadata, **details: Any) -> str:
        """Replace a customer's metadata."""
        customer = self.records.customers[id]
        self.records.change("customer.updated", customer, metadata=dict(metadata or {}), **details)
        return id

    def delete_customer(
        self, id: str, listing: Literal["canceled", "empty", "error"] = "canceled"
    ) -> str:
        """`listing` is how its subscriptions are listed afterwards, which Stripe leaves open."""
        for subscription in self.records.subscriptions.naming(id):
            if subscription["status"] not in ENDED:
                self.subscriptions.cancel_subscription(subscription["id"])
        self.records.emit("customer.deleted", self.records.customers[id])
        self.records.customers[id] = {"id": id, "object": "customer", "deleted": True}
        self.records.deleted_listings[id] = listing
        return id
