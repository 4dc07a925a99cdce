"""Go over the stored rows, and have those synced again that the present rules would not write.

It scans the whole table, so it runs only for a reason: a new release, settings or catalog, an
erasure, or a command.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from msgspec.structs import replace

from billhook.errors import UnknownFormat
from billhook.formats.cursors import ReviewCursor, ScanPosition, SettingsCursor
from billhook.formats.messages import Message
from billhook.formats.rows import (
    LONG_AGO,
    OWNED_KINDS,
    Commit,
    CustomerRow,
    InvoiceRow,
    OrderRow,
    OwnedRow,
    PaymentRow,
    SaleRow,
    SubscriptionRow,
    UserRow,
)
from billhook.functions.reconciler.job import LONGEST_SYNC, Job
from billhook.functions.reconciler.ownerless import assign_users
from billhook.rules import access, erasures
from billhook.rules.erasures import Erasures
from billhook.store.table import decode
from billhook.stripe.api import Scope
from billhook.sync import bills, users
from billhook.sync.order import credited_invoice
from billhook.sync.packs import recount_packs
from billhook.sync.request import Request

SCANNED_ROWS = 500

Reviewed = OwnedRow | CustomerRow | UserRow
KINDS: dict[str, type[Reviewed]] = {**OWNED_KINDS, "customer": CustomerRow, "user": UserRow}


class Review(Job[ReviewCursor]):
    cursor_type = ReviewCursor
    per_account = False

    def is_due(self, cursor: ReviewCursor, as_of: datetime) -> bool:
        if cursor.settings != self.run.policy.row_settings:
            return True
        began_at = cursor.started_at or LONG_AGO
        if began_at >= as_of:
            return False
        # A sync that was under way at a deploy or an erasure can write after the review has passed.
        follows_deploy = cursor.again_at is not None and began_at < cursor.again_at <= as_of
        follows_erasure = bool(self.run.store.erasures_since(began_at - LONGEST_SYNC))
        is_prompted = self.run.requested or follows_deploy or follows_erasure
        return is_prompted or self._had_other_settings(cursor)

    def _had_other_settings(self, cursor: ReviewCursor) -> bool:
        """Return whether other settings have been in use since the last pass began."""
        changed_at = self.run.cursors.get(SettingsCursor).started_at
        return changed_at is not None and cursor.began_before(changed_at)

    def begin(self, scope: Scope, cursor: ReviewCursor) -> ReviewCursor:
        run, settings = self.run, self.run.policy.row_settings
        is_same = cursor.settings == settings and not self._had_other_settings(cursor)
        if is_same and not run.requested and run.should_defer():
            return cursor
        # A row is dated by the start of its fetch.
        since = cursor.started_at - LONGEST_SYNC if cursor.started_at and is_same else None
        again_at = cursor.again_at if is_same else run.clock.now() + LONGEST_SYNC
        position = ScanPosition(settings=settings, since=since)
        return replace(cursor, unfinished=position, again_at=again_at)

    def step(self, scope: Scope, cursor: ReviewCursor) -> ReviewCursor:
        position, table = cursor.unfinished, self.run.store.state
        assert position
        start: dict[str, Any] = (
            {"ExclusiveStartKey": position.last_key} if position.last_key else {}
        )
        page: Any = table.client.scan(TableName=table.name, Limit=SCANNED_ROWS, **start)
        for account, rows in self._decoded(page["Items"]).items():
            due = [each for each in rows if self._is_unreviewed(each, position.since)]
            self._review(account, due)
            if not position.since:
                self._list_pending(account, rows)
        scanned = position.scanned + len(page["Items"])
        if last_key := page.get("LastEvaluatedKey"):
            return replace(cursor, unfinished=replace(position, last_key=last_key, scanned=scanned))
        return replace(cursor, unfinished=None, settings=position.settings, scanned=scanned)

    def _decoded(self, items: list[dict[str, Any]]) -> dict[str | None, list[Any]]:
        """Group a page's rows by account, and store those of an old shape in today's."""
        by_account = defaultdict(list)
        for item in items:
            # A row that cannot be opened is reported by whatever needs it.
            with suppress(UnknownFormat):
                if kind := KINDS.get(item.get("kind", {}).get("S")):
                    account, row = item["account"].get("S"), decode(item, kind)
                    self.run.store.migrate(account, row, item)
                    by_account[account].append(row)
        return by_account

    def _list_pending(self, account: str | None, rows: list[Reviewed]) -> None:
        """Add to the list of pending orders those that an older release stored without it."""
        for row in rows:
            if isinstance(row, OrderRow) and row.status == "pending" and row.payment_intent_id:
                payment = PaymentRow(id=row.payment_intent_id, order_id=row.id)
                self.run.store.pending.add(account, payment)

    def _is_unreviewed(self, row: Reviewed, since: datetime | None) -> bool:
        if isinstance(row, UserRow):
            return row.settings != self.run.policy.access_settings
        return not (since and row.synced_at) or row.synced_at >= since

    def _review(self, account: str | None, rows: list[Reviewed]) -> None:
        run, store, request = self.run, self.run.store, self.run.request(Scope(account))
        erased = store.erasures(account, (id for row in rows for id in _users_named(row)))
        sales = [e for e in rows if isinstance(e, SaleRow)]
        messages = assign_users(run, account, sales)
        for id in bills.add_stored(request, [e for e in rows if isinstance(e, InvoiceRow)]):
            messages.append(Message.review(account, "customer", id, run.clock.now()))
        for sale in sales if run.policy.catalog.packs else ():
            if sale.is_counted and recount_packs(request, sale):
                request.retrying(partial(_store_packs, request, sale))
        scope = run.scope_of(account) if rows else None
        for row in rows:
            if isinstance(row, OrderRow) and credited_invoice(request, row):
                messages.append(self._sync_sale(account, row.id))
            elif isinstance(row, UserRow):
                # A revoke is left to the sync of the withdrawn deal, if Stripe can still be read.
                refresh = partial(users.refresh, request, row.id, may_revoke=scope is None)
                if not request.retrying(refresh):
                    messages += (self._sync_sale(account, e.order_id) for e in row.purchases[:1])
            elif isinstance(row, CustomerRow) and access.with_plans(row, run.policy.plans) != row:
                request.retrying(partial(_store_plans, request, row.id))
        if scope:
            messages += (each for row in rows for each in self._repairs(scope, row, erased))
            run.queue_repairs(scope, [*{(e.type, e.object_id): e for e in messages}.values()])

    def _repairs(self, scope: Scope, row: Reviewed, erased: Erasures) -> Iterator[Message]:
        """Yield the sync that a row needs, if only a read of Stripe can put it right."""
        account, policy, now = scope.account, self.run.policy, self.run.clock.now()
        if isinstance(row, UserRow):
            return
        if isinstance(row, CustomerRow):
            is_wrong = row.features is None if policy.entitlements else bool(row.features)
            if is_wrong or (not row.erased and erased.keys() & _users_named(row)):
                yield Message.review(account, "customer", row.id, now)
            return
        names_erased = not row.erased and erasures.filtered(row, None, erased).erased  # type: ignore[type-var]
        former_keys = self.run.former_keys(scope)
        if isinstance(row, SubscriptionRow):
            if names_erased:
                yield Message.review(account, "customer", row.customer_id, now)
            elif row.live and former_keys.is_any_missing(row.items):
                yield Message.repair(account, row.customer_id, row.id, now)
        elif names_erased or former_keys.needs_sync(row):
            yield self._sync_sale(account, row.id)

    def _sync_sale(self, account: str | None, id: str) -> Message:
        """Return the message that has an invoice, a Checkout's order or an intent's read again."""
        now = self.run.clock.now()
        if id.startswith("pi_"):
            return Message.review(account, "payment", id, now)
        return Message.history(account, "order" if id.startswith("cs_") else "invoice", id, now)


def _store_packs(request: Request, scanned: SaleRow) -> None:
    sale = request.stored(type(scanned), scanned.id)
    if sale and (rows := recount_packs(request, sale)):
        # The sale is written too, since its version shows that no refund has come between.
        request.commit(Commit(replace(sale, version=sale.version + 1), packs=rows))


def _store_plans(request: Request, customer_id: str) -> None:
    stored = request.stored(CustomerRow, customer_id)
    if stored and (row := access.with_plans(stored, request.policy.plans)) != stored:
        request.commit(Commit(replace(row, version=row.version + 1)))


def _users_named(row: Reviewed) -> set[str]:
    if isinstance(row, UserRow):
        return set()
    if isinstance(row, CustomerRow):
        return set(filter(None, (row.metadata_user_id, row.link.user_id if row.link else None)))
    return set(filter(None, [row.user_id]))
