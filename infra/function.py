"""One Lambda function, with its bundle, its log group and a role that can only write there."""

from pathlib import Path

import jsii
from aws_cdk import BundlingOptions, DockerImage, Duration, ILocalBundling
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from billhook.formats.settings import (
    ApiSettings,
    PublisherSettings,
    ReceiverSettings,
    StripeReaderSettings,
    to_environment,
)
from billhook.infra import bundle
from billhook.infra.common import acknowledge, log_group
from billhook.infra.options import Options


def function(
    scope: Construct,
    name: str,
    settings: ReceiverSettings | StripeReaderSettings | PublisherSettings | ApiSettings,
    options: Options,
    *,
    seconds: int,
    mb: int,
) -> lambda_.Function:
    id = name.title()
    logs = log_group(scope, f"{id}Logs", options)
    role = iam.Role(scope, f"{id}Role", assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"))
    logs.grant_write(role)
    arm = options.architecture == "arm64"
    made = lambda_.Function(
        scope,
        id,
        description=f"billhook {name} of {settings.deployment}",
        code=_code(name, options),
        handler=f"billhook.functions.{name}.handler.handler",
        runtime=lambda_.Runtime(options.runtime, lambda_.RuntimeFamily.PYTHON),
        architecture=lambda_.Architecture.ARM_64 if arm else lambda_.Architecture.X86_64,
        timeout=Duration.seconds(seconds),
        memory_size=mb,
        environment=to_environment(settings),
        role=role,
        log_group=logs,
    )
    acknowledge(made, "L1", "The runtime is a setting, so that a CDK upgrade never changes it.")
    return made


def _code(name: str, options: Options) -> lambda_.Code:
    # As CDK bundling, the build is skipped for a stack that is not being deployed.
    return lambda_.Code.from_asset(
        str(bundle.PINS),
        asset_hash=bundle.fingerprint(
            name, architecture=options.architecture, runtime=options.runtime
        ),
        bundling=BundlingOptions(
            local=_Bundler(name, options), image=DockerImage.from_registry("never-used")
        ),
    )


@jsii.implements(ILocalBundling)
class _Bundler:
    def __init__(self, name: str, options: Options) -> None:
        self._name = name
        self._options = options

    def try_bundle(self, output_dir: str, *_: object, **__: object) -> bool:
        bundle.build(
            self._name,
            Path(output_dir),
            architecture=self._options.architecture,
            runtime=self._options.runtime,
        )
        return True
