import json

import pytest
from msgspec.structs import replace

from billhook.formats.messages import Message
from billhook.formats.rows import Failure
from billhook.formats.settings import ConsumerSettings
from billhook.functions.consumer.consumer import Consumer
from billhook.local.emulator import Context
from billhook.local.event_sources import sqs_event
from billhook.store.table import address


def new_subscription(hook):
    subscription = hook.account.create_subscription(
        hook.account.create_customer(), metadata={"user_id": "u_1"}
    )
    event = hook.stripe.take_events()[-1]
    hook.deliver([event])
    return subscription, event


def consume(hook, seconds_left=60):
    messages = hook.queue.receive(hide_seconds=60)
    answer = hook.pipeline.consumer(sqs_event(messages), Context(seconds_left))
    return [each["itemIdentifier"] for each in answer["batchItemFailures"]], messages


def backoffs(hook):
    """The waits that the consumer asks for, before the harness cuts them to nothing."""
    waits = []
    hook.client("sqs").meta.events.register_first(
        "provide-client-params.sqs.ChangeMessageVisibility",
        lambda params, **_: waits.append(params["VisibilityTimeout"]),
    )
    return waits


def cancelled(hook, *codes, times=1):
    reasons = [{"Code": code} for code in codes]
    hook.fail_next(
        "dynamodb.TransactWriteItems",
        "TransactionCanceledException",
        times=times,
        CancellationReasons=reasons,
    )


def test_a_store_that_fails_once_is_written_on_the_retry(hook):
    subscription, event = new_subscription(hook)
    hook.fail_next("dynamodb.TransactWriteItems")
    hook.work()
    assert hook.billing.subscription(subscription) is None
    hook.drain()
    row = hook.event_row(event)
    assert hook.billing.subscription(subscription).status == "active"
    assert (row.outcome, row.attempts, row.errors[0].cause) == ("applied", 2, "aws_error")


def test_a_failed_message_is_reported_alone(hook):
    _, bad = new_subscription(hook)
    good, _ = new_subscription(hook)
    hook.stripe.faults.fail_next(500)
    failed, messages = consume(hook)
    assert failed == [each["MessageId"] for each in messages if bad.id in each["Body"]]
    assert hook.billing.subscription(good)


def test_when_every_record_fails_each_backs_off_and_none_is_deleted(hook):
    for _ in range(3):
        new_subscription(hook)
    waits = backoffs(hook)
    hook.stripe.faults.outage = 503
    failed, _ = consume(hook)
    assert len(failed) == len(waits) == hook.queue.depth().total == 3
    assert all(48 <= wait <= 60 for wait in waits)


@pytest.mark.parametrize(
    ("status", "cause", "receives"),
    [
        (404, "stripe_not_found", 5),
        (400, "stripe_request_invalid", 5),
        (429, "stripe_rate_limited", 40),
        (500, "stripe_unavailable", 40),
        (401, "stripe_key_refused", 40),
        (403, "stripe_forbidden", 40),
    ],
)
def test_permanent_causes_reach_the_dlq_sooner_than_passing_ones(hook, status, cause, receives):
    _, event = new_subscription(hook)
    hook.stripe.faults.outage = status
    hook.drain()
    row = hook.event_row(event)
    assert (row.outcome, row.attempts, row.errors[-1].cause) == ("dead", receives, cause)
    [dead] = hook.dlq.receive(hide_seconds=0)
    assert (Message.decode(dead["Body"]).event_id, hook.queue.depth().total) == (event.id, 0)


def test_a_404_is_never_a_deletion(hook):
    signup = hook.account.subscribe()
    hook.play()
    hook.account.update_subscription(signup.subscription, quantity=2)
    hook.stripe.faults.missing.add(signup.customer)
    hook.play()
    assert hook.billing.customer(signup.customer).active
    assert hook.dlq.depth().total == 1


@pytest.mark.parametrize(
    ("edit", "detail"),
    [
        ({"format": 2}, "has format 2"),
        ({"received_at": 7}, "not one of billhook's"),
        ({"object_id": None}, "names no object"),
    ],
)
def test_an_unreadable_message_reaches_the_dlq_whole(hook, logs, edit, detail):
    message = Message.repair(None, "cus_1", "sub_1", hook.clock.now())
    body = json.dumps(json.loads(message.encode()) | edit)
    hook.queue.send_body(body)
    hook.drain()
    assert [each["Body"] for each in hook.dlq.receive(hide_seconds=0)] == [body]
    assert (len(logs), detail in logs[-1]["detail"]) == (5, True)


def test_a_message_stays_if_the_dlq_cannot_take_it(hook):
    hook.queue.send_body("unreadable")
    for _ in range(4):
        hook.work()
    hook.fail_next("sqs.SendMessage")
    hook.work()
    assert (hook.queue.depth().total, hook.dlq.depth().total) == (1, 0)


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ("placeholder", "secret_not_set"),
        ("sk_live_1234", "stripe_key_refused"),
        ("sk_test_wrong1234", "stripe_key_refused"),
    ],
)
def test_events_wait_for_a_good_key(hook, logs, key, cause):
    hook.set_secret(hook.deployment.api_key_secret_id, key)
    subscription, _ = new_subscription(hook)
    hook.work()
    assert logs[-1]["cause"] == cause
    assert "billhook connect" in logs[-1]["detail"]
    hook.set_secret(hook.deployment.api_key_secret_id, hook.stripe.api_key)
    hook.clock.skip(seconds=60)
    hook.drain()
    assert hook.billing.subscription(subscription)


def test_a_stalled_stripe_times_out(deploy, monkeypatch):
    monkeypatch.setattr("billhook.stripe.api.TIMEOUT_SECONDS", (1, 0.1))
    hook = deploy()
    _, event = new_subscription(hook)
    stall = hook.stripe.faults.stall_next()
    hook.work()
    stall.release()
    assert "timed out" in hook.event_row(event).errors[0].detail


def test_an_answer_of_another_shape_is_a_failure_that_quotes_nothing(hook):
    subscription, event = new_subscription(hook)
    hook.account.subscriptions[subscription]["trial_end"] = "buyer_1@example.com"
    hook.work()
    assert "$.trial_end" in hook.event_row(event).errors[0].detail


def test_an_unexpected_error_is_logged_without_its_text(hook, logs):
    new_subscription(hook)

    def explode(params):
        raise KeyError("buyer_1@example.com")

    hook.before("dynamodb.TransactWriteItems", explode)
    hook.work()
    assert (logs[-1]["cause"], logs[-1]["detail"][:11]) == ("unexpected", "KeyError in")


def test_near_the_deadline_messages_are_handed_back_unread(hook):
    _, event = new_subscription(hook)
    failed, _ = consume(hook, seconds_left=5)
    assert (len(failed), hook.queue.depth().ready) == (1, 1)
    assert (hook.stripe.reads, hook.event_row(event)) == ([], None)


def test_a_message_handed_back_again_backs_off(hook):
    new_subscription(hook)
    waits = backoffs(hook)
    for _ in range(2):
        consume(hook, seconds_left=5)
    assert waits[0] == 0
    assert 96 <= waits[1] <= 120


@pytest.mark.parametrize(
    ("codes", "reads"),
    [
        (("ConditionalCheckFailed", "None", "None"), 2),
        (("None", "ConditionalCheckFailed", "None"), 1),
        (("None", "TransactionConflict", "None"), 1),
        (("ThrottlingError", "None", "None"), 1),
    ],
)
def test_only_losing_the_subjects_row_costs_another_fetch(hook, codes, reads):
    _, event = new_subscription(hook)
    cancelled(hook, *codes)
    hook.work()
    assert (hook.event_row(event).outcome, len(hook.stripe.reads)) == ("applied", reads)


def test_endless_contention_backs_off(hook):
    _, event = new_subscription(hook)
    cancelled(hook, "ConditionalCheckFailed", "None", times=6)
    hook.work()
    assert hook.event_row(event).errors[0].cause == "contention"


def test_a_row_past_dynamodbs_limit_fails_by_name(hook):
    subscription, event = new_subscription(hook)
    hook.account.subscriptions[subscription]["metadata"] = {"k": "x" * 410_000}
    hook.drain()
    row = hook.event_row(event)
    assert (row.outcome, row.attempts, row.errors[-1].cause) == ("dead", 5, "row_too_large")


def test_a_late_failure_cannot_replace_the_mark(hook):
    _, event = new_subscription(hook)
    hook.drain()
    marked = hook.event_row(event)
    hook.answer_next("dynamodb.GetItem", {})
    failure = Failure(at=hook.clock.now(), cause="late", detail="")
    hook.store.log.record_failure(marked.message, failure, "failed")
    assert hook.event_row(event) == marked


def test_reads_are_paced(hook):
    for _ in range(3):
        hook.account.create_subscription(
            hook.account.create_customer(), metadata={"user_id": "u_1"}
        )
    hook.deliver()
    settings = hook.pipeline.settings(ConsumerSettings)
    slow = Consumer(replace(settings, reads_per_second=0.01), hook.client, hook.clock)
    slow(sqs_event(hook.queue.receive(hide_seconds=60)), Context())
    assert len(hook.stripe.reads) == 3
    assert 150 < hook.clock.skipped.total_seconds() < 201


def test_keys_that_dynamodb_leaves_unprocessed_are_asked_for_again(hook):
    subscription, _ = new_subscription(hook)
    hook.drain()
    hook.account.update_subscription(subscription, quantity=2)
    left = {hook.deployment.state_table: {"Keys": [address(f"subscription#-#{subscription}")]}}
    hook.answer_next("dynamodb.BatchGetItem", {"Responses": {}, "UnprocessedKeys": left})
    hook.deliver()
    hook.work()
    assert hook.billing.subscription(subscription).version == 2
