"""Billing periods by the UTC calendar. `every` is a price's `recurring`."""

from calendar import monthrange
from datetime import UTC, datetime
from fractions import Fraction

from billhook.simulator.events import Json

HOUR = 3600
DAY = 24 * HOUR

SECONDS = {"day": DAY, "week": 7 * DAY}
"""The intervals that always have the same length."""
_MONTHS = {"month": 1, "year": 12}
_MEAN_MONTH = 2_629_746


def after(start: int, every: Json, count: int = 1) -> int:
    """The time `count` periods later. A day that the month lacks becomes its last."""
    interval, count = str(every["interval"]), count * int(every["interval_count"])
    if interval in SECONDS or not count:
        return start + count * SECONDS.get(interval, 0)
    moment = datetime.fromtimestamp(start, UTC)
    year, month = divmod(moment.year * 12 + moment.month - 1 + count * _MONTHS[interval], 12)
    day = min(moment.day, monthrange(year, month + 1)[1])
    return int(moment.replace(year, month + 1, day).timestamp())


def mean_length(every: Json) -> int:
    """About how many seconds a period has. It is equal for 12 months and for a year."""
    interval: str = every["interval"]
    seconds = SECONDS.get(interval) or _MONTHS[interval] * _MEAN_MONTH
    return int(seconds * every["interval_count"])


def around(anchor: int, every: Json, at: int) -> tuple[int, int]:
    """The start and end of the period that holds `at`.

    Each is counted from the anchor, so that the 31st comes back after February.
    """
    count = round((at - anchor) / mean_length(every))
    nearest = after(anchor, every, count)
    if nearest <= at:
        return nearest, after(anchor, every, count + 1)
    return after(anchor, every, count - 1), nearest


def share(anchor: int, every: Json, start: int, end: int) -> Fraction:
    """How many periods lie between two times, to the second."""
    total = Fraction()
    while start < end:
        begins, ends = around(anchor, every, start)
        total += Fraction(min(end, ends) - start, ends - begins)
        start = ends
    return total
