"""An invoice's hosted page, on which it can be paid."""

from billhook.simulator.account import Account
from billhook.simulator.events import Json
from billhook.simulator.pages import html
from billhook.simulator.wire import Response

_PAYABLE = ("open", "uncollectible")


def respond(account: Account, invoice: Json, form: dict[str, str]) -> Response:
    outcome = form.get("outcome") if invoice["status"] in _PAYABLE else None
    if outcome == "paid":
        account.pay_invoice(invoice["id"], account.create_card(), "paid")
    elif outcome == "declined":
        account.pay_invoice(invoice["id"], account.create_card(), "declined")
    currency, payable = invoice["currency"], invoice["status"] in _PAYABLE
    parts = {
        "Discount": -sum(each["amount"] for each in invoice["total_discount_amounts"]),
        "Tax": sum(each["amount"] for each in invoice["total_taxes"]),
        "Credited": -invoice["pre_payment_credit_notes_amount"],
    }
    body = [
        html.text(f"{line['description'] or 'Item'}: {html.money(line['amount'], currency)}")
        for line in invoice["lines"]["data"]
    ]
    body += html.totals(currency, parts, "Due" if payable else "Amount", invoice["amount_due"])
    if payable:
        body.append(html.alert("Your card was declined." if outcome == "declined" else None))
        body.append(
            html.form(html.buttons("outcome", {"paid": "Pay", "declined": "Decline the card"}))
        )
    else:
        body.append(html.text(f"This invoice is {invoice['status']}."))
    return html.page(f"Invoice {invoice['number']}", body, 402 if outcome == "declined" else 200)
