"""What each user is owed of a limit and of packs, by what they have bought in Stripe.

Until the next rest billhook may go by any state since the last, so there can be several answers.
What a subscriber's window includes is judged in money, in `tests/simulation/credits`. Here it is
taken from each call, so that the counting against it can be judged.
"""

from collections import defaultdict
from typing import NamedTuple

from billhook.simulator.account import periods
from tests.simulation.catalogs import EDITIONS
from tests.simulation.customers import PACK
from tests.simulation.moments import credited_apart


class Terms(NamedTuple):
    window: tuple | None
    """Its start, end and basis. None for a limit on things held."""
    included: float
    bought: int = 0
    """What their packs are worth."""


class Dues:
    def __init__(self, history):
        self._history = history
        self._owners = {}
        """By subscription or paid sale: who certainly had it at the last rest."""
        self._credits = defaultdict(set)
        """By sale: what one pack gave in each catalog under which it may have been counted."""
        self._counted = set()
        self._notes_at_rest = set()

    def note_rest(self):
        """Call it while the settings still know which catalogs there were since the last."""
        history = self._history
        self._owners = {
            id: history.payers_of(each).certain
            for id, each in history.present.subscriptions.items()
            if id in history.stored
        }
        notes = history.account.credit_notes.values()
        self._notes_at_rest = {each["id"] for each in notes if each["invoice"] in history.stored}
        for key, _ in self._packs():
            self._credits[key] = self._credits_of(key)
            if key in history.stored and _credits_in(history.settings.editions[-1]):
                self._counted.add(key)
                self._credits[key].discard(0)
            if key in history.stored and history.must_have_user(key):
                self._owners[key] = history.payers[key].certain

    def terms(self, call, times):
        """All the terms on which a call may be served at one of these times."""
        allowance, user = EDITIONS[call.edition]["allowances"][call.allowance], call.user
        if "resets" not in allowance:
            found = {Terms(None, _limit(allowance, plans)) for plans in self._plans(user)}
        elif self._is_a_stranger(user):
            every = {"interval": allowance["resets"], "interval_count": 1}
            windows = ((*periods.around(0, every, now), "calendar") for now in times)
            found = {Terms(each, allowance["free"]) for each in windows}
        else:
            found = call.terms
        worths = self._worths(user) if "packs" in allowance else {0}
        return {each._replace(bought=worth) for each in found for worth in worths}

    # Plans

    def _is_a_stranger(self, user):
        """Whether nothing has ever given them access, or may have."""
        history = self._history
        held = (each for moment in history.moments for each in moment.subscriptions.values())
        grants = (each for moment in history.moments for each in moment.grants)
        may_hold = any(user in history.may_hold(each) for each in held)
        return not (may_hold or any(user in each.users for each in grants))

    def _plans(self, user):
        """Each set of plans that their subscriptions may give."""
        found = {frozenset()}
        for id in self._history.present.subscriptions:
            found = {plans | more for plans in found for more in self._plans_of(user, id)}
        return found

    def _plans_of(self, user, id):
        history, found = self._history, set()
        at_rest = history.moments[history.last_rest].subscriptions.get(id)
        for moment in history.moments[history.last_rest :]:
            state = moment.subscriptions.get(id)
            if not (state and state.may_give_access and user in history.may_hold(state)):
                found.add(frozenset())
                continue
            is_theirs = self._owners.get(id) == user and state.given_to == at_rest.given_to
            if not (is_theirs and state.gives_access):
                found.add(frozenset())
            found.add(frozenset({"team" if state.price == "price_team" else "pro"}))
        return found

    # Packs

    def _packs(self):
        """The sales of packs that were paid in billhook's time, each with how many."""
        history = self._history
        for customer in history.customers.values():
            orders = ((intent, each.packs) for intent, each in customer.orders.items())
            for key, quantity in (*orders, *customer.invoiced_packs.items()):
                if quantity and history.paid_at.get(key):
                    yield key, quantity

    def _worths(self, user):
        history, totals = self._history, {0}
        for key, quantity in self._packs():
            if user in history.payers[key].users and not history.is_erased(user, key):
                is_sure = self._owners.get(key) == user and not history.may_be_erased([user], key)
                worths = self._worths_of(key, quantity) | (set() if is_sure else {0})
                totals = {total + worth for total in totals for worth in worths}
        return totals

    def _worths_of(self, key, quantity):
        history, account = self._history, self._history.account
        intent = account.intent_of(key)
        price = account.payment_intents[intent]["amount_received"]
        moments = history.moments[history.last_rest if key in history.stored else 0 :]
        kept = {price}
        for id, refund in history.present.refunds.items():
            if refund.intent == intent:
                made = {e.refunds.get(id, ("",))[0] == "succeeded" for e in moments}
                kept = {max(0, left - refund.amount * each) for left in kept for each in made}
        # A note's own refund is among the others, though the note can be heard of first.
        for id, apart in credited_apart(account, intent).items():
            made = {True} if id in self._notes_at_rest else {True, False}
            kept = {max(0, left - apart * each) for left in kept for each in made}
        for id, dispute in history.present.disputes.items():
            if dispute.intent == intent:
                lost = {each.disputes.get(id, ("",))[0] == "lost" for each in moments}
                kept = {0 if each else left for left in kept for each in lost}
        return {each * quantity * left // price for each in self._credits_of(key) for left in kept}

    def _credits_of(self, key):
        editions = () if key in self._counted else self._history.settings.editions
        return self._credits[key] | set(map(_credits_in, editions))


def _credits_in(edition):
    return EDITIONS[edition]["allowances"]["runs"]["packs"].get(PACK, 0)


def _limit(allowance, plans):
    return sum(allowance["plans"][each] for each in plans) if plans else allowance["free"]
