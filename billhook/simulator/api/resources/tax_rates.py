"""Tax rates, and the parameters by which other calls ask for tax."""

from billhook.simulator.account import objects
from billhook.simulator.api.call import Call
from billhook.simulator.api.form import Form
from billhook.simulator.api.writes import Writes
from billhook.simulator.events import Json

writes = Writes("tax_rate")

_KEPT = ("active", "country", "description", "display_name", "jurisdiction", "state", "tax_type")


@writes.on("POST /v1/tax_rates", "TaxRateCreate")
def create(call: Call, form: Form) -> str:
    fields = form.pick(*_KEPT) | {"metadata": form.metadata()}
    return call.live.create_tax_rate(form["percentage"], inclusive=form["inclusive"], **fields)


@writes.on("POST /v1/tax_rates/<id>", "TaxRateUpdate")
def update(call: Call, form: Form, id: str) -> str:
    rate = call.get("tax_rate", id)
    return call.live.edit(rate, form.edits(rate, *_KEPT))


def listed(call: Call, form: Form, name: str = "tax_rates") -> list[Json]:
    return [call.get("tax_rate", id, form.param(name)) for id in form[name] or ()]


def settings(call: Call, form: Form) -> Json:
    """Those of `automatic_tax` and `default_tax_rates` that are given, as an object holds them."""
    fields: Json = {}
    if "automatic_tax" in form:
        fields["automatic_tax"] = objects.automatic_tax(
            bool(form.nested("automatic_tax")["enabled"])
        )
    if "default_tax_rates" in form:
        fields["default_tax_rates"] = listed(call, form, "default_tax_rates")
    if form["default_tax_rates"] and form.nested("automatic_tax")["enabled"]:
        raise form.refusal("default_tax_rates", "give either it or automatic_tax.")
    return fields
