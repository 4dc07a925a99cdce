"""What `Seller` returns. Amounts are in the currency's smallest unit."""

from datetime import date, datetime
from typing import Literal

from billhook.models import Invoice, Item, SubscriptionSummary
from billhook.results import Result


class NextCharge(Result, frozen=True, kw_only=True):
    """Stripe's preview of a subscription's next invoice, or of the one that a change makes.

    `total` is after `discount` and includes `tax`. `amount_due` also allows for the customer's
    credit in Stripe. Metered use can still add to both.
    """

    at: datetime
    total: int
    tax: int
    discount: int
    currency: str
    amount_due: int


class PaymentMethod(Result, frozen=True, kw_only=True):
    """What pays for a subscription. `type` is Stripe's, such as `card` or `sepa_debit`.

    Only a card has a `brand`, and `expires`, which is its last valid day.
    """

    type: str
    brand: str | None = None
    last4: str | None = None
    expires: date | None = None


class SubscriptionOverview(SubscriptionSummary, frozen=True, kw_only=True):
    """A live subscription as Stripe has it now, with what a billing page shows of it.

    `scheduled_items` are what it will hold after a planned change, and empty without one.
    `unpaid_invoice` has a fresh link at which to pay. If somebody else pays for the subscription,
    it has neither that nor a `next_charge` or `payment_method`.
    """

    next_charge: NextCharge | None = None
    payment_method: PaymentMethod | None = None
    scheduled_items: tuple[Item, ...] = ()
    unpaid_invoice: Invoice | None = None


class PlanChange(Result, frozen=True, kw_only=True):
    """What came of a change, a cancellation or its undoing.

    It is `done` or `scheduled`, and `at` is when it takes effect. Or it `needs_payment`: send the
    user to `pay_url`, and call again once they have paid.
    """

    state: Literal["done", "scheduled", "needs_payment"]
    at: datetime | None = None
    pay_url: str | None = None


class Offer(Result, frozen=True, kw_only=True):
    """One of the catalog's prices. A pack has no `plan`, and a one-time price no `interval`.

    For a user, `state` says whether to `buy` it with `checkout`, to `change` to it, or that it is
    `owned`, and `trial_left` whether `checkout` would keep a trial of it. Without a user, both
    are None.
    """

    price_id: str
    product_id: str
    lookup_key: str | None = None
    plan: str | None = None
    add_on: bool = False
    unit_amount: int | None = None
    currency: str | None = None
    interval: str | None = None
    interval_count: int | None = None
    state: Literal["buy", "change", "owned"] | None = None
    trial_left: bool | None = None
