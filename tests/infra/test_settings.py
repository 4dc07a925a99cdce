import importlib
import inspect
import json
import os
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import pytest
from aws_cdk import CfnParameter, NestedStack, Stack
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_secretsmanager as secretsmanager
from aws_cdk import aws_sns as sns

from billhook import __version__
from billhook.errors import InvalidSetting
from billhook.formats import settings
from billhook.formats.deployment import Deployment
from billhook.infra import StripeWebhooks
from billhook.infra.options import checked
from billhook.infra.stack import SETTINGS, add_stacks
from rigs.ministack import ROOT
from tests.infra.templates import flat, new_app, new_hooks, synthesised, warnings

pytestmark = pytest.mark.xdist_group("cdk")

KEY_ARN = "arn:aws:secretsmanager:us-east-1:123456789012:secret:key-AbCdEf"
TOPIC_ARN = "arn:aws:sns:us-east-1:123456789012:ops"
KMS_ARN = "arn:aws:kms:us-east-1:123456789012:key/mrk-1234abcd12ab34cd56ef1234567890ab"
DEFAULTS = {"mode": "test", **inspect.getfullargspec(StripeWebhooks.__init__).kwonlydefaults}


def test_settings_as_people_type_them_reach_the_stack():
    typed = {
        "mode": "live",
        "alarm_email": " ops@example.com ",
        "alarm_topic": f" {TOPIC_ARN}",
        "user_id_key": "team_id",
        "announce_from": "2027-01-31T10:00:00+01:00",
        "payment_intents": True,
        "lifetime_prices": ["price_1 ", "Pro, for life", "price_1"],
        "catalog": {"allowances": {"credits": {"packs": {" pack_500": 500}}}},
        "entitlements": True,
        "forward_events": ["v1.charge.refunded", " charge.refunded"],
        "keep_payloads": True,
        "api": True,
        "selling_key_secret": "stripe-selling-key",
        "public_url": "https://billing.example.com/",
        "allowed_ips": [" 192.0.2.1", "198.51.100.0/24"],
        "encryption_key": f"{KMS_ARN} ",
        "signing_secret": "stripe-signing-secret",
        "api_key_secret": KEY_ARN,
        "architecture": "x86_64",
        "runtime": "python3.12",
        "stripe_reads_per_second": 6,
        "log_retention_days": 365,
        "api_requests_per_second": 50,
        "stripe_api": "http://127.0.0.1:12111/",
    }
    assert list(typed) == SETTINGS
    app = new_app(environments={"eu": typed})
    add_stacks(app)
    template = synthesised(app.node.find_child("Billhook-eu"))

    receiver = settings.from_environment(
        settings.ReceiverSettings, template.environment("Receiver")
    )
    assert receiver.allowed_ips == ("192.0.2.1/32", "198.51.100.0/24")
    assert receiver.keep_payloads
    assert receiver.signing_secret_id == "stripe-signing-secret"
    consumer = settings.from_environment(
        settings.ConsumerSettings, template.environment("Consumer")
    )
    assert receiver.forward_events == consumer.forward_events == ("charge.refunded",)
    assert consumer.announce_from == datetime(2027, 1, 31, 9, tzinfo=UTC)
    assert (consumer.user_id_key, consumer.reads_per_second) == ("team_id", 1.5)
    assert (consumer.api_key_secret_id, consumer.stripe_api) == (KEY_ARN, "http://127.0.0.1:12111")
    assert template.all("SecretsManager::Secret") == {}
    assert flat(template.all("SQS::Queue")["Queue"]["KmsMasterKeyId"]) == KMS_ARN
    assert template.all("SNS::Topic") == template.all("SNS::TopicPolicy") == {}
    assert all(alarm["AlarmActions"] == [TOPIC_ARN] for alarm in template.alarms().values())
    mail = template.one("SNS::Subscription")
    assert (mail["TopicArn"], mail["Endpoint"]) == (TOPIC_ARN, "ops@example.com")
    deployment = msgspec.convert(template.deployment(), Deployment)
    reconciler = settings.from_environment(
        settings.ReconcilerSettings, template.environment("Reconciler")
    )
    assert deployment.version == __version__
    for each in (receiver, consumer, reconciler, deployment):
        assert settings.sync_settings(each) == settings.sync_settings(consumer)
        assert (each.payment_intents, each.entitlements) == (True, True)
    assert consumer.lifetime_prices == deployment.lifetime_prices == ("price_1", "Pro, for life")
    assert consumer.catalog_digest
    assert consumer.catalog_digest == reconciler.catalog_digest
    assert deployment.user_id_key == "team_id"
    assert deployment.announce_from == consumer.announce_from
    public, own = "https://billing.example.com", "<ApiHttp.ApiEndpoint>"
    urls = (f"{public}/webhooks/stripe", f"{own}/webhooks/stripe")
    assert deployment.webhook_urls == urls
    assert (reconciler.webhook_url, reconciler.direct_webhook_url) == urls
    assert (
        template.all("ApiGatewayV2::Stage")["ApiStage"]["DefaultRouteSettings"][
            "ThrottlingRateLimit"
        ]
        == 50
    )
    assert {group["RetentionInDays"] for group in template.all("Logs::LogGroup").values()} == {365}
    function = template.all("Lambda::Function")["Receiver"]
    assert (function["Runtime"], function["Architectures"]) == ("python3.12", ["x86_64"])


def test_each_setting_of_the_sync_is_a_keyword_with_the_same_default():
    defaults = settings.sync_settings(settings.SyncSettings())
    assert defaults.items() <= DEFAULTS.items()


def test_cdk_objects_serve_as_settings_in_a_nested_stack():
    stack = NestedStack(Stack(new_app(), "Shop"), "Back end")
    StripeWebhooks(
        stack,
        "Billing",
        mode="test",
        alarm_email=CfnParameter(stack, "Email").value_as_string,
        alarm_topic=sns.Topic(stack, "Ops"),
        public_url=f"https://{CfnParameter(stack, 'Domain').value_as_string}",
        announce_from=datetime(2027, 1, 31, tzinfo=UTC),
        signing_secret=secretsmanager.Secret(stack, "Mine"),
        architecture=lambda_.Architecture.X86_64,
        runtime=lambda_.Runtime.PYTHON_3_14,
    )
    template = synthesised(stack)

    assert template.deployment()["name"] == "Shop/Back-end/Billing"
    assert "secretsmanager:GetSecretValue" in template.allowed("ReceiverRole")["<Mine>"]
    assert flat(template.one("SNS::Subscription")["Endpoint"]) == "<Email>"
    assert template.all("SNS::TopicPolicy") == {}  # One would replace SNS's default.
    assert template.deployment()["webhook_url"] == "https://<Domain>/webhooks/stripe"
    assert template.environment("Consumer")["BILLHOOK_ANNOUNCE_FROM"] == "2027-01-31T00:00:00Z"
    function = template.all("Lambda::Function")["Receiver"]
    assert (function["Runtime"], function["Architectures"]) == ("python3.14", ["x86_64"])


@pytest.mark.parametrize(
    ("typed", "base"),
    [
        (" HTTPS://Billing.Example.com ", "https://billing.example.com"),
        ("https://example.com/webhooks/stripe/", "https://example.com"),
        ("https://api.example.com:8443/Billing/", "https://api.example.com:8443/Billing"),
    ],
)
def test_public_url_is_a_domain_with_or_without_its_paths(typed, base):
    assert checked(**DEFAULTS | {"public_url": typed}).public_url == f"{base}/webhooks/stripe"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("alarm_topic", "ops"),
        ("alarm_topic", f"{TOPIC_ARN}:a-subscription"),
        ("alarm_topic", f"{TOPIC_ARN}.fifo"),
        ("alarm_topic", True),
        ("payment_intents", "yes"),
        ("entitlements", 1),
        ("lifetime_prices", "price_1"),
        ("lifetime_prices", [" "]),
        ("lifetime_prices", ["price_1, price_2"]),
        ("lifetime_prices", ["{{resolve:ssm:price}}"]),
        ("lifetime_prices", [f"price_{number:024}" for number in range(61)]),
        ("public_url", "billing.example.com"),
        ("public_url", "http://billing.example.com"),
        ("public_url", "https://billing.example.com/?from=stripe"),
        ("encryption_key", "alias/billing"),
        ("encryption_key", "arn:aws:kms:us-east-1:123456789012:alias/billing"),
        ("encryption_key", True),
        ("mode", "prod"),
        ("alarm_email", "ops"),
        ("alarm_email", "a@example.com, b@example.com"),
        ("alarm_email", ["ops@example.com"]),
        ("user_id_key", " "),
        ("user_id_key", "metadata[user_id]"),
        ("announce_from", datetime(2027, 1, 31)),  # noqa: DTZ001
        ("announce_from", "2027-01-31"),
        ("forward_events", "charge.refunded"),
        ("forward_events", ["*"]),
        ("keep_payloads", "false"),
        ("allowed_ips", ["192.0.2"]),
        ("signing_secret", 7),
        ("signing_secret", ""),
        ("api_key_secret", "arn:aws:secretsmanager:us-east-1:123456789012:secret:key"),
        ("architecture", "arm"),
        ("runtime", "python3.9"),
        ("stripe_reads_per_second", 0),
        ("log_retention_days", 31),
        ("api_requests_per_second", -1),
        ("stripe_api", "http://stripe.example.com"),
        ("stripe_api", "http://192.0.2.1"),
        ("stripe_api", "api.stripe.com"),
    ],
)
def test_a_bad_value_fails_synth_and_names_its_setting(name, value):
    with pytest.raises(InvalidSetting, match=f"^{name}: "):
        new_hooks(**{name: value})


def test_a_key_pasted_in_place_of_its_secrets_name_is_refused_and_not_repeated():
    with pytest.raises(InvalidSetting, match=r"^api_key_secret: ") as refusal:
        new_hooks(api_key_secret="sk_live_pasted")
    assert "pasted" not in str(refusal.value)


def test_the_receiver_cannot_be_handed_the_api_key():
    with pytest.raises(InvalidSetting, match="the same secret"):
        new_hooks(signing_secret="stripe", api_key_secret="stripe")


def test_a_live_stack_whose_alarms_reach_nobody_does_not_deploy_and_the_others_do(tmp_path):
    """With the CDK's own command, which goes by the stacks that it is asked for."""
    app = new_app(str(tmp_path), **json.loads((ROOT / "cdk.json").read_bytes())["context"])
    add_stacks(app)
    app.synth()

    def synth(stack):
        command = [ROOT / "node_modules/.bin/cdk", "synth", stack, "--app", ".", "--no-notices"]
        environment = os.environ | {"HOME": str(tmp_path)}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120
        )

    live, test = synth("Billhook-prod"), synth("Billhook-dev")
    assert (live.returncode, test.returncode) == (1, 0), test.stderr
    assert "Set alarm_email or alarm_topic" in live.stderr


def test_synth_warns_of_bytecode_that_is_skipped(monkeypatch):
    monkeypatch.setattr("billhook.infra.functions.find_python", {"python3.12": "/bin/python"}.get)

    warned, _ = new_hooks(runtime="python3.14")
    quiet, _ = new_hooks(mode="live", alarm_topic=TOPIC_ARN, runtime="python3.12")

    assert "uv python install 3.14" in warnings(warned)
    assert warnings(quiet) == ""


@pytest.mark.parametrize(
    ("environments", "message"),
    [
        ({"dev": {"mode": "test", "alarmEmail": ""}}, "'alarmEmail'.*Did you mean 'alarm_email'"),
        ({"dev": {"mode": "test", "zzz": 1}}, "'zzz' is no setting. Use mode, "),
        ({"dev": {"mode": "Live"}}, "environment 'dev': mode: .*'live', 'test'"),
        ({"dev": {}}, "mode is missing"),
        ({"dev": "test"}, "give it settings"),
        ({"local": {"mode": "test"}}, "choose another name"),
        ({"my_env": {"mode": "test"}}, "letters, digits and hyphens"),
        ({}, 'needs "environments"'),
    ],
)
def test_a_slip_in_cdk_json_says_where_it_is(environments, message):
    with pytest.raises(InvalidSetting, match=f"^cdk.json.*{message}"):
        add_stacks(new_app(environments=environments))


def test_the_manual_has_every_setting():
    page = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    assert sorted(re.findall(r"^\| `(\w+)` \|", page, re.M)) == sorted(SETTINGS)


def test_a_missing_extra_prints_a_command_that_cannot_fetch_a_namesake(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("billhook.infra")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "aws_cdk", None)

    with pytest.raises(ModuleNotFoundError, match="needs the cdk extra") as missing:
        importlib.import_module("billhook.infra")

    command = str(missing.value).partition("Run: ")[2]
    assert re.findall(r"'([a-z-]+)[<>]", command) == ["aws-cdk-lib", "cdk-nag", "constructs", "uv"]
    assert "billhook" not in command
