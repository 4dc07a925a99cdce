"""Prices, also those that another call makes on the way."""

from billhook.simulator.account import objects, periods
from billhook.simulator.api.call import Call
from billhook.simulator.api.form import Form
from billhook.simulator.api.writes import Writes
from billhook.simulator.events import Json

writes = Writes("price")

MAX_INTERVAL = periods.mean_length({"interval": "year", "interval_count": 3})


@writes.on("POST /v1/prices", "PriceCreate", unplayed=("recurring.trial_period_days",))
def create(call: Call, form: Form) -> str:
    holder = _holder_of_key(call, form)
    price = new_price(call, form)
    price.update(form.pick("active", "nickname"), lookup_key=None if holder else form["lookup_key"])
    if holder:
        call.live.transfer_lookup_key(form["lookup_key"], to=price["id"])
    return str(price["id"])


@writes.on("POST /v1/prices/<id>", "PriceUpdate")
def update(call: Call, form: Form, id: str) -> str:
    price = call.get("price", id)
    if form["tax_behavior"] and price["tax_behavior"] not in ("unspecified", form["tax_behavior"]):
        raise form.refusal("tax_behavior", "once it is set, it cannot be changed.")
    edits, options = form.edits(price, "active", "nickname", "tax_behavior"), _options(form)
    if _holder_of_key(call, form, but=id):
        call.live.transfer_lookup_key(form["lookup_key"], to=id)
    if options:
        added = {currency: {"unit_amount": amount} for currency, amount in options.items()}
        call.live.currency_options[id] = call.live.currency_options.get(id, {}) | added
    return call.live.edit(price, edits | form.pick("lookup_key"))


def terms_of(form: Form) -> Json:
    """What a form says a price is, checked before anything is made."""
    form.choice("billing_scheme", "per_unit")
    every = form.nested("recurring")
    count = every.integer("interval_count", 1) or 1
    if (
        every["interval"]
        and periods.mean_length(every.given | {"interval_count": count}) > MAX_INTERVAL
    ):
        raise every.refusal("interval_count", "a period is three years at most.")
    return {
        "amount": form.unit_amount(),
        "currency": form.currency(),
        "currency_options": _options(form),
        "interval": every["interval"],
        "interval_count": count,
        "metadata": form.metadata(),
        "metered": every["usage_type"] == "metered",
        "tax_behavior": form["tax_behavior"] or "unspecified",
    }


def store(call: Call, product: str, terms: Json) -> Json:
    made = ("amount", "currency", "currency_options", "interval", "interval_count")
    name = call.live.world.new_id("price").removeprefix("price_")
    id = call.live.create_price(name, product=product, **{key: terms[key] for key in made})
    price = call.live.prices[id]
    price.update(lookup_key=None, metadata=terms["metadata"], tax_behavior=terms["tax_behavior"])
    if terms["metered"]:
        price["recurring"]["usage_type"] = "metered"
    return price


def new_price(call: Call, form: Form) -> Json:
    terms = terms_of(form)
    if form["product"]:
        return store(call, call.named("product", form, "product")["id"], terms)
    return store(call, new_product(call, form.nested("product_data")), terms)


def new_product(call: Call, form: Form) -> str:
    if form["id"] in call.live.products:
        raise form.refusal("id", "the product already exists.", code="resource_already_exists")
    id = call.live.create_product(form.require("name")["name"], form.metadata(), id=form["id"])
    call.live.products[id].update(form.pick("active", "description", "images"))
    return id


def sold(call: Call, form: Form, held: str | None = None) -> Json:
    """The `price` of a line, or what its `price_data` makes. Only the `held` may be archived."""
    form.at_most_one("price", "plan", "price_data")
    if form["price_data"]:
        price = new_price(call, form.nested("price_data"))
        price["active"] = False
        call.live.inline_prices.add(price["id"])
        return price
    name = "plan" if form["plan"] else "price"
    price = call.named("price", form.require(name), name)
    if price["id"] != held and not (
        price["active"] and call.live.products[price["product"]]["active"]
    ):
        raise form.refusal(name, "the price or its product is inactive.")
    return price


def recurring(call: Call, form: Form, held: str | None = None) -> Json:
    if not (price := sold(call, form, held))["recurring"]:
        raise form.refusal("price", "a subscription takes only recurring prices.")
    return price


def check_together(
    call: Call, form: Form, name: str, prices: list[Json], currency: str | None
) -> str:
    """Refuse prices that cannot share an invoice, and return its currency."""
    options = call.live.currency_options
    currency = currency or next((price["currency"] for price in prices), "")
    if not prices or any(
        currency not in (p["currency"], *options.get(p["id"], ())) for p in prices
    ):
        raise form.refusal(name, "give at least one price, and all in one currency.")
    repeated = [price for price in prices if price["recurring"]]
    if len({price["id"] for price in repeated}) < len(repeated):
        raise form.refusal(name, "a price can be in a subscription only once.")
    if len(set(map(objects.period_of, repeated))) > 1:
        raise form.refusal(name, "prices with different intervals are not simulated.")
    return currency


def _options(form: Form) -> dict[str, int]:
    options = form.nested("currency_options")
    for currency in options.given:
        options.nested(currency).choice("tax_behavior", form["tax_behavior"] or "unspecified")
    return {currency.lower(): options.nested(currency).unit_amount() for currency in options.given}


def _holder_of_key(call: Call, form: Form, but: str | None = None) -> Json | None:
    """The other price from which the lookup key is to be taken."""
    key = form.text("lookup_key", 200)
    holder = call.live.price_with_key(key) if key else None
    if not holder or holder["id"] == but:
        return None
    if not form["transfer_lookup_key"]:
        raise form.refusal("lookup_key", f"the price {holder['id']} already uses that key.")
    return holder
