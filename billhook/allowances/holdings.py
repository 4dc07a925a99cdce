"""What one subscription gives over time: as far as it is paid for, and then on trust."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise

from dateutil.relativedelta import relativedelta  # type: ignore[import-untyped]

from billhook.allowances.quotas import Quotas, Seats, Stretch, added, negated
from billhook.allowances.windows import DAY, window_at
from billhook.formats import funding as facts
from billhook.formats.funding import FOREVER, Funding, Span, seconds
from billhook.models import Item, SubscriptionSummary

TRUSTED_AFTER = 7 * DAY
"""Seats that were paid for a shorter time do not open the next window before it is paid for."""
SHORT_INTERVALS = {"day": DAY, "week": 7 * DAY}
"""For a price with one of these intervals, a quarter of the period is long enough."""
PAYING = ""
"""A pseudo-plan that is among the seats while a subscription is paid for, whatever its prices."""


class Holding:
    """A subscription with its funding. One that has ended has only the funding."""

    def __init__(
        self, subscription: SubscriptionSummary | None, funding: Funding, quotas: Quotas, now: int
    ) -> None:
        self.subscription, self.funding, self._quotas = subscription, funding, quotas
        items = subscription.items if subscription else ()
        self._names = {**funding.prices, **{facts.price_key(e.price_id): e.names for e in items}}
        self._overdue = funding.on_terms if now >= funding.due_at else ()
        self._paid = (*funding.paid, *(() if self._overdue else funding.on_terms))
        self._unpaid = (*funding.unpaid, *self._overdue)
        self.is_active = bool(subscription and subscription.active)
        # The event that tells of a planned end can be late.
        planned_end = seconds(subscription.ends_at) if subscription else funding.ended_at
        self.end = min(planned_end or FOREVER, FOREVER if self.is_active else now)
        # A metered item is billed afterwards, so it needs no invoice of its own.
        metered = quotas.seats((e.names, 1) for e in items if e.quantity is None and not e.withheld)
        self._riders = {PAYING: 1, **metered}
        self._metered = {facts.price_key(e.price_id) for e in items if e.quantity is None}
        self._billed_seats = facts.billed_seats(subscription) if subscription else {}
        self.present = self._seats(self._billed_seats.items())

    @property
    def names_the_allowance(self) -> bool:
        credited = (each for _, stretches in self.overcredits for each in stretches)
        return bool(self.present) or any(each.seats for each in (*self.billed, *credited))

    @property
    def is_billed(self) -> bool:
        """Whether the subscription gives access, and is neither a trial nor a grant."""
        subscription = self.subscription
        is_free = not subscription or subscription.granted or subscription.status == "trialing"
        return self.is_active and not is_free

    def is_behind(self, since: int) -> bool:
        """Return whether the subscription has paid for time after `since`, and is still billed."""
        has_paid = any(each.end > since for each in self.paid)
        return has_paid and self.is_billed and bool(self.present)

    @cached_property
    def paid(self) -> list[Stretch]:
        """The seats that were both paid for and held, also beyond the subscription's end."""
        return [
            each._replace(seats=added({} if self._is_false(each) else each.seats, self._riders))
            for each in self._invoiced
        ]

    def _is_false(self, stretch: Stretch) -> bool:
        """Return whether time was credited whose invoice is overdue. No event may tell of that."""
        return bool(self._overdue) and self._quotas.level(stretch.seats) < 0

    @cached_property
    def _invoiced(self) -> list[Stretch]:
        funding, stretches = self.funding, []
        cuts = {time for each in (*self._paid, *funding.held) for time in (each.start, each.end)}
        for start, end in pairwise(sorted({*cuts, funding.held_since, funding.changed_at})):
            if any(each.start <= start < each.end for each in self._paid):
                seats = self._seats_at(self._paid, start)
                if self.subscription and start >= funding.held_since:
                    is_present = start >= funding.changed_at
                    held = self.present if is_present else self._seats_at(funding.held, start)
                    seats = self._quotas.lesser(seats, held)
                stretches.append(Stretch(start, end, seats))
        return stretches

    @property
    def below_zero(self) -> Iterator[Stretch]:
        """The paid time for which more was credited than charged."""
        return (each for each in self.paid if self._quotas.level(each.seats) < 0)

    @cached_property
    def trusted(self) -> list[Stretch]:
        """The seats that go on when the paid time is over, until a payment fails."""
        subscription, sequel = self.subscription, self._sequel
        if not (subscription and sequel and self.is_billed and subscription.status == "active"):
            return []
        if self._has_failed_in(sequel.start, FOREVER) or not self._billed_seats:
            return []
        seats = added(self._quotas.lesser(sequel.seats, self.present), self._riders)
        # Where an earlier price is still paid for, only what that lacks is given on trust.
        lesser, start = self._quotas.lesser, sequel.start
        overlaps = (
            Stretch(max(a, start), b, negated(lesser(paid, seats)))
            for a, b, paid in self.paid
            if b > start
        )
        return [Stretch(start, self.end, seats), *overlaps]

    @cached_property
    def expects_an_invoice(self) -> bool:
        """Whether an invoice is expected to pay for the trusted time.

        No invoice will come if the period was stretched or restarted without one.
        """
        if not (self.subscription and self._sequel):
            return False
        paid_until, began_at = self._sequel.start, facts.period_start(self.subscription)
        anchor = seconds(self.subscription.billing_anchor) or paid_until
        items = self.subscription.items
        is_whole = any(map(_has_a_whole_period, items))
        was_due = any(_begins_a_period(each, anchor, paid_until) for each in items)
        is_restarted = anchor > paid_until or (anchor == paid_until and not self.funding.opening)
        has_renewed = began_at > paid_until and is_whole and was_due and not is_restarted
        is_yet_to_renew = facts.period_end(self.subscription) <= paid_until
        is_a_renewal = began_at != anchor and (is_whole or self.end < FOREVER)
        has_just_renewed = began_at == paid_until and bool(is_a_renewal or self.funding.opening)
        # Switching the interval and back can begin a period without an invoice.
        has_switched = self.funding.changed_at or paid_until < self.funding.held_since < began_at
        is_plain = self.subscription.collection_paused or not has_switched
        return is_yet_to_renew or (is_plain and (has_just_renewed or has_renewed))

    @cached_property
    def billed(self) -> list[Stretch]:
        """The most seats that may ever have been given, whatever became of the money."""
        charges = (each for each in (*self._paid, *self._unpaid) if each.seats > 0)
        stretches = [self._stretch(each) for each in charges]
        # A span's seats were trusted from its end until the next invoice, whatever that billed.
        # That is a debt, unless the merchant waived the time that followed.
        renewals, waived_until = {each.start for each in stretches}, self.funding.waived_until
        ended = [each for each in stretches if each.end in renewals or each.end >= waived_until]
        for _, end, seats in ended:
            billed_at = min((each for each in renewals if each >= end), default=end)
            stretches.append(Stretch(end, max(billed_at, end + 1), seats))
        if self._sequel:
            end = max(self.end, self._sequel.start + 1)
            stretches.append(self._sequel._replace(end=end))
        return stretches

    @property
    def lapsed(self) -> Iterator[tuple[int, int]]:
        """The times that are not paid for but once counted, and still hold the windows in place."""
        funding = self.funding
        yield from ((each.start, each.end) for each in funding.lapsed)
        yield from self._trusted_in_vain()
        yield from self._between_payments()
        due_at = funding.due_at
        yield from ((e.start, min(e.end, due_at)) for e in self._overdue if e.start < due_at)

    def _trusted_in_vain(self) -> Iterator[tuple[int, int]]:
        """Yield the unbilled time on trust before an end, a price of 0 or a failed invoice."""
        times = []
        for earlier, free_at in pairwise((0, *self.funding.free_at)):
            ends = (each.end for each in self.paid if earlier <= each.start < free_at)
            times.append((max(ends, default=free_at), free_at))
        if sequel := self._sequel:
            stops = [each.start for each in self._unpaid if each.end > sequel.start]
            stops += [] if self.subscription else [self.end]
            times.append((sequel.start, min(stops, default=sequel.start)))
        return (each for each in times if each[0] < each[1] and not self._has_failed_in(*each))

    def _between_payments(self) -> Iterator[tuple[int, int]]:
        """Yield the gaps in the paid time whose invoice is late, or was never made."""
        opening = [(each.start, each.end) for each in self.funding.opening[:1]]
        yield from opening if self.paid else ()
        times = (*opening, *((each.start, each.end) for each in self.paid))
        charged = [each.start for each in (*self.funding.opening, *self._paid) if each.seats > 0]
        for (_, start), (end, _) in pairwise(sorted(times)):
            is_excused = end - start < DAY or not self._has_failed_in(start, end)
            charged_at = max((each for each in charged if each < start), default=0)
            was_free = any(charged_at < each <= end for each in self.funding.free_at)
            if start < end and is_excused and not was_free:
                yield start, end

    def _has_failed_in(self, start: int, end: int) -> bool:
        return any(each.start < end and start < each.end for each in self._unpaid)

    @cached_property
    def credited(self) -> list[tuple[int, int]]:
        """The times for which money went back, or will with the next invoice."""
        level, credits = self._quotas.level, (each for each in self._paid if each.seats < 0)
        capped = (
            e for e in self.paid if level(e.seats) < level(self._seats_at(self._paid, e.start))
        )
        return [*((e.start, e.end) for e in credits), *((e.start, e.end) for e in capped)]

    @property
    def is_steady(self) -> bool:
        """Whether all that the subscription ever gave is paid for, or soon will be."""
        has_changed = len({(each.start, each.end) for each in self._paid}) > 1
        has_lost = has_changed or self.credited or self._unpaid or self.funding.overcredits
        return (
            not has_lost and self.end == FOREVER and bool(self.trusted) and self.expects_an_invoice
        )

    @property
    def overcredits(self) -> Iterator[tuple[int, list[Stretch]]]:
        for each in self.funding.overcredits:
            yield each.at, [self._stretch(span) for span in each.spans]
        if false := list(filter(self._is_false, self._invoiced)):
            yield self.funding.due_at, false

    @cached_property
    def _sequel(self) -> Stretch | None:
        """What follows the paid time: the same seats again, or a new subscription's first seats."""
        funding, paid_until = self.funding, self._paid_until()
        if funding.opening and (start := funding.opening[0].start) >= paid_until:
            # The first invoice may be for a smaller plan, which was scheduled for the trial's end.
            held = (self._seats_at(funding.held, e.start) for e in funding.held if e.start >= start)
            seats = self._quotas.lesser(self._seats_at(funding.opening, start), *held)
            return Stretch(start, FOREVER, seats)
        # A subscription that was free when its paid time ran out has no renewal to trust.
        went_free = all(each.start < funding.free_since for each in self._paid)
        is_back_later = max(funding.held_since, funding.changed_at) > paid_until
        if paid_until <= funding.free_since or (went_free and is_back_later):
            return None
        items = self.subscription.items if self.subscription else ()
        lengths = (
            SHORT_INTERVALS.get(e.interval or "", FOREVER) * (e.interval_count or 1) for e in items
        )
        earlier = paid_until - 1 - min([TRUSTED_AFTER, *(each // 4 for each in lengths)])
        last = (self._seats_at(self._paid, time) for time in (paid_until - 1, earlier))
        return Stretch(paid_until, FOREVER, self._quotas.lesser(*last))

    def _paid_until(self) -> int:
        """Return when the last paid period ends.

        Seats from before a change that were never credited can be paid for beyond that.
        """
        if subscription := self.subscription:
            start, end = facts.period_start(subscription), facts.period_end(subscription)
            if any(self._runs_out(each.price, end) for each in self._paid if each.end == end):
                return end
            if any(self._runs_out(price, start) for price in self._billed_seats):
                return start
        return facts.paid_until(self._paid)

    def _runs_out(self, price: str, at: int) -> bool:
        """Return whether fewer seats of a price are paid for from a time on than before it."""
        spans = [each for each in self._paid if each.price == price]
        before, after = (sum(e.seats for e in spans if e.start <= t < e.end) for t in (at - 1, at))
        return before > max(0, after)

    def _stretch(self, span: Span) -> Stretch:
        return Stretch(span.start, span.end, self._seats([(span.price, span.seats)]))

    def _seats_at(self, spans: Iterable[Span], time: int) -> Seats:
        return self._seats((e.price, e.seats) for e in spans if e.start <= time < e.end)

    def _seats(self, by_price: Iterable[tuple[str, int]]) -> Seats:
        billed = ((price, seats) for price, seats in by_price if price not in self._metered)
        return self._quotas.seats((self._names.get(price, ()), seats) for price, seats in billed)


def _begins_a_period(item: Item, anchor: int, time: int) -> bool:
    if length := SHORT_INTERVALS.get(item.interval or ""):
        return (time - anchor) % length == 0
    return window_at(time, "year" if item.interval == "year" else "month", anchor).start == time


def _has_a_whole_period(item: Item) -> bool:
    start, end, count = item.current_period_start, item.current_period_end, item.interval_count or 1
    months = {"month": count, "year": 12 * count}.get(item.interval or "", 0)
    days = {"day": count, "week": 7 * count}.get(item.interval or "", 0)
    length = relativedelta(months=months, days=days)
    # One of the two is cut short at the end of a month.
    return bool(start and end and (start + length == end or end - length == start))
