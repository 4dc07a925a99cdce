"""One pass over one message. Losing a race raises `Contention`, and the next pass starts anew."""

import copy
import random
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Literal, NamedTuple, Self, TypeVar

from msgspec.structs import replace

from billhook.changes import FORWARDED_PREFIX, Cause, Change, ForwardedEvent
from billhook.errors import Contention, ReadLags
from billhook.formats.messages import Message
from billhook.formats.routes import route_for
from billhook.formats.rows import Commit, CustomerRow, EventRow, Outcome, SubjectRow
from billhook.rules.context import ONLY_ONCE, Context
from billhook.rules.fences import covers
from billhook.rules.staleness import RETRY_SECONDS, Doubt
from billhook.store.state import Row
from billhook.stripe.api import Scope
from billhook.stripe.reader import StripeReader
from billhook.sync.wiring import Parts
from billhook.system.clock import Clock

TRIES = 6
FIRST_PAUSE_SECONDS = 0.05

T = TypeVar("T")


class Result(NamedTuple):
    outcome: Outcome | Literal["duplicate"]
    changes: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    """The ids of objects that could not be decoded."""


class Attempt:
    def __init__(
        self,
        parts: Parts,
        message: Message,
        earlier: EventRow | None,
        confirm_revokes: Callable[["Attempt", list[str], str], None],
    ) -> None:
        """`earlier` is the record of the event's failed attempts, which its mark carries on."""
        self.message, self.account = message, message.account
        self.store, self.policy, self.clock = parts.store, parts.policy, parts.clock
        self.scope, self.prices = Scope(message.account, message.context), parts.prices
        self.stripe = StripeReader(parts.stripe, self.scope)
        self.habits = parts.habits
        self.route = route_for(message.type, parts.policy)
        self.confirm_revokes = confirm_revokes
        self.confirmed_users: set[str] = set()
        """Those whose other sources of access have just been read."""
        self._earlier = earlier or EventRow(message=message, outcome="failed", attempts=0)
        lags = self._earlier.lagged_at
        self.retries, self._since = len(lags), max([message.received_at, *lags])
        self._commits: list[Commit] = []
        self._is_covered = False

    def after(self, retries: int) -> Self:
        """Return the attempt, as one that follows so many doubtful reads."""
        self.retries = retries
        return self

    def aside(self) -> Self:
        """Return the attempt for a subject of which its event says nothing."""
        other = copy.copy(self)
        other.message = replace(self.message, object_id=None, parent_id=None, claim=None)
        return other

    def context(self) -> Context:
        message = self.message
        return Context(
            policy=self.policy,
            now=self.clock.now(),
            cause=Cause(source=message.source, event_id=message.event_id, event_type=message.type),
            received_at=message.received_at,
            account=message.account,
            happened_at=datetime.fromtimestamp(message.happened_at or 0, UTC),
            object_id=message.parent_id or message.object_id,
            claim=message.claim,
        )

    def stored(self, kind: type[Row], id: str | None) -> Row | None:
        return self.store.get(kind, self.account, id) if id else None

    def is_covered_by(self, row: SubjectRow) -> bool:
        """Return whether the fetch behind a row began late enough to stand in for this one's."""
        is_coverable = bool(self.route and self.route.coverable) and self.message.is_from_stripe
        return is_coverable and covers(row.synced_at, self._since)

    @property
    def can_retry(self) -> bool:
        return self.retries < len(RETRY_SECONDS)

    def retry_if(self, doubt: Doubt | None) -> None:
        """Send the message back to the queue over a doubt, unless it has waited enough for it."""
        if doubt and (doubt.retries is None or self.retries < doubt.retries):
            raise ReadLags(
                f"{doubt.reason} Stripe's reads may be lagging, so this is tried again.",
                retry_after=self._next_wait() if self.can_retry else None,
            )

    def _next_wait(self) -> float:
        """Return the seconds until the next read. Time lost to other failures counts as waited."""
        now = self.clock.now()
        waited = (now - min(self._earlier.lagged_at, default=now)).total_seconds()
        left = sum(RETRY_SECONDS[: self.retries + 1]) - int(waited)
        return min(max(left, RETRY_SECONDS[0]), RETRY_SECONDS[self.retries])

    def note(self, row: SubjectRow | None, *, is_covered: bool) -> None:
        """Take from a subject's row what the event's mark needs."""
        self._is_covered = is_covered
        if row:
            self.concerns(row.id if isinstance(row, CustomerRow) else row.customer_id)
        if row and row.erased:
            self.message = replace(self.message, payload=None)

    def belongs_to(self, parent_id: str | None) -> None:
        """Note the invoice or subscription that a thin event turns out to be about."""
        self.message = replace(self.message, parent_id=parent_id)

    def concerns(self, customer_id: str | None) -> None:
        """Put the event on its customer's timeline. A thin event does not say whose it is."""
        self.message = replace(self.message, customer_id=customer_id or self.message.customer_id)

    def commit(self, commit: Commit, mark: EventRow | None = None) -> None:
        publish = self.clock.now() >= self.policy.announce_from
        self.store.commit(self.account, commit, mark=mark, publish=publish)
        self._commits.append(commit)

    def mark(self) -> Result:
        """Record that the event is processed, and forward it if it is in `forward_events`."""
        last = Commit(changes=self._forwarded())
        commits = (*self._commits, last)
        is_news = any(
            e.rows or e.changes or (e.subject and e.subject.version == 1) for e in commits
        )
        outcome: Outcome = "applied" if is_news else "covered" if self._is_covered else "unchanged"
        mark = replace(
            self._earlier,
            message=replace(self.message, claim=None),
            outcome=outcome,
            processed_at=self.clock.now(),
            attempts=self._earlier.attempts + 1,
            lagged_at=(),
        )
        self.commit(last, mark)
        changes = tuple(change.type for each in commits for change in each.changes)
        return Result(outcome, changes, tuple(dict.fromkeys(e.id for e in self.stripe.skipped)))

    def _forwarded(self) -> tuple[Change, ...]:
        message = self.message
        if message.type not in self.policy.forward_events or message.replay_of:
            return ()
        change = self.context().change(
            ForwardedEvent,
            FORWARDED_PREFIX + message.type,
            subject=f"event:{message.event_id}",
            fact=ONLY_ONCE,
            version=1,
            customer_id=message.customer_id,
            user_id=None,
            object_id=message.object_id,
        )
        return () if self.store.log.change(self.account, change.change_id) else (change,)


def retrying(work: Callable[[], T], lost: type[Contention], clock: Clock) -> T:
    """Return what `work` does, calling it again after a short pause each time it raises `lost`."""
    for tries in range(TRIES - 1):
        try:
            return work()
        except lost:
            clock.sleep(random.uniform(0, FIRST_PAUSE_SECONDS * 2**tries))
    return work()
