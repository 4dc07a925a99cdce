"""What each customer has paid, owes and was credited adds up to Stripe's own books."""

from collections import Counter, defaultdict
from datetime import datetime

from tests.simulation.invariants.sales import row_of

AMOUNTS = ("amount_paid", "amount_remaining", "amount_credited", "amount_tax", "amount_discount")


def g4_each_payers_money_adds_up(ledger):
    """Whose each sale is has a check of its own, so the customer stands for its payers here."""
    history, true, stored = ledger.history, defaultdict(Counter), defaultdict(Counter)
    for key in history.present.sales:
        if key in history.due and key not in history.unheard and (row := row_of(ledger, key)):
            true[row["customer_id"]] += _books(history.account, key)
            stored[row["customer_id"]] += Counter({name: row[name] or 0 for name in AMOUNTS})
    for customer in (each for each in true if true[each] != stored[each]):
        yield f"{customer} has {dict(stored[customer])}, and in Stripe {dict(true[customer])}"


def g4_the_last_credit_is_announced(ledger):
    account, told = ledger.history.account, {}
    for change in ledger.changes:
        if change["type"] == "invoice.credited":
            told[change["invoice"]["id"]] = change["invoice"]["amount_credited"]
    for id in {*told, *(each["invoice"] for each in account.credit_notes.values())}:
        if told.get(id, 0) != (credited := _books(account, id)["amount_credited"]):
            yield f"{id} was last announced as credited with {told.get(id)}, not {credited}"


def g4_subscribers_pay_what_is_stored(ledger):
    account = ledger.history.account
    for id, row in ledger.rows["subscription"].items():
        true, item = account.subscriptions[id], row["items"][0]
        amount = account.unit_amount(true["items"]["data"][0]["price"], true["currency"])
        # A read of the price that fails leaves the amount unknown, and never wrong.
        if item["currency"] != true["currency"] or item["unit_amount"] not in (None, amount):
            yield f"{id} costs {item['unit_amount']} {item['currency']}"
        if datetime.fromisoformat(row["started_at"]).timestamp() != true["start_date"]:
            yield f"{id} started at {row['started_at']}"


def _books(account, key):
    if not (invoice := account.invoices.get(key)):
        return Counter(amount_paid=account.payment_intents[key]["amount_received"])
    notes = (each for each in account.credit_notes.naming(key) if each["status"] != "void")
    lines = invoice["lines"]["data"]
    return Counter(
        amount_paid=invoice["amount_paid"],
        amount_remaining=invoice["amount_remaining"],
        amount_credited=sum(each["amount"] for each in notes),
        amount_tax=sum(tax["amount"] for each in lines for tax in each.get("taxes") or ()),
        amount_discount=sum(
            e["amount"] for each in lines for e in each.get("discount_amounts") or ()
        ),
    )
