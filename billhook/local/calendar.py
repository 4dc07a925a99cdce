"""Skipping time, with all that Stripe and the stack's schedule would have done in it."""

from collections.abc import Callable
from datetime import timedelta

from billhook.local.emulator import Context, Function
from billhook.local.pipeline import Pipeline
from billhook.simulator import SimulatedStripe
from billhook.system.clock import MovableClock

STEP = timedelta(days=1)
"""Time moves in steps, so that a state that lasts for days is stored before the next one comes."""


class Calendar:
    """Moves the clock that the simulated Stripe and the pipeline share.

    `settle` delivers Stripe's new events, and returns when the pipeline has nothing left to do.
    """

    def __init__(
        self,
        stripe: SimulatedStripe,
        pipeline: Pipeline,
        clock: MovableClock,
        settle: Callable[[], object],
    ) -> None:
        self._stripe = stripe
        self._pipeline = pipeline
        self._clock = clock
        self._settle = settle

    def advance(self, left: timedelta) -> None:
        """Let time pass. Call `run_schedule` afterwards for the days since Stripe last acted.

        A run for each hour would take minutes. While Stripe does nothing, the last run does what
        all of them would have done, so there is one only before each step in which Stripe acts.
        """
        account, has_skipped = self._stripe.platform, False
        while left:
            step = min(left, STEP)
            if has_skipped and account.next_due_at() <= account.now() + step.total_seconds():
                self.run_schedule()
            made = len(self._stripe.events)
            self._clock.skipped += step
            account.advance(0)  # It does all that has fallen due.
            if len(self._stripe.events) > made:
                self._settle()
            left, has_skipped = left - step, True

    def run_schedule(self) -> None:
        """Make the reconciler's hourly run, which includes the sweep once a day."""
        reconciler: Function = self._pipeline.reconciler
        reconciler({}, Context())
        self._settle()
