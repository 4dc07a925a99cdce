"""A Checkout session: an order, a new subscriber, or only a link to a user."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from billhook.formats.rows import Commit, CustomerRow, InvoiceRow, OrderRow, PaymentRow
from billhook.formats.schema import short_digest
from billhook.models import CheckoutState
from billhook.rules import orders, purchases, staleness
from billhook.rules.fences import Span
from billhook.rules.owners import Bought
from billhook.rules.sales import RefundsAndDisputes
from billhook.rules.staleness import RetryLater
from billhook.stripe import objects, translate
from billhook.sync import users
from billhook.sync.customer import CustomerSubject
from billhook.sync.lookup_keys import sale_with_keys
from billhook.sync.owners import find_owner
from billhook.sync.refunds import fetch_before_giving, fetch_refunds_and_disputes
from billhook.sync.request import Request
from billhook.sync.sequence import Outcome, Subject


class FetchedCheckout(NamedTuple):
    session: objects.Session
    span: Span
    state: CheckoutState
    buyer: str | None
    order: OrderRow | None = None
    reversals: RefundsAndDisputes | None = None
    other_order_id: str | None = None
    """Set if the session's PaymentIntent has already become an order, under this id."""


@dataclasses.dataclass(frozen=True)
class CheckoutSubject(Subject[OrderRow | None, FetchedCheckout]):
    reads_refunds: bool = False
    order_id: str | None = None
    """The id of the session's order, if that is not the session's own id."""

    def read(self) -> OrderRow | None:
        return self.request.stored(OrderRow, self.order_id or self.id)

    def is_covered(self, stored: OrderRow | None) -> bool:
        request, context = self.request, self.request.context()
        if self.reads_refunds or self.order_id or not context.is_about(self.id):
            return False
        if stored is None:
            # The sync of a new subscriber has often seen already that this session is complete.
            if not (context.is_from_stripe and context.is_about(self.id, "completed")):
                return False
            customer = _settled_customer(request, request.message.customer_id)
            return customer is not None and short_digest(self.id) in customer.signups
        is_done = orders.is_all_announced(stored) and not staleness.of_order(stored.status, context)
        if not (is_done and request.is_covered_by(stored)):
            return False
        # A refund or a revoke may have stored the order, and neither links its customer.
        return not stored.customer_id or _is_linked(request, stored.customer_id)

    def fetch(self, stored: OrderRow | None) -> FetchedCheckout:
        request, began_at = self.request, self.request.clock.now()
        session = request.stripe.session(self.id)
        span, context = Span(began_at, request.clock.now()), request.context()
        failed = context.is_about(session.id, "payment_failed")
        state = translate.checkout_state(session, failure_announced=failed)
        is_order = (session.mode, session.status) == ("payment", "complete")
        buyer = self._buyer(session, may_search=is_order and (not stored or stored.is_ownerless))
        fetched = FetchedCheckout(session, span, state, buyer)
        if not is_order:
            return fetched
        intent_id = translate.id_of(session.payment_intent)
        claim = None if stored else request.stored(PaymentRow, intent_id)
        if claim and claim.order_id != (self.order_id or self.id):
            return fetched._replace(other_order_id=claim.order_id)
        is_completion = context.is_about(session.id, "completed")
        completed_at = request.message.happened_at if is_completion else None
        order = translate.order(session, state, began_at, completed_at)
        order = orders.merged(stored, replace(order, id=self.order_id or self.id, user_id=buyer))
        order = sale_with_keys(request, order, session.metadata)
        reversals = fetch_refunds_and_disputes(request, intent_id) if self.reads_refunds else None
        if purchases.is_uncounted(order, request.policy.plans):
            order = replace(order, is_counted=True)
            if invoice := credited_invoice(request, order):
                order = orders.with_credit(order, invoice)
            reversals = reversals or fetch_before_giving(request, order)
        return fetched._replace(order=order, reversals=reversals)

    def staleness(self, stored: OrderRow | None, fetched: FetchedCheckout) -> RetryLater | None:
        context, session, is_paid = self.request.context(), fetched.session, fetched.state == "paid"
        if fetched.other_order_id:
            return None
        if is_paid and not stored and awaits_invoice(session):
            return staleness.if_recent(f"{session.id} does not name its invoice yet.", context)
        if is_paid and getattr(session.subscription, "status", None) == "incomplete":
            return staleness.if_recent(f"{session.id} is paid, but not its subscription.", context)
        if session.mode != "payment" and session.status == "complete":
            return None
        retry = staleness.of_order(fetched.state, context)
        return retry or staleness.of_refunds_and_disputes(stored, fetched.reversals, context)

    def decide(self, stored: OrderRow | None, fetched: FetchedCheckout) -> list[Commit]:
        order, reversals = fetched.order, fetched.reversals
        return [users.decide_order(self.request, stored, order, reversals)] if order else []

    def pass_on(self, outcome: Outcome[OrderRow | None, FetchedCheckout]) -> list[Commit]:
        """Give the customer's sales their user, as the sync that stored its link may have died."""
        customer = self.request.stored(CustomerRow, self._customer_id(outcome))
        commits = users.follow_sale(self.request, outcome.row)
        if customer and customer.link:
            commits += users.follow(self.request, customer)
        return commits

    def related(
        self, outcome: Outcome[OrderRow | None, FetchedCheckout]
    ) -> Iterator[Subject[Any, Any]]:
        """Yield any credit that the order lacks, and the customer if the session adds to it."""
        request, fetched, order = self.request, outcome.fetched, outcome.row
        if order and (invoice := credited_invoice(request, order)):
            yield OrderCredit(request.without_event(), order.id, invoice)
        if order and (id := users.customer_with_hidden_user(request, order)):
            yield CustomerSubject(request.without_event(), id, coverable=False)
        if fetched and fetched.other_order_id:
            yield dataclasses.replace(self, order_id=fetched.other_order_id)
        elif fetched and fetched.session.status == "complete" and fetched.session.customer:
            customer_id = translate.id_of(fetched.session.customer)
            checkout = translate.checkout(fetched.session, request.policy.user_id_key)
            # A purchase or a saved card can be the first Checkout to say who a customer is.
            may_link = checkout.user_id and not (self.reads_refunds or request.context().is_import)
            if checkout.subscription_id or (may_link and not _is_linked(request, customer_id)):
                yield CustomerSubject(request, customer_id, checkout.subscription_id, (checkout,))

    def _customer_id(self, outcome: Outcome[OrderRow | None, FetchedCheckout]) -> str | None:
        if outcome.fetched and outcome.fetched.session.customer:
            return translate.id_of(outcome.fetched.session.customer)
        return (outcome.row or self.request.message).customer_id

    def _buyer(self, session: objects.Session, *, may_search: bool) -> str | None:
        """Return the session's user. The customer's other sessions are read if `may_search`."""
        key = self.request.policy.user_id_key
        checkout = translate.checkout(session, key)
        bought = Bought(
            session.id,
            checkout.created_at,
            translate.user_named_by(session, session.subscription, key=key),
            checkout.user_id or translate.user_named_by(session.payment_intent, key=key),
            was_searched=not may_search,
        )
        return find_owner(self.request, bought, session.customer, [checkout])[0].user_id


@dataclasses.dataclass(frozen=True)
class OrderCredit(Subject[OrderRow | None, InvoiceRow]):
    """Takes the credit notes of an order's stored invoice off the order's packs or access.

    An order and its invoice each look at the other after their commit, so the later sees both.
    """

    invoice: InvoiceRow

    def read(self) -> OrderRow | None:
        return self.request.stored(OrderRow, self.id)

    def fetch(self, stored: OrderRow | None) -> InvoiceRow:
        return self.invoice

    def staleness(self, stored: OrderRow | None, fetched: InvoiceRow) -> RetryLater | None:
        return None

    def decide(self, stored: OrderRow | None, fetched: InvoiceRow) -> list[Commit]:
        assert stored
        row = orders.with_credit(orders.merged(stored, stored), fetched)
        return [users.decide_order(self.request, stored, row)]

    def pass_on(self, outcome: Outcome[OrderRow | None, InvoiceRow]) -> list[Commit]:
        return []


def credited_invoice(request: Request, order: OrderRow) -> InvoiceRow | None:
    """Return an order's stored invoice, if that has credit which the order lacks."""
    invoice = request.stored(InvoiceRow, order.invoice_id) if order.is_counted else None
    return invoice if invoice and orders.lacks_credit(order, invoice) else None


def awaits_invoice(session: objects.Session) -> bool:
    """Return whether a one-time Checkout is to have an invoice, and does not name it yet."""
    creation = session.invoice_creation
    return bool(session.mode == "payment" and creation and creation.enabled and not session.invoice)


def _settled_customer(request: Request, customer_id: str | None) -> CustomerRow | None:
    """Return a customer's row, if all its subscriptions are stored with their users."""
    customer = request.stored(CustomerRow, customer_id)
    return customer if customer and customer.is_settled and not customer.unread_ids else None


def _is_linked(request: Request, customer_id: str) -> bool:
    return bool((customer := _settled_customer(request, customer_id)) and customer.link)
