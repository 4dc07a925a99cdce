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
        self.http = http.HttpApi(self, "Http", api_name=deployment, create_default_stage=False)
        self.http.apply_removal_policy(removal_policy(options))
        own_url = self.http.api_endpoint + WEBHOOK_PATH
        self.webhook_url = options.public_url or own_url
        self.hidden_url = own_url if options.public_url else None
        """The API's own URL, if a domain stands in front of it."""
        stage = http.HttpStage(
            self,
            "Stage",
            http_api=self.http,
            auto_deploy=True,
            throttle=http.ThrottleSettings(
                rate_limit=options.api_requests_per_second,
                burst_limit=2 * options.api_requests_per_second,
            ),
        ).node.default_child
        assert isinstance(stage, http.CfnStage)
        # Under any other prefix, the group would take up room in the region's one policy for log
        # delivery.
        name = f"/aws/vendedlogs/billhook/{deployment}/{self.http.api_id}"
        access_logs = log_group(self, "AccessLogs", options, name)
        stage.access_log_settings = http.CfnStage.AccessLogSettingsProperty(
            destination_arn=access_logs.log_group_arn,
            format=json.dumps(ACCESS_LOG),
        )

    def route_to(self, receiver: lambda_.IFunction) -> None:
        [route] = self.http.add_routes(
            path=WEBHOOK_PATH,
            methods=[http.HttpMethod.ANY],
            integration=HttpLambdaIntegration("Receiver", receiver),
        )
        acknowledge(route, "APIG4", "Stripe signs each request, and the receiver verifies it.")
