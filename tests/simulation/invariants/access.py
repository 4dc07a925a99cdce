"""Whoever has paid has access and its features, and nobody else has."""

from collections import defaultdict

from tests.simulation.customers import ACTIVE, ENDED
from tests.simulation.invariants.subscriptions import listed, plan_of, terms_of


def g4_whoever_paid_has_access(ledger):
    history, users = ledger.history, ledger.rows["user"]
    for id, truth in history.present.subscriptions.items():
        if truth.status not in ENDED:
            holders = [user for user, row in users.items() if id in listed(row)]
            may, is_named = history.payers_of(truth)
            if not _are_right(holders, may, is_named and id in history.due):
                yield f"{id} is for {sorted(may)}, but {holders} have it"


def g4_access_follows_the_money(ledger):
    """A subscription that was not paid for gives nothing, and says why. Any other does."""
    for id, row in ledger.rows["subscription"].items():
        truth, reason = ledger.history.present.subscriptions[id], row["withheld"]
        reasons = truth.standing.reasons
        if truth.status in ACTIVE and reason and reason not in reasons:
            yield f"{id} is withheld as {reason}, and the books give {sorted(reasons)}"
        elif truth.status in ACTIVE and not (reason or truth.may_give_access):
            yield f"{id} gives access, and the books give {sorted(reasons)}"
        elif truth.status in ACTIVE and reason:
            ledger.tally[f"withheld: {reason}"] += 1


def g4_the_items_held_are_those_paid_for(ledger):
    """Apps without a catalog go by an access row's `items`."""
    for row in ledger.rows["customer"].values():
        for each in row.get("subscriptions", ()):
            truth = ledger.history.present.subscriptions[each["id"]]
            if truth.status in ACTIVE and not each["withheld"]:
                held = {item["product_id"] for item in each["items"]}
                must = _products(truth.owed_items)
                if not must <= held <= _products(truth.possible_items):
                    yield f"{each['id']} gives {sorted(held)}, and is paid for {sorted(must)}"


def g4_whoever_bought_for_life_has_access(ledger):
    history, holders = ledger.history, defaultdict(list)
    for user, row in ledger.rows["user"].items():
        for id in (each["order_id"] for each in row.get("purchases", ())):
            holders[id if id in history.account.invoices else history.account.intent_of(id)].append(
                user
            )
    kept = {each.id: each for each in history.present.grants if each.id in history.payers}
    for id in sorted({*kept, *holders}):
        may = kept[id].users if id in kept else set()
        is_owed = may and id in history.due and history.must_have_user(id)
        if not _are_right(holders[id], may, is_owed):
            yield f"{id} gives {sorted(may)} access for life, but {holders[id]} have it"


def g4_features_are_those_paid_for(ledger):
    history, may, must = ledger.history, defaultdict(set), defaultdict(set)
    for id, truth in history.present.subscriptions.items():
        if truth.may_give_access:
            features, holders = history.features_of(truth.customer), history.payers_of(truth)
            for holder in (truth.customer, *holders.users):
                may[holder] |= features
            is_owed = truth.gives_access and id in history.due
            for holder in (truth.customer, holders.certain) if is_owed else ():
                must[holder] |= features
    for id, row in (*ledger.rows["user"].items(), *ledger.rows["customer"].items()):
        if not must[id] <= set(row.get("features") or ()) <= may[id]:
            yield f"{row['pk']} has the features {row.get('features')}, not {sorted(may[id])}"


def g4_access_rows_agree_with_the_subscriptions(ledger):
    for kind in ("customer", "user"):
        held = defaultdict(dict)
        for id, row in ledger.rows["subscription"].items():
            if row["status"] not in ENDED and row[f"{kind}_id"]:
                held[row[f"{kind}_id"]][id] = row
        for id in sorted({*held, *ledger.rows[kind]}):
            row = ledger.rows[kind].get(id, {})
            active = any(e["status"] in ACTIVE and not e["withheld"] for e in held[id].values())
            if _digest(listed(row)) != _digest(held[id]):
                yield f"{kind} {id} lists {_digest(listed(row))}, not {_digest(held[id])}"
            elif row["active"] != (active or bool(row.get("purchases"))):
                yield f"{kind} {id} has active={row['active']}"


def a_user_is_sent_to_a_customer_that_works(ledger):
    """An app opens Checkout and Stripe's portal with `customer_id`."""
    history = ledger.history
    for user, row in ledger.rows["user"].items():
        id = row["customer_id"]
        grants = [each for each in history.present.grants if user in each.users]
        paying = {each.source for each in grants if _keeps_its_customer(history, each)}
        if id and history.is_deleted(id):
            yield f"{user} is sent to {id}, which is deleted"
        elif paying and id not in {each.source for each in grants}:
            yield f"{user} is sent to {id}, and pays through {sorted(paying)}"


def a_customers_user_is_known(ledger):
    history = ledger.history
    for id, customer in history.customers.items():
        user = customer.owner
        if not user or id not in history.due or id in history.vague or customer.is_deleted:
            continue
        if user not in ledger.rows["user"] and user not in history.erasure_begun:
            yield f"{id} names {user}, who has no row"


def _keeps_its_customer(history, grant):
    """A purchase stays with its buyer, who is not sent to a customer that is now another's."""
    customer = history.customers.get(grant.source)
    if not (grant.payer and grant.id in history.due and customer) or customer.is_deleted:
        return False
    return grant.id in history.present.subscriptions or not customer.has_changed_hands


def _products(items):
    return {product for product, quantity in items if quantity}


def _are_right(holders, may, is_owed):
    return bool(is_owed) <= len(holders) <= 1 and {*holders} <= may


def _digest(subscriptions):
    return {
        id: (*terms_of(row), row["user_id"], plan_of(row), row["withheld"])
        for id, row in subscriptions.items()
    }
