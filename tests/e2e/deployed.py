"""The construct, deployed to ministack by the real CDK CLI, reading a simulated Stripe."""

import json
import os
import platform
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import msgspec

from billhook.formats.deployment import DEPLOYMENT_PARAMETER_PREFIX, Deployment
from billhook.local.server import serve
from billhook.simulator import SimulatedStripe
from rigs.ministack import ACCOUNT, REGION, ROOT, Ministack, eventually, host_runtime, ministack

STACK_NAME = "Billhook-e2e"
"""So the CLI finds it by `--env e2e`."""
SECRETS = {"signing_secret": "stripe/signing", "api_key_secret": "stripe/key"}
"""Passed in by name, since ministack cannot match a grant on a secret that the stack made."""
SELLING_KEY = "stripe/selling"


@dataclass(frozen=True)
class Deployed:
    aws: Ministack
    stripe: SimulatedStripe
    app_variables: dict[str, str]
    """What `app.py` is told."""
    outputs: dict[str, str] = field(default_factory=dict)

    def cdk(self, *arguments: str, source: Path = ROOT) -> None:
        """Run the CDK CLI on `app.py`, with the billhook that is in `source`."""
        app = shlex.join([sys.executable, str(Path(__file__).with_name("app.py"))])
        self.aws.cdk(*arguments, "--app", app, PYTHONPATH=str(source), **self.app_variables)

    def redeploy(self, source: Path) -> "Deployed":
        flags = ("--require-approval", "never", "--outputs-file", "outputs.json")
        # Building and zipping the bundles is most of a deploy. The CDK skips those that it finds,
        # and they are named by their source's hash.
        assembly, shared = self.aws.folder / "cdk.out", _folder_of_the_run(self.aws.folder)
        _link_bundles(shared / "bundles", assembly)
        self.cdk("deploy", *flags, source=source)
        _link_bundles(assembly, shared / "bundles")
        outputs = json.loads((self.aws.folder / "outputs.json").read_text())
        self._back_up_use()
        return replace(self, outputs=outputs[STACK_NAME])

    def _back_up_use(self) -> None:
        """ministack's CloudFormation ignores this property of a table, which `doctor` checks."""
        dynamodb = self.client("dynamodb")
        for name in dynamodb.list_tables()["TableNames"]:
            if name.endswith("-usage"):
                dynamodb.update_continuous_backups(
                    TableName=name,
                    PointInTimeRecoverySpecification={"PointInTimeRecoveryEnabled": True},
                )

    @cached_property
    def deployment(self) -> Deployment:
        [name] = [v for v in self.outputs.values() if v.startswith(DEPLOYMENT_PARAMETER_PREFIX)]
        value = self.client("ssm").get_parameter(Name=name)["Parameter"]["Value"]
        return msgspec.json.decode(value, type=Deployment)

    @cached_property
    def _administrator(self):
        return self.aws.session()

    @cached_property
    def operator(self) -> dict[str, str]:
        """The environment of somebody who has the policy in docs/cli.md, and no other."""
        [policy] = re.findall(r"```json\n(.*?)```", (ROOT / "docs/cli.md").read_text(), re.S)
        describe = self.client("secretsmanager").describe_secret
        for placeholder, value in {
            "SIGNING_SECRET_ARN": describe(SecretId=self.deployment.signing_secret_id)["ARN"],
            "API_KEY_SECRET_ARN": describe(SecretId=self.deployment.api_key_secret_id)["ARN"],
            "SELLING_KEY_SECRET_ARN": describe(SecretId=SELLING_KEY)["ARN"],
            "REGION": REGION,
            "ACCOUNT": ACCOUNT,
            "STACK": STACK_NAME,
        }.items():
            policy = policy.replace(placeholder, value)
        role = self.outputs["OperatorArn"]
        self.client("iam").put_role_policy(
            RoleName=role.rpartition("/")[2], PolicyName="Documented", PolicyDocument=policy
        )
        keys = self.aws.session(role).get_credentials()
        return self.aws.environment | {
            "AWS_ACCESS_KEY_ID": keys.access_key,
            "AWS_SECRET_ACCESS_KEY": keys.secret_key,
            "AWS_SESSION_TOKEN": keys.token,
        }

    def client(self, service: str):
        return self._administrator.client(service)

    def store_secrets(self) -> None:
        """The part of `billhook connect` that happens in AWS."""
        put = self.client("secretsmanager").put_secret_value
        put(SecretId=self.deployment.signing_secret_id, SecretString=self.stripe.signing_secret)
        put(SecretId=self.deployment.api_key_secret_id, SecretString=self.stripe.api_key)
        put(SecretId=SELLING_KEY, SecretString=self.stripe.api_key)

    def resource(self, kind: str, logical_id_part: str) -> str:
        """The physical id of the stack's one resource that matches."""
        stack = self.client("cloudformation").describe_stack_resources(StackName=STACK_NAME)
        [found] = [
            each["PhysicalResourceId"]
            for each in stack["StackResources"]
            if each["ResourceType"] == kind and logical_id_part in each["LogicalResourceId"]
        ]
        return found

    def peek(self, queue_url: str) -> list[str]:
        """Up to ten of a queue's bodies, left where they are. It counts as a receive."""
        sqs = self.client("sqs")
        found = sqs.receive_message(QueueUrl=queue_url, MaxNumberOfMessages=10).get("Messages", [])
        for message in found:
            sqs.change_message_visibility(
                QueueUrl=queue_url, ReceiptHandle=message["ReceiptHandle"], VisibilityTimeout=0
            )
        return [message["Body"] for message in found]

    @contextmanager
    def consumer_paused(self) -> Iterator[None]:
        mapping = self.resource("AWS::Lambda::EventSourceMapping", "StorageQueue")
        update = self.client("lambda").update_event_source_mapping
        update(UUID=mapping, Enabled=False)
        try:
            yield
        finally:
            update(UUID=mapping, Enabled=True)

    def deliver_for_the_last_time(self, event, *, earlier_receives: int = 4) -> None:
        """Deliver an event as if it had already failed, without the minutes of backoff."""
        with self.consumer_paused():
            assert self.stripe.deliver(self.deployment.webhook_url, [event]) == [200]
            for _ in range(earlier_receives):
                eventually(
                    lambda: any(event.id in body for body in self.peek(self.deployment.queue_url))
                )

    def logs(self) -> dict[str, list[str]]:
        """Every log group's lines."""
        logs = self.client("logs")
        pages = logs.get_paginator("filter_log_events").paginate
        return {
            name: list(pages(logGroupName=name).search("events[].message"))
            for name in (group["logGroupName"] for group in logs.describe_log_groups()["logGroups"])
        }


@contextmanager
def deployed(
    folder: Path,
    stripe: SimulatedStripe | None = None,
    *,
    source: Path = ROOT,
    types: tuple[str, ...] = ("order.paid",),
    **settings,
) -> Iterator[Deployed]:
    """A fresh account with the stack in it, and no secret set.

    `source` holds the billhook to deploy, `types` go to the queue at `OrdersUrl`, and `settings`
    are the construct's.
    """
    stripe = stripe or SimulatedStripe()
    with ministack(folder) as aws, serve(stripe) as stripe_api:
        for name in (*SECRETS.values(), SELLING_KEY):
            aws.session().client("secretsmanager").create_secret(Name=name, SecretString="unset")
        defaults = {
            "mode": "test",
            "alarm_email": "ops@example.com",
            "stripe_api": stripe_api,
            "architecture": "x86_64" if platform.machine() == "x86_64" else "arm64",
            "runtime": host_runtime(),
        }
        aws.cdk("bootstrap", f"aws://{ACCOUNT}/{REGION}")
        variables = {
            "CDK_VALIDATION": "false",  # It is slow to start, and tests/infra runs it.
            "STACK_NAME": STACK_NAME,
            "PLAIN_URL": aws.plain_url,
            "TYPES": " ".join(types),
            "SETTINGS": json.dumps(defaults | SECRETS | settings),
        }
        yield Deployed(aws, stripe, variables).redeploy(source)


def _folder_of_the_run(tmp_path: Path) -> Path:
    """The temporary folder that all the workers share."""
    return tmp_path.parents[1 if "PYTEST_XDIST_WORKER" in os.environ else 0]


def _link_bundles(source: Path, target: Path) -> None:
    (target / ".cache").mkdir(parents=True, exist_ok=True)
    for each in (*source.glob("asset.*"), *source.glob(".cache/*.zip")):
        with suppress(FileExistsError):
            (target / each.relative_to(source)).symlink_to(each.resolve())
