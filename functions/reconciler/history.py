"""Queue the import of earlier orders and invoices, with their refunds and disputes.

An import announces no sale: one that is news is still announced by its own event.
"""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import ClassVar, NamedTuple

from msgspec.structs import replace

from billhook.formats.cursors import HistoryCursor, HistoryPosition, LossesCursor, OrdersCursor
from billhook.formats.messages import HistoryKind, Message
from billhook.formats.rows import OrderRow
from billhook.functions.reconciler.job import Job
from billhook.functions.reconciler.run import Run
from billhook.models import ENDED_STATUSES, Invoice
from billhook.rules.purchases import is_uncounted
from billhook.stripe.api import Scope
from billhook.stripe.objects import Brief, InvoiceLine, InvoiceParent, Page
from billhook.stripe.translate import user_named_by


class Entry(Brief, frozen=True, kw_only=True):
    """The little that is needed of an object in any of the lists."""

    mode: str | None = None
    number: str | None = None
    payment_intent: str | None = None
    lines: Page[InvoiceLine] | None = None
    pre_payment_credit_notes_amount: int = 0
    post_payment_credit_notes_amount: int = 0
    billing_reason: str | None = None
    parent: InvoiceParent | None = None

    @property
    def is_of_live_subscription(self) -> bool:
        """Whether it is the invoice of an expanded subscription that has not ended."""
        details = self.parent.subscription_details if self.parent else None
        status = getattr(details and details.subscription, "status", None)
        return status is not None and status not in ENDED_STATUSES


def _payments(run: Run, scope: Scope, entries: list[Entry]) -> Iterator[str]:
    return (each.payment_intent for each in entries if each.payment_intent)


def _orders(run: Run, scope: Scope, entries: list[Entry]) -> Iterator[str]:
    return _unsettled_orders(run, scope, [each.id for each in entries if each.mode == "payment"])


def _intents(run: Run, scope: Scope, entries: list[Entry]) -> Iterator[str]:
    named = [each.id for each in entries if user_named_by(each, key=run.policy.user_id_key)]
    return _unsettled_orders(run, scope, named)


def _unsettled_orders(run: Run, scope: Scope, ids: list[str]) -> Iterator[str]:
    stored = run.store.get_many(OrderRow, scope.account, ids)
    for id in ids:
        order = stored.get(id)
        # A paid one may have been stored before its price was named a lifetime one.
        is_whole = order and order.status == "paid" and order.amount_paid is not None
        if (
            not (order and is_whole)
            or is_uncounted(order, run.policy.plans)
            or run.former_keys(scope).is_any_missing(order.line_items)
        ):
            yield id


def _invoices(run: Run, scope: Scope, entries: list[Entry]) -> Iterator[str]:
    issued = [each for each in entries if each.status != "draft"]
    stored = run.store.get_many(Invoice, scope.account, (each.id for each in issued))
    for found in issued:
        invoice = stored.get(found.id)
        credited = found.pre_payment_credit_notes_amount + found.post_payment_credit_notes_amount
        # An earlier release stored no credit, nor the other fields of a billing page.
        listed = (found.status, found.number, credited)
        if not invoice or (invoice.status, invoice.number, invoice.amount_credited) != listed:
            yield found.id


def _one_time_invoices(run: Run, scope: Scope, entries: list[Entry]) -> Iterator[str]:
    one_time = [
        each
        for each in entries
        if each.lines and (each.lines.has_more or any(e.is_one_time for e in each.lines.data))
    ]
    return _invoices(run, scope, one_time)


def _lost_payments(run: Run, scope: Scope, entries: list[Entry]) -> Iterator[str]:
    lost = [e for e in entries if (e.status or "").startswith(("lost", "prevented", "appeal_"))]
    return _payments(run, scope, lost)


def _bounced(run: Run, scope: Scope, entries: list[Entry]) -> Iterator[str]:
    first = [each for each in entries if each.billing_reason == "subscription_create"]
    return _of_live_subscriptions(run, scope, first)


def _of_live_subscriptions(run: Run, scope: Scope, entries: list[Entry]) -> Iterator[str]:
    return _invoices(run, scope, [each for each in entries if each.is_of_live_subscription])


class Source(NamedTuple):
    """One of Stripe's lists, and the messages that it gives."""

    path: str
    kind: HistoryKind
    ids: Callable[[Run, Scope, list[Entry]], Iterator[str]]
    status: str | None = None
    expand: list[str] | None = None


WITH_SUBSCRIPTION = ["data.parent.subscription_details.subscription"]
SOURCES = {
    "refunds": Source("/v1/refunds", "payment", _payments),
    "disputes": Source("/v1/disputes", "payment", _payments),
    "sessions": Source("/v1/checkout/sessions", "order", _orders, status="complete"),
    "intents": Source("/v1/payment_intents", "intent", _intents),
    "invoices": Source("/v1/invoices", "invoice", _invoices),
    "one_time_invoices": Source("/v1/invoices", "invoice", _one_time_invoices, status="paid"),
    "lost_disputes": Source("/v1/disputes", "payment", _lost_payments),
    "bounces": Source("/v1/invoices", "invoice", _bounced, "void", WITH_SUBSCRIPTION),
    "write_offs": Source(
        "/v1/invoices", "invoice", _of_live_subscriptions, "uncollectible", WITH_SUBSCRIPTION
    ),
}


class History(Job[HistoryCursor]):
    cursor_type = HistoryCursor
    lists: ClassVar[tuple[str, ...]] = ("refunds", "disputes", "sessions", "intents", "invoices")

    def begin(self, scope: Scope, cursor: HistoryCursor) -> HistoryCursor:
        if self.run.is_still_queued(scope, cursor.last_queued):
            return cursor
        lists = [
            name for name in self.lists if name != "intents" or self.run.policy.payment_intents
        ]
        position = HistoryPosition(lists_left=tuple(lists))
        return replace(cursor, unfinished=position, last_queued=None)

    def step(self, scope: Scope, cursor: HistoryCursor) -> HistoryCursor:
        run, position = self.run, cursor.unfinished
        assert position
        source = SOURCES[position.lists_left[0]]
        page = run.stripe.page(
            Entry,
            source.path,
            scope,
            status=source.status,
            expand=source.expand,
            starting_after=position.starting_after,
        )
        ids = dict.fromkeys(source.ids(run, scope, page.data))
        messages = [Message.history(scope.account, source.kind, id, run.clock.now()) for id in ids]
        run.report.sales_listed += len(page.data)
        if page.has_more:
            position = replace(position, starting_after=page.last_id)
        else:
            position = HistoryPosition(lists_left=position.lists_left[1:])
        return replace(
            cursor,
            unfinished=position if position.lists_left else None,
            last_queued=run.queue_repairs(scope, messages) or cursor.last_queued,
            skipped=run.skip(scope, [each.id for each in page.skipped], cursor.skipped),
        )


class Orders(History):
    """The part of the history that still gives something: who bought a lifetime price or a pack."""

    cursor_type = OrdersCursor
    lists = ("refunds", "disputes", "sessions", "one_time_invoices")

    def is_due(self, cursor: HistoryCursor, as_of: datetime) -> bool:
        """The schedule makes a pass when more of the past has come to count."""
        assert isinstance(cursor, OrdersCursor)
        if self.run.requested:
            return super().is_due(cursor, as_of)
        return not set(self.run.policy.past_sales) <= set(cursor.lifetime_prices or ())

    def begin(self, scope: Scope, cursor: HistoryCursor) -> HistoryCursor:
        begun = super().begin(scope, cursor)
        prices = self.run.policy.past_sales
        return replace(begun, lifetime_prices=prices) if begun.unfinished else begun


class Losses(History):
    """The part of the history that takes access away: bounces, write-offs and lost disputes."""

    cursor_type = LossesCursor
    lists = ("lost_disputes", "bounces", "write_offs")

    def is_due(self, cursor: HistoryCursor, as_of: datetime) -> bool:
        """The schedule makes one pass. After it, events tell of each loss."""
        return super().is_due(cursor, as_of) if self.run.requested else not cursor.finished_at
