"""Keeping a subscription's bills, whatever the order in which its invoices are read."""

from collections.abc import Iterable
from datetime import datetime

import msgspec
from msgspec.structs import replace

from billhook.formats.bills import Bill, BillLine, BillsRow
from billhook.formats.funding import seconds
from billhook.formats.rows import InvoiceRow
from billhook.rules import access, funding

MAX_BYTES = 200_000
OLDEST_KEPT = 3
_PROGRESS = {"open": 0, "uncollectible": 1, "paid": 2, "void": 2}


def of(invoice: InvoiceRow) -> Bill:
    """Return the facts of an invoice that access and credits depend on."""
    one_time = {each.price_id for each in invoice.line_items}
    lines = (
        BillLine(
            price_id=each.price_id,
            product_id=each.product_id,
            quantity=each.quantity,
            amount=each.amount,
            start=each.period_start,
            end=each.period_end,
            proration=each.proration,
            discount=each.amount_discount or 0,
        )
        for each in invoice.lines
        if each.price_id and each.price_id not in one_time
        if each.period_start and each.period_end and each.period_start < each.period_end
    )
    failures = (e for e in invoice.announced or () if e.startswith("invoice.payment_failed"))
    disputes = (each.created_at for each in invoice.disputes)
    return Bill(
        id=invoice.id,
        version=invoice.version,
        status=invoice.status,
        billing_reason=invoice.billing_reason,
        created_at=invoice.created_at,
        due_at=invoice.due_at,
        amount_paid=invoice.amount_paid,
        amount_discount=invoice.amount_discount or 0,
        attempted=invoice.attempt_count > 0,
        has_failed=any(failures),
        lost=access.is_lost(invoice),
        disputed_at=max(disputes) if access.is_lost(invoice) else None,
        lines=tuple(lines),
    )


def with_invoices(row: BillsRow, invoices: Iterable[InvoiceRow]) -> BillsRow:
    """Return the row with what these invoices say, still with its stored version."""
    by_id, history = {each.id: each for each in row.bills}, row.history
    for bill in (of(each) for each in invoices if each.status in _PROGRESS):
        if bill.id in by_id or not history or seconds(bill.created_at) > history.folded_until:
            by_id[bill.id] = _later(by_id.get(bill.id, bill), bill)
        elif bill.version:
            history = funding.refolded(history, bill)
    known = sorted(by_id.values(), key=_age)
    kept = _still_needed(known)
    if history and (dropped := [each for each in known if each not in kept]):
        history = funding.folded(history, dropped)
    return replace(row, bills=kept, history=history)


def _later(known: Bill, read: Bill) -> Bill:
    """Merge two reads of one invoice. Failures and disputes come from its newest stored row."""
    if replace(read, version=known.version) == known:
        return known
    stored = max(read, known, key=lambda each: each.version)
    furthest = max(read, known, key=lambda each: _PROGRESS[each.status])
    own = ("version", "has_failed", "lost", "disputed_at")
    return replace(furthest, **{name: getattr(stored, name) for name in own})


def _age(bill: Bill) -> tuple[datetime, bool, datetime, str]:
    """Stripe's times are whole seconds, and a trial can be ended in the second that it began."""
    began_at = max((each.start for each in bill.lines), default=bill.created_at)
    return bill.created_at, not bill.is_first, began_at, bill.id


def _still_needed(bills: list[Bill]) -> tuple[Bill, ...]:
    """Drop the bills for periods that are over, up to the last period that money paid for."""
    bills = list(bills)
    while len(bills) > 1 and _is_past(bills[0], bills[1:]):
        bills = bills[1:]
    # Hundreds of changes in one period must not push out the bill that went unpaid.
    while len(bills) > OLDEST_KEPT + 1 and len(msgspec.json.encode(bills)) > MAX_BYTES:
        del bills[OLDEST_KEPT]
    return tuple(bills)


def _is_past(bill: Bill, later: list[Bill]) -> bool:
    ended_at = max((each.end for each in bill.lines), default=bill.created_at)
    paid = (each for each in later if each.is_kept and (bill.is_kept or each.amount_paid))
    return any(line.start >= ended_at for each in paid for line in each.period_lines)
