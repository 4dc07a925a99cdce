"""The one sentence that says why somebody has access or lost it, or what became of a sale."""

from collections.abc import Sequence
from datetime import datetime

from billhook.formats.rows import AccessRow, OrderRow, SaleRow, UserRow
from billhook.models import Subscription, Withheld

CANCELLATIONS = {
    "cancellation_requested": "on request",
    "payment_failed": "because its payment failed",
    "payment_disputed": "because its payment was disputed",
}
STATUSES = {
    "past_due": "is past_due, which keeps access while Stripe retries the payment",
    "unpaid": "is unpaid, after every attempt to pay failed",
    "incomplete": "is incomplete, as its first payment has not gone through",
    "incomplete_expired": "expired, as its first payment never went through",
}
WITHHELD: dict[Withheld, str] = {
    "first_payment_failed": "its first payment failed, until a period is paid",
    "dispute_lost": (
        "its payment was lost in a dispute, until that is reversed or a later period is paid"
    ),
    "unpaid": "its invoices have gone unpaid for too long, until a period is paid",
    "grant_ended": "it was a grant whose days are over, until the user pays for it",
}
NEVER_BEGAN = ("incomplete", "incomplete_expired")


def access_reason(
    holder: AccessRow | None,
    subscriptions: Sequence[Subscription],
    lifetime: Sequence[OrderRow] = (),
) -> str:
    """Name what gives a user or customer access, or else what last took it away."""
    if holder and holder.active:
        active = {each.id for each in holder.subscriptions if each.active}
        grounds = [
            *(_of_subscription(each) for each in subscriptions if each.id in active),
            *dict.fromkeys(f"order {each.order_id} is for life" for each in holder.purchases),
        ]
        more = f", among {len(grounds)} that give it" if len(grounds) > 1 else ""
        return f"Has access: {grounds[0]}{more}." if grounds else "Has access."
    losses: list[tuple[datetime, str]] = []
    attempts = []
    for each in subscriptions:
        if isinstance(holder, UserRow) and each.user_id != holder.id:
            owner = f"the user {each.user_id}" if each.user_id else "no user"
            losses.append((each.synced_at, f"subscription {each.id} now belongs to {owner}"))
        elif each.status in NEVER_BEGAN:
            attempts.append(_of_subscription(each))
        else:
            ended_at = None if each.live else each.ends_at
            losses.append((ended_at or each.synced_at, _of_subscription(each)))
    for order in lifetime:
        if order.status == "paid":
            losses.append((order.synced_at, f"the lifetime {_of_sale(order)}"))
        else:
            attempts.append(f"the lifetime {_of_sale(order)}")
    if losses:
        return f"Lost access: {max(losses)[1]}."
    return f"No access: {attempts[0] if attempts else 'no subscription or lifetime purchase'}."


def subscription_reason(subscription: Subscription) -> str:
    gives = "Gives access" if subscription.active else "Gives no access"
    return f"{gives}: {_of_subscription(subscription)}."


def sale_reason(sale: SaleRow) -> str:
    return f"The {_of_sale(sale)}."


def _of_subscription(subscription: Subscription) -> str:
    ends, reason = subscription.ends_at, subscription.cancellation_reason
    if subscription.status == "canceled":
        state = "was canceled" + (f" on {ends:%Y-%m-%d}" if ends else "")
        if reason:
            state += f" {CANCELLATIONS.get(reason, 'by Stripe')} ({reason})"
    elif withheld := subscription.withheld:
        state = (
            f"is {subscription.status} in Stripe, but is withheld ({withheld}) "
            f"because {WITHHELD[withheld]}"
        )
    else:
        state = STATUSES.get(subscription.status, f"is {subscription.status}")
        state += " as a grant" * subscription.granted
        if ends and subscription.live:
            state += f", and ends on {ends:%Y-%m-%d}"
    if subscription.collection_paused and subscription.live:
        behavior, resumes = subscription.pause_behavior, subscription.resumes_at
        state += ", with collection paused" + (f" ({behavior})" if behavior else "")
        state += f" until {resumes:%Y-%m-%d}" if resumes else ""
    return f"subscription {subscription.id} {state}"


def _of_sale(sale: SaleRow) -> str:
    if isinstance(sale, OrderRow):
        kind, paid = "order", sale.amount_captured or sale.amount_total
    else:
        kind, paid = "invoice", sale.amount_paid
    later = []
    if sale.amount_refunded:
        later.append(f"was refunded in {'full' if sale.amount_refunded >= paid else 'part'}")
    if sale.dispute_status == "open":
        later.append("is being disputed")
    elif sale.dispute_status:
        later.append(f"was {sale.dispute_status} in a dispute")
    state = f"was paid, and {' and '.join(later)}" if later else f"is {sale.status}"
    return f"{kind} {sale.id} {'has failed' if sale.status == 'failed' else state}"
