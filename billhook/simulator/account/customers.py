"""Customers, and what their deletion takes with it."""

from typing import Any, Literal

from billhook.simulator.account import objects
from billhook.simulator.account.cards import Card
from billhook.simulator.account.objects import ENDED, Metadata
from billhook.simulator.account.records import atomic
from billhook.simulator.account.schedules import Schedules


class Customers(Schedules):
    @atomic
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
        at = self.test_clocks[test_clock]["frozen_time"] if test_clock else self.now()
        customer = objects.customer(self.world, at, metadata) | details
        customer["test_clock"] = test_clock
        if source:
            customer["default_source"] = self.create_source(source, customer["id"])
        self.emit("customer.created", customer)
        return self.customers.put(customer)

    @atomic
    def update_customer(self, /, id: str, metadata: Metadata, **details: Any) -> str:
        """Replace a customer's metadata."""
        customer = self.customers[id]
        self._change("customer.updated", customer, metadata=dict(metadata or {}), **details)
        return id

    @atomic
    def replace_card(self, id: str, card: Card) -> str:
        """Save a card as the one that pays for all of a customer's subscriptions, and return it."""
        method, customer = self.attach(self.create_card(card), id), self.customers[id]
        self.declining.discard(id)
        default = {"default_payment_method": method}
        self.edit(customer, {"invoice_settings": customer["invoice_settings"] | default})
        for subscription in self.subscriptions.naming(id):
            if subscription["default_payment_method"] and subscription["status"] not in ENDED:
                self.update_subscription(subscription["id"], default_payment_method=method)
        return method

    @atomic
    def delete_customer(
        self, id: str, listing: Literal["canceled", "empty", "error"] = "canceled"
    ) -> str:
        """`listing` is how its subscriptions are listed afterwards, which Stripe leaves open."""
        for subscription in self.subscriptions.naming(id):
            if subscription["status"] not in ENDED:
                self.cancel_subscription(subscription["id"])
        self.emit("customer.deleted", self.customers[id])
        self.customers[id] = {"id": id, "object": "customer", "deleted": True}
        self.deleted_listings[id] = listing
        return id
