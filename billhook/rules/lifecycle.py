"""A subscription's lifecycle changes. Its row keeps which were announced, so each comes once."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from msgspec.structs import replace

from billhook.formats.funding import ARREARS_STATUSES
from billhook.formats.rows import AnnouncedChanges, SubscriptionRow
from billhook.models import SubscriptionSummary
from billhook.rules.context import ONLY_ONCE, Context

KEPT_ENDINGS = 20


class News(NamedTuple):
    """A change to announce. `fact` tells it from the subscription's others of the same type."""

    type: str
    fact: str
    fields: Mapping[str, Any] = {}


def already_announced(
    before: SubscriptionRow | None, row: SubscriptionRow, is_older: bool
) -> AnnouncedChanges:
    """Return the changes that were already published, or that are older than billhook."""
    if before:
        return before.story
    if not is_older or row.status in ("incomplete", "incomplete_expired"):
        return AnnouncedChanges()
    return AnnouncedChanges(started=True)


def news(
    before: SubscriptionRow | None,
    row: SubscriptionRow,
    announced: AnnouncedChanges,
    context: Context,
    *,
    defers_ending: bool = False,
) -> tuple[AnnouncedChanges, list[News]]:
    """Return `announced` with this row's news added, and that news."""
    found = [*_differences(before, row)] if before and before.live and announced.started else []
    if has_just_ended(before, row, context):
        found.append(News("subscription.ended", ONLY_ONCE))
    knew_its_end = announced.started and _knew_its_end(before, row, context)
    if row.active and not announced.started:
        announced = replace(announced, started=True)
        found.append(News("subscription.started", ONLY_ONCE))
    ends_at = row.ends_at if announced.started and row.live and not knew_its_end else None
    announced = replace(announced, ending_deferred=bool(ends_at and defers_ending))
    if ends_at and not defers_ending:
        fact = fact_of(ends_at)
        if ends_at in announced.endings or len(announced.endings) >= KEPT_ENDINGS:
            # The first notice of this date took its id from the date, so this one needs another.
            fact += f" {row.version + 1}"
        else:
            announced = replace(announced, endings=(*announced.endings, ends_at))
        found.append(News("subscription.ending", fact))
    if (renews_at := _announced_renewal(row, context)) and renews_at != announced.renews_at:
        announced = replace(announced, renews_at=renews_at)
        fields = {"renews_at": renews_at}
        found.append(News("subscription.renewing", fact_of(renews_at), fields))
    return announced, found


def has_just_ended(before: SubscriptionRow | None, row: SubscriptionRow, context: Context) -> bool:
    """Return whether a subscription's cancellation is news, even if it was never seen running."""
    if row.status != "canceled":
        return False
    if before:
        return before.live
    # A test clock's dates say nothing about when that really was.
    return bool(row.test_clock_id or (row.ends_at and row.ends_at >= context.policy.announce_from))


def announces_lapse(subscription: SubscriptionSummary, context: Context) -> bool:
    """Return whether the event says that the subscription has just become unpaid or paused."""
    if subscription.active or not context.is_about(subscription.id):
        return False
    if context.route and context.route.implies == "paused":
        return True
    if context.claim:
        return context.claim.has_lapsed
    # A thin event does not say what changed. A needless revoke does less harm than a missing one.
    return subscription.status == "unpaid" and context.is_about(subscription.id, "updated")


def fact_of(at: datetime) -> str:
    return str(int(at.timestamp()))


def _differences(before: SubscriptionRow, row: SubscriptionRow) -> Iterator[News]:
    """Yield a change of plan or seats, and a recovery from arrears."""
    version = str(before.version + 1)
    if _plan(before) != _plan(row):
        both = {"before": before.summary(), "after": row.summary()}
        yield News("subscription.plan_changed", version, both)
    was_behind = before.status in ARREARS_STATUSES or before.in_arrears_since
    is_paid_up = row.active and not (row.in_arrears_since or row.collection_paused)
    if was_behind and row.status == "active" and is_paid_up:
        yield News("subscription.recovered", version)


def _knew_its_end(before: SubscriptionRow | None, row: SubscriptionRow, context: Context) -> bool:
    """Return whether the planned end is no news. Without a stored row, only an event tells."""
    if before:
        return before.ends_at == row.ends_at and not before.story.ending_deferred
    return not context.is_about(row.id, "updated")


def _plan(subscription: SubscriptionSummary) -> set[tuple[str, int | None]]:
    return {(each.price_id, each.quantity) for each in subscription.items}


def _announced_renewal(row: SubscriptionRow, context: Context) -> datetime | None:
    """Return the renewal's date, if the event announces a renewal that is still to come."""
    periods = [
        (each.current_period_end, each.current_period_start)
        for each in row.items
        if each.current_period_end and each.current_period_start
    ]
    if not (
        context.is_about(row.id, "renewal_near") and context.is_news and row.active and periods
    ):
        return None
    renews_at, began_at = min(periods)
    if row.collection_paused or (row.ends_at and row.ends_at <= renews_at):
        return None
    # A notice that arrives after its renewal must not be taken for the next renewal's.
    if context.claim and context.claim.renews_at:
        return renews_at if context.claim.renews_at > began_at.timestamp() else None
    return None if context.happened_at < began_at <= context.now else renews_at
