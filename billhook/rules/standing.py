"""Whether a subscription is paid for, which Stripe's status does not say.

Access is withheld only on evidence: an invoice that is missing or late withholds nothing.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from billhook.formats import notes, revisions
from billhook.formats.bills import UNPAID_STATUSES, Bill
from billhook.formats.funding import ARREARS_STATUSES
from billhook.formats.rows import SubscriptionRow
from billhook.models import ACTIVE_STATUSES, Withheld

LONGEST_ARREARS = timedelta(days=65)
"""This outlasts the two months for which Stripe can retry a payment."""


def judged(
    row: SubscriptionRow, before: SubscriptionRow | None, bills: Sequence[Bill], now: datetime
) -> SubscriptionRow:
    """Return the row with `granted`, `withheld` and its arrears worked out from its bills."""
    if not row.live:
        row = _with_grant(row, before, None) if before is None else row
        return replace(row, withheld=None, in_arrears_since=None, given_up=())
    now = _stripes_time(row, bills, now)
    if before and before.collection_paused and not row.collection_paused:
        row = replace(row, collection_resumed_at=now)
    last_paid, since = _split_at_last_paid_period(bills)
    row = _with_withheld_items(_with_grant(row, before, last_paid), last_paid, now)
    owed = [each for each in since if _is_owed(each, row, before)]
    given_up = _given_up(row, before, since, owed)
    reasons: dict[Withheld, bool] = {
        "grant_ended": _has_outlasted_its_grant(row, last_paid, since, now),
        "first_payment_failed": _has_failed_its_first_payment(row, since),
        "dispute_lost": _has_lost_its_payment(row, before, [*filter(None, [last_paid]), *since]),
        "unpaid": any(each.is_for_a_period for each in given_up) or _is_long_unpaid(owed, now),
    }
    withheld = next((reason for reason, holds in reasons.items() if holds), None)
    return replace(
        row,
        withheld=withheld if row.status in ACTIVE_STATUSES else None,
        given_up=tuple(each.id for each in given_up),
        in_arrears_since=_in_arrears_since(row, before, since, owed, now),
    )


def needs_every_invoice(
    row: SubscriptionRow, before: SubscriptionRow | None, now: datetime
) -> bool:
    """Return whether a `judged` row must be checked against Stripe's list of its invoices.

    An invoice whose event is late could otherwise lock a payer out, or hide a write-off.
    """
    is_known = before is not None and before.revision >= revisions.STANDING
    was_status = before.status if before else None
    had_given_up = before.given_up if before else ()
    was_behind = before is not None and before.in_arrears_since is not None
    was_refused = was_status in ARREARS_STATUSES or (was_status == "incomplete" and was_behind)
    # While Stripe calls it active, only the invoices tell that its arrears have begun or ended.
    have_arrears_changed = row.status == "active" and bool(row.in_arrears_since) != was_behind
    return (
        row.withheld is not None
        or any(each.withheld for each in row.items)
        or (row.status == "past_due" and not is_known)
        or (was_refused and row.status in ACTIVE_STATUSES - {was_status})
        or have_arrears_changed
        or (row.status == "unpaid" and (was_status, had_given_up) != ("unpaid", row.given_up))
        or _may_be_long_unpaid(row, now)
    )


def is_outdated(row: SubscriptionRow, bills: Sequence[Bill], now: datetime) -> bool:
    """Return whether a stored row would be judged otherwise by these bills."""
    was, is_now = (
        (each.withheld, each.granted, each.items, each.given_up, each.in_arrears_since is None)
        for each in (row, judged(row, row, bills, now))
    )
    return was != is_now


def is_due(row: SubscriptionRow, now: datetime) -> bool:
    """Return whether time alone, with no event, may have ended a stored row's access."""
    # Beside other items the granted one may be paid for, so one look after the grant's end will do.
    is_unjudged = len(row.items) > 1 and not _is_past_its_grant(row, row.synced_at)
    is_grant_over = row.active and (row.granted or is_unjudged) and _is_past_its_grant(row, now)
    return is_grant_over or _may_be_long_unpaid(row, now)


def _may_be_long_unpaid(row: SubscriptionRow, now: datetime) -> bool:
    since = row.in_arrears_since
    return row.active and since is not None and since + LONGEST_ARREARS <= now


def _stripes_time(row: SubscriptionRow, bills: Sequence[Bill], now: datetime) -> datetime:
    """Return the time. Under a test clock, only the subscription's own dates tell it."""
    seen = max([_period_start(row), *(each.created_at for each in bills)])
    return seen if row.test_clock_id else max(seen, now)


def _period_start(row: SubscriptionRow) -> datetime:
    starts = filter(None, (each.current_period_start for each in row.items))
    return max(starts, default=row.created_at)


def _split_at_last_paid_period(bills: Sequence[Bill]) -> tuple[Bill | None, list[Bill]]:
    """Return the newest bill that paid for a period, and the bills after it.

    A change of plan credits unused time even if that was never paid for. A period that is then
    settled mostly from such credit is not paid either.
    """
    last_paid, since, has_false_credit = None, list[Bill](), False
    for bill in bills:
        if any(each.amount < 0 for each in bill.lines):
            has_false_credit |= any(each.is_for_a_period and not each.is_kept for each in since)
        price = sum(each.amount for each in bill.period_lines) - bill.amount_discount
        is_from_false_credit = has_false_credit and 2 * bill.amount_paid < price
        if bill.is_for_a_period and bill.is_kept and not is_from_false_credit:
            last_paid, since, has_false_credit = bill, [], False
        else:
            since.append(bill)
    return last_paid, since


def _is_owed(bill: Bill, row: SubscriptionRow, before: SubscriptionRow | None) -> bool:
    """Return whether a bill is still owed. Nothing is owed for a time of paused collection."""
    resumed_at = row.collection_resumed_at
    is_free = row.collection_paused or (resumed_at is not None and bill.created_at < resumed_at)
    # A payment that waits for its payer to confirm it counts as no attempt.
    behind_since = before.in_arrears_since if before else None
    dates = (bill.created_at, *(each.start for each in bill.period_lines))
    is_of_arrears = behind_since is not None and behind_since <= max(dates)
    was_asked_for = bill.attempted or bill.due_at or bill.status == "open" or is_of_arrears
    return bill.status in UNPAID_STATUSES and bool(was_asked_for) and not is_free


def _has_failed_its_first_payment(row: SubscriptionRow, bills: Sequence[Bill]) -> bool:
    """Return whether the first payment bounced. Stripe can leave the subscription active then."""
    first = next((each for each in bills if each.is_first and each.due_at is None), None)
    if first is None:
        return False
    if first.status == "open":
        return row.status == "past_due" and (first.attempted or first == _deciding_bill(bills))
    return first.status in ("void", "uncollectible")


def _deciding_bill(bills: Sequence[Bill]) -> Bill | None:
    """Return the bill that Stripe's status goes by."""
    return next((each for each in reversed(bills) if each.status != "void"), None)


def _has_lost_its_payment(
    row: SubscriptionRow, before: SubscriptionRow | None, bills: Sequence[Bill]
) -> bool:
    """Return whether a dispute took the last payment for a period, or most of what was paid."""
    # A dispute of an earlier period does not lock out somebody whose renewal is still on its way.
    has_failed = any(each.has_failed and each.status != "paid" for each in bills)
    # One that was written off before it was first read never showed its failure.
    has_failed |= any(each.status == "uncollectible" and each.attempted for each in bills)
    was_lost = before is not None and before.withheld == "dispute_lost"
    has_no_renewal_coming = was_lost or has_failed or row.status == "past_due"
    began_at = _period_start(row)
    lost = [
        each
        for each in bills
        if each.lost and (has_no_renewal_coming or any(line.end > began_at for line in each.lines))
    ]
    kept = sum(each.amount_paid for each in bills if each.is_kept)
    return any(e.is_for_a_period for e in lost) or sum(e.amount_paid for e in lost) > kept


def _is_long_unpaid(owed: Sequence[Bill], now: datetime) -> bool:
    since = _first_due(owed)
    return since is not None and since + LONGEST_ARREARS <= now


def _given_up(
    row: SubscriptionRow,
    before: SubscriptionRow | None,
    bills: Sequence[Bill],
    owed: Sequence[Bill],
) -> list[Bill]:
    """Return the owed bills for which Stripe has marked the subscription `unpaid`.

    Writing one off makes it active again, but access comes back only with a payment or a void.
    """
    ids = {*before.given_up} if before else set()
    is_unexplained = before is not None and before.status == "unpaid" and not ids
    if (row.status == "unpaid" or is_unexplained) and (bill := _deciding_bill(bills)):
        ids.add(bill.id)
    return [each for each in owed if each.id in ids]


def _in_arrears_since(
    row: SubscriptionRow,
    before: SubscriptionRow | None,
    bills: Sequence[Bill],
    owed: Sequence[Bill],
    now: datetime,
) -> datetime | None:
    """Return when the subscription fell behind, or None if it is not behind.

    Stripe's status does not tell. It is active again after a write-off, whose event may still be
    on its way, and it goes by the newest invoice, which hides an older one that is overdue.
    """
    was_behind = before is not None and before.in_arrears_since is not None

    def is_late(bill: Bill) -> bool:
        is_overdue = bill.due_at is not None and bill.due_at < now
        was_declined = row.status == "incomplete" and bill.has_failed
        is_unpaid_period = bill.is_for_a_period and (was_behind or is_overdue or was_declined)
        return is_unpaid_period or bill.status == "uncollectible"

    # A pause of collection forgives a debt, but writing that off is still no payment.
    is_written_off = any(e.status == "uncollectible" and (e.attempted or e.due_at) for e in bills)
    stays_behind = was_behind and is_written_off and not row.collection_paused
    is_behind = row.status in ARREARS_STATUSES or stays_behind or any(map(is_late, owed))
    return (_first_due(owed) or _period_start(row)) if is_behind else None


def _first_due(owed: Sequence[Bill]) -> datetime | None:
    return min((e.due_at or e.created_at for e in owed if e.is_for_a_period), default=None)


def _with_grant(
    row: SubscriptionRow, before: SubscriptionRow | None, last_paid: Bill | None
) -> SubscriptionRow:
    """Fill in a grant's terms as they were given, since the portal can change its end and seats."""
    free = row.metadata.get(notes.GRANT)
    if not free:
        return row if row.erased else replace(row, granted=False)
    days, quantity = (_noted_number(row, e) for e in (notes.GRANT_DAYS, notes.GRANT_QUANTITY))
    noted_end = (row.started_at or row.created_at) + timedelta(days=days) if days else None
    ends = (noted_end, row.trial_end, before.grant_ends_at if before else None)
    seats = quantity or (before.granted_quantity if before else None)
    is_paid_for = last_paid is not None and last_paid.charges_for(free)
    return replace(
        row,
        granted=all(each.product_id == free for each in row.items) and not is_paid_for,
        grant_ends_at=max(filter(None, ends), default=row.created_at),
        granted_quantity=seats or next((each.quantity for each in row.items), None),
    )


def _with_withheld_items(
    row: SubscriptionRow, last_paid: Bill | None, now: datetime
) -> SubscriptionRow:
    """Withhold the item of an ended grant that has other items beside it, until it is paid for."""
    if not (free := row.metadata.get(notes.GRANT)):
        return row if row.erased else _withholding(row, None)
    billed = {each.product_id for each in last_paid.period_lines} if last_paid else {free}
    has_other_items = len(billed | {each.product_id for each in row.items}) > 1
    was_free = free in billed and not (last_paid and last_paid.charges_for(free))
    is_over = has_other_items and was_free and _is_past_its_grant(row, now)
    return _withholding(row, free if is_over else None)


def _withholding(row: SubscriptionRow, product_id: str | None) -> SubscriptionRow:
    items = (replace(each, withheld=each.product_id == product_id) for each in row.items)
    return replace(row, items=tuple(items))


def _noted_number(row: SubscriptionRow, name: str) -> int | None:
    """Return a number from the metadata, or None if an edit in the Dashboard has garbled it."""
    text = row.metadata.get(name, "").strip()
    return int(text) if text.isascii() and text.isdigit() and len(text) < 7 else None


def _has_outlasted_its_grant(
    row: SubscriptionRow, last_paid: Bill | None, since: Sequence[Bill], now: datetime
) -> bool:
    """Return whether its grant is over, and no money has come for the present period.

    Switching to another product in a period that the grant's coupon made free is no payment.
    """
    if row.items and all(each.withheld for each in row.items):
        return True
    kept = [each for each in (last_paid, *since) if each and each.is_kept]
    # A bill that the customer's credit balance has paid shows no amount paid.
    charged = sum(sum(line.amount for line in e.lines) - e.amount_discount for e in kept)
    if not _is_past_its_grant(row, now) or charged > 0 or any(e.amount_paid for e in kept):
        return False
    return row.granted or (last_paid is not None and _renewed_for_free(row, last_paid))


def _renewed_for_free(row: SubscriptionRow, bill: Bill) -> bool:
    """Return whether a bill renewed the granted product at no cost. A trial is no renewal."""
    free = row.metadata.get(notes.GRANT, "")
    own = (each for each in bill.period_lines if each.product_id == free)
    return any(e.amount or e.quantity == 0 for e in own) and not bill.charges_for(free)


def _is_past_its_grant(row: SubscriptionRow, now: datetime) -> bool:
    ends_at = row.grant_ends_at
    return row.status != "trialing" and ends_at is not None and ends_at <= now
