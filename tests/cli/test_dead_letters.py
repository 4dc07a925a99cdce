"""Long queues, on a stand-in for SQS in which time passes: moto would take minutes."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from billhook.aws.queue import Depth
from billhook.cli.commands import dlq
from billhook.formats.messages import Message

BODY = Message.repair(None, "cus_1", "sub_1", datetime.now(UTC)).encode()


class SlowQueue:
    """Gives the oldest visible messages. Each call takes `seconds`."""

    def __init__(self, count, *, seconds=1, most_hidden=120_000):
        self.count, self.seconds, self.most_hidden = count, seconds, most_hidden
        self.now = 0
        self.hidden = {}

    def depth(self):
        return Depth(self.count - len(self.hidden), 0, len(self.hidden))

    def receive(self, *, hide_seconds, wait_seconds):
        self.now += self.seconds
        first = next((id for id, until in self.hidden.items() if until <= self.now), None)
        first = len(self.hidden) if first is None else first
        ids = range(first, min(first + 10, self.count, self.most_hidden))
        self.hidden.update(dict.fromkeys(ids, self.now + hide_seconds))
        return [{"MessageId": id, "ReceiptHandle": id, "Body": BODY} for id in ids]

    def show_all_again(self, receipts):
        for id in receipts:
            del self.hidden[id]


@pytest.fixture
def listed(cli, monkeypatch):
    def listed(queue):
        store = SimpleNamespace(log=SimpleNamespace(event=lambda *_: None))
        monkeypatch.setattr(dlq, "find", lambda _: SimpleNamespace(dlq=queue, store=store))
        ran = cli("dlq", "list")
        assert not queue.hidden
        return ran

    return listed


def test_a_queue_that_takes_long_to_read_is_listed_whole(listed):
    ran = listed(SlowQueue(15_000))
    assert (ran.code, ran.err) == (0, "")
    assert "15000 dead letters." in ran.out


@pytest.mark.parametrize("limit", [{"most_hidden": 100}, {"seconds": 100}])
def test_a_queue_that_cannot_be_read_whole_says_so(listed, limit):
    ran = listed(SlowQueue(300, **limit))
    assert ran.code == 3
    assert "about 300 messages, but gave only 100." in ran.err
