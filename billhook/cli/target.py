"""The deployment that a command works on, and the flags that choose it."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, TypeVar

import boto3
import msgspec
from botocore.config import Config
from botocore.exceptions import ClientError
from cyclopts import Parameter

from billhook.aws.clients import with_quick_reads
from billhook.aws.queue import Queue
from billhook.aws.secrets import api_key
from billhook.aws.stack_catalog import read_catalog
from billhook.cli.exits import Misuse
from billhook.cli.output import AsJson
from billhook.cli.typed import Word
from billhook.cli.versions import require_same_release
from billhook.errors import BillhookError
from billhook.formats.catalog import VARIABLE, Catalog, load
from billhook.formats.deployment import (
    DEPLOYMENT_PARAMETER_PREFIX,
    Deployment,
)
from billhook.formats.rows import LONG_AGO, recast
from billhook.local import dev_file
from billhook.local.loopback import LoopbackSession
from billhook.plans import Plans
from billhook.rules.context import Policy
from billhook.store.cursors import Cursors
from billhook.store.state import Store
from billhook.store.usage import Usage
from billhook.stripe.api import StripeApi
from billhook.system.clock import Clock

T = TypeVar("T")

LOCAL = "local"
STRIPE_REQUESTS_PER_SECOND = 20
TIMEOUTS = Config(connect_timeout=5, read_timeout=30, retries={"mode": "standard"})


@Parameter(name="*", group="Every command")
@dataclass(frozen=True, kw_only=True)
class Common:
    env: Annotated[
        Word | None,
        Parameter(help="The stack Billhook-ENV, or `local` for this folder's `billhook dev`."),
    ] = None
    stack: Annotated[
        Word | None, Parameter(help="Any stack. If it holds several deployments, STACK/ID.")
    ] = None
    profile: Annotated[Word | None, Parameter(help="The AWS profile.")] = None
    # boto3 ignores this variable, but the CDK, which made the stack, goes by it.
    region: Annotated[Word | None, Parameter(help="The AWS region.", env_var="AWS_REGION")] = None
    json: AsJson = False


NO_FLAGS = Common()


@dataclass
class Target:
    deployment: Deployment
    session: boto3.Session
    flags: str
    """The flags that chose it, to repeat in the commands that a message suggests."""

    @property
    def is_local(self) -> bool:
        return isinstance(self.session, LoopbackSession)

    def command(self, words: str) -> str:
        return f"`billhook {words} {self.flags}`"

    def client(self, service: Any, config: Config = TIMEOUTS) -> Any:
        return with_quick_reads(self.session.client(service, config=config))

    @cached_property
    def store(self) -> Store:
        deployment = self.deployment
        return Store(self.client("dynamodb"), deployment.state_table, deployment.log_table)

    @cached_property
    def usage(self) -> Usage:
        return Usage(self.store.state.client, self.deployment.state_table)

    @cached_property
    def catalog(self) -> Catalog:
        """The app's copy, if the environment names it, or else the stack's."""
        path = os.environ.get(VARIABLE, "").strip()
        return load(path) if path else self.stack_catalog

    @cached_property
    def plans(self) -> Plans:
        """The plans as the app sees them."""
        return self.catalog.to_plans(self.deployment.lifetime_prices)

    @cached_property
    def stack_catalog(self) -> Catalog:
        """The one that was deployed. It is empty if there is none."""
        return read_catalog(self.client("ssm"), self.deployment.state_table)

    @cached_property
    def policy(self) -> Policy:
        """The settings and the catalog, as the stack's functions go by them.

        `announce_from` lacks its default, which only matters to what is announced.
        """
        deployment = self.deployment
        return recast(
            deployment,
            Policy,
            livemode=deployment.mode == "live",
            announce_from=deployment.announce_from or LONG_AGO,
            catalog=self.stack_catalog,
        )

    @cached_property
    def cursors(self) -> Cursors:
        return Cursors(self.store.state)

    @cached_property
    def queue(self) -> Queue:
        return Queue(self.client("sqs"), self.deployment.queue_url)

    @cached_property
    def bulk_queue(self) -> Queue:
        """Where work goes that must not hold up new payers."""
        return Queue(self.client("sqs"), self.deployment.bulk_queue_url)

    @cached_property
    def dlq(self) -> Queue:
        return Queue(self.client("sqs"), self.deployment.dlq_url)

    def secret(self, secret_id: str) -> str:
        return str(self._secrets.get_secret_value(SecretId=secret_id).get("SecretString", ""))

    def put_secret(self, secret_id: str, value: str) -> None:
        self._secrets.put_secret_value(SecretId=secret_id, SecretString=value)

    def stripe(self, key: str | None = None) -> StripeApi:
        """Make a Stripe client with this key, or else with the stored one."""
        deployment = self.deployment
        chosen = key or api_key(self.secret(deployment.api_key_secret_id), deployment.mode)
        return StripeApi(
            lambda: chosen,
            deployment.stripe_api,
            reads_per_second=STRIPE_REQUESTS_PER_SECOND,
            clock=Clock(),
        )

    @cached_property
    def _secrets(self) -> Any:
        return self.client("secretsmanager")


def find(common: Common) -> Target:
    if bool(common.env) == bool(common.stack):
        raise Misuse("Name the deployment with either --env NAME or --stack NAME.")
    if common.env == LOCAL:
        dev = dev_file.find()
        return Target(dev.deployment, LoopbackSession(dev.aws_endpoint_url), f"--env {LOCAL}")
    session = boto3.Session(profile_name=common.profile, region_name=common.region or None)
    given = {name: getattr(common, name) for name in ("env", "stack", "profile", "region")}
    flags = " ".join(f"--{name} {value}" for name, value in given.items() if value)
    return Target(_described(session, common.stack or f"Billhook-{common.env}"), session, flags)


def find_deployed(common: Common) -> Target:
    if common.env == LOCAL:
        raise Misuse(
            "`billhook dev` takes its secrets from STRIPE_SECRET_KEY and STRIPE_WEBHOOK_SECRET. "
            "This command is for a deployed stack."
        )
    return find(common)


class _Heading(msgspec.Struct, frozen=True):
    """The part of a deployment's description that can be read whichever release wrote it."""

    name: str
    version: str = "0.2.0 or older"


def _described(session: boto3.Session, name: str) -> Deployment:
    stack, _, construct = name.partition("/")
    ssm = session.client("ssm", config=TIMEOUTS)
    values = [
        ssm.get_parameter(Name=output)["Parameter"]["Value"]
        for output in _outputs(session, stack)
        if output.startswith(DEPLOYMENT_PARAMETER_PREFIX)
    ]
    found = {_decoded(value, _Heading): value for value in values}
    if not found:
        raise BillhookError(f"The stack {stack} has no StripeWebhooks, or is still being deployed.")
    chosen = [each for each in found if not construct or each.name == name]
    if len(chosen) != 1:
        choices = " or ".join(sorted(f"--stack {each.name}" for each in found))
        raise Misuse(f"Say which deployment of the stack you mean: {choices}.")
    require_same_release(chosen[0].version)
    return _decoded(found[chosen[0]], Deployment)


def _outputs(session: boto3.Session, stack: str) -> set[str]:
    try:
        answer = session.client("cloudformation", config=TIMEOUTS).describe_stacks(StackName=stack)
    except ClientError as error:
        if error.response["Error"].get("Code") != "ValidationError":
            raise
        raise BillhookError(
            f"There is no stack {stack} in {session.region_name}. "
            "Deploy it, or check its name, --region and --profile."
        ) from None
    return {each["OutputValue"] for each in answer["Stacks"][0].get("Outputs", [])}


def _decoded(value: str, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(value, type=kind)
    except msgspec.DecodeError as error:
        raise BillhookError(
            f"The stack's description cannot be read: {error}. "
            "Use the release of billhook that deployed it."
        ) from None
