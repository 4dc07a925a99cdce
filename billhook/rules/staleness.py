"""Whether a read from Stripe lags. Does it go back on the stored row? Does it show its event?"""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from billhook.formats import claims
from billhook.formats.routes import ObjectKind
from billhook.formats.rows import Commit, CustomerRow, SaleRow, SubscriptionRow
from billhook.models import Invoice, SubscriptionSummary
from billhook.rules import erasures
from billhook.rules.access import User
from billhook.rules.context import Context
from billhook.rules.fences import CLOCK_SKEW
from billhook.rules.fresh_customer import Known
from billhook.rules.sales import CreditNotes, RefundsAndDisputes

RETRY_SECONDS = (3, 10, 30, 90, 240)
"""How long a message waits in the queue after each read that seems to lag."""
LAG = timedelta(seconds=10)
"""If a read this long after its event differs from it, the object has changed again."""
LONGEST_LAG = timedelta(seconds=sum(RETRY_SECONDS))


class RetryLater(NamedTuple):
    """A reason to think that a read lags, for which its message goes back to the queue."""

    reason: str
    retries: int | None = len(RETRY_SECONDS)
    """How many retries come before the read is believed. With None it is never believed."""


def _stages(*stages: str) -> dict[str, int]:
    return {status: n for n, statuses in enumerate(stages) for status in statuses.split()}


_PAYMENT = _stages("open expired", "pending", "failed", "paid complete")
_STAGES: dict[ObjectKind, dict[str, int]] = {
    "subscription": _stages(
        "incomplete", "trialing active past_due unpaid paused", "canceled incomplete_expired"
    ),
    "customer": _stages("present", "deleted"),
    "session": _PAYMENT,
    "intent": _PAYMENT,
    "invoice": _stages("draft", "open", "uncollectible", "paid void"),
    "credit_note": _stages("missing", "issued", "void"),
    "charge": _stages("missing", "refunded"),
    "refund": _stages("missing", "pending", "succeeded", "failed canceled"),
    "dispute": _stages(
        *("missing", "warning_needs_response", "warning_under_review", "needs_response"),
        *("under_review", "warning_closed prevented lost", "appeal_needs_response"),
        *("appeal_under_review", "won"),
    ),
}
"""The statuses of each kind of object, in the only order in which it can have them."""


def _is_behind(kind: ObjectKind, status: str, other: str | None) -> bool:
    stages = _STAGES[kind]
    return status in stages and other in stages and stages[status] < stages[other or ""]


def _goes_back(kind: ObjectKind, id: str, status: str, stored: str | None) -> RetryLater | None:
    reason = f"{id} reads as {status}, and was {stored}."
    return RetryLater(reason, retries=None) if _is_behind(kind, status, stored) else None


def precedes_event(kind: ObjectKind, status: str, context: Context) -> RetryLater | None:
    """Ask for a retry on a status of the event's object that cannot have followed the event."""
    is_behind = _is_behind(kind, status, context.claimed_status(kind))
    return RetryLater(f"{context.object_id} reads as {status}.") if is_behind else None


def if_recent(reason: str, context: Context, read_at: datetime | None = None) -> RetryLater | None:
    """Ask for a retry of a read that differs from its event, unless the event is old."""
    return RetryLater(reason, 2) if (read_at or context.now) < context.received_at + LAG else None


def longest_retry(retries: Iterable[RetryLater | None]) -> RetryLater | None:
    """Return the reason that is worth the most retries."""
    return max(filter(None, retries), key=lambda e: (not e.retries, e.retries), default=None)


def of_customer(
    found: Iterable[SubscriptionSummary], known: Known, context: Context, *, deleted: bool
) -> RetryLater | None:
    """Ask for a retry if a customer's subscriptions go back on their rows or on the event."""
    retries = [precedes_event("customer", "deleted" if deleted else "present", context)]
    claimed = context.claimed_status("subscription")
    for each in found:
        stored = known[each.id].status if each.id in known else None
        retries.append(_goes_back("subscription", each.id, each.status, stored))
        if context.is_about(each.id):
            retries.append(precedes_event("subscription", each.status, context))
            if each.live and stored == claimed not in (None, "incomplete", each.status):
                retries.append(if_recent(f"{each.id} reads as {each.status}.", context))
    return longest_retry(retries)


def of_erased(
    commits: Iterable[Commit], known: Known, users: Mapping[str, User], read_at: datetime
) -> RetryLater | None:
    """Ask for a retry if a read gives a user who was just erased an older live subscription.

    A user is erased after canceling, and no row may be left to show that the read is out of date.
    """
    for row in (row for commit in commits for row in commit.rows):
        if isinstance(row, SubscriptionRow) and row.live and row.user_id:
            erased_at, stored = erasures.since(users[row.user_id].erasure), known.get(row.id)
            had_user = stored and stored.user_id == row.user_id
            if not had_user and row.created_at < erased_at and read_at < erased_at + LONGEST_LAG:
                return RetryLater(
                    f"{row.id} reads as live, and its user was just erased.", retries=None
                )
    return None


def of_awaited(customer: CustomerRow) -> RetryLater | None:
    """Ask for a retry if a subscription is waiting for its Checkout to name its user."""
    # An incomplete subscription has another event to come.
    for each in customer.subscriptions:
        if each.id in customer.unread_ids and not each.user_id and each.status != "incomplete":
            return RetryLater(f"{each.id} may be from a Checkout that still reads as open.")
    return None


def of_news(
    customer: CustomerRow, row: SubscriptionRow | None, context: Context, *, after_copy: bool
) -> RetryLater | None:
    """Ask for a retry if a customer's rows do not show what its event announced.

    `row` is the event's subscription. A renewal's news can come early, with its invoice's copy.
    """
    claimed = context.claim.checksum if context.claim else None
    claimed_status = context.claimed_status("subscription")
    is_of_features = context.says("customer", "features_changed")
    reason, shows = f"{context.object_id or customer.id} does not show its event.", True
    if is_of_features and customer.features is not None:
        shows = customer.deleted or claimed == claims.features_checksum(customer.features)
    elif context.says("customer", "updated") and claimed is not None:
        shows = customer.metadata_checksum in (None, claimed)
    elif row and row.live:
        shows = claimed_status in (None, "incomplete", row.status)
        if context.says("subscription", "updated") and not row.erased:
            # A thin event says only that something changed.
            has_changed = after_copy or row.synced_at > context.received_at - CLOCK_SKEW
            shows &= has_changed if claimed is None else claimed == claims.checksum(row)
    if shows or not context.is_unprocessed_event:
        return None
    # The sweep would not correct a customer without a live subscription, so it is waited for.
    is_checkable = claimed is not None or (is_of_features and customer.features)
    is_last_chance = is_checkable and not customer.subscriptions
    # Other statuses come and go, but few subscriptions go back into a trial.
    has_left_trial = claimed_status in ("active", "past_due", "unpaid", "paused")
    if is_last_chance or (has_left_trial and row and row.status == "trialing"):
        return RetryLater(reason)
    return if_recent(reason, context, customer.synced_at)


def of_order(state: str, context: Context) -> RetryLater | None:
    """Ask for a retry if the `CheckoutState` of a one-time payment lags behind its event."""
    reason, claimed = f"The payment reads as {state}.", context.claimed_status("session", "intent")
    if context.claimed_status("refund", "charge", "dispute"):
        claimed = "paid"
    if state == "failed" and context.claimed_status("intent") == "pending":
        # An intent reads the same before it is submitted as after it has failed.
        return if_recent(reason, context)
    return RetryLater(reason) if _is_behind("session", state, claimed) else None


def of_invoice(stored: Invoice | None, found: Invoice, context: Context) -> RetryLater | None:
    """Ask for a retry if an invoice's status or attempts go back on its row or on the event."""
    attempts = found.attempt_count
    reason = f"{found.id} reads as {found.status} after {attempts} attempts."
    if stored and (
        _is_behind("invoice", found.status, stored.status) or attempts < stored.attempt_count
    ):
        return RetryLater(reason, retries=None)
    if found.status != "open" or not context.is_about(found.id, "payment_failed"):
        return precedes_event("invoice", found.status, context)
    claimed = context.claim.attempt_count if context.claim else None
    if attempts < (1 if claimed is None else claimed):
        return RetryLater(reason)
    # A thin event does not say which attempt failed.
    is_same = claimed is None and stored and attempts == stored.attempt_count
    return if_recent(reason, context) if is_same else None


def of_credit(
    stored: Invoice | None, found: Invoice, notes: CreditNotes | None, context: Context
) -> RetryLater | None:
    """Ask for a retry unless an invoice shows all its credit notes, the event's own among them."""
    was, now = (stored.amount_credited or 0) if stored else 0, found.amount_credited or 0
    reason, claimed = (
        f"{found.id} reads as credited with {now}.",
        context.claimed_status("credit_note"),
    )
    if stored and now < was and claimed != "void":
        # Only an open invoice's credit note can be voided.
        return RetryLater(reason, None if stored.status == "paid" else 2)
    if notes:
        retry = precedes_event("credit_note", notes.own_status, context)
        return retry if notes.amount == now else RetryLater(reason)
    # If the API key may not list the notes, only a change of the sum shows the event's note.
    if not claimed or (now < was if claimed == "void" else now > was):
        return None
    # Nothing else would ever take back what a paid invoice gave, so that is worth the whole wait.
    return RetryLater(reason) if found.status == "paid" else if_recent(reason, context)


def of_refunds_and_disputes(
    stored: SaleRow | None, found: RefundsAndDisputes | None, context: Context
) -> RetryLater | None:
    """Ask for a retry if a refund or a dispute goes back on the sale's row or on the event."""
    if found is None:
        return None
    read = {each.id: each.status for some in found for each in some}
    own = read.get(context.object_id or "", "missing")
    retries = [
        precedes_event("refund", own, context),
        precedes_event("dispute", own, context),
        precedes_event("charge", "refunded" if found.refunds else "missing", context),
    ]
    if stored:
        retries += (
            _goes_back("refund", e.id, read.get(e.id, ""), e.status) for e in stored.refunds
        )
        # An open dispute can be an appeal, and return to `lost`.
        closed = (each for each in stored.disputes if each.outcome != "open")
        retries += (_goes_back("dispute", e.id, read.get(e.id, ""), e.status) for e in closed)
    return longest_retry(retries)
