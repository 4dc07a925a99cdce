"""From Stripe's objects to billhook's models. Versions start at 0; the rules number them."""

from datetime import UTC, datetime
from typing import overload

from billhook.formats.checkouts import Checkout
from billhook.formats.prices import ListedPrice
from billhook.formats.rows import InvoiceRow, OrderRow
from billhook.models import (
    CheckoutState,
    Dispute,
    DisputeOutcome,
    InvoiceLine,
    Item,
    LineItem,
    Refund,
    Subscription,
)
from billhook.plans import PriceNames
from billhook.stripe import objects as stripe

FAILED_INTENT_STATUSES = frozenset({"requires_payment_method", "canceled"})
_INVOICE_STATES: dict[str, CheckoutState] = {
    "paid": "paid",
    "void": "failed",
    "uncollectible": "failed",
}


@overload
def id_of(reference: str | stripe.Object) -> str: ...
@overload
def id_of(reference: str | stripe.Object | None) -> str | None: ...
def id_of(reference: str | stripe.Object | None) -> str | None:
    return reference.id if isinstance(reference, stripe.Object) else reference


def user_named_by(*holders: object, key: str) -> str | None:
    """Return the first user id that the metadata of these objects holds."""
    for holder in holders:
        metadata: dict[str, str] = getattr(holder, "metadata", None) or {}
        # People type metadata into Stripe's Dashboard, stray spaces and all.
        if user_id := metadata.get(key, "").strip():
            return user_id
    return None


def subscription(
    found: stripe.Subscription, user_id_key: str, fetched_at: datetime
) -> Subscription:
    """Translate a subscription. Its `user_id` is from its own metadata alone."""
    items = found.items.data
    period_end = max((item.current_period_end or 0 for item in items), default=0)
    ends_at = found.ended_at or found.cancel_at or (found.cancel_at_period_end and period_end)
    cancellation = found.cancellation_details or stripe.CancellationDetails()
    pause = found.pause_collection or stripe.PauseCollection()
    return Subscription(
        id=found.id,
        customer_id=id_of(found.customer),
        user_id=user_named_by(found, key=user_id_key),
        status=found.status,
        items=tuple(_item(item, found.currency) for item in items),
        created_at=_time(found.created),
        trial_end=_time(found.trial_end),
        ends_at=_time(ends_at or None),
        collection_paused=found.pause_collection is not None,
        cancellation_reason=cancellation.reason,
        cancellation_feedback=cancellation.feedback,
        started_at=_time(found.start_date),
        billing_anchor=_time(found.billing_cycle_anchor),
        pause_behavior=pause.behavior,
        resumes_at=_time(pause.resumes_at),
        metadata=found.metadata or {},
        test_clock_id=id_of(found.test_clock),
        version=0,
        synced_at=fetched_at,
    )


def _item(item: stripe.SubscriptionItem, currency: str | None) -> Item:
    """A price's own amount is in its default currency, which need not be the subscription's."""
    currency = currency or item.price.currency
    recurring = item.price.recurring or stripe.Recurring()
    return Item(
        id=item.id,
        price_id=item.price.id,
        product_id=id_of(item.price.product),
        lookup_key=item.price.lookup_key,
        quantity=item.quantity,
        current_period_start=_time(item.current_period_start),
        current_period_end=_time(item.current_period_end),
        unit_amount=item.price.unit_amount if currency == item.price.currency else None,
        currency=currency,
        interval=recurring.interval,
        interval_count=recurring.interval_count,
    )


def listed_price(price: stripe.Price) -> ListedPrice:
    every = price.recurring
    return ListedPrice(
        PriceNames(price.id, id_of(price.product), price.lookup_key),
        price.created,
        price.currency,
        (every.interval, every.interval_count, every.usage_type) if every else None,
    )


def checkout(session: stripe.Session, user_id_key: str) -> Checkout:
    """Translate what a session says about whom its customer and subscription belong to."""
    return Checkout(
        id=session.id,
        mode=session.mode,
        status=session.status,
        created_at=_time(session.created),
        user_id=user_named_by(session, key=user_id_key) or reference(session),
        subscription_id=id_of(session.subscription),
        invoice_id=id_of(session.invoice),
    )


def reference(session: stripe.Session | stripe.Recent) -> str | None:
    return (session.client_reference_id or "").strip() or None


def checkout_state(session: stripe.Session, *, failure_announced: bool = False) -> CheckoutState:
    if session.status != "complete":
        return "expired" if session.status == "expired" else "open"
    if session.mode == "setup":
        return "complete"
    if session.payment_status != "unpaid":
        return "paid"
    # The session stays unpaid when a debit fails or a capture is made: its payment tells.
    if isinstance(session.payment_intent, stripe.PaymentIntent):
        state = intent_state(session.payment_intent)
    else:
        state = _INVOICE_STATES.get(getattr(session.invoice, "status", ""), "pending")
    return "failed" if failure_announced and state == "pending" else state


def intent_state(intent: stripe.PaymentIntent) -> CheckoutState:
    """Return the state of a payment that was submitted."""
    if intent.status == "succeeded":
        return "paid"
    return "failed" if intent.status in FAILED_INTENT_STATUSES else "pending"


def order(
    session: stripe.Session, status: str, fetched_at: datetime, completed_at: int | None
) -> OrderRow:
    """Translate a one-time Checkout, without its user."""
    lines = session.line_items.data if session.line_items else []
    totals = session.total_details or stripe.TotalDetails()
    intent, captured, submitted = session.payment_intent, None, completed_at
    if isinstance(intent, stripe.PaymentIntent):
        # Checkout makes its intent when the buyer submits the form.
        submitted = submitted or intent.created
        if 0 < (intent.amount_received or 0) < intent.amount:
            captured = intent.amount_received
    return OrderRow(
        amount_captured=captured,
        amount_paid=(captured or session.amount_total or 0) if status == "paid" else 0,
        amount_tax=totals.amount_tax,
        amount_discount=totals.amount_discount,
        submitted_at=_time(submitted or session.created),
        id=session.id,
        customer_id=id_of(session.customer),
        status=status,
        currency=session.currency,
        amount_subtotal=session.amount_subtotal or 0,
        amount_total=session.amount_total or 0,
        line_items=tuple(_line_item(line) for line in lines),
        metadata=session.metadata or {},
        payment_intent_id=id_of(session.payment_intent),
        invoice_id=id_of(session.invoice),
        payment_link_id=id_of(session.payment_link),
        created_at=_time(session.created),
        version=0,
        synced_at=fetched_at,
    )


def intent_order(intent: stripe.PaymentIntent, user_id_key: str, fetched_at: datetime) -> OrderRow:
    """Translate a payment made without a Checkout, which has no lines."""
    amount = intent.amount_received or intent.amount
    return OrderRow(
        submitted_at=_time(intent.created),
        id=intent.id,
        customer_id=id_of(intent.customer),
        user_id=user_named_by(intent, key=user_id_key),
        status=intent_state(intent),
        currency=intent.currency,
        amount_paid=amount if intent.status == "succeeded" else 0,
        amount_subtotal=amount,
        amount_total=amount,
        line_items=(),
        metadata=intent.metadata or {},
        payment_intent_id=intent.id,
        created_at=_time(intent.created),
        version=0,
        synced_at=fetched_at,
    )


def _line_item(line: stripe.LineItem) -> LineItem:
    price = line.price
    return LineItem(
        price_id=id_of(price),
        product_id=id_of(price.product) if price else None,
        lookup_key=price.lookup_key if price else None,
        description=line.description,
        quantity=line.quantity,
        amount_total=line.amount_total,
    )


def invoice(found: stripe.Invoice, fetched_at: datetime) -> InvoiceRow:
    """Translate an invoice, without its user."""
    return InvoiceRow(
        id=found.id,
        customer_id=id_of(found.customer),
        subscription_id=id_of(found.subscription.subscription) if found.subscription else None,
        status=found.status,
        billing_reason=found.billing_reason,
        currency=found.currency,
        total=found.total,
        amount_due=found.amount_due,
        amount_paid=found.amount_paid,
        amount_remaining=found.amount_remaining,
        amount_tax=sum(each.amount for each in found.total_taxes or ()),
        amount_discount=sum(each.amount for each in found.total_discount_amounts or ()),
        amount_credited=(
            found.pre_payment_credit_notes_amount + found.post_payment_credit_notes_amount
        ),
        line_items=tuple(
            LineItem(
                price_id=line.price_id,
                product_id=line.product_id,
                quantity=line.quantity,
                amount_total=line.amount,
            )
            for line in (_invoice_line(each) for each in found.lines.data if each.is_one_time)
            if line.price_id and line.amount >= 0
        ),
        attempt_count=found.attempt_count,
        next_payment_attempt=_time(found.next_payment_attempt),
        hosted_invoice_url=found.hosted_invoice_url,
        invoice_pdf=found.invoice_pdf,
        number=found.number,
        due_at=_time(found.due_date),
        paid_at=_time(found.status_transitions.paid_at),
        lines=tuple(_invoice_line(line) for line in found.lines.data),
        metadata=found.metadata or {},
        created_at=_time(found.created),
        version=0,
        synced_at=fetched_at,
    )


def own_intent_id(found: stripe.Invoice) -> str | None:
    """Return the PaymentIntent that Stripe made for an invoice, if its payments were expanded."""
    payments = found.payments.data if found.payments else ()
    return next((id_of(each.payment.payment_intent) for each in payments if each.is_default), None)


def status_since(found: stripe.Invoice) -> datetime:
    """Return when an invoice got its present status."""
    times = found.status_transitions
    since = {
        "paid": times.paid_at,
        "void": times.voided_at,
        "uncollectible": times.marked_uncollectible_at,
    }
    return _time(since.get(found.status) or found.created)


def _invoice_line(line: stripe.InvoiceLine) -> InvoiceLine:
    price = line.pricing.price_details if line.pricing else None
    parent = line.parent or stripe.LineParent()
    origin = parent.subscription_item_details or parent.invoice_item_details or stripe.Proration()
    return InvoiceLine(
        price_id=id_of(price.price) if price else None,
        product_id=price.product if price else None,
        quantity=line.quantity,
        amount=line.amount,
        amount_discount=sum(each.amount for each in line.discount_amounts or ()) or None,
        description=line.description,
        proration=origin.proration,
        period_start=_time(line.period.start),
        period_end=_time(line.period.end),
    )


def refund(found: stripe.Refund, payment_intent_id: str) -> Refund:
    return Refund(
        id=found.id,
        payment_intent_id=payment_intent_id,
        status=found.status,
        amount=found.amount,
        currency=found.currency,
        reason=found.reason,
        failure_reason=found.failure_reason,
        created_at=_time(found.created),
    )


def dispute(found: stripe.Dispute, payment_intent_id: str) -> Dispute:
    return Dispute(
        id=found.id,
        payment_intent_id=payment_intent_id,
        status=found.status,
        outcome=_outcome(found),
        amount=found.amount,
        currency=found.currency,
        reason=found.reason,
        created_at=_time(found.created),
    )


def _outcome(found: stripe.Dispute) -> DisputeOutcome:
    if found.status == "prevented":
        card = found.payment_method_details and found.payment_method_details.card
        # A resolution prevents the chargeback by giving the buyer their money back.
        return "lost" if card and card.case_type == "resolution" else "won"
    if found.status in ("won", "warning_closed"):
        return "won"
    return "lost" if found.status == "lost" else "open"


@overload
def _time(seconds: int) -> datetime: ...
@overload
def _time(seconds: int | None) -> datetime | None: ...
def _time(seconds: int | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
