"""Refunds."""

from billhook.simulator.account.records import Impossible
from billhook.simulator.api.call import Call
from billhook.simulator.api.form import Form
from billhook.simulator.api.writes import Writes

writes = Writes("refund")


@writes.on("POST /v1/refunds", "RefundCreate", unplayed=("currency", "customer", "origin"))
def create(call: Call, form: Form) -> str:
    if form["charge"]:
        intent = call.named("charge", form, "charge")["payment_intent"]
    else:
        intent = call.named("payment_intent", form.require("payment_intent"), "payment_intent")[
            "id"
        ]
    if any(
        not each["is_charge_refundable"] and each["status"] != "won"
        for each in call.live.disputes.naming(intent)
    ):
        raise Impossible("The charge has been charged back.", code="charge_disputed")
    amount = form.integer("amount", 1)
    return call.live.refund(intent, amount, reason=form["reason"], metadata=form.metadata())


@writes.on("POST /v1/refunds/<id>", "RefundUpdate")
def update(call: Call, form: Form, id: str) -> str:
    refund = call.get("refund", id)
    return call.live.edit(refund, form.edits(refund))
