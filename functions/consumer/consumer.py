"""Work a batch from either queue. Each message succeeds, backs off or is dead-lettered alone."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from aws_lambda_powertools.utilities.batch import (
    BatchProcessor,
    EventType,
    process_partial_response,
)
from aws_lambda_powertools.utilities.batch.types import PartialItemFailureResponse
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord
from aws_lambda_powertools.utilities.typing import LambdaContext
from botocore.exceptions import BotoCoreError, ClientError

from billhook.aws.queue import Queue
from billhook.aws.telemetry import Telemetry, describe
from billhook.bulk.read_ahead import ReadAhead
from billhook.bulk.runner import CopyingRunner
from billhook.errors import (
    ReadLags,
    StripeRateLimited,
    UnknownFormat,
    UnreadableMessage,
)
from billhook.formats.messages import Message
from billhook.formats.metrics import Metric
from billhook.formats.routes import SubjectKind
from billhook.formats.rows import Failure
from billhook.formats.settings import ConsumerSettings
from billhook.functions.consumer import backoff
from billhook.functions.consumer.intake import Intake
from billhook.functions.consumer.lanes import Lanes
from billhook.sync import process, wiring
from billhook.system.clock import Clock

DEADLINE_MARGIN = timedelta(seconds=25)
"""Room for a message whose reads from Stripe run into their timeouts."""


class _Returned(Exception):
    """Reports the message as failed, so that it stays on the queue."""


class Consumer:
    def __init__(
        self, settings: ConsumerSettings, client: Callable[[str], Any], clock: Clock
    ) -> None:
        parts = wiring.parts(settings, client, clock)
        self._parts, self._runner = parts, CopyingRunner()
        self._intake, self._pages = Intake(parts), ReadAhead(parts)
        self._log = parts.store.log
        sqs = client("sqs")
        self._live = Queue(sqs, settings.queue_url)
        bulk = Queue(sqs, settings.bulk_queue_url)
        self._lanes = Lanes(self._live, bulk, parts.store, clock, settings.reads_per_second)
        self._stripe = parts.stripe
        self._dlq = Queue(sqs, settings.dlq_url)
        self._clock = clock
        self._telemetry = Telemetry(settings.deployment)

    def __call__(self, event: dict[str, Any], context: LambdaContext) -> PartialItemFailureResponse:
        records = sorted(event["Records"], key=_urgency)
        processor = BatchProcessor(EventType.SQS, raise_on_entire_batch_failure=False)
        work = partial(self._work, batch_size=len(records))
        return process_partial_response({"Records": records}, work, processor, context)

    def _work(self, record: SQSRecord, lambda_context: LambdaContext, *, batch_size: int) -> None:
        time_left = timedelta(milliseconds=lambda_context.get_remaining_time_in_millis())
        queue = self._queue_of(record)
        if time_left < DEADLINE_MARGIN:
            # This uses up a receive too. While Stripe times out it happens to most of each batch,
            # and without a backoff their receives would not outlast the outage.
            receives = _receives(record)
            wait = backoff.seconds(receives) if receives > 1 else 0
            queue.show_again(record.receipt_handle, after_seconds=wait)
            raise _Returned
        deadline = self._clock.now() + time_left - DEADLINE_MARGIN
        self._stripe.reads_per_second = self._lanes.pace_of(queue)
        message, requests_before = None, self._stripe.requests_sent
        try:
            message = Message.decode(record.body)
            message = self._intake.prepare(message)
            may_move = queue is self._live and _receives(record) == 1
            if not (may_move and self._lanes.move_to_bulk(message, batch_size)):
                self._process(message, _receives(record))
        except Exception as error:  # noqa: BLE001 - Whatever it was, the message must back off.
            self._fail(record, message, error)
            return
        needed_a_read = self._stripe.requests_sent > requests_before
        if queue is not self._live and message.may_be_renewal and needed_a_read:
            self._read_ahead(message, deadline)

    def _queue_of(self, record: SQSRecord) -> Queue:
        return self._lanes.queue_of(record.get("eventSourceARN"))

    def _process(self, message: Message, receives: int) -> None:
        result = process(self._parts, self._runner, message, receives)
        facts = {name: value for name, value in result._asdict().items() if value}
        self._telemetry.info("Event processed", Metric.EVENTS_PROCESSED, **_ids(message), **facts)

    def _read_ahead(self, message: Message, deadline: datetime) -> None:
        try:
            renewals = self._pages.around(message, deadline)
        except Exception as error:  # noqa: BLE001 - The message is done, and this is a short cut.
            cause, detail = describe(error)
            self._telemetry.warn("Page failed", cause=cause, detail=detail)
            return
        if renewals is not None:
            self._telemetry.info("Page synced", account=message.account, renewals=renewals)

    def _fail(self, record: SQSRecord, message: Message | None, error: Exception) -> None:
        receives = _receives(record)
        if isinstance(error, StripeRateLimited):
            self._lanes.note_rate_limit()
        dead = backoff.is_exhausted(error, receives)
        cause, detail = describe(error)
        only_waits = isinstance(error, ReadLags) and error.retry_after
        self._telemetry.warn(
            "Event failed",
            None if only_waits else Metric.EVENTS_FAILED,
            **(_ids(message) if message else {"sqs_message_id": record.message_id}),
            outcome="dead" if dead else "waiting" if only_waits else "failed",
            cause=cause,
            detail=detail,
            receives=receives,
        )
        lags = 0
        if message:
            failure = Failure(at=self._clock.now(), cause=cause, detail=detail)
            # The store may be the very thing that is failing.
            with suppress(BotoCoreError, ClientError, UnknownFormat):
                row = self._log.record_failure(message, failure, "dead" if dead else "failed")
                lags = len(row.lagged_at)
        if dead:
            self._dlq.send_body(record.body)
            return
        # The waits for a lagging read were no failures, so they do not lengthen another's backoff.
        failures = receives if isinstance(error, ReadLags) else max(receives - lags, 1)
        wait = backoff.seconds(failures, error)
        self._queue_of(record).show_again(record.receipt_handle, after_seconds=wait)
        raise _Returned


def _urgency(record: dict[str, Any]) -> int:
    """Order a batch: leavers last, and Checkouts first, since their read covers other events."""
    with suppress(UnreadableMessage):
        message = Message.decode(record["body"])
        if message.route and message.route.subject is SubjectKind.CHECKOUT:
            return 0
        return 2 if message.can_wait else 1
    return 1


def _receives(record: SQSRecord) -> int:
    return int(record.attributes.approximate_receive_count)


def _ids(message: Message) -> dict[str, Any]:
    ids = {
        "event_id": message.event_id,
        "event_type": message.type,
        "object_id": message.object_id,
        "account": message.account,
    }
    return {name: id for name, id in ids.items() if id}
