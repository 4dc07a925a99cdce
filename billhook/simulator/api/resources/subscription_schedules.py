"""Subscription schedules, made from a running subscription."""

from billhook.simulator.account import objects, periods
from billhook.simulator.account.phases import phase_item
from billhook.simulator.account.schedules import MAX_PHASES
from billhook.simulator.api.call import Call
from billhook.simulator.api.form import Form
from billhook.simulator.api.resources import (
    coupons,
    payment_methods,
    prices,
    subscriptions,
    tax_rates,
)
from billhook.simulator.api.writes import Writes
from billhook.simulator.errors import not_simulated
from billhook.simulator.events import Json

writes = Writes("subscription_schedule")

UNPLAYED = ("default_settings", "phases.add_invoice_items", "phases.items.discounts")


@writes.on("POST /v1/subscription_schedules", "SubscriptionScheduleCreate")
def create(call: Call, form: Form) -> str:
    if not form["from_subscription"]:
        raise not_simulated("customer", "in place of from_subscription")
    if others := form.given.keys() - {"expand", "from_subscription"}:
        raise form.refusal(min(others), "with from_subscription, set it in an update afterwards.")
    return call.live.create_schedule(call.named("subscription", form, "from_subscription")["id"])


@writes.on("POST /v1/subscription_schedules/<id>", "SubscriptionScheduleUpdate", unplayed=UNPLAYED)
def update(call: Call, form: Form, id: str) -> str:
    schedule = _active(call, id)
    fields = form.edits(schedule)
    if form.choice("end_behavior", "cancel", "release"):
        fields["end_behavior"] = form["end_behavior"]
    if form["phases"]:
        fields["phases"] = _phases(call, form, schedule)
    return call.live.update_schedule(
        id, form["proration_behavior"] or "create_prorations", **fields
    )


@writes.on("POST /v1/subscription_schedules/<id>/release", "SubscriptionScheduleRelease")
def release(call: Call, form: Form, id: str) -> str:
    return call.live.release_schedule(
        _active(call, id)["id"], keep_end=bool(form["preserve_cancel_date"])
    )


@writes.on("POST /v1/subscription_schedules/<id>/cancel", "SubscriptionScheduleCancel")
def cancel(call: Call, form: Form, id: str) -> str:
    money = {name: form[name] is not False for name in ("invoice_now", "prorate")}
    call.live.end_subscription(_active(call, id)["subscription"], **money)
    return id


def _active(call: Call, id: str) -> Json:
    return call.live.active_schedule(call.get("subscription_schedule", id)["id"])


def _phases(call: Call, form: Form, schedule: Json) -> list[Json]:
    """The present phase and those to come. Each begins where the one before it ends."""
    subscription, present = (
        call.live.subscriptions[schedule["subscription"]],
        schedule["current_phase"],
    )
    now, phases = call.live.now(schedule["customer"]), []
    start = form.each("phases")[0].require("start_date")["start_date"]
    for given in form.each("phases"):
        if (now if given["start_date"] == "now" else given["start_date"]) not in (None, start):
            raise given.refusal("start_date", "a phase must begin where the one before it ends.")
        if start == "now":
            raise given.refusal("start_date", "the start of the present phase cannot be changed.")
        phases.append(phase := _phase(call, given, subscription, start, now))
        start = phase["end_date"]
    if present["start_date"] not in (phase["start_date"] for phase in phases):
        raise form.refusal("phases", "the start of the present phase cannot be changed.")
    phases = [phase for phase in phases if phase["end_date"] > max(now, present["start_date"])]
    if not 0 < len(phases) <= MAX_PHASES:
        raise form.refusal("phases", f"give from 1 to {MAX_PHASES} present and future phases.")
    return phases


def _phase(call: Call, form: Form, subscription: Json, start: int, now: int) -> Json:
    customer, currency = subscription["customer"], subscription["currency"]
    items = [_item(call, each, subscription) for each in form.each("items")]
    prices.check_together(call, form, "items", [item["price"] for item in items], currency)
    form.at_most_one("duration", "end_date")
    form.choice("currency", currency)
    lasts = form.nested("duration")
    every = lasts.given | {"interval_count": lasts.integer("interval_count", 1, 1000) or 1}
    end = now if form["end_date"] == "now" else form.time("end_date", start)
    end = end or periods.after(start, every if form["duration"] else items[0]["price"]["recurring"])
    amount = sum(call.live.unit_amount(i["price"], currency) * i.get("quantity", 0) for i in items)
    unset = {"automatic_tax": objects.automatic_tax(), "default_tax_rates": []}
    plain = ("billing_cycle_anchor", "collection_method", "description", "invoice_settings")
    return {
        **unset | tax_rates.settings(call, form),
        **{name: form[name] for name in plain},
        "currency": currency,
        "default_payment_method": payment_methods.saved(
            call, form, "default_payment_method", customer
        ),
        "discounts": coupons.offers(
            call, form, customer, currency, amount, subscription["discounts"]
        ),
        "end_date": end,
        "items": list(map(phase_item, items)),
        "metadata": {key: value or "" for key, value in (form["metadata"] or {}).items()}
        | form.metadata(),
        "proration_behavior": form["proration_behavior"] or "create_prorations",
        "start_date": start,
        "trial_end": _trial_end(form, subscription, start, end),
    }


def _item(call: Call, form: Form, subscription: Json) -> Json:
    held = {item["price"]["id"] for item in subscription["items"]["data"]}
    price = prices.recurring(call, form, form["price"] if form["price"] in held else None)
    return {
        "metadata": form.metadata(),
        "price": price,
        "tax_rates": tax_rates.listed(call, form),
        **subscriptions.seats(form, price, 1),
    }


def _trial_end(form: Form, subscription: Json, start: int, end: int) -> int | None:
    """The end of a phase's trial, which can only be the one that the subscription has."""
    if not (trial_end := end if form["trial"] else form["trial_end"]) or trial_end == "now":
        return None
    if form["billing_cycle_anchor"] == "phase_start":
        raise form.refusal("billing_cycle_anchor", "a phase with a trial cannot have phase_start.")
    if not start <= trial_end <= end:
        raise form.refusal("trial_end", "it must be within the phase.")
    if trial_end != subscription["trial_end"]:
        raise not_simulated(form.param("trial_end"), "for another trial than the subscription's")
    return int(trial_end)
