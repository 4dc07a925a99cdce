"""Subscriptions."""

from billhook.simulator.account import objects, periods
from billhook.simulator.account.changes import Change
from billhook.simulator.account.objects import ENDED
from billhook.simulator.account.periods import DAY
from billhook.simulator.account.records import Impossible
from billhook.simulator.account.subscriptions import Start, period_end
from billhook.simulator.api.call import Call
from billhook.simulator.api.form import MAX_QUANTITY, Form
from billhook.simulator.api.resources import coupons, payment_methods, prices, tax_rates
from billhook.simulator.api.writes import Writes
from billhook.simulator.errors import no_such, not_simulated
from billhook.simulator.events import Json

writes = Writes("subscription")

MAX_TRIAL_DAYS = 730

_UNPLAYED = ("add_invoice_items.discounts", "default_source", "items.discounts")
# All that may come with `pending_if_incomplete`, and all that each of its items may have.
_MAY_WAIT = {
    *("billing_cycle_anchor", "discounts", "expand", "items", "metadata"),
    *("payment_behavior", "proration_behavior", "proration_date", "trial_end"),
}
_ITEMS_MAY_WAIT = {"id", "plan", "price", "price_data", "quantity"}
_WHILE_INCOMPLETE = {"default_payment_method", "default_source", "expand", "metadata"}
_MANAGED_BY_STRIPE = ("automatic_tax", "collection_method", "default_tax_rates", "payment_behavior")


@writes.on("POST /v1/subscriptions", "SubscriptionCreate", unplayed=_UNPLAYED)
def create(call: Call, form: Form) -> str:
    customer = call.customer(form.require("customer", "items")["customer"])["id"]
    if form["payment_behavior"] == "pending_if_incomplete":
        raise form.refusal("payment_behavior", "only an update can be pending.")
    items, extras = form.each("items"), form.each("add_invoice_items")
    sold = [prices.recurring(call, item) for item in items]
    counts = [quantity(item, 1) for item in items]
    currency = prices.check_together(call, form, "items", sold, form.currency())
    if (bound := call.live.currency_of(customer)) not in (None, currency):
        raise form.refusal("currency", f"the customer is already billed in {bound}.")
    add_ons = [_add_on(call, each, currency) for each in extras]
    now, every = call.live.now(customer), sold[0]["recurring"]
    fields = _settings(call, form, customer, None) | beginning(form, now, every)
    if backdated := form.time("backdate_start_date", 0, now):
        fields = {"billing_cycle_anchor": backdated, **fields, "start_date": backdated}
    first_end = (
        fields.get("trial_end")
        or periods.around(fields.get("billing_cycle_anchor", now), every, now)[1]
    )
    amount = sum(call.live.unit_amount(p, currency) * n for p, n in zip(sold, counts, strict=True))
    start = Start(
        fields | {"currency": currency} | _end(call, form, {"customer": customer}, first_end),
        items=[_item_fields(call, item, {}) for item in items],
        offers=coupons.offers(call, form, customer, currency, amount),
        add_ons=add_ons,
        prorate=form.choice("proration_behavior", "create_prorations", "none") != "none",
    )
    return call.live.start_subscription(
        customer,
        start,
        form["payment_behavior"] or "allow_incomplete",
        prices=[price["id"] for price in sold],
        quantity=counts,
        metadata=form.metadata(),
    )


@writes.on(
    "POST /v1/subscriptions/<id>", "SubscriptionUpdate", unplayed=(*_UNPLAYED, "add_invoice_items")
)
def update(call: Call, form: Form, id: str) -> str:
    subscription = call.get("subscription", id)
    if (
        subscription["status"] in ENDED
        and form.given
        and form.given.keys() <= {"cancellation_details", "expand", "metadata"}
    ):
        edits = form.edits(subscription) | _feedback(form, subscription)
        return call.live.edit(subscription, edits, "customer.subscription")
    return call.live.change_subscription(id, change_of(call, form, subscription))


@writes.on("DELETE /v1/subscriptions/<id>", "SubscriptionCancel")
def cancel(call: Call, form: Form, id: str) -> str:
    if (subscription := call.get("subscription", id))["status"] in ENDED:
        raise no_such("subscription", id)
    money = {name: bool(form[name]) for name in ("invoice_now", "prorate")}
    return call.live.end_subscription(id, **money, **_feedback(form, subscription))


@writes.on("POST /v1/subscriptions/<id>/resume", "SubscriptionResume")
def resume(call: Call, form: Form, id: str) -> str:
    form.nested("billing_cycle_anchor").choice("type", "now")
    form.choice("payment_behavior", "resume_on_payment_attempt")
    return call.live.resume_subscription(call.get("subscription", id)["id"])


def change_of(
    call: Call, form: Form, subscription: Json, items: list[Form] | None = None
) -> Change:
    """The change that an update's form asks for, checked in full before any of it is made."""
    items = items or form.each("items")
    _check_changeable(form, subscription, items)
    customer, held = subscription["customer"], subscription["items"]["data"]
    now, currency = call.live.now(customer), subscription["currency"]
    fields = _settings(call, form, customer, subscription) | {
        "metadata": form.metadata(subscription["metadata"])
    }
    if items:
        held = fields["items"] = _changed_items(call, subscription, items)
        prices.check_together(call, form, "items", [item["price"] for item in held], currency)
    if "pause_collection" in form:
        pause = form.nested("pause_collection")
        resumes = {"resumes_at": pause.time("resumes_at", now)}
        fields["pause_collection"] = form["pause_collection"] and pause.given | resumes
    ends_trial = form["trial_end"] == "now" and subscription["status"] == "trialing"
    if form["trial_end"] not in (None, "now"):
        fields["trial_end"] = form.time("trial_end", now, now + MAX_TRIAL_DAYS * DAY)
    restart = form.nested("billing_cycle_anchor").choice("type", "now", "unchanged") == "now"
    if restart and subscription["status"] == "trialing" and not ends_trial:
        raise form.refusal("billing_cycle_anchor", "a trial must end first. Set trial_end to now.")
    if restart and form["proration_date"]:
        raise form.refusal("proration_date", "it cannot come with a billing_cycle_anchor of now.")
    fields |= _end(call, form, subscription, period_end(subscription))
    fields |= _feedback(form, subscription | fields)
    amount = sum(call.live.unit_amount(i["price"], currency) * i.get("quantity", 0) for i in held)
    offers = coupons.offers(call, form, customer, currency, amount, subscription["discounts"])
    return Change(
        fields,
        offers if "discounts" in form else None,
        form["proration_behavior"] or "create_prorations",
        form.time("proration_date", held[0]["current_period_start"] - 1, period_end(subscription)),
        form["payment_behavior"] or "allow_incomplete",
        restart or ends_trial,
    )


def beginning(form: Form, now: int, every: Json) -> Json:
    """A new subscription's billing mode and trial or anchor. Checkout asks for them alike."""
    mode = form.nested("billing_mode")
    mode.nested("flexible").choice("proration_discounts", "included")
    fields = {"billing_mode": mode.pick("type")} if mode["type"] else {}
    form.at_most_one("trial_end", "trial_period_days")
    days, anchor = (
        form.integer("trial_period_days", 0, MAX_TRIAL_DAYS),
        form["billing_cycle_anchor"],
    )
    trial_end = now + days * DAY if days else None
    if form["trial_end"] not in (None, "now"):
        trial_end = form.time("trial_end", now, now + MAX_TRIAL_DAYS * DAY)
    if trial_end and (anchor or form["backdate_start_date"]):
        other = "billing_cycle_anchor" if anchor else "backdate_start_date"
        raise not_simulated(form.param(other), "with a trial")
    if form.time("billing_cycle_anchor", now - 1, periods.after(now, every)):
        return fields | {"billing_cycle_anchor": anchor}
    return fields | {"trial_end": trial_end} if trial_end else fields


def trial_settings(form: Form) -> Json:
    ending = form.nested("trial_settings").nested("end_behavior")
    ending.choice("billing_cycle_anchor", "now")
    behavior = ending["missing_payment_method"]
    return {"trial_settings": objects.trial_settings(behavior)} if behavior else {}


def quantity(item: Form, default: int) -> int:
    given: int | None = item.integer("quantity", 0, MAX_QUANTITY)
    return default if given is None else given


def seats(item: Form, price: Json, default: int) -> Json:
    """An item's `quantity`, which a metered price does not have."""
    if not objects.is_metered(price):
        return {"quantity": quantity(item, default)}
    if item["quantity"] is not None:
        raise item.refusal("quantity", "a metered price has no quantity.")
    return {}


def _check_changeable(form: Form, subscription: Json, items: list[Form]) -> None:
    status = subscription["status"]
    if status in ENDED:
        raise Impossible(
            "A canceled subscription can change only its cancellation_details and metadata."
        )
    if status == "incomplete" and (rest := form.given.keys() - _WHILE_INCOMPLETE):
        raise form.refusal(min(rest), "the subscription is incomplete.")
    if status == "paused" and (billed := form.pick("billing_cycle_anchor", "trial_end")):
        raise form.refusal(min(billed), "the subscription is paused.")
    managed = (subscription["managed_payments"] or {}).get("enabled")
    if managed and (given := form.pick(*_MANAGED_BY_STRIPE)):
        raise form.refusal(min(given), "the subscription was made with Managed Payments.")
    if form["payment_behavior"] == "pending_if_incomplete":
        for each, allowed in ((form, _MAY_WAIT), *((item, _ITEMS_MAY_WAIT) for item in items)):
            if rest := each.given.keys() - allowed:
                raise each.refusal(min(rest), "it cannot be part of a pending update.")
    if subscription["schedule"] and (ending := form.pick("cancel_at", "cancel_at_period_end")):
        raise form.refusal(min(ending), "the subscription has a schedule. Change or release that.")


def _settings(call: Call, form: Form, customer: str, held: Json | None) -> Json:
    """What a subscription takes alike when it is made and when it is changed."""
    payment_methods.saved(call, form, "default_payment_method", customer)
    fields = form.pick("default_payment_method", "description")
    if form["collection_method"] or "days_until_due" in form:
        method = form["collection_method"] or (held or {}).get(
            "collection_method", "charge_automatically"
        )
        days = form.integer("days_until_due", 0, 3650)
        if (method == "send_invoice") != (days is not None):
            raise form.refusal("days_until_due", "give it if, and only if, invoices are sent.")
        fields.update(collection_method=method, days_until_due=days)
    if saves := form.nested("payment_settings")["save_default_payment_method"]:
        fields["payment_settings"] = {"save_default_payment_method": saves}
    return fields | trial_settings(form) | tax_rates.settings(call, form)


def _end(call: Call, form: Form, subscription: Json, period_ends: int) -> Json:
    """The fields for `cancel_at` or `cancel_at_period_end`."""
    form.at_most_one("cancel_at", "cancel_at_period_end")
    if form["cancel_at_period_end"] or isinstance(form["cancel_at"], str):
        return call.live.plan_to_end(
            subscription, period_ends, flag=bool(form["cancel_at_period_end"])
        )
    if "cancel_at" in form or "cancel_at_period_end" in form:
        at = form.time("cancel_at", call.live.now(subscription["customer"]))
        return call.live.plan_to_end(subscription, at)
    return {}


def _feedback(form: Form, subscription: Json) -> Json:
    given = form.nested("cancellation_details").pick("comment", "feedback")
    return {"cancellation_details": subscription["cancellation_details"] | given} if given else {}


def _item_fields(call: Call, form: Form, held: Json) -> Json:
    rates = {"tax_rates": tax_rates.listed(call, form)} if "tax_rates" in form else {}
    return rates | {"metadata": form.metadata(held)}


def _add_on(call: Call, form: Form, currency: str) -> Json:
    if (price := prices.sold(call, form))["recurring"]:
        raise form.refusal("price", "it takes only a one-time price.")
    form.choice("discountable", True)
    line = call.live.line_item(price, quantity(form, 1), currency)
    return line | {"tax_rates": tax_rates.listed(call, form)}


def _changed_items(call: Call, subscription: Json, changes: list[Form]) -> list[Json]:
    """A change without an item's id adds one. A new price resets the quantity to 1."""
    items = {item["id"]: item for item in subscription["items"]["data"]}
    for change in changes:
        if change["id"]:
            item = call.find(items, "subscription_item", change["id"], change.param("id"))
            repriced = change.pick("plan", "price", "price_data")
            price = (
                prices.recurring(call, change, item["price"]["id"]) if repriced else item["price"]
            )
        else:
            price = prices.recurring(call, change)
            item = call.live.new_item(subscription, price)
        kept = item.get("quantity", 1) if change["id"] and price["id"] == item["price"]["id"] else 1
        item = item | _item_fields(call, change, item["metadata"]) | {"price": price}
        item.pop("quantity", None)
        items[item["id"]] = item | seats(change, price, kept)
        if change["deleted"]:
            del items[item["id"]]
    return list(items.values())
