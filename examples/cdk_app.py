r"""A CDK app of your own: billhook, two handlers, and the role that your web app runs under.

First bundle the handlers with billhook, from the project's root:

    .venv/bin/uv pip install --target build/handlers --python-platform aarch64-manylinux_2_28 \
        --python-version 3.13 .
    cp examples/fulfil_order.py examples/dunning.py build/handlers
    npx cdk deploy --app ".venv/bin/python examples/cdk_app.py"
"""

from pathlib import Path

from aws_cdk import App, Duration, Stack
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_ses as ses

from billhook.infra import StripeWebhooks

SENDER = "billing@example.com"

app = App()
stack = Stack(app, "Shop")
hooks = StripeWebhooks(stack, "Billing", mode="test")
table = dynamodb.TableV2(
    stack, "App", partition_key=dynamodb.Attribute(name="pk", type=dynamodb.AttributeType.STRING)
)


def handler(module: str, **environment: str) -> lambda_.Function:
    function = lambda_.Function(
        stack,
        module,
        code=lambda_.Code.from_asset(str(Path.cwd() / "build/handlers")),
        handler=f"{module}.handler",
        runtime=lambda_.Runtime.PYTHON_3_13,
        architecture=lambda_.Architecture.ARM_64,
        timeout=Duration.seconds(30),
        environment={"APP_TABLE": table.table_name, **environment},
    )
    table.grant_read_write_data(function)
    return function


hooks.on("order.paid", handler("fulfil_order"))

dunning = handler("dunning", BILLHOOK_TABLE=hooks.state_table.table_name, SENDER=SENDER)
ses.EmailIdentity(stack, "Sender", identity=ses.Identity.email(SENDER)).grant_send_email(dunning)
hooks.grant_read(dunning)
hooks.on("invoice.payment_failed", dunning)

web = iam.Role(stack, "Web", assumed_by=iam.ServicePrincipal("ecs-tasks.amazonaws.com"))
table.grant_read_write_data(web)
hooks.grant_read(web)
hooks.grant_checkout(web)

app.synth()
