"""Where alarms go, and how each is named and worded. docs/runbook.md has a section for each."""

import re

import jsii
from aws_cdk import Annotations, Aspects, Duration, IAspect, Stack, Token
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from aws_cdk.aws_cloudwatch_actions import SnsAction
from aws_cdk.aws_sns_subscriptions import EmailSubscription
from constructs import Construct, IConstruct

from billhook.errors import InvalidSetting
from billhook.infra.common import require_same_region
from billhook.infra.options import Options
from billhook.infra.senders import CLOUDWATCH, check_sender, is_topic, let_service_use

TOPIC_ARN = re.compile(r"arn:[a-z-]+:sns:[a-z0-9-]+:\d{12}:[A-Za-z0-9_-]+(\.fifo)?")


class Alarms(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        deployment: str,
        options: Options,
        topic: sns.ITopic | str | None,
    ) -> None:
        super().__init__(scope, id)
        self.prefix = f"{deployment}: "
        given, email = topic.strip() if isinstance(topic, str) else topic, options.alarm_email
        self.topic = self._given_topic(given, email) if given else self._own_topic(email)
        Aspects.of(self.topic).add(_LetAlarmsPublish(self.topic, Stack.of(self).account))
        if options.mode == "live" and not (given or email):
            # Not raised, so that the app's other stacks still deploy.
            Annotations.of(scope).add_error(
                "Nobody would hear this live stack's alarms. Set alarm_email or alarm_topic."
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
        if on_silence:
            # A new alarm would take the time before it existed for silence, and ring at once.
            resource = alarm.node.default_child
            assert isinstance(resource, cloudwatch.CfnAlarm)
            resource.warm_up_configuration = cloudwatch.CfnAlarm.WarmUpConfigurationProperty(
                warm_up_period_duration_in_minutes=periods[1] * metric.period.to_minutes()
            )
        alarm.add_alarm_action(SnsAction(self.topic))
        return alarm

    def _own_topic(self, email: str | None) -> sns.ITopic:
        # Never encrypted: alarms name no customer, and must still ring when a key is disabled.
        topic = sns.Topic(self, "Topic", enforce_ssl=True)
        if email:
            topic.add_subscription(EmailSubscription(email))
        return topic

    def _given_topic(self, given: sns.ITopic | str, email: str | None) -> sns.ITopic:
        if isinstance(given, str) and (Token.is_unresolved(given) or TOPIC_ARN.fullmatch(given)):
            given = sns.Topic.from_topic_arn(self, "GivenTopic", given)
        if isinstance(given, str) or not is_topic(given):
            raise InvalidSetting(
                "alarm_topic: give an SNS topic, or its ARN, "
                "such as 'arn:aws:sns:us-east-1:123456789012:ops'."
            )
        require_same_region("alarm_topic", given, self)
        check_sender("alarm_topic", CLOUDWATCH, given, self)
        if given.master_key:
            let_service_use(CLOUDWATCH, given.master_key, given, self)
        if email:
            protocol = sns.SubscriptionProtocol.EMAIL
            sns.Subscription(self, "Email", topic=given, protocol=protocol, endpoint=email)
        return given


@jsii.implements(IAspect)
class _LetAlarmsPublish:
    """Adds CloudWatch to a topic's policy, if by the end of synth it has one.

    SNS's default policy admits the account's alarms. Any other replaces it, even the one of
    `enforce_ssl`, which only denies. So a topic without a policy must not be given one either.
    """

    def __init__(self, topic: sns.ITopic, account: str) -> None:
        self._topic, self._account = topic, account

    def visit(self, node: IConstruct) -> None:
        if isinstance(node, sns.TopicPolicy):
            node.document.add_statements(
                iam.PolicyStatement(
                    principals=[iam.ServicePrincipal(CLOUDWATCH)],
                    actions=["sns:Publish"],
                    resources=[self._topic.topic_arn],
                    conditions={"StringEquals": {"aws:SourceAccount": self._account}},
                )
            )


def depth(queue: sqs.IQueue) -> cloudwatch.Metric:
    return queue.metric_approximate_number_of_messages_visible(period=Duration.minutes(1))
