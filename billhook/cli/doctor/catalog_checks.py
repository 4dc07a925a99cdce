"""The checks of the catalog, and of the table in which use is kept."""

from collections.abc import Iterator

from billhook.cli.doctor.findings import Finding, guarded
from billhook.cli.output import counted, listed
from billhook.cli.plans import differences
from billhook.cli.target import Target
from billhook.formats.catalog import VARIABLE, Catalog


def check_catalog(target: Target) -> Iterator[Finding]:
    stacks, apps = target.stack_catalog, target.catalog
    if differing := differences(stacks, apps):
        detail = f"The catalog in {VARIABLE} differs from the stack's in {listed(differing)}."
        fix = f"Deploy that one, or unset {VARIABLE} in your app, which then uses the stack's."
        yield Finding("catalog", "warning", detail, fix)
    elif stacks != Catalog():
        plans, allowances = len(stacks.plans), len(stacks.allowances)
        yield Finding(
            "catalog", "ok", f"{counted(plans, 'plan')}, {counted(allowances, 'allowance')}."
        )


def check_usage(target: Target) -> Iterator[Finding]:
    dynamodb, name = target.client("dynamodb"), target.usage.name
    try:
        dynamodb.scan(TableName=name, Limit=1, Select="COUNT")
    except dynamodb.exceptions.ResourceNotFoundException:
        detail = f"The table {name} is missing, so every spend fails."
        fix = "Restore it under that name from its backup. Stripe cannot rebuild it."
        yield Finding("usage", "problem", detail, fix)
        return
    yield Finding("usage", "ok", f"The table {name} can be read.")
    if not target.is_local:
        yield from guarded("usage_backups", _check_backups(target), "warning")


def _check_backups(target: Target) -> Iterator[Finding]:
    answer = target.client("dynamodb").describe_continuous_backups(TableName=target.usage.name)
    recovery = answer["ContinuousBackupsDescription"].get("PointInTimeRecoveryDescription", {})
    if recovery.get("PointInTimeRecoveryStatus") == "ENABLED":
        yield Finding("usage_backups", "ok", "Use can be restored to any recent moment.")
    else:
        detail = "The Usage table has no backups, as after a restore, and Stripe cannot rebuild it."
        fix = f"Turn on point-in-time recovery for {target.usage.name} in DynamoDB."
        yield Finding("usage_backups", "problem", detail, fix)
