"""An invoice, whose it is, and which order it may be for."""

from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from billhook.errors import StripeForbidden
from billhook.formats.rows import Commit, InvoiceRow, OrderRow, SubscriptionRow
from billhook.rules import invoices, owners, purchases, sales, staleness
from billhook.rules.fences import Span
from billhook.rules.owners import Bought
from billhook.rules.sales import AfterSale
from billhook.rules.staleness import Doubt
from billhook.stripe import objects, translate
from billhook.sync import bills, users
from billhook.sync.after_sale import fetch_after_sale
from billhook.sync.attempt import Attempt
from billhook.sync.copies import apply_copy
from billhook.sync.customer import Copy, CustomerSubject, sync_customer
from billhook.sync.lookup_keys import sale_with_keys
from billhook.sync.order import CheckoutSubject, awaits_invoice, sync_checkout
from billhook.sync.owners import find_owner
from billhook.sync.sequence import Subject, sync


class Fetched(NamedTuple):
    fresh: invoices.Fresh
    doubt: Doubt | None
    """That its Checkout may be yet to show it, so that its user is not known."""
    copy: Copy | None


def sync_invoice(attempt: Attempt, id: str, *, intent_id: str | None = None) -> None:
    """Sync an invoice. With `intent_id`, the refunds and disputes of that payment are read too."""
    invoice, fetched = sync(InvoiceSubject(attempt, id, intent_id))
    users.follow_sale(attempt, invoice)
    if fetched and fetched.copy and attempt.message.is_from_stripe:
        # The same read covers the renewal's other event, if that is still to be processed.
        apply_copy(attempt, fetched.copy, may_be_first=False)
    for customer_id in bills.outdated_customers(attempt, [invoice] if invoice else []):
        sync_customer(CustomerSubject(attempt.aside(), customer_id, coverable=False))


class InvoiceSubject(Subject[InvoiceRow | None, Fetched]):
    def __init__(self, attempt: Attempt, id: str, intent_id: str | None = None) -> None:
        super().__init__(attempt, id)
        self._intent_id = intent_id

    def read(self) -> InvoiceRow | None:
        return self.attempt.stored(InvoiceRow, self.id)

    def is_covered(self, stored: InvoiceRow | None) -> bool:
        context = self.attempt.context()
        if not (stored and self.attempt.is_covered_by(stored)):
            return False
        doubt = staleness.of_invoice(stored, stored, context)
        return invoices.is_all_announced(stored, context) and not doubt

    def fetch(self, stored: InvoiceRow | None) -> Fetched:
        began_at = self.attempt.clock.now()
        found = self.attempt.stripe.invoice(self.id)
        return self.complete(stored, found, Span(began_at, self.attempt.clock.now()))

    def complete(self, stored: InvoiceRow | None, found: objects.Invoice, span: Span) -> Fetched:
        """Add to an invoice from Stripe what it does not say itself."""
        attempt, details, customer = self.attempt, found.subscription, found.customer
        row, doubt = translate.invoice(found, span.began_at), None
        if details:
            row, doubt = _with_subscriber(attempt, stored, row, found, details)
        elif stored and stored.order_id:
            row = replace(row, user_id=stored.user_id, order_id=stored.order_id)
        else:
            row, doubt = _with_buyer(attempt, row, found)
        row, after_sale = invoices.merged(stored, row), fetch_after_sale(attempt, self._intent_id)
        if row.line_items and attempt.policy.plans.counts_sales:
            row = row if row.has_keys else _with_present_keys(attempt, row)
            row = sale_with_keys(
                attempt, row, found.metadata, details.metadata if details else None
            )
        if purchases.is_uncounted(row, attempt.policy.plans):
            row, after_sale = _counted(attempt, row, after_sale)
        fresh = invoices.Fresh(
            row,
            # A test clock's dates say nothing about the invoice's real age.
            span.began_at if found.test_clock else translate.status_since(found),
            attempt.stripe.subscription_status(details.subscription) if details else None,
            after_sale,
        )
        copy = Copy(customer, span) if details and isinstance(customer, objects.Customer) else None
        return Fetched(fresh, doubt, copy)

    def doubt(self, stored: InvoiceRow | None, fetched: Fetched) -> Doubt | None:
        context, fresh = self.attempt.context(), fetched.fresh
        return (
            staleness.of_invoice(stored, fresh.invoice, context)
            or staleness.of_after_sale(stored, fresh.after_sale, context)
            or (None if stored or context.is_import else fetched.doubt)
        )

    def decide(self, stored: InvoiceRow | None, fetched: Fetched) -> list[Commit]:
        return [users.decide_invoice(self.attempt, stored, fetched.fresh)]


def _with_present_keys(attempt: Attempt, row: InvoiceRow) -> InvoiceRow:
    """Read the lookup keys of an invoice's one-time prices, which its lines do not show."""
    prices = [attempt.prices.read(attempt.scope, e.price_id or "") for e in row.line_items]
    if row.subscription_id and None in prices:
        prices += (each.price for each in attempt.stripe.lines_of_signup(row.subscription_id))
    keys = {each.id: each.lookup_key for each in prices if each}
    lines = (replace(e, lookup_key=keys.get(e.price_id or "")) for e in row.line_items)
    return replace(row, line_items=tuple(lines), has_keys=True)


def _counted(
    attempt: Attempt, row: InvoiceRow, after_sale: AfterSale | None
) -> tuple[InvoiceRow, AfterSale | None]:
    """Read the refunds and disputes on which an invoice's packs and lifetime access depend."""
    # With a key that may not read refunds, the buyer still gets what they paid for.
    with suppress(StripeForbidden):
        intent_ids = () if after_sale else attempt.stripe.intent_ids_of(row.id)
        read = list(filter(None, (after_sale, *(fetch_after_sale(attempt, i) for i in intent_ids))))
        refunds = [refund for each in read for refund in each.refunds]
        after_sale = AfterSale(refunds, [dispute for each in read for dispute in each.disputes])
    return replace(row, is_counted=True), after_sale


def _with_subscriber(
    attempt: Attempt,
    stored: InvoiceRow | None,
    row: InvoiceRow,
    found: objects.Invoice,
    details: objects.SubscriptionDetails,
) -> tuple[InvoiceRow, Doubt | None]:
    """Find the user of a subscription's invoice, which often comes before its subscription."""
    id, subscription = translate.id_of(details.subscription), details.subscription
    known = attempt.stored(SubscriptionRow, id)
    if known and known.erased:
        # Somebody else may have paid it, before the subscription became the erased user's.
        return row if sales.payer_of(stored) else row.anonymized(), None
    # One that is not paid for has another event to come.
    is_unpaid = getattr(subscription, "status", None) == "incomplete"
    bought = Bought(
        id,
        row.created_at,
        # Fresh metadata outranks the stored row, which may not show a move yet.
        translate.user_named_by(details, subscription, key=attempt.policy.user_id_key),
        (known.checkout_user_id or known.user_id) if known else None,
        was_searched=bool(known and known.search_over),
        may_wait=attempt.can_retry or is_unpaid,
    )
    owner, evidence = find_owner(attempt, bought, found.customer)
    is_first = found.billing_reason == "subscription_create"
    is_unclaimed = (
        is_first and evidence.searched and not (owner.user_id or evidence.checkout_of(id))
    )
    doubt = None
    if owner.is_awaited or (
        is_unclaimed and found.status == "paid" and evidence.candidates(bought)
    ):
        doubt = None if is_unpaid else Doubt(f"{id} may be from a Checkout that reads as open.")
    elif is_unclaimed:
        doubt = staleness.if_recent(f"No Checkout names {id} yet.", attempt.context())
    return replace(row, user_id=owner.user_id), doubt


def _with_buyer(
    attempt: Attempt, row: InvoiceRow, found: objects.Invoice
) -> tuple[InvoiceRow, Doubt | None]:
    """Find the user of any other invoice, and the one-time Checkout that it may be for."""
    key, stripe = attempt.policy.user_id_key, attempt.stripe
    customer_id = row.customer_id
    listed = (
        stripe.sessions_of(customer_id) if customer_id else stripe.sessions_until(found.created)
    )
    sessions = list(listed)
    own = next((each for each in sessions if translate.id_of(each.invoice) == row.id), None)
    named = translate.user_named_by(found, own, key=key)
    bought = Bought(row.id, row.created_at, named, was_searched=True)
    checkouts = (translate.checkout(each, key) for each in sessions)
    row = replace(row, user_id=find_owner(attempt, bought, found.customer, checkouts)[0].user_id)
    if own:
        order = attempt.stored(OrderRow, own.id)
        if order and not order.invoice_id:
            sync_checkout(CheckoutSubject(attempt.aside(), order.id))
        row = replace(row, order_id=own.id if own.mode == "payment" else None)
        # A bank debit's invoice is made when it settles, which can be after an erasure.
        return row.anonymized() if order and order.erased else row, None
    earliest = found.created - owners.SESSION_LIFETIME.total_seconds()
    waiting = [e for e in sessions if awaits_invoice(e) and earliest <= e.created <= found.created]
    reason = f"{row.id} may be a Checkout's invoice."
    if not waiting or row.status != "paid":
        return row, None
    is_likely = any(each.payment_status == "paid" for each in waiting)
    return row, Doubt(reason) if is_likely else staleness.if_recent(reason, attempt.context())
