"""A Checkout session: an order, a new subscriber, or only a link to a user."""

from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from billhook.errors import StripeForbidden
from billhook.formats.rows import Commit, CustomerRow, OrderRow, PaymentRow
from billhook.formats.schema import short_digest
from billhook.models import CheckoutState
from billhook.rules import orders, purchases, staleness
from billhook.rules.fences import Span
from billhook.rules.owners import Bought
from billhook.rules.sales import AfterSale
from billhook.rules.staleness import Doubt
from billhook.stripe import objects, translate
from billhook.sync import users
from billhook.sync.after_sale import fetch_after_sale
from billhook.sync.attempt import Attempt
from billhook.sync.customer import Copy, CustomerSubject, sync_customer
from billhook.sync.lookup_keys import sale_with_keys
from billhook.sync.owners import find_owner
from billhook.sync.sequence import Subject, sync

COMPLETED = "checkout.session.completed"
PAYMENT_FAILED_LATER = "checkout.session.async_payment_failed"


class FreshCheckout(NamedTuple):
    session: objects.Session
    span: Span
    state: CheckoutState
    buyer: str | None
    order: OrderRow | None = None
    after_sale: AfterSale | None = None
    other_order_id: str | None = None
    """Its PaymentIntent has already become an order under this id."""


def sync_checkout(subject: "CheckoutSubject") -> OrderRow | None:
    """Sync a session's order, if it is one, and return it. Then sync its customer, if need be."""
    order, fresh = sync(subject)
    if fresh and fresh.other_order_id:
        subject.id = fresh.other_order_id
        order, fresh = sync(subject)
    attempt = subject.attempt
    users.follow_sale(attempt, order)
    if not (fresh and fresh.session.status == "complete" and fresh.session.customer):
        return order
    customer, customer_id = fresh.session.customer, translate.id_of(fresh.session.customer)
    checkout = translate.checkout(fresh.session, attempt.policy.user_id_key)
    attempt.concerns(customer_id)
    attempt.habits.subscribes_by_checkout |= bool(checkout.subscription_id)
    # A purchase or a saved card can be the first Checkout to say who a customer is.
    may_link = checkout.user_id and not (subject.with_after_sale or attempt.context().is_import)
    if checkout.subscription_id or (may_link and not _is_linked(attempt, customer_id)):
        copy = Copy(customer, fresh.span) if isinstance(customer, objects.Customer) else None
        made = checkout.subscription_id
        sync_customer(
            CustomerSubject(
                attempt, customer_id, subscription_id=made, checkouts=[checkout], copy=copy
            )
        )
    return order


class CheckoutSubject(Subject[OrderRow | None, FreshCheckout]):
    def __init__(self, attempt: Attempt, session_id: str, *, with_after_sale: bool = False) -> None:
        super().__init__(attempt, session_id)
        self._session_id = session_id
        self.with_after_sale = with_after_sale

    def read(self) -> OrderRow | None:
        return self.attempt.stored(OrderRow, self.id)

    def is_covered(self, stored: OrderRow | None) -> bool:
        attempt, context = self.attempt, self.attempt.context()
        if self.with_after_sale or not context.is_about(self.id):
            return False
        if stored is None:
            # A subscriber's first sync has often seen this session end.
            is_signup = context.is_from_stripe and context.is_about(self.id, COMPLETED)
            customer = _settled(attempt, attempt.message.customer_id) if is_signup else None
            return customer is not None and short_digest(self.id) in customer.signups
        is_done = orders.is_all_announced(stored) and not staleness.of_order(stored.status, context)
        if not (is_done and attempt.is_covered_by(stored)):
            return False
        # A refund or a revoke may have stored the order, and neither links its customer.
        return not stored.customer_id or _is_linked(attempt, stored.customer_id)

    def fetch(self, stored: OrderRow | None) -> FreshCheckout:
        attempt, began_at = self.attempt, self.attempt.clock.now()
        session = attempt.stripe.session(self._session_id)
        span, context = Span(began_at, attempt.clock.now()), attempt.context()
        failed = context.is_about(session.id, PAYMENT_FAILED_LATER)
        state = translate.checkout_state(session, failure_announced=failed)
        is_order = (session.mode, session.status) == ("payment", "complete")
        buyer = self._buyer(session, may_search=is_order and not stored)
        fresh = FreshCheckout(session, span, state, buyer)
        if not is_order:
            return fresh
        intent_id = translate.id_of(session.payment_intent)
        claim = None if stored else attempt.stored(PaymentRow, intent_id)
        if claim and claim.order_id != self.id:
            return fresh._replace(other_order_id=claim.order_id)
        completed_at = (
            attempt.message.happened_at if context.is_about(session.id, COMPLETED) else None
        )
        order = translate.order(session, state, began_at, completed_at)
        order = orders.merged(stored, replace(order, id=self.id, user_id=buyer))
        order = sale_with_keys(attempt, order, session.metadata)
        after_sale = fetch_after_sale(attempt, intent_id) if self.with_after_sale else None
        if purchases.is_uncounted(order, attempt.policy.plans):
            order = replace(order, is_counted=True)
            # With a key that may not read refunds, the buyer still gets what they paid for.
            with suppress(StripeForbidden):
                after_sale = after_sale or fetch_after_sale(attempt, intent_id)
        return fresh._replace(order=order, after_sale=after_sale)

    def doubt(self, stored: OrderRow | None, fresh: FreshCheckout) -> Doubt | None:
        context, session, is_paid = self.attempt.context(), fresh.session, fresh.state == "paid"
        if fresh.other_order_id:
            return None
        if is_paid and not stored and awaits_invoice(session):
            return staleness.if_recent(f"{session.id} does not name its invoice yet.", context)
        if is_paid and getattr(session.subscription, "status", None) == "incomplete":
            return staleness.if_recent(f"{session.id} is paid, but not its subscription.", context)
        if session.mode != "payment" and session.status == "complete":
            return None
        doubt = staleness.of_order(fresh.state, context)
        return doubt or staleness.of_after_sale(stored, fresh.after_sale, context)

    def decide(self, stored: OrderRow | None, fresh: FreshCheckout) -> list[Commit]:
        return decide_order(self.attempt, stored, fresh.order, fresh.after_sale)

    def _buyer(self, session: objects.Session, *, may_search: bool) -> str | None:
        key = self.attempt.policy.user_id_key
        checkout = translate.checkout(session, key)
        bought = Bought(
            session.id,
            checkout.created_at,
            translate.user_named_by(session, session.subscription, key=key),
            checkout.user_id or translate.user_named_by(session.payment_intent, key=key),
            was_searched=not may_search,
        )
        return find_owner(self.attempt, bought, session.customer, [checkout])[0].user_id


def awaits_invoice(session: objects.Session) -> bool:
    """Return whether a one-time Checkout is to have an invoice, and does not name it yet."""
    creation = session.invoice_creation
    return bool(session.mode == "payment" and creation and creation.enabled and not session.invoice)


def decide_order(
    attempt: Attempt, stored: OrderRow | None, row: OrderRow | None, after_sale: AfterSale | None
) -> list[Commit]:
    """Return the commit for an order and its user, which also claims its PaymentIntent."""
    if row is None:
        return []
    commit = users.decide_order(attempt, stored, row, after_sale)
    if stored or not row.payment_intent_id:
        return [commit]
    return [commit._replace(payment=PaymentRow(id=row.payment_intent_id, order_id=row.id))]


def _settled(attempt: Attempt, customer_id: str | None) -> CustomerRow | None:
    """Return a customer's row, if all its subscriptions are stored with their users."""
    customer = attempt.stored(CustomerRow, customer_id)
    return customer if customer and customer.is_settled and not customer.unread_ids else None


def _is_linked(attempt: Attempt, customer_id: str) -> bool:
    return bool((customer := _settled(attempt, customer_id)) and customer.link)
