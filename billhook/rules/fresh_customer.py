"""What a decision about a customer starts from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from billhook.formats.bills import BillsRow
from billhook.formats.rows import LONG_AGO, InvoiceRow, SubscriptionRow
from billhook.models import Subscription
from billhook.rules.fences import Span
from billhook.rules.owners import Evidence

Known = Mapping[str, SubscriptionRow]


@dataclass(frozen=True)
class FreshCustomer:
    """A customer as Stripe has it now, with what is stored of its subscriptions."""

    subscriptions: list[Subscription]
    """The `user_id` of each is the one in its own metadata."""
    evidence: Evidence
    span: Span
    known: Known = field(default_factory=dict)
    """The stored rows of the subscriptions."""
    bills: Mapping[str, BillsRow] = field(default_factory=dict)
    """The stored bills of the subscriptions that are live, or whose end is news."""
    created_at: datetime = LONG_AGO
    deleted: bool = False
    metadata_checksum: int | None = None
    features: tuple[str, ...] | None = None
    """None unless the `entitlements` setting is on."""
    live_only: bool = False
    """The read left out the subscriptions that have ended."""
    unread_ids: tuple[str, ...] = ()
    """Subscriptions that could not be decoded, and stay as they are stored."""
    deleted_ids: tuple[str, ...] = ()
    """Subscriptions that were not read, and ended when the customer was deleted."""
    can_retry: bool = True
    """False once the sync has waited long enough for an open Checkout."""
    retries: int = 0
    latest_invoice_ids: Mapping[str, str | None] = field(default_factory=dict)
    """Each subscription's newest invoice. If that one is paid, the older ones cannot matter."""
    invoices: Mapping[str, list[InvoiceRow]] = field(default_factory=dict)
    """The invoices that Stripe lists, for each subscription that cannot be judged without them."""

    @property
    def ids(self) -> list[str]:
        return [*(each.id for each in self.subscriptions), *self.unread_ids, *self.deleted_ids]
