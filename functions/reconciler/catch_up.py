"""List Stripe's recent events, and queue those that never arrived or were lost on the way."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta

from msgspec.structs import replace

from billhook.errors import (
    StripeForbidden,
    StripeNotFound,
    StripeRequestInvalid,
)
from billhook.formats.cursors import CatchUpCursor, EventSpan
from billhook.formats.messages import Message
from billhook.formats.routes import THIN_PREFIX, subscribed_types
from billhook.formats.rows import EventRow
from billhook.functions.reconciler.event_list import (
    TYPES_PER_LIST,
    EventList,
    EventPage,
    ListedEvent,
)
from billhook.functions.reconciler.job import Job
from billhook.functions.reconciler.run import Run
from billhook.stripe.api import Scope

STRIPE_RETENTION = timedelta(days=30)
OVERLAP = timedelta(hours=1)
"""Events can appear late in Stripe's list."""
SETTLING = timedelta(minutes=10)
"""An event has no row while it waits for its first attempt, so a busy queue gets this long."""
RETRIED_WITHIN = timedelta(hours=1)
"""Well over the longest backoff: a failed event that is not tried in this time has no message."""
DLQ_RETENTION = timedelta(days=14)
KEPT_DEAD = 1000
SECOND = timedelta(seconds=1)


class CatchUp(Job[CatchUpCursor]):
    cursor_type = CatchUpCursor

    def __init__(self, run: Run, *, thin: bool) -> None:
        super().__init__(run)
        self._thin = thin

    def begin(self, scope: Scope, cursor: CatchUpCursor) -> CatchUpCursor:
        run = self.run
        now = run.clock.now()
        since = unchecked_since(run, cursor)
        until = now - SETTLING if run.depth.total else now
        if run.should_defer() or since > until:
            return cursor
        window = EventSpan(
            since=since,
            until=until,
            thin=self._thin,
            types_left=tuple(subscribed_types(run.policy, thin=self._thin)),
        )
        return replace(cursor, unfinished=window)

    def step(self, scope: Scope, cursor: CatchUpCursor) -> CatchUpCursor:
        run, window = self.run, cursor.unfinished
        assert window
        page, types_left = self._next_page(scope, window)
        run.report.events_listed += len(page.events)
        listed = [each for each in page.events if each.event.livemode == run.policy.livemode]
        rows = self._rows(scope, listed, thin=window.thin)
        for each in reversed(listed):
            window = self._queue_if_lost(scope, each, rows.get(each.event.id), window)
        dead = (row.message.event_id for row in rows.values() if row.outcome == "dead")
        window = replace(window, types_left=types_left, position=page.next_position)
        cursor = replace(
            cursor,
            unfinished=window,
            dead=tuple(dict.fromkeys((*cursor.dead, *dead)))[-KEPT_DEAD:],
            skipped=run.skip(scope, page.undecodable, cursor.skipped),
        )
        if types_left:
            return cursor
        return replace(
            cursor,
            unfinished=None,
            checked_until=window.until,
            waiting_since=window.waiting_since,
            dead=self._revive_expired(scope, cursor.dead),
        )

    def _queue_if_lost(
        self, scope: Scope, listed: ListedEvent, row: EventRow | None, window: EventSpan
    ) -> EventSpan:
        """Queue an event that has no message. Note in the window if it needs another look."""
        event, created_at = listed
        if not row:
            message = Message.of(event, "catch_up", self.run.clock.now())
            self._queue(
                replace(
                    message, account=scope.account, context=scope.context, account_unconfirmed=False
                )
            )
        elif row.outcome != "failed":
            return window
        elif self._has_no_message(row):
            self._queue(row.message)
        return replace(window, waiting_since=min(created_at, window.waiting_since or created_at))

    def _next_page(self, scope: Scope, window: EventSpan) -> tuple[EventPage, tuple[str, ...]]:
        """Return the window's next page, and the types that are left to list after it."""
        listing = EventList(self.run.stripe, scope, window.since, window.until, window.thin)
        types = window.types_left
        if len(types) > TYPES_PER_LIST and not window.position:
            # A quiet account's events of all types fit one page, which halves its reads.
            page = listing.page(types)
            if not (page.next_position or page.undecodable):
                return page, ()
        page = listing.page(types[:TYPES_PER_LIST], window.position)
        return page, types if page.next_position else types[TYPES_PER_LIST:]

    def _rows(self, scope: Scope, listed: list[ListedEvent], *, thin: bool) -> dict[str, EventRow]:
        """Return each event's row by its id, or else the row of its twin in the other style.

        Twins have different ids, so an event that came as its twin would be forwarded twice.
        """
        rows = self.run.store.log.events(scope.account, (each.event.id for each in listed))
        missed = [each for each in listed if each.event.id not in rows]
        twins = self._list_twins(scope, missed, thin=not thin) if missed else []
        twin_rows = self.run.store.log.events(scope.account, (each.event.id for each in twins))
        # Events of one second cannot be told apart, so each twin that never came counts as a loss.
        alike = defaultdict(list)
        for twin in sorted(twins, key=lambda each: each.event.id in twin_rows):
            alike[_likeness(twin)].append(twin_rows.get(twin.event.id))
        queued_ids = {id for id, row in rows.items() if row.message.source == "catch_up"}
        for each in (*(e for e in listed if e.event.id in queued_ids), *missed):
            if (found := alike[_likeness(each)]) and (row := found.pop(0)):
                rows.setdefault(each.event.id, row)
        return rows

    def _list_twins(
        self, scope: Scope, missed: list[ListedEvent], *, thin: bool
    ) -> list[ListedEvent]:
        times = [each.created_at.replace(microsecond=0) for each in missed]
        listing = EventList(self.run.stripe, scope, min(times), max(times) + SECOND, thin)
        prefix = THIN_PREFIX if thin else ""
        types = {prefix + e.event.type for e in missed if not e.event.type.startswith("v2.")}
        if not types:
            return []
        # An account or key without the other style has no twins.
        with suppress(StripeForbidden, StripeNotFound, StripeRequestInvalid):
            return [each for page in listing.pages(sorted(types)) for each in page.events]
        return []

    def _has_no_message(self, failed: EventRow) -> bool:
        run = self.run
        return not run.depth.total or _last_tried(failed) < run.clock.now() - RETRIED_WITHIN

    def _revive_expired(self, scope: Scope, dead: Iterable[str]) -> tuple[str, ...]:
        """Queue the dead events that the DLQ has dropped. Return the ids to go on watching."""
        watched = []
        for id, row in self.run.store.log.events(scope.account, dead).items():
            if row.processed_at or row.outcome == "discarded":
                continue
            if _last_tried(row) < self.run.clock.now() - DLQ_RETENTION:
                self._queue(row.message)
            else:
                watched.append(id)
        return tuple(watched)

    def _queue(self, message: Message) -> None:
        self.run.queue.send(message)
        self.run.report.events_queued += 1


def unchecked_since(run: Run, cursor: CatchUpCursor) -> datetime:
    """Return the time from which an account may have events that are not processed yet."""
    earliest = max(run.policy.announce_from, run.clock.now() - STRIPE_RETENTION)
    if not cursor.checked_until:
        return earliest
    overlapping = cursor.checked_until - OVERLAP
    return max(earliest, min(overlapping, cursor.waiting_since or overlapping))


def _likeness(listed: ListedEvent) -> tuple[str, str | None, datetime]:
    """What twins have in common."""
    return listed.event.type, listed.event.object_id, listed.created_at.replace(microsecond=0)


def _last_tried(row: EventRow) -> datetime:
    return row.errors[-1].at if row.errors else row.message.received_at
