"""A subscription's items, changed one at a time."""

from billhook.simulator.api.call import Call
from billhook.simulator.api.expansion import expanded
from billhook.simulator.api.form import Form
from billhook.simulator.api.resources import subscriptions
from billhook.simulator.api.writes import Writes, deleted
from billhook.simulator.errors import no_such
from billhook.simulator.events import Json

writes = Writes("item")

_UNPLAYED = ("discounts",)


@writes.on("POST /v1/subscription_items", "SubscriptionItemCreate", unplayed=_UNPLAYED)
def create(call: Call, form: Form) -> Json:
    return _change(call, form, call.named("subscription", form, "subscription"), {})


@writes.on("GET /v1/subscription_items/<id>")
def retrieve(call: Call, form: Form, id: str) -> Json:
    items = _holder(call, id)["items"]["data"]
    return expanded(call, next(item for item in items if item["id"] == id), "item")


@writes.on("POST /v1/subscription_items/<id>", "SubscriptionItemUpdate", unplayed=_UNPLAYED)
def update(call: Call, form: Form, id: str) -> Json:
    return _change(call, form, _holder(call, id), {"id": id})


@writes.on("DELETE /v1/subscription_items/<id>", "SubscriptionItemDelete")
def delete(call: Call, form: Form, id: str) -> Json:
    _change(call, form, _holder(call, id), {"id": id, "deleted": True})
    return deleted("subscription_item", id)


def _holder(call: Call, id: str) -> Json:
    for subscription in call.account.subscriptions.values():
        if any(item["id"] == id for item in subscription["items"]["data"]):
            return subscription
    raise no_such("subscription_item", id)


def _change(call: Call, form: Form, subscription: Json, which: Json) -> Json:
    """Make the change, and return the item: as it would be, if it is new and awaits payment."""
    how = form.pick("payment_behavior", "proration_behavior", "proration_date")
    item = form.pick(*form.given.keys() - {*how, "expand", "subscription"}) | which
    change = subscriptions.change_of(call, Form(how | {"items": []}), subscription, [Form(item)])
    call.live.change_subscription(subscription["id"], change)
    added = change.fields["items"][-1]
    held = (item for item in subscription["items"]["data"] if item["id"] == (which or added)["id"])
    return expanded(call, next(held, added), "item")
