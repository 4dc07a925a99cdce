"""Changes on their way to the user's targets, where no failure may vanish.

Each resource is named after its target and lives in the target's stack. So the order of calls does
not matter, and a stack that uses the construct's table may hold a target too.
"""

import hashlib
from collections.abc import Iterable
from typing import Any, TypeGuard

from aws_cdk import Resource, Stack
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sqs as sqs
from constructs import IConstruct

from billhook.changes import CHANGE_TYPES
from billhook.errors import InvalidSetting
from billhook.infra.alarms import Alarms, depth
from billhook.infra.common import dead_letter_queue, removal_policy
from billhook.infra.encryption import SEND, Encryption
from billhook.infra.options import Options
from billhook.infra.rule import ChangeRule
from billhook.infra.senders import EVENTBRIDGE, check_sender, is_queue, is_topic, let_service_use

Target = lambda_.IFunction | sqs.IQueue | events.IRuleTarget

MESSAGE_GROUP = "billhook"
"""A FIFO queue takes no message without a group."""


class Delivery:
    def __init__(
        self,
        deployment: str,
        options: Options,
        bus: events.EventBus,
        alarms: Alarms,
        encryption: Encryption,
    ) -> None:
        self._deployment, self._options, self._bus, self._alarms = deployment, options, bus, alarms
        self._encryption = encryption
        self._rules: dict[str, ChangeRule] = {}
        self._watched: set[str] = set()

    def add(self, types: str | Iterable[str], target: Target) -> None:
        wanted = self._checked([types] if isinstance(types, str) else types)
        given: Any = target  # A jsii interface has no isinstance.
        if is_function(given):
            self._to_resource(wanted, given, targets.LambdaFunction(given))
        elif is_queue(given):
            group = MESSAGE_GROUP if given.fifo else None
            self._to_resource(wanted, given, targets.SqsQueue(given, message_group_id=group))
        elif hasattr(given, "bind"):
            # It tells what it points at only once it has a rule, so the types name that rule.
            name = hashlib.sha256(" ".join(sorted(wanted)).encode()).hexdigest()[:8]
            self._attach(self._rule(Stack.of(self._bus), name, wanted), given)
        else:
            raise InvalidSetting(
                f"on: {type(target).__name__} is no target. Give a Lambda function, an SQS queue, "
                "or a target from aws_cdk.aws_events_targets."
            )

    def _checked(self, types: Iterable[str]) -> set[str]:
        known = [*CHANGE_TYPES, *(f"stripe.{name}" for name in self._options.forward_events)]
        wanted = {str(name).strip() for name in types}
        if not wanted or not wanted.issubset(known):
            given = repr(min(wanted.difference(known))) if wanted else "An empty list"
            raise InvalidSetting(
                f"on: {given} is no change type. Use {', '.join(known)}, "
                "or stripe.TYPE for a TYPE that is in forward_events."
            )
        return wanted

    def _to_resource(
        self, types: set[str], resource: IConstruct, target: events.IRuleTarget
    ) -> None:
        # One rule for all its calls, so that types that overlap are not delivered twice.
        rule = self._rule(Stack.of(resource), _path_in_stack(resource), types)
        if not rule.targets:
            self._attach(rule, target)

    def _rule(self, stack: Stack, name: str, types: set[str]) -> ChangeRule:
        key = f"{stack.node.path}/{name}"
        if key not in self._rules:
            self._rules[key] = rule = ChangeRule(stack, f"{self._deployment} to {name}", self._bus)
            self._watch_losses(stack, f"rule to {name}", rule.metric_failures_lost())
        self._rules[key].match(types)
        return self._rules[key]

    def _attach(self, rule: ChangeRule, target: events.IRuleTarget) -> None:
        config = rule.attach(target)
        if config.dead_letter_config:
            raise InvalidSetting(
                "on: leave out the target's dead_letter_queue. It is given one, under an alarm."
            )
        resource = config.target_resource or rule.rule
        if is_queue(resource):
            _check_fifo(resource, config)
        if is_queue(resource) or is_topic(resource):
            check_sender("on", EVENTBRIDGE, resource, rule.rule)
        rule.send_failures_of_last_target_to(self._failures_of(resource))

    def _failures_of(self, resource: IConstruct) -> sqs.Queue:
        stack, path = Stack.of(resource), _path_in_stack(resource)
        # Not named after the deployment: a function has one failure destination, whoever calls it.
        queue = stack.node.try_find_child(id := f"Failures of {path}")
        if not isinstance(queue, sqs.Queue):
            queue = dead_letter_queue(stack, id, self._options)
            if is_function(resource):
                _catch_exceptions(resource, queue)
        elif self._options.mode == "live":
            queue.apply_removal_policy(removal_policy(self._options))
        if resource.node.path not in self._watched:
            self._watched.add(resource.node.path)
            self._encrypt(queue, resource)
            self._watch(queue, resource)
        return queue

    def _encrypt(self, failures: sqs.Queue, resource: Any) -> None:
        if key := self._encryption.key:
            self._encryption.encrypt_queue(failures)
            let_service_use(EVENTBRIDGE, key, failures, failures)
            if is_function(resource):
                grants = self._encryption.allow(resource, SEND, via="sqs")
                _invoke_config(resource).node.add_dependency(*grants)

    def _watch(self, failures: sqs.Queue, resource: Any) -> None:
        stack, path = Stack.of(resource), _path_in_stack(resource)
        self._alarms.add(
            f"target-failed {resource.node.path}",
            depth(failures),
            means=f"{path} failed on changes, which its failure queue keeps. Fix it first.",
            run=f"changes redrive {failures.queue_name}",
            scope=stack,
            id=f"{self._deployment} failures of {path}",
        )
        if is_function(resource):
            lost = resource.metric("DestinationDeliveryFailures", statistic="Sum")
            self._watch_losses(stack, f"function {path}", lost)

    def _watch_losses(self, stack: Stack, sender: str, lost: cloudwatch.Metric) -> None:
        self._alarms.add(
            f"failure-lost {stack.node.path} {sender}",
            lost,
            means=f"The {sender} could not put changes in its failure queue. Fix that first.",
            run="changes republish",
            scope=stack,
            id=f"{self._deployment} losses of {sender}",
        )


def _check_fifo(queue: Any, config: events.RuleTargetConfig) -> None:
    if not queue.fifo:
        return
    if not config.sqs_parameters:
        raise InvalidSetting(
            f"on: {queue.node.path} is a FIFO queue. Pass it as it is, "
            "or give its target a message_group_id."
        )
    owned = Resource.is_owned_resource(queue)
    if owned and not queue.node.default_child.content_based_deduplication:
        raise InvalidSetting(
            f"on: {queue.node.path} is a FIFO queue, and EventBridge sends no deduplication id. "
            "Give the queue content_based_deduplication=True."
        )


def _catch_exceptions(function: Any, queue: sqs.Queue) -> None:
    """EventBridge invokes asynchronously: the rule's own queue never sees a handler that raises."""
    path = function.node.path
    if function.role is None:
        raise InvalidSetting(
            f"on: {path} is imported without its role, which must be let to report failures. "
            "Use Function.from_function_attributes with role and same_environment."
        )
    config = _invoke_config(function)
    if "onFailure" in (Stack.of(function).resolve(config.destination_config) or {}):
        raise InvalidSetting(
            f"on: {path} has an on_failure destination, which no alarm of billhook's watches. "
            "Remove it, or pass an alias of the function."
        )
    config.add_property_override("DestinationConfig.OnFailure.Destination", queue.queue_arn)
    config.node.add_dependency(queue.grant_send_messages(function))


def _invoke_config(function: Any) -> Any:
    if not function.node.try_find_child("EventInvokeConfig"):
        function.configure_async_invoke()
    return function.node.find_child("EventInvokeConfig").node.find_child("Resource")


def is_function(resource: object) -> TypeGuard[lambda_.IFunction]:
    return hasattr(resource, "configure_async_invoke")


def _path_in_stack(construct: IConstruct) -> str:
    return construct.node.path.removeprefix(f"{Stack.of(construct).node.path}/").replace("/", "-")
