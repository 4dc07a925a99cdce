import pytest

from billhook.aws.queue import Queue
from billhook.formats.messages import Message
from tests.cli.stacks import answer, dead_order, denied


@pytest.fixture(autouse=True)
def no_long_poll(monkeypatch):
    """moto has one server, so an empty answer needs no second's wait to be sure."""
    receive = Queue.receive
    monkeypatch.setattr(
        Queue, "receive", lambda self, hide_seconds, **_: receive(self, hide_seconds=hide_seconds)
    )


def causes(ran):
    return {cause: len(letters) for cause, letters in ran.json["causes"].items()}


def test_a_failing_event_is_listed_by_cause_and_after_the_fix_applied_once(hook, local):
    event = dead_order(hook)
    hook.play([event])

    listed = local("dlq", "list")
    assert "stripe_not_found: 2" in listed.out
    assert event.id in listed.out
    assert hook.announced() == []

    hook.stripe.faults.missing.clear()
    assert "Redrove 2 dead letters" in local("dlq", "redrive").out
    hook.drain()

    assert hook.billing.order(event.object_id).status == "paid"
    assert hook.announced() == ["order.paid"]
    assert hook.dlq.depth().total == 0


def test_listing_shows_every_message_and_leaves_them_visible(hook, local):
    for _ in range(23):
        hook.dlq.send(Message.repair(None, "cus_1", "sub_1", hook.clock.now()))
    hook.dlq.send_body("a private text")

    assert causes(local("dlq", "list", "--json")) == {"unrecorded": 23, "unreadable_message": 1}
    shown = local("dlq", "list").out

    assert "And 13 more" in shown
    assert "private" not in shown
    assert hook.dlq.depth() == (24, 0, 0)


def test_messages_that_another_reader_hides_are_mentioned(hook, local):
    hook.dlq.send_body("x")
    hook.dlq.receive(hide_seconds=60)
    assert "hiding 1 message" in local("dlq", "list").err


def test_a_damaged_log_row_does_not_hide_the_queue(hook, local):
    event = dead_order(hook)
    key = {"pk": {"S": f"event#-#{event.id}"}, "sk": {"S": "-"}}
    hook.client("dynamodb").put_item(TableName=hook.deployment.log_table, Item=key)
    assert causes(local("dlq", "list", "--json")) == {"unknown_format": 1}


def test_filters_choose_what_is_redriven(hook, local):
    own, _ = dead_order(hook), dead_order(hook, hook.stripe.connected("acct_1"))
    hook.dlq.send_body("x")

    def count(*flags):
        return local("dlq", "redrive", "--dry-run", "--json", *flags).json["count"]

    assert count() == 3
    assert count("--cause", "stripe_not_found") == count("--type", f"v1.{own.type}") == 2
    assert count("--account", "acct_1") == count(own.id) == 1
    assert "does not hold evt_typo" in local("dlq", "redrive", own.id, "evt_typo").err
    assert (hook.pipeline.bulk_queue.depth().total, hook.dlq.depth()) == (0, (3, 0, 0))

    local("dlq", "redrive", own.id)
    assert (hook.pipeline.bulk_queue.depth().total, hook.dlq.depth()) == (1, (2, 0, 0))


@pytest.mark.parametrize("words", [("dlq", "redrive"), ("events", "replay", "--since", "1h")])
def test_what_is_queued_again_stays_out_of_new_payers_way(hook, prod, words):
    hook.set_secret(hook.deployment.signing_secret_id, hook.stripe.signing_secret)
    hook.set_secret(hook.deployment.api_key_secret_id, hook.stripe.api_key)
    event = dead_order(hook)
    hook.stripe.faults.missing.clear()

    assert prod(*words).code == 0

    depths = hook.queue.depth().total, hook.pipeline.bulk_queue.depth().total
    assert depths == (0, 1)
    hook.drain()
    assert hook.event_row(event).outcome == "applied"


def test_a_discard_asks_first_and_keeps_catch_up_away(hook, local):
    event = dead_order(hook)
    assert "Would discard 1" in local("dlq", "discard", "--dry-run").out
    assert local("dlq", "discard").code == 2
    assert (hook.dlq.depth(), hook.event_row(event).outcome) == ((1, 0, 0), "dead")

    assert local("dlq", "discard", "--yes").code == 0

    assert (hook.dlq.depth().total, hook.event_row(event).outcome) == (0, "discarded")
    assert hook.reconcile()["events_queued"] == 0


def test_an_unreadable_message_is_discarded_on_record_without_its_body(hook, local):
    hook.dlq.send_body("a private text")
    local("dlq", "discard", "--yes")

    [row] = local("events", "list", "--outcome", "discarded", "--json").json
    assert row["event_id"].startswith("sqs_")
    assert "private" not in str(hook.client("dynamodb").scan(TableName=hook.deployment.log_table))
    assert hook.dlq.depth().total == 0
    assert local("events", "replay", row["event_id"], "--json").json["queued"] == []


def test_discarding_a_copy_of_a_processed_event_leaves_its_mark(hook, local):
    event = dead_order(hook)
    hook.stripe.faults.missing.clear()
    hook.play([event])

    assert local("dlq", "discard", "--yes").code == 0
    assert (hook.dlq.depth().total, hook.event_row(event).outcome) == (0, "applied")


@pytest.mark.parametrize(
    ("command", "operation", "fault"),
    [
        (("redrive",), "SendMessage", denied),
        (("discard", "--yes"), "PutItem", denied),
        (("discard", "--yes"), "PutItem", answer()),
    ],
)
def test_a_message_stays_until_it_is_queued_or_on_record(
    hook, local, before_aws, command, operation, fault
):
    dead_order(hook)
    before_aws[operation] = fault
    assert local("dlq", *command).code == 1
    assert hook.dlq.depth() == (1, 0, 0)
