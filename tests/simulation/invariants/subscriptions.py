"""Each stored subscription is one that Stripe had, under whoever paid for it."""

from datetime import datetime
from functools import cache

from tests.simulation.customers import ENDED
from tests.simulation.ledger import Fields


def nobody_holds_anothers_subscription(ledger, write):
    history = ledger.history
    for _, row in write.of("subscription"):
        states = filter(None, (moment.subscriptions.get(row["id"]) for moment in history.moments))
        if row["user_id"] and not any(_may_show(history, row, each) for each in states):
            yield f"{row['id']} was given to {row['user_id']}, whom it was never for"


def a_subscriber_keeps_the_plan(ledger, write):
    """While its price is the same, an app must find a subscription under the name it had."""
    for before, row in write.of("subscription"):
        is_same = before and before["items"][0]["price_id"] == row["items"][0]["price_id"]
        if is_same and (had := plan_of(before)) and plan_of(row) != had:
            yield f"{row['id']} lost its lookup key {had}"


def g5_no_subscription_goes_backwards(ledger, write):
    for _, row in write.of("subscription"):
        if not advance(ledger, row["pk"], row):
            yield f"{row['pk']} went back to {terms_of(row)} of {row['user_id']}"
    for before, row in write.of("customer", "user"):
        entries = listed(row)
        for id in sorted({*listed(before), *entries}):
            if id in entries:
                fits = advance(ledger, (row["pk"], id), entries[id])
            else:
                fits = ledger.advance((row["pk"], id), _may_leave_out(row, id))
            if not fits:
                yield f"{row['pk']} went back on {id}, version {row['version']}"


def g4_subscriptions_equal_stripes(ledger):
    history = ledger.history
    for id, truth in history.present.subscriptions.items():
        row = ledger.rows["subscription"].get(id)
        if row is None and id not in history.due:
            continue
        # The sweep looks only at live ones, so an ended one may have missed a change of user.
        may_be_stale = truth.status in ENDED and truth.customer in history.vague
        if row and may_be_stale and row["user_id"] in {None, *history.ever_held(id)}:
            truth = truth._replace(given_to=row["user_id"])
        if not (row and _shows(history, row, truth)):
            yield f"{id} is {row and (*terms_of(row), row['user_id'])} for good, not {truth}"
        elif truth.status not in ENDED and truth.lookup_key not in (None, plan_of(row)):
            yield f"{id} lacks its lookup key {truth.lookup_key}"


def advance(ledger, what, row, since=0):
    history, id = ledger.history, row["id"]
    return ledger.advance(what, lambda at: _shows(history, row, at.subscriptions.get(id)), since)


def terms_of(row):
    item, *add_ons = row["items"]
    terms = row["customer_id"], row["status"], item["quantity"], _time(item["current_period_end"])
    return *terms, tuple(each["quantity"] for each in add_ons)


def plan_of(row):
    return row["items"][0]["lookup_key"]


def listed(row):
    """An access row's subscriptions by id. Their `items` are only those that are held."""
    entries = row.get("subscriptions", ())
    return {e["id"]: Fields(e, items=e["all_items"] or e["items"]) for e in entries}


def _shows(history, row, truth):
    """Whether a stored subscription can be a copy of this state of it."""
    return truth and terms_of(row) == truth.terms and _may_show(history, row, truth)


def _may_show(history, row, truth):
    id, user = row["id"], row["user_id"]
    if history.is_deleted(truth.customer):
        return not user or user in history.ever_held(id)  # Its metadata went with it.
    if user:
        return user in history.may_hold(truth)
    if truth.status in ENDED and history.may_be_erased(history.ever_held(id), id):
        return True
    # A buyer can be unknown for a while, but the seller's word comes with the subscription.
    return not truth.given_to


def _may_leave_out(row, id):
    def fits(moment):
        truth = moment.subscriptions.get(id)
        if not truth:
            return False
        is_hidden = truth.is_at_checkout and not truth.given_to
        is_theirs = row["kind"] != "user" or (truth.payer == row["id"] and not is_hidden)
        return truth.status in ENDED or not is_theirs

    return fits


@cache
def _time(text):
    return int(datetime.fromisoformat(text).timestamp())
