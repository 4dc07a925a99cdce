"""Going live and fixing a fault with the `billhook` command, on the deployed stack."""

import json
from datetime import timedelta

import boto3
import pytest
from botocore.exceptions import ClientError

from billhook import Billing
from billhook.cli.app import run
from billhook.formats.cursors import EndpointCursor
from billhook.store.cursors import Cursors
from billhook.store.table import Table
from rigs.ministack import eventually

pytestmark = pytest.mark.xdist_group("e2e")


@pytest.fixture
def billhook(stack, monkeypatch, capsys):
    """Runs a command under exactly the policy that docs/cli.md states, and returns its JSON."""
    for name, value in stack.operator.items():
        monkeypatch.setenv(name, value)
    # ministack's counts are exact.
    monkeypatch.setattr("billhook.cli.commands.reconcile.COUNT_LAG", timedelta())
    stack.stripe.take_events()  # Whatever an earlier test left unsent.

    def billhook(*words, expect=(0,), parse=json.loads):
        code = run([*words, "--env", "e2e", "--json"])
        out, err = capsys.readouterr()
        assert code in expect, out + err
        return parse(out)

    return billhook


@pytest.fixture
def endpoint(stack, billhook, monkeypatch):
    """The one that `connect` makes. The other tests' signing secret stays valid beside its own."""
    put(stack, stack.deployment.api_key_secret_id, "unset")
    monkeypatch.setenv("STRIPE_SECRET_KEY", stack.stripe.api_key)
    try:
        [made] = billhook("connect")["endpoints"]
        yield stack.stripe.endpoints[made["id"]]
    finally:
        stack.stripe.endpoints.clear()
        stack.store_secrets()
        Cursors(Table(stack.client("dynamodb"), stack.deployment.state_table)).put(EndpointCursor())


def put(stack, secret_id, value):
    stack.client("secretsmanager").put_secret_value(SecretId=secret_id, SecretString=value)


def problems(billhook):
    """Leaving aside the dead letters that other tests have made, and the alarms they raise."""
    findings = billhook("doctor", expect=(0, 3))["findings"]
    assert not [each for each in findings if each["detail"].startswith("Not checked")]
    return {each["check"] for each in findings if each["level"] == "problem"} - {"dlq", "alarms"}


def test_going_live_and_the_faults_that_doctor_catches(stack, billhook, endpoint, monkeypatch):
    assert problems(billhook) == set()

    signup = stack.stripe.platform.subscribe(reference="u_operator")
    assert set(stack.stripe.deliver_to_endpoints()) == {200}
    billing = Billing(stack.deployment.state_table, session=stack.aws.session())
    eventually(lambda: billing.user("u_operator").active)
    assert "u_operator" in billhook("export", "users", parse=str)
    [story] = billhook("explain", "u_operator")
    assert story["state"]["subscriptions"][0]["id"] == signup.subscription
    changes = [each["change"]["type"] for each in story["timeline"] if "change" in each]
    assert "user.access.granted" in changes

    endpoint.enabled = False
    endpoint.enabled_events.remove("invoice.paid")
    assert problems(billhook) == {"endpoint", "event_types"}
    billhook("connect")
    assert problems(billhook) == set()

    monkeypatch.setenv("STRIPE_WEBHOOK_SECRET", "whsec_rolled")
    billhook("rotate-secret")
    assert problems(billhook) == set()

    # A wrong one for this endpoint, which the receiver has cached, so that the ping passes.
    put(stack, stack.deployment.signing_secret_id, stack.stripe.signing_secret)
    assert problems(billhook) == {"signing_secret"}

    put(stack, stack.deployment.api_key_secret_id, "sk_live_0123456789")
    assert problems(billhook) == {"api_key"}


def test_backfill_imports_a_subscriber_through_the_deployed_reconciler(stack, billhook):
    shop = stack.stripe.platform
    metadata = {"user_id": "u_imported"}
    shop.create_subscription(shop.create_customer(), metadata=metadata, created=1_600_000_000)

    assert billhook("backfill")["sweep"]["repairs_queued"] >= 1

    billing = Billing(stack.deployment.state_table, session=stack.aws.session())
    eventually(lambda: billing.user("u_imported").active)


def test_sync_gives_a_payer_whose_webhooks_were_lost_their_access(stack, billhook):
    stack.stripe.platform.subscribe(reference="u_lost")
    stack.stripe.take_events()

    assert billhook("sync", "u_lost")["after"]["active"]


def test_a_dead_letter_is_named_by_its_cause_and_redriven(stack, billhook):
    session = stack.stripe.platform.checkout()
    stack.stripe.faults.missing.add(session)
    [event] = stack.stripe.take_events()
    stack.deliver_for_the_last_time(event)
    eventually(lambda: any(event.id in body for body in stack.peek(stack.deployment.dlq_url)))

    assert list(billhook("dlq", "list", event.id)["causes"]) == ["stripe_not_found"]
    stack.stripe.faults.missing.remove(session)
    assert billhook("dlq", "redrive", event.id)["count"] == 1

    eventually(lambda: billhook("events", "show", event.id)["outcome"] == "applied")
    paid = billhook("changes", "list", "--type", "order.paid")
    assert [each["order"]["id"] for each in paid].count(session) == 1


def test_the_documented_policy_allows_the_other_commands_and_no_more(stack, billhook):
    session = stack.stripe.platform.checkout(reference="u_support")
    [event] = stack.stripe.take_events()
    assert stack.stripe.deliver(stack.deployment.webhook_url, [event]) == [200]
    eventually(lambda: session in json.dumps(billhook("changes", "list", "--type", "order.paid")))

    assert session in json.dumps(billhook("explain", session))
    assert event.id in json.dumps(billhook("events", "list"))
    billhook("accounts", "list")
    assert billhook("events", "replay", event.id)["queued"]
    assert billhook("changes", "republish", "--type", "order.paid", "--yes")["sent"]
    [change, *_] = billhook("changes", "list", "--type", "order.paid")
    failures = stack.resource("AWS::SQS::Queue", "FailuresofOrders")
    stack.client("sqs").send_message(QueueUrl=failures, MessageBody=json.dumps({"detail": change}))
    redriven = billhook("changes", "redrive", failures.rpartition("/")[2], "--yes")
    assert redriven["sent"] == [change["change_id"]]
    with pytest.raises(ClientError, match="AccessDenied"):
        boto3.Session().client("dynamodb").list_tables()


def test_a_user_is_linked_exported_and_erased(stack, billhook, monkeypatch, tmp_path):
    shop, billing = stack.stripe.platform, Billing(stack.deployment.state_table)
    customer = shop.create_customer()
    subscription = shop.create_subscription(customer)
    (tmp_path / "users.csv").write_text(f"customer,user\n{customer},u_leaver\n")
    monkeypatch.setenv("STRIPE_SECRET_KEY", stack.stripe.api_key)

    billhook("link", str(tmp_path / "users.csv"), "--yes")
    shop.cancel_subscription(subscription)
    assert set(stack.stripe.deliver(stack.deployment.webhook_url)) == {200}
    eventually(lambda: [each.status for each in billing.subscriptions("u_leaver")] == ["canceled"])
    assert "u_leaver" in billhook("export", "subscriptions", parse=str)

    billhook("erase", "u_leaver", "--yes")

    scan = stack.client("dynamodb").get_paginator("scan").paginate
    for table in (stack.deployment.state_table, stack.deployment.log_table):
        assert "u_leaver" not in str(list(scan(TableName=table)))
