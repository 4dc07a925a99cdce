"""Coupons, and the `discounts` parameter of other calls."""

from collections.abc import Sequence

from billhook.simulator.api.call import Call
from billhook.simulator.api.form import Form
from billhook.simulator.api.writes import Writes, deleted
from billhook.simulator.errors import no_such
from billhook.simulator.events import Json

writes = Writes("coupon")


@writes.on("POST /v1/coupons", "CouponCreate", unplayed=("currency_options",))
def create(call: Call, form: Form) -> str:
    form.at_most_one("amount_off", "percent_off")
    if form.integer("amount_off", 1):
        form.require("currency")
    elif not 0 < form.require("percent_off")["percent_off"] <= 100:
        raise form.refusal("percent_off", "must be more than 0, and 100 at most.")
    if (form["duration"] == "repeating") != bool(form.integer("duration_in_months", 1, 1200)):
        raise form.refusal("duration_in_months", "give it if, and only if, duration is repeating.")
    if form["id"] in call.live.coupons and "deleted" not in call.live.coupons[form["id"]]:
        raise form.refusal("id", "the coupon already exists.", code="resource_already_exists")
    for product in form.nested("applies_to")["products"] or ():
        call.get("product", product, "applies_to[products]")
    return call.live.create_coupon(
        form["id"],
        currency=form.currency(),
        duration=form["duration"] or "once",
        max_redemptions=form.integer("max_redemptions", 1),
        metadata=form.metadata(),
        redeem_by=form.time("redeem_by", call.live.now()),
        **form.pick("amount_off", "applies_to", "duration_in_months", "name", "percent_off"),
    )


@writes.on("POST /v1/coupons/<id>", "CouponUpdate", unplayed=("currency_options",))
def update(call: Call, form: Form, id: str) -> str:
    coupon = call.existing("coupon", id)
    return call.live.edit(coupon, form.edits(coupon, "name"))


@writes.on("DELETE /v1/coupons/<id>")
def delete(call: Call, form: Form, id: str) -> Json:
    """The discounts that it has given go on."""
    coupon = call.existing("coupon", id)
    call.live.emit("coupon.deleted", coupon)
    coupon.update(deleted=True, valid=False)
    for code in call.live.promotion_codes.values():
        if code["promotion"]["coupon"] == id:
            call.live.edit(code, {"active": False})
    return deleted("coupon", id)


def offers(
    call: Call,
    form: Form,
    customer: str | None,
    currency: str,
    amount: int,
    held: Sequence[str] = (),
) -> list[Json]:
    """What `discounts` asks for on a sale of this amount. A discount that is `held` can stay."""
    found = []
    for entry in form.each("discounts"):
        entry.at_most_one("coupon", "discount", "promotion_code")
        offer = _offer(call, entry, held)
        call.live.check_offer(offer, customer, currency, amount)
        found.append(offer)
    return found


def _offer(call: Call, entry: Form, held: Sequence[str]) -> Json:
    if entry["discount"]:
        if entry["discount"] not in held:
            raise no_such("discount", entry["discount"], 400, entry.param("discount"))
        return {"discount": entry["discount"]}
    if entry["promotion_code"]:
        code = call.named("promotion_code", entry, "promotion_code")
        return {"coupon": code["promotion"]["coupon"], "promotion_code": code["id"]}
    coupon = call.existing("coupon", entry.require("coupon")["coupon"], entry.param("coupon"))
    return {"coupon": coupon["id"], "promotion_code": None}
