"""Syncing a backlog of renewals from the invoice list, a hundred for one read.

A renewal that needed a read of its own shows where the backlog is: its neighbours in the list are
queued too. This is only a short cut: each event still does whatever a page left undone.
"""

from contextlib import suppress
from datetime import datetime, timedelta

from billhook.bulk.copies import Copy, apply_copy
from billhook.bulk.windows import WINDOW_SECONDS, take_window
from billhook.errors import BillhookError, StripeFailure, StripeRateLimited, StripeUnavailable
from billhook.formats.claims import RENEWAL_REASON
from billhook.formats.messages import Message
from billhook.formats.rows import InvoiceRow
from billhook.rules.fences import Span
from billhook.store.renewals import InvoiceWindow
from billhook.stripe import api, objects, translate
from billhook.sync.invoice import FetchedInvoice, InvoiceSubject
from billhook.sync.request import Request
from billhook.sync.sequence import Outcome, commit
from billhook.sync.wiring import Parts

COLLECTED_LATER = timedelta(minutes=5)
"""Stripe collects a renewal about an hour late. By then only the paid invoices are of use."""
WORTH_A_PAGE = 3
SINGLES_AFTER_A_POOR_PAGE = 10


class ReadAhead:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._renewals = parts.store.renewals
        self._page_size = api.PAGE_SIZE
        # Features take a read for each customer, and a page must fit the function's time.
        self._largest_page = 40 if parts.policy.entitlements else api.PAGE_SIZE
        self._singles_due = 0

    def around(self, message: Message, deadline: datetime) -> int | None:
        """Sync a page of the renewals near a processed one. Return how many, if a page was read."""
        if self._singles_due:
            self._singles_due -= 1
            return None
        clock, created = self._parts.clock, self._invoice_created(message)
        window = created and take_window(self._renewals, clock, message, created, deadline)
        if not (created and window):
            return None
        request = Request.of(self._parts, Message.read_ahead(message, clock.now()))
        is_late = message.received_at.timestamp() - created > COLLECTED_LATER.total_seconds()
        only_paid = is_late and message.says("invoice", "paid")
        try:
            invoices, span = self._read_page(request, window, only_paid=only_paid)
            synced = _sync_page(request, invoices, span, deadline)
        finally:
            self._renewals.leave_window(message.account, window)
        # Only the first page shows that pages do not pay. A later one may just be the crowd's end.
        if window.start <= created and not window.last_id and synced < WORTH_A_PAGE:
            self._singles_due = SINGLES_AFTER_A_POOR_PAGE
        return synced

    def _invoice_created(self, message: Message) -> int | None:
        """Return about when the renewal's invoice was made, if a page could have served it."""
        if message.says("invoice", "paid") and message.object_id:
            row = self._parts.store.get(InvoiceRow, message.account, message.object_id)
            is_renewal = row and row.billing_reason == RENEWAL_REASON
            return int(row.created_at.timestamp()) if row and is_renewal else None
        if not message.says("subscription", "updated"):
            return None
        return message.claim.renewed_at if message.claim else int(message.received_at.timestamp())

    def _read_page(
        self, request: Request, window: InvoiceWindow, *, only_paid: bool
    ) -> tuple[list[objects.Invoice], Span]:
        account, began_at = request.message.account, request.clock.now()
        try:
            page = request.stripe.invoices_created(
                range(window.start, window.start + WINDOW_SECONDS),
                starting_after=window.last_id,
                limit=min(self._page_size, self._largest_page),
                only_paid=only_paid,
                with_payments=request.policy.payment_intents,
            )
        except StripeFailure as error:
            may_pass = isinstance(error, StripeRateLimited | StripeUnavailable)
            if may_pass and self._page_size > api.SMALLEST_PAGE:
                self._page_size = api.smaller_page(self._page_size)
            else:
                self._singles_due = SINGLES_AFTER_A_POOR_PAGE
            if may_pass:
                self._renewals.offer_page(account, window, window.last_id)
            raise
        span = Span(began_at, request.clock.now())
        self._page_size = api.larger_page(self._page_size)
        if page.has_more and page.last_id:
            self._renewals.offer_page(account, window, page.last_id)
        return page.data, span


def _sync_page(
    request: Request, invoices: list[objects.Invoice], span: Span, deadline: datetime
) -> int:
    renewals = [each for each in invoices if each.billing_reason == RENEWAL_REASON]
    stored = request.store.get_many(InvoiceRow, request.message.account, (e.id for e in renewals))
    synced = 0
    # Oldest first, as their events are queued.
    for invoice in reversed(renewals):
        if invoice.id not in stored and request.clock.now() < deadline:
            with suppress(BillhookError):
                synced += _sync_renewal(request, invoice, span)
    return synced


def _sync_renewal(request: Request, invoice: objects.Invoice, span: Span) -> bool:
    """Store an invoice's customer, and the invoice if it is paid. Return if either was new."""
    if not isinstance(invoice.customer, objects.Customer):
        return False
    verdict = apply_copy(request, Copy(invoice.customer, span))
    if verdict == "needs_user" or invoice.status != "paid" or invoice.lines.has_more:
        return verdict == "applied"
    subject = InvoiceSubject(request, invoice.id)
    fetched = subject.complete(None, invoice, span)
    request.retry_if(subject.staleness(None, fetched))
    # The commit can only create the invoice's row, so it overwrites no newer state.
    fetch = Outcome[InvoiceRow | None, FetchedInvoice](None, None, fetched)
    if commit(subject, fetch, confirmed=frozenset()).unconfirmed:
        return False
    if intent_id := translate.own_intent_id(invoice):
        request.store.renewals.note_payment(request.message.account, intent_id, span.ended_at)
    return True
