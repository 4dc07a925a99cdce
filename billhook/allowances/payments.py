"""What all of a user's subscriptions give together, over time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property

from billhook.allowances.holdings import PAYING, Holding
from billhook.allowances.quotas import (
    Level,
    Quotas,
    Seats,
    Stretch,
    Timeline,
    added,
)
from billhook.allowances.windows import DAY, position
from billhook.formats.funding import FOREVER


class Payments:
    """The quota over time, by four measures.

    `features` are the plans that entitlements give, for as long as any subscription is paid.
    """

    def __init__(self, holdings: Sequence[Holding], quotas: Quotas, features: Seats) -> None:
        self.holdings, self._quotas, self._features = holdings, quotas, features
        self.period = quotas.allowance.resets or "month"

    @cached_property
    def paid(self) -> Timeline:
        """What is paid for and still held."""
        return self._timeline(lambda each: each.paid)

    @cached_property
    def due(self) -> Timeline:
        """What is paid for, and what is given on trust after that."""
        return self._timeline(lambda each: (*each.paid, *each.trusted))

    @cached_property
    def settled(self) -> Timeline:
        """What a past window's use is set against. An invoice that is only late counts as paid."""
        return self._timeline(
            lambda each: (*each.paid, *(each.trusted if each.expects_an_invoice else ()))
        )

    @cached_property
    def billed(self) -> Timeline:
        """The most that a window may ever have included."""
        return Timeline((e for each in self.holdings for e in each.billed), self._quotas.level)

    def seats_at(self, time: int) -> Seats:
        """Return the seats that are due at a time."""
        stretches = _until_the_end(lambda each: (*each.paid, *each.trusted), self.holdings)
        return self._with_features(added(*(e.seats for e in stretches if e.start <= time < e.end)))

    def first_credit(self, start: int, end: int) -> int | None:
        """Return the first time between two at which a credit begins or exceeds its charge."""
        times = [min(a, holding.end) for holding in self.holdings for a, _ in holding.credited]
        short = _until_the_end(lambda each: each.below_zero, self.holdings)
        times += (max(each.start, start) for each in short if each.end > start)
        return min((each for each in times if start <= each <= end), default=None)

    def left_over(self, start: int, end: int) -> Fraction:
        """Return what the subscriptions that ended between two times had still paid for."""
        ended = (each for each in self.holdings if each.paid and not each.subscription)
        then = (each for each in ended if start <= max(each.end - 1, each.paid[0].start) < end)
        return sum((self._worth(each.paid, each.end) for each in then), Fraction())

    def overcredited(self, start: int, end: int) -> int:
        """Return what was credited without having been paid for, and falls between two times."""
        timelines = (Timeline(each, self._quotas.level) for each in self._overcredits(start, end))
        worths = (each.worth(-FOREVER, FOREVER, self._windows_bought) for each in timelines)
        return sum(max(0, -int(each)) for each in worths)

    def credited_ahead(self, time: int) -> int:
        """Return what has been credited for time after this one, beyond what was paid for it."""
        short = [e for each in self.holdings if each.subscription for e in each.below_zero]
        return -int(self._worth(short, time)) if short else 0

    def first_overcredit(self, start: int) -> int:
        """Return the earliest time credited by the overcredits that fall due from `start` on."""
        lines = (line for each in self._overcredits(start, FOREVER) for line in each)
        return min((each.start for each in lines), default=FOREVER)

    def _overcredits(self, start: int, end: int) -> Iterator[list[Stretch]]:
        return (e for each in self.holdings for at, e in each.overcredits if start <= at < end)

    def _worth(self, stretches: Iterable[Stretch], since: int) -> Fraction:
        """Return the worth of time outside any window, counted back from its end as Stripe does."""
        timeline = Timeline(stretches, self._quotas.level)
        return timeline.worth(since, FOREVER, lambda start, end: -position(start, self.period, end))

    def _windows_bought(self, start: int, end: int) -> Fraction:
        """Return the most windows that a credit buys. One for 28 days can pay for 31."""
        windows = -position(start, self.period, end)
        # A month that ends on the 28th of February can have begun on the 31st.
        months = max(-position(start + shift, "month", end + shift) for shift in (0, DAY))
        return max(windows, 31 * min(Fraction(1), months)) if self.period == "day" else windows

    def _timeline(self, stretches_of: Callable[[Holding], Iterable[Stretch]]) -> Timeline:
        return Timeline(_until_the_end(stretches_of, self.holdings), self._level)

    def _level(self, seats: Seats) -> Level:
        return self._quotas.level(self._with_features(seats))

    def _with_features(self, seats: Seats) -> Seats:
        return added(seats, self._features) if seats.get(PAYING) else seats


def _until_the_end(
    stretches_of: Callable[[Holding], Iterable[Stretch]], holdings: Iterable[Holding]
) -> Iterator[Stretch]:
    for holding in holdings:
        yield from (each._replace(end=min(each.end, holding.end)) for each in stretches_of(holding))
