"""The HTTP API for apps: off by default, never open, and the only reader of the selling key."""

import json

import cfnlint.api
import pytest
from aws_cdk import Stack, Validations
from aws_cdk import aws_iam as iam
from cdk_nag import AwsSolutionsChecks
from cfnlint.config import ManualArgs

from billhook.errors import InvalidSetting
from billhook.infra import StripeWebhooks
from tests.infra.templates import Template, flat, new_app, new_hooks, synthesised

pytestmark = pytest.mark.xdist_group("cdk")

STAGE = "arn:<AWS::Partition>:execute-api:<AWS::Region>:<AWS::AccountId>:<AppApiHttp>/$default/"


def role(stack, name):
    return iam.Role(stack, name, assumed_by=iam.AccountRootPrincipal())


def calls_of(template, name):
    allowed = template.allowed(name)
    assert set().union(*allowed.values()) == {"execute-api:Invoke"}
    return {arn.removeprefix(STAGE) for arn in allowed}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A stack that sells over HTTP. Synth fails if cdk-nag finds anything."""
    folder = tmp_path_factory.mktemp("served")
    stack = Stack(app := new_app(str(folder)), "Shop")
    settings = {"api": True, "selling_key_secret": True, "catalog": {"allowances": {"a": {}}}}
    hooks = StripeWebhooks(stack, "Billing", mode="test", **settings)
    hooks.grant_api(role(stack, "Web"))
    hooks.grant_api(role(stack, "Viewer"), read_only=True)
    Validations.of(app).add_plugins(AwsSolutionsChecks(app))
    app.synth()
    return Template(json.loads((folder / "Shop.template.json").read_bytes()))


def test_it_is_off_by_default(prod):
    assert len(prod.all("ApiGatewayV2::Api")) == 1
    assert prod.deployment()["api_url"] is None
    stack, hooks = new_hooks()
    with pytest.raises(InvalidSetting, match="api=True"):
        hooks.grant_api(role(stack, "Web"))


def test_every_route_needs_iam_and_nothing_else_can_invoke_the_function(served):
    routes = served.all("ApiGatewayV2::Route").values()
    assert {
        each["RouteKey"]: each["AuthorizationType"]
        for each in routes
        if flat(each["ApiId"]) == "<AppApiHttp>"
    } == {"POST /v1/{service}/{call}": "AWS_IAM", "GET /v1/openapi.json": "AWS_IAM"}
    permissions = served.all("Lambda::Permission").values()
    callers = [flat(e["SourceArn"]) for e in permissions if "AppApi" in flat(e["FunctionName"])]
    assert callers
    assert all(":<AppApiHttp>/" in each for each in callers)
    assert served.deployment()["api_url"] == "<AppApiHttp.ApiEndpoint>"
    checks = ManualArgs(regions=["us-east-1"], ignore_checks=["W3005"])
    assert cfnlint.api.lint(json.dumps(served.document), config=checks) == []


def test_a_grant_names_each_call_and_a_read_only_one_nothing_that_changes_anything(served):
    reads = {
        "billing": "user customer subscription order invoice subscriptions orders invoices balance",
        "seller": "prices overview preview_change",
    }
    expected = {f"POST/v1/{kind}/{name}" for kind, names in reads.items() for name in names.split()}
    assert calls_of(served, "Viewer") == expected | {"GET/v1/openapi.json"}
    assert calls_of(served, "Web") > expected | {"POST/v1/billing/spend", "POST/v1/seller/checkout"}


def test_only_its_function_reads_the_selling_key_and_that_has_only_an_apps_grants(served):
    policies = served.all("IAM::Policy")
    assert [name for name, each in policies.items() if "SellingKey" in json.dumps(each)] == [
        "AppApiApiRoleDefaultPolicy"
    ]
    allowed = served.allowed("AppApiApiRole")
    assert allowed["<State>"] == {"dynamodb:GetItem", "dynamodb:BatchGetItem"}
    assert allowed.keys() >= {"<Usage>", "<Checkout>"}
    assert allowed.keys().isdisjoint({"<ApiKey>", "<SigningSecret>", "<Log>"})


def test_without_a_selling_key_sellers_calls_are_not_granted():
    stack, hooks = new_hooks(api=True)
    hooks.grant_api(role(stack, "Web"))
    template = synthesised(stack)
    assert not any("seller" in each for each in calls_of(template, "Web"))
    assert len(template.all("SecretsManager::Secret")) == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"selling_key_secret": True}, "Set api to true"),
        ({"api": True, "selling_key_secret": "key", "api_key_secret": "key"}, "of its own"),
        ({"api": True, "selling_key_secret": "sk_test_123"}, "never its value"),
    ],
)
def test_a_selling_key_that_is_not_apart_fails_synth(settings, message):
    with pytest.raises(InvalidSetting, match=message):
        new_hooks(**settings)
