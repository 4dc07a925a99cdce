"""An invoice, whose it is, and which order it may be for."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import replace

from billhook.errors import StripeForbidden
from billhook.formats.routes import News
from billhook.formats.rows import Commit, InvoiceRow, OrderRow, SubscriptionRow
from billhook.rules import invoices, orders, owners, purchases, sales, staleness
from billhook.rules.fences import Span
from billhook.rules.owners import Bought
from billhook.rules.sales import RefundsAndDisputes
from billhook.rules.staleness import RetryLater
from billhook.stripe import objects, translate
from billhook.sync import bills, users
from billhook.sync.customer import CustomerSubject
from billhook.sync.lookup_keys import sale_with_keys
from billhook.sync.order import CheckoutSubject, OrderCredit, awaits_invoice
from billhook.sync.owners import find_owner
from billhook.sync.refunds import fetch_refunds_and_disputes
from billhook.sync.request import Request
from billhook.sync.sequence import Outcome, Subject

CREDIT_NEWS: tuple[News, ...] = ("credited", "credit_voided")


class FetchedInvoice(NamedTuple):
    found: objects.Invoice
    span: Span
    fresh: invoices.Fresh
    unknown_user: RetryLater | None
    """Set if its Checkout may be yet to show it, so that its user is not known."""
    credit_notes: list[objects.CreditNote] | None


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
        """Add to an invoice from Stripe what it does not say itself."""
        request, details = self.request, found.subscription
        row, retry = translate.invoice(found, span.began_at), None
        if details:
            row, retry = _with_subscriber(request, stored, row, found, details)
        elif stored and stored.order_id:
            row = replace(row, user_id=stored.user_id, order_id=stored.order_id)
        else:
            row, retry = _with_buyer(request, row, found)
        row, reversals = (
            invoices.merged(stored, row),
            fetch_refunds_and_disputes(request, self.intent_id),
        )
        if row.line_items and request.policy.plans.counts_sales:
            row = row if row.has_keys else _with_present_keys(request, row)
            row = sale_with_keys(
                request, row, found.metadata, details.metadata if details else None
            )
        if purchases.is_uncounted(row, request.policy.plans):
            row, reversals = _counted(request, row, reversals)
        may_give = row.is_counted or (row.order_id and request.policy.plans.counts_sales)
        notes, context = None, request.context()
        if (row.amount_credited and may_give) or context.is_about(row.id, *CREDIT_NEWS):
            with suppress(StripeForbidden):
                notes = request.stripe.credit_notes(row.id)
                row = replace(row, credited_apart=_credited_apart(notes))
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
        return (
            staleness.of_invoice(stored, fresh.invoice, context)
            or _stale_credit(self.request, stored, fresh.invoice, fetched.credit_notes)
            or staleness.of_refunds_and_disputes(stored, fresh.reversals, context)
            or (None if stored or context.is_import else fetched.unknown_user)
        )

    def decide(self, stored: InvoiceRow | None, fetched: FetchedInvoice) -> list[Commit]:
        return [users.decide_invoice(self.request, stored, fetched.fresh)]

    def pass_on(self, outcome: Outcome[InvoiceRow | None, FetchedInvoice]) -> list[Commit]:
        return users.follow_sale(self.request, outcome.row)

    def related(
        self, outcome: Outcome[InvoiceRow | None, FetchedInvoice]
    ) -> Iterator[Subject[Any, Any]]:
        """Yield its order if that does not name it yet, and its customer if access has changed."""
        request, invoice = self.request.without_event(), outcome.row
        if invoice is None:
            return
        if order := request.stored(OrderRow, invoice.order_id):
            if orders.lacks_credit(order, invoice):
                yield OrderCredit(request, order.id, invoice)
            if not order.invoice_id:
                yield CheckoutSubject(request, order.id)
        for customer_id in bills.outdated_customers(request, [invoice]):
            yield CustomerSubject(request, customer_id, coverable=False)


def _credited_apart(notes: list[objects.CreditNote]) -> int:
    """Return how much credit notes gave back in other ways than by refunds."""
    issued = (each for each in notes if each.status == "issued")
    return sum(note.amount - sum(e.amount_refunded for e in note.refunds) for note in issued)


def _stale_credit(
    request: Request,
    stored: InvoiceRow | None,
    row: InvoiceRow,
    notes: list[objects.CreditNote] | None,
) -> RetryLater | None:
    """Ask for a retry unless the event's credit note is listed, and the invoice shows them all."""
    context, note_id = request.context(), request.message.object_id
    has_own_note = context.is_about(row.id, *CREDIT_NEWS)
    if notes is None:
        return staleness.of_credit(stored, row, context) if has_own_note else None
    status = next((each.status for each in notes if each.id == note_id), None)
    if has_own_note and status != "void" and not (status and context.is_about(row.id, "credited")):
        return RetryLater(f"{note_id} reads as {status or 'missing'}.")
    listed = sum(each.amount for each in notes if each.status == "issued")
    reason = f"{row.id} reads as credited with {row.amount_credited}, and its notes say {listed}."
    return RetryLater(reason) if listed != row.amount_credited else None


def _with_present_keys(request: Request, row: InvoiceRow) -> InvoiceRow:
    """Read the lookup keys of an invoice's one-time prices, which its lines do not show."""
    prices = [request.prices.read(request.scope, e.price_id or "") for e in row.line_items]
    if row.subscription_id and None in prices:
        prices += (each.price for each in request.stripe.lines_of_signup(row.subscription_id))
    keys = {each.id: each.lookup_key for each in prices if each}
    lines = (replace(e, lookup_key=keys.get(e.price_id or "")) for e in row.line_items)
    return replace(row, line_items=tuple(lines), has_keys=True)


def _counted(
    request: Request, row: InvoiceRow, reversals: RefundsAndDisputes | None
) -> tuple[InvoiceRow, RefundsAndDisputes | None]:
    """Read the refunds and disputes on which an invoice's packs and lifetime access depend."""
    # With a key that may not read refunds, the buyer still gets what they paid for.
    with suppress(StripeForbidden):
        intent_ids = () if reversals else request.stripe.intent_ids_of(row.id)
        read = list(
            filter(None, (reversals, *(fetch_refunds_and_disputes(request, i) for i in intent_ids)))
        )
        refunds = [refund for each in read for refund in each.refunds]
        reversals = RefundsAndDisputes(
            refunds, [dispute for each in read for dispute in each.disputes]
        )
    return replace(row, is_counted=True), reversals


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
        if billed_to and not request.store.erasures(request.account, [billed_to]):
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
    is_unclaimed = (
        is_first and evidence.searched and not (owner.user_id or evidence.checkout_of(id))
    )
    retry = None
    if owner.is_awaited or (
        is_unclaimed and found.status == "paid" and evidence.candidates(bought)
    ):
        retry = (
            None if is_unpaid else RetryLater(f"{id} may be from a Checkout that reads as open.")
        )
    elif is_unclaimed:
        retry = staleness.if_recent(f"No Checkout names {id} yet.", request.context())
    return replace(row, user_id=owner.user_id), retry


def _with_buyer(
    request: Request, row: InvoiceRow, found: objects.Invoice
) -> tuple[InvoiceRow, RetryLater | None]:
    """Find the user of any other invoice, and the one-time Checkout that it may be for."""
    key, stripe = request.policy.user_id_key, request.stripe
    customer_id = row.customer_id
    listed = (
        stripe.sessions_of(customer_id) if customer_id else stripe.sessions_until(found.created)
    )
    sessions = list(listed)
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
