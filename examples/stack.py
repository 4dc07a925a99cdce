"""The shop on AWS: billhook, the shop's table, its handler, and a role for its web server."""

from pathlib import Path

from aws_cdk import App, CfnOutput, Duration, Stack
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_ses as ses

from billhook.infra import StripeWebhooks
from shop import CHANGES

SENDER = "billing@example.com"
CATALOG = Path(__file__).parent / "shop/catalog.json"

app = App()
stack = Stack(app, "Shop")
hooks = StripeWebhooks(stack, "Billing", mode="test", catalog=CATALOG)
table = dynamodb.TableV2(
    stack,
    "Table",
    partition_key=dynamodb.Attribute(name="user", type=dynamodb.AttributeType.STRING),
    sort_key=dynamodb.Attribute(name="item", type=dynamodb.AttributeType.STRING),
    time_to_live_attribute="expires",
)
CfnOutput(stack, "ShopTable", value=table.table_name)

handler = lambda_.Function(
    stack,
    "Handler",
    code=lambda_.Code.from_asset(str(Path("build").absolute())),
    handler="shop.billing.remind",
    runtime=lambda_.Runtime.PYTHON_3_13,
    architecture=lambda_.Architecture.ARM_64,
    memory_size=512,
    timeout=Duration.seconds(30),
    environment={
        "BILLHOOK_TABLE": hooks.state_table.table_name,
        "SHOP_TABLE": table.table_name,
        "SHOP_SENDER": SENDER,
    },
)
hooks.on(CHANGES, handler)
hooks.grant_read(handler)
table.grant_read_write_data(handler)
ses.EmailIdentity(stack, "Sender", identity=ses.Identity.email(SENDER)).grant_send_email(handler)

web = iam.Role(stack, "Web", assumed_by=iam.ServicePrincipal("ecs-tasks.amazonaws.com"))
table.grant_read_write_data(web)
hooks.grant_read(web)
hooks.grant_checkout(web)
hooks.grant_spend(web)

app.synth()
