"""A ledger that is kept from the announcements alone agrees with Stripe's."""

from collections import Counter

from tests.simulation.ledger import fact_of
from tests.simulation.moments import Sale, awaits_the_bank

ANNOUNCED_AS = {"void": "voided"}
CLOSED = ("won", "lost")


def g5_no_sale_goes_backwards(ledger, write):
    for before, row in write.of("order", "invoice"):
        if not _advance(ledger, row):
            yield f"{row['pk']} went back to {_state_of(row)}, version {row['version']}"
        for kind in ("refunds", "disputes"):
            for id in sorted(_entries(before, kind).keys() - _entries(row, kind).keys()):
                yield f"{row['pk']} dropped {id}"
            for id, entry in _entries(row, kind).items():
                if not _advance_entry(ledger, row, kind, entry):
                    yield f"{row['pk']} went back to {entry['status']} on {id}"


def one_payment_is_one_sale(ledger, write):
    history = ledger.history
    for _, row in write.of("order"):
        intent = row["payment_intent_id"]
        same = [id for id, each in ledger.rows["order"].items() if key_of(each) == intent]
        if intent not in history.present.sales:
            yield f"{intent} is no order, but is stored as one"
        elif len(same) > 1:
            yield f"{intent} is stored as {same}"
    for change in write.changes:
        if change["type"] == "invoice.paid":
            invoice = change["invoice"]
            is_orders = history.is_an_orders(invoice["id"])
            if is_orders != bool(invoice["order_id"]):
                yield f"{invoice['id']} was announced with the order {invoice['order_id']}"


def only_what_happened_is_announced(ledger, write):
    history = ledger.history
    for type, id, *_ in map(fact_of, write.changes):
        kind, _, status = type.partition(".")
        if id in (*history.moments[0].sales, *history.moments[0].refunds):
            # These can happen later, to a sale that is older.
            was_open = history.moments[0].sales.get(id, Sale("paid")).status == "open"
            has_moved_on = was_open and history.present.sales[id] != history.moments[0].sales[id]
            if has_moved_on or type in ("refund.failed", "invoice.credited"):
                continue
            yield f"{id} is older than billhook, and was announced with {type}"
        elif kind == "refund":
            had = {each.refunds[id].status for each in history.moments if id in each.refunds}
            if not had & ({"failed", "canceled"} if status == "failed" else {status}):
                yield f"{id} was never {status}"


def an_import_announces_no_sale(ledger, write):
    for change in write.changes:
        is_sales = change["subject"].startswith(("order:", "invoice:"))
        if is_sales and change["cause"]["event_type"].startswith("billhook.history."):
            yield f"{change['type']} of {change['subject']} came from an import"


def g4_sales_are_stored_and_announced(ledger):
    history = ledger.history
    for key, truth in history.present.sales.items():
        if key not in history.due or key in history.unheard:
            continue
        row = row_of(ledger, key)
        if not (row and _state_of(row) == truth):
            yield f"{key} is {row and _state_of(row)} for good, not {truth}"
            continue
        fact = (f"{row['kind']}.{ANNOUNCED_AS.get(truth.status, truth.status)}", key)
        if truth.status == "open" and truth.attempts:
            fact = ("invoice.payment_failed", key, truth.attempts)
        elif truth.status == "open":
            fact = ("invoice.action_required", key)
        is_news = truth.status != "pending" and not history.is_older(key)
        if is_news and not (_only_waits(history.account, key) or ledger.announced[fact]):
            yield f"{fact} was never announced"
        if (order := ledger.rows["order"].get(row.get("order_id"))) and order["invoice_id"] != key:
            yield f"{key} names {order['id']}, which names {order['invoice_id']}"


def g4_refunds_add_up_to_stripes(ledger):
    history, made, news, announced = ledger.history, Counter(), Counter(), Counter()
    older = history.moments[0].refunds
    for id, refund in history.present.refunds.items():
        sale, amount = history.sale_of(refund.intent), refund.amount
        if sale and (sale in history.due or refund != older.get(id)):
            made[sale] += amount * (refund.status == "succeeded")
            news[sale] += amount * (refund.status == "succeeded" and id not in older)
    for change in ledger.changes:
        refund = change.get("refund")
        if refund and not ledger.announced["refund.failed", refund["id"]]:
            announced[key_of(change["order"] or change["invoice"])] += refund["amount"]
    for sale in history.unheard:
        del announced[sale]
    if announced != news:
        yield f"refunds of {dict(+announced)} were announced, and Stripe made {dict(+news)}"
    for sale, amount in made.items():
        row = row_of(ledger, sale)
        if (stored := row and row.get("amount_refunded", 0)) != amount:
            yield f"{sale} has amount_refunded {stored}, not {amount}"


def g4_disputes_are_stored_and_announced(ledger):
    for id, truth in ledger.history.present.disputes.items():
        older = ledger.history.moments[0].disputes.get(id)
        if truth == older or not (sale := ledger.history.sale_of(truth.intent)):
            continue
        facts, outcome = [] if older else [("dispute.opened", id)], "open"
        if truth.status in CLOSED:
            facts, outcome = [*facts, ("dispute.closed", id, truth.status)], truth.status
        for fact in facts:
            if not ledger.announced[fact]:
                yield f"{fact} was never announced"
        if (stored := (row_of(ledger, sale) or {}).get("dispute_status")) != outcome:
            yield f"{sale} has dispute_status {stored}, not {outcome}"


def is_stored_since(ledger, id, since):
    """Whether the sale, refund or dispute that an event names is stored as of a moment or later."""
    history = ledger.history
    for kind in ("refunds", "disputes"):
        if truth := getattr(history.present, kind).get(id):
            sale = history.sale_of(truth.intent)
            row = row_of(ledger, sale) or {}
            entry = _entries(row, kind).get(id)
            return not sale or (entry and _advance_entry(ledger, row, kind, entry, since))
    if session := history.account.sessions.get(id):
        id = session["payment_intent"]
    elif id not in history.account.invoices:
        return True  # A Checkout's intent may be left to the session's own event.
    row = row_of(ledger, id)
    return not id or (row and _advance(ledger, row, since))


def _only_waits(account, key):
    """Whether it is an open invoice that nobody has tried to pay, or whose debit is under way."""
    invoice = account.invoices.get(key)
    is_untried = invoice and invoice["status"] == "open" and not invoice["attempt_count"]
    return is_untried and (invoice["due_date"] or awaits_the_bank(account, key))


def _advance(ledger, row, since=0):
    key, state = key_of(row), _state_of(row)
    return ledger.advance(row["pk"], lambda at: at.sales.get(key) == state, since)


def _advance_entry(ledger, row, kind, entry, since=0):
    state = entry["status"], entry["amount"], entry["payment_intent_id"]
    id = entry["id"]
    return ledger.advance((row["pk"], id), lambda at: getattr(at, kind).get(id) == state, since)


def row_of(ledger, key):
    orders = (each for each in ledger.rows["order"].values() if key_of(each) == key)
    return ledger.rows["invoice"].get(key) or next(orders, None)


def key_of(sale):
    return sale["id"] if "attempt_count" in sale else sale["payment_intent_id"]


def _state_of(row):
    return Sale(row["status"], row.get("attempt_count", 0))


def _entries(row, kind):
    return {each["id"]: each for each in row.get(kind, ())}
