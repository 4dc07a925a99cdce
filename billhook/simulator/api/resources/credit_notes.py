"""Credit notes."""

from fractions import Fraction

from billhook.simulator.account import amounts
from billhook.simulator.api.call import Call
from billhook.simulator.api.form import MAX_QUANTITY, Form
from billhook.simulator.api.writes import Writes
from billhook.simulator.events import Json

writes = Writes("credit_note")

_UNPLAYED = ("lines.tax_amounts", "lines.tax_rates", "refunds")


@writes.on("POST /v1/credit_notes", "CreditNoteCreate", unplayed=_UNPLAYED)
def create(call: Call, form: Form) -> str:
    invoice = call.named("invoice", form, "invoice")
    form.at_most_one("amount", "lines")
    credits = [_line(call, invoice, line) for line in form.each("lines")]
    amount = (
        sum(total for _, total in credits)
        if credits
        else form.require("amount").integer("amount", 1)
    )
    return call.live.create_credit_note(
        invoice["id"],
        amount,
        refund=form.integer("refund_amount", 0) or 0,
        credit=form.integer("credit_amount", 0) or 0,
        out_of_band=form.integer("out_of_band_amount", 0) or 0,
        lines=[line for line, _ in credits],
        metadata=form.metadata(),
        **form.pick("effective_at", "memo", "reason"),
    )


@writes.on("POST /v1/credit_notes/<id>", "CreditNoteUpdate")
def update(call: Call, form: Form, id: str) -> str:
    note = call.get("credit_note", id)
    return call.live.edit(note, form.edits(note, "memo"))


@writes.on("POST /v1/credit_notes/<id>/void", "CreditNoteVoidCreditNote")
def void(call: Call, form: Form, id: str) -> str:
    return call.live.void_credit_note(call.get("credit_note", id)["id"])


def _line(call: Call, invoice: Json, form: Form) -> tuple[Json, int]:
    """A line of the note, and what it credits with its share of discounts and tax."""
    world = call.live.world
    line = {
        "id": world.new_id("cnli"),
        "object": "credit_note_line_item",
        "livemode": world.livemode,
    }
    line |= form.pick("description", "invoice_line_item", "quantity", "type")
    if form["type"] == "custom_line_item":
        amount = form.unit_amount() * (form.integer("quantity", 1, MAX_QUANTITY) or 1)
        return line | {"amount": amount}, amount
    billed = {each["id"]: each for each in invoice["lines"]["data"] if each["amount"] > 0}
    id = form.require("invoice_line_item")["invoice_line_item"]
    of = call.find(billed, "line item", id, form.param("invoice_line_item"))
    form.at_most_one("amount", "quantity")
    if form["quantity"] is None:
        share = Fraction(form.require("amount").integer("amount", 1, of["amount"]), of["amount"])
    else:
        share = Fraction(form.integer("quantity", 1, of["quantity"]), of["quantity"])
    off = sum(each["amount"] for each in of["discount_amounts"])
    added = sum(tax["amount"] for tax in of["taxes"] if tax["tax_behavior"] == "exclusive")
    line["amount"] = amounts.rounded(of["amount"] * share)
    return line, amounts.rounded((of["amount"] - off + added) * share)
