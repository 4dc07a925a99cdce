"""When an allowance resets. Times are Unix seconds."""

from datetime import UTC, datetime
from fractions import Fraction
from functools import lru_cache

from dateutil.relativedelta import relativedelta  # type: ignore[import-untyped]

from billhook.formats.catalog import Period
from billhook.formats.usage import Basis, Window

CALENDAR = 0
"""Counted from this anchor, windows are the UTC calendar's."""
DAY = 86_400


def window_at(time: int, period: Period, anchor: int, basis: Basis = "anchor") -> Window:
    """Return the window that holds `time`. It may lie before the anchor."""
    _, start, end = _numbered(time, period, anchor)
    return Window(start, end, basis)


def position(time: int, period: Period, anchor: int) -> Fraction:
    """Return how many windows lie between the anchor and a time."""
    number, start, end = _numbered(time, period, anchor)
    return number + Fraction(time - start, end - start)


def as_time(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


@lru_cache(maxsize=1024)
def _numbered(time: int, period: Period, anchor: int) -> tuple[int, int, int]:
    """Return the number, start and end of the window that holds a time."""
    if period == "day":
        number = (time - anchor) // DAY
        return number, anchor + number * DAY, anchor + (number + 1) * DAY
    origin, then, months = as_time(anchor), as_time(time), 1 if period == "month" else 12

    def start_of(number: int) -> int:
        # As in Stripe, the 31st is the last day of a shorter month, and the 31st again after it.
        return int((origin + relativedelta(months=number * months)).timestamp())

    number = (12 * (then.year - origin.year) + then.month - origin.month) // months
    number -= start_of(number) > time
    return number, start_of(number), start_of(number + 1)
