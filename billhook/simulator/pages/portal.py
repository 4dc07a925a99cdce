"""The customer portal, in which a subscriber changes the plan, the seats or the card, or cancels.

A form names its action under the subscription's id, and an item's new plan and seats as
`price.ITEM` and `quantity.ITEM`.
"""

from billhook.simulator.account import Account, Impossible, objects
from billhook.simulator.account.cards import CARDS
from billhook.simulator.account.portal import can_change
from billhook.simulator.account.subscriptions import period_end
from billhook.simulator.events import Json
from billhook.simulator.pages import html
from billhook.simulator.wire import Response

_TITLE = "Customer portal"
_CARDS = {
    "visa": "Visa 4242",
    "mastercard": "Mastercard 4444",
    "chargeCustomerFail": "Visa 0341, which is declined",
    "authenticationRequired": "Visa 3184, which needs 3-D Secure",
}
_CHANGES = {"change": "Change now", "change_at_period_end": "Change at period end"}


def respond(account: Account, session: Json, form: dict[str, str], path: str) -> Response:
    if "deleted" in account.customers[session["customer"]]:
        return html.page(_TITLE, [html.text("This customer has been deleted.")], 410)
    if not form:
        return html.page(_TITLE, _body(account, session))
    try:
        if form.get("card") in _CARDS:
            account.replace_card(session["customer"], CARDS[form["card"]])
        for subscription in _running(account, session):
            _act(account, subscription, form)
    except Impossible as error:
        return html.page(_TITLE, [html.alert(str(error)), *_body(account, session)], 400)
    after = (session["flow"] or {}).get("after_completion") or {}
    return html.redirect((after.get("redirect") or {}).get("return_url") or path)


def _running(account: Account, session: Json) -> list[Json]:
    held = account.subscriptions.naming(session["customer"])
    return [each for each in held if each["status"] not in objects.ENDED]


def _act(account: Account, subscription: Json, form: dict[str, str]) -> None:
    id, action = subscription["id"], form.get(subscription["id"])
    if action in ("cancel", "cancel_at_period_end"):
        account.portal_cancel(id, now=action == "cancel")
    elif action == "change_at_period_end":
        account.portal_change_later(id, _chosen_items(account, subscription, form))
    elif action == "change":
        account.portal_change_now(id, _chosen_items(account, subscription, form))
    elif action == "keep":
        account.portal_keep(id)


def _chosen_items(account: Account, subscription: Json, form: dict[str, str]) -> list[Json]:
    items = []
    for item in subscription["items"]["data"]:
        price = account.prices.get(form.get(f"price.{item['id']}", item["price"]["id"]))
        if not price:
            raise Impossible("That plan is not on offer.")
        chosen = item | {"price": price}
        if "quantity" in item and (seats := form.get(f"quantity.{item['id']}")):
            chosen["quantity"] = html.number(seats) or 0
        items.append(chosen)
    return items


def _describe(account: Account, price: Json, currency: str, quantity: int | None = None) -> str:
    name, amount = account.products[price["product"]]["name"], account.unit_amount(price, currency)
    return html.offer(name, price, amount, currency, quantity)


def _body(account: Account, session: Json) -> list[str]:
    running = _running(account, session)
    confirming = (session["flow"] or {}).get("subscription_update_confirm") or {}
    proposed = {item["id"]: item for item in confirming.get("items", ())}
    body = [part for each in running for part in _subscription(account, each, proposed)]
    method = account.default_method(session["customer"], *running)
    saved = account.payment_methods.get(method or "") or account.sources.get(method or "")
    last4 = saved and (saved[saved["type"]] if "type" in saved else saved)["last4"]
    return [
        *(body or [html.text("You have no subscription.")]),
        html.text("Payment method", "h2"),
        html.text(f"It ends in {last4}." if last4 else "You have none."),
        html.form(
            html.select("New card", "card", _CARDS), html.buttons("do", {"save": "Save card"})
        ),
        html.link(session["return_url"], "Return"),
    ]


def _subscription(account: Account, subscription: Json, proposed: dict[str, Json]) -> list[str]:
    id, ends, currency = subscription["id"], subscription["cancel_at"], subscription["currency"]
    items = subscription["items"]["data"]
    body = [html.text(f"Subscription: {subscription['status']}", "h2")]
    body += [html.text(_describe(account, i["price"], currency, i.get("quantity"))) for i in items]
    day = html.day(ends or period_end(subscription))
    body.append(html.text(f"{'Ends' if ends else 'Renews'} on {day}."))
    if phase := account.next_phase(subscription):
        coming = (
            _describe(account, account.prices[i["price"]], currency, i.get("quantity"))
            for i in phase["items"]
        )
        body.append(html.text(f"From {html.day(phase['start_date'])}: {' and '.join(coming)}."))
    if can_change(subscription):
        controls = [
            control
            for item in items
            for control in _controls(account, subscription, item, proposed.get(item["id"], {}))
        ]
        body.append(html.form(*controls, html.buttons(id, _CHANGES)))
    later = {"keep": "Do not cancel"} if ends else {"cancel_at_period_end": "Cancel at period end"}
    return [*body, html.form(html.buttons(id, {"cancel": "Cancel now"} | later))]


def _controls(account: Account, subscription: Json, item: Json, proposed: Json) -> list[str]:
    offered, currency = account.plans_on_offer(subscription, item), subscription["currency"]
    plans = {each["id"]: _describe(account, each, currency) for each in offered}
    price = proposed.get("price") or item["price"]["id"]
    controls = [html.select("Plan", f"price.{item['id']}", plans, price)]
    if "quantity" in item:
        seats = proposed.get("quantity") or item["quantity"]
        controls.append(html.field("Seats", f"quantity.{item['id']}", seats))
    return controls
