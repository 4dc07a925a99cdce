"""From an event, by way of its route, to the subject to sync."""

from typing import Any, assert_never

from billhook.formats.routes import HISTORY_PREFIX, Route, SubjectKind
from billhook.formats.rows import OrderRow, PaymentRow
from billhook.sync import customer
from billhook.sync.attempt import Attempt
from billhook.sync.intent import IntentSubject
from billhook.sync.invoice import InvoiceSubject
from billhook.sync.order import CheckoutSubject
from billhook.sync.sequence import Subject


def subject_of(attempt: Attempt, route: Route) -> Subject[Any, Any] | None:
    """Return what the event is about, or None if that is nothing which billhook keeps."""
    message = attempt.message
    id = message.customer_id if route.object == "customer" else None
    id = id or message.object_id
    if not id:
        return None
    match route.subject:
        case SubjectKind.CUSTOMER:
            return customer.for_event(attempt, id)
        case SubjectKind.CHECKOUT:
            return CheckoutSubject(attempt, id)
        case SubjectKind.INVOICE:
            return InvoiceSubject(attempt, id)
        case SubjectKind.PAYMENT:
            return _sale_of(attempt, route, id)
        case _:
            assert_never(route.subject)


def _sale_of(attempt: Attempt, route: Route, id: str) -> Subject[Any, Any] | None:
    """Find a payment's sale: its Checkout, else its invoice, else the PaymentIntent itself."""
    stripe, is_intent = attempt.stripe, route.object == "intent"
    intent_id = id if is_intent else stripe.intent_id_of(route.object, id)
    if not intent_id:
        return None
    after_sale = not is_intent or attempt.message.type == f"{HISTORY_PREFIX}payment"
    if not after_sale and attempt.store.renewals.has_payment(attempt.message.account, intent_id):
        return None
    claim = attempt.stored(PaymentRow, intent_id) if attempt.policy.payment_intents else None
    claimed_by_session = claim.order_id if claim and claim.order_id != intent_id else None
    if session_id := claimed_by_session or stripe.session_id_of(intent_id):
        return CheckoutSubject(attempt, session_id, with_after_sale=after_sale)
    if not claim and (invoice_id := stripe.invoice_id_of(intent_id)):
        # An invoice's own events tell of its payment.
        return InvoiceSubject(attempt, invoice_id, intent_id=intent_id) if after_sale else None
    if attempt.policy.payment_intents or attempt.stored(OrderRow, intent_id):
        return IntentSubject(attempt, intent_id, with_after_sale=after_sale)
    return None
