"""Subscriptions, orders, invoices, refunds and disputes with plausible contents.

Each has an id of its own, and belongs to the user `u_42` and the customer `cus_sample`.
"""

import itertools
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from msgspec.structs import replace

from billhook.formats.rows import InvoiceRow, OrderRow, recast
from billhook.models import (
    Dispute,
    DisputeOutcome,
    Invoice,
    InvoiceLine,
    Item,
    LineItem,
    Order,
    Refund,
    Subscription,
)
from billhook.rules import sales

NOW = datetime(2026, 1, 1, tzinfo=UTC)
CUSTOMER, USER = "cus_sample", "u_42"
_PERIOD_END = NOW + timedelta(days=31)
_INTENT = "pi_sample"
_OUTCOMES: dict[str, DisputeOutcome] = {
    "lost": "lost",
    "won": "won",
    "warning_closed": "won",
    "prevented": "won",
}
_numbers = itertools.count(1)

Sale = TypeVar("Sale", bound=Order | Invoice)


def sample_subscription(plan: str = "pro", *, quantity: int = 1, **fields: Any) -> Subscription:
    """Return an active monthly subscription to `quantity` seats of the lookup key `plan`.

    `fields` replace the sample's. Raises `TypeError` for one that a `Subscription` lacks.
    """
    item = Item(
        id=new_id("si"),
        price_id=f"price_{plan}",
        product_id=f"prod_{plan}",
        lookup_key=plan,
        quantity=quantity,
        unit_amount=2000,
        currency="usd",
        interval="month",
        interval_count=1,
        current_period_start=NOW,
        current_period_end=_PERIOD_END,
    )
    dates: dict[str, Any] = {"started_at": NOW, "billing_anchor": NOW}
    return replace(
        Subscription(status="active", items=(item,), **dates, **_common("sub")), **fields
    )


def sample_order(price: str = "book", **fields: Any) -> Order:
    """Return a paid order, of 25 dollars, for the price with the lookup key `price`.

    `fields` replace the sample's. `refunds` and `amount_refunded` follow from each other, as do
    `disputes` and `dispute_status`, and `amount_paid` from the status and total. Raises
    `TypeError` for a field that an `Order` lacks.
    """
    line = LineItem(
        price_id=f"price_{price}",
        product_id=f"prod_{price}",
        lookup_key=price,
        quantity=1,
        amount_total=2500,
    )
    order = Order(
        status="paid",
        currency="usd",
        amount_subtotal=2500,
        amount_total=2500,
        line_items=(line,),
        payment_intent_id=_INTENT,
        amount_tax=0,
        amount_discount=0,
        **_common("cs"),
    )
    order = _with_fields(order, fields)
    paid = order.amount_total if order.status == "paid" else 0
    return replace(order, amount_paid=fields.get("amount_paid", paid))


def sample_invoice(*, paid: bool = True, **fields: Any) -> Invoice:
    """Return a renewal's invoice of 20 dollars, which is `paid` or else open after one attempt.

    `fields` replace the sample's, as for `sample_order`. Raises `TypeError` for one that an
    `Invoice` lacks.
    """
    line = InvoiceLine(
        price_id="price_pro",
        product_id="prod_pro",
        quantity=1,
        amount=2000,
        period_start=NOW,
        period_end=_PERIOD_END,
    )
    invoice = Invoice(
        subscription_id="sub_sample",
        number="SAMPLE-0001",
        status="paid" if paid else "open",
        billing_reason="subscription_cycle",
        currency="usd",
        total=2000,
        amount_due=2000,
        amount_paid=2000 if paid else 0,
        amount_remaining=0 if paid else 2000,
        amount_tax=0,
        amount_discount=0,
        amount_credited=0,
        attempt_count=1,
        next_payment_attempt=None if paid else NOW + timedelta(days=3),
        paid_at=NOW if paid else None,
        hosted_invoice_url="https://invoice.example.com/sample",
        invoice_pdf="https://invoice.example.com/sample/pdf",
        lines=(line,),
        **_common("in"),
    )
    return _with_fields(invoice, fields)


def sample_refund(**fields: Any) -> Refund:
    """Return a refund that has succeeded, of all of `sample_order`.

    `fields` replace the sample's. Raises `TypeError` for one that a `Refund` lacks.
    """
    return replace(Refund(status="succeeded", **_against_a_payment("re")), **fields)


def sample_dispute(status: str = "needs_response", **fields: Any) -> Dispute:
    """Return a dispute over all of `sample_order`, whose `outcome` follows from Stripe's `status`.

    `fields` replace the sample's. Raises `TypeError` for one that a `Dispute` lacks.
    """
    outcome = _OUTCOMES.get(status, "open")
    dispute = Dispute(
        status=status, outcome=outcome, reason="fraudulent", **_against_a_payment("du")
    )
    return replace(dispute, **fields)


def new_id(prefix: str) -> str:
    """Return an id that no other sample has."""
    return f"{prefix}_sample{next(_numbers)}"


def with_entries(sale: Sale, *entries: Refund | Dispute) -> Sale:
    """Return the sale with these refunds and disputes, and with the totals that follow."""
    refunds = [each for each in entries if isinstance(each, Refund)]
    disputes = [each for each in entries if isinstance(each, Dispute)]
    row: Any = recast(sale, OrderRow if isinstance(sale, Order) else InvoiceRow)
    return recast(
        sales.with_refunds_and_disputes(row, row, sales.RefundsAndDisputes(refunds, disputes)),
        type(sale),
    )


def _with_fields(sale: Sale, fields: dict[str, Any]) -> Sale:
    sale = replace(sale, **fields)
    implied: list[Refund | Dispute] = []
    if sale.amount_refunded and not sale.refunds:
        implied.append(sample_refund(amount=sale.amount_refunded))
    if sale.dispute_status and not sale.disputes:
        is_open = sale.dispute_status == "open"
        implied.append(sample_dispute() if is_open else sample_dispute(sale.dispute_status))
    return with_entries(sale, *implied)


def _common(prefix: str) -> dict[str, Any]:
    return {
        "id": new_id(prefix),
        "customer_id": CUSTOMER,
        "user_id": USER,
        "created_at": NOW,
        "version": 1,
        "synced_at": NOW,
    }


def _against_a_payment(prefix: str) -> dict[str, Any]:
    return {
        "id": new_id(prefix),
        "payment_intent_id": _INTENT,
        "amount": 2500,
        "currency": "usd",
        "created_at": NOW,
    }
