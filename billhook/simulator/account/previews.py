"""The invoice that a subscription will get next, and Stripe's notice of it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from billhook.simulator.account.objects import ENDED
from billhook.simulator.account.records import Records
from billhook.simulator.account.renewals import Renewals
from billhook.simulator.account.subscriptions import period_end
from billhook.simulator.events import Json

_IDLE = (*ENDED, "paused")


@dataclass
class Previews:
    records: Records
    renewals: Renewals
    rehearsal: Callable[[str], "Previews"]
    """Gives this part of a copy of the account, as one customer sees it."""
    renewal_notices: set[tuple[str, int]] = field(default_factory=set)
    """The renewals that were announced, each as its subscription and its time."""

    def announce_renewal(self, subscription: str) -> str:
        """Send `invoice.upcoming`, unless the subscription has nothing more to bill."""
        self.renewal_notices.add(
            (subscription, period_end(self.records.subscriptions[subscription]))
        )
        twin = self.rehearsal(self.records.subscriptions[subscription]["customer"])
        if invoice := twin.rehearse_renewal(subscription):
            self.records.emit("invoice.upcoming", as_preview(invoice, None))
        return subscription

    def rehearse_renewal(self, id: str) -> Json | None:
        """On a `rehearsal`, pass the ends of periods until one makes an invoice, and return it."""
        subscription = self.records.subscriptions[id]
        before = subscription["latest_invoice"]
        while subscription["latest_invoice"] == before and subscription["status"] not in _IDLE:
            with self.records.dated(period_end(subscription)):
                self.renewals.renew(id, outcome="paid")
        made = subscription["latest_invoice"]
        return self.records.invoices[made] if made != before else None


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
