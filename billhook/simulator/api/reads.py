"""Retrieving and listing objects."""

from collections.abc import Callable
from functools import partial
from typing import Any

from billhook.simulator.account.subscriptions import period_end
from billhook.simulator.account.table import references
from billhook.simulator.api import search
from billhook.simulator.api.call import Call
from billhook.simulator.api.expansion import expanded
from billhook.simulator.errors import ApiError, no_such
from billhook.simulator.events import Json

PAGING = ("limit", "starting_after", "expand")
MAX_LOOKUP_KEYS = 10

Filter = Callable[[Json], object]


def retrieve(kind: str, call: Call, id: str) -> Json:
    call.accept("expand")
    # Only a deleted customer can still be retrieved.
    found = call.get(kind, id) if kind == "customer" else call.existing(kind, id)
    return expanded(call, call.show(found), kind)


def list_subscriptions(call: Call) -> Json:
    periods = ("current_period_start", "current_period_end")
    by = ("customer", "collection_method", "price", "status", "test_clock", *periods)
    call.accept(*PAGING, "created", *by)
    customer, status = call.params.get("customer"), call.params.get("status")
    listing = call.account.deleted_listings.get(str(customer))
    if customer and listing == "error":
        raise no_such("customer", customer, 400, "customer")

    def has_status(subscription: Json) -> bool:
        if status is None:
            return bool(subscription["status"] != "canceled")
        if status == "ended":
            return subscription["status"] in ("canceled", "incomplete_expired")
        return status in ("all", subscription["status"])

    def latest_start(subscription: Json) -> int:
        return int(max(item["current_period_start"] for item in subscription["items"]["data"]))

    filters: list[Filter] = [has_status, lambda _: listing != "empty"]
    if price := call.params.get("price"):
        filters.append(lambda obj: any(i["price"]["id"] == price for i in obj["items"]["data"]))
    filters += _within(call, "current_period_start", latest_start)
    filters += _within(call, "current_period_end", period_end)
    return _list(call, "subscription", *filters, *_equal(call, "collection_method"))


def list_invoices(call: Call) -> Json:
    plain = ("collection_method", "status")
    call.accept(*PAGING, "created", "customer", "subscription", "due_date", *plain)
    due = _within(call, "due_date", lambda invoice: invoice["due_date"])
    return _list(call, "invoice", *due, *_equal(call, *plain))


def list_invoice_payments(call: Call) -> Json:
    call.accept(*PAGING, "created", "invoice", "payment", "status")
    if payment := call.params.get("payment"):
        if not isinstance(payment, dict) or payment.get("type") != "payment_intent":
            raise ApiError(400, "payment[type] must be payment_intent.", param="payment[type]")
        call.params["payment_intent"] = payment.get("payment_intent")
    return _list(call, "invoice_payment", *_equal(call, "status"))


def list_prices(call: Call) -> Json:
    call.accept(*PAGING, "created", "active", "currency", "lookup_keys", "product", "type")
    keys, active = call.params.get("lookup_keys"), call.params.get("active", "true") == "true"
    if keys and len(keys) > MAX_LOOKUP_KEYS:
        raise ApiError(400, f"You may pass at most {MAX_LOOKUP_KEYS} keys.", param="lookup_keys")

    def wanted(price: Json) -> bool:
        is_listed = price["active"] == active and price["id"] not in call.live.inline_prices
        return is_listed and (not keys or price["lookup_key"] in keys)

    return _list(call, "price", wanted, *_equal(call, "currency", "product", "type"))


def list_plainly(kind: str, named: tuple[str, ...], equal: tuple[str, ...], call: Call) -> Json:
    """A list that filters by the objects that are `named`, and by fields that must be `equal`."""
    call.accept(*PAGING, "created", *named, *equal)
    return _list(call, kind, *_equal(call, *equal))


def list_invoice_items(call: Call) -> Json:
    call.accept(*PAGING, "created", "customer", "invoice", "pending")
    pending = call.params.get("pending")
    return _list(call, "invoiceitem", lambda item: pending in (None, _text(not item["invoice"])))


def list_payment_methods(call: Call, customer: str | None = None) -> Json:
    call.accept(*PAGING, "type", *(() if customer else ("customer",)))
    call.params["customer"] = (
        call.get("customer", customer)["id"] if customer else call.require("customer")
    )
    return _list(call, "payment_method", *_equal(call, "customer", "type"))


def list_promotion_codes(call: Call) -> Json:
    call.accept(*PAGING, "active", "code", "coupon", "created", "customer")
    code, coupon = str(call.params.get("code", "")).lower(), call.params.get("coupon")

    def wanted(each: Json) -> bool:
        return code in ("", each["code"].lower()) and coupon in (None, each["promotion"]["coupon"])

    return _list(call, "promotion_code", wanted, *_equal(call, "active"))


def list_subscription_items(call: Call) -> Json:
    call.accept(*PAGING, "subscription")
    subscription = call.get("subscription", call.require("subscription"), "subscription")
    return _page_of(call, subscription["items"]["data"], "item")


def list_entitlements(call: Call) -> Json:
    call.accept(*PAGING, "customer")
    customer = call.get("customer", call.require("customer"), "customer")
    return _page_of(call, call.account.entitlements.get(customer["id"], [])[::-1], "entitlement")


def list_lines(kind: str, field: str, call: Call, id: str) -> Json:
    call.accept(*PAGING)
    return _page_of(call, call.get(kind, id)[field]["data"], "item")


def _page_of(call: Call, ordered: list[Json], kind: str) -> Json:
    return expanded(call, call.page(call.after_cursor(ordered), dict), f"{kind}[]")


def _list(call: Call, kind: str, *filters: Filter) -> Json:
    params, table = call.params, call.account.table(kind)
    named = [
        call.get(name, params[name], name)["id"]
        for name in ("payment_intent", "charge", "invoice", "subscription", "customer")
        if params.get(name)
    ]
    if (after := params.get("starting_after")) and after not in table:
        raise no_such("object", after, 400, "starting_after")
    earliest, latest = call.window("created")
    clock = params.get("test_clock")

    def wanted(obj: Json) -> bool:
        # A test clock's objects are listed only for their clock, or for something that they name.
        if "deleted" in obj or ((clock or not named) and obj.get("test_clock") != clock):
            return False
        if len(named) > 1 and not set(named) <= set(references(obj)):
            return False
        return all(holds(obj) for holds in filters)

    found = table.newest_first(
        naming=named[0] if named else None, after=after, earliest=earliest, latest=latest
    )
    return expanded(call, call.page(filter(wanted, found), call.show), f"{kind}[]")


def _equal(call: Call, *names: str) -> list[Filter]:
    given = {name: call.params[name] for name in names if name in call.params}
    return [lambda obj: all(_text(obj.get(n)) == given[n] for n in given)] if given else []


def _text(value: object) -> object:
    """A field's value as a query spells it."""
    return str(value).lower() if isinstance(value, bool) else value


def _within(call: Call, name: str, time_of: Callable[[Json], Any]) -> list[Filter]:
    if name not in call.params:
        return []
    earliest, latest = call.window(name)
    return [lambda obj: (time := time_of(obj)) is not None and earliest <= time <= latest]


_RETRIEVED = {
    "charges": "charge",
    "checkout/sessions": "checkout.session",
    "coupons": "coupon",
    "credit_notes": "credit_note",
    "customers": "customer",
    "disputes": "dispute",
    "entitlements/features": "entitlements.feature",
    "invoice_payments": "invoice_payment",
    "invoiceitems": "invoiceitem",
    "invoices": "invoice",
    "payment_intents": "payment_intent",
    "payment_methods": "payment_method",
    "prices": "price",
    "products": "product",
    "promotion_codes": "promotion_code",
    "refunds": "refund",
    "setup_intents": "setup_intent",
    "subscription_schedules": "subscription_schedule",
    "subscriptions": "subscription",
    "tax_rates": "tax_rate",
    "test_helpers/test_clocks": "test_helpers.test_clock",
}
_PLAIN_LISTS = {
    "charges": (("customer", "payment_intent"), ()),
    "checkout/sessions": (
        ("customer", "payment_intent", "subscription"),
        ("payment_link", "status"),
    ),
    "coupons": ((), ()),
    "credit_notes": (("customer", "invoice"), ()),
    "customers": (("test_clock",), ("email",)),
    "disputes": (("charge", "payment_intent"), ()),
    "entitlements/features": ((), ("lookup_key",)),
    "payment_intents": (("customer",), ()),
    "products": ((), ("active",)),
    "refunds": (("charge", "payment_intent"), ()),
    "setup_intents": (("customer",), ()),
    "subscription_schedules": (("customer",), ()),
    "tax_rates": ((), ("active", "inclusive")),
    "test_helpers/test_clocks": ((), ()),
}

ROUTES: dict[str, Callable[..., Json]] = {
    **{f"GET /v1/{path}/<id>": partial(retrieve, kind) for path, kind in _RETRIEVED.items()},
    **{
        f"GET /v1/{path}": partial(list_plainly, _RETRIEVED[path], *filters)
        for path, filters in _PLAIN_LISTS.items()
    },
    "GET /v1/checkout/sessions/<id>/line_items": partial(
        list_lines, "checkout.session", "line_items"
    ),
    "GET /v1/credit_notes/<id>/lines": partial(list_lines, "credit_note", "lines"),
    "GET /v1/customers/<id>/payment_methods": list_payment_methods,
    "GET /v1/customers/search": search.customers,
    "GET /v1/entitlements/active_entitlements": list_entitlements,
    "GET /v1/invoice_payments": list_invoice_payments,
    "GET /v1/invoiceitems": list_invoice_items,
    "GET /v1/invoices": list_invoices,
    "GET /v1/invoices/<id>/lines": partial(list_lines, "invoice", "lines"),
    "GET /v1/payment_methods": list_payment_methods,
    "GET /v1/prices": list_prices,
    "GET /v1/promotion_codes": list_promotion_codes,
    "GET /v1/subscription_items": list_subscription_items,
    "GET /v1/subscriptions": list_subscriptions,
}
