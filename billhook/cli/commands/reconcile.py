"""`billhook reconcile` and `billhook backfill`."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated

from cyclopts import Parameter
from msgspec.structs import replace

from billhook.cli.exits import NEEDS_ATTENTION, OK
from billhook.cli.lost_keys import LOST_KEYS_FIX, lost_keys
from billhook.cli.output import counted, note, progress, say, show_json
from billhook.cli.reconciler import named_in, run_task
from billhook.cli.sales import scan_sales
from billhook.cli.target import NO_FLAGS, Common, Target, find
from billhook.formats.reconcile_call import ReconcileReport, Task
from billhook.system.clock import Clock

POLL_SECONDS = 1.0
STALL = timedelta(seconds=90)
"""How long the queue may stand still. It outlasts a failed message's first backoff."""
COUNT_LAG = timedelta(seconds=60)
"""SQS's counts can take this long to show what was sent."""
ZERO_COUNTS = 3
"""They are approximate even then, so this many in a row must say that a queue is empty."""
CHECKS = 3
SHOWN_IDS = 50

Wait = Annotated[
    bool, Parameter(help="Wait until reads are right. --no-wait ends when the work is queued.")
]
History = Annotated[
    bool,
    Parameter(negative=(), help="Also import earlier orders and invoices, announcing nothing."),
]


def reconcile(*, common: Common = NO_FLAGS) -> int:
    """Queue the events that never arrived, then repairs for subscriptions that differ."""
    target = find(common)
    reports: dict[Task, ReconcileReport] = {
        "catch_up": run_task(target, "catch_up", "Listing events"),
        "sweep": run_task(target, "sweep", "Listing subscriptions"),
    }
    return _conclude(target, reports, [], as_json=common.json)


def backfill(*, wait: Wait = True, history: History = False, common: Common = NO_FLAGS) -> int:
    """Import the existing subscribers, and wait until reads of their access are right."""
    target = find(common)
    reports: dict[Task, ReconcileReport] = {}
    reports["sweep"] = run_task(target, "sweep", "Reading subscriptions")
    troubles: list[str] = []
    if wait:
        reports["sweep"], troubles = _wait_until_right(target, reports["sweep"])
    counts_sales = target.policy.plans.counts_sales
    # After the subscriptions, from which an invoice can learn its user.
    if history or counts_sales:
        task: Task = "history" if history else "orders"
        dead = target.dlq.depth().total if wait else 0
        reports[task] = run_task(target, task, "Listing sales")
        has_queued = reports[task].repairs_queued or reports[task].repairs_waiting
        if wait and has_queued and not troubles:
            troubles = _wait_for_queue(target, COUNT_LAG) or _new_dead_letters(target, dead)
    if wait and counts_sales and (lost := lost_keys(target, scan_sales(target.store.state))):
        troubles = [*troubles, f"{lost} {LOST_KEYS_FIX}"]
    code = _conclude(target, reports, troubles, as_json=common.json)
    if code == OK and not common.json:
        say("Reads are right." if wait else "Reads are right only once the queue has drained.")
    return code


def _wait_until_right(target: Target, first: ReconcileReport) -> tuple[ReconcileReport, list[str]]:
    """Wait for a sweep's repairs, and sweep again to check them. Return the report and troubles."""
    report = latest = first
    count_is_stale = first.without_user and first.customers_synced
    if not (first.repairs_queued or first.repairs_waiting or count_is_stale):
        return report, []
    for check in range(CHECKS):
        # The first check takes the counts at their word, since the sweep shows if they were wrong.
        # What stands still in the queue may have nothing to do with this.
        stalled = _wait_for_queue(target, COUNT_LAG if check else timedelta())
        latest = run_task(target, "sweep", "Checking subscriptions")
        report = replace(report, without_user=latest.without_user, **named_in(report, latest))
        if not (latest.drift or latest.to_import or latest.repairs_waiting):
            return report, []
        if stalled:
            return report, stalled
    wrong = counted(latest.drift + latest.to_import, "subscription")
    return report, [f"Reads are not right yet for {wrong}. {target.command('dlq list')} says why."]


def _wait_for_queue(target: Target, lag: timedelta) -> list[str]:
    """Wait until the bulk queue is empty. Return the trouble if it stands still instead.

    Counts of zero are not believed until `lag` has passed.
    """
    clock, queue = Clock(), target.bulk_queue
    left, moved_at, zeros = queue.depth().total, clock.now(), 0
    # The counts of `billhook dev` are exact.
    believed_from = moved_at if target.is_local else moved_at + lag
    with progress("Syncing", left or None) as advance:
        while zeros < ZERO_COUNTS and not (left and clock.now() - moved_at >= STALL):
            clock.sleep(POLL_SECONDS)
            earlier, left = left, queue.depth().total
            zeros = zeros + 1 if not left and clock.now() >= believed_from else 0
            if left != earlier:
                advance(max(0, earlier - left))
                moved_at = clock.now()
    if not left:
        return []
    return [
        f"Reads are not right yet: the queue has stopped at {counted(left, 'message')}. "
        f"{target.command('doctor')} says why. Run this again to go on waiting."
    ]


def _new_dead_letters(target: Target, before: int) -> list[str]:
    if target.dlq.depth().total <= before:
        return []
    return [f"Some sales could not be imported. {target.command('dlq list')} says why."]


def _conclude(
    target: Target, reports: dict[Task, ReconcileReport], troubles: list[str], *, as_json: bool
) -> int:
    """Print the reports and what needs attention, and return the exit code."""
    if as_json:
        show_json(reports)
    else:
        for task, report in reports.items():
            say(_summary(task, report))
    if count := reports["sweep"].without_user:
        note(
            f"No user is known for {counted(count, 'subscription')}. To list them, run "
            f"{target.command('export subscriptions --without-user')}."
        )
    troubles = [*(each for r in reports.values() for each in _troubles(target, r)), *troubles]
    for trouble in dict.fromkeys(troubles):
        note(trouble)
    return NEEDS_ATTENTION if troubles else OK


def _summary(task: Task, report: ReconcileReport) -> str:
    ending = f" Skipped: {report.skipped}." if report.skipped else ""
    if report.repairs_waiting:
        ending += " An earlier run's syncs were still queued, and were not queued again."
    if task == "catch_up":
        listed = counted(report.events_listed, "event")
        return f"Catch-up: listed {listed}, queued {report.events_queued}.{ending}"
    queued = f"queued {counted(report.repairs_queued, 'sync')}.{ending}"
    if task != "sweep":
        return f"Sales: listed {counted(report.sales_listed, 'object')}, {queued}"
    if report.customers_synced:
        queued = f"synced {counted(report.customers_synced, 'customer')}, {queued}"
    compared = counted(report.subscriptions_listed, "subscription")
    return f"Sweep: compared {compared}, {report.drift} had drifted, {queued}"


def _troubles(target: Target, report: ReconcileReport) -> list[str]:
    connect, doctor = target.command("connect"), target.command("doctor")
    refused = sorted({*report.accounts_refused} - {*report.accounts_retired})
    troubles = {
        f"No API key is stored, so nothing was done. Run {connect}.": (
            report.skipped == "secret_not_set"
        ),
        "Catch-up stood back from a backlog. Run this again once the queue has drained.": (
            report.skipped == "backlog"
        ),
        f"Stripe's endpoint is disabled or gone. Run {connect}.": report.endpoint_disabled,
        f"The key lacks a permission in {_some(refused)}, which went unchecked.": refused,
        f"Disconnected, and now retired with their rows kept: {_some(report.accounts_retired)}.": (
            report.accounts_retired
        ),
        f"Reading {_some(report.accounts_failed)} failed. Run this again, or {doctor}.": (
            report.accounts_failed
        ),
        f"Skipped, since billhook cannot decode them: {_some(report.undecodable)}.": (
            report.undecodable
        ),
    }
    return [trouble for trouble, applies in troubles.items() if applies]


def _some(ids: Sequence[str]) -> str:
    more = f" and {len(ids) - SHOWN_IDS} more (--json has all)" if len(ids) > SHOWN_IDS else ""
    return ", ".join(ids[:SHOWN_IDS]) + more
