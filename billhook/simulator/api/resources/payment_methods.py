"""PaymentMethods, made from Stripe's test cards and test bank accounts."""

from billhook.simulator.account import cards
from billhook.simulator.account.records import Declined, Impossible
from billhook.simulator.api.call import Call
from billhook.simulator.api.form import Form
from billhook.simulator.api.writes import Writes
from billhook.simulator.errors import no_such
from billhook.simulator.events import Json

writes = Writes("payment_method")


@writes.on(
    "POST /v1/payment_methods", "PaymentMethodCreate", unplayed=("customer", "payment_method")
)
def create(call: Call, form: Form) -> str:
    fields: Json = form.pick("allow_redisplay", "billing_details") | {"metadata": form.metadata()}
    if form.require("type").choice("type", "card", "sepa_debit") == "sepa_debit":
        account = form.require("sepa_debit").nested("sepa_debit")
        if not (debit := cards.DEBITS.get(account["iban"])):
            raise account.refusal("iban", f"use one of {', '.join(cards.DEBITS)}.")
        return call.live.create_debit(account["iban"], debit, **fields)
    card = form.require("card").nested("card")
    if card["token"]:
        return call.live.create_card(card_of_token(card, "token"), **fields)
    if not (known := cards.numbered(card.require("number")["number"].replace(" ", ""))):
        error = {"type": "card_error", "code": "incorrect_number", "param": card.param("number")}
        raise Declined(error, "That is none of the simulated test cards.")
    card.integer("exp_month", 1, 12)
    id = call.live.create_card(known, **fields)
    call.live.payment_methods[id]["card"].update(card.pick("exp_month", "exp_year"))
    return id


@writes.on("POST /v1/payment_methods/<id>", "PaymentMethodUpdate")
def update(call: Call, form: Form, id: str) -> str:
    method = call.get("payment_method", id)
    if not method["customer"]:
        raise Impossible("A payment method must be attached to a customer to be updated.")
    edits = form.edits(method, "allow_redisplay")
    edits["billing_details"] = method["billing_details"] | form.nested("billing_details").given
    if "card" in method:
        edits["card"] = method["card"] | form.nested("card").pick("exp_month", "exp_year")
    return call.live.edit(method, edits)


@writes.on("POST /v1/payment_methods/<id>/attach", "PaymentMethodAttach")
def attach(call: Call, form: Form, id: str) -> str:
    customer = call.customer(form.require("customer")["customer"])
    return call.live.attach(_resolved(call, id, "id"), customer["id"])


@writes.on("POST /v1/payment_methods/<id>/detach", "PaymentMethodDetach")
def detach(call: Call, form: Form, id: str) -> str:
    return call.live.detach(call.get("payment_method", id)["id"])


def given(call: Call, form: Form) -> str | None:
    """The id of the form's `payment_method`, if it has one."""
    id = form["payment_method"]
    return _resolved(call, id, form.param("payment_method")) if id else None


def usable(call: Call, form: Form, customer: str | None) -> str | None:
    """The form's `payment_method`, which must be this customer's or nobody's."""
    if method := given(call, form):
        call.live.check_usable(method, customer)
    return method


def saved(call: Call, form: Form, name: str, customer: str) -> str | None:
    """The payment method that a parameter names, which the customer must have saved."""
    id: str | None = form[name]
    if id and (
        cards.named(id, "pm_card_")
        or call.named("payment_method", form, name)["customer"] != customer
    ):
        message = (
            f"the customer has no payment method {id}. Attach it, and use the id that you get."
        )
        raise form.refusal(name, message)
    return id


def card_of_token(form: Form, name: str) -> cards.Card:
    if not (card := cards.named(form[name], "tok_")):
        raise no_such("token", form[name], 400, form.param(name))
    return card


def _resolved(call: Call, id: str, param: str) -> str:
    """As in Stripe, each use of a name such as `pm_card_visa` makes a new payment method."""
    if card := cards.named(id, "pm_card_"):
        return call.live.create_card(card)
    return str(call.get("payment_method", id, param)["id"])
