"""Products."""

from billhook.simulator.account.records import Impossible
from billhook.simulator.api.call import Call
from billhook.simulator.api.form import Form
from billhook.simulator.api.resources import prices
from billhook.simulator.api.writes import Writes, deleted
from billhook.simulator.events import Json

writes = Writes("product")

_KEPT = ("active", "description", "images", "marketing_features", "name", "statement_descriptor")


@writes.on("POST /v1/products", "ProductCreate")
def create(call: Call, form: Form) -> str:
    data = form.nested("default_price_data")
    terms = prices.terms_of(data) if form["default_price_data"] else None
    id = prices.new_product(call, form)
    call.live.products[id].update(form.pick(*_KEPT, "tax_code", "unit_label", "url"))
    if terms:
        call.live.products[id]["default_price"] = prices.store(call, id, terms)["id"]
    return id


@writes.on("POST /v1/products/<id>", "ProductUpdate")
def update(call: Call, form: Form, id: str) -> str:
    product = call.get("product", id)
    if form["default_price"] and call.named("price", form, "default_price")["product"] != id:
        raise form.refusal("default_price", "it is another product's.")
    if "name" in form:
        form.require("name")
    edits = form.edits(product, *_KEPT, "default_price", "tax_code", "unit_label", "url")
    return call.live.edit(product, edits)


@writes.on("DELETE /v1/products/<id>")
def delete(call: Call, form: Form, id: str) -> Json:
    call.get("product", id)
    if any(price["product"] == id for price in call.live.prices.values()):
        raise Impossible("This product has prices, so it cannot be deleted. Archive it instead.")
    call.live.emit("product.deleted", call.live.products.pop(id))
    return deleted("product", id)
