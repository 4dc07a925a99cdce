"""Reading a payment's refunds and disputes."""

from billhook.errors import Contention, StripeUndecodable
from billhook.rules.sales import RefundsAndDisputes
from billhook.stripe import translate
from billhook.sync.request import Request


def fetch_refunds_and_disputes(
    request: Request, intent_id: str | None
) -> RefundsAndDisputes | None:
    """Return a payment's refunds and disputes, oldest first, or None if there is none to read."""
    if not intent_id:
        return None
    stripe = request.stripe
    refunds, disputes = stripe.refunds(intent_id), stripe.disputes(intent_id)
    # A refund could succeed and a dispute be won between the two reads, so that neither shows.
    if disputes and request.policy.plans.counts_sales and stripe.refunds(intent_id) != refunds:
        raise Contention("The payment's refunds changed while they were read.")
    for id, reason in stripe.skipped:
        if id == request.message.object_id:
            raise StripeUndecodable(f"{id} is an odd object: {reason}.")
    return RefundsAndDisputes(
        [translate.refund(each, intent_id) for each in reversed(refunds)],
        [translate.dispute(each, intent_id) for each in reversed(disputes)],
    )
