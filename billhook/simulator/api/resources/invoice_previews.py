"""Previews of invoices, made by carrying out the real calls on a copy of the account."""

from dataclasses import replace

from billhook.simulator.account.objects import ENDED
from billhook.simulator.account.previews import as_preview
from billhook.simulator.api.call import Call
from billhook.simulator.api.expansion import expanded
from billhook.simulator.api.form import Form
from billhook.simulator.api.resources import subscription_schedules, subscriptions
from billhook.simulator.api.writes import Writes
from billhook.simulator.errors import ApiError, not_simulated
from billhook.simulator.events import Json

writes = Writes("invoice")

_UNPLAYED = (
    "invoice_items",
    *(f"schedule_details.{name}" for name in subscription_schedules.UNPLAYED),
    *(
        f"subscription_details.{name}"
        for name in ("items.discounts", "pause", "resume_at", "start_date")
    ),
)


@writes.on("POST /v1/invoices/create_preview", "InvoiceCreatePreview", unplayed=_UNPLAYED)
def create(call: Call, form: Form) -> Json:
    form.at_most_one("schedule", "subscription")
    if form["schedule_details"] and not form["schedule"]:
        raise not_simulated("schedule_details", "without a schedule")
    form.choice("preview_mode", "next")
    form.nested("customer_details").choice("tax_exempt", "none")
    subscription = _subscription(call, form)
    customer = subscription["customer"] if subscription else form["customer"]
    if customer:
        call.customer(customer)
    if form["customer"] not in (None, customer):
        raise form.refusal("customer", "the subscription is another customer's.")
    if subscription and form.currency() not in (None, subscription["currency"]):
        raise form.refusal("currency", "a subscription keeps its currency.")
    twin = call.live.rehearsal(customer)
    tried = replace(call, live=twin, account=twin)
    customer = customer or twin.create_customer()
    details = form.nested("subscription_details").given | form.pick("automatic_tax", "discounts")
    if subscription:
        invoice = _next_invoice(
            tried,
            Form(details, "subscription_details"),
            form.nested("schedule_details"),
            subscription["id"],
        )
    elif "items" in details:
        invoice = _first_invoice(tried, details | form.pick("currency") | {"customer": customer})
    else:
        raise ApiError(400, "Give a subscription, a schedule or subscription_details[items].")
    if not invoice:
        message = f"No upcoming invoices for customer: {customer}"
        raise ApiError(404, message, code="invoice_upcoming_none")
    preview = as_preview(invoice, twin.world.new_id("upcoming_in"))
    return expanded(tried, tried.show(preview), "invoice")


def _subscription(call: Call, form: Form) -> Json | None:
    if form["schedule"]:
        schedule = call.named("subscription_schedule", form, "schedule")
        return call.live.subscriptions[call.live.active_schedule(schedule["id"])["subscription"]]
    return call.named("subscription", form, "subscription") if form["subscription"] else None


def _next_invoice(call: Call, form: Form, schedule_form: Form, id: str) -> Json | None:
    """The invoice that a change makes at once, or else the next renewal's."""
    twin, subscription = call.live, call.live.subscriptions[id]
    before = subscription["latest_invoice"]
    if subscription["status"] in ENDED:
        return None
    if schedule_form.given:
        subscription_schedules.update(call, schedule_form, subscription["schedule"])
    if form["cancel_now"]:
        twin.end_subscription(id, prorate=form["proration_behavior"] != "none", invoice_now=True)
    elif form.given:
        prorates = form.pick("items", "trial_end") and form["proration_behavior"] != "none"
        if form["proration_date"] and not prorates:
            raise form.refusal("proration_date", "it needs items or trial_end, and prorations.")
        twin.rehearse_change(id, subscriptions.change_of(call, form, subscription))
    made = subscription["latest_invoice"]
    return twin.invoices[made] if made != before else twin.rehearse_renewal(id)


def _first_invoice(call: Call, given: Json) -> Json:
    if isinstance(anchor := given.get("billing_cycle_anchor"), dict):
        given["billing_cycle_anchor"] = anchor.get("timestamp")
    given["payment_behavior"] = "default_incomplete"  # A preview needs no card.
    id = subscriptions.create(call, Form(given, "subscription_details"))
    return call.live.invoices[call.live.subscriptions[id]["latest_invoice"]]
