"""An invoice's hosted page, on which it can be paid."""

from billhook.simulator.account import Account
from billhook.simulator.account.invoices import subscription_of
from billhook.simulator.events import Json
from billhook.simulator.pages import html, words
from billhook.simulator.wire import Response


def respond(account: Account, invoice: Json, form: dict[str, str]) -> Response:
    outcome = form.get("outcome") if _is_payable(account, invoice) else None
    if outcome == "paid":
        account.pay_invoice(invoice["id"], account.create_card(), "paid")
    elif outcome == "declined":
        account.pay_invoice(invoice["id"], account.create_card(), "declined")
    currency, payable = invoice["currency"], _is_payable(account, invoice)
    parts = {
        "Discount": -sum(each["amount"] for each in invoice["total_discount_amounts"]),
        "Tax": sum(each["amount"] for each in invoice["total_taxes"]),
        "Credited": -invoice["pre_payment_credit_notes_amount"],
        "From your credit": invoice["amount_due"]
        + invoice["pre_payment_credit_notes_amount"]
        - max(invoice["total"], 0),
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
        body.append(html.text(_outcome(account, invoice)))
    tables = (account.portal_sessions, account.sessions)
    sessions = [each for table in tables for each in reversed(table.naming(invoice["customer"]))]
    body.append(words.way_back(*sessions))
    return html.page(f"Invoice {invoice['number']}", body, 402 if outcome == "declined" else 200)


def _outcome(account: Account, invoice: Json) -> str:
    """What became of an invoice that cannot be paid now."""
    if invoice["status"] == "void":
        return "This invoice was withdrawn. There is nothing to pay."
    if invoice["status"] != "paid":
        return "Your bank is processing the payment."
    if invoice["total"] < 0:
        credit = html.money(-invoice["total"], invoice["currency"])
        return f"You have {credit} of credit from this, which goes towards your next invoices."
    trial_end = account.subscriptions.get(subscription_of(invoice) or "", {}).get("trial_end")
    if trial_end and not invoice["total"] and invoice["created"] < trial_end:
        return f"There is nothing to pay for your free trial, until {html.day(trial_end)}."
    return "This invoice is paid. Thank you."


def _is_payable(account: Account, invoice: Json) -> bool:
    if invoice["status"] not in ("open", "uncollectible"):
        return False
    return bool(account.payment_intents[account.intent_of(invoice["id"])]["status"] != "processing")
