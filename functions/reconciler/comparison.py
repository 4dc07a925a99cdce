"""Finding the stored subscriptions of one account that differ from Stripe's list."""

import zlib
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from billhook.errors import StripeUndecodable
from billhook.formats.rows import CustomerRow, SubscriptionRow, UserRow
from billhook.functions.reconciler import drift
from billhook.functions.reconciler.drift import Verdict
from billhook.functions.reconciler.recent_events import RecentEvents
from billhook.functions.reconciler.run import Run
from billhook.models import Subscription
from billhook.rules import subscriptions
from billhook.stripe import objects, translate
from billhook.stripe.api import Scope
from billhook.stripe.reader import StripeReader

FEW = 10
INSPECTED_EVERY_DAYS = 7
ARRIVAL_SECONDS = 3
"""How long an event may take from Stripe to the queue."""
YOUNG = timedelta(minutes=10)


class Listed(NamedTuple):
    """A subscription as Stripe lists it."""

    subscription: Subscription
    metadata_user_id: str | None
    """Its customer's."""


class Finding(NamedTuple):
    subscription: Subscription
    verdict: Verdict
    stored: SubscriptionRow | None

    @property
    def lacks_user(self) -> bool:
        return self.stored is not None and self.stored.user_id is None


class Comparison:
    def __init__(self, run: Run, scope: Scope) -> None:
        self._run = run
        self._scope = scope
        self._stripe = StripeReader(run.stripe, scope)
        self._recent_events = RecentEvents(run, scope)

    def with_items(
        self, page: objects.Listing[objects.Subscription]
    ) -> objects.Listing[objects.Subscription]:
        """Complete each subscription's items, and skip one whose items cannot be decoded."""
        whole, skipped = [], list(page.skipped)
        for each in page.data:
            try:
                whole.append(self._stripe.with_items(each))
            except StripeUndecodable as error:
                skipped.append(objects.Skipped(each.id, str(error)))
        return page._replace(data=whole, skipped=skipped)

    def compare(self, page: list[objects.Subscription], fetched_at: datetime) -> list[Finding]:
        """Compare a page with one row a subscription, and inspect those that call for it."""
        run = self._run
        listed = [self._translate(each, fetched_at) for each in page]
        ids = (each.id for each in page)
        rows = run.store.get_many(SubscriptionRow, self._scope.account, ids, consistent=False)
        findings = {each.subscription.id: self._judge(each, rows) for each in listed}
        self._let_events_arrive(sum(map(self._is_drift, findings.values())))
        same = [each for each in listed if findings[each.subscription.id].verdict == "same"]
        if len(listed) <= FEW:
            same = []  # So few are all inspected.
        due = [each for each in same if self._is_due_for_inspection(rows[each.subscription.id])]
        cleared = {each.subscription.id for each in same} - self._with_odd_holders(due, rows)
        doubtful = [e for e in listed if e.subscription.id not in cleared]
        findings |= {each.subscription.id: each for each in self._inspect(doubtful, fetched_at)}
        return list(findings.values())

    def ended_unseen(
        self, listed: Collection[str], oldest: datetime, newest: datetime, began_at: datetime
    ) -> list[Finding]:
        """Find the stored live subscriptions of a span of creation times that Stripe left out."""
        store, account = self._run.store, self._scope.account
        ids = store.live_subscription_ids(account, oldest, newest)
        absent = [id for id in ids if id not in listed]
        self._let_events_arrive(len(absent))
        rows = store.get_many(SubscriptionRow, account, absent).values()
        # One that was synced during this pass is at least as fresh as the list.
        return [Finding(e, "drifted", e) for e in rows if e.live and e.synced_at <= began_at]

    def count(self, findings: list[Finding]) -> None:
        """Add the differences to the report, except those that a queued event may explain."""
        report = self._run.report
        wrong = [each for each in findings if each.verdict != "same"]
        explained = self._explained([e for e in wrong if self._is_drift(e) or self._is_young(e)])
        for each in wrong:
            if each.subscription.id in explained:
                continue
            if self._is_drift(each):
                report.drift += 1
            elif each.verdict == "missing" or each.lacks_user:
                report.to_import += 1

    def _translate(self, found: objects.Subscription, fetched_at: datetime) -> Listed:
        key = self._run.policy.user_id_key
        return Listed(
            translate.subscription(found, key, fetched_at),
            translate.user_named_by(found.customer, key=key),
        )

    def _judge(self, listed: Listed, rows: dict[str, SubscriptionRow]) -> Finding:
        found, metadata_user_id = listed
        stored = rows.get(found.id)
        verdict = drift.compare(stored, found, metadata_user_id, self._run.clock.now())
        former_keys = self._run.former_keys(self._scope)
        if (
            stored
            and stored.live
            and verdict == "same"
            and former_keys.is_any_missing(stored.items)
        ):
            verdict = "outdated"
        return Finding(found, verdict, stored)

    def _is_due_for_inspection(self, row: SubscriptionRow) -> bool:
        """All of a subscription's rows are written at once, so only damage sets them apart.

        A deferred notice is the exception, since it depends on its user's other purchases.
        """
        turn = zlib.crc32(row.customer_id.encode()) + self._run.clock.now().toordinal()
        return self._run.requested or row.story.ending_deferred or turn % INSPECTED_EVERY_DAYS == 0

    def _with_odd_holders(self, listed: list[Listed], rows: dict[str, SubscriptionRow]) -> set[str]:
        """Return the ids of those whose customer's or user's row looks wrong in a cheap read."""
        store, account = self._run.store, self._scope.account
        stored = [rows[each.subscription.id] for each in listed]
        user_ids = filter(None, (each.user_id for each in stored))
        users = store.get_many(UserRow, account, user_ids, consistent=False)
        customer_ids = (each.customer_id for each in stored)
        customers = store.get_many(CustomerRow, account, customer_ids, consistent=False)
        return {
            row.id
            for each, row in zip(listed, stored, strict=True)
            if self._judge_holders(
                each, row, customers.get(row.customer_id), users.get(row.user_id or "")
            )
        }

    def _inspect(self, listed: list[Listed], fetched_at: datetime) -> Iterator[Finding]:
        """Judge by consistent reads of the subscription's, its customer's and its user's rows."""
        store, account = self._run.store, self._scope.account
        rows = store.get_many(SubscriptionRow, account, (e.subscription.id for e in listed))
        users = store.get_many(UserRow, account, filter(None, (e.user_id for e in rows.values())))
        # Last, so that a sync which fell between these reads shows in its `synced_at`.
        customers = store.get_many(
            CustomerRow, account, (each.subscription.customer_id for each in listed)
        )
        for each in listed:
            finding = self._judge(each, rows)
            customer = customers.get(each.subscription.customer_id)
            if customer and customer.synced_at and customer.synced_at > fetched_at:
                finding = finding._replace(verdict="same")
            elif finding.stored and finding.verdict != "drifted":
                user = users.get(finding.stored.user_id or "")
                verdict = self._judge_holders(each, finding.stored, customer, user)
                finding = finding._replace(verdict=verdict or finding.verdict)
            yield finding

    def _judge_holders(
        self,
        listed: Listed,
        stored: SubscriptionRow,
        customer: CustomerRow | None,
        user: UserRow | None,
    ) -> Verdict | None:
        holders = [customer, user] if stored.user_id else [customer]
        if not (customer and all(drift.is_listed(row, stored) for row in holders)):
            return "drifted"
        if customer.metadata_user_id != listed.metadata_user_id:
            return "outdated"
        if user and subscriptions.is_ending_due(stored, user, self._run.policy.plans):
            return "outdated"
        # Stripe sends no event when a product gains or loses a feature.
        if self._run.policy.entitlements and customer.features != self._stripe.features(
            customer.id
        ):
            return "outdated"
        return None

    def _is_drift(self, finding: Finding) -> bool:
        is_new = finding.subscription.created_at >= self._run.policy.announce_from
        return finding.verdict == "drifted" or (finding.verdict == "missing" and is_new)

    def _is_young(self, finding: Finding) -> bool:
        """A sign-up's events can be queued before `announce_from` too."""
        return finding.subscription.created_at > self._run.clock.now() - YOUNG

    def _let_events_arrive(self, differences: int) -> None:
        """Pause before a few differences ring the alarm: they may be a moment old."""
        if 0 < differences <= FEW and not self._run.report.drift:
            self._run.clock.sleep(ARRIVAL_SECONDS)

    def _explained(self, findings: list[Finding]) -> set[str]:
        """Return the ids of the subscriptions whose event is, or has just been, on the queue."""
        if not findings:
            return set()
        run = self._run
        busy = run.queue.depth().total or run.bulk_queue.depth().total > run.report.repairs_queued
        if busy:
            self._recent_events.update()
        ids = (each.subscription.id for each in findings)
        rows = run.store.get_many(SubscriptionRow, self._scope.account, ids)
        return {
            found.id
            for found, _, stored in findings
            if rows.get(found.id) != stored or (busy and self._recent_events.may_concern(found))
        }
