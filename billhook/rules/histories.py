"""Noting, each time that a subscription is read, what its invoices will not tell."""

from datetime import datetime, timedelta
from itertools import pairwise

from msgspec.structs import replace

from billhook.formats import funding as facts
from billhook.formats import notes
from billhook.formats.bills import BillsRow, History, Seen
from billhook.formats.funding import Funding, Span, price_key, seconds
from billhook.formats.rows import SubscriptionRow
from billhook.rules import funding, subscriptions
from billhook.rules.context import Context

LATEST_INVOICE = timedelta(days=3)
"""Stripe gives up delivering an event after this."""
MOST_CHANGES = 20


def is_new(row: SubscriptionRow, bills: BillsRow, announce_from: datetime) -> bool:
    """Return whether billhook has, or is yet to get, all of a subscription's invoices."""
    is_young = row.synced_at < row.created_at + LATEST_INVOICE
    has_first = any(each.is_first for each in bills.bills)
    return (is_young or has_first) and not subscriptions.is_older(row, announce_from)


def lacks_bills(
    row: SubscriptionRow, before: SubscriptionRow | None, bills: BillsRow, context: Context
) -> bool:
    """Return whether a subscription's credits need its invoices, of which none has come.

    A new subscription's items do not say what was bought, since they can change before the first
    read. An adopted subscription counts as paid, until an invoice from before billhook is overdue.
    """
    has_credits = any(each.resets for each in context.policy.catalog.allowances.values())
    if bills.bills or not (has_credits and _is_paying(row)):
        return False
    if before:
        return before.status != row.status == "past_due"
    return not row.trial_end and is_new(row, bills, context.policy.announce_from)


def seen(
    bills: BillsRow, before: SubscriptionRow | None, row: SubscriptionRow, announce_from: datetime
) -> BillsRow:
    """Return a subscription's bills with its history brought up to this `row`."""
    history = bills.history
    if history is None and before is None and is_new(row, bills, announce_from):
        history = History()
    elif history is None:
        before = before or row
        if not before.live:
            return bills
        history = _presumed_paid(before)
    history = _with_prices(history, row, bills)
    if row.live:
        history = _with_change(_with_status(history, before, row), row)
    return replace(bills, history=history)


def _presumed_paid(row: SubscriptionRow) -> History:
    known = Funding.presumed(row, row.synced_at)
    until = max((each.end for each in known.paid), default=0)
    history = History(
        known=known, presumed_until=until, changes=(Seen(0, facts.billed_seats(row)),)
    )
    return replace(history, known=replace(known, prices=_names(row)))


def _with_prices(history: History, row: SubscriptionRow, bills: BillsRow) -> History:
    """Keep the names of the prices that are still in use, and which of them bill nothing ahead."""
    needed = funding.prices_in(history.known)
    needed |= {price for each in history.changes for price in each.seats}
    needed |= {price_key(line.price_id) for each in bills.bills for line in each.lines}
    prices = {key: names for key, names in history.known.prices.items() if key in needed}
    unbilled = {price_key(each.price_id) for each in row.items if not facts.is_billed_ahead(each)}
    return replace(
        history,
        known=replace(history.known, prices=prices | _names(row)),
        unbilled=tuple(sorted(unbilled | (needed & {*history.unbilled}))),
        trial_end=seconds(row.trial_end),
        granted_product=row.metadata.get(notes.GRANT, history.granted_product),
    )


def _with_status(history: History, before: SubscriptionRow | None, row: SubscriptionRow) -> History:
    """Note when a subscription becomes free, or its first seats when it begins to cost money."""
    known, was_paying = history.known, before is not None and _is_paying(before)
    if row.collection_paused or (before and before.collection_paused):
        known = replace(known, waived_until=facts.period_end(row))
    if was_paying and not _is_paying(row):
        free_at = (*known.free_at, _stripes_time(row))[-MOST_CHANGES:]
        known = replace(known, free_at=free_at, opening=())
    elif _is_paying(row) and not was_paying:
        start = facts.period_start(row) if before or row.trial_end else seconds(row.created_at)
        opening = (Span(price, n, start, start + 1) for price, n in _opening(before, row).items())
        known = replace(known, opening=tuple(opening))
    return replace(history, known=known)


def _opening(before: SubscriptionRow | None, row: SubscriptionRow) -> dict[str, int]:
    """Return the seats that are given on trust until a first invoice is paid.

    A sign-up has been charged for its seats, but in a trial anybody can set any number of them.
    They are the seats that were last seen, since a later change may be on no invoice yet.
    """
    seats = facts.billed_seats(before or row)
    if before and before.status in ("active", *facts.ARREARS_STATUSES):
        # From a price of 0 it is an increase like any other, which waits for its invoice.
        return {price_key(each.price_id): 1 for each in row.items if each.quantity is None}
    return dict.fromkeys(seats or facts.billed_seats(row), 1) if row.trial_end else seats


def _with_change(history: History, row: SubscriptionRow) -> History:
    seats, changes = facts.billed_seats(row), list(history.changes)
    if not changes or changes[-1].seats != seats:
        changes.append(Seen(max(_stripes_time(row), changes[-1].at) if changes else 0, seats))
    if len(changes) > MOST_CHANGES:
        _, shortest = min((b.at - a.at, n) for n, (a, b) in enumerate(pairwise(changes)))
        del changes[shortest]
    return replace(history, changes=tuple(changes))


def _names(row: SubscriptionRow) -> dict[str, tuple[str, ...]]:
    return {price_key(each.price_id): tuple(sorted(each.names)) for each in row.items}


def _is_paying(row: SubscriptionRow) -> bool:
    is_billed = row.status in ("active", *facts.ARREARS_STATUSES) and not row.granted
    return is_billed and bool(facts.billed_seats(row))


def _stripes_time(row: SubscriptionRow) -> int:
    """Return when a row was read. Under a test clock, the row's own dates can be ahead of that."""
    return max(seconds(row.synced_at), facts.period_start(row))
