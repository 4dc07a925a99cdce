"""The two queues. While the live one is crowded, what no payer waits for moves to the bulk one.

There renewals wait a moment, so that a page of invoices can cover many of them at once. New payers
stay in the live queue, and the bulk lane leaves Stripe's rate to them.
"""

from contextlib import suppress
from datetime import datetime, timedelta

from botocore.exceptions import BotoCoreError, ClientError

from billhook.aws.queue import Depth, Queue
from billhook.formats.messages import Message
from billhook.formats.rows import SubscriptionRow
from billhook.formats.settings import BULK_CONSUMERS, LIVE_CONSUMERS
from billhook.rules.subscriptions import is_due_to_renew
from billhook.store.state import Store
from billhook.system.clock import Clock

LATE = timedelta(seconds=3)
"""A message older than this has waited for a consumer, and not just for the queue's delay."""
CROWDED_MESSAGES = 40
FULL_BATCH, VERY_LATE = 10, timedelta(seconds=6)
"""SQS's counts can lag by a minute, so a full batch that has waited so long is a crowd too."""
SHORTEST_CROWD = timedelta(seconds=10)
RUSH_MESSAGES = 200
"""A crowd begins in the live queue, and goes on while so many wait out their delay in the other."""
RENEWAL_DELAY_SECONDS = 45
"""From an event's arrival. The longer it is, the more events one page covers."""

GIVING_WAY = 1 / 4
"""The share of its pace that the bulk lane keeps while live events wait, or after a 429."""
RATE_LIMIT_MEMORY = timedelta(seconds=3)


class _Gauge:
    """A queue's depth, asked of SQS at most once in so many seconds."""

    def __init__(self, queue: Queue, clock: Clock, *, seconds: float) -> None:
        self._queue, self._clock, self._lifetime = queue, clock, timedelta(seconds=seconds)
        self._depth = Depth(0, 0, 0)
        self._read_at: datetime | None = None

    def depth(self) -> Depth:
        now = self._clock.now()
        if not self._read_at or now - self._read_at > self._lifetime:
            self._read_at, self._depth = now, Depth(0, 0, 0)
            # Without an answer, everything is just worked in its turn.
            with suppress(BotoCoreError, ClientError):
                self._depth = self._queue.depth()
        return self._depth


class Lanes:
    def __init__(
        self, live: Queue, bulk: Queue, store: Store, clock: Clock, reads_per_second: float
    ) -> None:
        self._live, self._bulk, self._store, self._clock = live, bulk, store, clock
        self._reads_per_second = reads_per_second
        self._live_gauge = _Gauge(live, clock, seconds=2)
        self._bulk_gauge = _Gauge(bulk, clock, seconds=10)
        self._crowded_until = self._giving_way_until = clock.now()

    def queue_of(self, source_arn: str | None) -> Queue:
        """Return the queue that a record came from. An ARN and a URL both end with its name."""
        name = (source_arn or "").rpartition(":")[2]
        return self._bulk if name == self._bulk.url.rpartition("/")[2] else self._live

    def pace_of(self, queue: Queue) -> float:
        """Return one consumer's reads a second. The bulk lane has the live one's while it can."""
        if queue is self._live:
            return self._reads_per_second
        pace = self._reads_per_second * LIVE_CONSUMERS / BULK_CONSUMERS
        gives_way = self._clock.now() < self._giving_way_until or self._live_gauge.depth().ready
        return pace * GIVING_WAY if gives_way else pace

    def note_rate_limit(self) -> None:
        self._giving_way_until = self._clock.now() + RATE_LIMIT_MEMORY

    def move_to_bulk(self, message: Message, batch_size: int) -> bool:
        """Move a live message to the bulk queue if it can wait and there is a crowd, and say so."""
        may_move = message.may_be_renewal or message.can_wait
        if not (may_move and self._is_crowded(message, batch_size)):
            return False
        if message.can_wait:
            self._bulk.send(message)
        elif self._may_change_access(message):
            return False
        else:
            waited = max(0, int((self._clock.now() - message.received_at).total_seconds()))
            self._bulk.send(message, delay_seconds=max(0, RENEWAL_DELAY_SECONDS - waited))
        return True

    def _may_change_access(self, message: Message) -> bool:
        """A thin event does not tell a renewal from a first payment or an upgrade. The row can."""
        if message.claim or not message.says("subscription", "updated"):
            return False
        row = self._store.get(SubscriptionRow, message.account, message.object_id or "")
        return row is not None and not is_due_to_renew(row, message.received_at)

    def _is_crowded(self, message: Message, batch_size: int) -> bool:
        now = self._clock.now()
        waited = now - message.received_at
        is_behind = batch_size >= FULL_BATCH and waited > VERY_LATE
        if is_behind or (waited > LATE and self._live_gauge.depth().ready >= CROWDED_MESSAGES):
            self._crowded_until = now + SHORTEST_CROWD
        return now < self._crowded_until or self._bulk_gauge.depth().delayed >= RUSH_MESSAGES
