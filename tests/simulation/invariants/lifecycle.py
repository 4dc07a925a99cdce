"""Each subscription's story, as its changes tell it, is the one that happened in Stripe."""

from datetime import datetime
from itertools import groupby

from tests.simulation.customers import ACTIVE, ENDED

IN_ARREARS = ("past_due", "unpaid")
FAREWELLS = ("subscription.trial_ending", "subscription.ending", "subscription.ended")


def only_true_moments_are_announced(ledger, write):
    for change in write.changes:
        kind, _, moment = change["type"].partition(".")
        if kind == "subscription" and moment not in ("changed", "trial_ending"):
            id = change["subscription"]["id"]
            if not _has_happened(ledger, id, moment, change):
                yield f"{id} was announced as {moment}, which is untrue or was told before"


def a_payer_is_not_told_that_their_grant_ends(ledger, write):
    """Not if they have paid for the same thing ever since the last rest."""
    history = ledger.history
    for change in (each for each in write.changes if each["type"] in FAREWELLS):
        id, user = change["subscription"]["id"], change["user_id"]
        if not (user and history.is_granted(id)):
            continue
        products = {each["product_id"] for each in change["subscription"]["items"]}
        paid = [
            {
                each.id
                for each in moment.grants
                if each.payer == user
                and not history.is_granted(each.id)
                and products <= {product for product, quantity in each.items if quantity}
            }
            for moment in history.moments[history.last_rest :]
        ]
        is_still_free = all(product == "prod_pro" for product in products)
        if is_still_free and history.stored.intersection(*paid):
            yield f"{user} pays for the plan of the grant {id}, and was told {change['type']}"


def g4_a_subscriptions_story_is_told(ledger):
    """Stripe's state at a rest was read, so what differs from the last rest must have been told."""
    history, last_rest = ledger.history, ledger.rests[-2]
    for id, now in history.present.subscriptions.items():
        if id not in history.due or history.may_be_erased(history.ever_held(id), id):
            continue
        was = history.moments[last_rest.moment].subscriptions.get(id)
        was = was if id in last_rest.stored else None
        had_started, is_older = was and was.gives_access, history.is_older(id)
        tells_its_end = not any(history.was_paid_beside(id, history.made_at[id]))
        has_ended = now.status == "canceled" and history.ended_at[id] > 0
        notice = id, now.period_end
        due_once = {
            "started": now.gives_access and not is_older,
            "ended": has_ended
            and tells_its_end
            and any(e.gives_access for e in _states(ledger, id)),
            "renewing": now.gives_access
            and notice in history.customers[now.customer].fresh_notices,
        }
        due_anew = {
            "recovered": had_started and _has_paid_up(history, id, last_rest.moment),
            "plan_changed": had_started and now.status not in ENDED and _plan(was) != _plan(now),
            "ending": now.gives_access
            and now.ends_at
            and tells_its_end
            and (had_started and not was.ends_at if was else not is_older),
        }
        for due, since in ((due_once, 0), (due_anew, last_rest.changes)):
            told = _told(ledger, id, since)
            for moment in (name for name, is_due in due.items() if is_due and name not in told):
                yield f"{id} was never announced as {moment}"


def g6_a_user_left_with_a_grant_knows_its_end(ledger):
    """Whatever they paid for earlier, and whatever became of the sync that saw them stop."""
    history = ledger.history
    for id, now in history.present.subscriptions.items():
        if not (history.is_granted(id) and id in history.due and now.gives_access and now.ends_at):
            continue
        is_excused = history.is_older(id) or history.may_be_erased(history.ever_held(id), id)
        still_pays = any(history.was_paid_beside(id, since=-1))
        if not (is_excused or still_pays or "ending" in _told(ledger, id)):
            yield f"{id} is all that its user has, and was never announced as ending"


def _has_happened(ledger, id, moment, change):
    history, states = ledger.history, _states(ledger, id)
    customer, times = history.customers[states[0].customer], _told(ledger, id).count(moment)
    subscription = change["subscription"]
    match moment:
        case "started":
            was_running = history.is_older(id) and states[0].status in ACTIVE
            return any(each.may_give_access for each in states) and not (was_running or times)
        case "ended":
            return states[-1].status == "canceled" and history.ended_at[id] > 0 and not times
        case "recovered":
            return times < _recoveries(states)
        case "plan_changed":
            plans = [plan for plan, _ in groupby(map(_plan, states))]
            was, now = (_stored_plan(change[side]["items"]) for side in ("before", "after"))
            return was != now and {was, now} <= {*plans} and times < len(plans) - 1
        case "ending":
            dates = [at for at, _ in groupby(each.ends_at for each in states) if at]
            return _seconds(subscription["ends_at"]) in dates and times < len(dates)
    dates = {at for each, at in customer.renewal_notices if each == id}
    will_renew = subscription["status"] in ACTIVE and not subscription["ends_at"]
    return will_renew and _seconds(change["renews_at"]) in dates and times < len(dates)


def _recoveries(states):
    """How often it came out of arrears by anything but a write-off."""
    count, is_in_arrears = 0, False
    for each in states:
        if each.status in IN_ARREARS or each.standing.is_overdue or each.standing.is_written_off:
            is_in_arrears = True
        elif is_in_arrears and each.status == "active":
            count, is_in_arrears = count + 1, False
    return count


def _has_paid_up(history, id, since):
    states = [each.subscriptions[id] for each in history.moments[since:]]
    if [status for status, _ in groupby(e.status for e in states)] != ["past_due", "active"]:
        return False
    is_paid = history.present.sales[states[-1].invoice].status == "paid"
    is_plain = all(each.gives_access and not each.standing.is_written_off for each in states)
    return is_paid and is_plain and not history.account.subscriptions[id]["pause_collection"]


def _states(ledger, id):
    history = ledger.history
    return [each.subscriptions[id] for each in history.moments[history.made_at[id] :]]


def _plan(state):
    return state.price, state.seats, *state.add_ons


def _stored_plan(items):
    return items[0]["price_id"], *(each["quantity"] for each in items)


def _told(ledger, id, since=0):
    changes = (each for each in ledger.changes[since:] if each["subject"] == f"subscription:{id}")
    return [each["type"].removeprefix("subscription.") for each in changes]


def _seconds(text):
    return int(datetime.fromisoformat(text).timestamp())
