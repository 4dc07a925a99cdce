"""The tables and the bus, held against Stripe's own records. Each check yields its violations."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import cycle, pairwise
from operator import itemgetter

from benchmarks.stored import Json, plan
from billhook.local.simulator import Account

GIVES_ACCESS = {"trialing", "active", "past_due"}


def nothing_lost(account: Account, log: list[Json], announced: list[Json]) -> Iterator[str]:
    marked = {row["message"]["event_id"] for row in log if "processed_at" in row}
    for event in account.timeline:
        if event.id not in marked:
            yield f"{event.id} was answered with 200 and never processed."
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
    for id, session in _orders(account).items():
        expected["order", id] = session["payment_status"], session["amount_total"]

    found = {(row["kind"], row["id"]): _essence(row) for row in state}
    for key in expected.keys() | found.keys():
        if found.get(key) != expected.get(key):
            yield f"{key} is stored as {found.get(key)}, and Stripe has {expected.get(key)}."


def announced_once(account: Account, announced: list[Json]) -> Iterator[str]:
    """A change may come twice, but then under the same id."""
    distinct = {change["change_id"]: change for change in announced}
    for change in announced:
        if change != distinct[change["change_id"]]:
            yield f"{change['change_id']} stands for two different changes."
    histories: defaultdict[str, list[Json]] = defaultdict(list)
    for change in sorted(distinct.values(), key=itemgetter("version")):
        histories[change["subject"]].append(change)
    yield from _payments(account, list(distinct.values()))
    yield from _subscriptions(account, histories)
    yield from _access(account, histories)


def _payments(account: Account, changes: list[Json]) -> Iterator[str]:
    due = {
        ("invoice.paid", id) for id, each in account.invoices.items() if each["status"] == "paid"
    }
    due |= {("order.paid", id) for id in _orders(account)}
    told = Counter((change["type"], change["subject"].partition(":")[2]) for change in changes)
    for fact in due | {fact for fact in told if fact[0].endswith(".paid")}:
        if told[fact] != (fact in due):
            yield f"{fact} was announced under {told[fact]} ids."
    for id, invoice in account.invoices.items():
        failures = invoice["attempt_count"] - (invoice["status"] == "paid")
        # A failure that has been made good by the time it is read is no news.
        fewest = failures if invoice["status"] == "open" else 0
        if not fewest <= (count := told["invoice.payment_failed", id]) <= failures:
            yield f"{id} failed {failures} times, which was announced under {count} ids."


def _subscriptions(account: Account, histories: Mapping[str, list[Json]]) -> Iterator[str]:
    for id, truth in account.subscriptions.items():
        history = histories.get(f"subscription:{id}")
        if not history or history[0]["before"] or plan(history[-1]["after"]) != plan(truth):
            yield f"The changes of {id} do not lead from nothing to Stripe's state."
        for earlier, later in pairwise(history or []):
            if later["before"] != earlier["after"] or later["after"] == earlier["after"]:
                yield f"{later['change_id']} repeats or skips a change of {id}."


def _access(account: Account, histories: Mapping[str, list[Json]]) -> Iterator[str]:
    flips = _real_flips(account)
    for customer, user in _users(account).items():
        for subject in (f"customer:{customer}", f"user:{user}"):
            told = [change["type"].rpartition(".")[2] for change in histories.get(subject, [])]
            alternates = all(a == b for a, b in zip(told, cycle(["granted", "revoked"])))
            # A lapse that is over by the time it is read goes unseen: two flips fewer.
            unseen = flips[customer] - len(told)
            if not alternates or unseen < 0 or unseen % 2:
                yield f"{subject} flipped {flips[customer]} times, and was announced as {told}."


def _real_flips(account: Account) -> Counter[str]:
    giving: defaultdict[str, set[str]] = defaultdict(set)
    flips: Counter[str] = Counter()
    for event in account.timeline:
        if event.object_type == "subscription":
            subscription = event.snapshot()["data"]["object"]
            held = giving[subscription["customer"]]
            had_access = bool(held)
            held.discard(subscription["id"])
            if subscription["status"] in GIVES_ACCESS:
                held.add(subscription["id"])
            flips[subscription["customer"]] += had_access != bool(held)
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


def _orders(account: Account) -> dict[str, Json]:
    return {id: each for id, each in account.sessions.items() if each["mode"] == "payment"}
