"""Free access: a trial that is set to end with itself, under a coupon for all of its price.

The trial alone would charge a saved card as soon as somebody took back the end in the portal.
"""

import math
from typing import Any

from billhook.formats import notes
from billhook.selling import payments
from billhook.selling.api import Params
from billhook.selling.buyer import Buyer
from billhook.selling.customers import Customers
from billhook.selling.objects import Price, Subscription
from billhook.selling.subscriptions import end_now, is_live, line
from billhook.stripe.translate import id_of

MAX_DAYS = 730
"""Stripe's limit on a trial."""
DAY = 86_400
TERMS = (
    *("add_invoice_items", "backdate_start_date", "billing_cycle_anchor", "billing_thresholds"),
    *("cancel_at", "cancel_at_period_end", "discounts", "items", "trial_end", "trial_from_plan"),
    *("trial_period_days", "trial_settings"),
)
"""The parameters with which a caller could make a grant charge, or outlast its days."""


def give(
    buyer: Buyer, customers: Customers, name: str, days: int, quantity: int, params: Params
) -> Any:
    """Return the user's one running grant of a price, with these seats, for `days` or more."""
    api, params = buyer.api, buyer.named_in(params)
    price = customers.read(lambda e: [e.customer, e.subscriptions], lambda: buyer.prices.find(name))
    if not price.recurring:
        raise ValueError(f"Grant a recurring price of the plan: {name!r} is paid once.")
    seats = None if price.is_metered else quantity

    held = _grants(customers, price)
    running = [each for each in held if each.status == "trialing"]
    if not any(_days_of(each) >= days and _seats_of(each) == seats for each in running):
        # Other seats take no days away.
        days = max([days, *(_days_left(each, buyer) for each in running)])
        customer = customers.own() or customers.make()
        terms = params | {"customer": customer.id, "items": [line(price, seats)]}
        made = _create(buyer, price, days, terms, after=[each.id for each in held])
        customers.forget_reads()
        held = _grants(customers, price)
        if all(each.id != made for each in held):
            held.insert(0, api.get(api.v1.subscriptions, made, Subscription))
    # Requests that race all keep the one that lasts longest, and of those the newest.
    kept = max(held, key=lambda each: (each.status == "trialing", each.trial_end or 0))
    for each in held:
        if each is not kept and is_live(each) and _is_free(buyer, each):
            end_now(api, each.id)
    return api.send(api.v1.subscriptions.retrieve, kept.id, params={"expand": params.get("expand")})


def _grants(customers: Customers, price: Price) -> list[Subscription]:
    """Return the subscriptions to a price that began as grants, newest first."""
    return [
        each
        for payer in customers.payers
        for each in payer.subscriptions()
        if (each.metadata or {}).get(notes.GRANT) == id_of(price.product) and payer.is_users(each)
        if [item.price.id for item in each.items.data] == [price.id]
    ]


def _is_free(buyer: Buyer, grant: Subscription) -> bool:
    """One that has outlasted its days may have come to be paid for."""
    return grant.status == "trialing" or payments.standing_of(buyer, grant).row.granted


def _create(buyer: Buyer, price: Price, days: int, params: Params, after: list[str]) -> str:
    api, product = buyer.api, id_of(price.product)
    terms = {
        "name": "Free access",
        "percent_off": 100,
        "duration": "forever",
        "applies_to": {"products": [product]},
        "max_redemptions": 1,
    }
    coupon = api.create_once(api.v1.coupons, terms, (params, days, after))
    marks = {
        notes.GRANT: product,
        notes.GRANT_DAYS: days,
        notes.GRANT_QUANTITY: params["items"][0].get("quantity"),
        **notes.lookup_key_note(price.id, price.lookup_key),
    }
    grant = params | {
        "metadata": params["metadata"] | marks,
        "discounts": [{"coupon": coupon.id}],
        "trial_period_days": days,
        "trial_settings": {"end_behavior": {"missing_payment_method": "cancel"}},
        "cancel_at_period_end": True,
    }
    return str(api.create_once(api.v1.subscriptions, grant).id)


def _seats_of(grant: Subscription) -> int | None:
    """Return the seats that it gives: those granted, unless the portal has made them others."""
    held, noted = grant.items.data[0].quantity, (grant.metadata or {}).get(notes.GRANT_QUANTITY)
    return held if noted in (None, str(held)) else 0


def _days_of(grant: Subscription) -> int:
    return round(((grant.trial_end or 0) - (grant.start_date or grant.created)) / DAY)


def _days_left(grant: Subscription, buyer: Buyer) -> int:
    left = (grant.trial_end or 0) - max(buyer.now.timestamp(), grant.created)
    return min(math.ceil(left / DAY), MAX_DAYS)
