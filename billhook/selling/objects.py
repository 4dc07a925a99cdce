"""The parts of Stripe's objects that selling reads, beyond those that the stack does."""

from typing import Any

from msgspec import Struct

from billhook.stripe import objects as stripe

Method = str | dict[str, Any] | None
"""A payment method or an older source. Its details sit under a key that its type names."""


class Price(stripe.Price, frozen=True, kw_only=True):
    active: bool = True
    transform_quantity: dict[str, Any] | None = None

    @property
    def is_metered(self) -> bool:
        return self.recurring is not None and self.recurring.usage_type == "metered"

    @property
    def every(self) -> dict[str, Any]:
        """Its period, as a schedule's `duration`."""
        recurring = self.recurring or stripe.Recurring()
        return {"interval": recurring.interval, "interval_count": recurring.interval_count or 1}


class InvoiceSettings(Struct, frozen=True):
    default_payment_method: Method = None


class Customer(stripe.Customer, frozen=True, kw_only=True):
    email: str | None = None
    invoice_settings: InvoiceSettings | None = None
    default_source: Method = None


class Discount(Struct, frozen=True):
    discount: str | None = None
    promotion_code: str | None = None
    coupon: str | None = None


class PhaseItem(Struct, frozen=True, kw_only=True):
    """An item that is yet to come: in a phase, on its first invoice or in a pending update."""

    price: str | Price
    quantity: int | None = None
    discounts: list[Discount] | None = None
    tax_rates: list[str | stripe.Object] | None = None
    billing_thresholds: dict[str, Any] | None = None
    metadata: stripe.Metadata = None


class AutomaticTax(Struct, frozen=True):
    enabled: bool
    liability: dict[str, Any] | None = None


class Dates(Struct, frozen=True):
    start_date: stripe.Timestamp
    end_date: stripe.Timestamp


class Phase(Dates, frozen=True, kw_only=True):
    """All of a phase that an update would unset if it were left out."""

    items: list[PhaseItem]
    add_invoice_items: list[PhaseItem] | None = None
    application_fee_percent: float | None = None
    automatic_tax: AutomaticTax | None = None
    billing_cycle_anchor: str | None = None
    billing_thresholds: dict[str, Any] | None = None
    collection_method: str | None = None
    currency: str | None = None
    default_payment_method: str | None = None
    default_tax_rates: list[str | stripe.Object] | None = None
    description: str | None = None
    discounts: list[Discount] | None = None
    invoice_settings: dict[str, Any] | None = None
    metadata: stripe.Metadata = None
    on_behalf_of: str | None = None
    proration_behavior: str | None = None
    transfer_data: dict[str, Any] | None = None
    trial_end: stripe.Timestamp | None = None


class Schedule(stripe.Object, frozen=True, kw_only=True):
    current_phase: Dates | None = None
    phases: tuple[Phase, ...] = ()


class SubscriptionItem(stripe.SubscriptionItem, frozen=True, kw_only=True):
    price: Price


class PendingUpdate(Struct, frozen=True):
    subscription_items: list[PhaseItem] | None = None


class Switch(Struct, frozen=True):
    enabled: bool = False


class BillingMode(Struct, frozen=True):
    type: str = "classic"


class Subscription(stripe.Subscription, frozen=True, kw_only=True):
    customer: str | Customer
    items: stripe.Page[SubscriptionItem]  # type: ignore[assignment]
    billing_mode: BillingMode = BillingMode()
    collection_method: str | None = None
    default_payment_method: Method = None
    default_source: Method = None
    latest_invoice: str | stripe.Invoice | None = None
    managed_payments: Switch | None = None
    pending_update: PendingUpdate | None = None
    schedule: str | Schedule | None = None


class InvoiceItem(stripe.Object, frozen=True, kw_only=True):
    amount: int
    invoice: str | None = None
    pricing: stripe.Pricing | None = None
    proration: bool = False
    quantity: int | None = None


class Charge(stripe.OfPayment, frozen=True, kw_only=True):
    created: stripe.Timestamp
    amount_refunded: int = 0
    disputed: bool = False


class Preview(Struct, frozen=True, kw_only=True):
    subtotal: int
    total: int
    amount_due: int
    currency: str
    total_taxes: list[stripe.Amount] | None = None
    total_discount_amounts: list[stripe.Amount] | None = None
