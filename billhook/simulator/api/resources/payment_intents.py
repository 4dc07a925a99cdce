"""PaymentIntents."""

from billhook.simulator.account import cards
from billhook.simulator.account.cards import Outcome
from billhook.simulator.account.payment_methods import decline_of
from billhook.simulator.account.records import Declined, Impossible
from billhook.simulator.api.call import Call
from billhook.simulator.api.form import Form
from billhook.simulator.api.resources import payment_methods
from billhook.simulator.api.writes import Writes
from billhook.simulator.errors import missing
from billhook.simulator.events import Json

writes = Writes("payment_intent")

_KEPT = (
    *("capture_method", "confirmation_method", "description", "receipt_email"),
    *("setup_future_usage", "shipping", "statement_descriptor_suffix"),
)
_UNPLAYED = ("payment_method_data", "payment_method_options.card.capture_method")
_FORMERLY = ("payment_method_types",)
_UNCONFIRMED = ("requires_payment_method", "requires_confirmation", "requires_action")


@writes.on(
    "POST /v1/payment_intents", "PaymentIntentCreate", unplayed=_UNPLAYED, formerly=_FORMERLY
)
def create(call: Call, form: Form) -> str:
    customer = form["customer"] and call.customer(form["customer"])["id"]
    amount, currency, metadata = form.integer("amount", 1), form.currency(), form.metadata()
    if form["confirm"]:
        form.require("payment_method")
    method = payment_methods.usable(call, form, customer)
    fields = {"receipt_email": None} | form.pick(*_KEPT) | _with_method(method)
    id = call.live.open_intent(amount, currency, customer, metadata=metadata, **fields)
    return (
        confirm(call, Form(form.pick("error_on_requires_action", "off_session")), id)
        if form["confirm"]
        else id
    )


@writes.on(
    "POST /v1/payment_intents/<id>", "PaymentIntentUpdate", unplayed=_UNPLAYED, formerly=_FORMERLY
)
def update(call: Call, form: Form, id: str) -> str:
    intent = call.get("payment_intent", id)
    edits = form.edits(intent, *_KEPT)
    if form.pick("amount", "capture_method", "currency", "customer", "payment_method"):
        _check_own(call, _in_status(intent, *_UNCONFIRMED))
        edits["amount"] = form.integer("amount", 1) or intent["amount"]
        edits["currency"] = form.currency() or intent["currency"]
        edits["customer"] = (
            call.customer(form["customer"])["id"] if form["customer"] else intent["customer"]
        )
        edits |= _with_method(payment_methods.usable(call, form, edits["customer"]))
    intent.update(edits)
    return call.live.add(intent)


@writes.on(
    "POST /v1/payment_intents/<id>/confirm",
    "PaymentIntentConfirm",
    unplayed=(*_UNPLAYED, "amount_to_confirm"),
    formerly=_FORMERLY,
)
def confirm(call: Call, form: Form, id: str) -> str:
    intent = _in_status(call.get("payment_intent", id), *_UNCONFIRMED)
    method = payment_methods.usable(call, form, intent["customer"]) or intent["payment_method"]
    if not method:
        raise missing("payment_method")
    unattended = form["off_session"] or form["error_on_requires_action"]
    needs_buyer = unattended and call.live.outcome_of(method) == "action_required"
    forced: Outcome | None = "declined" if needs_buyer else None
    if payments := call.live.invoice_payments.naming(id):
        outcome = call.live.pay_invoice(payments[0]["invoice"], method, forced)
    else:
        _check_own(call, intent)
        intent.update(form.pick(*_KEPT))
        outcome = call.live.confirm_intent(id, method, forced)
    if outcome == "declined":
        if needs_buyer:
            intent["last_payment_error"] = decline_of(cards.NEEDS_BUYER)
        raise Declined(intent["last_payment_error"] | {"payment_intent": intent})
    return id


@writes.on("POST /v1/payment_intents/<id>/capture", "PaymentIntentCapture")
def capture(call: Call, form: Form, id: str) -> str:
    intent = _in_status(call.get("payment_intent", id), "requires_capture")
    form.choice("final_capture", True)
    amount = form.integer("amount_to_capture", 1, intent["amount"])
    intent.update(form.edits(intent))
    return call.live.capture(id, amount)


@writes.on("POST /v1/payment_intents/<id>/cancel", "PaymentIntentCancel")
def cancel(call: Call, form: Form, id: str) -> str:
    intent = _in_status(call.get("payment_intent", id), *_UNCONFIRMED, "requires_capture")
    if intent["status"] != "requires_capture":
        _check_own(call, intent)
    return call.live.cancel_intent(id, form["cancellation_reason"])


def _with_method(method: str | None) -> Json:
    return {"payment_method": method, "status": "requires_confirmation"} if method else {}


def _in_status(intent: Json, *statuses: str) -> Json:
    if intent["status"] not in statuses:
        message = f"This PaymentIntent's status is {intent['status']}, not {' or '.join(statuses)}."
        raise Impossible(message, code="payment_intent_unexpected_state")
    return intent


def _check_own(call: Call, intent: Json) -> None:
    if call.live.invoice_payments.naming(intent["id"]) or call.live.sessions.naming(intent["id"]):
        raise Impossible(
            "This PaymentIntent belongs to an invoice or a session. Change that instead."
        )
