"""Pending updates: changes to a subscription that wait until their invoice is paid."""

from dataclasses import dataclass, field
from typing import NamedTuple

from billhook.simulator.account import objects
from billhook.simulator.account.invoices import Invoices, subscription_of
from billhook.simulator.account.invoicing import Invoicing
from billhook.simulator.account.payment_methods import PaymentMethods
from billhook.simulator.account.periods import HOUR
from billhook.simulator.account.phases import Phases
from billhook.simulator.account.prorations import Prorations, Span
from billhook.simulator.account.records import Impossible, Records
from billhook.simulator.account.subscriptions import Subscriptions, period_end
from billhook.simulator.events import Json

TIME_TO_PAY = 23 * HOUR
"""After this, an unpaid first invoice or pending update expires."""


class Held(NamedTuple):
    """What a subscription gets once the invoice is paid."""

    fields: Json
    billed: tuple[Span, ...]


@dataclass
class PendingUpdates:
    records: Records
    payment_methods: PaymentMethods
    invoices: Invoices
    subscriptions: Subscriptions
    phases: Phases
    prorations: Prorations
    invoicing: Invoicing
    pending: dict[str, Held] = field(default_factory=dict)
    """By the invoice's id."""

    def check_can_wait(self, subscription: Json) -> None:
        if subscription["collection_method"] != "charge_automatically":
            raise Impossible("A pending update needs the collection_method charge_automatically.")
        method = self.payment_methods.default_method(subscription["customer"], subscription)
        if (
            type := self.records.payment_methods.get(method or "", {}).get("type", "card")
        ) != "card":
            raise Impossible(f"A pending update cannot be paid with a {type} payment method.")

    def hold(self, stored: Json, fields: Json, invoice: Json, billed: tuple[Span, ...]) -> None:
        """Keep a change back until its invoice is paid. `billed` is as it was before the change."""
        id = stored["id"]
        held = {name: value for name, value in fields.items() if stored[name] != value}
        if "metadata" in held:
            held["metadata"] = _difference(stored["metadata"], held["metadata"])
        self.pending[invoice["id"]] = Held(
            held | {"items": fields["items"]}, self.prorations.billed[id]
        )
        self.prorations.billed[id] = billed
        pending = {
            "billing_cycle_anchor": fields.get("billing_cycle_anchor"),
            "expires_at": min(invoice["created"] + TIME_TO_PAY, period_end(stored)),
            "metadata": held.get("metadata"),
            "subscription_items": fields["items"]["data"],
            "trial_end": fields.get("trial_end"),
        }
        self.subscriptions.update_subscription(
            id, latest_invoice=invoice["id"], pending_update=pending
        )

    def pending_invoice(self, subscription: Json) -> str | None:
        ids = (invoice["id"] for invoice in self.records.invoices.naming(subscription["id"]))
        return next((id for id in ids if id in self.pending), None)

    def drop_pending(self, subscription: Json) -> None:
        """Void the invoice of a pending update that has expired or been overtaken."""
        if subscription["pending_update"] and (invoice := self.pending_invoice(subscription)):
            self.invoices.void(invoice)
            self.expire_pending(self.records.invoices[invoice])

    def expire_pending(self, invoice: Json) -> None:
        """Give up the update, if any, that waited for an invoice which is now void."""
        if self.pending.pop(invoice["id"], None):
            self._close_pending(invoice, "expired", {})

    def apply_pending(self, subscription: Json, invoice: Json) -> None:
        """Make the update, if any, that waited for an invoice which is now paid."""
        if held := self.pending.pop(invoice["id"], None):
            merged = subscription["metadata"] | held.fields.get("metadata", {})
            fields = held.fields | {"metadata": {k: value for k, value in merged.items() if value}}
            fields["discounts"] = self.invoicing.left_after(subscription | fields, invoice)
            if subscription["cancel_at_period_end"]:
                fields["cancel_at"] = period_end(fields)
            self.prorations.billed[subscription["id"]] = held.billed
            self._close_pending(invoice, "applied", fields)
            self.phases.split_phase(subscription)

    def _close_pending(self, invoice: Json, verb: str, fields: Json) -> None:
        subscription = self.records.subscriptions[subscription_of(invoice) or ""]
        if subscription["status"] not in objects.ENDED:
            self.subscriptions.update_subscription(
                subscription["id"], pending_update=None, **fields
            )
            self.records.emit(f"customer.subscription.pending_update_{verb}", subscription)


def _difference(old: Json, new: Json) -> Json:
    """The metadata that turns `old` into `new`. An empty value removes a key."""
    return {key: new.get(key, "") for key in old | new if old.get(key) != new.get(key)}
