"""Going through a queue's messages. SQS cannot list: to see a message is to receive it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from billhook.aws.queue import Queue
from billhook.cli.output import counted, note, progress

if TYPE_CHECKING:
    from mypy_boto3_sqs.type_defs import MessageTypeDef

HIDE_SECONDS = 15 * 60
HIDE_SECONDS_PER_MESSAGE = 0.3
"""Time to receive, look up and resend each. It only runs out if this process is killed."""
MAX_HIDE_SECONDS = 12 * 60 * 60
"""SQS's limit."""
STALE_BATCHES = 10
"""SQS can repeat a message. So many batches of repeats in a row mean that nothing new will come."""


class HeldMessages:
    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._receipts: dict[str, str] = {}
        self.complete = True
        """False if SQS held more messages than it gave."""

    @contextmanager
    def held(self) -> "Iterator[list[MessageTypeDef]]":
        """Yield the messages. Those that are not deleted by the end become visible again."""
        try:
            yield self._receive_all()
        finally:
            self._queue.show_all_again(list(self._receipts.values()))

    def delete(self, message_id: str) -> None:
        self._queue.delete(self._receipts[message_id])
        del self._receipts[message_id]

    def _receive_all(self) -> "list[MessageTypeDef]":
        queue = self._queue
        depth = queue.depth()
        if depth.in_flight:
            note(f"Another reader may be hiding {counted(depth.in_flight, 'message')}.")
        hide = min(HIDE_SECONDS + int(depth.ready * HIDE_SECONDS_PER_MESSAGE), MAX_HIDE_SECONDS)
        received: list[MessageTypeDef] = []
        stale = 0
        with progress("Reading the queue", depth.ready) as advance:
            # Without a wait, SQS asks only some of its servers, and can find nothing.
            while stale < STALE_BATCHES and (
                batch := queue.receive(hide_seconds=hide, wait_seconds=1)
            ):
                new = [each for each in batch if each["MessageId"] not in self._receipts]
                self._receipts.update({each["MessageId"]: each["ReceiptHandle"] for each in batch})
                received += new
                stale = 0 if new else stale + 1
                advance(len(new))
        # SQS hides only so many at once, and then answers as if the queue were empty.
        if len(received) < depth.ready and queue.depth().ready:
            self.complete = False
            note(
                f"SQS counts about {depth.ready} messages, but gave only {len(received)}. "
                "Deal with those, then run this again for the rest."
            )
        return received
