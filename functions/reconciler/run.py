"""What the reconciler's jobs share during one invocation."""

from dataclasses import dataclass
from datetime import datetime

from billhook.clock import Clock
from billhook.cursors import Cursors
from billhook.queue import Depth, Queue
from billhook.reconcile_call import ReconcileReport
from billhook.rules.occasion import Policy
from billhook.store import Store
from billhook.stripe_api import StripeApi

BACKLOG_MESSAGES = 100


@dataclass
class Run:
    store: Store
    stripe: StripeApi
    policy: Policy
    clock: Clock
    cursors: Cursors
    queue: Queue
    depth: Depth
    """Of the queue before this invocation added to it."""
    deadline: datetime
    report: ReconcileReport

    def may_go_on(self) -> bool:
        """Asked after each page, so that even the shortest run gets somewhere."""
        if self.clock.now() >= self.deadline:
            self.report.finished = False
        return self.report.finished

    def stands_back(self) -> bool:
        """Behind a backlog, what looks missed is mostly just waiting."""
        if self.depth.total > BACKLOG_MESSAGES:
            self.report.skipped = "backlog"
        return self.report.skipped is not None
