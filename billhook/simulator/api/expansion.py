"""The `expand` parameter: which paths exist, and what they put in place of an id."""

from collections.abc import Callable
from typing import Any

from billhook.simulator.account import objects
from billhook.simulator.account.records import Records
from billhook.simulator.api import keys
from billhook.simulator.api.call import Call
from billhook.simulator.errors import ApiError
from billhook.simulator.events import Json

MAX_SEGMENTS = 4

_CUSTOMER = {"customer": "customer"}
_CLOCK = {"test_clock": "test_helpers.test_clock"}
_INTENT = {"payment_intent": "payment_intent"}
_METHOD = {"payment_method": "payment_method"}
_DEFAULT = {"default_payment_method": "payment_method"}
_BILLED = _CUSTOMER | _CLOCK | _DEFAULT | {"default_source": "card", "discounts": "discount"}
_COUPON = {"coupon": "coupon"}
_CODE = {"promotion_code": "promotion_code"}
_PRICE = {"currency_options": "currency_options", "product": "product"}
# For each kind, the kind in each field that a path can pass. "x[]" is a list object of x.
_FIELDS: dict[str, dict[str, str]] = {
    "charge": _CUSTOMER | _INTENT | {"refunds": "refund[]"},
    "checkout.session": _CUSTOMER
    | _INTENT
    | {
        "discounts": "offer",
        "invoice": "invoice",
        "line_items": "item[]",
        "setup_intent": "setup_intent",
        "subscription": "subscription",
    },
    "coupon": {"applies_to": "applies_to"},
    "credit_note": _CUSTOMER | {"invoice": "invoice", "refunds": "credited_refund"},
    "credited_refund": {"refund": "refund"},
    "customer": _CLOCK
    | {"default_source": "card", "invoice_settings": "settings", "subscriptions": "subscription[]"},
    "discount": _CUSTOMER | _CODE | {"source": "promotion"},
    "discount_amount": {"discount": "discount"},
    "dispute": _INTENT | {"charge": "charge"},
    "embedded_price": _PRICE,
    "entitlement": {"feature": "entitlements.feature"},
    "invoice": _BILLED
    | {"confirmation_secret": "secret", "parent": "parent", "payments": "invoice_payment[]"}
    | {"total_discount_amounts": "discount_amount"},
    "invoice_payment": {"invoice": "invoice", "payment": "payment"},
    "invoiceitem": _CUSTOMER | {"invoice": "invoice"},
    "item": {"price": "embedded_price"},
    "offer": _COUPON | _CODE,
    "parent": {"subscription_details": "subscription_details"},
    "payment": _INTENT,
    "payment_intent": _CUSTOMER | _METHOD | {"latest_charge": "charge"},
    "payment_method": _CUSTOMER,
    "phase": {"discounts": "offer", "items": "phase_item"},
    "phase_item": {"price": "price"},
    "price": _PRICE,
    "product": {"default_price": "price"},
    "promotion": _COUPON,
    "promotion_code": _CUSTOMER | {"promotion": "promotion"},
    "refund": _CUSTOMER | _INTENT | {"charge": "charge"},
    "settings": _DEFAULT,
    "setup_intent": _CUSTOMER | _METHOD,
    "subscription": _BILLED
    | {"items": "item[]", "latest_invoice": "invoice", "pending_setup_intent": "setup_intent"}
    | {"schedule": "subscription_schedule"},
    "subscription_details": {"subscription": "subscription"},
    "subscription_schedule": _CUSTOMER | {"phases": "phase", "subscription": "subscription"},
}


def _current_subscriptions(account: Records, id: str) -> Json:
    held = reversed(account.subscriptions.naming(id))
    current = (each for each in held if each["status"] != "canceled")
    return objects.listing(f"/v1/customers/{id}/subscriptions", current)


def _currency_options(account: Records, id: str) -> Json:
    price = account.prices[id]
    options = {price["currency"]: price} | account.currency_options.get(id, {})
    return {
        currency: {
            "tax_behavior": price["tax_behavior"],
            "unit_amount": option["unit_amount"],
            "unit_amount_decimal": str(option["unit_amount"]),
        }
        for currency, option in options.items()
    }


def _confirmation_secret(account: Records, id: str) -> Json | None:
    for payment in account.invoice_payments.naming(id):
        intent = account.payment_intents[payment["payment"]["payment_intent"]]
        return {"client_secret": intent["client_secret"], "type": "payment_intent"}
    return None


# What an object shows only when it is asked for, by the object's kind and the field's name.
_INCLUDED: dict[tuple[str, str], Callable[[Records, str], Json | None]] = {
    ("charge", "refunds"): lambda account, id: objects.listing(
        f"/v1/charges/{id}/refunds", reversed(account.refunds.naming(id))
    ),
    ("checkout.session", "line_items"): lambda account, id: account.sessions[id]["line_items"],
    ("coupon", "applies_to"): lambda account, id: account.coupons[id]["applies_to"],
    ("customer", "subscriptions"): _current_subscriptions,
    ("invoice", "confirmation_secret"): _confirmation_secret,
    ("invoice", "payments"): lambda account, id: objects.listing(
        f"/v1/invoices/{id}/payments", reversed(account.invoice_payments.naming(id))
    ),
    ("price", "currency_options"): _currency_options,
}


def expanded(call: Call, answer: Json, kind: str) -> Json:
    """An answer of this kind, with each path that the call asks for expanded."""
    check_paths(call, kind)
    for path in call.params.get("expand", ()):
        answer = _expand(call, answer, kind, path.split("."))
    return answer


def check_paths(call: Call, kind: str) -> None:
    for path in call.params.get("expand", ()):
        _check(call, kind, str(path))


def _check(call: Call, kind: str, path: str) -> None:
    """Refuse a path that is too long, leads nowhere, or passes what the key may not read."""
    segments = path.split(".")
    if len(segments) > MAX_SEGMENTS:
        message = f"You cannot expand more than {MAX_SEGMENTS} levels of a property ({path})."
        raise ApiError(400, message, code="property_expansion_max_depth", param="expand")
    for segment in segments:
        if segment not in (fields := _fields(kind)):
            message = f"This property cannot be expanded, or that is not simulated ({path})."
            raise ApiError(400, message, param="expand")
        kind = fields[segment]
        keys.check(call.grants, kind.removesuffix("[]"))


def _fields(kind: str) -> dict[str, str]:
    return {"data": kind[:-2]} if kind.endswith("[]") else _FIELDS.get(kind, {})


def _expand(call: Call, value: Any, kind: str, segments: list[str]) -> Any:
    if isinstance(value, str):
        value = call.show(call.account.table(kind)[value])
    if isinstance(value, list):
        return [_expand(call, each, kind, segments) for each in value]
    if not segments or value is None or "deleted" in value:
        return value
    name, *rest = segments
    inner = value.get(name)
    if inner is None and (include := _INCLUDED.get((value.get("object"), name))):
        inner = include(call.account, value["id"])
        if inner and "data" in inner:
            inner = objects.first_page(inner)
            inner["data"] = [call.show(each) for each in inner["data"]]
    return value | {name: _expand(call, inner, _fields(kind)[name], rest)}
