"""An invoice's next payment attempt, which its stored row alone can get wrong."""

from collections.abc import Callable

from msgspec.structs import replace

from billhook.models import Invoice, Subscription


def with_true_next_attempt(invoice: Invoice, read: Callable[[str], Subscription | None]) -> Invoice:
    """Clear the next attempt of an invoice whose subscription has ended since it was read.

    Stripe then stops collecting the invoice, and sends none of the events that billhook takes.
    """
    if not (invoice.next_payment_attempt and invoice.subscription_id):
        return invoice
    parent = read(invoice.subscription_id)
    has_ended = parent and not parent.live and parent.synced_at > invoice.synced_at
    return replace(invoice, next_payment_attempt=None) if has_ended else invoice
