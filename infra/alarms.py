"""Where alarms go, and how each is named and worded. docs/runbook.md has a section for each."""

from aws_cdk import Annotations, Duration, Stack
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from aws_cdk.aws_cloudwatch_actions import SnsAction
from aws_cdk.aws_sns_subscriptions import EmailSubscription
from constructs import Construct

from billhook.infra.options import Options


class Alarms(Construct):
    def __init__(self, scope: Construct, id: str, *, deployment: str, options: Options) -> None:
        super().__init__(scope, id)
        self.prefix = f"{deployment}: "
        # Not encrypted: CloudWatch cannot use the AWS-managed key, and alarms would go nowhere.
        self._topic = sns.Topic(self, "Topic", enforce_ssl=True)
        # `enforce_ssl` replaces the default policy with one that only denies.
        self._topic.add_to_resource_policy(
            iam.PolicyStatement(
                principals=[iam.ServicePrincipal("cloudwatch.amazonaws.com")],
                actions=["sns:Publish"],
                resources=[self._topic.topic_arn],
                conditions={"StringEquals": {"aws:SourceAccount": Stack.of(self).account}},
            )
        )
        if options.alarm_email:
            self._topic.add_subscription(EmailSubscription(options.alarm_email))
        elif options.mode == "live":
            Annotations.of(scope).add_warning_v2(
                "billhook:noAlarmEmail", "Nobody hears this stack's alarms. Set alarm_email."
            )

    def add(
        self,
        name: str,
        metric: cloudwatch.Metric,
        *,
        means: str,
        run: str,
        at_least: float = 1,
        periods: tuple[int, int] = (1, 1),
        on_silence: bool = False,
        scope: Construct | None = None,
        id: str | None = None,
    ) -> cloudwatch.Alarm:
        """Ring when `periods[0]` of the last `periods[1]` reach `at_least`, or `on_silence` not."""
        compare, missing = cloudwatch.ComparisonOperator, cloudwatch.TreatMissingData
        alarm = cloudwatch.Alarm(
            scope or self,
            id or name,
            alarm_name=self.prefix + name,
            alarm_description=(
                f"{means} Run `billhook {run} --stack {Stack.of(self).stack_name}`, "
                f"and see {name.split()[0]} in billhook's docs/runbook.md."
            ),
            metric=metric,
            threshold=at_least,
            datapoints_to_alarm=periods[0],
            evaluation_periods=periods[1],
            comparison_operator=(
                compare.LESS_THAN_THRESHOLD
                if on_silence
                else compare.GREATER_THAN_OR_EQUAL_TO_THRESHOLD
            ),
            treat_missing_data=missing.BREACHING if on_silence else missing.NOT_BREACHING,
        )
        alarm.add_alarm_action(SnsAction(self._topic))
        return alarm


def depth(queue: sqs.IQueue) -> cloudwatch.Metric:
    return queue.metric_approximate_number_of_messages_visible(period=Duration.minutes(1))
