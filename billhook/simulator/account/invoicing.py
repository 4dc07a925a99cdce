"""A subscription's invoices: what goes on the first, on each renewal and on the last."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from billhook.simulator.account import objects, periods
from billhook.simulator.account.cards import Outcome
from billhook.simulator.account.coupons import Coupons
from billhook.simulator.account.invoices import Invoices, subscription_of
from billhook.simulator.account.payment_methods import PaymentMethods
from billhook.simulator.account.periods import DAY
from billhook.simulator.account.prorations import Prorations
from billhook.simulator.account.records import Records
from billhook.simulator.account.subscriptions import Start, Subscriptions
from billhook.simulator.events import Json


@dataclass
class Invoicing:
    records: Records
    coupons: Coupons
    payment_methods: PaymentMethods
    invoices: Invoices
    subscriptions: Subscriptions
    prorations: Prorations

    def send_first_invoice(
        self, id: str, outcome: Outcome | None = "paid", start: Start | None = None
    ) -> str:
        """Bill the first period of a subscription from `create_subscription`, and collect it.

        Without an outcome, nothing is charged yet.
        """
        subscription = self.records.subscriptions[id]
        invoice = self.bill_first(subscription, start or Start())
        self.invoices.finalize(invoice)
        if not invoice["amount_due"]:
            self.invoices.collect(invoice, "paid")
        elif outcome and invoice["collection_method"] == "charge_automatically":
            self.invoices.collect(
                invoice, outcome, last=True, method=self.subscriptions.method_for(invoice)
            )
        return str(invoice["id"])

    def bill_first(self, subscription: Json, start: Start) -> Json:
        anchor, item = subscription["billing_cycle_anchor"], subscription["items"]["data"][0]
        begins = subscription["start_date" if start.prorate else "created"]
        share: Fraction | int = 1
        if subscription["status"] == "trialing" or not (start.prorate or anchor == begins):
            share = 0
        elif not anchor == begins == subscription["created"] or subscription["cancel_at"]:
            every = item["price"]["recurring"]
            share = periods.share(anchor, every, begins, item["current_period_end"])
        billed = subscription
        if share and begins < item["current_period_start"]:
            backdated = [
                i | {"current_period_start": begins} for i in subscription["items"]["data"]
            ]
            billed = subscription | {"items": {"data": backdated}}
        pending = () if start.prepaid else None
        invoice = self.bill(billed, "subscription_create", share, start.add_ons, pending=pending)
        left = self.left_after(subscription, invoice)
        subscription.update(latest_invoice=invoice["id"], discounts=left)
        return invoice

    def bill_last(self, stored: Json, reason: str) -> None:
        if any(map(subscription_of, self.invoices.pending_items(stored["customer"], stored["id"]))):
            invoice = self.bill(stored, reason, share=None)
            stored["latest_invoice"] = invoice["id"]
            self.invoices.finalize(invoice)
            if stored["collection_method"] == "charge_automatically" or not invoice["amount_due"]:
                method = self.subscriptions.method_for(invoice)
                outcome = self.payment_methods.outcome_of(method, stored["customer"])
                self.invoices.collect(invoice, outcome, last=True, method=method)

    def bill(
        self,
        subscription: Json,
        reason: str,
        share: Fraction | int | None = 1,
        add_ons: Sequence[Json] = (),
        *,
        pending: Sequence[Json] | None = None,
    ) -> Json:
        """Draft an invoice for a share of the period, unless that is None, and for invoice items.

        Those are the given `pending` ones, or else all that wait.
        """
        customer, items = subscription["customer"], subscription["items"]["data"]
        begins, ends = items[0]["current_period_start"], items[0]["current_period_end"]
        if share == 1 and ends == subscription["cancel_at"] and reason != "subscription_create":
            anchor = subscription["billing_cycle_anchor"]
            share = periods.share(anchor, items[0]["price"]["recurring"], begins, ends)
        inherited = ("automatic_tax", "collection_method", "default_tax_rates", "test_clock")
        invoice = self.invoices.new_invoice(
            customer, subscription["currency"], {name: subscription[name] for name in inherited}
        )
        invoice.update(
            billing_reason=reason,
            discounts=self.coupons.running_at(
                subscription["discounts"], max(begins, invoice["created"])
            ),
            parent=objects.invoice_parent(subscription),
        )
        if subscription["days_until_due"] is not None:
            invoice["due_date"] = invoice["created"] + subscription["days_until_due"] * DAY
        if pending is None:
            pending = self.invoices.pending_items(customer, subscription["id"])
        self.invoices.add_invoice_items(invoice, pending)
        if share is not None:
            self.invoices.add_items(invoice, items, share)
        self.invoices.add_items(invoice, add_ons)
        self.invoices.draft(invoice)
        if share is not None:
            self.prorations.note_billed(subscription, invoice)
        return invoice

    def left_after(self, subscription: Json, invoice: Json) -> list[str]:
        """The discounts that outlast an invoice. A `once` one stays until it is used."""
        used = {each["discount"] for each in invoice["total_discount_amounts"] if each["amount"]}
        held = [id for id in subscription["discounts"] if id in invoice["discounts"]]
        coupons = zip(held, self.coupons.coupons_of(held), strict=True)
        return [id for id, coupon in coupons if coupon["duration"] != "once" or id not in used]
