"""What a user pays for or owns, read from Stripe. Stored rows only say where else to look."""

from collections.abc import Iterator
from functools import cached_property

from billhook.models import ENDED_STATUSES, Item, Purchase
from billhook.selling import grants
from billhook.selling.buyer import Buyer
from billhook.selling.objects import Customer, Price, Subscription
from billhook.selling.prices import Plan
from billhook.stripe import objects as stripe
from billhook.stripe import translate
from billhook.stripe.translate import id_of

SUBMITTED = frozenset({"succeeded", "processing", "requires_capture"})
"""A payment with one of these statuses has been made, or may yet arrive by itself."""


class Holdings:
    """Each list is read once, when it is first needed."""

    def __init__(self, buyer: Buyer, customers: list[Customer]) -> None:
        self._buyer = buyer
        self._api = buyer.api
        self._customers = {each.id: each for each in customers}

    @cached_property
    def sessions(self) -> list[stripe.Session]:
        """The user's Checkout sessions, each customer's newest first."""
        return [each for id in self._customers for each in self.sessions_of(id)]

    def sessions_of(self, customer_id: str, since: int | None = None) -> list[stripe.Session]:
        """Read a customer's sessions anew, less those of other users."""
        found = self._api.each(
            self._api.v1.checkout.sessions.list,
            stripe.Session,
            customer=customer_id,
            expand=["data.line_items"],
            **({"created": {"gte": since}} if since else {}),
        )
        return [each for each in found if self._is_theirs(each, translate.reference(each))]

    @cached_property
    def subscriptions(self) -> list[Subscription]:
        """The user's subscriptions, ended ones too, each customer's newest first."""
        return self.subscriptions_now()

    def subscriptions_now(self) -> list[Subscription]:
        listing, stored = self._api.v1.subscriptions.list, self._buyer.stored.subscriptions
        linked = {each.id for each in stored}
        return [
            each
            for id in self._customers
            for each in self._api.each(listing, Subscription, customer=id, status="all")
            if self._is_theirs(each) or (each.id in linked and not self._buyer.user_of(each))
        ]

    def sells(self, session: stripe.Session, plan: Plan) -> bool:
        """Return whether one of a session's lines is of the plan."""
        return any(self._is_of(price, plan) for price in self._prices_in(session))

    def subscribes_to(self, plan: Plan, *, unless_ending: bool) -> bool:
        """Return whether the user has a subscription to the plan that is no grant."""
        stored = self._buyer.stored
        unseen = {each.id: each for each in stored.subscriptions}
        for each in self.subscriptions:
            # Stripe does not say which subscription gave a feature.
            gives_feature = unseen.pop(each.id, None) and not plan.names.isdisjoint(stored.features)
            holds = gives_feature or any(self._is_of(item.price, plan) for item in each.items.data)
            if holds and self._is_paid_for(each) and not (unless_ending and is_ending(each)):
                return True
        for row in unseen.values():
            if any(item.names & plan.names for item in row.items):
                now = self._api.find(self._api.v1.subscriptions, row.id, Subscription)
                if now is None or now.status not in ENDED_STATUSES:
                    return True
        return False

    def owns(self, plan: Plan) -> bool:
        """Return whether the user has bought the plan for life, or their payment is on its way."""

        def is_for_life(price: stripe.Price) -> bool:
            return not price.recurring and self._is_of(price, plan)

        sessions = [each for each in self.sessions if each.status != "expired"]
        if any(any(map(is_for_life, self._prices_in(s))) and self._is_kept(s) for s in sessions):
            return True
        # A payment's invoice is the same sale as its session.
        judged = {id for each in sessions for id in (each.id, id_of(each.invoice))}
        for invoice in self._paid_invoices():
            if invoice.id not in judged and any(map(is_for_life, self._one_time_prices(invoice))):
                judged.add(invoice.id)
                if self._is_invoice_kept(invoice):
                    return True
        return any(
            self._is_still_kept(each.order_id)
            for each in self._buyer.stored.purchases
            if each.order_id not in judged and each.names & plan.names
        )

    def _is_theirs(
        self, held: stripe.Session | Subscription | stripe.Invoice, reference: str | None = None
    ) -> bool:
        named = self._buyer.user_of(held, self._customers.get(id_of(held.customer) or ""))
        return (named or reference) in (self._buyer.id, None)

    def _is_of(self, price: stripe.Price, plan: Plan) -> bool:
        """Stripe takes the lookup key from a price that is replaced. The stored rows keep it."""
        stored = self._buyer.stored
        items = (item for each in stored.subscriptions for item in each.items)
        held: list[Item | Purchase] = [*items, *stored.purchases]
        keys = {each.lookup_key for each in held if each.price_id == price.id}
        return plan.has(price, filter(None, keys))

    def _prices_in(self, session: stripe.Session) -> list[stripe.Price]:
        lines = session.line_items.data if session.line_items else []
        if session.line_items and session.line_items.has_more:
            listing = self._api.v1.checkout.sessions.line_items.list
            lines = list(self._api.each(listing, stripe.LineItem, session.id))
        return [line.price for line in lines if line.price]

    def _paid_invoices(self) -> Iterator[stripe.Invoice]:
        for id in self._customers:
            listing = self._api.v1.invoices.list
            paid = self._api.each(listing, stripe.Invoice, customer=id, status="paid")
            yield from filter(self._is_theirs, paid)

    def _one_time_prices(self, invoice: stripe.Invoice) -> Iterator[Price]:
        lines = invoice.lines.data
        if invoice.lines.has_more:
            listing = self._api.v1.invoices.line_items.list
            lines = list(self._api.each(listing, stripe.InvoiceLine, invoice.id))
        sold = (each.pricing for each in lines if each.is_one_time and each.amount >= 0)
        for id in {id_of(each.price_details.price) for each in sold if each and each.price_details}:
            yield self._api.get(self._api.v1.prices, id, Price)

    def _is_paid_for(self, subscription: Subscription) -> bool:
        if subscription.status in ENDED_STATUSES or grants.is_grant(subscription):
            return False
        if subscription.status != "incomplete":
            return True
        # A bank debit is on its way. After a declined card, the buyer must be free to try again.
        completed = {id_of(s.subscription) for s in self.sessions if s.status == "complete"}
        statuses = {each.status for each in self._intents_of(subscription.latest_invoice)}
        has_failed = bool(statuses) and statuses <= translate.FAILED_INTENT_STATUSES
        return bool(statuses & SUBMITTED) or (subscription.id in completed and not has_failed)

    def _is_still_kept(self, sale_id: str) -> bool:
        """Check a stored purchase with Stripe. One that Stripe does not know stands."""
        if sale_id.startswith("in_"):
            invoice = self._api.find(self._api.v1.invoices, sale_id, stripe.Invoice)
            return invoice is None or self._is_invoice_kept(invoice)
        session = self._api.find(self._api.v1.checkout.sessions, sale_id, stripe.Session)
        return session is None or self._is_kept(session)

    def _is_kept(self, session: stripe.Session) -> bool:
        """Return whether a session is paid or being paid, and the money has not gone back."""
        is_complete = session.status == "complete"
        if intent_id := id_of(session.payment_intent):
            intent = self._api.get(self._api.v1.payment_intents, intent_id, stripe.PaymentIntent)
            if intent.status == "succeeded":
                return self._keeps_money_of(intent)
            return intent.status in SUBMITTED or (
                is_complete and intent.status == "requires_action"
            )
        if invoice_id := id_of(session.invoice):
            invoice = self._api.get(self._api.v1.invoices, invoice_id, stripe.Invoice)
            return self._is_invoice_kept(invoice)
        return is_complete

    def _is_invoice_kept(self, invoice: stripe.Invoice) -> bool:
        intents = self._intents_of(invoice.id)
        if invoice.status != "paid":
            return invoice.status == "open" and any(each.status in SUBMITTED for each in intents)
        credited = (
            invoice.pre_payment_credit_notes_amount + invoice.post_payment_credit_notes_amount
        )
        paid = [each for each in intents if each.status == "succeeded"]
        is_kept = not paid or any(map(self._keeps_money_of, paid))
        return is_kept and credited < max(invoice.total, 1)

    def _intents_of(self, invoice_id: str | None) -> list[stripe.PaymentIntent]:
        if not invoice_id:
            return []
        v1 = self._api.v1
        payments = self._api.each(
            v1.invoice_payments.list, stripe.InvoicePayment, invoice=invoice_id
        )
        ids = filter(None, (id_of(each.payment.payment_intent) for each in payments))
        return [self._api.get(v1.payment_intents, id, stripe.PaymentIntent) for id in ids]

    def _keeps_money_of(self, intent: stripe.PaymentIntent) -> bool:
        """Return whether a payment is neither refunded in full nor lost in a dispute."""
        v1, id = self._api.v1, intent.id
        refunds = self._api.each(v1.refunds.list, stripe.Refund, payment_intent=id)
        refunded = sum(each.amount for each in refunds if each.status == "succeeded")
        if refunded >= (intent.amount_received or intent.amount):
            return False
        disputes = self._api.each(v1.disputes.list, stripe.Dispute, payment_intent=id)
        return not any(
            translate.dispute(each, id).outcome == "lost" or each.status.startswith("appeal_")
            for each in disputes
        )


def period_end(subscription: Subscription) -> int:
    return min((each.current_period_end or 0 for each in subscription.items.data), default=0)


def is_ending(subscription: Subscription) -> bool:
    """Return whether a subscription is set to end before it would renew."""
    if subscription.cancel_at:
        return subscription.cancel_at <= period_end(subscription)
    return subscription.cancel_at_period_end
