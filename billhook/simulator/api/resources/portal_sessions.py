"""Sessions of the customer portal."""

from billhook.simulator.account.objects import ENDED
from billhook.simulator.api.call import Call
from billhook.simulator.api.form import Form
from billhook.simulator.api.writes import Writes

writes = Writes("billing_portal.session")

_UNPLAYED = (
    "configuration",
    "flow_data.subscription_cancel.retention",
    "flow_data.subscription_pause",
    "flow_data.subscription_update_confirm.discounts",
)


@writes.on("POST /v1/billing_portal/sessions", "billing_portal.SessionCreate", unplayed=_UNPLAYED)
def create(call: Call, form: Form) -> str:
    customer, world = call.customer(form.require("customer")["customer"])["id"], call.live.world
    _check_flow(call, form.nested("flow_data"), customer)
    id = world.new_id("bps")
    session = {
        "id": id,
        "object": "billing_portal.session",
        "created": world.now(),
        "customer": customer,
        "flow": form["flow_data"],
        "livemode": world.livemode,
        "locale": form["locale"],
        "return_url": form.url("return_url"),
        "url": call.page_url("portal", id),
    }
    return call.live.add(session)


def _check_flow(call: Call, flow: Form, customer: str) -> None:
    flow.nested("after_completion").nested("redirect").url("return_url")
    if not (flow["type"] or "").startswith("subscription_"):
        return
    about = flow.require(flow["type"]).nested(flow["type"])
    subscription = call.named("subscription", about, "subscription")
    if subscription["customer"] != customer or subscription["status"] in ENDED:
        raise about.refusal("subscription", "it is not a running subscription of this customer.")
    held = {item["id"]: item for item in subscription["items"]["data"]}
    for item in about.each("items"):
        call.find(held, "subscription_item", item["id"], item.param("id"))
        if item["price"]:
            call.named("price", item, "price")
