"""The checks of the stack's surroundings: its queues, its alarms and Lambda's quota."""

from collections.abc import Iterator

from billhook.aws.queue import Queue
from billhook.cli.doctor.findings import Finding, guarded
from billhook.cli.output import counted
from billhook.cli.target import Target

BACKLOG_MESSAGES = 100
MIN_CONCURRENCY = 50
"""A new AWS account has 10, most of which billhook's background work can take."""


def check_queues(target: Target) -> Iterator[Finding]:
    depth = target.queue.depth()
    detail = f"{depth.ready + depth.delayed} waiting, {depth.in_flight} in work or backing off."
    if depth.total > BACKLOG_MESSAGES:
        fix = f"If it does not shrink, run {target.command('events list --outcome failed')}."
        yield Finding("backlog", "warning", detail, fix)
    else:
        yield Finding("backlog", "ok", detail)
    yield from guarded("bulk_backlog", _check_bulk_queue(target.bulk_queue), "warning")
    if dead := target.dlq.depth().total:
        fix = f"Run {target.command('dlq list')}."
        yield Finding("dlq", "problem", f"{counted(dead, 'dead letter')}.", fix)
    else:
        yield Finding("dlq", "ok", "No dead letters.")


def _check_bulk_queue(queue: Queue) -> Iterator[Finding]:
    """Only report its depth: a backfill or a month's renewals fill it, and it has its own alarm."""
    detail = (
        f"{queue.depth().total} waiting behind live events: repairs, imports, replays and renewals."
    )
    yield Finding("bulk_backlog", "ok", detail)


def check_alarms(target: Target) -> Iterator[Finding]:
    prefix = target.deployment.alarm_prefix
    if not prefix:
        return
    pages = target.client("cloudwatch").get_paginator("describe_alarms")
    found = list(pages.paginate(AlarmNamePrefix=prefix).search("MetricAlarms[]"))
    ringing = [each for each in found if each["StateValue"] == "ALARM"]
    for each in ringing:
        name = each["AlarmName"].removeprefix(prefix)
        yield Finding("alarms", "problem", f"{name} is ringing.", each.get("AlarmDescription"))
    if not ringing:
        yield Finding("alarms", "ok", f"None of {counted(len(found), 'alarm')} is ringing.")
    actions = {arn for each in found for arn in each.get("AlarmActions", ())}
    for topic in sorted(arn for arn in actions if arn.split(":")[2] == "sns"):
        yield from guarded("alarm_topic", _check_topic(target, topic), "warning")


def _check_topic(target: Target, topic: str) -> Iterator[Finding]:
    pages = target.client("sns").get_paginator("list_subscriptions_by_topic")
    found = list(pages.paginate(TopicArn=topic).search("Subscriptions[]"))
    # In place of an ARN, SNS gives "PendingConfirmation", or "Deleted" after an unsubscribe.
    confirmed = [each for each in found if each["SubscriptionArn"].startswith("arn:")]
    pending = [each for each in found if each["SubscriptionArn"] == "PendingConfirmation"]
    for each in pending:
        who = each["Endpoint"] if each["Protocol"] == "email" else f"A {each['Protocol']} address"
        detail = f"{who} has not confirmed its subscription, so it gets no alarms."
        fix = "Open the link that AWS Notifications sent, or request it again in the SNS console."
        yield Finding("alarm_topic", "warning", detail, fix)
    if pending:
        return
    if confirmed or target.deployment.mode == "test":
        yield Finding("alarm_topic", "ok", f"Alarms go to {counted(len(confirmed), 'subscriber')}.")
    else:
        fix = f"Subscribe to {topic}. SNS drops an address that is not confirmed in time."
        yield Finding("alarm_topic", "warning", "Nobody gets the alarms.", fix)


def check_concurrency(target: Target) -> Iterator[Finding]:
    if target.is_local:
        return
    limits = target.client("lambda").get_account_settings()["AccountLimit"]
    free = limits.get("UnreservedConcurrentExecutions", limits["ConcurrentExecutions"])
    detail = f"Lambda's unreserved concurrency in this account and region is {free}."
    if free >= MIN_CONCURRENCY:
        yield Finding("concurrency", "ok", detail)
    else:
        fix = 'Raise Lambda\'s "Concurrent executions" in Service Quotas.'
        risk = "A burst of events would throttle the receiver and your own functions."
        yield Finding("concurrency", "warning", f"{detail} {risk}", fix)
