"""Invoice items: one-off charges and credits."""

from billhook.simulator.account import objects
from billhook.simulator.api.call import Call
from billhook.simulator.api.form import MAX_AMOUNT, MAX_QUANTITY, Form
from billhook.simulator.api.resources import prices, tax_rates
from billhook.simulator.api.writes import Writes, deleted
from billhook.simulator.events import Json

writes = Writes("invoiceitem")

_KEPT = ("description", "discountable", "period")


@writes.on("POST /v1/invoiceitems", "InvoiceItemCreate", unplayed=("discounts",))
def create(call: Call, form: Form) -> str:
    customer = call.customer(form.require("customer")["customer"])["id"]
    fields: Json = form.pick(*_KEPT) | {
        "metadata": form.metadata(),
        "tax_rates": tax_rates.listed(call, form),
    }
    holders = [
        _owned(call, form, kind, customer) for kind in ("invoice", "subscription") if form[kind]
    ]
    fields |= _cost(call, form, form.currency() or next((h["currency"] for h in holders), None))
    if form["invoice"]:
        invoice = call.live.invoice_that_is(form["invoice"], "draft")
        if not invoice["lines"]["data"] and not form["subscription"]:
            invoice["currency"] = fields["currency"]
    if any(holder["currency"] != fields["currency"] for holder in holders):
        raise form.refusal("currency", "an invoice cannot combine currencies.")
    if any((holder.get("managed_payments") or {}).get("enabled") for holder in holders):
        raise form.refusal("subscription", "it was made with Managed Payments.")
    if form["subscription"]:
        details = {"subscription": form["subscription"]}
        fields["parent"] = {"type": "subscription_details", "subscription_details": details}
    return call.live.create_invoice_item(customer, invoice=form["invoice"], **fields)


@writes.on("DELETE /v1/invoiceitems/<id>")
def delete(call: Call, form: Form, id: str) -> Json:
    call.live.delete_invoice_item(call.get("invoiceitem", id)["id"])
    return deleted("invoiceitem", id)


def _owned(call: Call, form: Form, kind: str, customer: str) -> Json:
    if (holder := call.named(kind, form, kind))["customer"] != customer:
        raise form.refusal(kind, "it is another customer's.")
    return holder


def _cost(call: Call, form: Form, currency: str | None) -> Json:
    form.at_most_one("amount", "price_data", "pricing", "unit_amount_decimal")
    form.at_most_one("amount", "quantity")
    form.choice("tax_behavior", "exclusive", "unspecified")
    quantity = 1 if form["quantity"] is None else form.integer("quantity", 0, MAX_QUANTITY)
    if not (form["pricing"] or form["price_data"]):
        if form["unit_amount_decimal"]:
            amount = form.unit_amount(-MAX_AMOUNT) * quantity
        else:
            amount = form.require("amount").integer("amount", -MAX_AMOUNT)
        return {"amount": amount, "currency": currency or "usd", "quantity": quantity}
    price = prices.sold(call, form.nested("pricing") if form["pricing"] else form)
    if price["recurring"]:
        raise form.refusal("pricing", "an invoice item takes only a one-time price.")
    currency = currency or price["currency"]
    unit = call.live.unit_amount(price, currency)
    return {
        "amount": unit * quantity,
        "currency": currency,
        "description": form["description"] or call.live.products[price["product"]]["name"],
        "pricing": objects.pricing(price, unit),
        "quantity": quantity,
    }
