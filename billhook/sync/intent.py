"""An order made of a PaymentIntent that has no Checkout."""

from dataclasses import dataclass
from typing import NamedTuple

from billhook.formats.rows import Commit, OrderRow
from billhook.rules import orders, staleness
from billhook.rules.sales import RefundsAndDisputes
from billhook.rules.staleness import RetryLater
from billhook.stripe import objects, translate
from billhook.sync import users
from billhook.sync.refunds import fetch_refunds_and_disputes
from billhook.sync.sequence import Outcome, Subject


class FetchedIntent(NamedTuple):
    intent: objects.PaymentIntent
    order: OrderRow | None = None
    reversals: RefundsAndDisputes | None = None


@dataclass(frozen=True)
class IntentSubject(Subject[OrderRow | None, FetchedIntent]):
    """A PaymentIntent for which Stripe lists no Checkout and no invoice."""

    reads_refunds: bool = False

    def read(self) -> OrderRow | None:
        return self.request.stored(OrderRow, self.id)

    def fetch(self, stored: OrderRow | None) -> FetchedIntent:
        request, fetched_at = self.request, self.request.clock.now()
        intent = request.stripe.intent(self.id)
        order = translate.intent_order(intent, request.policy.user_id_key, fetched_at)
        # A declined card or an abandoned form is no order: the buyer can simply try again.
        submitted = intent.status in ("succeeded", "processing", "requires_capture")
        submitted = submitted or request.context().claimed_status("intent") == "pending"
        if not (stored or (order.user_id and submitted and request.policy.payment_intents)):
            return FetchedIntent(intent)
        reversals = fetch_refunds_and_disputes(request, self.id if self.reads_refunds else None)
        return FetchedIntent(intent, orders.merged(stored, order), reversals)

    def staleness(self, stored: OrderRow | None, fetched: FetchedIntent) -> RetryLater | None:
        context, details = self.request.context(), fetched.intent.payment_details
        reference = (details.order_reference if details else None) or ""
        if fetched.order and not stored and reference.startswith(("cs_", "in_")):
            return RetryLater(
                f"{self.id} names a Checkout or an invoice that Stripe does not list."
            )
        names_user = translate.user_named_by(fetched.intent, key=context.policy.user_id_key)
        if names_user and not fetched.order and context.claimed_status("intent") == "failed":
            # With no row there is no version to stop a slower worker from storing it as pending.
            return RetryLater(f"{self.id} has failed, and may yet be stored as a pending order.")
        retry = staleness.of_order(translate.intent_state(fetched.intent), context)
        return retry or staleness.of_refunds_and_disputes(stored, fetched.reversals, context)

    def decide(self, stored: OrderRow | None, fetched: FetchedIntent) -> list[Commit]:
        order, reversals = fetched.order, fetched.reversals
        return [users.decide_order(self.request, stored, order, reversals)] if order else []

    def pass_on(self, outcome: Outcome[OrderRow | None, FetchedIntent]) -> list[Commit]:
        return users.follow_sale(self.request, outcome.row)
