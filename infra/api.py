"""The public endpoint. Its id is frozen: a new API would have a URL that Stripe does not know."""

import json

from aws_cdk import aws_apigatewayv2 as http
from aws_cdk import aws_lambda as lambda_
from aws_cdk.aws_apigatewayv2_integrations import HttpLambdaIntegration
from constructs import Construct

from billhook.formats.settings import WEBHOOK_PATH
from billhook.infra.common import acknowledge, log_group, removal_policy
from billhook.infra.options import Options

ACCESS_LOG = {
    "request_id": "$context.requestId",
    "time": "$context.requestTime",
    "source_ip": "$context.identity.sourceIp",
    "route": "$context.routeKey",
    "status": "$context.status",
    "latency_ms": "$context.responseLatency",
    "error": "$context.integrationErrorMessage",
}


class Api(Construct):
    def __init__(self, scope: Construct, id: str, *, deployment: str, options: Options) -> None:
        super().__init__(scope, id)
        rate = options.api_requests_per_second
        throttle = http.ThrottleSettings(rate_limit=rate, burst_limit=2 * rate)
        self.http = logged_api(self, deployment, options, throttle)
        own_url = self.http.api_endpoint + WEBHOOK_PATH
        self.webhook_url = options.public_url or own_url
        self.hidden_url = own_url if options.public_url else None
        """The API's own URL, if a domain stands in front of it."""

    def route_to(self, receiver: lambda_.IFunction) -> None:
        [route] = self.http.add_routes(
            path=WEBHOOK_PATH,
            methods=[http.HttpMethod.ANY],
            integration=HttpLambdaIntegration("Receiver", receiver),
        )
        acknowledge(route, "APIG4", "Stripe signs each request, and the receiver verifies it.")


def logged_api(
    scope: Construct, name: str, options: Options, throttle: http.ThrottleSettings | None = None
) -> http.HttpApi:
    """Make an HTTP API with one stage, which logs each request."""
    api = http.HttpApi(scope, "Http", api_name=name, create_default_stage=False)
    api.apply_removal_policy(removal_policy(options))
    stage = http.HttpStage(scope, "Stage", http_api=api, auto_deploy=True, throttle=throttle)
    resource = stage.node.default_child
    assert isinstance(resource, http.CfnStage)
    # Under any other prefix, the group would take up room in the region's one policy for log
    # delivery.
    logs = log_group(scope, "AccessLogs", options, f"/aws/vendedlogs/billhook/{name}/{api.api_id}")
    resource.access_log_settings = http.CfnStage.AccessLogSettingsProperty(
        destination_arn=logs.log_group_arn, format=json.dumps(ACCESS_LOG)
    )
    return api
