"""The CDK app that goes to ministack: the construct, two targets and the roles of a shop."""

import json
import os

from aws_cdk import App, CfnOutput, Stack
from aws_cdk import aws_apigatewayv2 as http
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sqs as sqs

from billhook.infra import StripeWebhooks

# ministack's own host name for an API does not resolve, so the stack is given one that does.
http.HttpApi.api_endpoint = property(
    lambda api: f"{os.environ['PLAIN_URL']}/_aws/execute-api/{api.api_id}/$default"
)

app = App()
stack = Stack(app, os.environ["STACK_NAME"])
hooks = StripeWebhooks(stack, "Billing", **json.loads(os.environ["SETTINGS"]))

orders = sqs.Queue(stack, "Orders")
hooks.on(os.environ["TYPES"].split(), orders)
CfnOutput(stack, "OrdersUrl", value=orders.queue_url)

broken = lambda_.Function(
    stack,
    "Broken",
    runtime=lambda_.Runtime.PYTHON_3_13,
    handler="index.handler",
    code=lambda_.Code.from_inline("def handler(event, context): raise RuntimeError('broken')"),
    retry_attempts=0,
)
hooks.on("order.failed", broken)


def role(name):
    made = iam.Role(stack, name, assumed_by=iam.AccountRootPrincipal())
    CfnOutput(stack, f"{name}Arn", value=made.role_arn)
    return made


hooks.grant_read(role("Reader"))
hooks.grant_checkout(role("SuccessPage"))
role("Operator")
if "catalog" in json.loads(os.environ["SETTINGS"]):
    hooks.grant_spend(role("Spender"))
if getattr(hooks, "api_url", None):  # An older release has no such attribute.
    hooks.grant_api(role("Caller"))
    hooks.grant_api(role("Viewer"), read_only=True)

app.synth()
