"""A user's own books of one allowance, kept from the calls that they made and from their dues.

Calls that overlap can count in any order, and one without an answer may or may not have counted.
So all the books are kept that explain the answers so far. An answer that none explains is wrong.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

NO_ANSWER = "no answer"
MOST_STATES = 20_000
"""Beyond so many ways in which the books can stand, they are given up."""


@dataclass(eq=False)
class Call:
    user: str
    verb: str
    allowance: str
    key: str | None
    amount: int | None
    edition: int
    began_at: float
    answer: str | float = NO_ANSWER
    """`charged`, `repeated`, `refused`, `invalid`, `done`, or what a balance says is left."""
    expected: set = field(default_factory=set, repr=False)
    """The answers that would have been right."""
    terms: set = field(default_factory=set, repr=False)
    """The window and its quota, as billhook had them at each of the call's reads."""


class Charge(NamedTuple):
    key: str
    amount: int
    window: tuple | None
    parts: frozenset[int] = frozenset()
    """The amounts that were given back."""


class Page(NamedTuple):
    """One way in which the books can stand."""

    used: frozenset[tuple[tuple | None, int]] = frozenset()
    extra: int = 0
    """Gifts, less what was taken from them and from packs."""
    borrowed: frozenset[tuple[tuple | None, int]] = frozenset()
    """What each window has taken of those."""
    charges: frozenset[Charge] = frozenset()
    gifts: frozenset[str] = frozenset()

    def adding(self, window, used, extra, **fields):
        borrowed = _plus(self.borrowed, window, -extra) if window else self.borrowed
        used = _plus(self.used, window, used)
        return self._replace(used=used, extra=self.extra + extra, borrowed=borrowed, **fields)

    def left(self, terms):
        """What is left of the included amount, and of the extra."""
        used = dict(self.used).get(terms.window, 0)
        if terms.window is None:
            return max(0, terms.included + self.extra - used), 0
        return max(0, terms.included - used), max(0, terms.bought + self.extra)


class Books:
    """`terms_for` gives the terms on which a call that is under way may be served."""

    def __init__(self, terms_for):
        self._terms_for = terms_for
        self._states = {(Page(), frozenset())}
        """Each a page, and the answers of the calls under way that are already on it."""
        self._under_way = []
        self._met_an_erasure = None
        """While the user is being erased, the calls that it may or may not wipe out."""
        self.spoiled_keys = set()
        self.is_too_hard = False
        """There were too many ways to explain the answers, and later ones are not judged."""

    def begin(self, call):
        self._under_way.append(call)

    def end(self, call):
        """Enter a call's answer, and note in it which were possible. Say whether it is judged."""
        if self._met_an_erasure is not None:
            self._met_an_erasure.append((call, {each.window for each in self._terms_for(call)}))
        is_judged = self._met_an_erasure is None and bool(self._states)
        if is_judged:
            outcomes = self._outcomes(call)
            call.expected = {answer for answer, _ in outcomes}
            self._states = {state for each, state in outcomes if call.answer in (each, NO_ANSWER)}
            if (call.verb, call.answer) == ("spend", NO_ANSWER):
                # It tries to give back what it may have charged.
                charged = (state for each, state in outcomes if each == "charged")
                self._states |= {(_undone(page, call), entered) for page, entered in charged}
        self._under_way.remove(call)
        return is_judged and bool(call.expected) and call.answer != NO_ANSWER

    def begin_erasure(self):
        self._met_an_erasure = self._met_an_erasure or []

    def end_erasure(self):
        """Nothing is left but, perhaps, calls that met it. They leave no debt for a new pack."""
        met, pages = self._met_an_erasure, {Page()}
        for call, _ in met:
            if call.verb == "top_up":
                pages |= {page.adding(None, 0, call.amount) for page in pages}
        for call, windows in (each for each in met if each[0].verb == "spend"):
            pages |= {
                page.adding(window, used, -extra)
                for page in pages
                for window in windows
                for extra in range(min(call.amount, page.extra) + 1)
                for used in range(call.amount - extra + 1)
            }
            if len(pages) > MOST_STATES:
                self.is_too_hard, pages = True, set()
        self._states = {(page, frozenset()) for page in pages}
        self.spoiled_keys = {call.key for call, _ in met if call.key}
        self._met_an_erasure = None

    def _outcomes(self, call):
        """Each answer and state that follows if any other calls under way count before this one."""
        terms = {each: self._terms_for(each) for each in self._under_way}
        outcomes, seen, pending = set(), set(self._states), list(self._states)
        while pending:
            page, entered = pending.pop()
            answers = dict(entered)
            if call in answers:
                outcomes.add((answers[call], (page, entered - {(call, answers[call])})))
                continue
            if call.answer == NO_ANSWER:
                outcomes.add((NO_ANSWER, (page, entered)))
            following = {
                (after, entered | {(each, answer)})
                for each in terms.keys() - answers.keys()
                for after, answer in _VERBS[each.verb](page, each, terms[each])
            }
            pending += following - seen
            seen |= following
            if len(seen) > MOST_STATES:
                self.is_too_hard = True
                return set()
        return outcomes


def _spend(page, call, all_terms):
    if charge := _charge_of(page, call):
        yield page, "repeated" if charge.amount == call.amount else "invalid"
        return
    for terms in all_terms:
        included, extra = page.left(terms)
        if call.amount > included + extra:
            yield page, "refused"
            continue
        used = min(call.amount, included)
        charges = page.charges | {Charge(call.key, call.amount, terms.window)}
        yield page.adding(terms.window, used, used - call.amount, charges=charges), "charged"


def _give_back(page, call, _):
    charge = _charge_of(page, call)
    if charge and (call.amount or 0) > charge.amount:
        yield page, "invalid"
    else:
        yield _undone(page, call, call.amount), "done"


def _undone(page, call, part=None):
    """Nothing of a pack stays used in a window that has included credits left."""
    charge = _charge_of(page, call)
    if not charge or part in charge.parts:
        return page
    left = charge.amount - sum(charge.parts)
    amount, charges = min(part or left, left), page.charges - {charge}
    charges |= {charge._replace(parts=charge.parts | {amount})} if amount < left else set()
    to_extra = min(amount, dict(page.borrowed).get(charge.window, 0))
    return page.adding(charge.window, to_extra - amount, to_extra, charges=charges)


def _plus(counts, window, amount):
    counts = dict(counts)
    counts[window] = counts.get(window, 0) + amount
    return frozenset(each for each in counts.items() if each[1])


def _top_up(page, call, _):
    is_new = call.key not in page.gifts
    yield page.adding(None, 0, call.amount * is_new, gifts=page.gifts | {call.key}), "done"


def _balance(page, _, all_terms):
    for terms in all_terms:
        yield page, sum(page.left(terms))


_VERBS = {"spend": _spend, "give_back": _give_back, "top_up": _top_up, "balance": _balance}


def _charge_of(page, call):
    return next((each for each in page.charges if each.key == call.key), None)
