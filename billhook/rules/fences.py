"""Comparing the time of a fetch with times from other workers, whose clocks may differ."""

from datetime import datetime, timedelta
from typing import NamedTuple

CLOCK_SKEW = timedelta(seconds=1)


class Span(NamedTuple):
    """When a read from Stripe began and ended."""

    began_at: datetime
    ended_at: datetime


def covers(fetched_at: datetime | None, since: datetime) -> bool:
    """Return whether a fetch began so long after `since` that it saw all that happened by then."""
    return fetched_at is not None and fetched_at > since + CLOCK_SKEW
