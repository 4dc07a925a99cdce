"""Collecting a subscription's invoices, and the status that follows.

Only the newest invoice that is not void decides the status, and a write-off counts as paid.
"""

from dataclasses import dataclass, field

from billhook.simulator.account.cards import UNPAID, Outcome
from billhook.simulator.account.invoices import Invoices, subscription_of
from billhook.simulator.account.invoicing import Invoicing
from billhook.simulator.account.payment_methods import PaymentMethods
from billhook.simulator.account.payments import Payments
from billhook.simulator.account.pending_updates import PendingUpdates
from billhook.simulator.account.records import Records
from billhook.simulator.account.subscriptions import Subscriptions
from billhook.simulator.events import Json

MAX_ATTEMPTS = 4

_FOLLOW_INVOICES = ("active", "past_due", "unpaid")


@dataclass
class Dunning:
    records: Records
    payment_methods: PaymentMethods
    payments: Payments
    invoices: Invoices
    subscriptions: Subscriptions
    invoicing: Invoicing
    pending_updates: PendingUpdates
    _given_up: set[str] = field(default_factory=set)
    """The invoices whose retries have run out."""

    def retry_invoice(self, invoice: str, *, paid: bool, last: bool = False) -> str:
        """An open or written-off invoice is paid, or an attempt fails, perhaps the `last`."""
        self._attempt_invoice(
            self.records.invoices[invoice], "paid" if paid else "declined", last=last
        )
        return invoice

    def exhaust_retries(self, invoice: str) -> str:
        """Fail the last retry of an open invoice now. `after_retries` says what follows."""
        self._give_up(self.invoices.invoice_that_is(invoice, "open"), "declined", None)
        return invoice

    def pay_invoice(self, id: str, method: str | None, outcome: Outcome | None = None) -> Outcome:
        """Charge an invoice out of turn, which opens a draft and leaves planned retries alone."""
        invoice = self._opened(id)
        if invoice["status"] == "paid":
            return "paid"
        outcome = outcome or self.payment_methods.outcome_of(method, invoice["customer"])
        last = not invoice["next_payment_attempt"]
        self._attempt_invoice(invoice, outcome, last=last, method=method)
        return outcome

    def pay_out_of_band(self, id: str) -> str:
        """Mark an invoice as paid outside Stripe."""
        if (invoice := self._opened(id))["status"] != "paid":
            self.invoices.cancel_payments(invoice)
            self.retry_invoice(id, paid=True)
        return id

    def void_invoice(self, invoice: str) -> str:
        """Void an invoice. If it decided its subscription's status, the one before it now does."""
        subscription = self._decided_by(self.records.invoices[invoice])
        self.invoices.void(invoice)
        self.pending_updates.expire_pending(self.records.invoices[invoice])
        if subscription and subscription["status"] == "incomplete":
            self.set_status(subscription, "incomplete_expired")
        elif subscription:
            self._follow_newest_invoice(subscription)
        return invoice

    def mark_uncollectible(self, invoice: str) -> str:
        """Write an invoice off. For its subscription's status, that counts as paying it."""
        self.invoices.write_off(invoice)
        self.count_as_paid(self.records.invoices[invoice], {})
        return invoice

    def _opened(self, id: str) -> Json:
        invoice = self.invoices.invoice_that_is(id, "draft", "open", "uncollectible")
        if invoice["status"] == "draft":
            self.invoices.finalize_invoice(id)
        return invoice

    def try_again(self, invoice: Json, outcome: Outcome, method: str | None = None) -> None:
        """Count one of Stripe's own attempts."""
        failed = outcome in ("declined", "no_card")
        if failed and invoice["auto_advance"] and invoice["attempt_count"] + 1 >= MAX_ATTEMPTS:
            self._give_up(invoice, outcome, method)
            return
        self._attempt_invoice(invoice, outcome, last=not invoice["auto_advance"], method=method)
        subscription = self._decided_by(invoice)
        if failed and subscription and subscription["status"] == "active":
            self.set_status(subscription, "past_due")

    def _give_up(self, invoice: Json, outcome: Outcome, method: str | None) -> None:
        self._attempt_invoice(invoice, outcome, last=True, method=method)
        self._given_up.add(invoice["id"])
        if subscription := self._decided_by(invoice):
            self._follow_newest_invoice(subscription)

    def _attempt_invoice(
        self, invoice: Json, outcome: Outcome, *, last: bool, method: str | None = None
    ) -> None:
        if outcome == "paid" and (id := subscription_of(invoice)):
            self._reward_payment(self.records.subscriptions[id], invoice, method)
        self.invoices.collect(invoice, outcome, last=last, method=method)

    def _reward_payment(self, subscription: Json, invoice: Json, method: str | None) -> None:
        """Do to a subscription what follows from the late payment of one of its invoices."""
        self.pending_updates.apply_pending(subscription, invoice)
        saves = subscription["payment_settings"]["save_default_payment_method"] == "on_subscription"
        fields = {}
        if saves and method and method in self.records.payment_methods:
            fields["default_payment_method"] = self.payment_methods.attach(
                method, invoice["customer"]
            )
        self.count_as_paid(invoice, fields)

    def count_as_paid(self, invoice: Json, fields: Json) -> None:
        """Make the invoice's subscription active if it waited for it, and give it these fields."""
        subscription = self._decided_by(invoice)
        if subscription and subscription["status"] in ("incomplete", "past_due", "unpaid"):
            fields = fields | {"status": "active"}
        if fields and (id := subscription_of(invoice)):
            self.subscriptions.update_subscription(id, **fields)

    def _counts_for_status(self, invoice: Json) -> bool:
        return invoice["status"] != "void" and invoice["id"] not in self.pending_updates.pending

    def newest_invoice(self, subscription: Json) -> Json | None:
        """The invoice that decides a subscription's status."""
        invoices = reversed(self.records.invoices.naming(subscription["id"]))
        return next(filter(self._counts_for_status, invoices), None)

    def _decided_by(self, invoice: Json) -> Json | None:
        """The subscription whose status this invoice decides, if there is one."""
        subscription = self.records.subscriptions.get(subscription_of(invoice) or "")
        decides = subscription and self.newest_invoice(subscription) is invoice
        return subscription if decides else None

    def _follow_newest_invoice(self, subscription: Json) -> None:
        if subscription["status"] not in _FOLLOW_INVOICES:
            return
        invoice = self.newest_invoice(subscription)
        if not invoice or invoice["status"] in ("paid", "uncollectible"):
            self.set_status(subscription, "active")
        elif invoice["id"] in self._given_up:
            self.set_status(subscription, self.records.after_retries)
        elif invoice["status"] == "open":
            self.set_status(subscription, "past_due" if self._is_late(invoice) else "active")

    def _is_late(self, invoice: Json) -> bool:
        if invoice["collection_method"] == "send_invoice":
            return bool(invoice["due_date"] <= self.records.now(invoice["customer"]))
        intent = self.records.payment_intents[self.payments.intent_of(invoice["id"])]
        return bool(invoice["attempt_count"] or intent["status"] != "processing")

    def set_status(self, subscription: Json, status: str) -> None:
        if status == "canceled":
            self.subscriptions.cancel_subscription(subscription["id"], "payment_failed")
        elif status != subscription["status"]:
            self.subscriptions.update_subscription(subscription["id"], status=status)

    def charge(self, stored: Json, fields: Json, invoice: Json, outcome: Outcome | None) -> None:
        """Open a draft, give the subscription these fields, and collect as it is set to."""
        after = stored | fields
        method = self.payment_methods.default_method(stored["customer"], stored | fields)
        pause = (after["pause_collection"] or {}).get("behavior")
        if after["status"] == "unpaid":
            pause, invoice["auto_advance"] = "keep_as_draft", False
        if self.records.draft_seconds and not (pause or outcome):
            pause = "keep_as_draft"
            invoice["automatically_finalizes_at"] = invoice["created"] + self.records.draft_seconds
        outcome = outcome or self.payment_methods.outcome_of(method, stored["customer"])
        charged = not pause and after["collection_method"] == "charge_automatically"
        if pause != "keep_as_draft":
            self.invoices.finalize(invoice)
        if charged and invoice["amount_due"] and outcome in UNPAID:
            fields = fields | {"status": "past_due"}
        billed = {
            "latest_invoice": invoice["id"],
            "discounts": self.invoicing.left_after(after, invoice),
        }
        self.subscriptions.update_subscription(stored["id"], **fields | billed)
        if charged or not (pause or invoice["amount_due"]):
            self.invoices.collect(invoice, outcome, method=method)
        elif pause == "void":
            self.void_invoice(invoice["id"])
        elif pause == "mark_uncollectible":
            self.mark_uncollectible(invoice["id"])
