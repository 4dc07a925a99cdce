"""What the reconciler's jobs share during one invocation."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from msgspec.structs import replace

from billhook.aws.queue import Depth, Queue
from billhook.aws.telemetry import Telemetry, describe
from billhook.errors import StripeAccountGone, StripeForbidden
from billhook.formats.messages import Message
from billhook.formats.metrics import Metric
from billhook.formats.reconcile_call import ReconcileReport
from billhook.store.accounts import AccountRow
from billhook.store.cursors import Cursors
from billhook.stripe.api import Scope
from billhook.sync.lookup_keys import FormerKeys
from billhook.sync.request import Request
from billhook.sync.wiring import Parts

BACKLOG_MESSAGES = 100
KEPT_SKIPPED = 100


@dataclass(kw_only=True)
class Run:
    parts: Parts
    cursors: Cursors
    queue: Queue
    bulk_queue: Queue
    telemetry: Telemetry
    requested: bool
    """Whether a person asked for this run, and not the schedule."""
    depth: Depth
    """Of both queues, since events can wait in either, before this invocation added to them."""
    report: ReconcileReport
    failures: list[str] = field(default_factory=list)
    """What fails the invocation, once every job has had its turn."""

    def __post_init__(self) -> None:
        self.store, self.stripe = self.parts.store, self.parts.stripe
        self.policy, self.clock = self.parts.policy, self.parts.clock

    def request(self, scope: Scope) -> Request:
        """Return a request for a sync that the reconciler makes itself, and does not queue."""
        return Request.of(self.parts, Message.bulk_read(*scope, self.clock.now()))

    def former_keys(self, scope: Scope) -> FormerKeys:
        return FormerKeys(self.parts.prices, scope, self.policy.plans)

    def scope_of(self, account: str | None) -> Scope | None:
        """Return how to read an account in Stripe, or None if it has disconnected."""
        known = self.store.accounts.get(account) if account else None
        if known and known.retired_at:
            return None
        return Scope(account, known.context if known else None)

    def should_defer(self) -> bool:
        """Tell whether there is a backlog, behind which what looks missed is mostly just waiting.

        Messages that are backing off are no backlog: one refused account can keep many there.
        """
        if self.depth.ready + self.depth.delayed > BACKLOG_MESSAGES:
            self.report.skipped = "backlog"
        return self.report.skipped is not None

    def queue_repairs(self, scope: Scope, repairs: Sequence[Message]) -> str | None:
        """Send messages to the bulk queue, and return the id of the last."""
        for repair in repairs:
            self.bulk_queue.send(replace(repair, context=scope.context))
            self.report.repairs_queued += 1
        return repairs[-1].event_id if repairs else None

    def is_still_queued(self, scope: Scope, event_id: str | None) -> bool:
        """Tell whether an earlier pass's last repair still waits, and if so report it."""
        if not (event_id and self.bulk_queue.depth().total):
            return False
        row = self.store.log.event(scope.account, event_id)
        waiting = not row or row.outcome == "failed"
        self.report.repairs_waiting |= waiting
        return waiting

    def skip(self, scope: Scope, ids: Sequence[str], earlier: Sequence[str]) -> tuple[str, ...]:
        """Count and name objects that cannot be decoded. Return the ids for the cursor to keep."""
        for id in ids:
            self.telemetry.warn(
                "Object skipped", Metric.OBJECTS_SKIPPED, account=scope.account, object_id=id
            )
        self.report.undecodable += ids
        return tuple(dict.fromkeys((*earlier, *ids)))[-KEPT_SKIPPED:]

    @contextmanager
    def isolating_failure(self, account: AccountRow | None = None) -> Iterator[None]:
        """Record a failure in one account's work, so that the other work goes on."""
        try:
            yield
        except Exception as error:  # noqa: BLE001 - Lambda would log its text, which may be private.
            cause, detail = describe(error)
            id = account.id if account else None
            self.telemetry.warn("Job failed", account=id, cause=cause, detail=detail)
            if account and isinstance(error, StripeForbidden):
                self._refused(account, error)
            elif account and self.requested:
                # The command stops at a failed invocation, and would never reach the others.
                self.report.accounts_failed.append(account.id)
            else:
                self.failures.append(detail)

    def _refused(self, account: AccountRow, error: StripeForbidden) -> None:
        if account.id not in self.report.accounts_refused:
            self.report.accounts_refused.append(account.id)
        if isinstance(error, StripeAccountGone):
            self.store.accounts.retire(account, self.clock.now())
            self.report.accounts_retired.append(account.id)
