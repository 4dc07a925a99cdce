"""What the time of a fetch proves: that it saw an event."""

from datetime import datetime, timedelta
from typing import NamedTuple

CLOCK_SKEW = timedelta(seconds=1)


class Span(NamedTuple):
    """When a read from Stripe began and ended."""

    began_at: datetime
    ended_at: datetime


def covers(fetched_at: datetime | None, since: datetime) -> bool:
    """Return whether a fetch that began then must have seen what another worker knew `since`."""
    return fetched_at is not None and fetched_at > since + CLOCK_SKEW
