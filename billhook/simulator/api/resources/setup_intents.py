"""SetupIntents."""

from billhook.simulator.account.records import Impossible
from billhook.simulator.api.call import Call
from billhook.simulator.api.form import Form
from billhook.simulator.api.resources import payment_methods
from billhook.simulator.api.writes import Writes
from billhook.simulator.errors import missing
from billhook.simulator.events import Json

writes = Writes("setup_intent")

_UNPLAYED = ("attach_to_self", "payment_method_data", "single_use")


@writes.on(
    "POST /v1/setup_intents",
    "SetupIntentCreate",
    unplayed=_UNPLAYED,
    formerly=("payment_method_types",),
)
def create(call: Call, form: Form) -> str:
    customer = form["customer"] and call.customer(form["customer"])["id"]
    if form["confirm"]:
        form.require("payment_method")
    method = payment_methods.usable(call, form, customer)
    fields: Json = form.pick("description", "usage") | {"metadata": form.metadata()}
    id = call.live.open_setup_intent(customer, payment_method=method, **fields)
    return confirm(call, Form({}), id) if form["confirm"] else id


@writes.on("POST /v1/setup_intents/<id>/confirm", "SetupIntentConfirm", unplayed=_UNPLAYED)
def confirm(call: Call, form: Form, id: str) -> str:
    intent = _unfinished(call, id)
    method = payment_methods.usable(call, form, intent["customer"]) or intent["payment_method"]
    if not method:
        raise missing("payment_method")
    return call.live.confirm_setup_intent(id, method)


@writes.on("POST /v1/setup_intents/<id>/cancel", "SetupIntentCancel")
def cancel(call: Call, form: Form, id: str) -> str:
    intent = _unfinished(call, id)
    intent.update(status="canceled", cancellation_reason=form["cancellation_reason"])
    call.live.emit("setup_intent.canceled", intent)
    return id


def _unfinished(call: Call, id: str) -> Json:
    if (intent := call.get("setup_intent", id))["status"] in ("canceled", "succeeded"):
        message = f"This SetupIntent's status is {intent['status']}."
        raise Impossible(message, code="setup_intent_unexpected_state")
    return intent
