"""A user holds the plans that they paid for, in their row and in an app's copy of it."""

from collections import Counter

from tests.simulation.invariants.subscriptions import listed
from tests.simulation.offers import FOR_LIFE


def a_payer_never_loses_a_plan(ledger, write):
    """What was stored at the last rest, and has been paid for ever since, is in every write."""
    history = ledger.history
    for _, row in write.of("user"):
        user = row["id"]
        if user in history.erasure_begun:
            continue
        lasting = [
            {
                (grant.id, plan)
                for grant in moment.grants
                if grant.payer == user and grant.id in history.stored
                for plan in edition.plans_of(grant.owed_items)
            }
            for moment in history.moments[history.last_rest :]
            for edition in history.settings.offers
        ]
        if lost := {plan for _, plan in set.intersection(*lasting)} - {*(row["plans"] or ())}:
            yield f"{user} pays for {sorted(lost)}, and was given {row['plans']}"


def nobody_is_given_a_plan_that_they_lack(ledger, write):
    history = ledger.history
    for before, row in write.of("user"):
        grants = (e for moment in history.moments[history.last_rest :] for e in moment.grants)
        items = [item for each in grants if row["id"] in each.users for item in each.items]
        may = {plan for edition in history.settings.offers for plan in edition.plans_of(items)}
        if unpaid := {*(row["plans"] or ())} - {*(before.get("plans") or ())} - may:
            yield f"{row['id']} was given {sorted(unpaid)}"


def g4_each_user_holds_the_plans_paid_for(ledger):
    """Whose each subscription and purchase is has checks of its own."""
    history, edition = ledger.history, ledger.history.settings.offers[-1]
    for row in ledger.rows["user"].values():
        may = edition.plans_of((FOR_LIFE, 1) for _ in row.get("purchases", ()))
        must = Counter(may)
        for truth in map(history.present.subscriptions.get, listed(row)):
            may += edition.plans_of(truth.possible_items if truth.may_give_access else ())
            must += edition.plans_of(truth.owed_items if truth.gives_access else ())
        held = row["plans"] or {}
        if not (must <= Counter(held) <= may and all(held.values())):
            yield f"{row['id']} holds {held}, and pays for {dict(may)}"
        elif row["plan"] != edition.main_plan(held):
            yield f"{row['id']} holds {held}, and has the plan {row['plan']}"


def a_change_of_a_user_is_news_and_true(ledger, write):
    """A renewal is none. An erased id begins again, so what it has then is news."""
    rows = {row["id"]: (before, row) for before, row in write.of("user")}
    for change in write.changes:
        if change["type"].startswith("user.") and change["user_id"] in rows:
            (before, row), access = rows[change["user_id"]], change["access"]
            if (_column(access), access["version"]) != (_column(row), row["version"]):
                yield f"{change['type']} says {_column(access)}, and its row {_column(row)}"
            is_same = _column(before) == _column(row) and row["id"] in ledger.told
            if is_same and row["id"] not in ledger.history.erasure_begun:
                yield f"{row['id']} was announced as {change['type']}, and still has {_column(row)}"


def g4_an_apps_column_ends_right(ledger):
    """The app keeps the newest `user.changed` of each user, on top of one export of older ones."""
    for user in sorted({*ledger.rows["user"], *ledger.columns}):
        row, kept = ledger.rows["user"].get(user, {}), ledger.columns.get(user, {})
        if _column(kept) != _column(row):
            yield f"the app has {_column(kept)} for {user}, whose row has {_column(row)}"


def _column(access):
    features = tuple(access.get("features") or ())
    return bool(access.get("active")), dict(access.get("plans") or {}), access.get("plan"), features
