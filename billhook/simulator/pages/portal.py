"""The customer portal, in which a subscriber changes the plan, the seats or the card, or cancels.

A form names its action under the subscription's id, and an item's new plan and seats as
`price.ITEM` and `quantity.ITEM`. A change is only previewed until the form also has `confirm`.
"""

from collections import Counter

from billhook.simulator.account import Account, Impossible, objects
from billhook.simulator.account.cards import CARDS
from billhook.simulator.account.invoices import HOSTED
from billhook.simulator.account.portal import can_change
from billhook.simulator.account.subscriptions import period_end
from billhook.simulator.events import Json
from billhook.simulator.pages import html, words
from billhook.simulator.wire import Response

_TITLE = "Customer portal"
_CARDS = {
    "visa": "Visa 4242",
    "mastercard": "Mastercard 4444",
    "chargeCustomerFail": "Visa 0341, which is declined",
    "authenticationRequired": "Visa 3184, which needs 3-D Secure",
}
_STATUSES = {
    "active": "Your subscription",
    "incomplete": "Your subscription waits for its first payment",
    "past_due": "Your subscription's payment is overdue",
    "paused": "Your subscription is paused",
    "trialing": "Your free trial",
    "unpaid": "Your subscription is on hold until you pay",
}
_CHANGES = {"change": "Change now", "change_at_period_end": "Change at period end"}


def respond(account: Account, session: Json, form: dict[str, str], path: str) -> Response:
    if "deleted" in account.customers[session["customer"]]:
        return _gone(session, "This customer has been deleted.")
    if not account.visit_portal(session["id"]):
        return _gone(session, "This link has expired. Please open the portal again from the shop.")
    if not form:
        return html.page(_TITLE, _body(account, session))
    try:
        if form.get("card") in _CARDS:
            account.replace_card(session["customer"], CARDS[form["card"]])
        for subscription in _running(account, session):
            if form.get(subscription["id"]) in _CHANGES and "confirm" not in form:
                preview = _preview(account, subscription, form)
                return html.page("Confirm your change", [*preview, html.link(path, "Go back")])
            _act(account, subscription, form)
    except Impossible as error:
        return html.page(_TITLE, [html.alert(str(error)), *_body(account, session)], 400)
    after = (session["flow"] or {}).get("after_completion") or {}
    return html.redirect((after.get("redirect") or {}).get("return_url") or path)


def _gone(session: Json, why: str) -> Response:
    return html.page(_TITLE, [html.text(why), words.way_back(session)], 410)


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


def _preview(account: Account, subscription: Json, form: dict[str, str]) -> list[str]:
    """Make a change on a copy of the account, and say what it would cost."""
    id, currency = subscription["id"], subscription["currency"]
    twin = account.rehearsal(subscription["customer"])
    twin.replace_card(subscription["customer"], CARDS["visa"])  # The card's turn comes later.
    chosen = _chosen_items(account, subscription, form)
    _act(twin, twin.subscriptions[id], form)
    made = twin.subscriptions[id]["latest_invoice"]
    today = twin.invoices[made] if made != subscription["latest_invoice"] else {}
    body = [
        html.text(words.offer(account, i["price"], currency, i.get("quantity"))) for i in chosen
    ]
    credit = {"Credit towards your next invoices": max(-today.get("total", 0), 0)}
    body += html.totals(currency, credit, "Due today", today.get("amount_due", 0))
    if coming := twin.rehearse_renewal(id):
        due = html.money(coming["amount_due"], currency)
        body.append(html.text(f"Your next payment is {due}, on {html.day(coming['created'])}."))
    repeated = (html.hidden(name, value) for name, value in form.items())
    return [*body, html.form(*repeated, html.buttons("confirm", {"yes": "Confirm"}))]


def _unpaid(account: Account, customer: str) -> list[str]:
    """A link to each invoice that is to be paid, under their sum."""
    invoices = [each for each in account.invoices.naming(customer) if each["status"] == "open"]
    owed = Counter[str]()
    links = []
    for invoice in invoices:
        amount, currency = invoice["amount_remaining"], invoice["currency"]
        owed[currency] += amount
        page = "/invoice/" + invoice["hosted_invoice_url"].removeprefix(HOSTED)
        links.append(
            html.link(page, f"{html.day(invoice['created'])}: {html.money(amount, currency)}")
        )
    total = " and ".join(html.money(amount, currency) for currency, amount in owed.items())
    return [html.text(f"You owe {total}", "h2"), *links] if invoices else []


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
        *_unpaid(account, session["customer"]),
        html.text("Payment method", "h2"),
        html.text(f"It ends in {last4}." if last4 else "You have none."),
        html.form(
            html.select("New card", "card", _CARDS), html.buttons("do", {"save": "Save card"})
        ),
        words.way_back(session),
    ]


def _subscription(account: Account, subscription: Json, proposed: dict[str, Json]) -> list[str]:
    id, ends, currency = subscription["id"], subscription["cancel_at"], subscription["currency"]
    items = subscription["items"]["data"]
    body = [html.text(_STATUSES[subscription["status"]], "h2")]
    body += [
        html.text(words.offer(account, i["price"], currency, i.get("quantity"))) for i in items
    ]
    day = html.day(ends or period_end(subscription))
    body.append(html.text(f"{'Ends' if ends else 'Renews'} on {day}."))
    if phase := account.next_phase(subscription):
        coming = (
            words.offer(account, account.prices[i["price"]], currency, i.get("quantity"))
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
    plans = {each["id"]: words.offer(account, each, currency) for each in offered}
    price = proposed.get("price") or item["price"]["id"]
    controls = [html.select("Plan", f"price.{item['id']}", plans, price)]
    if "quantity" in item:
        seats = proposed.get("quantity") or item["quantity"]
        controls.append(html.field("Seats", f"quantity.{item['id']}", seats))
    return controls
