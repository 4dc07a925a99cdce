"""Customers."""

from billhook.simulator.account import cards
from billhook.simulator.account.payment_methods import decline_of
from billhook.simulator.account.records import Declined
from billhook.simulator.api.call import Call
from billhook.simulator.api.form import MAX_AMOUNT, Form
from billhook.simulator.api.resources import payment_methods
from billhook.simulator.api.writes import Writes
from billhook.simulator.events import Json

writes = Writes("customer")

_PERSONAL = ("description", "email", "name")
_KEPT = (*_PERSONAL, "address", "business_name", "individual_name", "invoice_prefix", "phone")
_DEFAULT = "default_payment_method"


@writes.on("POST /v1/customers", "CustomerCreate")
def create(call: Call, form: Form) -> str:
    details = dict.fromkeys(_PERSONAL) | _details(form)
    metadata, source = form.metadata(), _source(form)
    clock = form["test_clock"] and call.named("test_helpers.test_clock", form, "test_clock")["id"]
    settings = form.nested("invoice_settings")
    if settings[_DEFAULT] not in (None, form["payment_method"]):
        raise settings.refusal(_DEFAULT, "it must be the payment_method that is attached.")
    if method := payment_methods.given(call, form):
        call.live.check_attachable(method, None)
    details["invoice_settings"] = settings.given | {_DEFAULT: settings[_DEFAULT] and method}
    id = call.live.create_customer(metadata, test_clock=clock, source=source, **details)
    if method:
        call.live.attach(method, id)
    return id


@writes.on("POST /v1/customers/<id>", "CustomerUpdate")
def update(call: Call, form: Form, id: str) -> str:
    customer = call.customer(id, "id")
    metadata, details, source = form.metadata(customer["metadata"]), _details(form), _source(form)
    if "invoice_settings" in form:
        settings = form.nested("invoice_settings")
        payment_methods.saved(call, settings, _DEFAULT, id)
        details["invoice_settings"] = customer["invoice_settings"] | settings.given
    if form["default_source"]:
        if call.named("card", form, "default_source")["customer"] != id:
            raise form.refusal("default_source", "it is another customer's.")
        details["default_source"] = form["default_source"]
    if source:
        details["default_source"] = call.live.create_source(source, id)
    return call.live.update_customer(id, metadata, **details)


@writes.on("DELETE /v1/customers/<id>")
def delete(call: Call, form: Form, id: str) -> str:
    return call.live.delete_customer(call.customer(id, "id")["id"])


def _details(form: Form) -> Json:
    form.choice("tax_exempt", "none")
    details = form.pick(*_KEPT, "preferred_locales", "shipping")
    if "balance" in form:
        details["balance"] = form.integer("balance", -MAX_AMOUNT) or 0
    return details


def _source(form: Form) -> cards.Card | None:
    if not form["source"]:
        return None
    card = payment_methods.card_of_token(form, "source")
    if not card.attaches:
        raise Declined(decline_of(card))
    return card
