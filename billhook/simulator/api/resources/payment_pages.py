"""The calls behind Checkout's own page. No SDK has them, but Stripe CLI's fixtures use them."""

from billhook.simulator.account.records import Declined
from billhook.simulator.api.call import Call
from billhook.simulator.api.form import Form
from billhook.simulator.api.resources import payment_methods
from billhook.simulator.api.writes import refusing
from billhook.simulator.events import Json


def retrieve(call: Call, id: str) -> Json:
    call.accept()
    session = call.get("checkout.session", id)
    return {"id": id, "object": "checkout.session", "session_id": id, "status": session["status"]}


def confirm(call: Call, id: str) -> Json:
    call.accept("expected_amount", "payment_method")
    session, form = call.get("checkout.session", id), Form(call.params)
    if form["expected_amount"] not in (None, str(session["amount_total"])):
        raise form.refusal(
            "expected_amount",
            f"the total is {session['amount_total']}.",
            code="checkout_amount_mismatch",
        )
    form.require("payment_method")
    with refusing():
        method = payment_methods.usable(call, form, session["customer"])
        outcome = call.live.outcome_of(method)
        call.live.complete_checkout(id, outcome, method=method)
        if outcome == "declined":
            raise Declined(call.live.refusal_of(method))
    return call.show(session)


writes = {"GET /v1/payment_pages/<id>": retrieve, "POST /v1/payment_pages/<id>/confirm": confirm}
