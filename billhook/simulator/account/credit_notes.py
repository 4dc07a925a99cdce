"""Credit notes, which lower what an open invoice asks for, or give back part of a paid one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from billhook.simulator.account import objects
from billhook.simulator.account.dunning import Dunning
from billhook.simulator.account.invoices import Invoices
from billhook.simulator.account.payments import Payments
from billhook.simulator.account.records import Impossible, Records
from billhook.simulator.events import Json


@dataclass
class CreditNotes:
    records: Records
    payments: Payments
    invoices: Invoices
    dunning: Dunning

    def create_credit_note(
        self,
        /,
        invoice: str,
        amount: int,
        *,
        refund: int = 0,
        credit: int = 0,
        out_of_band: int = 0,
        lines: Sequence[Json] = (),
        **fields: Any,
    ) -> str:
        """Credit an invoice. What was paid already is split among three ways to give it back."""
        stored = self.invoices.invoice_that_is(invoice, "open", "paid", "uncollectible")
        credited = (
            stored["pre_payment_credit_notes_amount"] + stored["post_payment_credit_notes_amount"]
        )
        if not 0 < amount <= (left := stored["total"] - credited):
            raise Impossible(f"Cannot credit {amount}: {left} of {invoice} is not credited.")
        before = min(amount, stored["amount_remaining"])
        if refund + credit + out_of_band != (after := amount - before):
            raise Impossible(
                "The sum of refund_amount, credit_amount and out_of_band_amount must be"
                f" {after}, the part of the credit note that was already paid."
            )
        refunds = [self.payments.refund(invoice, refund)] if refund else []
        id, now = self.records.world.new_id("cn"), self.records.now(stored["customer"])
        position = len(self.records.credit_notes.naming(invoice)) + 1
        note = objects.common(self.records.world, "credit_note", id, now) | {
            "amount": amount,
            "currency": stored["currency"],
            "customer": stored["customer"],
            "customer_balance_transaction": self.records.world.new_id("cbtxn") if credit else None,
            "invoice": invoice,
            "lines": objects.listing(f"/v1/credit_notes/{id}/lines", lines),
            "memo": None,
            "number": f"{stored['number']}-CN-{position:02}",
            "out_of_band_amount": out_of_band or None,
            "post_payment_amount": after,
            "pre_payment_amount": before,
            "reason": None,
            "refunds": [{"amount_refunded": refund, "refund": each} for each in refunds],
            "status": "issued",
            "total": amount,
            "type": "mixed" if before and after else "pre_payment" if before else "post_payment",
            "voided_at": None,
            **fields,
        }
        self.records.credit_notes.put(note)
        self.invoices.move_balance(stored, -credit)
        self._credit(stored, before, after)
        self.records.emit("credit_note.created", note)
        if before and not stored["amount_remaining"]:
            self.dunning.pay_out_of_band(invoice)
        return id

    def void_credit_note(self, id: str) -> str:
        """Take a credit note back, which is possible while its invoice is open."""
        note = self.records.credit_notes[id]
        if note["status"] == "void":
            raise Impossible(f"The credit note {id} is already void.")
        self._credit(self.invoices.invoice_that_is(note["invoice"], "open"), -note["amount"], 0)
        note.update(status="void", voided_at=self.records.now(note["customer"]))
        self.records.emit("credit_note.voided", note)
        return id

    def _credit(self, invoice: Json, before: int, after: int) -> None:
        moves = {
            "amount_due": -before,
            "amount_remaining": -before,
            "post_payment_credit_notes_amount": after,
            "pre_payment_credit_notes_amount": before,
        }
        self.records.edit(invoice, {name: invoice[name] + by for name, by in moves.items()})
        for payment in self.records.invoice_payments.naming(invoice["id"]):
            if payment["status"] == "open" and (due := invoice["amount_remaining"]):
                payment["amount_requested"] = due
                self.records.payment_intents[payment["payment"]["payment_intent"]]["amount"] = due
