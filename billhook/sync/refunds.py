"""Reading what was given back of a sale: its refunds, disputes and credit notes."""

from billhook.errors import Contention, StripeForbidden, StripeUndecodable
from billhook.formats.rows import OrderRow, SaleRow
from billhook.rules.sales import CreditNotes, RefundsAndDisputes
from billhook.stripe import translate
from billhook.sync.request import Request


def fetch_refunds_and_disputes(
    request: Request, *intent_ids: str | None
) -> RefundsAndDisputes | None:
    """Return these payments' refunds and disputes, oldest first, or None if there is no payment."""
    stripe, found = request.stripe, RefundsAndDisputes([], [])
    for id in filter(None, intent_ids):
        refunds, disputes = stripe.refunds(id), stripe.disputes(id)
        # A refund could succeed and a dispute be won between the two reads, so that neither shows.
        if disputes and request.policy.plans.counts_sales and stripe.refunds(id) != refunds:
            raise Contention("The payment's refunds changed while they were read.")
        for skipped_id, reason in stripe.skipped:
            if skipped_id == request.message.object_id:
                raise StripeUndecodable(f"{skipped_id} is an odd object: {reason}.")
        found.refunds.extend(translate.refund(each, id) for each in reversed(refunds))
        found.disputes.extend(translate.dispute(each, id) for each in reversed(disputes))
    return found if any(intent_ids) else None


def fetch_before_giving(request: Request, sale: SaleRow) -> RefundsAndDisputes | None:
    """Return the refunds and disputes of a sale that is about to give its deal or packs."""
    try:
        if isinstance(sale, OrderRow):
            return fetch_refunds_and_disputes(request, sale.payment_intent_id)
        return fetch_refunds_and_disputes(request, *request.stripe.intent_ids_of(sale.id))
    except StripeForbidden:
        # With a key that may not read refunds, the buyer still gets what they paid for.
        return None


def fetch_credit_notes(request: Request, invoice_id: str) -> CreditNotes | None:
    """Return the sums of an invoice's credit notes, or None if the API key may not read them."""
    try:
        notes = request.stripe.credit_notes(invoice_id)
    except StripeForbidden:
        return None
    issued = [each for each in notes if each.status == "issued"]
    return CreditNotes(
        amount=sum(each.amount for each in issued),
        amount_refunded=sum(refund.amount_refunded for each in issued for refund in each.refunds),
        own_status=next((e.status for e in notes if e.id == request.message.object_id), "missing"),
    )
