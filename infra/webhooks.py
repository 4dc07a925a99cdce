"""The construct that wires the parts together."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import reduce
from typing import Any

import msgspec
from aws_cdk import CfnOutput
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_secretsmanager as secretsmanager
from aws_cdk import aws_sns as sns
from aws_cdk import aws_ssm as ssm
from constructs import Construct

from billhook import __version__
from billhook.errors import InvalidSetting
from billhook.formats.deployment import (
    Deployment,
    deployment_parameter,
)
from billhook.formats.schema import BY_USER
from billhook.formats.settings import Mode, sync_settings
from billhook.infra.alarms import Alarms
from billhook.infra.api import Api
from billhook.infra.app_api import AppApi
from billhook.infra.common import deployment_name
from billhook.infra.delivery import Delivery, Target, is_function
from billhook.infra.encryption import DECRYPT, Encryption
from billhook.infra.functions import Functions
from billhook.infra.grants import READ, WRITE, allow, grant_all, index_arns
from billhook.infra.monitoring import Monitoring
from billhook.infra.options import checked
from billhook.infra.stack_catalog import StackCatalog
from billhook.infra.storage import Storage, secret_id


class StripeWebhooks(Construct):
    """Stripe's webhooks, turned into billing state that apps read and changes that they handle.

    After the first deploy, run `billhook connect`. docs/settings.md says more of each setting.

    Args:
        scope: The stack, or a construct in it.
        id: Never change it: CloudFormation would make new, empty tables and a new URL.
        mode: "live" or "test". A live stack's data outlives the stack.
        alarm_email: An address to which alarms are mailed. A live stack does not deploy without
            this or `alarm_topic`.
        alarm_topic: An SNS topic for the alarms, or its ARN, in place of the stack's own.
        user_id_key: The key in Stripe's metadata that names your user.
        announce_from: Changes from before this time are recorded but not published. By default
            it is when the State table was made.
        payment_intents: Whether a PaymentIntent that names a user is an order.
        lifetime_prices: Price ids, lookup keys or product ids of which a paid order gives access.
        catalog: Your plans, allowances and packs: the path of a JSON file of up to 100,000 bytes,
            or a mapping of its shape.
        entitlements: Whether Stripe's active entitlements are read, as `Access.features`.
        forward_events: Stripe's event types to publish as `stripe.<type>`.
        keep_payloads: Whether each event's body is stored, with its names and addresses.
        api: Whether `Billing` is served over HTTP, to the roles that have `grant_api`.
        selling_key_secret: Serves `Seller` too, with the Stripe key in this secret: True for one
            that the stack makes, or your own secret, or its name or ARN.
        public_url: Your own domain in front of the API, such as "https://billing.example.com".
        allowed_ips: The addresses or CIDR ranges that may send events. By default, any.
        encryption_key: Your KMS key for the tables, queues and secrets, or its ARN.
        signing_secret: Your own secret for the signing secrets, or its name or ARN.
        api_key_secret: Your own secret for the Stripe API key, or its name or ARN.
        architecture: The functions' architecture, "arm64" or "x86_64".
        runtime: The functions' runtime, "python3.11" to "python3.14".
        stripe_reads_per_second: How fast Stripe is read. By default 20 live, and 10 in test.
        log_retention_days: How long logs are kept.
        api_requests_per_second: The endpoint's throttle.
        stripe_api: Where Stripe's API is, for emulators.

    Raises:
        InvalidSetting: A setting has a bad value. The message names it.
    """

    url: str
    """Where Stripe sends events."""
    state_table: dynamodb.ITable
    """What `Billing` reads."""
    bus: events.IEventBus
    """Where changes are published."""
    api_url: str | None
    """Where the HTTP API is, with the setting `api`."""

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        mode: Mode,
        alarm_email: str | None = None,
        alarm_topic: sns.ITopic | str | None = None,
        user_id_key: str = "user_id",
        announce_from: datetime | str | None = None,
        payment_intents: bool = False,
        lifetime_prices: Sequence[str] = (),
        catalog: str | os.PathLike[str] | Mapping[str, Any] | None = None,
        entitlements: bool = False,
        forward_events: Sequence[str] = (),
        keep_payloads: bool = False,
        api: bool = False,
        selling_key_secret: secretsmanager.ISecret | str | bool | None = None,
        public_url: str | None = None,
        allowed_ips: Sequence[str] = (),
        encryption_key: kms.IKey | str | None = None,
        signing_secret: secretsmanager.ISecret | str | None = None,
        api_key_secret: secretsmanager.ISecret | str | None = None,
        architecture: lambda_.Architecture | str = "arm64",
        runtime: lambda_.Runtime | str = "python3.13",
        stripe_reads_per_second: float | None = None,
        log_retention_days: int = 30,
        api_requests_per_second: int = 200,
        stripe_api: str = "https://api.stripe.com",
    ) -> None:
        super().__init__(scope, id)
        options = checked(**locals())
        name = deployment_name(self)

        encryption = Encryption(self, encryption_key)
        alarms = Alarms(self, "Alarms", deployment=name, options=options, topic=alarm_topic)
        storage = Storage(
            self,
            "Storage",
            options=options,
            encryption=encryption,
            signing_secret=signing_secret,
            api_key_secret=api_key_secret,
            selling_key_secret=selling_key_secret or False,
        )
        bus = events.EventBus(self, "Bus", event_bus_name=name.replace("/", "."))
        endpoint = Api(self, "Api", deployment=name, options=options)
        functions = Functions(
            self,
            "Functions",
            deployment=name,
            options=options,
            storage=storage,
            bus=bus,
            api=endpoint,
        )
        endpoint.route_to(functions.receiver)
        grant_all(functions, storage, bus, encryption)
        self._catalog = StackCatalog(self, options.catalog, storage.state_table.table_name)
        self._catalog.give_to(functions.consumer, functions.checkout, functions.reconciler)
        Monitoring(
            self,
            "Monitoring",
            deployment=name,
            alarms=alarms,
            api=endpoint,
            storage=storage,
            functions=functions,
            has_allowances=bool(options.catalog.allowances),
        )

        self.url, self.state_table, self.bus = endpoint.webhook_url, storage.state_table, bus
        self._checkout, self._encryption = functions.checkout, encryption
        self._usage_table, self._options = storage.usage_table, options
        self._delivery = Delivery(name, options, bus, alarms, encryption)
        self._app_api = None
        if options.api:
            self._app_api = AppApi(
                self,
                "AppApi",
                deployment=name,
                options=options,
                state_table=storage.state_table.table_name,
                selling_key=storage.selling_key,
                alarms=alarms,
            )
        self.api_url = self._app_api.url if self._app_api else None
        self._parameter = self._describe(
            Deployment(
                **sync_settings(options),
                name=name,
                version=__version__,
                mode=options.mode,
                webhook_url=endpoint.webhook_url,
                direct_webhook_url=endpoint.hidden_url,
                state_table=storage.state_table.table_name,
                log_table=storage.log_table.table_name,
                queue_url=storage.queue.queue_url,
                bulk_queue_url=storage.bulk_queue.queue_url,
                dlq_url=storage.dlq.queue_url,
                bus_name=bus.event_bus_name,
                signing_secret_id=secret_id(storage.signing_secret),
                api_key_secret_id=secret_id(storage.api_key_secret),
                checkout_function=functions.checkout.function_name,
                reconciler_function=functions.reconciler.function_name,
                stripe_api=options.stripe_api,
                alarm_prefix=alarms.prefix,
                api_url=self.api_url,
                selling_key_secret_id=secret_id(key) if (key := storage.selling_key) else None,
            )
        )
        if self._app_api:
            self._grant_served_calls(self._app_api.function, storage.selling_key)

    def grant_read(self, grantee: iam.IGrantable) -> iam.Grant:
        """Allow every read of `Billing`, its lists and the catalog included, and no scan or write.

        Args:
            grantee: Your app's role, or something that has one, such as a function.

        Returns:
            The grant, which includes decrypting the table if there is an `encryption_key`.
        """
        grants = [
            allow(grantee, READ, [self.state_table.table_arn]),
            allow(grantee, ["dynamodb:Query"], index_arns(self.state_table, [BY_USER])),
            self._catalog.grant_read(grantee),
            *self._encryption.allow(grantee, DECRYPT, via="dynamodb"),
        ]
        return reduce(iam.Grant.combine, grants)

    def grant_spend(self, grantee: iam.IGrantable) -> iam.Grant:
        """Allow `Billing`'s calls about allowances, such as `spend`, `reserve` and `balance`.

        It includes `grant_read`. The grantee can write only the Usage table, and can scan nothing.

        Args:
            grantee: Your app's role, or something that has one, such as a function.

        Returns:
            The grant, which includes decrypting the tables if there is an `encryption_key`.

        Raises:
            InvalidSetting: The `catalog` has no allowances.
        """
        if not self._options.catalog.allowances:
            raise InvalidSetting(
                "grant_spend: there is nothing to spend. Give StripeWebhooks a `catalog` with "
                "allowances, or use grant_read."
            )
        use = allow(grantee, READ + WRITE, [self._usage_table.table_arn])
        return self.grant_read(grantee).combine(use)

    def grant_checkout(self, grantee: iam.IGrantable) -> iam.Grant:
        """Allow `sync_checkout`, `sync_user` and `sync_invoice` of `Billing`.

        They run in the checkout function, so the app needs neither a Stripe key nor write access.

        Args:
            grantee: Your app's role, or something that has one, such as a function.

        Returns:
            The grant, to find the checkout function, to invoke it and to read the catalog.
        """
        find = allow(grantee, ["ssm:GetParameter"], [self._parameter.parameter_arn])
        invoke = allow(grantee, ["lambda:InvokeFunction"], [self._checkout.function_arn])
        return find.combine(invoke).combine(self._catalog.grant_read(grantee))

    def grant_api(self, grantee: iam.IGrantable, *, read_only: bool = False) -> iam.Grant:
        """Allow the calls of the HTTP API at `api_url`, and nothing else.

        Args:
            grantee: Your app's role, or something that has one, such as a function.
            read_only: Allow only the calls that change nothing.

        Returns:
            The grant, to invoke those calls and to read the OpenAPI document.

        Raises:
            InvalidSetting: The setting `api` is off.
        """
        if not self._app_api:
            raise InvalidSetting("grant_api: there is no HTTP API. Give StripeWebhooks api=True.")
        return self._app_api.grant(grantee, read_only=read_only)

    def on(self, types: str | Iterable[str], target: Target) -> None:
        """Send changes to a target. Those that fail are kept in a queue, under an alarm.

        A function may also read the catalog. To use `Billing`, it needs `grant_read`.

        Args:
            types: A type of change, such as "order.paid", or several.
            target: A Lambda function, an SQS queue, or one of `aws_cdk.aws_events_targets`.

        Raises:
            InvalidSetting: A type is never published, EventBridge cannot send to the target, or
                the target sends its failures somewhere else.
        """
        self._delivery.add(types, target)
        if is_function(target):
            self._catalog.grant_read(target)

    def _grant_served_calls(
        self, function: lambda_.Function, selling_key: secretsmanager.ISecret | None
    ) -> None:
        """The API's function is an app like any other, and has an app's grants."""
        (self.grant_spend if self._options.catalog.allowances else self.grant_read)(function)
        self.grant_checkout(function)
        if selling_key:
            selling_key.grant_read(function)
            self._encryption.allow(function, DECRYPT, via="secretsmanager")

    def _describe(self, deployment: Deployment) -> ssm.StringParameter:
        name = deployment_parameter(deployment.state_table)
        CfnOutput(self, "WebhookUrl", value=deployment.webhook_url, description="For Stripe")
        CfnOutput(self, "StateTable", value=deployment.state_table, description="For Billing")
        if deployment.api_url:
            CfnOutput(self, "ApiUrl", value=deployment.api_url, description="For other languages")
        CfnOutput(self, "Deployment", value=name, description="For the billhook command")
        return ssm.StringParameter(
            self,
            "Parameter",
            parameter_name=name,
            simple_name=False,
            string_value=msgspec.json.encode(deployment).decode(),
        )
