"""Sharing out the invoice list among the bulk consumers, in windows of a few seconds."""

from datetime import datetime, timedelta

from billhook.formats.messages import Message
from billhook.formats.settings import BULK_CONSUMERS
from billhook.rules.fences import covers
from billhook.store.renewals import InvoiceWindow, Renewals
from billhook.system.clock import Clock

WINDOW_SECONDS = 3
DELIVERY = timedelta(seconds=10)
"""A page covers only the events that arrived before it, so younger windows are left for later."""
PAGE_TIME = timedelta(seconds=20)
"""The time that it may take to read and store one page."""
POLL_SECONDS = 1


def take_window(
    renewals: Renewals, clock: Clock, message: Message, created: int, deadline: datetime
) -> InvoiceWindow | None:
    """Take a page of the window in which an event's invoice was `created`, or of a later one.

    If all are taken, wait while another consumer reads the event's own window. Single reads would
    only repeat that consumer's work.
    """
    own = created - created % WINDOW_SECONDS
    while (now := clock.now()) + PAGE_TIME <= deadline:
        last = min(own + BULK_CONSUMERS * WINDOW_SECONDS, int((now - DELIVERY).timestamp()))
        starts = range(own, max(own, last) + 1, WINDOW_SECONDS)
        stored = renewals.windows(message.account, starts)
        for start in starts:
            taken = _next_turn(start, stored.get(start), message, now)
            if taken and renewals.take_window(message.account, taken):
                return taken
        if own in stored and not stored[own].readers_at(now):
            break
        clock.sleep(POLL_SECONDS)
    return None


def _next_turn(
    start: int, known: InvoiceWindow | None, message: Message, now: datetime
) -> InvoiceWindow | None:
    """Go on with a window's pages, or begin again if its last pass is older than the event."""
    if known and not known.has_more and covers(known.began_at, message.received_at):
        return None
    goes_on = known if known and known.has_more else None
    return InvoiceWindow(
        start=start,
        version=known.version + 1 if known else 1,
        began_at=goes_on.began_at if goes_on else now,
        last_id=goes_on.last_id if goes_on else None,
        readers=known.readers_at(now) + 1 if known else 1,
        busy_until=now + PAGE_TIME,
    )
