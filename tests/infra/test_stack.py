"""The stacks of cdk.json."""

import json
import re
from contextlib import suppress
from pathlib import Path

import cfnlint.api
import msgspec
import pytest
from aws_cdk import Validations
from aws_cdk import aws_sqs as sqs
from cdk_nag import AwsSolutionsChecks
from cfnlint.config import ManualArgs

from billhook.aws.secrets import api_key, signing_secrets
from billhook.errors import SecretNotSet
from billhook.formats import schema, settings
from billhook.formats.deployment import Deployment, deployment_parameter
from tests.infra.templates import flat, new_hooks

pytestmark = pytest.mark.xdist_group("cdk")

HOLDS_DATA = {
    "AWS::DynamoDB::Table",
    "AWS::SQS::Queue",
    "AWS::SecretsManager::Secret",
    "AWS::ApiGatewayV2::Api",
    "AWS::Logs::LogGroup",
}


@pytest.mark.parametrize("kind", sorted(HOLDS_DATA))
def test_data_outlives_a_live_stack_and_goes_with_a_test_stack(prod, dev, kind):
    def policies(template):
        ours = [each for each in template.resources.values() if each["Type"] == kind]
        return {(each["DeletionPolicy"], each["UpdateReplacePolicy"]) for each in ours}

    assert policies(prod) == {("RetainExceptOnCreate", "Retain")}
    assert policies(dev) == {("Delete", "Delete")}


def test_placeholders_never_change_and_never_pass_for_a_secret(prod):
    note = '{"note":"Not set yet. Run billhook connect."}'
    assert [
        each["GenerateSecretString"] for each in prod.all("SecretsManager::Secret").values()
    ] == [
        {
            "ExcludePunctuation": True,
            "GenerateStringKey": "placeholder",
            "SecretStringTemplate": note,
        }
    ] * 2
    luckiest = json.dumps(json.loads(note) | {"placeholder": "whsecAsktestAsklive" + "A" * 13})
    with pytest.raises(SecretNotSet):
        signing_secrets(luckiest)
    with pytest.raises(SecretNotSet):
        api_key(luckiest, "live")


@pytest.mark.parametrize(
    ("name", "indexes"), [("State", schema.STATE_INDEXES), ("Log", schema.LOG_INDEXES)]
)
def test_tables_follow_the_schema_and_can_be_restored(prod, name, indexes):
    table = prod.all("DynamoDB::Table")[name]

    def keys(of):
        return [key["AttributeName"] for key in of["KeySchema"]]

    assert keys(table) == [schema.PARTITION_KEY, schema.SORT_KEY]
    assert [
        (index["IndexName"], *keys(index), index["Projection"]["ProjectionType"])
        for index in table["GlobalSecondaryIndexes"]
    ] == [(*index, "KEYS_ONLY") for index in indexes]
    assert table["BillingMode"] == "PAY_PER_REQUEST"
    assert table["PointInTimeRecoverySpecification"]["PointInTimeRecoveryEnabled"]
    assert "TableName" not in table


def test_log_rows_expire_and_state_never_does(prod):
    tables = prod.all("DynamoDB::Table")
    expiry = {"AttributeName": schema.TTL_ATTRIBUTE, "Enabled": True}
    assert tables["Log"]["TimeToLiveSpecification"] == expiry
    assert "TimeToLiveSpecification" not in tables["State"]


def mapping_of(template, queue):
    mappings = template.all("Lambda::EventSourceMapping").values()
    [mapping] = [each for each in mappings if flat(each["EventSourceArn"]) == f"<{queue}>"]
    return mapping


@pytest.mark.parametrize("lane", ["Queue", "BulkQueue"])
def test_a_failed_message_returns_alone_and_no_batch_waits_to_fill(prod, lane):
    mapping = mapping_of(prod, lane)
    assert flat(mapping["FunctionName"]) == "<Consumer>"
    assert mapping["FunctionResponseTypes"] == ["ReportBatchItemFailures"]
    assert "MaximumBatchingWindowInSeconds" not in mapping


@pytest.mark.parametrize(
    ("lane", "delay"), [("Queue", settings.QUEUE_DELAY_SECONDS), ("BulkQueue", 0)]
)
def test_a_message_is_hidden_while_worked_on_and_outlives_its_queue_in_the_dlq(prod, lane, delay):
    queue, dlq = prod.all("SQS::Queue")[lane], prod.all("SQS::Queue")["DeadLetters"]
    assert queue["VisibilityTimeout"] >= 6 * prod.all("Lambda::Function")["Consumer"]["Timeout"]
    assert queue.get("DelaySeconds", 0) == delay
    assert flat(queue["RedrivePolicy"]["deadLetterTargetArn"]) == "<DeadLetters>"
    assert queue["RedrivePolicy"]["maxReceiveCount"] == settings.MAX_RECEIVES
    assert queue["MessageRetentionPeriod"] < dlq["MessageRetentionPeriod"] == 14 * 24 * 3600


def test_bulk_work_has_consumers_of_its_own_and_everyone_knows_its_queue(prod):
    assert mapping_of(prod, "BulkQueue")["ScalingConfig"] == {"MaximumConcurrency": 8}
    for function in ("Consumer", "Reconciler"):
        assert prod.environment(function)["BILLHOOK_BULK_QUEUE_URL"] == "<BulkQueue>"
    assert prod.deployment()["bulk_queue_url"] == "<BulkQueue>"


def test_the_live_consumers_together_keep_to_the_read_rate(prod, dev):
    for template, rate in ((prod, 20), (dev, 10)):
        mapping = mapping_of(template, "Queue")
        each = float(template.environment("Consumer")["BILLHOOK_READS_PER_SECOND"])
        assert each * mapping["ScalingConfig"]["MaximumConcurrency"] == rate
        assert "ReservedConcurrentExecutions" not in json.dumps(template.document)


@pytest.mark.parametrize(
    ("table", "attribute", "value"), [("Log", "outbox", "publish"), ("Usage", "kind", "threshold")]
)
def test_the_publisher_gets_every_new_change_and_drops_none_unnoticed(
    prod, table, attribute, value
):
    mappings = prod.all("Lambda::EventSourceMapping").values()
    [mapping] = (
        each for each in mappings if flat(each["EventSourceArn"]) == f"<{table}.StreamArn>"
    )
    [only] = mapping["FilterCriteria"]["Filters"]
    assert json.loads(only["Pattern"]) == {
        "eventName": ["INSERT"],
        "dynamodb": {"NewImage": {attribute: {"S": [value]}}},
    }
    assert (
        prod.all("DynamoDB::Table")[table]["StreamSpecification"]["StreamViewType"] == "NEW_IMAGE"
    )
    assert mapping["StartingPosition"] == "TRIM_HORIZON"
    assert mapping["FunctionResponseTypes"] == ["ReportBatchItemFailures"]
    assert 0 < mapping["MaximumRecordAgeInSeconds"] < 24 * 3600
    assert flat(mapping["DestinationConfig"]["OnFailure"]["Destination"]) == "<Unpublished>"


def test_the_reconciler_runs_hourly_and_never_overlaps_a_retry(prod):
    rule = prod.one("Events::Rule")
    assert rule["ScheduleExpression"] == "rate(1 hour)"
    assert [flat(target["Arn"]) for target in rule["Targets"]] == ["<Reconciler>"]
    assert prod.one("Lambda::EventInvokeConfig")["MaximumRetryAttempts"] == 0


def test_the_one_route_is_throttled_and_logged(prod):
    assert prod.one("ApiGatewayV2::Route")["RouteKey"] == "ANY /webhooks/stripe"
    integration, stage = prod.one("ApiGatewayV2::Integration"), prod.one("ApiGatewayV2::Stage")
    assert flat(integration["IntegrationUri"]) == "<Receiver>"
    assert integration["PayloadFormatVersion"] == "2.0"
    assert stage["StageName"] == "$default"
    assert stage["DefaultRouteSettings"]["ThrottlingRateLimit"] == 200
    assert flat(stage["AccessLogSettings"]["DestinationArn"]) == "<ApiAccessLogs>"


def test_access_logs_leave_the_regions_log_policy_alone(dev):
    groups = dev.all("Logs::LogGroup")
    name = flat(groups["ApiAccessLogs"]["LogGroupName"])
    assert name == "/aws/vendedlogs/billhook/Billhook-dev/Billing/<ApiHttp>"


def test_every_log_expires(prod):
    groups = prod.all("Logs::LogGroup")
    assert {group["RetentionInDays"] for group in groups.values()} == {30}
    for name, function in prod.all("Lambda::Function").items():
        assert flat(function["LoggingConfig"]["LogGroup"]) == f"<{name}Logs>"


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        ("Receiver", settings.ReceiverSettings),
        ("Consumer", settings.ConsumerSettings),
        ("Checkout", settings.StripeReaderSettings),
        ("Reconciler", settings.ReconcilerSettings),
        ("Publisher", settings.PublisherSettings),
    ],
)
def test_each_function_can_read_its_settings(prod, function, kind):
    read = settings.from_environment(kind, prod.environment(function))
    assert read.deployment == "Billhook-prod/Billing"


def test_the_outputs_lead_to_a_description_of_the_deployment(prod, dev):
    outputs = {flat(output["Value"]) for output in prod.document["Outputs"].values()}
    deployment = msgspec.convert(prod.deployment(), Deployment)
    parameter = deployment_parameter(deployment.state_table)

    assert outputs == {deployment.webhook_url, deployment.state_table, parameter}
    assert flat(prod.one("SSM::Parameter")["Name"]) == parameter == "/billhook/<State>"
    assert deployment.webhook_url == "<ApiHttp.ApiEndpoint>/webhooks/stripe"
    assert (deployment.mode, dev.deployment()["mode"]) == ("live", "test")


def test_cfn_lint_finds_nothing(prod):
    # W3005 objects to the dependencies that CDK adds to every function.
    checks = ManualArgs(regions=["us-east-1"], ignore_checks=["W3005"])
    assert cfnlint.api.lint(json.dumps(prod.document), config=checks) == []


def test_cdk_nag_finds_nothing_and_would(assembly):
    def findings(folder):
        report = (Path(folder) / "validation-report.json").read_text()
        return set(re.findall(r"AwsSolutions-\w+", report))

    stack, hooks = new_hooks()
    hooks.on("order.paid", sqs.Queue(stack, "Bare", enforce_ssl=True))
    app = stack.node.root
    Validations.of(app).add_plugins(AwsSolutionsChecks(app))
    with suppress(RuntimeError):
        app.synth()

    assert findings(assembly) == set()
    assert findings(app.outdir) == {"AwsSolutions-SQS3"}
