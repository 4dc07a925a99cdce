"""An app that uses allowances through the real `Billing`, with several requests at once."""

from functools import partial
from math import inf
from types import SimpleNamespace

from billhook.errors import AllowanceUnavailable, InvalidUse
from billhook.spending.meter import Meter
from rigs.simulation.scheduler import Worker
from tests.simulation.books import Books, Call
from tests.simulation.catalogs import ALLOWANCES, loaded
from tests.simulation.dues import Dues, Terms
from tests.simulation.plans import SPENDERS


class App:
    """`tell` is given a line for each answer."""

    def __init__(self, schedule, tell):
        self._schedule, self._tell = schedule, tell
        self.spenders = [Worker(schedule.scheduler) for _ in range(SPENDERS)]
        self._dues = {each.history.account.id: Dues(each.history) for each in schedule.ledgers}
        self._books = {}
        """By account and user, then by allowance."""
        self._used = {}
        """The account, user and allowance of each call so far, in order."""

    def use(self, step, account, user):
        worker = self.spenders[step.spender]
        self._finish(worker)
        if step.key in self._books_of(account, user)[step.allowance].spoiled_keys:
            return
        self._used[account, user, step.allowance] = None
        worker.armed = step.fault
        worker.start(partial(self._call, worker, account, user, *step.request))
        if step.pauses is None:
            self._finish(worker)
        for _ in range(step.pauses or 0):
            if worker.busy:
                worker.resume()
        if worker.busy and worker.meets("crash"):
            worker.kill()

    def race(self):
        """End the calls under way, each as fast as it can."""
        self._schedule.scheduler.run(self.spenders, until=lambda: False)

    @property
    def is_too_hard(self):
        return any(e.is_too_hard for books in self._books.values() for e in books.values())

    def note_rest(self):
        for dues in self._dues.values():
            dues.note_rest()

    def ask_for_balances(self):
        for account, user, allowance in self._used:
            self._call(self.spenders[0], account, user, "balance", allowance)

    def begin_erasure(self, account, user):
        for books in self._books_of(account, user).values():
            books.begin_erasure()

    def end_erasure(self, account, user):
        self.race()
        for books in self._books_of(account, user).values():
            books.end_erasure()

    def _finish(self, worker):
        worker.runs_on = True
        while worker.busy:
            worker.resume()
        worker.runs_on = False

    def _books_of(self, account, user):
        if (account, user) not in self._books:
            terms_for = partial(self._terms_for, account)
            self._books[account, user] = {name: Books(terms_for) for name in ALLOWANCES}
        return self._books[account, user]

    def _terms_for(self, account, call):
        times = {int(call.began_at), int(self._schedule.scheduler.now)}
        return self._dues[account].terms(call, times)

    def _call(self, worker, account, user, verb, allowance, key=None, amount=None):
        schedule, books = self._schedule, self._books_of(account, user)[allowance]
        edition, fault = schedule.switches.editions[-1], worker.armed
        books.begin(
            call := Call(user, verb, allowance, key, amount, edition, schedule.scheduler.now)
        )
        try:
            call.answer = _answer(schedule.billing(worker, loaded(edition)), account, call)
        except AllowanceUnavailable as error:
            if worker.armed == fault:
                schedule.oracle.report(f"every_call_is_answered: {error}")
        finally:
            worker.armed = None
            self._tell(f"{user}'s {verb} {allowance} {amount or ''} {key or ''}: {call.answer}")
            schedule.tally[f"{verb}: {'done' if verb == 'balance' else call.answer}"] += 1
            if books.end(call):
                schedule.oracle.see_answer(call)


def _answer(billing, account, call):
    about = call.user, call.allowance
    _note_terms(billing, call)
    if call.verb == "balance":
        left = billing.balance(*about, account=account).remaining
        return inf if left is None else left
    try:
        result = getattr(billing, call.verb)(
            *about, amount=call.amount, key=call.key, account=account
        )
    except InvalidUse:
        return "invalid"
    if call.verb != "spend":
        return "done"
    return "refused" if not result else "repeated" if result.repeated else "charged"


def _note_terms(billing, call):
    """Have each read of a call leave its window and quota in `call.terms`."""
    store = billing._usage

    def read(user, allowance, receipts):
        rows = store.read(user, allowance, receipts)
        terms = (
            Meter(store, loaded(call.edition), billing._clock, user, allowance).ledger(rows).terms
        )
        call.terms.add(Terms(tuple(terms.window), terms.included - terms.used_elsewhere))
        return rows

    billing._usage = SimpleNamespace(read=read, write=store.write)
