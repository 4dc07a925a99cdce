"""Whether an item's present period is paid for. A change today credits the rest of it."""

from datetime import UTC, datetime
from functools import partial

from billhook.formats.rows import InvoiceRow
from billhook.rules import access
from billhook.selling import payments
from billhook.selling.api import together
from billhook.selling.buyer import Buyer
from billhook.selling.objects import InvoiceItem, Subscription, SubscriptionItem
from billhook.stripe.translate import id_of


class Period:
    def __init__(self, buyer: Buyer, full: Subscription, item: SubscriptionItem) -> None:
        self._now = buyer.now
        self._full = full
        self._item = item
        api, customer = buyer.api, id_of(full.customer)
        standing, unbilled = together(
            partial(payments.standing_of, buyer, full),
            partial(
                api.all, api.v1.invoice_items.list, InvoiceItem, customer=customer, pending=True
            ),
        )
        self._invoices: list[InvoiceRow] = list(filter(self._is_for_it, standing.invoices))
        self.has_unbilled_change = any(each.proration and each.amount > 0 for each in unbilled)
        """Whether the charge for an earlier change waits for the next invoice."""

    @property
    def owed(self) -> InvoiceRow | None:
        """An invoice that must be paid before the period's time is credited."""
        if self._full.pause_collection:
            return None
        waiting = (each for each in self._invoices if each.status in ("draft", "open"))
        return next((each for each in waiting if not self._is_on_terms(each)), None)

    def may_be_credited(self) -> bool:
        """Return whether its time is paid for, or will be once `owed` is."""
        # An earlier change that was not paid has left a void invoice, and changed nothing.
        due = [
            each
            for each in self._invoices
            if (each.status, each.billing_reason) != ("void", "subscription_update")
        ]
        if self._full.pause_collection or not all(map(_is_paid_or_payable, due)):
            return False
        item, is_flexible = self._item, self._full.billing_mode.type == "flexible"
        # Classic billing would credit that change today, and charge for it only later.
        if self.has_unbilled_change and not is_flexible:
            return False
        for invoice in self._invoices:
            lines = (
                e
                for e in invoice.lines
                if (e.price_id, e.quantity) == (item.price.id, item.quantity)
            )
            if amounts := [each.amount for each in lines]:
                if max(amounts) >= 0 and _is_paid_or_payable(invoice):
                    return True
                if invoice in due:
                    break
        # The item was never paid for. Only classic billing would credit its price all the same.
        is_free = item.price.is_metered or not item.quantity or item.price.unit_amount == 0
        return is_free or is_flexible

    def _is_for_it(self, invoice: InvoiceRow) -> bool:
        end = datetime.fromtimestamp(self._item.current_period_end or 0, UTC)
        spans = ((each.period_start or end, each.period_end or end) for each in invoice.lines)
        return any(start < end <= until for start, until in spans)

    def _is_on_terms(self, invoice: InvoiceRow) -> bool:
        is_sent = self._full.collection_method == "send_invoice" and self._full.status == "active"
        return is_sent and (invoice.due_at is None or invoice.due_at > self._now)


def _is_paid_or_payable(invoice: InvoiceRow) -> bool:
    return invoice.status in ("draft", "open") or access.is_kept(invoice)
