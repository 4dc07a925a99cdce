"""Reading one subscription in full, and what follows from its fields alone."""

from typing import Any

from billhook.models import ENDED_STATUSES
from billhook.selling.api import Api, Params, sdk
from billhook.selling.objects import Customer, Price, Subscription
from billhook.stripe import objects as stripe

_EXPANDED = [
    *("customer.default_source", "customer.invoice_settings.default_payment_method"),
    *("default_payment_method", "default_source", "latest_invoice", "schedule.phases.items.price"),
]


def in_full(api: Api, id: str) -> Subscription:
    """Read a subscription with its schedule, its latest invoice and what pays for it."""
    return api.get(api.v1.subscriptions, id, Subscription, expand=_EXPANDED)


def line(price: Price, quantity: int | None) -> Params:
    """Return an item of a session or subscription."""
    return {"price": price.id} if price.is_metered else {"price": price.id, "quantity": quantity}


def is_live(subscription: Subscription) -> bool:
    return subscription.status not in ENDED_STATUSES


def period_end(subscription: Subscription) -> int:
    return min((each.current_period_end or 0 for each in subscription.items.data), default=0)


def is_ending(subscription: Subscription) -> bool:
    """Return whether a subscription is set to end before it would renew."""
    is_soon = subscription.cancel_at and subscription.cancel_at <= period_end(subscription)
    return bool(is_soon or subscription.cancel_at_period_end)


def renewing(subscription: Subscription) -> Params:
    """Return the update that takes back its end, in the way in which that was set."""
    if subscription.cancel_at_period_end:
        return {"cancel_at_period_end": False}
    return {"cancel_at": ""} if is_ending(subscription) else {}


def open_invoice(full: Subscription) -> stripe.Invoice | None:
    """Return a subscription's latest invoice, if that waits for its payment."""
    invoice = full.latest_invoice
    return invoice if isinstance(invoice, stripe.Invoice) and invoice.status == "open" else None


def payment_method(full: Subscription) -> dict[str, Any] | None:
    """Return the first of the four places in which Stripe looks."""
    places = [full.default_payment_method, full.default_source]
    if isinstance(payer := full.customer, Customer):
        settings = payer.invoice_settings
        places += [settings.default_payment_method if settings else None, payer.default_source]
    return next((each for each in places if isinstance(each, dict)), None)


def end_now(api: Api, id: str, **params: Any) -> None:
    """Cancel a subscription at once, unless it has ended."""
    try:
        api.send(api.v1.subscriptions.cancel, id, params=params)
    except sdk().InvalidRequestError:
        if is_live(api.get(api.v1.subscriptions, id, Subscription)):
            raise
