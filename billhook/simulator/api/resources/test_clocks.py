"""Test clocks, which have finished advancing by the time they answer."""

from billhook.simulator.api.call import Call
from billhook.simulator.api.form import Form
from billhook.simulator.api.writes import Writes, deleted
from billhook.simulator.events import Json

writes = Writes("test_helpers.test_clock")

_PATH = "/v1/test_helpers/test_clocks"


@writes.on(f"POST {_PATH}", "test_helpers.TestClockCreate", unplayed=("customer",))
def create(call: Call, form: Form) -> str:
    id = call.live.create_test_clock(form.time("frozen_time", 0))
    call.live.test_clocks[id]["name"] = form["name"]
    return id


@writes.on(f"POST {_PATH}/<id>/advance", "test_helpers.TestClockAdvance")
def advance(call: Call, form: Form, id: str) -> str:
    now = call.get("test_helpers.test_clock", id)["frozen_time"]
    call.live.advance(form.time("frozen_time", now) - now, test_clock=id)
    return id


@writes.on(f"DELETE {_PATH}/<id>")
def delete(call: Call, form: Form, id: str) -> Json:
    """Its customers go with it."""
    clock = call.existing("test_helpers.test_clock", id)
    for customer in list(call.live.customers.values()):
        if customer.get("test_clock") == id:
            call.live.delete_customer(customer["id"])
    clock["deleted"] = True
    return deleted("test_helpers.test_clock", id)
