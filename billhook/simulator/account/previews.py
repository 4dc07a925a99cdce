"""The invoice that a subscription will get next, and Stripe's notice of it."""

from billhook.simulator.account.credit_notes import CreditNotes
from billhook.simulator.account.objects import ENDED
from billhook.simulator.account.records import atomic
from billhook.simulator.account.subscriptions import period_end
from billhook.simulator.events import Json

_IDLE = (*ENDED, "paused")


class Previews(CreditNotes):
    @atomic
    def announce_renewal(self, subscription: str) -> str:
        """Send `invoice.upcoming`, unless the subscription has nothing more to bill."""
        twin = self.rehearsal(self.subscriptions[subscription]["customer"])
        if invoice := twin.rehearse_renewal(subscription):
            self.emit("invoice.upcoming", as_preview(invoice, None))
        return subscription

    def rehearse_renewal(self, id: str) -> Json | None:
        """On a `rehearsal`, pass the ends of periods until one makes an invoice, and return it."""
        subscription = self.subscriptions[id]
        before = subscription["latest_invoice"]
        while subscription["latest_invoice"] == before and subscription["status"] not in _IDLE:
            with self.dated(period_end(subscription)):
                self.renew(id, outcome="paid")
        made = subscription["latest_invoice"]
        return self.invoices[made] if made != before else None


def as_preview(invoice: Json, id: str | None) -> Json:
    """An invoice from a rehearsal, as the draft that it would have been. An event's has no id."""
    charged = invoice["collection_method"] == "charge_automatically"
    lines = [line | {"invoice": id} for line in invoice["lines"]["data"]]
    preview = invoice | {
        "id": id,
        "amount_paid": 0,
        "amount_remaining": invoice["amount_due"],
        "attempt_count": 0,
        "billing_reason": "upcoming",
        "hosted_invoice_url": None,
        "invoice_pdf": None,
        "lines": invoice["lines"]
        | {"data": lines, "url": f"/v1/invoices/{id or 'upcoming'}/lines"},
        "next_payment_attempt": invoice["created"] if charged else None,
        "number": None,
        "status": "draft",
        "status_transitions": dict.fromkeys(invoice["status_transitions"]),
    }
    if id is None:
        del preview["id"]
    return preview
