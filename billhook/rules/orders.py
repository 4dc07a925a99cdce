"""An order's row and its changes."""

from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from billhook.formats.rows import LONG_AGO, Commit, InvoiceRow, OrderRow
from billhook.rules import erasures, purchases, sales
from billhook.rules.access import User
from billhook.rules.context import ONLY_ONCE, Context
from billhook.rules.sales import Fact, RefundsAndDisputes

# Only an event tells of a failed debit. A later read shows it as pending, and must not undo that.
_PROGRESS = ("pending", "failed", "paid")


def is_all_announced(stored: OrderRow) -> bool:
    """Return whether the order's own event would find nothing left to announce."""
    return stored.status == "pending" or f"order.{stored.status}" in stored.announced


def merged(stored: OrderRow | None, fresh: OrderRow) -> OrderRow:
    """Return the row for what Stripe says, keeping what only the stored row knows."""
    if stored is None:
        return replace(fresh, version=1)
    return replace(
        fresh,
        user_id=sales.user_of(stored, fresh),
        status=max(stored.status, fresh.status, key=_PROGRESS.index),
        # A later read of the same lines would lack a lookup key that has moved on since.
        line_items=stored.line_items or fresh.line_items,
        submitted_at=max(filter(None, (stored.submitted_at, fresh.submitted_at)), default=None),
        amount_paid=fresh.amount_paid or (stored.amount_received if stored.status == "paid" else 0),
        paid_at=stored.paid_at,
        invoice_credited=stored.invoice_credited,
        credited_apart=stored.credited_apart,
        is_counted=stored.is_counted,
        version=stored.version + 1,
        announced=stored.announced,
    )


def lacks_credit(order: OrderRow, invoice: InvoiceRow) -> bool:
    """Return whether the order's invoice has credit that is yet to be taken off what it gives."""
    return order.is_counted and with_credit(order, invoice) != order


def with_credit(order: OrderRow, invoice: InvoiceRow) -> OrderRow:
    # Credit on a paid invoice cannot be taken back.
    return replace(
        order,
        invoice_credited=max(order.invoice_credited, invoice.amount_credited or 0),
        credited_apart=max(order.credited_apart, invoice.credited_apart),
    )


def apply(
    stored: OrderRow | None,
    row: OrderRow,
    reversals: RefundsAndDisputes | None,
    user: User | None,
    context: Context,
) -> Commit:
    """Return the commit that stores a `merged` row, and the access that it gives its `user`."""
    erased = user.erasures if user else {}
    row = replace(row, paid_at=_paid_late_at(row, stored, context))
    row = sales.with_refunds_and_disputes(erasures.filtered(row, stored, erased), stored, reversals)
    row, changes = sales.announce(row, stored, _facts(row, stored, context), context)
    return purchases.commit(stored, row, changes, user, context)


def _paid_late_at(row: OrderRow, stored: OrderRow | None, context: Context) -> datetime | None:
    """Return when a bank debit settled. Only its event says so; otherwise it is taken as now."""
    if row.status != "paid" or context.is_import:
        return row.paid_at
    if context.is_about(row.id, "paid") and context.happened_at > LONG_AGO:
        return context.happened_at
    return context.now if stored and stored.status != "paid" else row.paid_at


def _facts(row: OrderRow, before: OrderRow | None, context: Context) -> Iterator[Fact]:
    if row.status == "pending":
        return
    seen = before is not None and before.status == row.status
    novelty = sales.novelty(seen=seen, changed=bool(before), since=row.created_at, context=context)
    # The order has its PaymentIntent's id if that was stored before its session was listed.
    is_of_session = (context.object_id or "").startswith("cs_")
    is_about_it = is_of_session or context.object_id in (row.id, row.payment_intent_id or row.id)
    # A success page can be an old bookmark, so only an event makes an old order news.
    is_own = is_about_it and not context.is_call
    yield Fact(f"order.{row.status}", ONLY_ONCE, novelty, is_own, {})
