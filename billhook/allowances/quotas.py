"""What seats of plans are worth in one allowance, at one time and over time."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from math import inf
from typing import NamedTuple

from billhook.formats.catalog import Allowance, PerSeat
from billhook.formats.funding import FOREVER
from billhook.plans import Plans

Seats = Mapping[str, int]
"""By plan. They are negative where more was credited back than paid for."""
Level = float
"""What a whole window includes: a whole number, or `inf` if it is unlimited."""
Measure = Callable[[int, int], Fraction]
"""How many windows lie between two times."""


@dataclass(frozen=True)
class Quotas:
    allowance: Allowance
    plans: Plans

    def seats(self, priced: Iterable[tuple[Iterable[str], int]]) -> Seats:
        """Return the seats of this allowance's plans, given prices' names and quantities."""
        seats: dict[str, int] = {}
        for names, quantity in priced:
            for plan in self.plans.of_features(names):
                if plan in self.allowance.plans:
                    seats[plan] = seats.get(plan, 0) + quantity
        return seats

    def level(self, seats: Seats) -> Level:
        """Return what a whole window of these seats includes. A flat quota counts once."""
        total: Level = 0
        for plan, count in seats.items():
            match self.allowance.plans.get(plan, 0):
                case PerSeat(per_seat):
                    total += per_seat * count
                case int(quota):
                    total += quota * min(count, 1)
                case _:
                    total += inf if count > 0 else 0
        return total

    def lesser(self, *choices: Seats) -> Seats:
        return min(choices, key=self.level)


def as_level(amount: int | str) -> Level:
    return inf if isinstance(amount, str) else amount


def added(*parts: Seats) -> Seats:
    total: dict[str, int] = {}
    for seats in parts:
        for plan, count in seats.items():
            total[plan] = total.get(plan, 0) + count
    return total


def negated(seats: Seats) -> Seats:
    return {plan: -count for plan, count in seats.items()}


class Stretch(NamedTuple):
    start: int
    end: int
    seats: Seats


class Timeline:
    """The level at each time, of stretches that may overlap."""

    def __init__(self, stretches: Iterable[Stretch], level: Callable[[Seats], Level]) -> None:
        changes: dict[int, list[Seats]] = defaultdict(list)
        for start, end, seats in stretches:
            if start < end:
                changes[start].append(seats)
                changes[end].append(negated(seats))
        self._times = [-FOREVER, *sorted(changes)]
        self._levels: list[Level] = [0]
        held: Seats = {}
        for time in self._times[1:]:
            held = added(held, *changes[time])
            self._levels.append(level(held))

    def at(self, time: int) -> Level:
        return self._levels[bisect_right(self._times, time) - 1]

    def lowest(self, start: int, end: int) -> Level:
        return min(level for _, _, level in self._steps(start, end))

    def highest(self, start: int, end: int) -> Level:
        return max(level for _, _, level in self._steps(start, end))

    def first_fall(self, start: int, end: int) -> int | None:
        steps = pairwise(self._steps(start - 1, end + 1))
        return next((time for (*_, was), (time, _, level) in steps if level < was), None)

    def worth(self, start: int, end: int, measure: Measure, unlimited: Level = 0) -> Fraction:
        """Return each level times its share of a window. Unlimited time counts as `unlimited`."""
        steps = ((a, b, unlimited if e == inf else e) for a, b, e in self._steps(start, end))
        return sum((int(level) * measure(a, b) for a, b, level in steps if level), Fraction())

    def _steps(self, start: int, end: int) -> Iterator[tuple[int, int, Level]]:
        times = [start, *(each for each in self._times if start < each < end), max(start, end)]
        return ((a, b, self.at(a)) for a, b in pairwise(times))
