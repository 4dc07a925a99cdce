"""Promotion codes: what a buyer types to get a coupon."""

from billhook.simulator.api.call import Call
from billhook.simulator.api.form import Form
from billhook.simulator.api.writes import Writes

writes = Writes("promotion_code")

_UNPLAYED = ("restrictions.currency_options",)


@writes.on("POST /v1/promotion_codes", "PromotionCodeCreate", unplayed=_UNPLAYED)
def create(call: Call, form: Form) -> str:
    promotion, limits = form.nested("promotion").require("coupon"), form.nested("restrictions")
    coupon = call.existing("coupon", promotion["coupon"], promotion.param("coupon"))
    if limits.integer("minimum_amount", 1):
        limits.require("minimum_amount_currency")
    return call.live.create_promotion_code(
        coupon["id"],
        form.text("code", 500),
        active=form["active"] is not False,
        customer=form["customer"] and call.customer(form["customer"])["id"],
        expires_at=form.time("expires_at", call.live.now()),
        max_redemptions=form.integer("max_redemptions", 1),
        metadata=form.metadata(),
        restrictions={
            "first_time_transaction": bool(limits["first_time_transaction"]),
            "minimum_amount": limits["minimum_amount"],
            "minimum_amount_currency": limits.currency("minimum_amount_currency"),
        },
    )


@writes.on("POST /v1/promotion_codes/<id>", "PromotionCodeUpdate", unplayed=_UNPLAYED)
def update(call: Call, form: Form, id: str) -> str:
    code = call.get("promotion_code", id)
    used_up = code["times_redeemed"] == code["max_redemptions"]
    if form["active"] and (used_up or not call.live.coupons[code["promotion"]["coupon"]]["valid"]):
        raise form.refusal("active", "the code can no longer be redeemed.")
    return call.live.edit(code, form.edits(code, "active"))
