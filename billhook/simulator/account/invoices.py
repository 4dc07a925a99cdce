"""Invoices, from draft to paid, void or uncollectible, and the items that wait for one."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from billhook.simulator.account import amounts, objects
from billhook.simulator.account.cards import Outcome
from billhook.simulator.account.catalog import Catalog
from billhook.simulator.account.coupons import Coupons
from billhook.simulator.account.objects import Metadata
from billhook.simulator.account.payments import Payments
from billhook.simulator.account.periods import DAY, HOUR
from billhook.simulator.account.records import Impossible, Records
from billhook.simulator.account.tax_rates import TaxRates
from billhook.simulator.events import Json

DAYS_UNTIL_DUE = 30
RETRY_AFTER = 3 * DAY
AUTO_ADVANCE_AFTER = HOUR
HOSTED = "https://invoice.stripe.com/i/"
"""How a hosted page's link begins, until it is read from a server that can show the page."""


@dataclass
class Invoices:
    records: Records
    catalog: Catalog
    tax_rates: TaxRates
    coupons: Coupons
    payments: Payments

    def create_invoice(
        self,
        customer: str,
        *,
        items: Sequence[tuple[str, int, int]] = (("consulting", 1, 50_000),),
        metadata: Metadata = None,
        draft: bool = False,
    ) -> str:
        """A one-off invoice, sent by e-mail unless it is left a draft."""
        lines = self.catalog.one_time_lines(items)
        fields = {"collection_method": "send_invoice", "metadata": dict(metadata or {})}
        invoice = self.new_invoice(customer, lines[0]["currency"], fields)
        self.add_items(invoice, lines)
        self.draft(invoice)
        if not draft:
            self.finalize(invoice)
        return str(invoice["id"])

    def draft_invoice(
        self, /, customer: str, currency: str, items: list[Json], offers: list[Json], **fields: Any
    ) -> str:
        """A one-off draft with these invoice items."""
        invoice = self.new_invoice(customer, currency, fields)
        invoice["discounts"] = self.coupons.redeem(offers, customer, invoice=invoice["id"])
        if invoice["auto_advance"] and not invoice["automatically_finalizes_at"]:
            invoice["automatically_finalizes_at"] = invoice["created"] + AUTO_ADVANCE_AFTER
        self.add_invoice_items(invoice, items)
        self.draft(invoice)
        return str(invoice["id"])

    def create_invoice_item(
        self,
        /,
        customer: str,
        amount: int,
        currency: str,
        invoice: str | None = None,
        **fields: Any,
    ) -> str:
        """A charge or credit for this draft, or else for the customer's next invoice."""
        now = self.records.now(customer)
        item = {
            "id": self.records.world.new_id("ii"),
            "object": "invoiceitem",
            "amount": amount,
            "currency": currency,
            "customer": customer,
            "date": now,
            "description": None,
            "discountable": amount >= 0,
            "invoice": None,
            "livemode": self.records.world.livemode,
            "metadata": {},
            "parent": None,
            "period": {"start": now, "end": now},
            "pricing": None,
            "proration": False,
            "quantity": 1,
            "tax_rates": [],
            "test_clock": self.records.test_clock_of(customer),
            **fields,
        }
        id = self.records.invoice_items.put(item)
        if invoice:
            self.add_invoice_items(self.records.invoices[invoice], [item])
            self.add_up(self.records.invoices[invoice])
        self.records.emit_routine("invoiceitem.created", item)
        return id

    def delete_invoice_item(self, id: str) -> None:
        item = self.records.invoice_items[id]
        if item["invoice"]:
            invoice = self.invoice_that_is(item["invoice"], "draft")
            lines = invoice["lines"]["data"]
            lines[:] = [line for line in lines if _invoice_item_of(line) != id]
            self.add_up(invoice)
        self.records.emit_routine("invoiceitem.deleted", self.records.invoice_items.pop(id))

    def pending_items(self, customer: str, subscription: str | None = None) -> list[Json]:
        """The invoice items that wait for an invoice, less those of other subscriptions."""
        return [
            item
            for item in self.records.invoice_items.naming(customer)
            if not item["invoice"] and subscription_of(item) in (None, subscription)
        ]

    def hosted_invoice(self, page: str) -> Json | None:
        """The invoice whose hosted link ends like this."""
        link = HOSTED + page
        return next(
            (i for i in self.records.invoices.values() if i["hosted_invoice_url"] == link), None
        )

    def invoice_that_is(self, id: str, *statuses: str) -> Json:
        """The invoice, which must have one of these statuses."""
        invoice = self.records.invoices[id]
        if invoice["status"] not in statuses:
            wanted = " or ".join(statuses)
            raise Impossible(f"The invoice {id} is {invoice['status']}, and must be {wanted}.")
        return invoice

    def edit_invoice(self, id: str, fields: Json) -> None:
        """Set an invoice's fields. A draft is added up again, and `auto_advance` is followed."""
        stored = self.records.invoices[id]
        after = copy.deepcopy(stored) | fields
        is_draft = stored["status"] == "draft"
        soon = self.records.now(stored["customer"]) + AUTO_ADVANCE_AFTER
        if is_draft:
            self.add_up(after)
        if fields.get("auto_advance") is False:
            after.update(automatically_finalizes_at=None, next_payment_attempt=None)
        elif fields.get("auto_advance") and is_draft:
            after["automatically_finalizes_at"] = after["automatically_finalizes_at"] or soon
        elif fields.get("auto_advance") and stored["status"] == "open" and not stored["due_date"]:
            after["next_payment_attempt"] = after["next_payment_attempt"] or soon
        self.records.edit(stored, after)

    def delete_invoice(self, id: str) -> None:
        if self.invoice_that_is(id, "draft")["parent"]:
            raise Impossible("A subscription's invoice cannot be deleted.")
        for item in self.records.invoice_items.naming(id):
            del self.records.invoice_items[item["id"]]
        self.records.emit_routine("invoice.deleted", self.records.invoices.pop(id))

    def finalize_invoice(self, invoice: str) -> str:
        """Open a draft. One with nothing to pay is paid at once."""
        stored = self.records.invoices[invoice]
        self.finalize(stored)
        if not stored["amount_due"]:
            self.collect(stored, "paid")
        elif stored["auto_advance"] and stored["collection_method"] == "charge_automatically":
            stored["next_payment_attempt"] = (
                self.records.now(stored["customer"]) + AUTO_ADVANCE_AFTER
            )
        return invoice

    def send_invoice(self, id: str) -> str:
        """E-mail an invoice, which opens a draft."""
        invoice = self.invoice_that_is(id, "draft", "open", "paid")
        if invoice["collection_method"] != "send_invoice":
            raise Impossible("Only an invoice whose collection_method is send_invoice can be sent.")
        sent_on_opening = invoice["status"] == "draft" and invoice["auto_advance"]
        if invoice["status"] == "draft":
            self.finalize_invoice(id)
        if not sent_on_opening:
            self.records.emit("invoice.sent", invoice)
        return id

    def void(self, invoice: str) -> str:
        stored = self._unpaid(invoice)
        self.cancel_payments(stored)
        if stored["ending_balance"] is not None:
            self.move_balance(stored, stored["starting_balance"] - stored["ending_balance"])
        self._close(stored, "void", "voided")
        return invoice

    def write_off(self, invoice: str) -> str:
        """Write an invoice off. It can still be paid or voided."""
        self._close(self._unpaid(invoice), "uncollectible", "marked_uncollectible")
        return invoice

    def add_up(self, invoice: Json) -> None:
        """Work out a draft's discounts, taxes and totals from its lines."""
        lines, discounts = invoice["lines"]["data"], invoice["discounts"]
        rows = [self._row_of(invoice, line) for line in lines]
        amounts.take_off(self.coupons.coupons_of(discounts), rows)
        for line, row in zip(lines, rows, strict=True):
            line["discount_amounts"] = _discount_amounts(discounts, [row])
            line["taxes"] = row.taxes()
        total, taxes = sum(row.total for row in rows), amounts.total_taxes(rows)
        balance = self.records.customers[invoice["customer"]].get("balance", 0)
        invoice.update(
            amount_due=max(total + balance, 0),
            amount_remaining=max(total + balance, 0),
            starting_balance=balance,
            subtotal=sum(row.amount for row in rows),
            total=total,
            total_discount_amounts=_discount_amounts(discounts, rows),
            total_excluding_tax=total - sum(tax["amount"] for tax in taxes),
            total_taxes=taxes,
        )

    def _unpaid(self, id: str) -> Json:
        if self.records.invoices[id]["status"] == "paid":
            raise Impossible(f"The invoice {id} is paid, so it cannot be voided or written off.")
        return self.records.invoices[id]

    def _row_of(self, invoice: Json, line: Json) -> amounts.Row:
        sold = line["pricing"]["price_details"] if line["pricing"] else {}
        rates = self.tax_rates.rates_for(
            invoice, self.records.line_rates.get(line["id"], ()), sold.get("price")
        )
        return amounts.Row(line["amount"], sold.get("product"), rates, line["discountable"])

    def new_invoice(self, customer: str, currency: str, fields: Json) -> Json:
        payer = self.records.customers[customer]
        return (
            objects.invoice(self.records.world, self.records.now(customer), payer, currency)
            | fields
        )

    def add_items(self, invoice: Json, items: Iterable[Json], share: Fraction | int = 1) -> None:
        """Bill a share of a period of a subscription's items, or a session's line items."""
        for item in items:
            unit = self.catalog.unit_amount(item["price"], invoice["currency"])
            whole = unit * (item.get("quantity") or 0)
            amount = whole if share == 1 else amounts.rounded(Fraction(whole * share))
            line = objects.invoice_line(self.records.world, invoice, item, unit, amount)
            if share not in (0, 1):
                line["parent"]["subscription_item_details"]["proration"] = True
            self._add_line(invoice, line, item)

    def add_invoice_items(self, invoice: Json, items: Iterable[Json]) -> None:
        for item in items:
            if item["currency"] == invoice["currency"]:
                item["invoice"] = invoice["id"]
                self.records.invoice_items.put(item)
                self._add_line(
                    invoice, objects.invoice_item_line(self.records.world, invoice, item), item
                )

    def _add_line(self, invoice: Json, line: Json, item: Json) -> None:
        invoice["lines"]["data"].append(line)
        if rates := item.get("tax_rates") or self.records.line_rates.get(item["id"]):
            self.records.line_rates[line["id"]] = rates

    def draft(self, invoice: Json) -> None:
        self.add_up(invoice)
        self.records.invoices.put(invoice)
        self.records.emit_routine("invoice.created", invoice)

    def finalize(self, invoice: Json, intent: Json | None = None) -> None:
        """Open an invoice, to be paid through `intent` or else a new one."""
        world, customer = self.records.world, invoice["customer"]
        now, page = self.records.now(customer), world.new_id(world.mode, 40)
        self._use_balance(invoice, paid=intent["amount"] if intent else None)
        invoice.update(
            status="open",
            automatically_finalizes_at=None,
            number=invoice["number"] or f"{invoice['id'][-8:].upper()}-0001",
            hosted_invoice_url=HOSTED + page,
            invoice_pdf=f"https://pay.stripe.com/invoice/{page}/pdf",
        )
        invoice["status_transitions"]["finalized_at"] = now
        if due := invoice["amount_due"]:
            intent = intent or self.payments.new_intent(due, invoice["currency"], customer)
            self.records.invoice_payments.put(
                objects.invoice_payment(world, now, invoice, intent["id"])
            )
        if invoice["collection_method"] == "send_invoice":
            invoice["due_date"] = invoice["due_date"] or now + DAYS_UNTIL_DUE * DAY
            self.records.emit("invoice.finalized", invoice)
            if invoice["auto_advance"]:
                self.records.emit("invoice.sent", invoice)
        else:
            self.records.emit_routine("invoice.finalized", invoice)

    def _use_balance(self, invoice: Json, paid: int | None) -> None:
        """Set the customer's balance against an invoice, unless it was `paid` in full before."""
        total = invoice["total"]
        balance = self.records.customers[invoice["customer"]].get("balance", 0)
        used = 0 if paid == total else balance
        due, left = max(total + used, 0), min(total + used, 0)
        invoice.update(amount_due=due, amount_remaining=due)
        invoice.update(starting_balance=used, ending_balance=left)
        self.move_balance(invoice, left - used)

    def move_balance(self, sale: Json, by: int) -> None:
        if by and "balance" in (customer := self.records.customers[sale["customer"]]):
            self.records.change("customer.updated", customer, balance=customer["balance"] + by)

    def collect(
        self, invoice: Json, outcome: Outcome, *, last: bool = False, method: str | None = None
    ) -> None:
        """Try to collect an invoice. After the `last` attempt Stripe plans no other."""
        made = self.records.invoice_payments.naming(invoice["id"])
        payments = [each for each in made if each["status"] != "canceled"]
        for payment in payments:
            intent = self.records.payment_intents[payment["payment"]["payment_intent"]]
            # Checkout pays before it makes the invoice.
            if outcome != "no_card" and intent["status"] not in ("succeeded", outcome):
                intent["payment_method"] = method or intent["payment_method"]
                self.payments.attempt(intent, outcome)
        if outcome == "paid" or not invoice["amount_due"]:
            invoice["attempt_count"] += bool(invoice["amount_due"] and payments)
            self._mark_paid(invoice, payments)
        elif outcome in ("declined", "no_card"):
            invoice["attempt_count"] += 1
            retry_at = self.records.now(invoice["customer"]) + RETRY_AFTER
            invoice["next_payment_attempt"] = None if last else retry_at
            self.records.emit("invoice.payment_failed", invoice)
        else:
            invoice["next_payment_attempt"] = None
            if outcome == "action_required":
                self.records.emit("invoice.payment_failed", invoice)
                self.records.emit("invoice.payment_action_required", invoice)

    def cancel_payments(self, invoice: Json) -> None:
        for payment in self.records.invoice_payments.naming(invoice["id"]):
            payment["status"] = "canceled"
            payment["status_transitions"]["canceled_at"] = self.records.now(invoice["customer"])
            intent = self.records.payment_intents[payment["payment"]["payment_intent"]]
            self.payments.cancel(intent, "void_invoice")
            self.records.emit_routine("payment_intent.canceled", intent)

    def _mark_paid(self, invoice: Json, payments: list[Json]) -> None:
        for payment in payments:
            payment.update(status="paid", amount_paid=payment["amount_requested"])
            payment["status_transitions"]["paid_at"] = self.records.now(invoice["customer"])
            self.records.emit_routine("invoice_payment.paid", payment)
        invoice.update(amount_paid=invoice["amount_due"], amount_remaining=0)
        self._close(invoice, "paid", "paid")
        if payments or not invoice["amount_due"]:  # Not for one that is paid out of band.
            self.records.emit_routine("invoice.payment_succeeded", invoice)

    def _close(self, invoice: Json, status: str, verb: str) -> None:
        invoice.update(status=status, next_payment_attempt=None)
        invoice["status_transitions"][f"{verb}_at"] = self.records.now(invoice["customer"])
        self.records.emit(f"invoice.{verb}", invoice)


def subscription_of(billed: Json) -> str | None:
    """The id of the subscription to which an invoice or an invoice item belongs."""
    parent = billed["parent"]
    return parent["subscription_details"]["subscription"] if parent else None


def _invoice_item_of(line: Json) -> str | None:
    parent = line["parent"]
    return parent[parent["type"]].get("invoice_item") if parent else None


def _discount_amounts(discounts: list[str], rows: list[amounts.Row]) -> list[Json]:
    return [
        {"amount": sum(row.discounts[position] for row in rows), "discount": id}
        for position, id in enumerate(discounts)
    ]
