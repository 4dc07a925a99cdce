"""Plans: the older view of recurring prices."""

from billhook.simulator.api.call import Call
from billhook.simulator.api.form import Form
from billhook.simulator.api.resources import prices
from billhook.simulator.api.writes import Writes, deleted
from billhook.simulator.errors import no_such
from billhook.simulator.events import Json

writes = Writes("plan")


@writes.on("POST /v1/plans", "PlanCreate", unplayed=("id", "trial_period_days"))
def create(call: Call, form: Form) -> Json:
    given = form.pick("billing_scheme", "currency", "metadata") | {
        "product" if isinstance(form["product"], str) else "product_data": form.require("product")[
            "product"
        ],
        "recurring": form.pick("interval", "interval_count", "usage_type"),
        "unit_amount": form.require("amount").integer("amount", 0),
    }
    price = prices.new_price(call, Form(given))
    price.update(form.pick("active", "nickname"))
    return _as_plan(price)


@writes.on("GET /v1/plans/<id>")
def retrieve(call: Call, form: Form, id: str) -> Json:
    return _as_plan(_price(call, id))


@writes.on("POST /v1/plans/<id>", "PlanUpdate", unplayed=("product", "trial_period_days"))
def update(call: Call, form: Form, id: str) -> Json:
    price = _price(call, id)
    call.live.edit(price, form.edits(price, "active", "nickname"))
    return _as_plan(price)


@writes.on("DELETE /v1/plans/<id>")
def delete(call: Call, form: Form, id: str) -> Json:
    """Its subscribers keep it, so it stays as an archived price."""
    call.live.edit(_price(call, id), {"active": False})
    return deleted("plan", id)


def _price(call: Call, id: str) -> Json:
    if not (price := call.find(call.account.prices, "plan", id))["recurring"]:
        raise no_such("plan", id)
    return price


def _as_plan(price: Json) -> Json:
    same = ("id", "active", "created", "currency", "livemode", "metadata", "nickname", "product")
    plan = {name: price[name] for name in same}
    return plan | {"object": "plan", "amount": price["unit_amount"], **price["recurring"]}
