"""`billhook doctor`: run every check, and print each finding with its fix."""

from billhook.cli.doctor.aws_checks import check_alarms, check_concurrency, check_queues
from billhook.cli.doctor.catalog_checks import check_catalog, check_usage
from billhook.cli.doctor.findings import Finding, guarded
from billhook.cli.doctor.receiver_checks import check_ping, check_rejections
from billhook.cli.doctor.sales_checks import check_sales
from billhook.cli.doctor.state_checks import (
    check_imports,
    check_index,
    check_reconciler,
    check_review,
    check_skipped,
    check_users,
)
from billhook.cli.doctor.stripe_checks import check_selling_key, check_stripe
from billhook.cli.doctor.version_check import check_version
from billhook.cli.exits import NEEDS_ATTENTION, OK
from billhook.cli.output import counted, plain, progress, say, show_json
from billhook.cli.target import NO_FLAGS, Common, find

CHECKS = {
    "version": check_version,
    "stripe": check_stripe,
    "selling_key": check_selling_key,
    # Ahead of the ping, which may itself be rejected.
    "signatures": check_rejections,
    "ping": check_ping,
    "queues": check_queues,
    "alarms": check_alarms,
    "concurrency": check_concurrency,
    "reconciler": check_reconciler,
    "review": check_review,
    "imports": check_imports,
    "index": check_index,
    "undecodable": check_skipped,
    "users": check_users,
    "catalog": check_catalog,
    "usage": check_usage,
    "sales": check_sales,
}
ADVISORY = {"concurrency", "review", "imports", "index", "undecodable", "users"}
"""These find warnings at most, so being denied one is only a warning too."""
COLOURS = {"ok": "green", "warning": "yellow", "problem": "bold red"}


def doctor(*, common: Common = NO_FLAGS) -> int:
    """Check the key, the endpoint, the receiver, the queues, the alarms and what is stored.

    With a catalog, it also counts the users who pay for what is in no plan, or for two plans.
    Set BILLHOOK_CATALOG to have your app's copy compared with the stack's.
    """
    target = find(common)
    findings: list[Finding] = []
    with progress("Checking", len(CHECKS)) as advance:
        for name, check in CHECKS.items():
            findings += guarded(name, check(target), "warning" if name in ADVISORY else "problem")
            advance(1)
    problems = sum(each.level == "problem" for each in findings)
    if common.json:
        show_json({"healthy": not problems, "findings": findings})
    else:
        for each in findings:
            say(plain(f"{each.level:8}", COLOURS[each.level]), f"{each.check:15}", each.detail)
            if each.fix:
                say(" " * 24, plain(each.fix, "bold"))
        say(f"{target.deployment.name}: {counted(problems, 'problem')}.")
    return NEEDS_ATTENTION if problems else OK
