"""What an app reads. Statuses are Stripe's, and an open set; amounts are in the smallest unit."""

from datetime import datetime
from typing import Literal

from msgspec import field

from billhook.results import Result

ACTIVE_STATUSES = frozenset({"trialing", "active", "past_due"})
ENDED_STATUSES = frozenset({"canceled", "incomplete_expired"})

DisputeOutcome = Literal["open", "won", "lost"]
Withheld = Literal["first_payment_failed", "dispute_lost", "unpaid", "grant_ended"]


def _names(*names: str | None) -> frozenset[str]:
    return frozenset(filter(None, names))


class Item(Result, frozen=True, kw_only=True):
    """One price on a subscription. A metered one has no quantity, a tiered one no unit amount.

    `unit_amount` is in the subscription's `currency`. Where that is not the price's own, it is None
    unless the API key may read Prices.

    An item keeps its `lookup_key` for as long as its price is the same, even if Stripe moves the
    key to a newer price. If Stripe gives the price another key, that one is `new_lookup_key`.

    It is `withheld`, and gives nothing, if it is left of a grant that has ended while the
    subscription's other items are paid for.
    """

    price_id: str
    product_id: str
    lookup_key: str | None = None
    quantity: int | None = None
    current_period_start: datetime | None = None
    current_period_end: datetime | None = None
    id: str | None = None
    unit_amount: int | None = None
    currency: str | None = None
    interval: str | None = None
    interval_count: int | None = None
    new_lookup_key: str | None = None
    withheld: bool = False

    @property
    def names(self) -> frozenset[str]:
        """Its price id, product id and lookup keys."""
        return _names(self.price_id, self.product_id, self.lookup_key, self.new_lookup_key)


class SubscriptionSummary(Result, frozen=True, kw_only=True):
    """A subscription without its metadata.

    `ends_at` is when it ended or is set to end, and `cancellation_reason` is Stripe's reason, such
    as `payment_failed`. While `collection_paused`, `pause_behavior` says what becomes of its
    invoices and `resumes_at` until when, if that is set. `started_at` can be backdated before
    `created_at`, `billing_anchor` aligns its periods, and `cancellation_feedback` is the code that
    the customer chose, such as `too_expensive`.

    `withheld` says why it gives no access although its `status`, which is Stripe's, would. It is
    `granted` while it is a `Seller.grant` that nobody pays for, given for `granted_quantity` seats
    until `grant_ends_at`.
    """

    id: str
    customer_id: str
    user_id: str | None = None
    status: str
    items: tuple[Item, ...]
    created_at: datetime
    trial_end: datetime | None = None
    ends_at: datetime | None = None
    collection_paused: bool = False
    cancellation_reason: str | None = None
    pause_behavior: str | None = None
    resumes_at: datetime | None = None
    started_at: datetime | None = None
    billing_anchor: datetime | None = None
    cancellation_feedback: str | None = None
    withheld: Withheld | None = None
    granted: bool = False
    granted_quantity: int | None = None
    grant_ends_at: datetime | None = None

    @property
    def active(self) -> bool:
        """Whether it gives access. It does while Stripe retries a failed renewal."""
        return self.status in ACTIVE_STATUSES and not self.withheld

    @property
    def held_items(self) -> tuple[Item, ...]:
        """The items that give their plans now. A withheld one, or a quantity of 0, does not."""
        return tuple(e for e in self.items if self.active and e.quantity != 0 and not e.withheld)

    @property
    def live(self) -> bool:
        """Whether it can still change: anything but canceled or expired."""
        return self.status not in ENDED_STATUSES


class Subscription(SubscriptionSummary, frozen=True, kw_only=True):
    """A subscription as last read from Stripe. It is kept after it ends."""

    metadata: dict[str, str] = field(default_factory=dict)
    test_clock_id: str | None = None
    version: int
    synced_at: datetime

    def summary(self) -> SubscriptionSummary:
        """Return the part of it that `Access` and changes hold."""
        return SubscriptionSummary(
            **{name: getattr(self, name) for name in SubscriptionSummary.__struct_fields__}
        )


class Purchase(Result, frozen=True, kw_only=True):
    """A lifetime deal, paid for and neither refunded in full nor lost in a dispute.

    `order_id` is the order's id or, if it was paid on an invoice without one, the invoice's.
    """

    order_id: str
    price_id: str
    product_id: str
    lookup_key: str | None = None
    quantity: int | None = None
    created_at: datetime

    @property
    def names(self) -> frozenset[str]:
        """Its price id, product id and lookup key."""
        return _names(self.price_id, self.product_id, self.lookup_key)


class Access(Result, frozen=True, kw_only=True):
    """What a user or customer may use now. It is true when it is `active`.

    `active` says that a subscription or a lifetime purchase gives access, and `known` that billhook
    has seen this user or customer. `plans` has each plan that is held, with its seats, and `plan`
    is the one that is no add-on. `version` rises with each write, so that a copy of it can refuse
    an older one.

    `subscriptions` are the live ones, active or not. `features` are the lookup keys of Stripe's
    active entitlements. `customer_id` is the one of `customer_ids` to pass to Checkout and the
    portal: one that gives access, or else the newest. It outlasts a cancellation, and is never a
    deleted one.
    """

    active: bool
    known: bool
    subscriptions: tuple[SubscriptionSummary, ...] = ()
    purchases: tuple[Purchase, ...] = ()
    features: tuple[str, ...] = ()
    customer_id: str | None = None
    customer_ids: tuple[str, ...] = ()
    plans: dict[str, int] = field(default_factory=dict)
    plan: str | None = None
    version: int = 0

    def __bool__(self) -> bool:
        # Otherwise `if billing.user(id):` would let everyone in.
        return self.active

    def __hash__(self) -> int:
        # The default would fail on `plans`.
        return hash((self.active, self.subscriptions, self.purchases, self.features))

    @property
    def held(self) -> tuple[Item | Purchase, ...]:
        """The subscriptions' items and the purchases that give something now."""
        items = (item for each in self.subscriptions for item in each.held_items)
        return (*items, *self.purchases)

    def has(self, plan: str) -> bool:
        """Return whether an active subscription, a purchase or a feature gives `plan`.

        `plan` is a plan, a price id, a product id, or a price's or feature's lookup key.
        """
        is_named = plan in self.plans or plan in self.features
        return is_named or any(plan in each.names for each in self.held)

    def quantity(self, plan: str) -> int:
        """Return the seats of `plan`, summed over the active subscriptions and the purchases."""
        if plan in self.plans:
            return self.plans[plan]
        return sum(each.quantity or 0 for each in self.held if plan in each.names)


NO_ACCESS = Access(active=False, known=False)


class Refund(Result, frozen=True, kw_only=True):
    """Money given back on an order or invoice. A refund that has `succeeded` can still fail."""

    id: str
    payment_intent_id: str
    status: str
    amount: int
    currency: str
    reason: str | None = None
    failure_reason: str | None = None
    created_at: datetime


class Dispute(Result, frozen=True, kw_only=True):
    """A chargeback or an inquiry. `outcome` sums up Stripe's `status`; `lost` can become `won`."""

    id: str
    payment_intent_id: str
    status: str
    outcome: DisputeOutcome
    amount: int
    currency: str
    reason: str | None = None
    created_at: datetime


class LineItem(Result, frozen=True, kw_only=True):
    """One line of an order."""

    price_id: str | None = None
    product_id: str | None = None
    lookup_key: str | None = None
    description: str | None = None
    quantity: int | None = None
    amount_total: int

    @property
    def names(self) -> frozenset[str]:
        """Its price id, product id and lookup key."""
        return _names(self.price_id, self.product_id, self.lookup_key)


class Order(Result, frozen=True, kw_only=True):
    """A one-time payment: `pending`, `paid` or `failed`. It stays `paid` when it is refunded.

    Its id is its Checkout session's or, without a Checkout, its PaymentIntent's. `amount_refunded`
    sums the refunds that succeeded. `dispute_status` is `open` if any dispute is, else `lost` if
    any is, else `won`. An order with an `invoice_id` is the same payment as that invoice.

    `amount_paid` is what was captured: it is refunded in full when `amount_refunded` reaches that.
    It, `amount_tax` and `amount_discount` are None where they are not known: on an order from
    before version 0.3, and the last two without a Checkout.
    """

    id: str
    customer_id: str | None = None
    user_id: str | None = None
    status: str
    currency: str | None = None
    amount_subtotal: int
    amount_total: int
    line_items: tuple[LineItem, ...]
    metadata: dict[str, str] = field(default_factory=dict)
    payment_intent_id: str | None = None
    created_at: datetime
    version: int
    synced_at: datetime
    invoice_id: str | None = None
    payment_link_id: str | None = None
    refunds: tuple[Refund, ...] = ()
    amount_refunded: int = 0
    disputes: tuple[Dispute, ...] = ()
    dispute_status: DisputeOutcome | None = None
    amount_paid: int | None = None
    amount_tax: int | None = None
    amount_discount: int | None = None


class InvoiceLine(Result, frozen=True, kw_only=True):
    """One line of an invoice. A credit for unused time has a negative amount.

    `amount_discount` is None if the line has no discount, or is from before version 0.4.
    """

    price_id: str | None = None
    product_id: str | None = None
    quantity: int | None = None
    amount: int
    proration: bool = False
    period_start: datetime | None = None
    period_end: datetime | None = None
    description: str | None = None
    amount_discount: int | None = None


class Invoice(Result, frozen=True, kw_only=True):
    """An invoice as last read from Stripe. Its links expire: `Billing.sync_invoice` renews them.

    Refunds and disputes are as on an `Order`. An invoice with an `order_id` is the same payment as
    that order, which alone holds them.

    `amount_credited` sums its credit notes, whose refunds count in `amount_refunded` too. It,
    `amount_tax` and `amount_discount` are None on an invoice from before version 0.3.
    """

    id: str
    customer_id: str | None = None
    user_id: str | None = None
    subscription_id: str | None = None
    status: str
    billing_reason: str | None = None
    currency: str
    total: int
    amount_due: int
    amount_paid: int
    amount_remaining: int
    attempt_count: int
    next_payment_attempt: datetime | None = None
    hosted_invoice_url: str | None = None
    lines: tuple[InvoiceLine, ...]
    metadata: dict[str, str] = field(default_factory=dict)
    created_at: datetime
    version: int
    synced_at: datetime
    order_id: str | None = None
    number: str | None = None
    invoice_pdf: str | None = None
    due_at: datetime | None = None
    paid_at: datetime | None = None
    refunds: tuple[Refund, ...] = ()
    amount_refunded: int = 0
    disputes: tuple[Dispute, ...] = ()
    dispute_status: DisputeOutcome | None = None
    amount_tax: int | None = None
    amount_discount: int | None = None
    amount_credited: int | None = None


CheckoutState = Literal["paid", "pending", "failed", "open", "expired", "complete"]


class CheckoutResult(Result, frozen=True, kw_only=True):
    """What a success page shows. `complete` is a setup session's end: nothing was to be paid."""

    state: CheckoutState
    order: Order | None = None
    access: Access = NO_ACCESS
