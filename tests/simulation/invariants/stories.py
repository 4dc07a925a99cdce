"""What an app is told of each user and customer is true, in order, and all that it needs."""

from tests.simulation.customers import ACTIVE
from tests.simulation.invariants.subscriptions import listed


def g3_a_customers_flip_is_announced(ledger, write):
    for before, row in write.of("customer"):
        # Access from before billhook is no news.
        is_silent = not before.get("synced_at") and _lists_older_access(ledger.history, row)
        due = row["active"] if _flips(before, row) and not is_silent else None
        told, history = _told_in(write, row), ledger.history
        own = (id for id, e in history.present.subscriptions.items() if e.customer == row["id"])
        is_first_revoke = told is False and not row["active"] and _told_in(ledger, row) is None
        if told != due and not (is_first_revoke and any(map(history.has_lost_older_access, own))):
            yield f"{row['pk']} went to active={row['active']} and announced {told}"


def g3_a_users_flip_is_announced(ledger, write):
    """Grants and revokes alternate. Only access from before billhook begins in silence."""
    history = ledger.history
    for before, row in write.of("user"):
        user, active, told = row["id"], row["active"], _told_in(write, row)
        # An erasure announces no revoke, and what the id has since is a new user's.
        is_new_users = before.get("active") and told == (active or None)
        if is_new_users and ledger.begin_again(user):
            continue
        allowed = [active if _flips(before, row) else None]
        if user not in ledger.told and history.has_had_older_access(user):
            allowed.append(None if active else False)
        if user not in ledger.told and not active and _has_left(history, user):
            allowed.append(False)
        if told not in allowed:
            yield f"{row['pk']} went to active={active} and announced {told}"
        elif told is not None and told == ledger.told.get(user):
            yield f"{user} was told active={told} twice in a row"
        elif told and _has_only_ever_had_older_access(ledger, user):
            yield f"{user} has had access since before billhook, and was granted it"


def a_users_version_goes_on_rising(ledger, write):
    """An app drops a change whose version is below the one it holds, also after an erasure."""
    for _, row in write.of("user"):
        if row["version"] <= ledger.versions[row["id"]]:
            yield f"{row['pk']} went from version {ledger.versions[row['id']]} to {row['version']}"


def g5_a_customers_access_flips_only_as_in_stripe(ledger, write):
    for _, row in write.of("customer"):

        def fits(moment, row=row):
            own = [each for each in moment.subscriptions.values() if each.customer == row["id"]]
            if row["active"]:
                return any(each.may_give_access for each in own)
            return not any(each.gives_access for each in own)

        if row["synced_at"] and not ledger.advance(row["pk"], fits):
            yield f"a false {'grant' if row['active'] else 'revoke'} for {row['id']}"


def g5_a_users_access_flips_only_as_in_stripe(ledger, write):
    for before, row in write.of("user"):
        user, active = row["id"], row["active"]

        def fits(moment, user=user, active=active):
            return _allows(moment.grants, user, active)

        if not _flips(before, row) or ledger.advance(row["pk"], fits, ledger.history.last_rest):
            continue
        if _is_between_customers(ledger, user, active):
            ledger.tally["limit: a flip between two customers"] += 1
        else:
            yield f"a false {'grant' if active else 'revoke'} for {user}"


def g4_a_users_story_ends_in_the_truth(ledger):
    """An app that goes by the changes alone lets in all who pay, and nobody else."""
    history = ledger.history
    due = [each for each in history.present.grants if each.id in history.due]
    for user in sorted({*ledger.told, *(each.payer for each in due if each.payer)}):
        told = ledger.told.get(user)
        if told is None and history.has_had_older_access(user):
            continue
        if not _allows(history.present.grants if told else due, user, bool(told)):
            yield f"{user} was last told active={told}"


def g4_an_older_subscribers_end_is_announced(ledger):
    """The app let them in before billhook came, whether or not billhook ever saw them active."""
    history = ledger.history
    for id, was in history.moments[0].subscriptions.items():
        user = ledger.rows["subscription"].get(id, {}).get("user_id")
        if not (user and was.gives_access) or user in {*ledger.told, *history.erasure_begun}:
            continue
        is_theirs = all(each.subscriptions[id].payer == user for each in history.moments)
        if is_theirs and not ledger.rows["user"][user]["active"]:
            yield f"{user} has lost {id}, and was never revoked"


def a_trials_end_is_announced_truly(ledger, write):
    history = ledger.history
    for change in write.changes:
        if change["type"] == "subscription.trial_ending":
            id, user = change["subscription"]["id"], change["user_id"]
            states = [each.subscriptions[id] for each in history.moments[history.made_at[id] :]]
            customer = history.customers[states[0].customer]
            if id not in customer.trial_notices:
                yield f"Stripe gave no notice during the trial of {id}"
            elif not (user or customer.is_deleted) and all(each.payer for each in states):
                yield f"the notice for {id} has no user"


def g4_a_trials_end_is_announced(ledger):
    history = ledger.history
    for customer in history.customers.values():
        for id in sorted(customer.trial_notices):
            now = history.present.subscriptions[id]
            is_on_trial = now.status == "trialing" and now.gives_access
            is_due = is_on_trial and not any(history.was_paid_beside(id, history.made_at[id]))
            if is_due and not ledger.announced["subscription.trial_ending", id]:
                yield f"the trial of {id} ends unannounced"


def _is_between_customers(ledger, user, active):
    """Whether a flip is true of each of a user's customers, only not at one moment.

    That is a documented limit if the lists in which billhook looks for them fail or are too short.
    """
    history = ledger.history
    if ledger.sees_all_sources:
        return False
    recent = [moment.grants for moment in history.moments[history.last_rest :]]
    sources = {each.source for grants in recent for each in grants if user in each.users}

    def allows(source):
        of_source = ([each for each in grants if each.source == source] for grants in recent)
        if not active:
            of_source = ([e for e in grants if e.id in history.stored] for grants in of_source)
        return any(_allows(grants, user, active) for grants in of_source)

    return len(sources) > 1 and (any if active else all)(map(allows, sources))


def _allows(grants, user, active):
    if active:
        return any(user in each.users for each in grants)
    return not any(user == each.payer for each in grants)


def _flips(before, row):
    return row["active"] != before.get("active", False)


def _told_in(write, row):
    """True for a grant, False for a revoke, and None for neither. A ledger serves as a write."""
    subject = f"{row['kind']}:{row['id']}"
    types = (each["type"] for each in write.changes if each["subject"] == subject)
    return next((type.endswith(".granted") for type in types if ".access." in type), None)


def _has_left(history, user):
    ids = filter(history.has_lost_older_access, history.present.subscriptions)
    return any(user in history.ever_held(id) for id in ids)


def _lists_older_access(history, row):
    older = (each for id, each in listed(row).items() if history.is_older(id))
    return any(each["status"] in ACTIVE and not each["withheld"] for each in older)


def _has_only_ever_had_older_access(ledger, user):
    history = ledger.history
    own = [[each for each in moment.grants if user in each.users] for moment in history.moments]
    is_unchanged = all(grants == own[0] for grants in own) and user not in history.erasure_begun
    return is_unchanged and not any(each["user_id"] == user for each in ledger.changes)
