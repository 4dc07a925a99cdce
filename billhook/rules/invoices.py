"""An invoice's row and its changes."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from billhook.formats.routes import News
from billhook.formats.rows import Commit, InvoiceRow
from billhook.rules import erasures, purchases, sales
from billhook.rules.access import User
from billhook.rules.context import ONLY_ONCE, Context
from billhook.rules.erasures import Erasures
from billhook.rules.sales import Fact, RefundsAndDisputes

_BY_STATUS: dict[str, tuple[str, tuple[News, ...]]] = {
    "paid": ("invoice.paid", ("paid", "payment_failed")),
    "void": ("invoice.voided", ("voided",)),
    "uncollectible": ("invoice.uncollectible", ("written_off",)),
}
"""The change that announces a status, and the events that make it news."""


class Fresh(NamedTuple):
    """An invoice's `merged` row, with what was read of the invoice and is not stored as it is."""

    invoice: InvoiceRow
    status_since: datetime
    subscription_status: str | None = None
    reversals: RefundsAndDisputes | None = None


def is_all_announced(stored: InvoiceRow, context: Context) -> bool:
    """Return whether this event would find nothing left to announce."""
    facts = _facts(Fresh(stored, stored.created_at), stored, context)
    return all(fact.name in stored.announced for fact in facts if fact.is_events_own)


def merged(stored: InvoiceRow | None, fresh: InvoiceRow) -> InvoiceRow:
    """Return the row for what Stripe says, keeping what only the stored row knows."""
    lines = () if fresh.order_id else fresh.line_items
    if stored is None:
        return replace(fresh, version=1, line_items=lines)
    return replace(
        fresh,
        user_id=sales.user_of(stored, fresh),
        line_items=stored.line_items if lines and stored.has_keys else lines,
        has_keys=stored.has_keys,
        is_counted=stored.is_counted,
        credit_announced=stored.credit_announced,
        credited_apart=stored.credited_apart if fresh.amount_credited else 0,
        version=stored.version + 1,
        announced=stored.announced,
    )


def apply(
    stored: InvoiceRow | None, fresh: Fresh, erased: Erasures, user: User | None, context: Context
) -> Commit:
    """Return the commit that stores a `merged` row. A counted invoice needs its `user`."""
    row = erasures.filtered(fresh.invoice, stored, erased)
    row = sales.with_refunds_and_disputes(row, stored, fresh.reversals)
    facts = list(_facts(fresh, stored, context))
    if has_news := _has_news_of_credit(stored, row, context):
        fields = {"subscription_status": fresh.subscription_status}
        facts.append(Fact("invoice.credited", str(row.version), "new", True, fields))
    if has_news or (row.credit_announced is None and not row.amount_credited):
        row = replace(row, credit_announced=row.amount_credited)
    row, changes = sales.announce(row, stored, facts, context)
    return purchases.commit(stored, row, changes, user, context)


def _has_news_of_credit(stored: InvoiceRow | None, row: InvoiceRow, context: Context) -> bool:
    """Return whether to announce the credit. Credit of unknown age needs its own event."""
    if context.is_import or row.amount_credited is None:
        return False
    if row.credit_announced is not None:
        return row.amount_credited != row.credit_announced
    is_new = stored is None and row.created_at >= context.policy.announce_from
    is_own = context.says("credit_note", "credited", "credit_voided") and context.is_news
    has_credit = bool(row.amount_credited or (stored and stored.amount_credited))
    return has_credit and (is_own or is_new)


def _facts(fresh: Fresh, stored: InvoiceRow | None, context: Context) -> Iterator[Fact]:
    invoice, fields = fresh.invoice, {"subscription_status": fresh.subscription_status}
    if invoice.status in _BY_STATUS:
        type, events = _BY_STATUS[invoice.status]
        untracked = stored is not None and stored.status_untracked and type != "invoice.paid"
        seen = untracked or (stored is not None and stored.status == invoice.status)
        novelty = sales.novelty(
            seen=seen, changed=bool(stored), since=fresh.status_since, context=context
        )
        yield Fact(type, ONLY_ONCE, novelty, context.is_about(invoice.id, *events), fields)
    elif invoice.status == "open":
        # An invoice also reads as open while a bank debit is under way, so these need their event.
        if invoice.attempt_count and context.is_about(invoice.id, "payment_failed"):
            attempt = f"attempt {invoice.attempt_count}"
            yield Fact("invoice.payment_failed", attempt, "new", True, fields)
        if context.is_about(invoice.id, "action_required"):
            yield Fact("invoice.action_required", ONLY_ONCE, "new", True, fields)
