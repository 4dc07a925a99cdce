"""The parts of Stripe's objects that billhook reads, in the pinned API version.

Whatever is not named here, such as names and e-mail addresses, is dropped while decoding.
"""

import re
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

import msgspec
from msgspec import Meta, Struct

from billhook.errors import StripeUndecodable

T = TypeVar("T")
Metadata = dict[str, str] | None
Timestamp = Annotated[int, Meta(ge=0, le=250_000_000_000)]
_SURROGATE = re.compile("[\\ud800-\\udfff]")


class Object(Struct, frozen=True, kw_only=True):
    id: str


class Page(Struct, Generic[T], frozen=True):
    """A list inside another object."""

    data: list[T]
    has_more: bool = False


class Unread:
    """A part that is decoded only when needed, so that a fault in it spares the whole."""

    def __init__(self, json: object) -> None:
        self.json = json


class Customer(Object, frozen=True, kw_only=True):
    metadata: Metadata = None
    created: Timestamp = 0
    deleted: bool = False
    subscriptions: Unread | None = None
    """If expanded: a page of those that are not canceled."""

    def __post_init__(self) -> None:
        # Only a user's id is taken from here, so broken text in another value must not count.
        metadata = self.metadata or {}
        for key in [key for key, value in metadata.items() if _SURROGATE.search(key + value)]:
            del metadata[key]


class Recurring(Struct, frozen=True):
    interval: str | None = None
    interval_count: int | None = None
    usage_type: str | None = None


class Amount(Struct, frozen=True):
    """A tax or a discount on an invoice."""

    amount: int


class CurrencyOption(Struct, frozen=True):
    unit_amount: int | None = None


class Price(Object, frozen=True, kw_only=True):
    product: str | Object
    created: Timestamp = 0
    lookup_key: str | None = None
    unit_amount: int | None = None
    currency: str | None = None
    recurring: Recurring | None = None
    currency_options: dict[str, CurrencyOption] | None = None


class SubscriptionItem(Object, frozen=True, kw_only=True):
    price: Price
    quantity: int | None = None
    current_period_start: Timestamp | None = None
    current_period_end: Timestamp | None = None


class PauseCollection(Struct, frozen=True):
    behavior: str | None = None
    resumes_at: Timestamp | None = None


class CancellationDetails(Struct, frozen=True):
    reason: str | None = None
    feedback: str | None = None


class Subscription(Object, frozen=True, kw_only=True):
    customer: str | Customer
    status: str
    items: Page[SubscriptionItem]
    created: Timestamp
    metadata: Metadata = None
    currency: str | None = None
    start_date: Timestamp | None = None
    billing_cycle_anchor: Timestamp | None = None
    trial_end: Timestamp | None = None
    cancel_at: Timestamp | None = None
    cancel_at_period_end: bool = False
    ended_at: Timestamp | None = None
    pause_collection: PauseCollection | None = None
    cancellation_details: CancellationDetails | None = None
    latest_invoice: str | Object | None = None
    test_clock: str | Object | None = None


class LineItem(Object, frozen=True, kw_only=True):
    amount_total: int
    description: str | None = None
    price: Price | None = None
    quantity: int | None = None


class PaymentDetails(Struct, frozen=True):
    order_reference: str | None = None


class PaymentIntent(Object, frozen=True, kw_only=True):
    status: str
    amount: int = 0
    amount_received: int | None = None
    capture_method: str | None = None
    currency: str | None = None
    created: Timestamp = 0
    customer: str | Object | None = None
    metadata: Metadata = None
    payment_details: PaymentDetails | None = None


class Brief(Object, frozen=True, kw_only=True):
    """An expanded subscription or invoice, of which little is needed."""

    status: str | None = None
    metadata: Metadata = None


class Recent(Object, frozen=True, kw_only=True):
    """The little that is needed of a subscription, session or customer in the account's list."""

    created: Timestamp = 0
    metadata: Metadata = None
    customer: str | None = None
    client_reference_id: str | None = None
    mode: str | None = None
    subscription: str | None = None


class InvoiceCreation(Struct, frozen=True):
    enabled: bool = False


class TotalDetails(Struct, frozen=True):
    amount_tax: int | None = None
    amount_discount: int | None = None


class Session(Object, frozen=True, kw_only=True):
    mode: str
    status: str | None
    payment_status: str
    created: Timestamp
    client_reference_id: str | None = None
    customer: str | Customer | None = None
    subscription: str | Brief | None = None
    invoice: str | Brief | None = None
    invoice_creation: InvoiceCreation | None = None
    payment_link: str | Object | None = None
    payment_intent: str | PaymentIntent | None = None
    currency: str | None = None
    amount_subtotal: int | None = None
    amount_total: int | None = None
    total_details: TotalDetails | None = None
    line_items: Page[LineItem] | None = None
    metadata: Metadata = None


class PriceDetails(Struct, frozen=True):
    price: str | Object
    product: str


class Pricing(Struct, frozen=True):
    price_details: PriceDetails | None = None


class Period(Struct, frozen=True):
    start: Timestamp | None = None
    end: Timestamp | None = None


class Proration(Struct, frozen=True):
    proration: bool = False


class LineParent(Struct, frozen=True):
    subscription_item_details: Proration | None = None
    invoice_item_details: Proration | None = None


class InvoiceLine(Object, frozen=True, kw_only=True):
    amount: int
    quantity: int | None = None
    description: str | None = None
    pricing: Pricing | None = None
    period: Period = Period()
    parent: LineParent | None = None
    discount_amounts: list[Amount] | None = None

    @property
    def is_one_time(self) -> bool:
        """Whether it is no subscription's. Stripe need not say where a line comes from."""
        if self.parent is None:
            return self.period.start == self.period.end
        origin = self.parent.invoice_item_details
        return origin is not None and not origin.proration


class SubscriptionDetails(Struct, frozen=True):
    subscription: str | Brief
    metadata: Metadata = None


class InvoiceParent(Struct, frozen=True):
    subscription_details: SubscriptionDetails | None = None


class StatusTransitions(Struct, frozen=True):
    paid_at: Timestamp | None = None
    voided_at: Timestamp | None = None
    marked_uncollectible_at: Timestamp | None = None


class Payment(Struct, frozen=True):
    payment_intent: str | Object | None = None


class InvoicePayment(Object, frozen=True, kw_only=True):
    invoice: str | Object
    status: str
    is_default: bool = False
    payment: Payment = Payment()


class Invoice(Object, frozen=True, kw_only=True):
    status: str
    currency: str
    created: Timestamp
    amount_due: int
    amount_paid: int
    amount_remaining: int
    total: int
    attempt_count: int
    lines: Page[InvoiceLine]
    customer: str | Customer | None = None
    parent: InvoiceParent | None = None
    billing_reason: str | None = None
    next_payment_attempt: Timestamp | None = None
    hosted_invoice_url: str | None = None
    invoice_pdf: str | None = None
    number: str | None = None
    due_date: Timestamp | None = None
    status_transitions: StatusTransitions = StatusTransitions()
    test_clock: str | Object | None = None
    metadata: Metadata = None
    payments: Page[InvoicePayment] | None = None
    total_taxes: list[Amount] | None = None
    total_discount_amounts: list[Amount] | None = None
    pre_payment_credit_notes_amount: int = 0
    post_payment_credit_notes_amount: int = 0

    @property
    def subscription(self) -> SubscriptionDetails | None:
        return self.parent.subscription_details if self.parent else None


class NoteRefund(Struct, frozen=True):
    amount_refunded: int


class CreditNote(Object, frozen=True, kw_only=True):
    invoice: str | Object
    status: str = "issued"
    amount: int = 0
    refunds: list[NoteRefund] = []


class _UpcomingData(Struct, frozen=True):
    subscription: str | None = None


class UpcomingEvent(Object, frozen=True, kw_only=True):
    """A thin `invoice.upcoming`, which names its subscription only when it is fetched."""

    data: _UpcomingData = _UpcomingData()


class OfPayment(Object, frozen=True, kw_only=True):
    """A charge, refund or dispute. One made with the older Charges API has no intent."""

    payment_intent: str | Object | None = None


class Refund(OfPayment, frozen=True, kw_only=True):
    status: str
    amount: int
    currency: str
    created: Timestamp
    reason: str | None = None
    failure_reason: str | None = None


class DisputedCard(Struct, frozen=True):
    case_type: str | None = None


class DisputedMethod(Struct, frozen=True):
    card: DisputedCard | None = None


class Dispute(OfPayment, frozen=True, kw_only=True):
    status: str
    amount: int
    currency: str
    created: Timestamp
    reason: str | None = None
    payment_method_details: DisputedMethod | None = None


class Entitlement(Object, frozen=True, kw_only=True):
    lookup_key: str


class PageV2(Struct, Generic[T], frozen=True):
    data: list[T]
    next_page_url: str | None = None


class Skipped(NamedTuple):
    """An object in a list that could not be decoded."""

    id: str
    reason: str


class Listing(NamedTuple, Generic[T]):
    """One answer of a list endpoint."""

    data: list[T]
    has_more: bool
    skipped: list[Skipped]
    last_id: str | None
    """Where the next page starts, even if that object was skipped."""


def decode(json: Any, kind: type[T]) -> T:
    """Return parsed JSON as a `kind`. Raises `StripeUndecodable`, which quotes none of it."""
    try:
        decoded = msgspec.convert(json, kind, dec_hook=lambda _, part: Unread(part))
        if isinstance(decoded, Object):
            # JSON can spell half a surrogate pair, which could be neither stored nor announced.
            msgspec.json.encode(decoded, enc_hook=lambda _: None)
    except msgspec.ValidationError as error:
        raise StripeUndecodable(str(error)) from None
    except UnicodeError:
        raise StripeUndecodable("It holds text that is not Unicode") from None
    return decoded


def decode_listing(page: Page[Any], kind: type[T]) -> Listing[T]:
    """Decode each object of a page by itself, so that one odd object spoils no other."""
    data: list[T] = []
    skipped: list[Skipped] = []
    id = None
    for each in page.data:
        id = each.get("id") if isinstance(each, dict) else None
        try:
            data.append(decode(each, kind))
        except StripeUndecodable as error:
            skipped.append(Skipped(ascii(id).strip("'")[:255], str(error)))
    return Listing(data, page.has_more, skipped, id)
