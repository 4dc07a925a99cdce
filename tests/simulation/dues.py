"""What each user is owed of an allowance, by what they have paid in Stripe.

Until the next rest billhook may go by any state since the last, so there can be several answers.
"""

from collections import defaultdict
from itertools import product, takewhile
from math import inf
from typing import NamedTuple

from billhook.simulator.account import periods
from tests.simulation.catalogs import EDITIONS
from tests.simulation.customers import ACTIVE, PACK


class Window(NamedTuple):
    start: int
    end: int
    is_the_calendars: bool


class Terms(NamedTuple):
    window: Window | None
    """None for a limit on things held."""
    included: float
    bought: int
    """What their packs are worth."""
    paid_until: float = inf
    """If that has passed, what they have used in later windows counts against this one."""


class Held(NamedTuple):
    """A plan, through a subscription or for life."""

    plan: str
    seats: int = 1
    created: float = inf
    anchor: int | None = None
    paid_until: float = inf
    paid_anchors: frozenset[int] = frozenset()
    """Those by which the last paid window may be counted."""


class Dues:
    def __init__(self, history):
        self._history = history
        self._owners = {}
        """By subscription or paid sale: who certainly had it at the last rest."""
        self._credits = defaultdict(set)
        """By sale: what one pack gave in each catalog under which it may have been counted."""
        self._counted = set()

    def note_rest(self):
        """Call it while the settings still know which catalogs there were since the last."""
        history = self._history
        self._owners = {
            id: history.payers_of(each).certain
            for id, each in history.present.subscriptions.items()
            if id in history.stored
        }
        for key, _ in self._packs():
            self._credits[key] = self._credits_of(key)
            if key in history.stored and _credits_in(history.settings.editions[-1]):
                self._counted.add(key)
                self._credits[key].discard(0)
            if key in history.stored and history.must_have_user(key):
                self._owners[key] = history.payers[key].certain

    def terms(self, user, name, edition, times):
        """All the terms on which a user may be served at one of these times."""
        allowance = EDITIONS[edition]["allowances"][name]
        sources = [self._holdings(user, id) for id in self._history.present.subscriptions]
        sources += [self._for_life(user)] if "life" in allowance["plans"] else []
        holdings = {tuple(filter(None, each)) for each in product(*sources)}
        worths = self._worths(user) if "packs" in allowance else {0}
        found = {e for held in holdings for now in times for e in _terms(allowance, held, now)}
        return {each._replace(bought=worth) for each in found for worth in worths}

    # Plans

    def _holdings(self, user, id):
        """All that one subscription may give. None stands for nothing."""
        history, found = self._history, set()
        at_rest = history.moments[history.last_rest].subscriptions.get(id)
        for number in range(history.last_rest, len(history.moments)):
            state = history.moments[number].subscriptions.get(id)
            if not (state and state.status in ACTIVE and user in history.may_hold(state)):
                found.add(None)
                continue
            if self._owners.get(id) != user or state.given_to != at_rest.given_to:
                found.add(None)
            plan = "team" if state.price == "price_team" else "pro"
            held = Held(
                plan, state.seats, history.account.subscriptions[id]["created"], state.anchor
            )
            if state.status == "past_due":
                found.update(held._replace(**each) for each in self._arrears(user, id, number))
            if state.status != "past_due" or history.present.sales[state.invoice].status == "paid":
                found.add(held)
        return found

    def _arrears(self, user, id, number):
        """Since when a subscription is unpaid. That is open to debate if an invoice was voided."""
        history = self._history
        states = [
            e.subscriptions[id] for e in history.moments[: number + 1] if id in e.subscriptions
        ]
        *_, first = takewhile(lambda each: each.status == "past_due", reversed(states))
        at_rest = history.moments[history.last_rest].sales
        is_plain = (
            first.invoice in at_rest
            and history.present.sales[first.invoice].status in ("open", "uncollectible")
            and history.payers[first.invoice].certain == user
            and history.must_have_user(first.invoice)
        )
        # The window of another subscription of theirs was paid for too.
        others = {
            each.anchor
            for moment in history.moments
            for other, each in moment.subscriptions.items()
            if other != id and user in history.may_hold(each)
        }
        anchors = frozenset()
        for state in states:
            if state.status != "past_due":
                anchors = frozenset({state.anchor, *others})
            elif is_plain and state.period_start > first.period_start:
                return
            elif state is states[-1] or at_rest.get(state.invoice, ("",))[0] != "paid":
                yield {"paid_until": state.period_start, "paid_anchors": anchors}

    def _for_life(self, user):
        """They surely have it only if one purchase lasted: its successor may not be stored yet."""
        history = self._history
        spans = [
            [each for each in moment.grants if each.id in history.payers and user in each.users]
            for moment in history.moments[history.last_rest :]
        ]
        lasting = set.intersection(*({e.id for e in some if e.payer == user} for some in spans))
        return ({Held("life")} if any(spans) else set()) | (set() if lasting else {None})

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


def _terms(allowance, held, now):
    """The window of the last moment that is paid for, with the plans paid for when it began."""
    if "resets" not in allowance:
        yield Terms(None, _included(allowance, held), 0)
        return
    every = {"interval": allowance["resets"], "interval_count": 1}
    paid_until = max((each.paid_until for each in held), default=inf)
    oldest = min((each.created for each in held), default=inf)
    is_unpaid = paid_until <= now
    for one in [each for each in held if each.created == oldest] or [Held("")]:
        for anchor in one.paid_anchors if is_unpaid else [one.anchor]:
            span = periods.around(anchor or 0, every, int(min(now, paid_until - 1)))
            included = _included(allowance, [each for each in held if each.paid_until > span[0]])
            yield Terms(Window(*span, not anchor), included, 0, paid_until if is_unpaid else inf)


def _included(allowance, held):
    total = 0 if held else allowance["free"]
    for plan in {each.plan for each in held}:
        quota = allowance["plans"][plan]
        if isinstance(quota, dict):
            quota = quota["per_seat"] * sum(each.seats for each in held if each.plan == plan)
        total += inf if quota == "unlimited" else quota
    return total
