"""Syncing an invoice, which includes finding its user and any order that it is for."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import replace

from billhook.formats.rows import Commit, InvoiceRow, OrderRow, SubscriptionRow
from billhook.rules import erasures, invoices, orders, owners, purchases, sales, staleness
from billhook.rules.fences import Span
from billhook.rules.owners import Bought
from billhook.rules.sales import CreditNotes
from billhook.rules.staleness import RetryLater
from billhook.stripe import objects, translate
from billhook.sync import bills, users
from billhook.sync.customer import CustomerSubject
from billhook.sync.lookup_keys import invoice_with_keys
from billhook.sync.order import CheckoutSubject, OrderCredit, awaits_invoice
from billhook.sync.owners import find_owner
from billhook.sync.refunds import (
    fetch_before_giving,
    fetch_credit_notes,
    fetch_refunds_and_disputes,
)
from billhook.sync.request import Request
from billhook.sync.sequence import Outcome, Subject


class FetchedInvoice(NamedTuple):
    found: objects.Invoice
    span: Span
    fresh: invoices.Fresh
    unknown_user: RetryLater | None
    """Set if the user is unknown because the invoice's Checkout may not show it yet."""
    credit_notes: CreditNotes | None


@dataclass(frozen=True)
class InvoiceSubject(Subject[InvoiceRow | None, FetchedInvoice]):
    intent_id: str | None = None
    """The payment whose refunds and disputes are read too."""

    def read(self) -> InvoiceRow | None:
        return self.request.stored(InvoiceRow, self.id)

    def is_covered(self, stored: InvoiceRow | None) -> bool:
        context = self.request.context()
        if not (stored and self.request.is_covered_by(stored)):
            return False
        retry = staleness.of_invoice(stored, stored, context)
        return invoices.is_all_announced(stored, context) and not retry

    def fetch(self, stored: InvoiceRow | None) -> FetchedInvoice:
        began_at = self.request.clock.now()
        found = self.request.stripe.invoice(self.id)
        return self.complete(stored, found, Span(began_at, self.request.clock.now()))

    def complete(
        self, stored: InvoiceRow | None, found: objects.Invoice, span: Span
    ) -> FetchedInvoice:
        """Add what takes further reads: the user, lookup keys, refunds and credit notes."""
        request, details = self.request, found.subscription
        row, retry = translate.invoice(found, span.began_at), None
        if details:
            row, retry = _with_subscriber(request, stored, row, found, details)
        elif stored and stored.order_id:
            named = translate.user_named_by(found, found.customer, key=request.policy.user_id_key)
            row = replace(row, user_id=stored.user_id or named, order_id=stored.order_id)
        else:
            row, retry = _with_buyer(request, row, found)
        row, plans = invoices.merged(stored, row), request.policy.plans
        reversals = fetch_refunds_and_disputes(request, self.intent_id)
        if row.line_items and plans.counts_sales:
            row = invoice_with_keys(request, row, found)
        if purchases.is_uncounted(row, plans):
            row = replace(row, is_counted=True)
            reversals = reversals or fetch_before_giving(request, row)
        may_give = row.is_counted or (row.order_id and plans.counts_sales)
        is_about_a_note = request.context().claimed_status("credit_note")
        needs_notes = is_about_a_note or (row.amount_credited and may_give)
        if notes := fetch_credit_notes(request, row.id) if needs_notes else None:
            row = replace(row, credited_apart=notes.amount - notes.amount_refunded)
        fresh = invoices.Fresh(
            row,
            # A test clock's dates say nothing about the invoice's real age.
            span.began_at if found.test_clock else translate.status_since(found),
            request.stripe.subscription_status(details.subscription) if details else None,
            reversals,
        )
        return FetchedInvoice(found, span, fresh, retry, notes)

    def staleness(self, stored: InvoiceRow | None, fetched: FetchedInvoice) -> RetryLater | None:
        context, fresh = self.request.context(), fetched.fresh
        # An import may have stored it without its user, and left announcing it to this event.
        is_announced = stored and invoices.is_all_announced(stored, context)
        retries = (
            staleness.of_invoice(stored, fresh.invoice, context),
            staleness.of_credit(stored, fresh.invoice, fetched.credit_notes, context),
            staleness.of_refunds_and_disputes(stored, fresh.reversals, context),
            None if is_announced or context.is_import else fetched.unknown_user,
        )
        return staleness.longest_retry(retries)

    def decide(self, stored: InvoiceRow | None, fetched: FetchedInvoice) -> list[Commit]:
        return [users.decide_invoice(self.request, stored, fetched.fresh)]

    def pass_on(self, outcome: Outcome[InvoiceRow | None, FetchedInvoice]) -> list[Commit]:
        return users.follow_sale(self.request, outcome.row)

    def related(
        self, outcome: Outcome[InvoiceRow | None, FetchedInvoice]
    ) -> Iterator[Subject[Any, Any]]:
        """Yield the invoice's order and customer, if their rows do not yet follow from it."""
        request, invoice = self.request.without_event(), outcome.row
        if invoice is None:
            return
        if order := request.stored(OrderRow, invoice.order_id):
            if orders.lacks_credit(order, invoice):
                yield OrderCredit(request, order.id, invoice)
            if not order.invoice_id:
                yield CheckoutSubject(request, order.id)
        hiding = users.customer_with_hidden_user(request, invoice)
        for customer_id in [hiding] if hiding else bills.outdated_customers(request, [invoice]):
            yield CustomerSubject(request, customer_id, coverable=False)


def _with_subscriber(
    request: Request,
    stored: InvoiceRow | None,
    row: InvoiceRow,
    found: objects.Invoice,
    details: objects.SubscriptionDetails,
) -> tuple[InvoiceRow, RetryLater | None]:
    """Find the user of a subscription's invoice, which often comes before its subscription."""
    id, subscription = translate.id_of(details.subscription), details.subscription
    known = request.stored(SubscriptionRow, id)
    if known and known.erased:
        # Somebody else may have paid it, before the subscription became the erased user's.
        billed_to = translate.user_named_by(details, key=request.policy.user_id_key)
        erased = request.store.erasures(request.account, filter(None, [billed_to]))
        if billed_to and row.bought_at >= erasures.since(erased.get(billed_to)):
            return replace(row, user_id=billed_to), None
        return row if sales.payer_of(stored) else row.anonymized(), None
    # An incomplete subscription has another event to come.
    is_unpaid = getattr(subscription, "status", None) == "incomplete"
    remembered = known.checkout_user_id if known else None
    if known and getattr(found.customer, "deleted", True):
        # Only the stored row still knows whom a deleted customer's metadata named.
        remembered = remembered or known.user_id
    bought = Bought(
        id,
        row.created_at,
        # Fresh metadata outranks the stored row, which may not show a move yet.
        translate.user_named_by(details, subscription, key=request.policy.user_id_key),
        remembered,
        was_searched=bool(known and known.search_over),
        may_wait=request.can_retry or is_unpaid,
    )
    owner, evidence = find_owner(request, bought, found.customer)
    is_first = found.billing_reason == "subscription_create"
    is_claimed = owner.user_id or evidence.checkout_of(id)
    lacks_checkout = is_first and evidence.searched and not is_claimed
    has_open_checkout = lacks_checkout and found.status == "paid" and evidence.candidates(bought)
    row = replace(row, user_id=owner.user_id)
    if owner.is_awaited or has_open_checkout:
        reason = f"{id} may be from a Checkout that reads as open."
        return row, None if is_unpaid else RetryLater(reason)
    reason = f"No Checkout names {id} yet."
    return row, staleness.if_recent(reason, request.context()) if lacks_checkout else None


def _with_buyer(
    request: Request, row: InvoiceRow, found: objects.Invoice
) -> tuple[InvoiceRow, RetryLater | None]:
    """Find the user of any other invoice, and the one-time Checkout that it may be for."""
    key, stripe = request.policy.user_id_key, request.stripe
    if row.customer_id:
        sessions = list(stripe.sessions_of(row.customer_id))
    else:
        sessions = stripe.sessions_until(found.created)
    own = next((each for each in sessions if translate.id_of(each.invoice) == row.id), None)
    named = translate.user_named_by(found, own, key=key)
    bought = Bought(row.id, row.created_at, named, was_searched=True)
    checkouts = (translate.checkout(each, key) for each in sessions)
    row = replace(row, user_id=find_owner(request, bought, found.customer, checkouts)[0].user_id)
    if own:
        order = request.stored(OrderRow, own.id)
        row = replace(row, order_id=own.id if own.mode == "payment" else None)
        # A bank debit's invoice is made when it settles, which can be after an erasure.
        return row.anonymized() if order and order.erased else row, None
    earliest = found.created - owners.SESSION_LIFETIME.total_seconds()
    waiting = [e for e in sessions if awaits_invoice(e) and earliest <= e.created <= found.created]
    reason = f"{row.id} may be a Checkout's invoice."
    if not waiting or row.status != "paid":
        return row, None
    is_likely = any(each.payment_status == "paid" for each in waiting)
    return row, RetryLater(reason) if is_likely else staleness.if_recent(reason, request.context())
