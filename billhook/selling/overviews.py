"""What a billing page shows of a user's subscriptions."""

import calendar
from datetime import UTC, date, datetime
from functools import partial

from billhook.formats.rows import recast
from billhook.models import ACTIVE_STATUSES, Invoice, Item
from billhook.selling import payments, previews, schedules
from billhook.selling.api import Api, sdk, together
from billhook.selling.buyer import Buyer
from billhook.selling.customers import Customers
from billhook.selling.models import NextCharge, PaymentMethod, SubscriptionOverview
from billhook.selling.objects import PhaseItem, Price, Subscription
from billhook.selling.payers import Payer
from billhook.selling.subscriptions import in_full, is_ending, payment_method, period_end
from billhook.stripe.translate import id_of


def overviews(buyer: Buyer, customers: Customers) -> list[SubscriptionOverview]:
    customers.read(lambda payer: [payer.live_subscriptions], buyer.prices.keyed)
    found = together(
        *(
            partial(_overview, buyer, customers, payer, each)
            for payer in customers.payers
            for each in payer.live_subscriptions()
            if payer.is_users(each)
        )
    )
    return sorted(found, key=lambda each: each.created_at, reverse=True)


def _overview(
    buyer: Buyer, customers: Customers, payer: Payer, listed: Subscription
) -> SubscriptionOverview:
    standing: payments.Standing
    full, standing, next_charge, visitable = together(
        partial(in_full, buyer.api, listed.id),
        partial(payments.standing_of, buyer, listed),
        partial(_next_charge, buyer.api, listed),
        customers.visitable,
    )
    row, is_theirs = standing.row, payer in visitable
    is_billed = is_theirs and not row.granted
    return recast(
        row,
        SubscriptionOverview,
        user_id=buyer.id,
        items=tuple(
            recast(item, Item, lookup_key=buyer.prices.lookup_key(each.price, listed.metadata))
            for item, each in zip(row.items, listed.items.data, strict=True)
        ),
        next_charge=next_charge if is_billed else None,
        payment_method=_payment_method(full) if is_billed else None,
        scheduled_items=_scheduled_items(buyer, full),
        unpaid_invoice=_unpaid_invoice(buyer, standing) if is_theirs else None,
    )


def _next_charge(api: Api, found: Subscription) -> NextCharge | None:
    at, pause = period_end(found), found.pause_collection
    is_paused = pause and not (pause.resumes_at and pause.resumes_at <= at)
    if is_paused or found.status not in ACTIVE_STATUSES:
        return None
    of = {"schedule": id_of(found.schedule)} if found.schedule else {"subscription": found.id}
    try:
        charge = previews.charge(api, datetime.fromtimestamp(at, UTC), **of)
    except sdk().StripeError as error:
        if error.code == "invoice_upcoming_none":
            return None
        raise
    # One that ends can still have use or prorations to bill.
    return None if is_ending(found) and charge.total <= 0 else charge


def _payment_method(full: Subscription) -> PaymentMethod | None:
    if not (method := payment_method(full)):
        return None
    # An older card or bank account has no type, and holds its details itself.
    kind = method.get("type") or method["object"]
    details = method.get(kind) or method
    year, month = details.get("exp_year"), details.get("exp_month")
    return PaymentMethod(
        type=kind,
        brand=(details.get("brand") or "").lower() or None,
        last4=details.get("last4"),
        expires=date(year, month, calendar.monthrange(year, month)[1]) if year and month else None,
    )


def _scheduled_items(buyer: Buyer, full: Subscription) -> tuple[Item, ...]:
    """Return the items of the next phase that differs, dated from when it comes."""
    held = {each.price.id: each.quantity for each in full.items.data}
    for phase in schedules.phases(full)[1:]:
        if {id_of(each.price): each.quantity for each in phase.items} != held:
            return tuple(_item(buyer, full, each, phase.start_date) for each in phase.items)
    return ()


def _item(buyer: Buyer, full: Subscription, planned: PhaseItem, since: int) -> Item:
    price = planned.price
    assert isinstance(price, Price)
    currency = full.currency or price.currency
    return Item(
        price_id=price.id,
        product_id=id_of(price.product),
        lookup_key=buyer.prices.lookup_key(price, full.metadata),
        quantity=planned.quantity,
        current_period_start=datetime.fromtimestamp(since, UTC),
        unit_amount=price.unit_amount if currency == price.currency else None,
        currency=currency,
        **price.every,
    )


def _unpaid_invoice(buyer: Buyer, standing: payments.Standing) -> Invoice | None:
    """Return the newest invoice that is owed. Paying that one makes the subscription active."""
    is_behind = standing.row.in_arrears_since is not None
    for status in ("open", "uncollectible") if is_behind else ("open",):
        if newest := next((each for each in standing.invoices if each.status == status), None):
            return recast(newest, Invoice, user_id=buyer.id)
    return None
