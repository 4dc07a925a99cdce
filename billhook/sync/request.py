"""What a sync is asked to do, and the parts that it works with. Nothing in it changes."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Self, TypeVar

from msgspec import structs

from billhook.changes import Cause
from billhook.errors import Contention, ReadLags
from billhook.formats.messages import Message
from billhook.formats.rows import Commit, EventRow, SubjectRow
from billhook.rules.context import Context, Policy
from billhook.rules.fences import covers
from billhook.rules.staleness import RETRY_SECONDS, RetryLater
from billhook.store.state import Row, Store
from billhook.stripe.api import Scope
from billhook.stripe.prices import Prices
from billhook.stripe.reader import StripeReader
from billhook.sync.wiring import Parts
from billhook.system.clock import Clock

TRIES = 6
FIRST_PAUSE_SECONDS = 0.05

T = TypeVar("T")


@dataclass(frozen=True)
class Request:
    message: Message
    store: Store
    stripe: StripeReader
    prices: Prices
    policy: Policy
    clock: Clock
    lagged_at: tuple[datetime, ...]
    """When each earlier read for this message seemed to lag."""
    retries: int
    """How many retries the message has used up."""

    @classmethod
    def of(
        cls,
        parts: Parts,
        message: Message,
        lagged_at: tuple[datetime, ...] = (),
        receives: int | None = None,
    ) -> Self:
        # Duplicates of an event share `lagged_at`, and must not use up each other's retries.
        retries = min(len(lagged_at), receives - 1) if receives else len(lagged_at)
        stripe = StripeReader(parts.stripe, Scope(message.account, message.context))
        store, _, prices, policy, clock = parts
        return cls(message, store, stripe, prices, policy, clock, lagged_at, retries)

    @property
    def account(self) -> str | None:
        return self.message.account

    @property
    def scope(self) -> Scope:
        return Scope(self.message.account, self.message.context)

    @property
    def can_retry(self) -> bool:
        return self.retries < len(RETRY_SECONDS)

    def without_event(self) -> Self:
        """Return the request for another subject, of which the event says nothing."""
        message = structs.replace(self.message, object_id=None, parent_id=None, claim=None)
        return replace(self, message=message)

    def context(self) -> Context:
        """Return what the rules need to know, as of now."""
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
            is_repeat=message.replay_of is not None,
        )

    def stored(self, kind: type[Row], id: str | None) -> Row | None:
        return self.store.get(kind, self.account, id) if id else None

    def commit(self, commit: Commit, mark: EventRow | None = None) -> Commit:
        """Write a commit, and return it."""
        publish = self.clock.now() >= self.policy.announce_from
        self.store.commit(self.account, commit, mark=mark, publish=publish)
        return commit

    def is_covered_by(self, row: SubjectRow) -> bool:
        """Return whether the fetch behind a row began late enough to replace this request's own."""
        message, route = self.message, self.message.route
        is_coverable = bool(route and route.coverable) and message.is_from_stripe
        return is_coverable and covers(row.synced_at, max([message.received_at, *self.lagged_at]))

    def retry_if(self, retry: RetryLater | None) -> None:
        """Send the message back to the queue, unless it has been retried often enough for this."""
        if retry and (retry.retries is None or self.retries < retry.retries):
            raise ReadLags(
                f"{retry.reason} Stripe's reads may be lagging, so this is tried again.",
                retry_after=self._next_wait() if self.can_retry else None,
            )

    def retrying(self, work: Callable[[], T], lost: type[Contention] = Contention) -> T:
        """Return what `work` does, calling it again after a short pause when it loses a race."""
        for tries in range(TRIES - 1):
            try:
                return work()
            except lost:
                self.clock.sleep(random.uniform(0, FIRST_PAUSE_SECONDS * 2**tries))
        return work()

    def _next_wait(self) -> float:
        """Return the seconds until the next read. Time lost to other failures counts as waited."""
        now = self.clock.now()
        waited = (now - self.lagged_at[-self.retries]).total_seconds() if self.retries else 0
        left = sum(RETRY_SECONDS[: self.retries + 1]) - int(waited)
        return min(max(left, RETRY_SECONDS[0]), RETRY_SECONDS[self.retries])
