"""The DLQ's messages, each with its cause."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from billhook.cli.held_messages import HeldMessages
from billhook.cli.output import progress
from billhook.cli.target import Target
from billhook.errors import BillhookError, UnknownFormat, UnreadableMessage
from billhook.formats.messages import FORMAT, Message
from billhook.store.log import Log

if TYPE_CHECKING:
    from mypy_boto3_sqs.type_defs import MessageTypeDef

LOOKUP_THREADS = 8
UNREADABLE = "billhook.unreadable"
"""The type under which a body that is no message is shown, and its discard recorded."""


class Letter(NamedTuple):
    sqs_id: str
    body: str
    message: Message
    cause: str
    detail: str


class DeadLetters:
    def __init__(self, target: Target) -> None:
        self._target = target
        self.messages = HeldMessages(target.dlq)

    @contextmanager
    def held(self) -> Iterator[list[Letter]]:
        """Yield the letters, oldest first. Those that are left at the end become visible again."""
        with self.messages.held() as received:
            yield sorted(self._look_up(received), key=lambda each: each.message.received_at)

    def redrive(self, letter: Letter) -> None:
        self._target.bulk_queue.send_body(letter.body)
        self.messages.delete(letter.sqs_id)

    def discard(self, letter: Letter) -> None:
        log, message = self._target.store.log, letter.message
        log.record_discard(message)
        row = log.event(message.account, message.event_id)
        # If another copy was processed meanwhile, its mark is the record.
        if not (row and (row.outcome == "discarded" or row.processed_at)):
            raise BillhookError(
                f"The discard of {message.event_id} is not on record, so it stays. Try again."
            )
        self.messages.delete(letter.sqs_id)

    def _look_up(self, received: "list[MessageTypeDef]") -> list[Letter]:
        letters, letter = [], partial(_letter, self._target.store.log)
        with (
            progress("Finding causes", len(received)) as advance,
            ThreadPoolExecutor(LOOKUP_THREADS) as pool,
        ):
            for each in pool.map(letter, received):
                letters.append(each)
                advance(1)
        return letters


def _letter(log: Log, received: "MessageTypeDef") -> Letter:
    id, body = received["MessageId"], received["Body"]
    try:
        message = Message.decode(body)
    except UnreadableMessage as error:
        return Letter(id, body, _stand_in(received), error.cause, str(error))
    try:
        row = log.event(message.account, message.event_id)
    except UnknownFormat as error:
        return Letter(id, body, message, error.cause, str(error))
    if row and row.errors:
        return Letter(id, body, message, row.errors[-1].cause, row.errors[-1].detail)
    return Letter(id, body, message, "unrecorded", "The consumer's log may say what failed.")


def _stand_in(received: "MessageTypeDef") -> Message:
    """Make a message to show for an unreadable body, without quoting it: it could be private."""
    sent = int(received["Attributes"]["SentTimestamp"]) / 1000
    return Message(
        format=FORMAT,
        event_id=f"sqs_{received['MessageId']}",
        type=UNREADABLE,
        source="webhook",
        received_at=datetime.fromtimestamp(sent, UTC),
    )
