"""What a subscription's recent invoices say about which of its periods are paid for."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from billhook.formats.funding import Funding

UNPAID_STATUSES = ("open", "uncollectible")


class BillLine(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A charge for a span of time or, with a negative amount, a credit for it."""

    price_id: str
    product_id: str | None = None
    quantity: int | None = None
    amount: int
    """Before discounts and tax."""
    start: datetime
    end: datetime
    proration: bool = False
    discount: int = 0


class Bill(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The facts of one invoice that access and credits depend on. They name nobody."""

    id: str
    version: int = 0
    """Of the invoice's own row. It is 0 for an invoice that was only seen in a list."""
    status: str
    billing_reason: str | None = None
    created_at: datetime
    due_at: datetime | None = None
    """Set if it was sent on terms, and not charged at once."""
    amount_paid: int = 0
    amount_discount: int = 0
    attempted: bool = False
    """A payment was tried. It may have failed, or be a bank debit that is under way."""
    has_failed: bool = False
    """Stripe has announced that a payment failed."""
    lost: bool = False
    """Its payment was lost in a dispute."""
    disputed_at: datetime | None = None
    """When that dispute began."""
    lines: tuple[BillLine, ...] = ()

    @property
    def period_lines(self) -> tuple[BillLine, ...]:
        """The charges for whole periods, as opposed to those for a change within one."""
        is_cycle = self.billing_reason in ("subscription_create", "subscription_cycle")
        # A sign-up's first period can be prorated, and a metered line looks back.
        return tuple(
            each
            for each in self.lines
            if each.amount >= 0
            and (not each.proration or self.is_first)
            and (is_cycle or each.end > self.created_at)
        )

    @property
    def is_for_a_period(self) -> bool:
        return self.is_first or bool(self.period_lines)

    @property
    def is_first(self) -> bool:
        return self.billing_reason == "subscription_create"

    @property
    def is_kept(self) -> bool:
        """Whether it is paid, and no dispute took that back. A refund is the merchant's gift."""
        return self.status == "paid" and not self.lost

    def charges_for(self, product_id: str) -> bool:
        """Return whether a period of this product costs anything after discounts."""
        own = [each for each in self.period_lines if each.product_id == product_id]
        return sum(each.amount for each in own) > self.discount_on(own)

    def discount_on(self, lines: Iterable[BillLine]) -> int:
        """Return the discount on some of its lines."""
        # An invoice that an older release stored has only the sum of its discounts.
        is_itemized = any(each.discount for each in self.lines)
        return sum(each.discount for each in lines) if is_itemized else self.amount_discount


class Seen(Struct, frozen=True, array_like=True):
    """The seats that a subscription was seen to hold from a time on, by price."""

    at: int
    seats: dict[str, int]


class History(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a subscription's funding needs beside its recent bills."""

    known: Funding = Funding()
    """From the subscription's own reads, and from the bills up to `folded_until`."""
    folded_until: int = 0
    folded_unpaid: tuple[str, ...] = ()
    """The `short_digest`s of those of these bills that were not paid, or were lost."""
    presumed_until: int = 0
    """An adopted subscription counts as paid until then."""
    changes: tuple[Seen, ...] = ()
    unbilled: tuple[str, ...] = ()
    """Its prices of 0, and the metered ones."""
    trial_end: int = 0
    granted_product: str = ""


class BillsRow(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The bills of the subscription with this id, oldest first.

    An invoice's commit writes it. So does every commit that writes the live subscription, so that
    neither can go by a state that the other has just replaced.
    """

    id: str
    version: int = 0
    bills: tuple[Bill, ...] = ()
    history: History | None = None
    """None until the subscription itself is written."""
