import json

import pytest

from billhook.aws.queue import Queue
from tests.cli.stacks import answer


def test_changes_are_listed_by_filter(hook, local):
    hook.account.subscribe(reference="u_1")
    hook.stripe.connected("acct_1").checkout()
    hook.play()

    def types(*flags):
        return sorted(row["type"] for row in local("changes", "list", "--json", *flags).json)

    assert types() == sorted(hook.announced())
    assert types("--account", "acct_1") == types("--type", "order.paid") == ["order.paid"]
    assert "user:u_1" in local("changes", "list").out
    assert "No changes match" in local("changes", "list", "--until", "1h").out
    assert "no type of change" in local("changes", "list", "--type", "order.payed").err


def test_republish_asks_and_then_sends_each_change_again_unaltered(hook, local):
    for _ in range(12):
        hook.account.checkout()
    hook.play()
    first = [event["detail"] for event in hook.published()]

    assert local("changes", "republish").code == 2
    assert "Would send 12" in local("changes", "republish", "--dry-run").out
    assert len(hook.published()) == 12

    assert "Sent 12 changes" in local("changes", "republish", "--yes").out
    assert [event["detail"] for event in hook.published()] == first + first


def test_republish_takes_ids(hook, local):
    hook.account.checkout()
    hook.account.checkout()
    hook.play()
    id = hook.changes()[0].change_id

    assert local("changes", "republish", id, "chg_typo", "--yes").code == 1
    assert local("changes", "republish", id, "--since", "1h", "--yes").code == 2
    assert local("changes", "republish", id, "--yes", "--json").json["sent"] == [id]
    assert [each.change_id for each in hook.changes()[2:]] == [id]


def test_a_held_change_is_sent_only_when_asked_for(deploy, announce, cli):
    hook = announce(deploy(announce_from="2999-01-01T00:00:00Z"))
    hook.account.checkout()
    hook.play()

    def run(*words):
        return cli("changes", *words, "--env", "local", "--json")

    [row] = run("list").json
    assert row["held"]
    assert run("republish", "--yes").json["held"] == 1
    assert run("republish", row["change_id"], "--yes").code == 3
    assert hook.announced() == []

    run("republish", "--yes", "--include-held")
    assert hook.announced() == ["order.paid"]


def test_a_change_that_the_bus_refuses_is_named(hook, local, before_aws):
    hook.account.checkout()
    hook.play()
    before_aws["PutEvents"] = answer(Entries=[{"ErrorCode": "ThrottlingException"}])

    ran = local("changes", "republish", "--yes")

    assert ran.code == 3
    assert f"refused {hook.changes()[0].change_id}: ThrottlingException" in ran.out


@pytest.mark.parametrize("days", [3, 15])
def test_republish_covers_all_that_a_failure_queue_can_still_hold(hook, local, days):
    hook.clock.skip(days=-days)
    hook.account.checkout()
    hook.play()

    assert local("changes", "republish", "--yes").code == 0

    assert hook.announced() == ["order.paid"] * 2


@pytest.fixture
def failures(hook):
    """A target's failure queue, written by AWS and so not through the pipeline's own client."""
    sqs = hook.pipeline.emulator.session.client("sqs")
    return Queue(sqs, sqs.create_queue(QueueName="failures")["QueueUrl"])


def test_redrive_sends_again_just_what_failed_however_old_and_empties_the_queue(
    hook, local, failures
):
    hook.clock.skip(days=-40)
    for account in (hook.account, hook.stripe.connected("acct_1"), hook.account):
        account.checkout()
        hook.play()
    undelivered, raised, _ = hook.published()
    for body in (undelivered, {"requestPayload": raised}, {"requestPayload": raised}):
        failures.send_body(json.dumps(body))

    assert local("changes", "redrive", "failures").code == 2
    assert "Would send 2" in local("changes", "redrive", "failures", "--dry-run").out
    assert (len(hook.published()), failures.depth().ready) == (3, 3)

    assert local("changes", "redrive", "failures", "--yes").code == 0

    assert [e["detail"] for e in hook.published()[3:]] == [undelivered["detail"], raised["detail"]]
    assert failures.depth().total == 0


def test_redrive_removes_nothing_that_it_has_not_sent(hook, local, failures, before_aws):
    hook.account.checkout()
    hook.play()
    [event] = hook.published()
    anothers = event | {"detail": event["detail"] | {"deployment": "Shop/Europe"}}
    erased = event | {"detail": event["detail"] | {"change_id": "chg_gone"}}
    for body in (event, anothers, erased, {"requestPayload": [1]}, {}):
        failures.send_body(json.dumps(body))

    before_aws["PutEvents"] = answer(Entries=[{"ErrorCode": "ThrottlingException"}])
    assert local("changes", "redrive", "failures", "--yes").code == 3
    assert failures.depth().ready == 5

    before_aws.clear()
    ran = local("changes", "redrive", "failures", "--yes", "--json")
    assert (ran.code, len(ran.json["sent"]), ran.json["left"]) == (3, 1, 4)
    assert failures.depth().ready == 4
    assert "GetQueueUrl" in local("changes", "redrive", "typo", "--yes").err
