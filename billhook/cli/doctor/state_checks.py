"""The checks of the stored state: whether it is being healed and imported, and whose it is."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice

from billhook.cli.doctor.findings import Finding
from billhook.cli.output import counted, listed, plain
from billhook.cli.target import Target
from billhook.errors import IndexNotReady
from billhook.formats.cursors import (
    CatchUpCursor,
    Cursor,
    HistoryCursor,
    OrdersCursor,
    ReviewCursor,
    SweepCursor,
)
from billhook.formats.schema import BLANK, BY_USER
from billhook.models import Subscription
from billhook.store.state import Store
from billhook.system.clock import Clock

OVERDUE: dict[type[Cursor], timedelta] = {
    CatchUpCursor: timedelta(hours=3),
    SweepCursor: timedelta(days=2),
}
IMPORTS: dict[type[HistoryCursor], str] = {
    OrdersCursor: "backfill",
    HistoryCursor: "backfill --history",
}
"""Each with the command that runs it."""
MOST_COUNTED = 2000
MOST_ACCOUNTS = 20
"""Beyond these, counting the stored subscriptions would be slow, and the sweep's count is used."""
ALL_TIME = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)


def check_reconciler(target: Target) -> Iterator[Finding]:
    fix = f"Run {target.command('reconcile')}, which shows what stops it, if anything."
    for kind, overdue in OVERDUE.items():
        cursor = target.cursors.get(kind)
        finished = cursor.finished_at
        detail = f"Last finished {plain(finished)} UTC." if finished else "Has not finished yet."
        if isinstance(cursor, SweepCursor) and (hours := _hours_of_pass(cursor)) > 24:
            detail += f" A pass takes {hours:.0f} hours or more, so it is no longer daily."
            wait = "Unless the reconciler is failing, the account has outgrown a daily sweep."
            yield Finding(
                kind.name, "warning", detail, f"{wait} Events are still caught up hourly."
            )
        # `billhook dev` has no schedule to keep.
        elif target.is_local or (finished and Clock().now() - finished < overdue):
            yield Finding(kind.name, "ok", detail)
        else:
            yield Finding(kind.name, "problem" if finished else "warning", detail, fix)


def _hours_of_pass(sweep: SweepCursor) -> float:
    """Return how long the last pass took, or this one has taken so far."""
    end = Clock().now() if sweep.unfinished else sweep.finished_at
    return (end - sweep.started_at) / timedelta(hours=1) if end and sweep.started_at else 0


def check_review(target: Target) -> Iterator[Finding]:
    """Show how far the stored rows have followed the settings."""
    review = target.cursors.get(ReviewCursor)
    is_current = review.settings == target.policy.row_settings
    if review.unfinished and not is_current:
        of = f" of about {review.scanned:,}" if review.scanned else ""
        detail = f"{review.unfinished.scanned:,}{of} rows have been gone over for this deploy."
        yield Finding(review.name, "warning", detail, "Wait: the next hourly run goes on.")
    elif review.settings and not is_current:
        detail = "The stored rows have yet to follow this deploy's settings."
        fix = f"Wait for the next hourly run, or run {target.command('reconcile')}."
        yield Finding(review.name, "warning", detail, fix)
    elif review.finished_at:
        yield Finding(review.name, "ok", f"Last finished {plain(review.finished_at)} UTC.")


def check_imports(target: Target) -> Iterator[Finding]:
    """Show each import of earlier sales that was ever begun, in any account."""
    accounts = _accounts(target)
    for kind, command in IMPORTS.items():
        cursors = target.cursors.get_many(kind, accounts)
        if unfinished := [each for each in cursors if each.unfinished]:
            detail = f"This import has not finished in {counted(len(unfinished), 'account')}."
            fix = f"Unless it is running now, run {target.command(command)} again."
            yield Finding(kind.name, "warning", detail, fix)
        elif finished := [each.finished_at for each in cursors if each.finished_at]:
            yield Finding(kind.name, "ok", f"This import last finished {plain(max(finished))} UTC.")


def check_index(target: Target) -> Iterator[Finding]:
    """Try the index of users' lists, which DynamoDB goes on building after a deploy has ended."""
    try:
        next(target.store.state.pages(BY_USER, BLANK), None)
    except IndexNotReady:
        detail = (
            f"The index {BY_USER.name} is still being built, so Billing's lists of "
            "subscriptions, orders and invoices fail. Access checks work."
        )
        yield Finding("index", "warning", detail, "Wait until DynamoDB shows it as active.")
    else:
        yield Finding("index", "ok", f"The index {BY_USER.name} can be read.")


def check_users(target: Target) -> Iterator[Finding]:
    """Count the live subscriptions whose payer no access check by user can find."""
    accounts, when = _accounts(target), ""
    count = _count_stored(target.store, accounts)
    if count is None:
        count = sum(each.without_user for each in target.cursors.get_many(SweepCursor, accounts))
        when = " at the last sweep"
    detail = f"{counted(count, 'live subscription')} without a user{when}."
    if not count:
        yield Finding("users", "ok", detail)
        return
    fix = (
        f"List them with {target.command('export subscriptions --without-user')}, "
        f"and give them users with {target.command('link FILE')}."
    )
    yield Finding("users", "warning", detail, fix)


def _count_stored(store: Store, accounts: list[str | None]) -> int | None:
    """Count them in the table, unless there are too many to read quickly."""
    if len(accounts) > MOST_ACCOUNTS:
        return None
    count, room = 0, MOST_COUNTED
    for account in accounts:
        ids = list(islice(store.live_subscription_ids(account, *ALL_TIME), room + 1))
        if (room := room - len(ids)) < 0:
            return None
        rows = store.get_many(Subscription, account, ids).values()
        count += sum(each.live and each.user_id is None for each in rows)
    return count


def check_skipped(target: Target) -> Iterator[Finding]:
    """Name the objects that the reconciler passed over because it could not decode them."""
    accounts = _accounts(target)
    cursors = (
        each for kind in (*OVERDUE, *IMPORTS) for each in target.cursors.get_many(kind, accounts)
    )
    ids = list(dict.fromkeys(id for cursor in cursors for id in cursor.skipped))
    if not ids:
        yield Finding("undecodable", "ok", "No object of Stripe's was skipped.")
        return
    detail = f"Skipped {counted(len(ids), 'object')} that could not be decoded: {listed(ids)}."
    fix = (
        "The reconciler's log says what is wrong with each. Correct that in Stripe, "
        f"and run {target.command('reconcile')}."
    )
    yield Finding("undecodable", "warning", detail, fix)


def _accounts(target: Target) -> list[str | None]:
    return [None, *(each.id for each in target.store.accounts.covered())]
