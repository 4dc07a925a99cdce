"""What a catalog adds to a stack, and what it leaves alone."""

import json
import random
import re

import cfnlint.api
import pytest
from aws_cdk import CfnParameter, Stack, Validations
from aws_cdk import aws_iam as iam
from cdk_nag import AwsSolutionsChecks
from cfnlint.config import ManualArgs

from billhook.errors import InvalidSetting
from billhook.formats.catalog import load
from billhook.formats.deployment import catalog_parameter, from_parts
from billhook.infra import StripeWebhooks
from billhook.infra.stack import add_stacks
from tests.infra.templates import EMAIL, Template, flat, new_app, new_hooks, short, synthesised
from tests.released.recorded import RELEASES, recorded
from tests.released.resources import replaced

pytestmark = pytest.mark.xdist_group("cdk")

KMS_ARN = "arn:aws:kms:us-east-1:123456789012:key/mrk-1234abcd12ab34cd56ef1234567890ab"
PLANS = {"plans": {"pro": ["pro_monthly"], "{{resolve:ssm:x}} für alle": ["price_1"]}}
CATALOG = PLANS | {
    "allowances": {"generations": {"resets": "month", "plans": {"pro": 9}, "packs": {"pack": 5}}}
}
SSM = "arn:<AWS::Partition>:ssm:<AWS::Region>:<AWS::AccountId>:parameter"
CATALOG_READS = {f"{SSM}/billhook/catalogs/<State>/{n}": {"ssm:GetParameter"} for n in (0, 1)}


def stored_catalog(template):
    parameters = {flat(p["Name"]): p["Value"] for p in template.all("SSM::Parameter").values()}
    count = len(parameters) - 1
    return from_parts([parameters[catalog_parameter("<State>", n)] for n in range(count)])


def names(template):
    return {short(id): each["Type"] for id, each in template.resources.items()}


@pytest.fixture(scope="module")
def selling(tmp_path_factory):
    """cdk.json's live stack, with a catalog's file and an app, checked by cdk-nag."""
    folder = tmp_path_factory.mktemp("selling")
    (folder / "catalog.json").write_text(json.dumps(CATALOG))
    settings = {"mode": "live", "alarm_email": EMAIL, "catalog": str(folder / "catalog.json")}
    app = new_app(str(folder), environments={"prod": settings})
    add_stacks(app)
    stack = app.node.find_child("Billhook-prod")
    role = iam.Role(stack, "App", assumed_by=iam.AccountRootPrincipal())
    stack.node.find_child("Billing").grant_spend(role)
    Validations.of(app).add_plugins(AwsSolutionsChecks(app))
    app.synth()
    return Template(json.loads((folder / "Billhook-prod.template.json").read_bytes()))


def test_use_has_a_table_that_is_backed_up_and_outlives_a_live_stack(selling):
    [resource] = [each for id, each in selling.resources.items() if short(id) == "Usage"]
    table = resource["Properties"]

    assert flat(table["TableName"]) == "<State>-usage"
    assert [key["AttributeName"] for key in table["KeySchema"]] == ["pk", "sk"]
    assert table["TimeToLiveSpecification"] == {"AttributeName": "expires_at", "Enabled": True}
    assert table["PointInTimeRecoverySpecification"]["PointInTimeRecoveryEnabled"]
    assert table["BillingMode"] == "PAY_PER_REQUEST"
    assert resource["DeletionPolicy"] == "RetainExceptOnCreate"
    assert resource["UpdateReplacePolicy"] == "Retain"


def test_the_template_with_allowances_passes_cfn_lint(selling):
    found = cfnlint.api.lint(json.dumps(selling.document), config=ManualArgs(regions=["us-east-1"]))
    assert [each for each in found if each.rule.id.startswith("E")] == []


def test_an_app_that_spends_can_write_only_use_and_scan_nothing(selling):
    read = {"dynamodb:GetItem", "dynamodb:BatchGetItem"}
    assert selling.allowed("App") == CATALOG_READS | {
        "<State>": read,
        "<State>/index/by_user": {"dynamodb:Query"},
        "<Usage>": read | {"dynamodb:PutItem", "dynamodb:UpdateItem"},
    }


def test_allowances_add_alarms_and_no_function_can_touch_their_table(selling, prod):
    added = names(selling).keys() - names(prod).keys() - {"App", "AppDefaultPolicy"}
    assert added == {"Catalog0", "usagethrottled", "usageerrors"}
    for function in prod.all("Lambda::Function"):
        reads = {} if function in ("Receiver", "Publisher") else CATALOG_READS
        assert selling.allowed(f"{function}Role") == prod.allowed(f"{function}Role") | reads

    def watched(name):
        alarm = selling.alarms()[name]
        return alarm["MetricName"], {d["Name"]: flat(d["Value"]) for d in alarm["Dimensions"]}

    table = {"TableName": "<Usage>"}
    assert watched("usage-throttled") == ("WriteThrottleEvents", table)
    assert watched("usage-errors") == ("SystemErrors", table | {"Operation": "TransactWriteItems"})


@pytest.mark.parametrize("release", RELEASES)
def test_adding_a_catalog_replaces_nothing(selling, release):
    assert replaced(recorded("resources", release)["prod"], selling) == []


def test_a_deploy_without_the_catalog_keeps_the_usage_table_as_it_is(selling, prod, dev):
    [(id, usage)] = [each for each in selling.resources.items() if short(each[0]) == "Usage"]
    assert prod.resources[id] == usage
    assert dev.resources[id]["Properties"] == usage["Properties"]


def test_a_stack_without_a_catalog_has_nothing_else_of_allowances(prod):
    assert prod.all("SSM::Parameter").keys() == {"Parameter"}
    assert [name for name in prod.alarms() if name.startswith("usage")] == []
    assert "BILLHOOK_CATALOG_DIGEST" not in prod.environment("Consumer")


def test_plans_alone_add_only_free_parameters_however_many_they_are(prod):
    chance = random.Random(1)
    many = {f"plan {n}": [f"price_{chance.randbytes(12).hex()}"] for n in range(600)}
    catalog = {"plans": PLANS["plans"] | many}
    stack, hooks = new_hooks("Billhook-prod", mode="live", alarm_email=EMAIL, catalog=catalog)
    with pytest.raises(InvalidSetting, match=r"^grant_spend: .*`catalog` with allowances"):
        hooks.grant_spend(iam.AccountRootPrincipal())
    template = synthesised(stack)

    added = [kind for name, kind in names(template).items() if name not in names(prod)]
    assert set(added) == {"AWS::SSM::Parameter"}
    assert len(added) > 1
    for name, parameter in template.all("SSM::Parameter").items():
        assert "Tier" not in parameter
        assert name == "Parameter" or re.fullmatch(r"[\w+/=]{1,4096}", parameter["Value"], re.ASCII)
    assert stored_catalog(template) == load(catalog)


def test_use_is_under_the_stacks_key_and_goes_with_a_test_stack():
    stack, hooks = new_hooks(catalog=CATALOG, encryption_key=KMS_ARN)
    hooks.grant_spend(iam.Role(stack, "App", assumed_by=iam.AccountRootPrincipal()))
    template = synthesised(stack)

    [usage] = [each for id, each in template.resources.items() if short(id) == "Usage"]
    assert usage["Properties"]["SSESpecification"]["KMSMasterKeyId"] == KMS_ARN
    assert usage["DeletionPolicy"] == "Delete"
    assert template.allowed("App")[KMS_ARN] == {"kms:Decrypt"}


@pytest.mark.parametrize("unnamed", [{}, {"catalog": None}])
def test_a_catalog_that_only_the_shell_names_is_not_deployed(unnamed, monkeypatch):
    monkeypatch.setenv("BILLHOOK_CATALOG", "shop/catalog.json")
    advice = '^cdk.json, environment \'a\': BILLHOOK_CATALOG .* Add "catalog": "shop/catalog.json"'
    with pytest.raises(InvalidSetting, match=advice):
        add_stacks(new_app(environments={"a": {"mode": "test", **unnamed}}))


def test_a_stack_is_the_same_whatever_the_shell_has_set(tmp_path, monkeypatch):
    def templates():
        catalogs = {"with": PLANS, "without": {}}
        app = new_app(environments={n: {"mode": "test", "catalog": c} for n, c in catalogs.items()})
        add_stacks(app)
        return [synthesised(app.node.find_child(f"Billhook-{name}")) for name in catalogs]

    plain = templates()
    (tmp_path / "catalog.json").write_text(json.dumps(CATALOG))
    monkeypatch.setenv("BILLHOOK_CATALOG", str(tmp_path / "catalog.json"))
    monkeypatch.setenv("BILLHOOK_LIFETIME_PRICES", "lifetime")
    monkeypatch.setenv("BILLHOOK_USER_ID_KEY", "team")

    assert [each.resources for each in templates()] == [each.resources for each in plain]
    assert [stored_catalog(each) for each in plain] == [load(PLANS), load({})]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"catalog": "missing.json"}, "'missing.json': it cannot be read"),
        ({"catalog": " "}, "it is blank"),
        ({"catalog": True}, "the top level is True"),
        ({"catalog": {"allowances": {"a": {"resets": "week"}}}}, "allowances.a.resets is 'week'"),
        ({"catalog": {"plans": {f"{n:0200}": "pro" for n in range(500)}}}, "100,000 bytes"),
    ],
)
def test_a_bad_catalog_fails_synth_with_its_place_and_cause(settings, message):
    with pytest.raises(InvalidSetting, match=f"^catalog.*{message}"):
        new_hooks(**settings)


def test_a_price_that_is_not_known_at_synth_is_refused():
    stack = Stack(new_app(), "Shop")
    catalog = {"plans": {"pro": [CfnParameter(stack, "Price").value_as_string]}}
    with pytest.raises(InvalidSetting, match="not known until the deploy"):
        StripeWebhooks(stack, "Billing", mode="test", catalog=catalog)
