"""Compare Stripe's subscriptions with the stored ones, both ways, and fix what differs.

Both sides are walked newest first. So each page of Stripe's settles a span of creation times, and
a stored subscription of that span which the page lacks has ended unseen.

A few differences become repairs. Many, as in a backfill, are synced from the page itself.
"""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from billhook.formats.cursors import SweepCursor, SweepPosition
from billhook.formats.messages import Message
from billhook.formats.rows import LONG_AGO
from billhook.functions.reconciler import bulk, expanded
from billhook.functions.reconciler.comparison import FEW, Comparison, Finding
from billhook.functions.reconciler.job import DAILY, Job
from billhook.functions.reconciler.linking import CheckoutSearch
from billhook.functions.reconciler.run import Run
from billhook.models import Subscription
from billhook.rules.fences import Span
from billhook.stripe import objects
from billhook.stripe.api import Scope
from billhook.stripe.reader import SUBSCRIPTIONS
from billhook.stripe.translate import user_named_by

LATEST = datetime(9999, 1, 1, tzinfo=UTC)

SubscriptionPage = objects.Listing[objects.Subscription]


class Sweep(Job[SweepCursor]):
    cursor_type = SweepCursor
    interval = DAILY

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._comparisons: dict[Scope, Comparison] = {}
        self._searches: dict[Scope, CheckoutSearch] = {}

    def is_due(self, cursor: SweepCursor, as_of: datetime) -> bool:
        # Only Stripe's list shows whom another `user_id_key` names, or what a release adds.
        return cursor.settings != self.run.policy.row_settings or super().is_due(cursor, as_of)

    def begin(self, scope: Scope, cursor: SweepCursor) -> SweepCursor:
        run = self.run
        if not run.requested and run.should_defer():
            return cursor
        if run.is_still_queued(scope, cursor.last_queued):
            return cursor
        position, settings = SweepPosition(ceiling=LATEST), run.policy.row_settings
        return replace(cursor, unfinished=position, settings=settings, last_queued=None)

    def step(self, scope: Scope, cursor: SweepCursor) -> SweepCursor:
        position = cursor.unfinished
        assert position
        run, comparison = self.run, self._comparison(scope)
        in_bulk = position.in_bulk and bulk.is_possible(run, position)
        began_at = run.clock.now()
        page, position = self._read_page(scope, position, in_bulk=in_bulk)
        if page is None:
            return replace(cursor, unfinished=position)
        span = Span(began_at, run.clock.now())
        page = comparison.with_items(page)
        findings = comparison.compare(page.data, began_at)
        wrong = _to_sync(findings)
        if len(wrong) > FEW and not in_bulk and bulk.is_possible(run, position):
            return replace(cursor, unfinished=replace(position, in_bulk=True))

        skipped = run.skip(scope, [each.id for each in page.skipped], cursor.skipped)
        cursor = replace(cursor, skipped=skipped)
        following = _following(position, page)
        ended = self._ended_unseen(scope, cursor, position, page, following.ceiling)
        comparison.count(findings + ended)
        without_user = sum(each.lacks_user for each in findings)
        run.report.subscriptions_listed += len(page.data)
        run.report.without_user += without_user

        left = self._sync_from_page(scope, page, span, findings) if in_bulk else wrong
        cursor = self._queue_repairs(scope, cursor, [*left, *_to_sync(ended)])
        following = replace(
            following,
            in_bulk=in_bulk and len(wrong) * FEW > len(page.data),
            without_user=position.without_user + without_user,
        )
        if page.has_more:
            return replace(cursor, unfinished=following)
        return replace(cursor, unfinished=None, without_user=following.without_user)

    def _ended_unseen(
        self,
        scope: Scope,
        cursor: SweepCursor,
        position: SweepPosition,
        page: SubscriptionPage,
        next_ceiling: datetime,
    ) -> list[Finding]:
        assert cursor.started_at
        # The next page may hold more of its ceiling's second, so that is settled there.
        oldest = next_ceiling + timedelta(seconds=1) if page.has_more else LONG_AGO
        if oldest > position.ceiling:
            return []
        listed = {*(each.id for each in page.data), *position.listed_at_ceiling, *cursor.skipped}
        comparison = self._comparison(scope)
        return comparison.ended_unseen(listed, oldest, position.ceiling, cursor.started_at)

    def _sync_from_page(
        self, scope: Scope, page: SubscriptionPage, span: Span, findings: list[Finding]
    ) -> list[Subscription]:
        """Return the subscriptions that the page cannot settle."""
        run, wrong = self.run, _to_sync(findings)
        copies = {e.customer.id: e.customer for e in page.data if not isinstance(e.customer, str)}
        named = {id: user_named_by(e, key=run.policy.user_id_key) for id, e in copies.items()}
        unnamed = [
            found
            for found, verdict, stored in findings
            if not (verdict == "same" or found.user_id or named.get(found.customer_id))
            and not (stored and stored.checkout_user_id)
        ]
        checkouts = self._searches.setdefault(scope, CheckoutSearch(run, scope)).find(unnamed)
        listed = [each.subscription for each in findings]
        user_ids = (*named.values(), *(e.user_id for e in listed), *(e.user_id for e in checkouts))
        left = []
        with run.store.prefetching(scope.account, copies, (e.id for e in listed), user_ids):
            for each in wrong:
                made = {other.id for other in listed if other.customer_id == each.customer_id}
                own = [checkout for checkout in checkouts if checkout.subscription_id in made]
                # Stripe lists an expired one, and does not say whether a customer's copy holds it.
                copy = copies.get(each.customer_id) if each.live else None
                if not bulk.sync_customer(run, scope, copy, span, own):
                    left.append(each)
        return left

    def _read_page(
        self, scope: Scope, position: SweepPosition, *, in_bulk: bool
    ) -> tuple[SubscriptionPage | None, SweepPosition]:
        """Read a page of the subscriptions that are not canceled, unless Stripe is too slow."""
        run, kind = self.run, objects.Subscription
        if in_bulk:
            return bulk.read_page(run, scope, position, kind, SUBSCRIPTIONS)
        return expanded.read_page(
            run, scope, position, kind, SUBSCRIPTIONS, expand=["data.customer"]
        )

    def _queue_repairs(
        self, scope: Scope, cursor: SweepCursor, wrong: Iterable[Subscription]
    ) -> SweepCursor:
        now = self.run.clock.now()
        repairs = [
            Message.repair(scope.account, each.customer_id, each.id, now)
            for each in _one_per_customer(wrong)
        ]
        return replace(
            cursor, last_queued=self.run.queue_repairs(scope, repairs) or cursor.last_queued
        )

    def _comparison(self, scope: Scope) -> Comparison:
        return self._comparisons.setdefault(scope, Comparison(self.run, scope))


def _to_sync(findings: list[Finding]) -> list[Subscription]:
    return _one_per_customer(each.subscription for each in findings if each.verdict != "same")


def _one_per_customer(subscriptions: Iterable[Subscription]) -> list[Subscription]:
    """A sync takes in the whole customer. An ended one stands for it, since that needs a fetch."""
    by_customer: dict[str, Subscription] = {}
    for each in subscriptions:
        if each.customer_id not in by_customer or not each.live:
            by_customer[each.customer_id] = each
    return list(by_customer.values())


def _following(position: SweepPosition, page: SubscriptionPage) -> SweepPosition:
    if not page.data:
        return replace(position, starting_after=page.last_id)
    last = page.data[-1].created
    ceiling = datetime.fromtimestamp(last, UTC)
    tied = tuple(each.id for each in page.data if each.created == last)
    if ceiling == position.ceiling:
        tied += position.listed_at_ceiling
    return replace(position, starting_after=page.last_id, ceiling=ceiling, listed_at_ceiling=tied)
