"""The shapes of Stripe's objects: the fields that matter, and personal data that must not leak."""

from collections.abc import Iterable, Mapping

from billhook.simulator.account import periods
from billhook.simulator.events import Json
from billhook.simulator.world import World

Metadata = Mapping[str, str] | None

EMBEDDED_LIMIT = 10
ENDED = ("canceled", "incomplete_expired")


def shown(obj: Json) -> Json:
    """A stored object as Stripe shows it: long lists cut short, and nothing that needs `expand`."""
    result = dict(obj)
    result.pop("line_items", None)
    result.pop("applies_to", None)
    for name in ("items", "lines", "entitlements"):
        if "data" in result.get(name, ()):
            result[name] = first_page(result[name])
    return result


def first_page(whole: Json) -> Json:
    data = whole["data"]
    return {**whole, "data": data[:EMBEDDED_LIMIT], "has_more": len(data) > EMBEDDED_LIMIT}


def listing(url: str, data: Iterable[Json], has_more: bool = False) -> Json:
    return {"object": "list", "data": list(data), "has_more": has_more, "url": url}


def common(world: World, kind: str, id: str, at: int, metadata: Metadata = None) -> Json:
    return {
        "id": id,
        "object": kind,
        "created": at,
        "livemode": world.livemode,
        "metadata": dict(metadata or {}),
    }


def customer(world: World, at: int, metadata: Metadata) -> Json:
    # The personal data does not repeat the id, which logs may hold.
    tag = world.new_id("buyer", 6).lower()
    return common(world, "customer", world.new_id("cus", 14), at, metadata) | {
        "balance": 0,
        "default_source": None,
        "description": None,
        "email": f"{tag}@example.com",
        "invoice_settings": {"default_payment_method": None},
        "name": f"Example Café {tag}",
        "test_clock": None,
    }


def price(world: World, id: str, at: int, product: str, amount: int) -> Json:
    return common(world, "price", id, at) | {
        "active": True,
        "billing_scheme": "per_unit",
        "currency": "usd",
        "lookup_key": None,
        "nickname": None,
        "product": product,
        "recurring": None,
        "tax_behavior": "unspecified",
        "type": "one_time",
        "unit_amount": amount,
        "unit_amount_decimal": str(amount),
    }


def is_metered(price: Json) -> bool:
    return bool(price["recurring"] and price["recurring"]["usage_type"] == "metered")


def period_of(price: Json) -> int:
    """About how long a recurring price's period is, by which to compare two."""
    return periods.mean_length(price["recurring"])


def automatic_tax(enabled: bool = False) -> Json:
    return {"enabled": enabled, "liability": {"type": "self"} if enabled else None}


def trial_settings(missing_payment_method: str = "create_invoice") -> Json:
    return {"end_behavior": {"missing_payment_method": missing_payment_method}}


def subscription(world: World, at: int, customer: str, status: str, metadata: Metadata) -> Json:
    id = world.new_id("sub")
    return common(world, "subscription", id, at, metadata) | {
        "automatic_tax": automatic_tax(),
        "billing_cycle_anchor": at,
        "billing_mode": {"type": "flexible"},
        "cancel_at": None,
        "cancel_at_period_end": False,
        "canceled_at": at if status == "canceled" else None,
        "cancellation_details": cancellation_details(None),
        "collection_method": "charge_automatically",
        "currency": "usd",
        "customer": customer,
        "days_until_due": None,
        "default_payment_method": None,
        "default_source": None,
        "default_tax_rates": [],
        "description": None,
        "discounts": [],
        "ended_at": at if status in ENDED else None,
        "items": listing(f"/v1/subscription_items?subscription={id}", []),
        "latest_invoice": None,
        "managed_payments": None,
        "pause_collection": None,
        "payment_settings": {"save_default_payment_method": "off"},
        "pending_setup_intent": None,
        "pending_update": None,
        "schedule": None,
        "start_date": at,
        "status": status,
        "test_clock": None,
        "trial_end": None,
        "trial_settings": trial_settings(),
        "trial_start": None,
    }


def cancellation_details(reason: str | None) -> Json:
    return {"comment": None, "feedback": None, "reason": reason}


def subscription_item(world: World, at: int, subscription: str, price: Json, seats: int) -> Json:
    item = {
        "id": world.new_id("si", 14),
        "object": "subscription_item",
        "created": at,
        "current_period_start": at,
        "current_period_end": periods.after(at, price["recurring"]),
        "metadata": {},
        "price": price,
        "subscription": subscription,
        "tax_rates": [],
    }
    return item if is_metered(price) else item | {"quantity": seats}


def invoice(world: World, at: int, customer: Json, currency: str) -> Json:
    """An empty draft, without its totals."""
    id = world.new_id("in")
    transitions = ("finalized_at", "marked_uncollectible_at", "paid_at", "voided_at")
    return common(world, "invoice", id, at) | {
        "amount_paid": 0,
        "attempt_count": 0,
        "auto_advance": True,
        "automatic_tax": automatic_tax(),
        "automatically_finalizes_at": None,
        "billing_reason": "manual",
        "collection_method": "charge_automatically",
        "currency": currency,
        "customer": customer["id"],
        "customer_email": customer.get("email"),
        "customer_name": customer.get("name"),
        "default_payment_method": None,
        "default_tax_rates": [],
        "description": None,
        "discounts": [],
        "due_date": None,
        "ending_balance": None,
        "hosted_invoice_url": None,
        "invoice_pdf": None,
        "lines": listing(f"/v1/invoices/{id}/lines", []),
        "next_payment_attempt": None,
        "number": None,
        "parent": None,
        "period_end": at,
        "period_start": at,
        "post_payment_credit_notes_amount": 0,
        "pre_payment_credit_notes_amount": 0,
        "status": "draft",
        "status_transitions": dict.fromkeys(transitions),
        "test_clock": customer.get("test_clock"),
    }


def invoice_parent(subscription: Json) -> Json:
    details = {"subscription": subscription["id"], "metadata": dict(subscription["metadata"])}
    return {"type": "subscription_details", "quote_details": None, "subscription_details": details}


def pricing(price: Json, unit_amount: int) -> Json:
    return {
        "type": "price_details",
        "price_details": {"price": price["id"], "product": price["product"]},
        "unit_amount_decimal": str(unit_amount),
    }


def invoice_line(world: World, invoice: Json, item: Json, unit_amount: int, amount: int) -> Json:
    """The line for a subscription's item, or for a session's line item."""
    price, quantity, at = item["price"], item.get("quantity") or 0, invoice["created"]
    parent = None
    if "subscription" in item:
        details = {"subscription": item["subscription"], "subscription_item": item["id"]}
        parent = _line_parent("subscription_item_details", details | {"proration": False})
    return _line(world, invoice, parent) | {
        "amount": amount,
        "description": f"{quantity} x {price['lookup_key'] or price['id']}",
        "period": {
            "start": item.get("current_period_start", at),
            "end": item.get("current_period_end", at),
        },
        "pricing": pricing(price, unit_amount),
        "quantity": quantity,
    }


def invoice_item_line(world: World, invoice: Json, item: Json) -> Json:
    """The line for an invoice item, which may be a proration."""
    details = {"invoice_item": item["id"], "proration": item["proration"], "subscription": None}
    details |= item["parent"]["subscription_details"] if item["parent"] else {}
    kind = "subscription_item_details" if item["proration"] else "invoice_item_details"
    copied = ("amount", "description", "discountable", "metadata", "period", "pricing", "quantity")
    return _line(world, invoice, _line_parent(kind, details)) | {n: item[n] for n in copied}


def item_billed_by(line: Json) -> str | None:
    """The id of the subscription item whose period a line bills. None for an invoice item's."""
    details = (line["parent"] or {}).get("subscription_item_details") or {}
    return None if details.get("invoice_item") else details.get("subscription_item")


def _line_parent(kind: str, details: Json) -> Json:
    unset = {"invoice_item_details": None, "subscription_item_details": None}
    return unset | {"type": kind, kind: details}


def _line(world: World, invoice: Json, parent: Json | None) -> Json:
    return {
        "id": world.new_id("il"),
        "object": "line_item",
        "currency": invoice["currency"],
        "discountable": True,
        "invoice": invoice["id"],
        "livemode": world.livemode,
        "metadata": {},
        "parent": parent,
    }


def invoice_payment(world: World, at: int, invoice: Json, intent: str) -> Json:
    return {
        "id": world.new_id("inpay"),
        "object": "invoice_payment",
        "amount_paid": None,
        "amount_requested": invoice["amount_due"],
        "created": at,
        "currency": invoice["currency"],
        "invoice": invoice["id"],
        "is_default": True,
        "livemode": world.livemode,
        "payment": {"type": "payment_intent", "payment_intent": intent},
        "status": "open",
        "status_transitions": {"canceled_at": None, "paid_at": None},
    }


def session(world: World, at: int, mode: str, customer: Json | None, lines: list[Json]) -> Json:
    id = world.new_id(f"cs_{world.mode}", 58)
    total = None if mode == "setup" else sum(line["amount_total"] for line in lines)
    buyer = customer or {"id": None, "email": "guest@example.com", "name": "Example Guest"}
    return common(world, "checkout.session", id, at) | {
        "allow_promotion_codes": None,
        "amount_subtotal": total,
        "amount_total": total,
        "automatic_tax": automatic_tax(),
        "cancel_url": None,
        "client_reference_id": None,
        "currency": lines[0]["currency"] if lines else None,
        "customer": buyer["id"],
        "customer_details": {"email": buyer.get("email"), "name": buyer.get("name")},
        "customer_email": None,
        "discounts": [],
        "expires_at": at + periods.DAY,
        "invoice": None,
        "invoice_creation": None,
        "line_items": listing(f"/v1/checkout/sessions/{id}/line_items", lines),
        "mode": mode,
        "payment_intent": None,
        "payment_link": None,
        "payment_status": "unpaid" if total else "no_payment_required",
        "setup_intent": world.new_id("seti") if mode == "setup" else None,
        "status": "open",
        "subscription": None,
        "success_url": None,
        "total_details": {"amount_discount": 0, "amount_shipping": 0, "amount_tax": 0},
        "url": None,
    }


def line_item(world: World, price: Json, quantity: int | None, name: str, cost: Json) -> Json:
    """`cost` has the `unit_amount` and `currency` in which the price is paid."""
    quantity = None if is_metered(price) else quantity
    amount = cost["unit_amount"] * (quantity or 0)
    return {
        "id": world.new_id("li"),
        "object": "item",
        "amount_discount": 0,
        "amount_subtotal": amount,
        "amount_tax": 0,
        "amount_total": amount,
        "currency": cost["currency"],
        "description": name,
        "price": price,
        "quantity": quantity,
    }


def payment_intent(world: World, at: int, amount: int, customer: Json | None) -> Json:
    id = world.new_id("pi")
    return common(world, "payment_intent", id, at) | {
        "amount": amount,
        "amount_capturable": 0,
        "amount_received": 0,
        "canceled_at": None,
        "cancellation_reason": None,
        "capture_method": "automatic_async",
        "client_secret": world.new_id(f"{id}_secret", 25),
        "currency": "usd",
        "customer": customer["id"] if customer else None,
        "description": None,
        "last_payment_error": None,
        "latest_charge": None,
        "payment_method": None,
        "receipt_email": customer.get("email") if customer else "guest@example.com",
        "status": "requires_payment_method",
    }


def charge(world: World, at: int, intent: Json) -> Json:
    return common(world, "charge", world.new_id("ch"), at, intent["metadata"]) | {
        "amount": intent["amount"],
        "amount_captured": 0,
        "amount_refunded": 0,
        "captured": False,
        "currency": intent["currency"],
        "customer": intent["customer"],
        "disputed": False,
        "paid": False,
        "payment_intent": intent["id"],
        "payment_method": intent["payment_method"],
        "receipt_email": intent["receipt_email"],
        "refunded": False,
        "status": "pending",
    }


def refund(world: World, at: int, charge: Json, amount: int, status: str) -> Json:
    return {
        "id": world.new_id("re"),
        "object": "refund",
        "amount": amount,
        "charge": charge["id"],
        "created": at,
        "currency": charge["currency"],
        "customer": charge["customer"],
        "metadata": {},
        "payment_intent": charge["payment_intent"],
        "reason": None,
        "status": status,
    }


def dispute(world: World, at: int, charge: Json, amount: int, status: str) -> Json:
    due_by = at + 10 * periods.DAY
    return common(world, "dispute", world.new_id("du"), at) | {
        "amount": amount,
        "charge": charge["id"],
        "currency": charge["currency"],
        "evidence": {"customer_email_address": charge["receipt_email"]},
        "evidence_details": {"due_by": due_by, "has_evidence": False, "past_due": False},
        "is_charge_refundable": status.startswith("warning_"),
        "payment_intent": charge["payment_intent"],
        "reason": "fraudulent",
        "status": status,
    }
