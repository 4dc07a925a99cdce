"""What an app reads. Statuses are Stripe's, and an open set; amounts are in the smallest unit."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

ACTIVE_STATUSES = frozenset({"trialing", "active", "past_due"})
ENDED_STATUSES = frozenset({"canceled", "incomplete_expired"})


class Item(Struct, frozen=True, kw_only=True):
    """One price on a subscription. A metered one has no quantity."""

    price_id: str
    product_id: str
    lookup_key: str | None = None
    quantity: int | None = None
    current_period_start: datetime | None = None
    current_period_end: datetime | None = None

    def matches(self, plan: str) -> bool:
        return plan is not None and plan in (self.price_id, self.lookup_key, self.product_id)


class SubscriptionSummary(Struct, frozen=True, kw_only=True):
    """A subscription without its metadata."""

    id: str
    customer_id: str
    user_id: str | None = None
    status: str
    items: tuple[Item, ...]
    created_at: datetime
    trial_end: datetime | None = None
    ends_at: datetime | None = None
    collection_paused: bool = False

    @property
    def active(self) -> bool:
        """Whether it gives access. Stripe's dunning settings are the grace period."""
        return self.status in ACTIVE_STATUSES

    @property
    def live(self) -> bool:
        """Whether it can still change: anything but canceled or expired."""
        return self.status not in ENDED_STATUSES


class Subscription(SubscriptionSummary, frozen=True, kw_only=True):
    """A subscription as last read from Stripe. It is kept after it ends."""

    metadata: dict[str, str] = {}
    test_clock_id: str | None = None
    version: int
    synced_at: datetime

    def summary(self) -> SubscriptionSummary:
        return SubscriptionSummary(
            **{name: getattr(self, name) for name in SubscriptionSummary.__struct_fields__}
        )


class Access(Struct, frozen=True, kw_only=True):
    """What a user or customer may use now. `subscriptions` are the live ones, active or not."""

    active: bool
    known: bool
    subscriptions: tuple[SubscriptionSummary, ...] = ()

    def __bool__(self) -> bool:
        # Otherwise `if billing.user(id):` would let everyone in.
        return self.active

    def has(self, plan: str) -> bool:
        """Whether an active subscription holds this price id, lookup key or product id."""
        return bool(self._items(plan))

    def quantity(self, plan: str) -> int:
        """The seats of it, summed over the active subscriptions."""
        return sum(item.quantity or 0 for item in self._items(plan))

    def _items(self, plan: str) -> list[Item]:
        held = (item for each in self.subscriptions if each.active for item in each.items)
        return [item for item in held if item.matches(plan)]


NO_ACCESS = Access(active=False, known=False)


class LineItem(Struct, frozen=True, kw_only=True):
    """One line of an order."""

    price_id: str | None = None
    product_id: str | None = None
    lookup_key: str | None = None
    description: str | None = None
    quantity: int | None = None
    amount_total: int


class Order(Struct, frozen=True, kw_only=True):
    """A completed one-time Checkout: `pending`, `paid` or `failed`. Its id is the session's."""

    id: str
    customer_id: str | None = None
    user_id: str | None = None
    status: str
    currency: str | None = None
    amount_subtotal: int
    amount_total: int
    line_items: tuple[LineItem, ...]
    metadata: dict[str, str] = {}
    payment_intent_id: str | None = None
    created_at: datetime
    version: int
    synced_at: datetime


class InvoiceLine(Struct, frozen=True, kw_only=True):
    """One line of an invoice. A credit for unused time has a negative amount."""

    price_id: str | None = None
    product_id: str | None = None
    quantity: int | None = None
    amount: int
    proration: bool = False
    period_start: datetime | None = None
    period_end: datetime | None = None


class Invoice(Struct, frozen=True, kw_only=True):
    """An invoice as of its last payment attempt."""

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
    metadata: dict[str, str] = {}
    created_at: datetime
    version: int
    synced_at: datetime


CheckoutState = Literal["paid", "pending", "failed", "open", "expired", "complete"]


class CheckoutResult(Struct, frozen=True, kw_only=True):
    """What a success page shows. `complete` is a setup session's end: nothing was to be paid."""

    state: CheckoutState
    order: Order | None = None
    access: Access = NO_ACCESS
