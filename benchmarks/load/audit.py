"""The tables and the bus, held against Stripe's own records. Each check yields its violations."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import cycle, pairwise
from operator import itemgetter

from benchmarks.load import audit_sales
from benchmarks.stored import Json, plan, snapshots
from billhook.simulator import Account

GIVES_ACCESS = {"trialing", "active", "past_due"}
KINDS = {"customer", "user", "subscription", "invoice", "order"}


def nothing_lost(delivered: Iterable[str], log: list[Json], announced: list[Json]) -> Iterator[str]:
    marked = {row["message"]["event_id"] for row in log if "processed_at" in row}
    for event_id in delivered:
        if event_id not in marked:
            yield f"{event_id} was answered with 200 and never processed."
    recorded = {row["change_id"] for row in log if row["kind"] == "change"}
    for change_id in recorded ^ {change["change_id"] for change in announced}:
        yield f"{change_id} is not both in the log and on the bus."


def store_equals_stripe(account: Account, state: list[Json]) -> Iterator[str]:
    users = _users(account)
    expected: dict[tuple[str, str], object] = {}
    for customer, user in users.items():
        held = account.owned_by(customer, account.subscriptions)
        live = {each["id"]: plan(each) for each in held if each["status"] != "canceled"}
        access = any(each["status"] in GIVES_ACCESS for each in held), live
        expected["customer", customer] = expected["user", user] = access
        expected |= {("subscription", each["id"]): (plan(each), user) for each in held}
    for id, invoice in account.invoices.items():
        user = users[invoice["customer"]]
        expected["invoice", id] = invoice["status"], invoice["amount_paid"], user
    sold = audit_sales.sales(account, users)
    for id, payment in audit_sales.orders(sold).items():
        expected["order", id] = audit_sales.ORDER_STATUS[payment["status"]], payment["amount"]

    found = {(row["kind"], row["id"]): _essence(row) for row in state if row["kind"] in KINDS}
    for key in expected.keys() | found.keys():
        if found.get(key) != expected.get(key):
            yield f"{key} is stored as {found.get(key)}, and Stripe has {expected.get(key)}."
    yield from audit_sales.stored_as_in_stripe(account, sold, state)


def announced_once(account: Account, announced: list[Json]) -> Iterator[str]:
    """A change may come twice, but then under the same id."""
    distinct = {change["change_id"]: change for change in announced}
    for change in announced:
        if change != distinct[change["change_id"]]:
            yield f"{change['change_id']} stands for two different changes."
    changes = sorted(distinct.values(), key=itemgetter("version"))
    histories: defaultdict[str, list[Json]] = defaultdict(list)
    for change in changes:
        histories[change["subject"]].append(change)
    sold = audit_sales.sales(account, _users(account))
    yield from audit_sales.paid_once(account, sold, changes)
    yield from audit_sales.refunds_add_up(account, sold, changes)
    yield from audit_sales.disputes_told(account, sold, changes)
    yield from audit_sales.name_their_sale(account, sold, changes)
    yield from _subscriptions(account, histories)
    yield from _access(account, histories)


def _subscriptions(account: Account, histories: Mapping[str, list[Json]]) -> Iterator[str]:
    states = defaultdict(list)
    for subscription in snapshots(account, "subscription"):
        states[subscription["id"]].append(plan(subscription))
    for id, truth in account.subscriptions.items():
        told = histories.get(f"subscription:{id}", [])
        history = [change for change in told if change["type"] == "subscription.changed"]
        if not history or history[0]["before"] or plan(history[-1]["after"]) != plan(truth):
            yield f"The changes of {id} do not lead from nothing to Stripe's state."
        for earlier, later in pairwise(history):
            if later["before"] != earlier["after"] or later["after"] == earlier["after"]:
                yield f"{later['change_id']} repeats or skips a change of {id}."
        # An older read that replaced a newer one shows here, even if a later sync mended it.
        ahead = states[id]
        for change in history:
            if (state := plan(change["after"])) in ahead:
                ahead = ahead[ahead.index(state) :]
            else:
                yield f"{change['change_id']} takes {id} back, or to a state that it never had."


def _access(account: Account, histories: Mapping[str, list[Json]]) -> Iterator[str]:
    flips = _real_flips(account)
    for customer, user in _users(account).items():
        for subject in (f"customer:{customer}", f"user:{user}"):
            types = (change["type"] for change in histories.get(subject, []))
            told = [each.rpartition(".")[2] for each in types if ".access." in each]
            alternates = all(a == b for a, b in zip(told, cycle(["granted", "revoked"])))
            # A lapse that is over by the time it is read goes unseen: two flips fewer.
            unseen = flips[customer] - len(told)
            if not alternates or unseen < 0 or unseen % 2:
                yield f"{subject} flipped {flips[customer]} times, and was announced as {told}."


def _real_flips(account: Account) -> Counter[str]:
    giving: defaultdict[str, set[str]] = defaultdict(set)
    flips: Counter[str] = Counter()
    for subscription in snapshots(account, "subscription"):
        held = giving[subscription["customer"]]
        had_access = bool(held)
        held.discard(subscription["id"])
        if subscription["status"] in GIVES_ACCESS:
            held.add(subscription["id"])
        flips[subscription["customer"]] += had_access != bool(held)
    # In these lives each lost payment of a subscription is won back: a revoke and a grant.
    lost = {e["payment_intent"] for e in snapshots(account, "dispute") if e["status"] == "lost"}
    for payment in (each for intent in lost for each in account.invoice_payments.naming(intent)):
        invoice = account.invoices[payment["invoice"]]
        flips[invoice["customer"]] += 2 * bool(invoice["parent"])
    return flips


def _essence(row: Json) -> object:
    match row["kind"]:
        case "subscription":
            return plan(row), row["user_id"]
        case "invoice":
            return row["status"], row["amount_paid"], row["user_id"]
        case "order":
            return row["status"], row["amount_total"]
        case _:
            return row["active"], {each["id"]: plan(each) for each in row["subscriptions"]}


def _users(account: Account) -> dict[str, str]:
    signups = (each for each in account.sessions.values() if each["mode"] == "subscription")
    return {each["customer"]: each["client_reference_id"] for each in signups}
