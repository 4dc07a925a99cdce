"""Collecting a subscription's invoices after the first attempt, and the status that follows.

Only the newest invoice that is not void decides the status, and a write-off counts as paid.
"""

from typing import Literal

from billhook.simulator.account.cards import Outcome
from billhook.simulator.account.invoices import subscription_of
from billhook.simulator.account.records import atomic
from billhook.simulator.account.subscriptions import Subscriptions
from billhook.simulator.events import Json
from billhook.simulator.world import World

MAX_ATTEMPTS = 4

AfterRetries = Literal["canceled", "past_due", "unpaid"]

_FOLLOW_INVOICES = ("active", "past_due", "unpaid")


class Dunning(Subscriptions):
    def __init__(self, world: World, id: str | None) -> None:
        super().__init__(world, id)
        self.after_retries: AfterRetries = "canceled"
        """A subscription's status when Stripe's last retry fails. In Stripe it is a setting too."""
        self._given_up: set[str] = set()
        """The invoices whose retries have run out."""

    @atomic
    def retry_invoice(self, invoice: str, *, paid: bool, last: bool = False) -> str:
        """An open or written-off invoice is paid, or an attempt fails, perhaps the `last`."""
        self._attempt_invoice(self.invoices[invoice], "paid" if paid else "declined", last=last)
        return invoice

    @atomic
    def exhaust_retries(self, invoice: str) -> str:
        """Fail the last retry of an open invoice now. `after_retries` says what follows."""
        self._give_up(self.invoice_that_is(invoice, "open"), "declined", None)
        return invoice

    @atomic
    def pay_invoice(self, id: str, method: str | None, outcome: Outcome | None = None) -> Outcome:
        """Charge an invoice out of turn, which opens a draft and leaves planned retries alone."""
        invoice = self._opened(id)
        if invoice["status"] == "paid":
            return "paid"
        outcome = outcome or self.outcome_of(method, invoice["customer"])
        last = not invoice["next_payment_attempt"]
        self._attempt_invoice(invoice, outcome, last=last, method=method)
        return outcome

    @atomic
    def pay_out_of_band(self, id: str) -> str:
        """Mark an invoice as paid outside Stripe."""
        if (invoice := self._opened(id))["status"] != "paid":
            self._cancel_payments(invoice)
            self.retry_invoice(id, paid=True)
        return id

    @atomic
    def void_invoice(self, invoice: str) -> str:
        """Void an invoice. If it decided its subscription's status, the one before it now does."""
        subscription = self._decided_by(self.invoices[invoice])
        super().void_invoice(invoice)
        if subscription and subscription["status"] == "incomplete":
            self._set_status(subscription, "incomplete_expired")
        elif subscription:
            self._follow_newest_invoice(subscription)
        return invoice

    @atomic
    def mark_uncollectible(self, invoice: str) -> str:
        """Write an invoice off. For its subscription's status, that counts as paying it."""
        super().mark_uncollectible(invoice)
        self._count_as_paid(self.invoices[invoice], {})
        return invoice

    def _opened(self, id: str) -> Json:
        invoice = self.invoice_that_is(id, "draft", "open", "uncollectible")
        if invoice["status"] == "draft":
            self.finalize_invoice(id)
        return invoice

    def _try_again(self, invoice: Json, outcome: Outcome, method: str | None = None) -> None:
        """Count one of Stripe's own attempts."""
        failed = outcome in ("declined", "no_card")
        if failed and invoice["auto_advance"] and invoice["attempt_count"] + 1 >= MAX_ATTEMPTS:
            self._give_up(invoice, outcome, method)
            return
        self._attempt_invoice(invoice, outcome, last=not invoice["auto_advance"], method=method)
        subscription = self._decided_by(invoice)
        if failed and subscription and subscription["status"] == "active":
            self._set_status(subscription, "past_due")

    def _give_up(self, invoice: Json, outcome: Outcome, method: str | None) -> None:
        self._attempt_invoice(invoice, outcome, last=True, method=method)
        self._given_up.add(invoice["id"])
        if subscription := self._decided_by(invoice):
            self._follow_newest_invoice(subscription)

    def _attempt_invoice(
        self, invoice: Json, outcome: Outcome, *, last: bool, method: str | None = None
    ) -> None:
        if outcome == "paid" and (id := subscription_of(invoice)):
            self._reward_payment(self.subscriptions[id], invoice, method)
        self._collect(invoice, outcome, last=last, method=method)

    def _reward_payment(self, subscription: Json, invoice: Json, method: str | None) -> None:
        """Do to a subscription what follows from the late payment of one of its invoices."""
        saves = subscription["payment_settings"]["save_default_payment_method"] == "on_subscription"
        fields = {}
        if saves and method and method in self.payment_methods:
            fields["default_payment_method"] = self.attach(method, invoice["customer"])
        self._count_as_paid(invoice, fields)

    def _count_as_paid(self, invoice: Json, fields: Json) -> None:
        """Make the invoice's subscription active if it waited for it, and give it these fields."""
        subscription = self._decided_by(invoice)
        if subscription and subscription["status"] in ("incomplete", "past_due", "unpaid"):
            fields = fields | {"status": "active"}
        if fields and (id := subscription_of(invoice)):
            self.update_subscription(id, **fields)

    def _counts_for_status(self, invoice: Json) -> bool:
        return bool(invoice["status"] != "void")

    def _newest_invoice(self, subscription: Json) -> Json | None:
        """The invoice that decides a subscription's status."""
        invoices = reversed(self.invoices.naming(subscription["id"]))
        return next(filter(self._counts_for_status, invoices), None)

    def _decided_by(self, invoice: Json) -> Json | None:
        """The subscription whose status this invoice decides, if there is one."""
        subscription = self.subscriptions.get(subscription_of(invoice) or "")
        decides = subscription and self._newest_invoice(subscription) is invoice
        return subscription if decides else None

    def _follow_newest_invoice(self, subscription: Json) -> None:
        if subscription["status"] not in _FOLLOW_INVOICES:
            return
        invoice = self._newest_invoice(subscription)
        if not invoice or invoice["status"] in ("paid", "uncollectible"):
            self._set_status(subscription, "active")
        elif invoice["id"] in self._given_up:
            self._set_status(subscription, self.after_retries)
        elif invoice["status"] == "open":
            self._set_status(subscription, "past_due" if self._is_late(invoice) else "active")

    def _is_late(self, invoice: Json) -> bool:
        if invoice["collection_method"] == "send_invoice":
            return bool(invoice["due_date"] <= self.now(invoice["customer"]))
        intent = self.payment_intents[self.intent_of(invoice["id"])]
        return bool(invoice["attempt_count"] or intent["status"] != "processing")

    def _set_status(self, subscription: Json, status: str) -> None:
        if status == "canceled":
            self.cancel_subscription(subscription["id"], "payment_failed")
        elif status != subscription["status"]:
            self.update_subscription(subscription["id"], status=status)
