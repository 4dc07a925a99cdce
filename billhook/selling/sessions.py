"""The parameters of a Checkout session."""

from collections.abc import Mapping
from typing import Any

from billhook.formats import notes
from billhook.selling.api import Params
from billhook.selling.buyer import Buyer
from billhook.selling.objects import Price
from billhook.selling.subscriptions import line

MAX_REFERENCE_LENGTH = 200
TRIAL_TERMS = ("trial_end", "trial_period_days")
_LOOKED_INTO = (
    *("automatic_tax", "customer_update", "invoice_creation", "payment_intent_data"),
    *("subscription_data", "tax_id_collection"),
)


def check_shapes(params: Params) -> None:
    """Raise `ValueError` if a parameter that `Seller` looks into has the wrong shape."""
    lines = params.get("line_items") or []
    if not (isinstance(lines, list | tuple) and all(isinstance(each, Mapping) for each in lines)):
        raise ValueError('line_items must be a list of mappings, such as [{"price": "setup_fee"}].')
    for name in _LOOKED_INTO:
        if not isinstance(params.get(name) or {}, Mapping):
            raise ValueError(f"{name} must be a mapping, not {params[name]!r}.")


def request(buyer: Buyer, prices: list[Price], quantity: int, params: Params) -> Params:
    """Return the caller's parameters, with the user named on all that the session will make.

    `prices` are the one to sell, and then those of the caller's `line_items`.
    """
    first, *others = prices
    more = [
        {**each, "price": others.pop(0).id} if each.get("price") else each
        for each in params.get("line_items") or ()
    ]
    keys: dict[str, str] = {}
    for price in prices:
        keys |= notes.lookup_key_note(price.id, price.lookup_key)

    sale = buyer.named_in(params, **keys) | {"line_items": [line(first, quantity), *more]}
    recurs = any(each.recurring for each in prices)
    sale["mode"] = params.get("mode") or ("subscription" if recurs else "payment")
    if sale["mode"] == "subscription":
        sale["subscription_data"] = buyer.named_in(params.get("subscription_data"), **keys)
    else:
        sale["payment_intent_data"] = buyer.named_in(params.get("payment_intent_data"))
    if _is_on(creation := params.get("invoice_creation") or {}):
        invoice = buyer.named_in(creation.get("invoice_data"), **keys)
        sale["invoice_creation"] = {**creation, "invoice_data": invoice}
    if not params.get("client_reference_id") and len(buyer.id) <= MAX_REFERENCE_LENGTH:
        sale["client_reference_id"] = buyer.id
    # Some accounts would otherwise make Stripe the merchant of record.
    sale["managed_payments"] = params.get("managed_payments") or {"enabled": False}
    if saved := _saved_for_tax(params):
        sale["customer_update"] = saved | dict(params.get("customer_update") or {})
    return sale


def has_trial(sale: Params) -> bool:
    return any(map(sale.get("subscription_data", {}).get, TRIAL_TERMS))


def without_trial(sale: Params) -> Params:
    terms = sale["subscription_data"].items()
    return sale | {"subscription_data": {k: v for k, v in terms if not k.startswith("trial_")}}


def _saved_for_tax(params: Params) -> Params:
    """Stripe taxes an existing customer only if Checkout may save to it what the buyer enters."""
    is_taxed, asks_id = (
        _is_on(params.get(each)) for each in ("automatic_tax", "tax_id_collection")
    )
    needed = {
        "address": is_taxed or asks_id,
        "name": asks_id,
        "shipping": is_taxed and bool(params.get("shipping_address_collection")),
    }
    return {name: "auto" for name, is_needed in needed.items() if is_needed}


def _is_on(setting: Mapping[str, Any] | None) -> bool:
    return bool(setting and setting.get("enabled"))
