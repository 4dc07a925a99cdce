"""PaymentIntents and their charges, and the refunds and disputes that follow.

A `sale` is the id of a Checkout session, an invoice or a PaymentIntent.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from billhook.simulator.account import objects
from billhook.simulator.account.cards import UNPAID, Card, Debit, Outcome
from billhook.simulator.account.objects import Metadata
from billhook.simulator.account.payment_methods import PaymentMethods
from billhook.simulator.account.records import Impossible, Records
from billhook.simulator.events import Json

# The intent's status and event, and the status of the charge if one is made.
_OUTCOMES: dict[Outcome, tuple[str, str, str | None]] = {
    "paid": ("succeeded", "succeeded", "succeeded"),
    "declined": ("requires_payment_method", "payment_failed", "failed"),
    "processing": ("processing", "processing", "pending"),
    "action_required": ("requires_action", "requires_action", None),
    "authorized": ("requires_capture", "amount_capturable_updated", "succeeded"),
}
_CLOSED = ("won", "lost", "warning_closed")


@dataclass
class Payments:
    records: Records
    payment_methods: PaymentMethods
    debits: dict[str, tuple[int, bool]] = field(default_factory=dict)
    """For each intent that awaits a test bank, when that answers and whether it pays."""

    def create_payment_intent(
        self,
        amount: int = 2500,
        *,
        customer: str | None = None,
        metadata: Metadata = None,
        outcome: Outcome = "paid",
        created: int | None = None,
    ) -> str:
        """A payment made without Checkout or an invoice."""
        with self.records.dated(created):
            intent = self.new_intent(amount, "usd", customer, metadata)
            self.attempt(intent, outcome, routine=False)
        return str(intent["id"])

    def open_intent(
        self, /, amount: int, currency: str, customer: str | None, **fields: Any
    ) -> str:
        """A PaymentIntent that is not confirmed yet."""
        return str(self.new_intent(amount, currency, customer, **fields)["id"])

    def confirm_intent(self, id: str, method: str, outcome: Outcome | None = None) -> Outcome:
        """Charge a payment method. An `outcome` overrides what that would do."""
        intent = self.records.payment_intents[id]
        outcome = outcome or self.payment_methods.outcome_of(method, intent["customer"])
        if outcome == "paid" and intent["capture_method"] == "manual":
            outcome = "authorized"
        intent["payment_method"] = method
        self.attempt(intent, outcome, routine=False)
        if intent.get("setup_future_usage") and intent["customer"] and outcome not in UNPAID:
            self.payment_methods.attach(method, intent["customer"])
        return outcome

    def settle_intent(self, intent: str, outcome: Outcome) -> str:
        """A payment without Checkout or an invoice is tried again, or its bank answers."""
        self.attempt(self.records.payment_intents[intent], outcome, routine=False)
        return intent

    def capture_intent(self, sale: str, amount: int | None = None) -> str:
        """Collect an authorised payment, or a part of it."""
        intent = self.intent(sale, "requires_capture")
        if amount and amount > intent["amount"]:
            raise Impossible(f"Cannot capture {amount}: {intent['amount']} is authorised.")
        self.attempt(intent, "paid", routine=False, amount=amount)
        return sale

    def cancel_intent(self, sale: str, reason: str | None = "automatic") -> str:
        """Give up a payment. The default reason is that of an authorisation that expires."""
        intent = self.records.payment_intents[self.intent_of(sale)]
        self.cancel(intent, reason)
        self.records.emit("payment_intent.canceled", intent)
        return sale

    def intent_of(self, sale: str) -> str:
        """The id of the PaymentIntent by which a sale is paid."""
        if session := self.records.sessions.get(sale):
            sale = session["payment_intent"] or session["invoice"] or sale
        if sale in self.records.invoices and (
            payments := self.records.invoice_payments.naming(sale)
        ):
            sale = payments[-1]["payment"]["payment_intent"]
        if sale not in self.records.payment_intents:
            raise Impossible(f"{sale} has no payment.")
        return sale

    def refund(
        self,
        sale: str,
        amount: int | None = None,
        *,
        status: str = "succeeded",
        reason: str | None = None,
        metadata: Metadata = None,
    ) -> str:
        """Refund a sale, by default all that is left of it, and return the refund's id."""
        charge = self._charge_of(sale)
        left = charge["amount_captured"] - charge["amount_refunded"]
        amount = left if amount is None else amount
        if not 0 < amount <= left:
            raise Impossible(f"Cannot refund {amount}: {left} of {charge['id']} is not refunded.")
        refund = objects.refund(
            self.records.world, self.records.now(charge["customer"]), charge, amount, status
        )
        refund.update(reason=reason, metadata=dict(metadata or {}))
        id = self.records.refunds.put(refund)
        self._total_refunds(charge)
        self.records.emit("refund.created", refund)
        self.records.emit("charge.refunded", charge)
        return id

    def update_refund(self, id: str, status: str) -> str:
        """A refund succeeds, fails or is canceled. Even one that has succeeded can fail."""
        refund = self.records.refunds[id]
        failure = {"failure_reason": "expired_or_canceled_card"} if status == "failed" else {}
        self.records.change("refund.updated", refund, status=status, **failure)
        self._total_refunds(self.records.charges[refund["charge"]])
        if failure:
            self.records.emit("refund.failed", refund)
        return id

    def dispute(
        self,
        sale: str,
        amount: int | None = None,
        *,
        status: str = "needs_response",
        reason: str = "fraudulent",
    ) -> str:
        """The buyer's bank disputes a sale. Returns the dispute's id."""
        charge = self._charge_of(sale)
        charge["disputed"] = True
        at, amount = self.records.now(charge["customer"]), amount or charge["amount_captured"]
        dispute = objects.dispute(self.records.world, at, charge, amount, status) | {
            "reason": reason
        }
        self.records.emit("charge.dispute.created", dispute)
        if _withholds(status):
            self.records.emit("charge.dispute.funds_withdrawn", dispute)
        if status in _CLOSED:
            self.records.emit("charge.dispute.closed", dispute)
        return self.records.disputes.put(dispute)

    def update_dispute(self, id: str, status: str, *, events: Sequence[str] | None = None) -> str:
        """Move a dispute on. `events`, such as `["updated"]`, replace the usual ones."""
        dispute = self.records.disputes[id]
        before, dispute["status"] = dispute["status"], status
        dispute["is_charge_refundable"] = status.startswith("warning_")
        if events is None:
            events = ["closed" if status in _CLOSED else "updated"]
            if _withholds(before) != _withholds(status):
                events.append("funds_withdrawn" if _withholds(status) else "funds_reinstated")
        for verb in events:
            previous = {"status": before} if verb == "updated" else None
            self.records.emit(f"charge.dispute.{verb}", dispute, previous)
        return id

    def new_intent(
        self,
        amount: int,
        currency: str,
        customer: str | None,
        metadata: Metadata = None,
        **fields: Any,
    ) -> Json:
        payer = self.records.customers[customer] if customer else None
        intent = objects.payment_intent(
            self.records.world, self.records.now(customer), amount, payer
        )
        intent.update(fields, currency=currency, metadata=dict(metadata or {}))
        self.records.payment_intents.put(intent)
        self.records.emit_routine("payment_intent.created", intent)
        return intent

    def attempt(
        self, intent: Json, outcome: Outcome, *, routine: bool = True, amount: int | None = None
    ) -> None:
        """Try to collect a payment. It is routine if a session or an invoice tells of it too."""
        status, verb, charge_status = _OUTCOMES[outcome]
        method = intent["payment_method"]
        received = (amount or intent["amount"]) if outcome == "paid" else 0
        if charge_status:
            self._record_charge(intent, charge_status, received)
        if outcome == "authorized":
            intent["capture_method"] = "manual"
        intent.update(
            status=status,
            amount_capturable=intent["amount"] if outcome == "authorized" else 0,
            amount_received=received,
            last_payment_error=self.payment_methods.refusal_of(method)
            if outcome == "declined"
            else None,
        )
        if self.records.world.every_event or not routine or outcome == "authorized":
            self.records.emit(f"payment_intent.{verb}", intent)
        self.debits.pop(intent["id"], None)
        match self.payment_methods.behind.get(method):
            case Debit(paid, seconds) if outcome == "processing":
                self.debits[intent["id"]] = self.records.now(intent["customer"]) + seconds, paid
            case Card(dispute=(opens_as, reason)) if outcome == "paid":
                self.dispute(intent["id"], status=opens_as, reason=reason)

    def _record_charge(self, intent: Json, status: str, received: int) -> None:
        if intent["status"] not in ("processing", "requires_capture"):
            made = objects.charge(self.records.world, self.records.now(intent["customer"]), intent)
            intent["latest_charge"] = self.records.charges.put(made)
        charge = self.records.charges[intent["latest_charge"]]
        verb = "captured" if charge["paid"] else status
        charge.update(status=status, paid=status == "succeeded")
        charge.update(captured=received > 0, amount_captured=received)
        self.records.emit_routine(f"charge.{verb}", charge)

    def cancel(self, intent: Json, reason: str | None) -> None:
        self.debits.pop(intent["id"], None)
        intent.update(status="canceled", cancellation_reason=reason, amount_capturable=0)
        intent.update(canceled_at=self.records.now(intent["customer"]), last_payment_error=None)

    def intent(self, sale: str, status: str) -> Json:
        intent = self.records.payment_intents[self.intent_of(sale)]
        if intent["status"] != status:
            raise Impossible(f"{intent['id']} has the status {intent['status']}, not {status}.")
        return intent

    def _charge_of(self, sale: str) -> Json:
        return self.records.charges[self.intent(sale, "succeeded")["latest_charge"]]

    def _total_refunds(self, charge: Json) -> None:
        """A charge counts its pending refunds too, and forgets those that fail."""
        refunds = self.records.refunds.naming(charge["id"])
        total = sum(r["amount"] for r in refunds if r["status"] not in ("failed", "canceled"))
        charge.update(amount_refunded=total, refunded=total == charge["amount_captured"])


def _withholds(status: str) -> bool:
    """Whether the seller is without the money while a dispute has this status."""
    return not status.startswith("warning_") and status not in ("won", "prevented")
