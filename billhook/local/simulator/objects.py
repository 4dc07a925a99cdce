"""The shapes of Stripe's objects: the fields that matter, and personal data that must not leak."""

from collections.abc import Iterable, Mapping

from billhook.local.simulator.events import Json
from billhook.local.simulator.world import World

Metadata = Mapping[str, str] | None

DAY = 86_400
PERIOD = 30 * DAY
PLAN_AMOUNT = 2000
EMBEDDED_LIMIT = 10
ENDED = ("canceled", "incomplete_expired")


def shown(obj: Json) -> Json:
    """A stored object as Stripe shows it: long lists cut short, no line items on a session."""
    return {
        name: first_page(value) if name in ("items", "lines") and "data" in value else value
        for name, value in obj.items()
        if name != "line_items"
    }


def first_page(whole: Json) -> Json:
    data = whole["data"]
    return {**whole, "data": data[:EMBEDDED_LIMIT], "has_more": len(data) > EMBEDDED_LIMIT}


def listing(url: str, data: Iterable[Json], has_more: bool = False) -> Json:
    return {"object": "list", "data": list(data), "has_more": has_more, "url": url}


def _common(world: World, kind: str, id: str, created: int | None, metadata: Metadata) -> Json:
    return {
        "id": id,
        "object": kind,
        "created": world.now() if created is None else created,
        "livemode": world.livemode,
        "metadata": dict(metadata or {}),
    }


def customer(world: World, metadata: Metadata) -> Json:
    # The personal data does not repeat the id, which logs may hold.
    tag = world.new_id("buyer", 6).lower()
    return _common(world, "customer", world.new_id("cus", 14), None, metadata) | {
        "email": f"{tag}@example.com",
        "name": f"Example Café {tag}",
        "test_clock": None,
    }


def price(world: World, name: str, unit_amount: int, *, recurring: bool) -> Json:
    usage = "metered" if name.startswith("metered") else "licensed"
    monthly = {"interval": "month", "interval_count": 1, "usage_type": usage}
    return _common(world, "price", f"price_{name}", 1_700_000_000, None) | {
        "active": True,
        "currency": "usd",
        "lookup_key": name,
        "product": f"prod_{name}",
        "recurring": monthly if recurring else None,
        "type": "recurring" if recurring else "one_time",
        "unit_amount": unit_amount,
        "unit_amount_decimal": str(unit_amount),
    }


def subscription(
    world: World, customer: str, status: str, metadata: Metadata, created: int | None
) -> Json:
    id = world.new_id("sub")
    common = _common(world, "subscription", id, created, metadata)
    start = common["created"]
    return common | {
        "cancel_at": None,
        "cancel_at_period_end": False,
        "canceled_at": start if status == "canceled" else None,
        "collection_method": "charge_automatically",
        "currency": "usd",
        "customer": customer,
        "ended_at": start if status in ENDED else None,
        "items": listing(f"/v1/subscription_items?subscription={id}", []),
        "latest_invoice": None,
        "pause_collection": None,
        "start_date": start,
        "status": status,
        "test_clock": None,
        "trial_end": start + PERIOD if status == "trialing" else None,
    }


def subscription_item(world: World, subscription: str, name: str, quantity: int, at: int) -> Json:
    item = {
        "id": world.new_id("si", 14),
        "object": "subscription_item",
        "created": world.now(),
        "current_period_start": at,
        "current_period_end": at + PERIOD,
        "metadata": {},
        "price": price(world, name, PLAN_AMOUNT, recurring=True),
        "subscription": subscription,
    }
    return item if name.startswith("metered") else item | {"quantity": quantity}


def invoice(world: World, subscription: Json, customer: Json, reason: str) -> Json:
    id = world.new_id("in")
    lines = [_invoice_line(world, id, item) for item in subscription["items"]["data"]]
    total = sum(line["amount"] for line in lines)
    return _common(world, "invoice", id, None, None) | {
        "amount_due": total,
        "amount_paid": 0,
        "amount_remaining": total,
        "attempt_count": 0,
        "billing_reason": reason,
        "currency": "usd",
        "customer": customer["id"],
        "customer_email": customer.get("email"),
        "customer_name": customer.get("name"),
        "hosted_invoice_url": f"https://invoice.stripe.com/i/{world.new_id(world.mode, 40)}",
        "lines": listing(f"/v1/invoices/{id}/lines", lines),
        "next_payment_attempt": None,
        "number": f"{id[-8:].upper()}-0001",
        "parent": {
            "type": "subscription_details",
            "quote_details": None,
            "subscription_details": {
                "subscription": subscription["id"],
                "metadata": dict(subscription["metadata"]),
            },
        },
        "status": "open",
        "status_transitions": {"finalized_at": world.now(), "paid_at": None, "voided_at": None},
        "subtotal": total,
        "total": total,
    }


def _invoice_line(world: World, invoice: str, item: Json) -> Json:
    plan, quantity = item["price"], item.get("quantity", 0)
    return {
        "id": world.new_id("il"),
        "object": "line_item",
        "amount": plan["unit_amount"] * quantity,
        "currency": "usd",
        "description": f"{quantity} x {plan['lookup_key']}",
        "invoice": invoice,
        "livemode": world.livemode,
        "metadata": {},
        "parent": {
            "type": "subscription_item_details",
            "subscription_item_details": {
                "proration": False,
                "subscription": item["subscription"],
                "subscription_item": item["id"],
            },
        },
        "period": {"start": item["current_period_start"], "end": item["current_period_end"]},
        "pricing": {
            "type": "price_details",
            "price_details": {"price": plan["id"], "product": plan["product"]},
            "unit_amount_decimal": plan["unit_amount_decimal"],
        },
        "quantity": quantity,
    }


def session(
    world: World,
    mode: str,
    customer: Json | None,
    lines: list[Json],
    metadata: Metadata = None,
    created: int | None = None,
) -> Json:
    id = world.new_id(f"cs_{world.mode}", 58)
    total = None if mode == "setup" else sum(line["amount_total"] for line in lines)
    buyer = customer or {"id": None, "email": "guest@example.com", "name": "Example Guest"}
    return _common(world, "checkout.session", id, created, metadata) | {
        "amount_subtotal": total,
        "amount_total": total,
        "client_reference_id": None,
        "currency": None if mode == "setup" else "usd",
        "customer": buyer["id"],
        "customer_details": {"email": buyer.get("email"), "name": buyer.get("name")},
        "customer_email": buyer.get("email"),
        "invoice": None,
        "line_items": listing(f"/v1/checkout/sessions/{id}/line_items", lines),
        "mode": mode,
        "payment_intent": None,
        "payment_status": "unpaid" if total else "no_payment_required",
        "setup_intent": world.new_id("seti") if mode == "setup" else None,
        "status": "open",
        "subscription": None,
    }


def line_item(world: World, price: Json, quantity: int | None) -> Json:
    amount = price["unit_amount"] * (quantity or 0)
    return {
        "id": world.new_id("li"),
        "object": "item",
        "amount_discount": 0,
        "amount_subtotal": amount,
        "amount_tax": 0,
        "amount_total": amount,
        "currency": "usd",
        "description": price["lookup_key"],
        "price": price,
        "quantity": quantity,
    }


def payment_intent(world: World, session: Json, status: str) -> Json:
    id = world.new_id("pi")
    return _common(world, "payment_intent", id, session["created"], None) | {
        "amount": session["amount_total"],
        "client_secret": world.new_id(f"{id}_secret", 25),
        "currency": "usd",
        "customer": session["customer"],
        "last_payment_error": None,
        "receipt_email": session["customer_email"],
        "status": status,
    }
