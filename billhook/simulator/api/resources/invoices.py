"""Invoices."""

from billhook.simulator.account import objects
from billhook.simulator.account.changes import NO_CARD
from billhook.simulator.account.periods import DAY
from billhook.simulator.account.records import Declined, Impossible
from billhook.simulator.api.call import Call
from billhook.simulator.api.form import Form
from billhook.simulator.api.resources import coupons, payment_methods, tax_rates
from billhook.simulator.api.writes import Writes, deleted
from billhook.simulator.events import Json

writes = Writes("invoice")

_KEPT = ("custom_fields", "description", "footer", "statement_descriptor")
_ONLY_ON_DRAFTS = (
    *("automatic_tax", "automatically_finalizes_at", "collection_method", "days_until_due"),
    *("default_tax_rates", "discounts", "due_date", "number"),
)
_UNPLAYED = ("default_source", "from_invoice")
_PAYABLE = ("draft", "open", "uncollectible")


@writes.on("POST /v1/invoices", "InvoiceCreate", unplayed=_UNPLAYED)
def create(call: Call, form: Form) -> str:
    account, fields = call.live, _settings(call, form, "charge_automatically")
    if form["subscription"]:
        subscription = call.named("subscription", form, "subscription")
        customer = call.customer(subscription["customer"])["id"]
        items = [i for i in account.pending_items(customer, subscription["id"]) if i["parent"]]
        taxes = {name: subscription[name] for name in ("automatic_tax", "default_tax_rates")}
        fields = taxes | fields | {"parent": objects.invoice_parent(subscription)}
    else:
        customer = call.customer(form.require("customer")["customer"])["id"]
        includes = form["pending_invoice_items_behavior"] == "include"
        items = [i for i in account.invoice_items.naming(customer) if includes and not i["invoice"]]
    currency = form.currency() or next((item["currency"] for item in items), "usd")
    offers = coupons.offers(call, form, customer, currency, sum(item["amount"] for item in items))
    fields |= _timing(call, form, customer) | {"metadata": form.metadata()}
    fields["auto_advance"] = bool(form["auto_advance"] or form["automatically_finalizes_at"])
    return account.draft_invoice(customer, currency, items, offers, **fields)


@writes.on("POST /v1/invoices/<id>", "InvoiceUpdate", unplayed=_UNPLAYED)
def update(call: Call, form: Form, id: str) -> str:
    account, invoice = call.live, call.get("invoice", id)
    customer, is_draft = invoice["customer"], invoice["status"] == "draft"
    if not is_draft and (late := form.pick(*_ONLY_ON_DRAFTS)):
        raise form.refusal(
            min(late), "the invoice is no longer a draft.", code="invoice_not_editable"
        )
    edits = form.edits(invoice) | _settings(
        call, form, invoice["collection_method"], due=invoice["due_date"]
    )
    edits |= _timing(call, form, customer)
    if "discounts" in form:
        held, currency = invoice["discounts"], invoice["currency"]
        offers = coupons.offers(call, form, customer, currency, invoice["subtotal"], held)
        edits["discounts"] = account.redeem(offers, customer, invoice=id)
    account.edit_invoice(id, edits | form.pick("auto_advance"))
    return id


@writes.on("DELETE /v1/invoices/<id>")
def delete(call: Call, form: Form, id: str) -> Json:
    call.live.delete_invoice(call.get("invoice", id)["id"])
    return deleted("invoice", id)


@writes.on("POST /v1/invoices/<id>/finalize", "InvoiceFinalizeInvoice")
def finalize(call: Call, form: Form, id: str) -> str:
    _in_status(call, id, "draft").update(form.pick("auto_advance"))
    return call.live.finalize_invoice(id)


@writes.on("POST /v1/invoices/<id>/send", "InvoiceSendInvoice")
def send(call: Call, form: Form, id: str) -> str:
    return call.live.send_invoice(call.get("invoice", id)["id"])


@writes.on("POST /v1/invoices/<id>/void", "InvoiceVoidInvoice")
def void(call: Call, form: Form, id: str) -> str:
    return call.live.void_invoice(_in_status(call, id, "open", "uncollectible")["id"])


@writes.on("POST /v1/invoices/<id>/mark_uncollectible", "InvoiceMarkUncollectible")
def mark_uncollectible(call: Call, form: Form, id: str) -> str:
    return call.live.mark_uncollectible(_in_status(call, id, "open")["id"])


@writes.on("POST /v1/invoices/<id>/pay", "InvoicePay", unplayed=("forgive", "source"))
def pay(call: Call, form: Form, id: str) -> str:
    account, invoice = call.live, _in_status(call, id, *_PAYABLE)
    if form["paid_out_of_band"]:
        return account.pay_out_of_band(id)
    method = payment_methods.saved(call, form, "payment_method", invoice["customer"])
    method = method or account.method_for(invoice)
    if invoice["amount_due"] and not method:
        raise Impossible(NO_CARD, code="resource_missing")
    outcome = account.pay_invoice(id, method)
    if outcome == "declined":
        raise Declined(account.refusal_of(method))
    if outcome == "action_required":
        error = {"type": "card_error", "code": "invoice_payment_intent_requires_action"}
        raise Declined(error, "This payment requires additional user action.")
    return id


def _in_status(call: Call, id: str, *statuses: str) -> Json:
    return call.live.invoice_that_is(call.get("invoice", id)["id"], *statuses)


def _settings(call: Call, form: Form, method: str, due: int | None = None) -> Json:
    form.at_most_one("days_until_due", "due_date")
    has_term = form["days_until_due"] is not None or form["due_date"]
    if (form["collection_method"] or method) != "send_invoice":
        if has_term:
            raise form.refusal("collection_method", "only send_invoice has a due date.")
    elif form["collection_method"] and not (has_term or due):
        form.require("days_until_due")
    given = {name: form[name] for name in ("collection_method", "number") if form[name]}
    return form.pick(*_KEPT) | given | tax_rates.settings(call, form)


def _timing(call: Call, form: Form, customer: str) -> Json:
    """When an invoice is opened and due, and what pays it."""
    now = call.live.now(customer)
    payment_methods.saved(call, form, "default_payment_method", customer)
    form.time("automatically_finalizes_at", now)
    form.time("due_date", now)
    fields = form.pick("automatically_finalizes_at", "default_payment_method", "due_date")
    if (days := form.integer("days_until_due", 0, 3650)) is not None:
        fields["due_date"] = now + days * DAY
    return fields
