"""Run the jobs that are due or asked for, in your own account and in each connected one."""

from collections.abc import Callable
from datetime import datetime, timedelta
from operator import add
from typing import Any

import msgspec
from aws_lambda_powertools.utilities.typing import LambdaContext

from billhook.aws.queue import Depth, Queue
from billhook.aws.telemetry import Telemetry
from billhook.errors import ReconcileFailed, SecretNotSet
from billhook.formats.metrics import Metric
from billhook.formats.reconcile_call import ReconcileReport, ReconcileRequest, Task
from billhook.formats.settings import ReconcilerSettings
from billhook.functions.reconciler.captures import Captures
from billhook.functions.reconciler.catch_up import CatchUp
from billhook.functions.reconciler.endpoint import check_endpoint
from billhook.functions.reconciler.erasures import Erasures
from billhook.functions.reconciler.history import History, Losses, Orders
from billhook.functions.reconciler.job import Job
from billhook.functions.reconciler.ownerless import Ownerless
from billhook.functions.reconciler.review import Review
from billhook.functions.reconciler.run import Run
from billhook.functions.reconciler.sweep import Sweep
from billhook.functions.reconciler.turns import take_turns
from billhook.store.cursors import Cursors
from billhook.sync import wiring
from billhook.system.clock import Clock

DEADLINE_MARGIN = timedelta(seconds=60)


class Reconciler:
    """The function that the schedule and the CLI invoke: a `ReconcileRequest` in, a report out."""

    def __init__(
        self, settings: ReconcilerSettings, client: Callable[[str], Any], clock: Clock
    ) -> None:
        self._parts = wiring.parts(settings, client, clock)
        self._queue = Queue(client("sqs"), settings.queue_url)
        self._bulk_queue = Queue(client("sqs"), settings.bulk_queue_url)
        self._webhook_urls = {settings.webhook_url, settings.direct_webhook_url}
        self._telemetry = Telemetry(settings.deployment)

    def __call__(self, event: dict[str, Any], context: LambdaContext) -> Any:
        request = msgspec.convert(event, ReconcileRequest)
        run = self._new_run(request)
        try:
            run.stripe.api_key()
        except SecretNotSet:
            run.report.skipped = "secret_not_set"
        else:
            self._reconcile(run, request, _deadline(request, context, run.clock.now()))
        if run.failures:
            raise ReconcileFailed(run.failures[0])
        report = msgspec.to_builtins(run.report)
        self._telemetry.info("Reconciler ran", Metric.RECONCILER_RUNS, **report)
        return report

    def _new_run(self, request: ReconcileRequest) -> Run:
        parts = self._parts
        return Run(
            parts=parts,
            cursors=Cursors(parts.store.state),
            queue=self._queue,
            bulk_queue=self._bulk_queue,
            telemetry=self._telemetry,
            requested=request.task is not None,
            depth=Depth(*map(add, self._queue.depth(), self._bulk_queue.depth())),
            report=ReconcileReport(began_at=request.began_at or parts.clock.now()),
        )

    def _reconcile(self, run: Run, request: ReconcileRequest, deadline: datetime) -> None:
        report = run.report
        endpoint = check_endpoint(run, self._webhook_urls)
        report.endpoint_disabled = endpoint.disabled
        catch_up, sweep, review = CatchUp(run, thin=endpoint.thin), Sweep(run), Review(run)
        repairs: list[Job[Any]] = [
            sweep,
            review,
            Losses(run),
            Ownerless(run),
            Captures(run),
            Erasures(run),
        ]
        jobs_of: dict[Task | None, list[Job[Any]]] = {
            None: [catch_up, *repairs, *([Orders(run)] if run.policy.past_sales else [])],
            "catch_up": [catch_up],
            "sweep": repairs,
            "orders": [Orders(run)],
            "history": [History(run)],
        }
        jobs = jobs_of[request.task]
        report.finished = take_turns(run, jobs, deadline)
        if catch_up in jobs:
            self._telemetry.info("Caught up", Metric.EVENTS_RECOVERED, report.events_queued)
        if sweep in jobs:
            self._telemetry.info("Swept", Metric.DRIFT, report.drift)


def _deadline(request: ReconcileRequest, context: LambdaContext, now: datetime) -> datetime:
    time = timedelta(milliseconds=context.get_remaining_time_in_millis()) - DEADLINE_MARGIN
    if request.seconds is not None:
        time = min(time, timedelta(seconds=request.seconds))
    return now + time
