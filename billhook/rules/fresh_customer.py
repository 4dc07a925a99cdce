"""What a decision about a customer starts from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from billhook.formats.bills import BillsRow
from billhook.formats.rows import (
    LONG_AGO,
    InvoiceRow,
    SubscriptionRow,
)
from billhook.models import Subscription
from billhook.rules.fences import Span
from billhook.rules.owners import Evidence

Known = Mapping[str, SubscriptionRow]
"""The stored rows of the fetched subscriptions."""
Billed = Mapping[str, BillsRow]
"""The bills of those that are live, or whose end is news."""


@dataclass(frozen=True)
class FreshCustomer:
    """The customer as Stripe has it. Each subscription's `user_id` is from its own metadata."""

    subscriptions: list[Subscription]
    evidence: Evidence
    span: Span
    created_at: datetime = LONG_AGO
    deleted: bool = False
    metadata_checksum: int | None = None
    features: tuple[str, ...] | None = None
    """None unless the `entitlements` setting is on."""
    live_only: bool = False
    unread_ids: tuple[str, ...] = ()
    """Subscriptions that could not be decoded, and stay as they are stored."""
    deleted_ids: tuple[str, ...] = ()
    """Subscriptions that were not read, and ended when the customer was deleted."""
    can_retry: bool = True
    """False once the sync has waited long enough for an open Checkout."""
    retries: int = 0
    latest_invoice_ids: Mapping[str, str | None] = field(default_factory=dict)
    """Each subscription's newest invoice. Once that is known to be paid, no other can matter."""
    invoices: Mapping[str, list[InvoiceRow]] = field(default_factory=dict)
    """Stripe's list of them, for each subscription that needs it."""

    @property
    def ids(self) -> list[str]:
        return [*(each.id for each in self.subscriptions), *self.unread_ids, *self.deleted_ids]
