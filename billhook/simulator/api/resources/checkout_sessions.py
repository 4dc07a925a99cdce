"""Checkout sessions."""

from billhook.simulator.account import objects
from billhook.simulator.account.checkouts import Terms
from billhook.simulator.account.periods import DAY, HOUR
from billhook.simulator.account.subscriptions import Start
from billhook.simulator.api.call import Call
from billhook.simulator.api.form import MAX_QUANTITY, Form
from billhook.simulator.api.resources import coupons, prices, subscriptions, tax_rates
from billhook.simulator.api.writes import Writes
from billhook.simulator.errors import ApiError
from billhook.simulator.events import Json

writes = Writes("checkout.session")

_KEPT = (
    *("allow_promotion_codes", "allowed_payment_method_types", "billing_address_collection"),
    *("consent_collection", "custom_fields", "custom_text", "customer_creation", "customer_email"),
    *("locale", "payment_method_collection", "phone_number_collection", "submit_type"),
    *("shipping_address_collection", "tax_id_collection", "ui_mode"),
)
_ONLY_IN = {
    "payment": ("invoice_creation", "payment_intent_data"),
    "setup": ("setup_intent_data",),
    "subscription": ("subscription_data",),
}
_NEVER_IN = {
    "setup": ("allow_promotion_codes", "automatic_tax", "discounts", "line_items"),
    "subscription": ("customer_creation",),
}
_NOT_WITH_MANAGED_PAYMENTS = (
    *("automatic_tax", "customer_update", "invoice_creation", "payment_method_configuration"),
    "tax_id_collection",
)
_MAX_ADJUSTABLE = 99


@writes.on(
    "POST /v1/checkout/sessions",
    "checkout.SessionCreate",
    unplayed=("payment_method_options.card.capture_method",),
    formerly=("payment_method_types",),
)
def create(call: Call, form: Form) -> str:
    mode = form.require("mode")["mode"]
    _check(form, mode)
    customer = form["customer"] and call.customer(form["customer"])["id"]
    now = call.live.now(customer)
    lines, terms = ([], _setup(form)) if mode == "setup" else _sale(call, form, mode, now)
    currency = lines[0]["currency"] if lines else form.currency()
    amount = sum(line["amount_subtotal"] for line in lines)
    managed = {"managed_payments": {"enabled": bool(lines) and _is_managed(call, form, lines)}}
    terms.start.fields.update(managed)
    if customer:
        _check_customer(call, form, customer, currency)
    fields = form.pick(*_KEPT) | tax_rates.settings(call, form) | managed
    fields |= {name: form.url(name) for name in ("cancel_url", "return_url", "success_url")}
    fields.update(
        client_reference_id=form.text("client_reference_id", 200),
        currency=currency,
        discounts=coupons.offers(call, form, customer, currency, amount),
        # Stripe's 30 minutes at least, less a few seconds for the request's way here.
        expires_at=form.time("expires_at", now + HOUR // 2 - 10, now + DAY) or now + DAY,
        metadata=form.metadata(),
    )
    id = call.live.open_session(mode, customer, lines, terms, **fields)
    if _is_hosted(form):
        call.live.sessions[id]["url"] = call.page_url("pay", id)
    else:
        call.live.sessions[id]["client_secret"] = call.live.world.new_id(f"{id}_secret")
    return id


@writes.on("POST /v1/checkout/sessions/<id>", "checkout.SessionUpdate", unplayed=("line_items",))
def update(call: Call, form: Form, id: str) -> str:
    session = call.get("checkout.session", id)
    session.update(form.edits(session))
    return id


@writes.on("POST /v1/checkout/sessions/<id>/expire", "checkout.SessionExpire")
def expire(call: Call, form: Form, id: str) -> str:
    return call.live.expire_checkout(call.get("checkout.session", id)["id"])


def _is_hosted(form: Form) -> bool:
    return form["ui_mode"] in (None, "hosted_page")


def _check(form: Form, mode: str) -> None:
    """Refuse parameters that do not go together."""
    for other, names in _ONLY_IN.items():
        if other != mode and (misplaced := form.pick(*names)):
            raise form.refusal(min(misplaced), f"it cannot be used in {mode} mode.")
    if misplaced := form.pick(*_NEVER_IN.get(mode, ())):
        raise form.refusal(min(misplaced), f"it cannot be used in {mode} mode.")
    form.at_most_one("customer", "customer_email")
    form.at_most_one("allow_promotion_codes", "discounts")
    if len(form.each("discounts")) > 1:
        raise form.refusal("discounts", "a session takes one at most.")
    if form["customer_update"] and not form["customer"]:
        raise form.refusal("customer_update", "it can be used only with customer.")
    if _is_hosted(form):
        form.require("success_url")
    elif misplaced := form.pick("cancel_url", "success_url"):
        raise form.refusal(min(misplaced), "only a hosted page has it. Use return_url.")


def _is_managed(call: Call, form: Form, lines: list[Json]) -> bool:
    """Whether Stripe is to be the merchant of record. Refuse what does not go with that."""
    asked = form.nested("managed_payments")["enabled"]
    if not (call.live.managed_payments_by_default if asked is None else asked):
        return False
    way_out = "pass managed_payments[enabled]=false."
    if excluded := form.pick(*_NOT_WITH_MANAGED_PAYMENTS):
        raise form.refusal(min(excluded), f"Managed Payments excludes it. Remove it, or {way_out}")
    for line in lines:
        if not call.live.products[line["price"]["product"]].get("tax_code"):
            message = f"Managed Payments needs a tax code on each product. Set one, or {way_out}"
            raise form.refusal("line_items", message)
    return True


def _check_customer(call: Call, form: Form, id: str, currency: str) -> None:
    """Refuse a session that needs more of an existing customer than it has or may save."""
    customer, saves = call.live.customers[id], form.nested("customer_update")
    has_address = customer.get("address") or saves["address"] == "auto"
    has_shipping = customer.get("shipping") or saves["shipping"] == "auto"
    if form.nested("automatic_tax")["enabled"] and not (has_address or has_shipping):
        raise ApiError(
            400,
            "Automatic tax needs an address on the customer. Add one, or set"
            " customer_update[address] or customer_update[shipping] to auto.",
            code="customer_tax_location_invalid",
        )
    if form.nested("tax_id_collection")["enabled"]:
        if not (customer["name"] or saves["name"] == "auto"):
            raise saves.refusal("name", "set it to auto to collect this customer's tax id.")
        if not (has_address or has_shipping):
            raise saves.refusal("address", "set it to auto to collect this customer's tax id.")
    if form["mode"] == "subscription" and (bound := call.live.currency_of(id)) not in (
        None,
        currency,
    ):
        raise ApiError(
            400,
            "You cannot combine currencies on a single customer. This customer has a subscription,"
            f" invoice item or open Checkout session in {bound}.",
        )


def _sale(call: Call, form: Form, mode: str, now: int) -> tuple[list[Json], Terms]:
    given = form.require("line_items").each("line_items")
    sold = [_price(call, line, mode) for line in given]
    currency = prices.check_together(call, form, "line_items", sold, form.currency())
    lines = [_line(call, form, *each, currency) for each in zip(given, sold, strict=True)]
    terms = _sign_up(call, form, sold, now) if mode == "subscription" else _order(form)
    terms.adjustable = {
        line["id"]: _quantities(each)
        for line, each in zip(lines, given, strict=True)
        if each.nested("adjustable_quantity")["enabled"]
    }
    return lines, terms


def _setup(form: Form) -> Terms:
    creates = form["customer_creation"] == "always"
    return Terms(form.nested("setup_intent_data").metadata(), customer_creation=creates)


def _price(call: Call, line: Form, mode: str) -> Json:
    price = prices.sold(call, line)
    if price["recurring"] and mode == "payment":
        raise line.refusal("price", "a recurring price needs subscription mode.")
    return price


def _line(call: Call, form: Form, given: Form, price: Json, currency: str) -> Json:
    if not objects.is_metered(price):
        given.require("quantity")
    if given["tax_rates"] and form.nested("automatic_tax")["enabled"]:
        raise given.refusal("tax_rates", "give either it or automatic_tax.")
    line = call.live.line_item(price, given.integer("quantity", 1, MAX_QUANTITY), currency)
    if rates := tax_rates.listed(call, given):
        call.live.line_rates[line["id"]] = rates
    return line | {"metadata": given.metadata()}


def _quantities(line: Form) -> range:
    limits = line.nested("adjustable_quantity")
    most = limits.integer("maximum", 1, MAX_QUANTITY) or _MAX_ADJUSTABLE
    least = limits.integer("minimum", 0, most) or 1
    line.integer("quantity", least, most)
    return range(least, most + 1)


def _sign_up(call: Call, form: Form, sold: list[Json], now: int) -> Terms:
    data = form.nested("subscription_data")
    if not (every := next((price["recurring"] for price in sold if price["recurring"]), None)):
        raise form.refusal("line_items", "subscription mode needs at least one recurring price.")
    if data["default_tax_rates"] and form.nested("automatic_tax")["enabled"]:
        raise data.refusal("default_tax_rates", "give either it or automatic_tax.")
    data.time("trial_end", now + 2 * DAY - 10)
    fields = subscriptions.beginning(data, now, every) | subscriptions.trial_settings(data)
    # These days count from the payment, and not from now.
    if days := data.integer("trial_period_days", 1, subscriptions.MAX_TRIAL_DAYS):
        del fields["trial_end"]
    fields |= data.pick("description") | tax_rates.settings(call, data)
    return Terms(
        data.metadata(), days, start=Start(fields, prorate=data["proration_behavior"] != "none")
    )


def _order(form: Form) -> Terms:
    intent, creation = form.nested("payment_intent_data"), form.nested("invoice_creation")
    invoice = creation.nested("invoice_data")
    return Terms(
        intent.metadata(),
        manual_capture=intent["capture_method"] == "manual",
        invoice_creation=bool(creation["enabled"]),
        customer_creation=form["customer_creation"] == "always",
        intent_fields=intent.pick("description", "receipt_email", "setup_future_usage", "shipping"),
        invoice_fields=invoice.pick("custom_fields", "description", "footer")
        | {"metadata": invoice.metadata()},
    )
