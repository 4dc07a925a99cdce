"""An app's calls to the checkout function, which syncs on request."""

from functools import cached_property
from typing import TYPE_CHECKING

import msgspec
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, ConnectionClosedError, SSLError

from billhook.aws.clients import TIMEOUTS
from billhook.aws.lazy_session import LazySession
from billhook.errors import CheckoutUnavailable
from billhook.formats.checkout_call import CheckoutAnswer
from billhook.formats.deployment import Deployment, deployment_parameter

if TYPE_CHECKING:
    from mypy_boto3_lambda import LambdaClient

# A buyer is waiting, and the function gives up after 25 s.
ONE_PATIENT_TRY = Config(connect_timeout=2, read_timeout=28, retries={"total_max_attempts": 1})

ADVICE = {
    "AccessDeniedException": " Give the app's role `hooks.grant_checkout`.",
    "ParameterNotFound": " Check the table's name, the region and the AWS account.",
}


class CheckoutFunction:
    """The function of the deployment that owns a State table, looked up on first use."""

    def __init__(self, session: LazySession, state_table: str) -> None:
        self._lambda: LambdaClient = session.client("lambda", config=ONE_PATIENT_TRY)
        self._ssm = session.client("ssm", config=TIMEOUTS)
        self._state_table = state_table
        self._described: Deployment | None = None

    def deployment(self) -> Deployment:
        """The stack's description as it is now or, if SSM fails, as it last was."""
        try:
            self._described = self._read_deployment()
        except (BotoCoreError, ClientError) as error:
            if not self._described:
                trouble = _trouble(error)
                raise CheckoutUnavailable(
                    f"The stack's settings cannot be read: {trouble}"
                ) from error
        return self._described

    def call(self, request: msgspec.Struct) -> CheckoutAnswer:
        """The function's answer. Raises `CheckoutUnavailable` for whatever prevents one."""
        payload = msgspec.json.encode(request)
        try:
            try:
                return self._invoke(payload)
            except (ConnectionClosedError, SSLError):
                # Pooled connections go stale while an app is idle or frozen, and all together.
                self._lambda.close()
                return self._invoke(payload)
        except (BotoCoreError, ClientError) as error:
            trouble = _trouble(error)
            raise CheckoutUnavailable(f"The checkout function did not answer: {trouble}") from error
        except msgspec.DecodeError as error:
            raise CheckoutUnavailable(
                f"The stack's answer cannot be read: {error}. Upgrade billhook."
            ) from None

    def _invoke(self, payload: bytes) -> CheckoutAnswer:
        response = self._lambda.invoke(FunctionName=self._name, Payload=payload)
        answer = response["Payload"].read()
        if response.get("FunctionError"):
            raise CheckoutUnavailable("The checkout function failed. Its log says why.")
        return msgspec.json.decode(answer, type=CheckoutAnswer)

    @cached_property
    def _name(self) -> str:
        return self._read_deployment().checkout_function

    def _read_deployment(self) -> Deployment:
        name = deployment_parameter(self._state_table)
        parameter = self._ssm.get_parameter(Name=name)
        return msgspec.json.decode(parameter["Parameter"]["Value"], type=Deployment)


def _trouble(error: BotoCoreError | ClientError) -> str:
    if isinstance(error, BotoCoreError):
        return str(error)
    code = error.response.get("Error", {}).get("Code", "an error")
    return f"{error.operation_name} gave {code}.{ADVICE.get(code, '')}"
