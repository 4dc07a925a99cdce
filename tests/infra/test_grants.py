"""Each role's permissions, in full: one more fails the test as surely as one fewer."""

import pytest
from aws_cdk import aws_iam as iam

from billhook.formats import schema
from tests.infra.templates import flat, function, new_hooks, synthesised

pytestmark = pytest.mark.xdist_group("cdk")


def actions(service, names):
    return {f"{service}:{name}" for name in names.split()}


SECRET = actions("secretsmanager", "GetSecretValue DescribeSecret")
ITEMS = actions("dynamodb", "GetItem BatchGetItem PutItem UpdateItem")
QUERY = {"dynamodb:Query"}
SYNC = {
    "<ApiKey>": SECRET,
    "<State>": ITEMS | actions("dynamodb", "DescribeTable DeleteItem ConditionCheckItem"),
    "<Log>": ITEMS,
    **{f"<State>/index/{index.name}": QUERY for index in schema.STATE_INDEXES},
    **{f"<Log>/index/{index.name}": QUERY for index in schema.LOG_INDEXES},
}
SEND = actions("sqs", "SendMessage GetQueueAttributes")
CONSUME = actions("sqs", "ReceiveMessage DeleteMessage ChangeMessageVisibility GetQueueUrl")

ROLES = {
    "Receiver": {"<SigningSecret>": SECRET, "<Queue>": {"sqs:SendMessage"}},
    "Checkout": SYNC,
    "Consumer": {
        **SYNC,
        "<Queue>": SEND | CONSUME,
        "<BulkQueue>": SEND | CONSUME,
        "<DeadLetters>": {"sqs:SendMessage"},
    },
    "Reconciler": {
        **SYNC,
        "<State>": SYNC["<State>"] | {"dynamodb:Scan"},
        "<Log>": ITEMS | {"dynamodb:DeleteItem"},
        "<Queue>": SEND,
        "<BulkQueue>": SEND,
    },
    "Publisher": {
        "*": {"dynamodb:ListStreams"},
        "<Log.StreamArn>": actions("dynamodb", "DescribeStream GetRecords GetShardIterator"),
        "<Usage.StreamArn>": actions("dynamodb", "DescribeStream GetRecords GetShardIterator"),
        "<Log>": {"dynamodb:PutItem"},
        "<Unpublished>": actions("sqs", "SendMessage GetQueueAttributes GetQueueUrl"),
        "<Bus>": {"events:PutEvents"},
    },
}


@pytest.mark.parametrize("function", ROLES)
def test_a_function_may_do_its_job_and_no_more(prod, function):
    own_log = {f"<{function}Logs>": actions("logs", "CreateLogStream PutLogEvents")}
    assert flat(prod.all("Lambda::Function")[function]["Role"]) == f"<{function}Role>"
    assert prod.allowed(f"{function}Role") == ROLES[function] | own_log
    assert prod.all("IAM::Role")[f"{function}Role"].keys() == {"AssumeRolePolicyDocument"}


def test_an_app_is_granted_only_what_billing_calls():
    stack, hooks = new_hooks(catalog={"plans": {"pro": ["pro_monthly"]}})
    hooks.grant_read(iam.Role(stack, "Reader", assumed_by=iam.AccountRootPrincipal()))
    hooks.grant_checkout(iam.Role(stack, "Page", assumed_by=iam.AccountRootPrincipal()))
    hooks.on("user.changed", function(stack, "Handler"))
    template = synthesised(stack)
    ssm = "arn:<AWS::Partition>:ssm:<AWS::Region>:<AWS::AccountId>:parameter"
    # A reader learns that the catalog has no further part by asking for it.
    catalog = {f"{ssm}/billhook/catalogs/<State>/{part}": {"ssm:GetParameter"} for part in (0, 1)}

    assert template.allowed("Reader") == catalog | {
        "<State>": actions("dynamodb", "GetItem BatchGetItem"),
        "<State>/index/by_user": QUERY,
    }
    assert template.allowed("HandlerServiceRole").items() >= catalog.items()
    assert template.allowed("Page") == catalog | {
        f"{ssm}<Parameter>": {"ssm:GetParameter"},
        "<Checkout>": {"lambda:InvokeFunction"},
    }
