"""`StripeWebhooks.on`."""

import json

import cfnlint.api
import pytest
from aws_cdk import Stack
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from aws_cdk.aws_lambda_destinations import SqsDestination
from cfnlint.config import ManualArgs

from billhook.changes import CHANGE_TYPES
from billhook.errors import InvalidSetting
from billhook.infra import StripeWebhooks
from tests.infra.templates import flat, function, new_app, new_hooks, short, synthesised, warnings
from tests.released.recorded import RELEASES, recorded
from tests.released.resources import replaced

pytestmark = pytest.mark.xdist_group("cdk")


def shop(order):
    stack, hooks = new_hooks(forward_events=["charge.refunded"])
    fulfil = function(stack, "Fulfil")
    key, topic_key = kms.Key(stack, "QueueKey"), kms.Key(stack, "TopicKey")
    calls = [
        ("order.paid", fulfil),
        (["order.paid", "stripe.charge.refunded"], fulfil),
        (["invoice.paid"], sqs.Queue(stack, "Credits")),
        (
            ["invoice.payment_failed"],
            targets.LambdaFunction(function(stack, "Dun", retry_attempts=1)),
        ),
        (["user.access.revoked"], targets.SnsTopic(sns.Topic(stack, "Churn"))),
        (["order.failed"], function(stack, "Versioned").add_alias("live")),
        (CHANGE_TYPES, sqs.Queue(stack, "Ledger", fifo=True, content_based_deduplication=True)),
        ("order.paid", sqs.Queue(stack, "Sealed", encryption_master_key=key)),
        ("order.paid", targets.SnsTopic(sns.Topic(stack, "SealedTopic", master_key=topic_key))),
    ]
    for types, target in order(calls):
        hooks.on(types, target)
    return synthesised(stack)


@pytest.fixture(scope="module")
def template():
    return shop(list)


@pytest.fixture(scope="module")
def unsynthesised():
    return new_hooks()


def rule_to(template, target):
    [(name, rule)] = [
        (name, rule)
        for name, rule in template.all("Events::Rule").items()
        if f"<{target}>" in [flat(each["Arn"]) for each in rule["Targets"]]
    ]
    return name, rule


def test_two_deployments_can_share_a_handler():
    stack = Stack(new_app(), "Shop")
    fulfil = function(stack, "Fulfil")
    for name in ("Europe", "America"):
        StripeWebhooks(stack, name, mode="live").on("order.paid", fulfil)
    template = synthesised(stack)

    rules = [each for each in template.all("Events::Rule").values() if "EventPattern" in each]
    assert {(flat(each["EventBusName"]), flat(each["Targets"][0]["Arn"])) for each in rules} == {
        ("<EuropeBus>", "<Fulfil>"),
        ("<AmericaBus>", "<Fulfil>"),
    }


def test_two_calls_for_one_function_deliver_each_change_once(template):
    _, rule = rule_to(template, "Fulfil")
    assert flat(rule["EventBusName"]) == "<Bus>"
    assert len(rule["Targets"]) == 1
    assert rule["EventPattern"] == {
        "source": ["billhook"],
        "detail-type": ["order.paid", "stripe.charge.refunded"],
    }


@pytest.mark.parametrize("target", ["Fulfil", "Credits", "Dun", "Churn", "VersionedAliaslive"])
def test_what_cannot_be_delivered_is_kept_under_an_alarm(template, target):
    name, rule = rule_to(template, target)
    queue = flat(rule["Targets"][0]["DeadLetterConfig"]["Arn"]).strip("<>")

    statements = template.all("SQS::QueuePolicy")[f"{queue}Policy"]["PolicyDocument"]["Statement"]
    [allow] = [each for each in statements if each["Effect"] == "Allow"]
    assert allow["Principal"] == {"Service": "events.amazonaws.com"}
    assert flat(allow["Condition"]["ArnEquals"]["aws:SourceArn"]) == f"<{name}>"
    [alarm] = [
        alarm
        for alarm in template.alarms().values()
        if flat(alarm["Dimensions"][0]["Value"]) == f"<{queue}.QueueName>"
    ]
    assert alarm["AlarmName"].startswith(template.deployment()["alarm_prefix"] + "target-failed ")
    assert f"billhook changes redrive <{queue}.QueueName> " in flat(alarm["AlarmDescription"])
    assert list(map(flat, alarm["AlarmActions"])) == ["<Topic>"]


@pytest.mark.parametrize(
    ("target", "role"), [("Fulfil", "Fulfil"), ("Dun", "Dun"), ("VersionedAliaslive", "Versioned")]
)
def test_what_a_handler_raises_on_goes_to_the_same_queue(template, target, role):
    _, rule = rule_to(template, target)
    queue = flat(rule["Targets"][0]["DeadLetterConfig"]["Arn"])
    config = template.one("Lambda::EventInvokeConfig", target)

    assert flat(config["DestinationConfig"]["OnFailure"]["Destination"]) == queue
    assert "sqs:SendMessage" in template.allowed(f"{role}ServiceRole")[queue]


def test_a_deploy_replaces_no_failure_queue_of_the_first_release(template):
    for release in RELEASES:
        assert replaced(recorded("resources", release)["shop"], template) == []


def test_a_failure_queue_that_cannot_be_written_raises_an_alarm(template):
    lost = [
        (alarm["MetricName"], {each["Name"]: flat(each["Value"]) for each in alarm["Dimensions"]})
        for name, alarm in template.alarms().items()
        if name.startswith("failure-lost ")
    ]

    for name, rule in template.all("Events::Rule").items():
        if "EventPattern" in rule:
            [id] = [id for id in template.resources if short(id) == name]
            in_arn = {"Fn::Select": [2, {"Fn::Split": ["/", {"Fn::GetAtt": [id, "Arn"]}]}]}
            of_rule = {"EventBusName": "<Bus>", "RuleName": in_arn}
            assert ("InvocationsFailedToBeSentToDlq", of_rule) in lost
    for name in ("Fulfil", "Dun"):
        assert ("DestinationDeliveryFailures", {"FunctionName": f"<{name}>"}) in lost


def test_a_fifo_queue_gets_a_message_group_and_can_take_every_type(template):
    _, rule = rule_to(template, "Ledger")
    assert rule["Targets"][0]["SqsParameters"] == {"MessageGroupId": "billhook"}
    assert rule["EventPattern"]["detail-type"] == sorted(CHANGE_TYPES)


@pytest.mark.parametrize("key", ["QueueKey", "TopicKey"])
def test_eventbridge_may_use_the_key_of_an_encrypted_target(template, key):
    statements = template.all("KMS::Key")[key]["KeyPolicy"]["Statement"]
    [allow] = [each for each in statements if "events.amazonaws.com" in str(each["Principal"])]
    assert {"kms:Decrypt", "kms:GenerateDataKey*"} <= set(allow["Action"])


def test_a_functions_own_retry_setting_stays(template):
    assert template.one("Lambda::EventInvokeConfig", "Dun")["MaximumRetryAttempts"] == 1


def test_the_order_of_calls_changes_nothing(template):
    assert shop(reversed).document == template.document


def test_cfn_lint_finds_nothing(template):
    checks = ManualArgs(regions=["us-east-1"], ignore_checks=["W3005"])
    assert cfnlint.api.lint(json.dumps(template.document), config=checks) == []


def test_a_stack_that_reads_the_table_can_be_told_by_a_test_and_a_live_deployment():
    billing, test = new_hooks()
    live = StripeWebhooks(billing, "Live", mode="live")
    app = Stack(billing.node.root, "App")
    fulfil = function(app, "Fulfil", environment={"TABLE": test.state_table.table_name})
    for hooks in (test, live):
        hooks.on("order.paid", fulfil)

    template = synthesised(app)

    assert not billing.dependencies
    assert len(template.all("Events::Rule")) == 2
    assert len({alarm["AlarmName"] for alarm in template.all("CloudWatch::Alarm").values()}) == 6
    [queue] = [each for each in template.resources.values() if each["Type"] == "AWS::SQS::Queue"]
    assert queue["DeletionPolicy"] == "RetainExceptOnCreate"


@pytest.mark.parametrize(
    ("types", "named"),
    [
        (["order.paid", "order.payed"], "'order.payed'"),
        ("checkout.session.completed", "'checkout.session.completed'"),
        ("stripe.charge.refunded", "'stripe.charge.refunded'"),
        ([], "An empty list"),
    ],
)
def test_a_type_that_would_never_come_fails_synth(unsynthesised, types, named):
    _, hooks = unsynthesised
    with pytest.raises(InvalidSetting, match=f"^on: {named} is no change type"):
        hooks.on(types, None)


def test_a_target_whose_failures_would_go_unwatched_fails_synth(unsynthesised):
    stack, hooks = unsynthesised
    mine, topic = sqs.Queue(stack, "Mine"), sns.Topic(stack, "Topic")
    refused = {
        "has an on_failure destination": function(stack, "Own", on_failure=SqsDestination(mine)),
        "without its role": lambda_.Function.from_function_name(stack, "Imported", "fulfil"),
        "leave out the target's dead_letter_queue": targets.SnsTopic(topic, dead_letter_queue=mine),
        "Topic is no target": topic,
    }
    for message, target in refused.items():
        with pytest.raises(InvalidSetting, match=message):
            hooks.on("order.paid", target)


def test_a_target_that_eventbridge_could_never_send_to_fails_synth(unsynthesised):
    stack, hooks = unsynthesised
    of_aws = kms.Alias.from_alias_name(stack, "OfAws", "alias/aws/sns")
    fifo = {"fifo": True, "content_based_deduplication": True}
    refused = [
        ("content_based_deduplication=True", sqs.Queue(stack, "Fifo", fifo=True)),
        ("a message_group_id", targets.SqsQueue(sqs.Queue(stack, "NoGroup", **fifo))),
        ("a FIFO topic", targets.SnsTopic(sns.Topic(stack, "FifoTopic", **fifo))),
        ("AWS-managed key", sqs.Queue(stack, "Q", encryption=sqs.QueueEncryption.KMS_MANAGED)),
        ("AWS-managed key", targets.SnsTopic(sns.Topic(stack, "T", master_key=of_aws))),
    ]
    for message, target in refused:
        with pytest.raises(InvalidSetting, match=f"^on: Shop/.*{message}"):
            hooks.on("order.failed", target)


def test_synth_says_what_the_policies_of_an_imported_queue_must_allow(unsynthesised):
    stack, hooks = unsynthesised
    queue = sqs.Queue.from_queue_attributes(
        stack,
        "Theirs",
        queue_arn="arn:aws:sqs:us-east-1:123456789012:theirs.fifo",
        key_arn="arn:aws:kms:us-east-1:123456789012:key/1",
    )

    hooks.on("order.paid", queue)

    said = [line for line in warnings(stack).splitlines() if "Shop/Theirs is imported" in line]
    assert len(said) == 2
    assert "kms:Decrypt and kms:GenerateDataKey" in said[0]
    assert "events.amazonaws.com sqs:SendMessage" in said[1]
