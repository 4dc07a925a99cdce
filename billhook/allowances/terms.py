"""What a user's plans include now, and in which window."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from math import ceil, inf
from typing import NamedTuple

from billhook.allowances import debts, gifts, shares
from billhook.allowances.holdings import Holding
from billhook.allowances.payments import Payments
from billhook.allowances.quotas import Level, Quotas, added, as_level
from billhook.allowances.runs import LONGEST_NUDGE, Run, latest_run
from billhook.allowances.windows import CALENDAR, DAY, as_time, position, window_at
from billhook.balances import Reason
from billhook.formats.catalog import Period
from billhook.formats.funding import FOREVER, Funding, period_start, seconds
from billhook.formats.usage import FOR_GOOD, Counter, Debt, Window
from billhook.models import Access

KEPT_WINDOWS = 8
"""How many windows of each basis a counter keeps.

An earlier window can become current again, as the calendar's does after a cancellation.
"""


class Terms(NamedTuple):
    """A window with what it includes. `paid`, `pending` and `owed` are as in a `Balance`."""

    window: Window
    included: Level
    reason: Reason
    resets_at: int | None = None
    used_elsewhere: int = 0
    """What was used of other windows and counts in this one, as when they proved to be unpaid."""
    paid: int = 0
    pending: int = 0
    owed: int = 0
    given: Level = 0
    """What gifts add to a paid window, or give in another that a trial shares with them."""
    closed: tuple[Window, ...] = ()
    carried: Debt | None = None
    """The windows that a spend lets the counter forget, and the debt that it then carries."""


def terms(
    quotas: Quotas, access: Access, funding: Mapping[str, Funding], counter: Counter, now: int
) -> Terms:
    """Return the window in which a user spends now, with what their plans include in it."""
    allowance = quotas.allowance
    if allowance.resets:
        return _User(quotas, allowance.resets, access, funding, counter, now).terms()
    # Things held can be taken back, so their limit follows the subscriptions at once.
    if counter.limit is not None:
        return Terms(FOR_GOOD, as_level(counter.limit), "custom")
    held = {plan: seats or 1 for plan, seats in quotas.plans.held(access).items()}
    if held.keys().isdisjoint(allowance.plans):
        return Terms(FOR_GOOD, as_level(allowance.free), "free")
    return Terms(FOR_GOOD, quotas.level(held), "plan")


class _User:
    """One user's facts about an allowance that resets."""

    def __init__(
        self,
        quotas: Quotas,
        period: Period,
        access: Access,
        funding: Mapping[str, Funding],
        counter: Counter,
        now: int,
    ) -> None:
        # Stripe's time is ahead of ours under a test clock, or by skew.
        now = max([now, *(period_start(each) for each in access.subscriptions if each.active)])
        self.quotas, self.period, self.now = quotas, period, now
        self.used = {Window.from_id(id): used for id, used in counter.used.items()}
        self.carried = counter.debt or Debt()
        self.limit, self.given = counter.limit, counter.given
        self.free = as_level(quotas.allowance.free)
        self.holdings = holdings = _holdings(access, funding, quotas, now)
        self.gifts = gifts.gifts_of(holdings, access.purchases, quotas, now)
        # Stripe does not say which subscription gave a feature.
        by_price = quotas.seats((each.names, 1) for each in access.held)
        by_feature = quotas.seats([(access.features, 1)]).keys() - by_price.keys()
        self.features = dict.fromkeys(by_feature, 1)
        naming = [each for each in holdings if by_feature or each.names_the_allowance]
        self.payments = Payments(naming, quotas, self.features)

    def terms(self) -> Terms:
        holdings, now = self.payments.holdings, self.now
        run = latest_run(holdings, self.period, now)
        if run and now < run.paid_until:
            paid, level = self._paid(run, now), self.payments.due.at(now)
            is_given = self.gifts or self.limit is not None
            if is_given or not (paid.included < self.free <= level or level <= 0):
                return paid
            # A debt, or a plan that names no quota, must not leave them less than a stranger.
            stranger = self._given(is_behind=True)._replace(owed=paid.owed, pending=paid.pending)
            stranger = stranger._replace(resets_at=min(stranger.window.end, paid.window.end))
            return max(stranger, paid, key=self._left)
        if not (run and run.paid_until and any(each.is_behind(run.start) for each in holdings)):
            return self._given()
        last_paid, stranger = self._paid(run, run.paid_until - 1), self._given(is_behind=True)
        best = max(last_paid, stranger, key=self._left)
        return best._replace(reason="unpaid") if best.reason in ("plan", "free") else best

    def _paid(self, run: Run, time: int) -> Terms:
        """Return the terms of the paid window that holds a time."""
        anchor, is_present = self._anchor(run), time == self.now
        time = max(time, min(anchor, run.start + LONGEST_NUDGE)) if not run.is_adopted else time
        window, payments = window_at(time, self.period, anchor), self.payments
        # Use in a window that has since moved, or was never paid for, counts in this one.
        last = window.end if is_present else FOREVER
        counted = [e for e in self.used if e.basis == "anchor" and window.start <= e.start < last]
        given = self._gift_worth(window, counted, time) if is_present else 0
        shape = Terms(
            window,
            inf,
            "plan",
            resets_at=window.end if is_present else None,
            given=given if self.limit is None else as_level(self.limit),
            used_elsewhere=sum(self.used[each] for each in counted if each != window),
        )
        shape = self._closing(shape, anchor)
        if payments.due.at(time) == inf or self.limit is not None:
            return self._with_limit(shape)
        share = shares.of_window(window, time, payments, self._debt_at(window.start, anchor))
        included = share.included + given
        used = sum(self.used[each] for each in counted)
        # What was used of a gift that has since ended is no debt.
        used -= int(max(0, self.given.get(window.id, 0) - given))
        is_credited = payments.first_credit(window.start, window.end - 1) is not None
        return shape._replace(
            included=included,
            paid=share.paid,
            pending=self._pending(window, time) + share.pending,
            owed=share.owed + (int(max(0, used - included)) if is_credited else 0),
        )

    def _given(self, *, is_behind: bool = False) -> Terms:
        """Return the terms of a user who pays for no window now."""
        window, reason, resets_at = self._unpaid_window(is_behind=is_behind)
        included = self._gift_worth(window, [window], None) if self.gifts else self.free
        if self.features and not is_behind:
            # No invoice pays for these features, so they come from a trial or were set by hand.
            included = self.quotas.level(self.features) + (included if self.gifts else 0)
        terms = Terms(window, included, reason, resets_at, pending=self._pending(window, self.now))
        if window.basis in ("calendar", "grant") and any(e.kind == "trial" for e in self.gifts):
            terms = terms._replace(given=included)
        terms = terms if is_behind else self._with_limit(terms)
        if reason == "trial" and self.period == "day" and self.now >= window.start + DAY:
            # A trial is a single window, which must not leave them less than a stranger's day.
            today = window_at(self.now, "day", CALENDAR, "calendar")
            terms = max(terms, Terms(today, self.free, "free", today.end), key=self._left)
        return self._closing(terms, CALENDAR)

    def _unpaid_window(self, *, is_behind: bool) -> tuple[Window, Reason, int | None]:
        now, period = self.now, self.period
        rank = {"grant": 0, "lifetime": 1, "free": 2, "trial": 3}
        # The newest grant opens a window, so that none opens when an older one ends.
        grants = [each for each in self.gifts if each.kind == "grant"][-1:]
        gift = min(grants or self.gifts, key=lambda each: rank[each.kind], default=None)
        reason: Reason = gift.kind if gift else "free"
        holding = gift.holding if gift else None
        others = (each for each in self.holdings if each.is_active and not is_behind)
        oldest = holding or next(others, None)
        adoption = oldest.funding.adoption if oldest else None
        trial_end = (
            seconds(holding.subscription.trial_end) if holding and holding.subscription else 0
        )
        if adoption and adoption.at >= (holding.funding.free_since if holding else 0):
            # An adopted subscription keeps its windows, but an extended trial gets no new one.
            time = min(now, adoption.anchor - 1) if reason == "trial" else now
            window = window_at(time, period, adoption.anchor)
            is_last = reason == "trial" and window.end == adoption.anchor
            return window, reason, trial_end if is_last else window.end
        if gift and reason == "trial":
            return Window(gift.since, FOR_GOOD.end, "trial"), reason, trial_end or None
        if gift and reason == "grant":
            window = window_at(max(now, gift.since), period, gift.since, "grant")
        else:
            window = window_at(now, period, CALENDAR, "calendar")
        return window, reason, window.end

    def _anchor(self, run: Run) -> int:
        """Return when a run's windows count from. A lifetime plan keeps the calendar's."""
        is_for_life = any(e.kind == "lifetime" and e.since <= run.start for e in self.gifts)
        return CALENDAR if is_for_life and not run.is_adopted else run.anchor

    def _gift_worth(self, window: Window, counted: Iterable[Window], time: int | None) -> Level:
        if not self.gifts:
            return 0
        others = [
            gifts.Elsewhere(each, self.used[each], had_gifts=each.id in self.given)
            for each in self.used.keys() - set(counted)
        ]
        paid = {} if time is None else self.payments.seats_at(time)
        return gifts.worth(self.gifts, paid, window, others, self.quotas)

    def _pending(self, window: Window, time: int) -> int:
        """Return what the rest of a window would gain if all that is held were paid for."""
        billed = (each.present for each in self.holdings if each.is_billed)
        held = self.quotas.level(added(*billed, self.features))
        more = held - self.payments.due.at(time)
        share = window.share(max(time, window.start), window.end) if window.basis == "anchor" else 1
        return ceil(int(more) * share) if 0 < more < inf else 0

    def _debt_at(self, time: int, anchor: int) -> Debt:
        def measure(start: int, end: int) -> Fraction:
            return position(end, self.period, anchor) - position(start, self.period, anchor)

        anchored = [each for each in self.used if each.basis == "anchor"]
        moved = [e for e in anchored if e != window_at(e.start, self.period, anchor)]
        if not (self.carried.stands or moved) and all(e.is_steady for e in self.payments.holdings):
            return Debt(time)
        # An adopted trial or free plan has anchored windows too, from before its first bill.
        free = [e for e in moved if self.payments.billed.highest(-FOREVER, e.start + 1) <= 0]
        paid = {
            e: max(0, self.used[e] - self.given.get(e.id, 0)) for e in anchored if e not in free
        }
        return debts.debt_at(time, self.carried, paid, self.payments, measure)

    def _closing(self, terms: Terms, anchor: int) -> Terms:
        """Add the windows that are forgotten when this one is first spent in."""
        window = terms.window
        alike = sorted(each for each in self.used if each.basis == window.basis and each < window)
        closed, kept = alike[: 1 - KEPT_WINDOWS], alike[1 - KEPT_WINDOWS :]
        if not closed:
            return terms
        debt = self._debt_at(kept[0].start, anchor) if window.basis == "anchor" else self.carried
        return terms._replace(closed=tuple(closed), carried=debt)

    def _with_limit(self, terms: Terms) -> Terms:
        if self.limit is None:
            return terms
        return terms._replace(included=as_level(self.limit), reason="custom", pending=0)

    def _left(self, terms: Terms) -> Level:
        return max(0, terms.included - self.used.get(terms.window, 0) - terms.used_elsewhere)


def _holdings(
    access: Access, funding: Mapping[str, Funding], quotas: Quotas, now: int
) -> list[Holding]:
    """Return the live subscriptions, oldest first, and then those that have ended."""
    live = [
        Holding(e, funding.get(e.id) or Funding.presumed(e, as_time(now)), quotas, now)
        for e in access.subscriptions
    ]
    ended = (each for each in funding.values() if each.ended_at is not None)
    return [*live, *(Holding(None, each, quotas, now) for each in ended)]
