"""What a user bought before their erasure is anonymous for good."""

from tests.simulation.customers import ENDED
from tests.simulation.invariants.sales import key_of

OBJECTS = ("subscription", "order", "invoice")
PRIVATE_FIELDS = ("metadata", "hosted_invoice_url", "invoice_pdf")


def only_an_erasure_deletes(ledger, write):
    history = ledger.history
    for kind, rows in write.deleted.items():
        for row in rows:
            is_erased = kind == "user" and row["id"] in history.erasure_begun
            if not (is_erased or (kind == "change" and history.erasure_begun)):
                yield f"{row['pk']} was deleted"


def an_erased_user_is_not_written_back(ledger, write):
    if ledger.history.erasure_done:
        yield from _traces(ledger, (row for _, row in write.of(*OBJECTS, "user", "customer")))


def an_erased_user_is_gone(ledger):
    if ledger.history.erasure_done:
        kinds = (*OBJECTS, "user", "customer")
        yield from _traces(ledger, (row for kind in kinds for row in ledger.rows[kind].values()))


def no_recorded_change_names_an_erased_user(ledger):
    history = ledger.history
    for user in sorted(history.erasure_done):
        if not _is_back(history, user):
            for row in ledger.rows["change"].values():
                if f'"user_id":"{user}"' in row["detail"]:
                    yield f"{row['type']} of {row['subject']} still names {user}"


def _traces(ledger, rows):
    history = ledger.history
    gone = [user for user in history.erasure_done if not _is_back(history, user)]
    for row in rows:
        if row["kind"] in OBJECTS:
            key = row["id"] if row["kind"] == "subscription" else key_of(row)
            payer = _certain_payer(history, key)
            if history.is_erased(row["user_id"], key):
                yield f"{row['pk']} names {row['user_id']}, who was erased after it"
            elif history.is_erased(payer, key) and any(map(row.get, PRIVATE_FIELDS)):
                yield f"{row['pk']} of the erased {payer} has its metadata or links"
        for user in gone:
            if _names(row, user):
                yield f"{row['pk']} names {user}, who was erased and has not come back"


def _certain_payer(history, key):
    if not (truth := history.present.subscriptions.get(key)):
        return history.payers[key].certain
    is_certain = len(history.ever_held(key)) == 1 and not history.is_deleted(truth.customer)
    return truth.payer if is_certain else None


def _is_back(history, user):
    """Whether a user has had a live subscription, or anything done in their name, since."""
    since = history.erasure_done[user]
    subscriptions = (each for at in history.moments[since:] for each in at.subscriptions.values())
    return (
        history.named_at.get(user, 0) >= since
        or any(e.status not in ENDED and user in _all_of(history, e) for e in subscriptions)
        or any(user in e.users and history.over_at(k) >= since for k, e in history.payers.items())
    )


def _all_of(history, subscription):
    return {subscription.bought_by, *history.may_hold(subscription)}


def _names(value, user):
    if isinstance(value, dict):
        return user in value or any(_names(each, user) for each in value.values())
    return any(_names(each, user) for each in value) if isinstance(value, list) else value == user
