"""Payments, refunds and disputes, as a ledger that only listens to the bus would count them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.stored import Json, snapshots
from billhook.simulator import Account

ORDER_STATUS = {
    "succeeded": "paid",
    "processing": "pending",
    "requires_capture": "pending",
    "canceled": "failed",
    "requires_payment_method": "failed",
}
"""By the status of its payment."""


class Sale(NamedTuple):
    subject: str
    user: str | None
    payment: Json


def sales(account: Account, users: dict[str, str]) -> dict[str, Sale]:
    """The one sale of each payment that has one. `users` are by customer."""
    payments = account.payment_intents
    found = {
        id: Sale(f"order:{id}", user, payment)
        for id, payment in payments.items()
        if (user := payment["metadata"].get("user_id"))
    }
    for each in account.invoice_payments.values():
        id, invoice = each["payment"]["payment_intent"], account.invoices[each["invoice"]]
        found[id] = Sale(f"invoice:{invoice['id']}", users[invoice["customer"]], payments[id])
    for session in account.sessions.values():
        if id := session["payment_intent"]:
            user = session["client_reference_id"]
            found[id] = Sale(f"order:{session['id']}", user, payments[id])
    return found


def orders(sold: dict[str, Sale]) -> dict[str, Json]:
    """Each order's payment, by the order's id."""
    found = (sale for sale in sold.values() if sale.subject.startswith("order:"))
    return {sale.subject.removeprefix("order:"): sale.payment for sale in found}


def paid_once(account: Account, sold: dict[str, Sale], changes: list[Json]) -> Iterator[str]:
    due = {
        ("invoice.paid", id) for id, each in account.invoices.items() if each["status"] == "paid"
    }
    due |= {(f"order.{ORDER_STATUS[each['status']]}", id) for id, each in orders(sold).items()}
    told = Counter((change["type"], change["subject"].partition(":")[2]) for change in changes)
    final = ("invoice.paid", "order.paid", "order.failed")
    for fact in due | {fact for fact in told if fact[0] in final}:
        if told[fact] != (fact in due):
            yield f"{fact} was announced under {told[fact]} ids."
    for id, invoice in account.invoices.items():
        failures = invoice["attempt_count"] - (invoice["status"] == "paid")
        # A failure that has been made good by the time it is read is no news.
        fewest = failures if invoice["status"] == "open" else 0
        if not fewest <= (count := told["invoice.payment_failed", id]) <= failures:
            yield f"{id} failed {failures} times, which was announced under {count} ids."


def refunds_add_up(account: Account, sold: dict[str, Sale], changes: list[Json]) -> Iterator[str]:
    """For each sale, those announced as succeeded and not as failed are Stripe's succeeded ones."""
    failed = Counter(each["refund"]["id"] for each in changes if each["type"] == "refund.failed")
    ledger: Counter[str] = Counter()
    for change in changes:
        if change["type"] == "refund.succeeded" and change["refund"]["id"] not in failed:
            ledger[change["subject"]] += change["refund"]["amount"]
    truth = _refunded(account, sold)
    for subject in ledger.keys() | truth.keys():
        if ledger[subject] != truth[subject]:
            yield f"{subject} was refunded {truth[subject]}, and announced as {ledger[subject]}."
    for id, refund in account.refunds.items():
        if failed[id] != (refund["status"] == "failed" and refund["payment_intent"] in sold):
            yield f"{id} is {refund['status']}, and was announced as failed {failed[id]} times."


def disputes_told(account: Account, sold: dict[str, Sale], changes: list[Json]) -> Iterator[str]:
    """Each is opened once. Its last word is Stripe's, and no outcome is invented or repeated."""
    told: defaultdict[str, list[str]] = defaultdict(list)
    for change in changes:
        if change["type"].startswith("dispute."):
            dispute = change["dispute"]
            is_opened = change["type"] == "dispute.opened"
            told[dispute["id"]].append("opened" if is_opened else dispute["status"])
    happened: defaultdict[str, set[str]] = defaultdict(set)
    for dispute in snapshots(account, "dispute"):
        happened[dispute["id"]] |= {"opened", dispute["status"]}
    for id, dispute in account.disputes.items():
        words, status = told[id], dispute["status"]
        outcomes = [word for word in words if word != "opened"]
        is_right = (
            words.count("opened") == (dispute["payment_intent"] in sold)
            and outcomes[-1:] == ([status] if status in ("won", "lost") else [])
            and len(set(words)) == len(words)
            and set(words) <= happened[id]
        )
        if not is_right:
            yield f"{id} is {status}, and was announced as {words}."


def name_their_sale(account: Account, sold: dict[str, Sale], changes: list[Json]) -> Iterator[str]:
    for change in changes:
        kind = change["type"].partition(".")[0]
        if records := {"refund": account.refunds, "dispute": account.disputes}.get(kind):
            sale = sold.get(records[change[kind]["id"]]["payment_intent"])
            if not sale or (change["subject"], change["user_id"]) != (sale.subject, sale.user):
                yield f"{change['change_id']} names {change['subject']} of {change['user_id']}."


def stored_as_in_stripe(
    account: Account, sold: dict[str, Sale], state: list[Json]
) -> Iterator[str]:
    """Each sale's refunded amount and disputes, and the link between an order and its invoice."""
    rows = {f"{row['kind']}:{row['id']}": row for row in state if "id" in row}
    refunded = _refunded(account, sold)
    for id, sale in sold.items():
        row = rows.get(sale.subject, {})
        disputes = {each["id"]: each["status"] for each in account.disputes.naming(id)}
        stored = {each["id"]: each["status"] for each in row.get("disputes", ())}
        if (row.get("amount_refunded", 0), stored) != (refunded[sale.subject], disputes):
            yield f"{sale.subject} is not stored as refunded {refunded[sale.subject]}, {disputes}."
    for id, session in account.sessions.items():
        if session["mode"] == "payment" and (invoice := session["invoice"]):
            order_row, invoice_row = rows.get(f"order:{id}", {}), rows.get(f"invoice:{invoice}", {})
            if (order_row.get("invoice_id"), invoice_row.get("order_id")) != (invoice, id):
                yield f"{id} and {invoice} are one payment, and do not name each other."


def _refunded(account: Account, sold: dict[str, Sale]) -> Counter[str]:
    amounts: Counter[str] = Counter()
    for refund in account.refunds.values():
        if refund["status"] == "succeeded" and (sale := sold.get(refund["payment_intent"])):
            amounts[sale.subject] += refund["amount"]
    return amounts
