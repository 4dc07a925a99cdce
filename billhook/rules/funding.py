"""What a subscription's bills have paid for, in the form in which its user's row carries that."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import groupby, pairwise

from msgspec.structs import replace

from billhook.formats import funding as facts
from billhook.formats.bills import Bill, BillLine, BillsRow, History
from billhook.formats.funding import Funding, Overcredit, Span, price_key, seconds
from billhook.formats.rows import SubscriptionRow, UserRow
from billhook.formats.schema import short_digest
from billhook.rules import spans

DAY = 86_400
REMEMBERED = 400 * DAY
"""How long paid time is remembered, which is longer than a yearly window."""
MOST_SPANS = 100
RECENT = 35 * DAY
"""How long it is remembered instead, once there are more than `MOST_SPANS` spans."""
MOST_ENDED = 20
MOST_UNPAID = 20


def given_to(user: UserRow, funding: Mapping[str, Funding | None], now: datetime) -> UserRow:
    """Return a user's row with this funding of subscriptions. None removes a subscription's."""
    held = {id: each for id, each in {**user.funding, **funding}.items() if each is not None}
    ended = sorted((e.ended_at, id) for id, e in held.items() if e.ended_at is not None)
    recent = {id for at, id in ended[-MOST_ENDED:] if at > seconds(now) - REMEMBERED}
    kept = {id: each for id, each in held.items() if each.ended_at is None or id in recent}
    return replace(user, funding=kept)


def of(row: BillsRow, subscription: SubscriptionRow, now: datetime) -> Funding | None:
    """Return a subscription's funding, or None if there is nothing to keep of it."""
    if not (history := row.history):
        return None
    funding = _with_bills(history, row.bills, subscription, seconds(now))
    if funding.opening and any(e.start <= funding.opening[0].start < e.end for e in funding.paid):
        funding = replace(funding, opening=())
    if subscription.live:
        funding = _with_changes(funding, history, row.bills)
    elif funding.paid or funding.unpaid or funding.opening or funding.overcredits:
        funding = _with_end(funding, history, seconds(subscription.ends_at or now))
    else:
        return None
    lines = (line for bill in row.bills for line in bill.lines)
    names = {**_names_on(lines), **funding.prices}
    shown = {price_key(each.price_id) for each in subscription.items if subscription.live}
    return replace(funding, prices={key: names[key] for key in sorted(prices_in(funding) - shown)})


def folded(history: History, bills: Sequence[Bill]) -> History:
    """Return the history with bills that are no longer kept summed up in it."""
    now = seconds(bills[-1].created_at)
    known = _with_bills(history, bills, None, now)
    horizon = now - (RECENT if len(known.paid) > MOST_SPANS else REMEMBERED)
    known = replace(
        known,
        paid=spans.since(known.paid, horizon),
        unpaid=tuple(each for each in known.unpaid if each.end > horizon),
        lapsed=tuple(each for each in known.lapsed if each.end > horizon),
        overcredits=tuple(each for each in known.overcredits if each.at > horizon)[-MOST_SPANS:],
    )
    # A line without an amount may be of a price of 0, which must not come to look like a paid one.
    charged = (line for bill in bills for line in bill.lines if line.amount)
    names = {**_names_on(charged), **known.prices}
    unpaid = (*history.folded_unpaid, *(short_digest(e.id) for e in bills if not e.is_kept))
    return replace(
        history,
        known=replace(known, prices=names),
        folded_until=max(now, history.folded_until),
        folded_unpaid=unpaid[-MOST_UNPAID:],
    )


def refolded(history: History, bill: Bill) -> History:
    """Return the history after news of a bill that it has summed up: a dispute, or a payment."""
    known, id = history.known, short_digest(bill.id)
    was_unpaid = id in history.folded_unpaid
    if bill.lost and not was_unpaid:
        known = replace(
            known, paid=spans.less(known.paid, spans.netted(_beyond_presumed(bill, history)))
        )
    elif bill.is_kept and was_unpaid:
        lines = list(_spans_of(bill, history))
        known = replace(known, unpaid=spans.less(known.unpaid, lines))
    else:
        return history
    others = tuple(each for each in history.folded_unpaid if each != id)
    return folded(replace(history, known=known, folded_unpaid=others), [bill])


def prices_in(funding: Funding) -> set[str]:
    lines = (span for each in funding.overcredits for span in each.spans)
    parts = (funding.paid, funding.on_terms, funding.unpaid, funding.opening, funding.held, lines)
    return {span.price for part in parts for span in part}


def _names_on(lines: Iterable[BillLine]) -> dict[str, tuple[str, ...]]:
    """Return each line's price and product ids. An invoice's line shows no lookup key."""
    return {price_key(e.price_id): tuple(filter(None, (e.price_id, e.product_id))) for e in lines}


def _with_changes(funding: Funding, history: History, bills: Sequence[Bill]) -> Funding:
    """Add what was held since the last invoice that counts, which took in all that was pending."""
    counted = (each for each in bills if each.is_kept or _is_on_terms(each, funding))
    billed_at = max((seconds(each.created_at) for each in counted), default=0)
    changes = [each for each in history.changes if each.at > billed_at]
    if not changes:
        return replace(funding, held_since=billed_at)
    held = (
        Span(price, seats, each.at, following.at)
        for each, following in pairwise(changes)
        for price, seats in each.seats.items()
    )
    return replace(
        funding,
        held_since=changes[0].at,
        held=spans.merged(held),
        changed_at=changes[-1].at if len(changes) > 1 else 0,
    )


def _is_on_terms(bill: Bill, funding: Funding) -> bool:
    """Return whether a bill counts before it is paid. `due_at` leaves out overdue bills."""
    return bill.status == "open" and 0 < funding.due_at <= seconds(bill.due_at)


def _with_end(funding: Funding, history: History, ended_at: int) -> Funding:
    """Add the end, and for one that had become free, how long it may have stayed so."""
    if funding.free_at and history.changes:
        last = history.changes[-1]
        funding = replace(funding, changed_at=last.at if last.seats else ended_at)
    return replace(funding, ended_at=ended_at)


def _with_bills(
    history: History, bills: Sequence[Bill], subscription: SubscriptionRow | None, now: int
) -> Funding:
    """Add bills to what is known, oldest first. Without a `subscription`, their time is past."""
    funding, voided = history.known, list[Span]()
    money_lasts_until = facts.paid_until(funding.paid)
    for bill in _charges_first(bills):
        lines = list(_spans_of(bill, history))
        has_failed = _has_failed(bill, subscription, funding.waived_until, now)
        if bill.is_first and funding.opening and not history.trial_end:
            is_under_way = bill.status == "open" and not has_failed
            metered = (each for each in funding.opening if each.price in history.unbilled)
            funding = replace(funding, opening=(*(lines if is_under_way else ()), *metered))
        if has_failed:
            funding = _with_failure(funding, bill, lines, history)
        elif bill.status == "void" and bill.billing_reason == "subscription_cycle":
            # A customer can make Stripe void the invoice of a change, but not that of a renewal.
            voided += lines
            ends = (each.end for each in lines)
            funding = replace(funding, waived_until=max([funding.waived_until, *ends]))
        elif bill.status == "paid":
            lines = _beyond_presumed(bill, history)
            funding = _with_payment(funding, bill, lines, voided, money_lasts_until)
            money_lasts_until = (
                facts.paid_until(funding.paid) if bill.amount_paid else money_lasts_until
            )
        elif bill.status == "open" and bill.due_at:
            due_at = min(filter(None, (funding.due_at, seconds(bill.due_at))))
            on_terms = spans.merged((*funding.on_terms, *_beyond_presumed(bill, history)))
            funding = _with_credits_made_good(replace(funding, on_terms=on_terms, due_at=due_at))
    return funding


def _charges_first(bills: Sequence[Bill]) -> Iterator[Bill]:
    """Yield bills by age. Within one second, a credit comes after the charge that it takes back."""

    def prices(bill: Bill, sign: int) -> set[tuple[str, int | None]]:
        return {(each.price_id, each.quantity) for each in bill.lines if sign * each.amount > 0}

    for _, same_second in groupby(bills, key=lambda each: each.created_at):
        waiting = sorted(same_second, key=lambda each: sum(e.amount for e in each.lines) < 0)
        while waiting:
            charged = {price for each in waiting for price in prices(each, 1)}
            ready = (each for each in waiting if not prices(each, -1) & (charged - prices(each, 1)))
            waiting.remove(bill := next(ready, waiting[0]))
            yield bill


def _has_failed(
    bill: Bill, subscription: SubscriptionRow | None, waived_until: int, now: int
) -> bool:
    """Return whether a bill's payment failed. What a merchant voids or waives is their gift."""
    if bill.status == "uncollectible":
        # Paused collection can mark a bill so too, but never asks for the money first.
        return bool(bill.attempted or bill.due_at) or seconds(bill.created_at) >= waived_until
    if bill.status != "open":
        return bill.lost or (bill.status == "void" and bill.is_first)
    is_behind = not subscription or subscription.status != "active"
    return bill.has_failed or is_behind or (bill.due_at is not None and seconds(bill.due_at) <= now)


def _with_failure(funding: Funding, bill: Bill, lines: list[Span], history: History) -> Funding:
    paid = funding.paid
    for each in bill.period_lines if funding.adoption else ():
        start, end = seconds(each.start), min(seconds(each.end), history.presumed_until)
        if funding.adoption and start <= funding.adoption.at and start < end:
            paid = tuple(spans.without(paid, start, end))
    charges = [each for each in lines if each.seats > 0]
    lapsed = spans.without(charges, seconds(bill.disputed_at or bill.due_at), facts.FOREVER)
    return replace(
        funding,
        paid=paid,
        unpaid=spans.merged((*funding.unpaid, *charges)),
        lapsed=spans.merged((*funding.lapsed, *lapsed)),
    )


def _with_payment(
    funding: Funding, bill: Bill, lines: list[Span], voided: list[Span], money_lasts_until: int
) -> Funding:
    """Add a paid bill's lines, unless they are paid by a credit for time that is unpaid."""
    before, net = (*funding.paid, *funding.on_terms), list(spans.netted(lines))
    if sum(each.amount for each in bill.lines) >= 0 or _covers(before, net):
        return _with_credits_made_good(replace(funding, paid=spans.merged((*funding.paid, *net))))
    is_forgiven = not funding.unpaid and _covers((*before, *voided), net)
    overcredit = Overcredit(max(money_lasts_until, seconds(bill.created_at)), tuple(net))
    return (
        funding if is_forgiven else replace(funding, overcredits=(*funding.overcredits, overcredit))
    )


def _with_credits_made_good(funding: Funding) -> Funding:
    """Count as ordinary the credits for time whose charge was paid or put on terms later."""
    for each in funding.overcredits:
        if _covers((*funding.paid, *funding.on_terms), each.spans):
            others = tuple(e for e in funding.overcredits if e is not each)
            paid = spans.merged((*funding.paid, *each.spans))
            return _with_credits_made_good(replace(funding, paid=paid, overcredits=others))
    return funding


def _covers(paid: Sequence[Span], lines: Sequence[Span]) -> bool:
    """Return whether all the time that these lines credit was paid for."""
    short = [each for each in spans.netted((*paid, *lines)) if each.seats < 0]
    credits = (each for each in lines if each.seats < 0)
    return not any(
        a.price == b.price and a.start < b.end and b.start < a.end for a in credits for b in short
    )


def _beyond_presumed(bill: Bill, history: History) -> list[Span]:
    """Leave out what the items of an adopted subscription already showed."""
    adopted_at = history.known.adoption.at if history.known.adoption else 0
    lines: list[Span] = []
    for each in bill.lines:
        own = _spans_of(replace(bill, lines=(each,)), history)
        is_its_period = not each.proration and seconds(each.end) == history.presumed_until
        was_shown = seconds(each.start) < adopted_at + is_its_period
        lines += spans.without(own, 0, history.presumed_until) if was_shown else own
    return lines


def _spans_of(bill: Bill, history: History) -> Iterator[Span]:
    """Yield the lines that are for time ahead, and are neither a trial's nor a grant's."""
    granted = [each for each in bill.lines if each.product_id == history.granted_product]
    is_given = 0 <= sum(each.amount for each in granted) <= bill.discount_on(granted)
    for each in bill.lines:
        price, start = price_key(each.price_id), seconds(each.start)
        looks_back = not each.proration and each.end <= bill.created_at
        is_trial = (
            not each.amount and history.trial_end and (bill.is_first or start < history.trial_end)
        )
        is_granted = is_given and each in granted
        # Without an amount, a line of a price that was never seen may be for one of 0.
        is_free = price in history.unbilled or not (each.amount or price in history.known.prices)
        if each.quantity and not (looks_back or is_trial or is_granted or is_free):
            seats = -each.quantity if each.amount < 0 else each.quantity
            yield Span(price, seats, start, seconds(each.end))
