"""The five functions: what each is told, and what sets it going."""

from typing import Any

from aws_cdk import Annotations, Duration
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_lambda_event_sources as sources
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from billhook.formats import schema, settings
from billhook.formats.deployment import catalog_digest
from billhook.infra.api import Api
from billhook.infra.bundle import find_python
from billhook.infra.common import acknowledge
from billhook.infra.function import function
from billhook.infra.options import Options
from billhook.infra.storage import CONSUMER_TIMEOUT_SECONDS, Storage, secret_id

STRIPE_READS_PER_SECOND = {"live": 20, "test": 10}
"""Under Stripe's 25 a second for one endpoint, with room left for the user's own app."""


class Functions(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        deployment: str,
        options: Options,
        storage: Storage,
        bus: events.IEventBus,
        api: Api,
    ) -> None:
        super().__init__(scope, id)
        queue_url, bulk_url = storage.queue.queue_url, storage.bulk_queue.queue_url
        reads = options.stripe_reads_per_second or STRIPE_READS_PER_SECOND[options.mode]
        sync = settings.sync_settings(options)
        reader: dict[str, Any] = {
            **sync,
            "deployment": deployment,
            "mode": options.mode,
            "api_key_secret_id": secret_id(storage.api_key_secret),
            "state_table": storage.state_table.table_name,
            "log_table": storage.log_table.table_name,
            "reads_per_second": reads / settings.LIVE_CONSUMERS,
            "stripe_api": options.stripe_api,
            "catalog_digest": catalog_digest(options.catalog),
        }
        receiver = settings.ReceiverSettings(
            **sync,
            deployment=deployment,
            mode=options.mode,
            signing_secret_id=secret_id(storage.signing_secret),
            queue_url=queue_url,
            allowed_ips=options.allowed_ips,
            keep_payloads=options.keep_payloads,
        )
        consumer = settings.ConsumerSettings(
            **reader, queue_url=queue_url, bulk_queue_url=bulk_url, dlq_url=storage.dlq.queue_url
        )
        checkout = settings.StripeReaderSettings(**reader)
        reconciler = settings.ReconcilerSettings(
            **reader,
            queue_url=queue_url,
            bulk_queue_url=bulk_url,
            webhook_url=api.webhook_url,
            direct_webhook_url=api.hidden_url,
        )
        publisher = settings.PublisherSettings(
            deployment=deployment,
            mode=options.mode,
            log_table=storage.log_table.table_name,
            bus_name=bus.event_bus_name,
        )

        # Memory buys CPU, which only those that somebody waits for need.
        self.receiver = function(self, "receiver", receiver, options, seconds=10, mb=512)
        self.checkout = function(self, "checkout", checkout, options, seconds=25, mb=512)
        self.consumer = function(
            self, "consumer", consumer, options, seconds=CONSUMER_TIMEOUT_SECONDS, mb=256
        )
        self.reconciler = function(self, "reconciler", reconciler, options, seconds=14 * 60, mb=256)
        self.publisher = function(self, "publisher", publisher, options, seconds=60, mb=256)

        self._consume(storage.queue, copies=settings.LIVE_CONSUMERS)
        self._consume(storage.bulk_queue, copies=settings.BULK_CONSUMERS)
        self._publish(storage, storage.log_table, schema.PUBLISHABLE_ATTRIBUTE, schema.PUBLISHABLE)
        self._publish(storage, storage.usage_table, "kind", schema.THRESHOLD)
        assert self.publisher.role is not None
        acknowledge(self.publisher.role, "IAM5[Resource::*]", "ListStreams takes no resource.")
        self._reconcile_hourly()
        if not find_python(options.runtime):
            version = options.runtime.removeprefix("python")
            Annotations.of(scope).add_warning_v2(
                "billhook:noBytecode",
                f"Python {version} is not on this machine, so the functions that it builds get no "
                f"bytecode and start more slowly. Run `uv python install {version}`.",
            )

    def _consume(self, queue: sqs.Queue, *, copies: int) -> None:
        self.consumer.add_event_source(
            sources.SqsEventSource(
                queue,
                batch_size=10,
                report_batch_item_failures=True,
                # Not reserved concurrency, whose throttles would use up a message's receives.
                max_concurrency=copies,
            )
        )

    def _publish(self, storage: Storage, table: dynamodb.Table, attribute: str, value: str) -> None:
        """Give the publisher a table's new rows that have this value. No other costs anything."""
        is_new = {"eventName": ["INSERT"], "dynamodb": {"NewImage": {attribute: {"S": [value]}}}}
        self.publisher.add_event_source(
            sources.DynamoEventSource(
                table,
                starting_position=lambda_.StartingPosition.TRIM_HORIZON,
                filters=[lambda_.FilterCriteria.filter(is_new)],
                batch_size=100,
                report_batch_item_failures=True,
                bisect_batch_on_error=True,
                # Gives up, under an alarm, well before the stream forgets at 24 hours.
                max_record_age=Duration.hours(6),
                on_failure=sources.SqsDlq(storage.unpublished),
            )
        )

    def _reconcile_hourly(self) -> None:
        # No retries: the next run goes on from the cursors.
        self.reconciler.configure_async_invoke(retry_attempts=0, max_event_age=Duration.hours(1))
        events.Rule(
            self,
            "Hourly",
            schedule=events.Schedule.rate(Duration.hours(1)),
            targets=[targets.LambdaFunction(self.reconciler)],
        )
