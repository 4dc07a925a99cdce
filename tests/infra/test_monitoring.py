import json
import re
from pathlib import Path

import pytest

from billhook.formats.metrics import METRIC_DIMENSION, METRIC_NAMESPACE, Metric
from tests.infra.templates import flat, new_hooks, synthesised

pytestmark = pytest.mark.xdist_group("cdk")

RUNBOOK = Path(__file__).parents[2] / "docs/runbook.md"
EMITTED_BY = {
    Metric.EVENTS_QUEUED: "Receiver",
    Metric.EVENTS_IGNORED: "Receiver",
    Metric.SIGNATURES_REJECTED: "Receiver",
    Metric.EVENTS_PROCESSED: "Consumer",
    Metric.EVENTS_FAILED: "Consumer",
    Metric.CHANGES_PUBLISHED: "Publisher",
    Metric.PUBLISH_FAILURES: "Publisher",
    Metric.RECONCILER_RUNS: "Reconciler",
    Metric.EVENTS_RECOVERED: "Reconciler",
    Metric.OBJECTS_SKIPPED: "Reconciler",
    Metric.DRIFT: "Reconciler",
    Metric.ENDPOINT_DISABLED: "Reconciler",
}


def watched(alarm):
    [dimension] = alarm["Dimensions"]
    return alarm["Namespace"], alarm["MetricName"], dimension["Name"], flat(dimension["Value"])


def graphed(template):
    body = json.loads(flat(template.one("CloudWatch::Dashboard")["DashboardBody"]))
    rows = [row for widget in body["widgets"] for row in widget["properties"].get("metrics", [])]
    return [tuple(part for part in row if isinstance(part, str)) for row in rows]


def test_each_custom_metric_is_named_as_its_function_emits_it(prod):
    named = {*map(watched, prod.alarms().values()), *graphed(prod)}

    assert EMITTED_BY.keys() == set(Metric)
    assert {metric for metric in named if not metric[0].startswith("AWS/")} == {
        (METRIC_NAMESPACE, metric, METRIC_DIMENSION, prod.environment(by)["BILLHOOK_DEPLOYMENT"])
        for metric, by in EMITTED_BY.items()
    }


def test_each_alarm_watches_what_its_name_says(prod):
    ours = "Billhook-prod/Billing"
    assert {name: watched(alarm)[1::2] for name, alarm in prod.alarms().items()} == {
        "api-errors": ("5xx", "<ApiHttp>"),
        "signatures-rejected": ("SignaturesRejected", ours),
        "queue-age": ("ApproximateAgeOfOldestMessage", "<Queue.QueueName>"),
        "bulk-queue-age": ("ApproximateAgeOfOldestMessage", "<BulkQueue.QueueName>"),
        "consumer-failing": ("EventsFailed", ours),
        "consumer-crashing": ("Errors", "<Consumer>"),
        "dead-letters": ("ApproximateNumberOfMessagesVisible", "<DeadLetters.QueueName>"),
        "publisher-lag": ("IteratorAge", "<Publisher>"),
        "publisher-failing": ("PublishFailures", ours),
        "publisher-crashing": ("Errors", "<Publisher>"),
        "changes-unpublished": ("ApproximateNumberOfMessagesVisible", "<Unpublished.QueueName>"),
        "reconciler-failing": ("Errors", "<Reconciler>"),
        "reconciler-silent": ("ReconcilerRuns", ours),
        "drift": ("Drift", ours),
        "endpoint-disabled": ("EndpointDisabled", ours),
    }


def test_one_dead_letter_rings(prod):
    alarm = prod.alarms()["dead-letters"]
    assert (alarm["Threshold"], alarm["EvaluationPeriods"]) == (1, 1)
    assert alarm["ComparisonOperator"] == "GreaterThanOrEqualToThreshold"


def test_only_the_reconciler_rings_when_idle(prod):
    idle = {name for name, a in prod.alarms().items() if a["TreatMissingData"] != "notBreaching"}
    assert idle == {"reconciler-silent"}
    assert prod.alarms()["reconciler-silent"]["ComparisonOperator"] == "LessThanThreshold"


def test_a_new_stack_is_not_called_silent_before_its_runs_are_due(prod):
    alarm = prod.alarms()["reconciler-silent"]
    minutes = alarm["WarmUpConfiguration"]["WarmUpPeriodDurationInMinutes"]
    assert minutes * 60 == alarm["Period"] * alarm["EvaluationPeriods"] == 3 * 3600


def test_every_alarm_can_reach_the_topic(prod):
    for alarm in prod.alarms().values():
        assert alarm["AlarmName"].startswith(prod.deployment()["alarm_prefix"])
        assert list(map(flat, alarm["AlarmActions"])) == ["<Topic>"]
    statements = prod.one("SNS::TopicPolicy")["PolicyDocument"]["Statement"]
    [allow] = [each for each in statements if each["Effect"] == "Allow"]
    assert allow["Principal"] == {"Service": "cloudwatch.amazonaws.com"}
    assert allow["Action"] == "sns:Publish"
    assert "KmsMasterKeyId" not in prod.one("SNS::Topic")


def test_each_alarm_says_what_to_run_and_its_runbook_section_agrees(prod):
    stack, _ = new_hooks("Billhook-prod", catalog={"allowances": {"credits": {}}}, api=True)
    alarms = synthesised(stack).alarms() | prod.alarms()
    sections = dict(re.findall(r"^### (\S+)\n(.*?)(?=^#|\Z)", RUNBOOK.read_text(), re.M | re.S))

    assert sections.keys() == {*alarms, "target-failed", "failure-lost"}
    for name, alarm in alarms.items():
        [command] = re.findall(r"`(billhook .+) --stack Billhook-prod`", alarm["AlarmDescription"])
        assert command in sections[name]
