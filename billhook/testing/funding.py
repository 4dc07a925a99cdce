"""What the subscriptions of an `InMemoryBilling` have paid for."""

from datetime import datetime

from msgspec.structs import replace

from billhook.formats.bills import BillsRow
from billhook.formats.funding import Funding
from billhook.formats.rows import LONG_AGO, InvoiceRow, SubscriptionRow, recast
from billhook.models import Invoice, Order, Subscription
from billhook.rules import bills, funding, histories

Id = tuple[str | None, str]
"""A subscription's account and id."""


class InMemoryFunding:
    """A subscription counts as paid until it has an invoice, and from then on goes by those."""

    def __init__(self) -> None:
        self._bills: dict[Id, BillsRow] = {}
        self._seen: dict[Id, SubscriptionRow] = {}

    def add(
        self, record: Subscription | Order | Invoice, account: str | None, now: datetime
    ) -> None:
        if isinstance(record, Subscription):
            self._see(recast(record, SubscriptionRow, synced_at=now), (account, record.id))
        elif isinstance(record, Invoice) and record.subscription_id:
            id = account, record.subscription_id
            has_failed = record.status == "open" and record.next_payment_attempt is not None
            announced = ("invoice.payment_failed",) if has_failed else ()
            invoice = recast(record, InvoiceRow, announced=announced)
            self._bills[id] = bills.with_invoices(self._bills_of(id), [invoice])

    def of(self, subscription: Subscription, account: str | None, now: datetime) -> Funding | None:
        id = account, subscription.id
        return funding.of(self._bills[id], self._seen[id], now)

    def _see(self, row: SubscriptionRow, id: Id) -> None:
        known, before = self._bills_of(id), self._seen.get(id)
        if not known.bills:
            known, before = replace(known, history=None), None
        self._bills[id], self._seen[id] = histories.seen(known, before, row, LONG_AGO), row

    def _bills_of(self, id: Id) -> BillsRow:
        return self._bills.get(id, BillsRow(id=id[1]))
