"""Finding the subject that an event is about."""

from dataclasses import replace
from typing import Any, assert_never

from msgspec import structs

from billhook.formats.routes import SubjectKind, route_for
from billhook.formats.rows import OrderRow, PaymentRow
from billhook.models import Subscription
from billhook.stripe import objects, translate
from billhook.sync.customer import CustomerSubject
from billhook.sync.intent import IntentSubject
from billhook.sync.invoice import InvoiceSubject
from billhook.sync.order import CheckoutSubject
from billhook.sync.request import Request
from billhook.sync.sequence import Subject


def with_parent(request: Request) -> Request:
    """Add the invoice or subscription that a thin event is about, if it names neither."""
    message, route, stripe = request.message, request.message.route, request.stripe
    if message.parent_id or not (route and route.syncs_parent):
        return request
    parent_id = None
    if route.object == "credit_note" and message.object_id:
        note = stripe.retrieve(objects.CreditNote, route.object, message.object_id)
        parent_id = translate.id_of(note.invoice)
    elif message.happened_at and not message.customer_id:
        parent_id = stripe.upcoming_subscription_id(message.replay_of or message.event_id)
    return replace(request, message=structs.replace(message, parent_id=parent_id))


def subject_of(request: Request) -> Subject[Any, Any] | None:
    """Return the subject that an event is about, or None if billhook stores no such thing."""
    message = request.message
    if not (route := route_for(message.type, request.policy)):
        return None
    id = message.parent_id if route.syncs_parent else message.object_id
    if not (id := (message.customer_id or id) if route.object == "customer" else id):
        return None
    match route.subject:
        case SubjectKind.CUSTOMER if route.object == "subscription":
            return CustomerSubject(request, _customer_of(request, id), subscription_id=id)
        case SubjectKind.CUSTOMER:
            is_unchanged = message.claim and message.claim.metadata_unchanged
            return None if is_unchanged else CustomerSubject(request, id)
        case SubjectKind.CHECKOUT:
            return CheckoutSubject(request, id)
        case SubjectKind.INVOICE:
            return InvoiceSubject(request, id)
        case SubjectKind.PAYMENT:
            is_intent = route.object == "intent"
            intent_id = id if is_intent else request.stripe.intent_id_of(route.object, id)
            return _sale_of(request, intent_id, route.reads_refunds) if intent_id else None
        case _:
            assert_never(route.subject)


def _customer_of(request: Request, subscription_id: str) -> str:
    if request.message.customer_id:
        return request.message.customer_id
    # These reads precede that of the customer's version, so only the customer's id may be used.
    if known := request.stored(Subscription, subscription_id):
        return known.customer_id
    return translate.id_of(request.stripe.subscription(subscription_id).customer)


def _sale_of(request: Request, intent_id: str, reads_refunds: bool) -> Subject[Any, Any] | None:
    """Return a payment's sale: its Checkout, else its invoice, else the PaymentIntent itself."""
    stripe, claim = request.stripe, request.stored(PaymentRow, intent_id)
    claimed_by_session = claim.order_id if claim and claim.order_id != intent_id else None
    if session_id := claimed_by_session or stripe.session_id_of(intent_id):
        return CheckoutSubject(request, session_id, reads_refunds=reads_refunds)
    if not claim and (invoice_id := stripe.invoice_id_of(intent_id)):
        # An invoice's payment has events of its own, so only refunds and disputes need this sync.
        return InvoiceSubject(request, invoice_id, intent_id) if reads_refunds else None
    if request.policy.payment_intents or request.stored(OrderRow, intent_id):
        return IntentSubject(request, intent_id, reads_refunds=reads_refunds)
    return None
