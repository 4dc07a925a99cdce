"""What is watched: the pipeline's alarms and its dashboard."""

from aws_cdk import Aws, Duration
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from billhook.formats.metrics import METRIC_DIMENSION, METRIC_NAMESPACE, Metric
from billhook.infra.alarms import Alarms, depth
from billhook.infra.api import Api
from billhook.infra.functions import Functions
from billhook.infra.storage import Storage

LONGEST_BACKOFF = Duration.minutes(15)


class Monitoring(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        deployment: str,
        alarms: Alarms,
        api: Api,
        storage: Storage,
        functions: Functions,
        has_allowances: bool,
    ) -> None:
        super().__init__(scope, id)
        self._deployment = deployment
        self._api, self._storage, self._functions = api.http, storage, functions

        dashboard = cloudwatch.Dashboard(
            self,
            "Dashboard",
            # Dashboards are global, so the same stack in two regions needs two names.
            dashboard_name=f"{deployment.replace('/', '-')}-{Aws.REGION}",
            default_interval=Duration.days(1),
        )
        watched = [*self._intake(alarms), *self._publishing(alarms), *self._healing(alarms)]
        if has_allowances:
            watched += self._spending(alarms, storage.usage_table)
        dashboard.add_widgets(cloudwatch.AlarmStatusWidget(alarms=watched, width=24, height=4))
        dashboard.add_widgets(*self._graphs())

    def _intake(self, alarms: Alarms) -> list[cloudwatch.Alarm]:
        return [
            alarms.add(
                "api-errors",
                self._api.metric_server_error(),
                means="The endpoint answers 5xx: no signing secret is set, or it cannot queue.",
                run="doctor",
            ),
            alarms.add(
                "signatures-rejected",
                self._count(Metric.SIGNATURES_REJECTED, Duration.hours(1)),
                at_least=5,
                means="Requests keep failing the signature check. The secret may be wrong.",
                run="doctor",
            ),
            alarms.add(
                "queue-age",
                self._storage.queue.metric_approximate_age_of_oldest_message(),
                at_least=15 * 60,
                means="An event has waited for 15 minutes, so access may be out of date.",
                run="doctor",
            ),
            alarms.add(
                "bulk-queue-age",
                self._storage.bulk_queue.metric_approximate_age_of_oldest_message(),
                at_least=60 * 60,
                means="Bulk work, such as repairs or a wave of renewals, has waited for an hour.",
                run="doctor",
            ),
            alarms.add(
                "consumer-failing",
                self._count(Metric.EVENTS_FAILED, LONGEST_BACKOFF),
                periods=(2, 3),
                means="Events keep failing, and are being retried.",
                run="doctor",
            ),
            # A crash reports no metric of its own, and Lambda's misses a partial failure.
            alarms.add(
                "consumer-crashing",
                self._functions.consumer.metric_errors(period=LONGEST_BACKOFF),
                periods=(2, 3),
                means="The consumer keeps crashing or timing out.",
                run="doctor",
            ),
            alarms.add(
                "dead-letters",
                depth(self._storage.dlq),
                means="Events are in the dead-letter queue, which keeps them for 14 days.",
                run="dlq list",
            ),
        ]

    def _publishing(self, alarms: Alarms) -> list[cloudwatch.Alarm]:
        publisher = self._functions.publisher
        return [
            alarms.add(
                "publisher-lag",
                publisher.metric("IteratorAge", statistic="Maximum"),
                at_least=15 * 60 * 1000,
                means="Changes reach the bus over 15 minutes late.",
                run="changes list",
            ),
            alarms.add(
                "publisher-failing",
                self._count(Metric.PUBLISH_FAILURES),
                periods=(2, 3),
                means="The bus keeps refusing changes, which are being retried.",
                run="changes list",
            ),
            alarms.add(
                "publisher-crashing",
                publisher.metric_errors(),
                periods=(2, 3),
                means="The publisher keeps crashing or timing out.",
                run="changes list",
            ),
            alarms.add(
                "changes-unpublished",
                depth(self._storage.unpublished),
                means="The publisher gave up on some changes. They are recorded, but not sent.",
                run="changes republish",
            ),
        ]

    def _healing(self, alarms: Alarms) -> list[cloudwatch.Alarm]:
        hour, day = Duration.hours(1), Duration.days(1)
        return [
            alarms.add(
                "reconciler-failing",
                self._functions.reconciler.metric_errors(period=hour),
                periods=(2, 3),
                means="The reconciler keeps failing, so missed events stay missed.",
                run="doctor",
            ),
            alarms.add(
                "reconciler-silent",
                self._count(Metric.RECONCILER_RUNS, hour),
                periods=(3, 3),
                on_silence=True,
                means="The reconciler has not finished a run for three hours.",
                run="reconcile",
            ),
            alarms.add(
                "drift",
                self._count(Metric.DRIFT, day),
                means="The sweep found subscriptions that differed from Stripe, and fixes them.",
                run="doctor",
            ),
            alarms.add(
                "endpoint-disabled",
                self._count(Metric.ENDPOINT_DISABLED, day),
                means="Stripe has disabled the endpoint, and sends it nothing.",
                run="connect",
            ),
        ]

    def _spending(self, alarms: Alarms, usage: dynamodb.Table) -> list[cloudwatch.Alarm]:
        """The app spends, and not a function of ours, so only DynamoDB can tell of trouble."""
        writes = {"TableName": usage.table_name, "Operation": "TransactWriteItems"}
        return [
            alarms.add(
                "usage-throttled",
                usage.metric("WriteThrottleEvents", statistic="Sum"),
                periods=(2, 3),
                means="DynamoDB keeps throttling the Usage table, so spends are slow or fail.",
                run="doctor",
            ),
            alarms.add(
                "usage-errors",
                usage.metric("SystemErrors", statistic="Sum", dimensions_map=writes),
                periods=(2, 3),
                means="DynamoDB keeps failing to write the Usage table, so spends may fail.",
                run="doctor",
            ),
        ]

    def _graphs(self) -> list[cloudwatch.GraphWidget]:
        api, functions = self._api, self._functions
        lanes = {"Live": self._storage.queue, "Bulk": self._storage.bulk_queue}
        named = {
            function.node.id: function
            for function in functions.node.children
            if isinstance(function, lambda_.Function)
        }
        graphs = {
            "Requests": [
                api.metric_count(statistic="Sum"),
                api.metric_client_error(),
                api.metric_server_error(),
            ],
            "Received": self._counts(
                Metric.EVENTS_QUEUED, Metric.EVENTS_IGNORED, Metric.SIGNATURES_REJECTED
            ),
            "Processed": self._counts(Metric.EVENTS_PROCESSED, Metric.EVENTS_FAILED),
            "Messages": [
                *(depth(queue).with_(label=lane) for lane, queue in lanes.items()),
                depth(self._storage.dlq).with_(label="Dead"),
            ],
            "Oldest message": [
                queue.metric_approximate_age_of_oldest_message(label=lane)
                for lane, queue in lanes.items()
            ],
            "Published": self._counts(Metric.CHANGES_PUBLISHED, Metric.PUBLISH_FAILURES),
            "Healed": self._counts(
                Metric.RECONCILER_RUNS,
                Metric.EVENTS_RECOVERED,
                Metric.DRIFT,
                Metric.OBJECTS_SKIPPED,
            ),
            "Function errors": [f.metric_errors(label=name) for name, f in named.items()],
            "Answer time, p99": [api.metric_latency(statistic="p99")],
        }
        return [cloudwatch.GraphWidget(title=t, left=left, width=8) for t, left in graphs.items()]

    def _counts(self, *metrics: Metric) -> list[cloudwatch.Metric]:
        return [self._count(metric) for metric in metrics]

    def _count(self, metric: Metric, period: Duration | None = None) -> cloudwatch.Metric:
        return cloudwatch.Metric(
            namespace=METRIC_NAMESPACE,
            metric_name=metric.value,
            dimensions_map={METRIC_DIMENSION: self._deployment},
            statistic="Sum",
            period=period,
        )
