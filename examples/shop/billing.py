"""The shop's billing: what the routes call, and the reminder of an unpaid renewal."""

import os
from typing import Any

from stripe import RequestsClient, StripeClient

from billhook import Billing, InvoiceChange, Seller
from shop import store

billing = Billing()
# `billhook dev` sets both variables. `remind` makes no call to Stripe, so it needs no key.
key, api = os.getenv("STRIPE_SECRET_KEY", ""), os.getenv("STRIPE_API", "https://api.stripe.com")
# By default, a Stripe that hangs would hold a page for 80 seconds.
stripe = StripeClient(key, base_addresses={"api": api}, http_client=RequestsClient(timeout=10))
seller = Seller(billing, stripe)


def remind(event: dict[str, Any], context: object) -> None:
    """Ask for an unpaid renewal. A change can come late or twice, so go by the invoice now."""
    change = InvoiceChange.parse(event)
    due = billing.invoice(change.invoice.id) or change.invoice
    is_unpaid_renewal = due.status == "open" and due.billing_reason == "subscription_cycle"
    if is_unpaid_renewal and change.subscription_status != "canceled":
        store.mail_once(due.user_id, f"{due.id}#{due.attempt_count}", due.hosted_invoice_url)
