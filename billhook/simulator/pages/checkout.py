"""Checkout's page, on which a buyer pays or is declined."""

from billhook.simulator.account import Account, Impossible
from billhook.simulator.account.periods import DAY
from billhook.simulator.events import Json
from billhook.simulator.pages import html, words
from billhook.simulator.wire import Response

_OVER = {
    "complete": "This purchase is complete.",
    "expired": "This payment page has expired, and you were not charged. Please start again.",
}


def respond(account: Account, session: Json, form: dict[str, str]) -> Response:
    problem, status = None, 200
    if form and session["status"] == "open":
        try:
            _act(account, session, form)
        except Impossible as error:
            problem, status = str(error), 400
    if session["status"] == "complete" and (url := account.success_url(session["id"])):
        return html.redirect(url)
    if session["status"] != "open":
        return html.page(
            "Checkout", [html.text(_OVER[session["status"]]), words.way_back(session)], 410
        )
    if form.get("outcome") == "declined" and not problem:
        problem, status = "Your card was declined.", 402
    return html.page("Checkout", _body(account, session, problem), status)


def _act(account: Account, session: Json, form: dict[str, str]) -> None:
    id = session["id"]
    for line in form.keys() & account.adjustable(id):
        account.adjust_quantity(id, line, html.number(form[line]) or 0)
    if "promotion_code" in form:
        account.enter_promotion_code(id, form["promotion_code"].strip())
    if form.get("outcome") in ("paid", "declined"):
        account.complete_checkout(id, "paid" if form["outcome"] == "paid" else "declined")


def _body(account: Account, session: Json, problem: str | None) -> list[str]:
    currency, details, body = session["currency"], session["total_details"], []
    for line in session["line_items"]["data"]:
        price, quantity = line["price"], line["quantity"]
        unit = account.unit_amount(price, currency)
        body.append(html.text(html.offer(line["description"], price, unit, currency, quantity)))
        if line["id"] in account.adjustable(session["id"]):
            choice = html.field("Quantity", line["id"], quantity)
            body.append(html.form(choice, html.buttons("do", {"update": "Update"})))
    terms = account.terms_of(session["id"])
    after_days = terms.trial_days and account.now(session["customer"]) + terms.trial_days * DAY
    if trial_end := after_days or terms.start.fields.get("trial_end"):
        body.append(html.text(f"Your subscription is free until {html.day(trial_end)}."))
    if session["allow_promotion_codes"]:
        code = html.field("Promotion code", "promotion_code")
        body.append(html.form(code, html.buttons("do", {"apply": "Apply"})))
    if session["mode"] != "setup":
        parts = {"Discount": -details["amount_discount"], "Tax": details["amount_tax"]}
        body += html.totals(currency, parts, "Due today", session["amount_total"])
    agree = "Save the card" if session["mode"] == "setup" else "Pay"
    return [
        *body,
        html.alert(problem),
        html.form(html.buttons("outcome", {"paid": agree, "declined": "Decline the card"})),
        html.link(session["cancel_url"], "Back"),
    ]
