"""Whole objects from one Stripe account: every page, and nothing assumed."""

from collections.abc import Iterator
from typing import Any, TypeVar

from msgspec.structs import replace

from billhook.errors import StripeForbidden, StripeNotFound, StripeRequestInvalid, StripeUndecodable
from billhook.formats.routes import COLLECTIONS, ObjectKind
from billhook.stripe.api import Scope, StripeApi, path_of
from billhook.stripe.objects import (
    Brief,
    CreditNote,
    Customer,
    Dispute,
    Entitlement,
    Invoice,
    InvoiceLine,
    InvoicePayment,
    LineItem,
    Listing,
    Object,
    OfPayment,
    Page,
    PaymentIntent,
    Recent,
    Refund,
    Session,
    Skipped,
    Subscription,
    SubscriptionItem,
    UpcomingEvent,
)
from billhook.stripe.translate import id_of

SUBSCRIPTIONS = COLLECTIONS["subscription"]
CUSTOMERS = COLLECTIONS["customer"]
SESSIONS = COLLECTIONS["session"]
INVOICES = COLLECTIONS["invoice"]
PAYMENT_INTENTS = COLLECTIONS["intent"]
CHARGES = COLLECTIONS["charge"]
REFUNDS = COLLECTIONS["refund"]
DISPUTES = COLLECTIONS["dispute"]
INVOICE_PAYMENTS = "/v1/invoice_payments"
ENTITLEMENTS = "/v1/entitlements/active_entitlements"

CUSTOMER_COPY = ("customer", "customer.subscriptions")
SESSION_EXPANSIONS = (*CUSTOMER_COPY, "line_items", "payment_intent", "subscription", "invoice")
INVOICE_EXPANSIONS = (*CUSTOMER_COPY, "parent.subscription_details.subscription")

Listed = TypeVar("Listed", bound=Object)


def in_list(expansions: tuple[str, ...]) -> list[str]:
    """Return the expansions of one object as a list endpoint takes them."""
    return [f"data.{each}" for each in expansions]


class StripeReader:
    def __init__(self, api: StripeApi, scope: Scope) -> None:
        self._api = api
        self._scope = scope
        self.skipped: list[Skipped] = []
        """The objects in lists that could not be decoded, and were passed over."""

    def retrieve(self, shape: type[Listed], kind: ObjectKind, id: str) -> Listed:
        """Return one object, decoded as `shape`."""
        return self._get(shape, COLLECTIONS[kind], id)

    def customer(self, reference: str | Customer) -> Customer:
        if isinstance(reference, Customer):
            return reference
        return self._get(Customer, CUSTOMERS, reference)

    def customer_copy(self, customer_id: str) -> Customer:
        return self._get(Customer, CUSTOMERS, customer_id, expand=["subscriptions"])

    def subscription(self, subscription_id: str) -> Subscription:
        return self._get(Subscription, SUBSCRIPTIONS, subscription_id, expand=["customer"])

    def subscription_status(self, reference: str | Brief) -> str | None:
        if isinstance(reference, str):
            reference = self._get(Brief, SUBSCRIPTIONS, reference)
        return reference.status

    def first_subscriptions(self, customer_id: str) -> Listing[Subscription]:
        """Return the page of a customer's newest subscriptions, ended ones too, with itself."""
        return next(self.subscription_pages(customer_id, status="all", expand=["data.customer"]))

    def subscription_pages(
        self, customer_id: str, **params: Any
    ) -> Iterator[Listing[Subscription]]:
        """Yield a customer's subscriptions: by default, those that are not canceled."""
        return self._pages(Subscription, SUBSCRIPTIONS, customer=customer_id, **params)

    def with_items(self, subscription: Subscription) -> Subscription:
        """Return the subscription with all its items, of which it may embed only some."""
        if not subscription.items.has_more:
            return subscription
        path = "/v1/subscription_items"
        return replace(
            subscription, items=self._whole(SubscriptionItem, path, subscription=subscription.id)
        )

    def newest(self, kind: ObjectKind, **params: Any) -> Listing[Recent]:
        """Return the first page of one of the account's lists. Unexpanded, it is quick."""
        return self._api.page(Recent, COLLECTIONS[kind], self._scope, **params)

    def features(self, customer_id: str) -> tuple[str, ...]:
        """Return the lookup keys of a customer's active entitlements."""
        entitlements = self._each(Entitlement, ENTITLEMENTS, customer=customer_id)
        return tuple(sorted({each.lookup_key for each in entitlements}))

    def session(self, session_id: str) -> Session:
        session = self._get(Session, SESSIONS, session_id, expand=list(SESSION_EXPANSIONS))
        lines = session.line_items
        if session.mode == "payment" and (lines is None or lines.has_more):
            path = path_of(SESSIONS, session_id, "line_items")
            return replace(session, line_items=self._whole(LineItem, path))
        return session

    def sessions_of(self, customer_id: str) -> Iterator[Session]:
        """Yield a customer's sessions of any status, newest first, reading pages as needed."""
        try:
            yield from self._each(Session, SESSIONS, customer=customer_id)
        except StripeNotFound:
            # The caller has read the customer's other objects, so it was deleted.
            return

    def few_sessions_of(self, customer_id: str) -> list[Session]:
        """Return a customer's sessions if it has only a few, each with the customer's copy."""
        params = {"customer": customer_id, "limit": 5, "expand": in_list(CUSTOMER_COPY)}
        try:
            page = next(self._pages(Session, SESSIONS, **params))
        except (StripeNotFound, StripeRequestInvalid):
            # This read only saves another, so the customer's own fetch can take over.
            return []
        return [] if page.has_more or page.skipped else page.data

    def sessions_until(self, created: int) -> list[Session]:
        """Return one page of the account's completed sessions up to a time, newest first."""
        params = {"status": "complete", "created": {"lte": created}}
        return next(self._pages(Session, SESSIONS, **params)).data

    def invoice(self, invoice_id: str) -> Invoice:
        return self._with_lines(
            self._get(Invoice, INVOICES, invoice_id, expand=list(INVOICE_EXPANSIONS))
        )

    def invoices_of(self, subscription_id: str) -> list[Invoice]:
        """Return a subscription's newest hundred invoices."""
        page = next(self._pages(Invoice, INVOICES, subscription=subscription_id, limit=100))
        return list(map(self._with_lines, page.data))

    def _with_lines(self, invoice: Invoice) -> Invoice:
        if invoice.lines.has_more:
            path = path_of(INVOICES, invoice.id, "lines")
            return replace(invoice, lines=self._whole(InvoiceLine, path))
        return invoice

    def invoices_created(
        self,
        seconds: range,
        *,
        starting_after: str | None,
        limit: int,
        only_paid: bool,
        with_payments: bool,
    ) -> Listing[Invoice]:
        """Return a page of the invoices created in a span, expanded as a single one is."""
        pages = self._pages(
            Invoice,
            INVOICES,
            created={"gte": seconds.start, "lt": seconds.stop},
            status="paid" if only_paid else None,
            starting_after=starting_after,
            limit=limit,
            expand=in_list((*INVOICE_EXPANSIONS, *(["payments"] if with_payments else []))),
        )
        return next(pages)

    def paid_invoices_of(self, customer_id: str) -> list[Invoice]:
        """Return a customer's newest few paid invoices."""
        params: dict[str, Any] = {"customer": customer_id, "status": "paid", "limit": 10}
        return self._api.page(Invoice, INVOICES, self._scope, **params).data

    def upcoming_subscription_id(self, event_id: str) -> str | None:
        return self._get(UpcomingEvent, "/v2/core/events", event_id).data.subscription

    def lines_of_signup(self, subscription_id: str) -> list[LineItem]:
        """Return the lines of the Checkout that made a subscription, if one did."""
        made_by = next(self._each(Object, SESSIONS, subscription=subscription_id), None)
        if not made_by:
            return []
        return self._whole(LineItem, path_of(SESSIONS, made_by.id, "line_items")).data

    def intent_ids_of(self, invoice_id: str) -> list[str]:
        """Return the PaymentIntents that have paid an invoice."""
        payments = self._whole(InvoicePayment, INVOICE_PAYMENTS, invoice=invoice_id).data
        paid = (each.payment.payment_intent for each in payments if each.status == "paid")
        return [id_of(each) for each in paid if each]

    def intent(self, intent_id: str) -> PaymentIntent:
        return self._get(PaymentIntent, PAYMENT_INTENTS, intent_id)

    def intent_id_of(self, kind: ObjectKind, id: str) -> str | None:
        """Return the PaymentIntent behind a refund, charge or dispute."""
        return id_of(self.retrieve(OfPayment, kind, id).payment_intent)

    def session_id_of(self, intent_id: str) -> str | None:
        """Return the one-time Checkout that made a PaymentIntent."""
        sessions = self._each(Object, SESSIONS, payment_intent=intent_id)
        return next((each.id for each in sessions), None)

    def invoice_id_of(self, intent_id: str) -> str | None:
        """Return the invoice that a PaymentIntent is for: of several, the first that it paid."""
        payment = {"type": "payment_intent", "payment_intent": intent_id}
        newest_first = self._whole(InvoicePayment, INVOICE_PAYMENTS, payment=payment).data
        first = min(reversed(newest_first), key=lambda each: each.status != "paid", default=None)
        return id_of(first.invoice) if first else None

    def refunds(self, intent_id: str) -> list[Refund]:
        refunds = self._each(Refund, REFUNDS, payment_intent=intent_id)
        # Older API versions show a released authorisation as a refund, though nothing was paid.
        return [each for each in refunds if each.reason != "expired_uncaptured_charge"]

    def disputes(self, intent_id: str) -> list[Dispute]:
        return list(self._each(Dispute, DISPUTES, payment_intent=intent_id))

    def credit_notes(self, invoice_id: str) -> list[CreditNote]:
        return list(self._each(CreditNote, COLLECTIONS["credit_note"], invoice=invoice_id))

    def own_account_id(self) -> str | None:
        """Return the id of the key's account, unless the key may not read it."""
        try:
            return self._api.get(Object, "/v1/account", self._scope).id
        except (StripeForbidden, StripeNotFound, StripeRequestInvalid):
            return None

    def holds(self, kind: ObjectKind, id: str) -> bool:
        """Return whether this account has an object with that id."""
        try:
            self.retrieve(Object, kind, id)
        except (StripeForbidden, StripeNotFound, StripeRequestInvalid):
            return False
        return True

    def _get(self, kind: type[Listed], collection: str, id: str, **params: Any) -> Listed:
        return self._api.get(kind, path_of(collection, id), self._scope, **params)

    def _pages(self, kind: type[Listed], path: str, **params: Any) -> Iterator[Listing[Listed]]:
        for page in self._api.pages(kind, path, self._scope, **params):
            self.skipped += page.skipped
            yield page

    def _each(self, kind: type[Listed], path: str, **params: Any) -> Iterator[Listed]:
        return (each for page in self._pages(kind, path, **params) for each in page.data)

    def _whole(self, kind: type[Listed], path: str, **params: Any) -> Page[Listed]:
        """Read a list that would be wrong with a part missing, such as an order's lines."""
        pages = list(self._api.pages(kind, path, self._scope, **params))
        for id, reason in (each for page in pages for each in page.skipped):
            raise StripeUndecodable(f"GET {path} gave an odd object, {id}: {reason}.")
        return Page([each for page in pages for each in page.data])
