"""Pending updates: changes to a subscription that wait until their invoice is paid."""

from typing import Any, NamedTuple

from billhook.simulator.account import objects
from billhook.simulator.account.invoices import subscription_of
from billhook.simulator.account.periods import HOUR
from billhook.simulator.account.prorations import Prorations, Span
from billhook.simulator.account.records import Impossible, atomic
from billhook.simulator.account.subscriptions import period_end
from billhook.simulator.events import Json
from billhook.simulator.world import World

TIME_TO_PAY = 23 * HOUR
"""After this, an unpaid first invoice or pending update expires."""


class Held(NamedTuple):
    """What a subscription gets once the invoice is paid."""

    fields: Json
    billed: tuple[Span, ...]


class PendingUpdates(Prorations):
    def __init__(self, world: World, id: str | None) -> None:
        super().__init__(world, id)
        self._pending: dict[str, Held] = {}
        """By the invoice's id."""

    @atomic
    def void_invoice(self, invoice: str) -> str:
        """Void an invoice. An update that waited for it expires."""
        super().void_invoice(invoice)
        if self._pending.pop(invoice, None):
            self._close_pending(self.invoices[invoice], "expired", {})
        return invoice

    def _check_can_wait(self, subscription: Json) -> None:
        if subscription["collection_method"] != "charge_automatically":
            raise Impossible("A pending update needs the collection_method charge_automatically.")
        method = self.default_method(subscription["customer"], subscription)
        if (type := self.payment_methods.get(method or "", {}).get("type", "card")) != "card":
            raise Impossible(f"A pending update cannot be paid with a {type} payment method.")

    def _hold(self, stored: Json, fields: Json, invoice: Json, billed: tuple[Span, ...]) -> None:
        """Keep a change back until its invoice is paid. `billed` is as it was before the change."""
        id = stored["id"]
        held = {name: value for name, value in fields.items() if stored[name] != value}
        if "metadata" in held:
            held["metadata"] = _difference(stored["metadata"], held["metadata"])
        self._pending[invoice["id"]] = Held(held | {"items": fields["items"]}, self._billed[id])
        self._billed[id] = billed
        pending = {
            "billing_cycle_anchor": fields.get("billing_cycle_anchor"),
            "expires_at": min(invoice["created"] + TIME_TO_PAY, period_end(stored)),
            "metadata": held.get("metadata"),
            "subscription_items": fields["items"]["data"],
            "trial_end": fields.get("trial_end"),
        }
        self.update_subscription(id, latest_invoice=invoice["id"], pending_update=pending)

    def _counts_for_status(self, invoice: Json) -> bool:
        return invoice["id"] not in self._pending and super()._counts_for_status(invoice)

    def _pending_invoice(self, subscription: Json) -> str | None:
        ids = (invoice["id"] for invoice in self.invoices.naming(subscription["id"]))
        return next((id for id in ids if id in self._pending), None)

    def _drop_pending(self, subscription: Json) -> None:
        """Void the invoice of a pending update that a newer change or period has overtaken."""
        if subscription["pending_update"] and (invoice := self._pending_invoice(subscription)):
            self.void_invoice(invoice)

    def _begin_period(self, stored: Json, *args: Any, **kwargs: Any) -> None:
        self._drop_pending(stored)
        super()._begin_period(stored, *args, **kwargs)

    def _reward_payment(self, subscription: Json, invoice: Json, method: str | None) -> None:
        if held := self._pending.pop(invoice["id"], None):
            merged = subscription["metadata"] | held.fields.get("metadata", {})
            fields = held.fields | {"metadata": {k: value for k, value in merged.items() if value}}
            fields["discounts"] = self._left_after(subscription | fields, invoice)
            if subscription["cancel_at_period_end"]:
                fields["cancel_at"] = period_end(fields)
            self._billed[subscription["id"]] = held.billed
            self._close_pending(invoice, "applied", fields)
        super()._reward_payment(subscription, invoice, method)

    def _close_pending(self, invoice: Json, verb: str, fields: Json) -> None:
        subscription = self.subscriptions[subscription_of(invoice) or ""]
        if subscription["status"] not in objects.ENDED:
            self.update_subscription(subscription["id"], pending_update=None, **fields)
            self.emit(f"customer.subscription.pending_update_{verb}", subscription)


def _difference(old: Json, new: Json) -> Json:
    """The metadata that turns `old` into `new`. An empty value removes a key."""
    return {key: new.get(key, "") for key in old | new if old.get(key) != new.get(key)}
