"""The HTTP API that serves `Billing` and `Seller` to an app in any language.

It is apart from the webhook's API, so that no route of it can be open, and neither API's
throttling, errors or domain touch the other.
"""

from aws_cdk import Stack
from aws_cdk import aws_apigatewayv2 as http
from aws_cdk import aws_iam as iam
from aws_cdk import aws_secretsmanager as secretsmanager
from aws_cdk.aws_apigatewayv2_authorizers import HttpIamAuthorizer
from aws_cdk.aws_apigatewayv2_integrations import HttpLambdaIntegration
from constructs import Construct

from billhook.formats.api_calls import DOCUMENT_PATH, VERSION_PATH, served
from billhook.formats.settings import ApiSettings
from billhook.infra.alarms import Alarms
from billhook.infra.api import logged_api
from billhook.infra.function import function
from billhook.infra.grants import allow
from billhook.infra.options import Options
from billhook.infra.storage import secret_id

TIMEOUT_SECONDS = 29
"""API Gateway gives up after 30."""


class AppApi(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        deployment: str,
        options: Options,
        state_table: str,
        selling_key: secretsmanager.ISecret | None,
        alarms: Alarms,
    ) -> None:
        super().__init__(scope, id)
        self._calls = served(selling=selling_key is not None)
        settings = ApiSettings(
            deployment=deployment,
            mode=options.mode,
            state_table=state_table,
            selling_key_secret_id=secret_id(selling_key) if selling_key else None,
            stripe_api=options.stripe_api,
        )
        self.function = function(self, "api", settings, options, seconds=TIMEOUT_SECONDS, mb=512)
        self._http = logged_api(self, f"{deployment}/app", options)
        self.url = self._http.api_endpoint

        integration = HttpLambdaIntegration("Api", self.function)
        routes = {
            f"{VERSION_PATH}/{{service}}/{{call}}": http.HttpMethod.POST,
            DOCUMENT_PATH: http.HttpMethod.GET,
        }
        for path, method in routes.items():
            self._http.add_routes(
                path=path, methods=[method], integration=integration, authorizer=HttpIamAuthorizer()
            )
        alarms.add(
            "calls-failing",
            self._http.metric_server_error(),
            periods=(2, 3),
            means="Your app's calls to the HTTP API keep getting 5xx.",
            run="doctor",
        )

    def grant(self, grantee: iam.IGrantable, *, read_only: bool) -> iam.Grant:
        """Name each call, so that one which a later release adds is not granted unseen."""
        calls = [f"POST{each.path}" for each in self._calls if each.only_reads or not read_only]
        stage = Stack.of(self).format_arn(
            service="execute-api", resource=self._http.api_id, resource_name="$default"
        )
        arns = [f"{stage}/{each}" for each in (f"GET{DOCUMENT_PATH}", *calls)]
        return allow(grantee, ["execute-api:Invoke"], arns)
