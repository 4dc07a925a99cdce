"""Whether something is paid for: the facts come from Stripe now, and the rules are the stack's."""

from functools import partial
from typing import NamedTuple

from billhook.formats.bills import BillsRow
from billhook.formats.rows import InvoiceRow, SubscriptionRow
from billhook.rules import access, bills, owners, sales, standing, subscriptions
from billhook.selling.api import together
from billhook.selling.buyer import Buyer, stored_row
from billhook.selling.objects import Charge, Subscription
from billhook.stripe import objects as stripe
from billhook.stripe import translate
from billhook.stripe.translate import id_of

SUBMITTED = frozenset({"succeeded", "processing", "requires_capture"})
"""A payment with one of these statuses has been made, or may yet arrive by itself."""


class Standing(NamedTuple):
    row: SubscriptionRow
    """The subscription as the stack will store it, with `withheld` and `granted`."""
    invoices: list[InvoiceRow]
    """Newest first. Those since its last paid period have their refunds and disputes."""


def standing_of(buyer: Buyer, subscription: Subscription) -> Standing:
    api = buyer.api
    listed, charges = together(
        partial(api.newest, api.v1.invoices.list, stripe.Invoice, subscription=subscription.id),
        partial(api.newest, api.v1.charges.list, Charge, customer=id_of(subscription.customer)),
    )
    invoices = {each.id: translate.invoice(each, buyer.now) for each in listed}
    paid = (e for e in invoices.values() if e.status == "paid" and bills.of(e).is_for_a_period)
    # A Checkout can take the payment well before it makes the invoice.
    since = next(((each.created_at - owners.SESSION_LIFETIME).timestamp() for each in paid), 0)
    undone = (e for e in charges if e.created >= since and (e.disputed or e.amount_refunded))
    for intent_id in filter(None, {id_of(each.payment_intent) for each in undone}):
        paid_ids, returned = together(
            partial(_invoices_paid_by, buyer, intent_id),
            partial(_refunds_and_disputes, buyer, intent_id),
        )
        for id in invoices.keys() & paid_ids:
            invoices[id] = sales.with_refunds_and_disputes(invoices[id], invoices[id], returned)
    before = stored_row(buyer.billing, SubscriptionRow, api.account, subscription.id)
    fresh = subscriptions.row_for(
        translate.subscription(subscription, buyer.key, buyer.now), before
    )
    facts = bills.with_invoices(BillsRow(id=subscription.id), invoices.values()).bills
    return Standing(standing.judged(fresh, before, facts, buyer.now), list(invoices.values()))


def is_session_kept(buyer: Buyer, session: stripe.Session) -> bool:
    """Return whether a session is paid or being paid, and the money has not gone back."""
    api, is_complete = buyer.api, session.status == "complete"
    if invoice_id := id_of(session.invoice):
        return is_invoice_kept(buyer, api.get(api.v1.invoices, invoice_id, stripe.Invoice))
    if not (intent_id := id_of(session.payment_intent)):
        return is_complete
    intent, returned = together(
        partial(api.get, api.v1.payment_intents, intent_id, stripe.PaymentIntent),
        partial(_refunds_and_disputes, buyer, intent_id),
    )
    if intent.status == "succeeded":
        order = translate.intent_order(intent, buyer.key, buyer.now)
        return access.is_kept(sales.with_refunds_and_disputes(order, None, returned))
    return intent.status in SUBMITTED or (is_complete and intent.status == "requires_action")


def is_invoice_kept(buyer: Buyer, invoice: stripe.Invoice) -> bool:
    """Return whether an invoice is paid or being paid, and the money has not gone back."""
    intents = intents_of(buyer, invoice.id)
    if invoice.status != "paid":
        return invoice.status == "open" and any(each.status in SUBMITTED for each in intents)
    row = translate.invoice(invoice, buyer.now)
    for intent in intents:
        row = sales.with_refunds_and_disputes(row, row, _refunds_and_disputes(buyer, intent.id))
    return access.is_kept(row)


def intents_of(buyer: Buyer, invoice_id: str) -> list[stripe.PaymentIntent]:
    api = buyer.api
    payments = api.all(api.v1.invoice_payments.list, stripe.InvoicePayment, invoice=invoice_id)
    ids = filter(None, (id_of(each.payment.payment_intent) for each in payments))
    return [api.get(api.v1.payment_intents, id, stripe.PaymentIntent) for id in ids]


def _invoices_paid_by(buyer: Buyer, intent_id: str) -> set[str]:
    api, payment = buyer.api, {"type": "payment_intent", "payment_intent": intent_id}
    found = api.all(api.v1.invoice_payments.list, stripe.InvoicePayment, payment=payment)
    return {id_of(each.invoice) for each in found}


def _refunds_and_disputes(buyer: Buyer, intent_id: str) -> sales.RefundsAndDisputes:
    api = buyer.api
    refunds, disputes = together(
        partial(api.all, api.v1.refunds.list, stripe.Refund, payment_intent=intent_id),
        partial(api.all, api.v1.disputes.list, stripe.Dispute, payment_intent=intent_id),
    )
    return sales.RefundsAndDisputes(
        [translate.refund(each, intent_id) for each in refunds],
        [translate.dispute(each, intent_id) for each in disputes],
    )
