"""Holds and spends at once, from two servers that share transactions, on a DynamoDB that fails.

The checks know only what the app was told, what its catalog gives, and what `export use` shows.
"""

import random
from collections import Counter
from contextlib import suppress
from functools import partial
from math import inf

import pytest
from botocore.exceptions import ClientError
from msgspec.structs import replace

from billhook import AllowanceExceeded, AllowanceUnavailable, InvalidUse
from billhook.allowances import holds
from billhook.allowances.ledger import Ledger
from billhook.spending import Process, turns
from billhook.store import usage
from billhook.store.erasure import Erasure
from rigs.simulation.network import RESENT
from rigs.simulation.pipeline import Pipeline
from rigs.simulation.scheduler import Worker
from tests.simulation.mutations import applied

FREE, PACK, PERCENTS, TTL, DAY = 60, 40, (50, 100), 5, 86_400
RUNS = {"resets": "day", "free": FREE, "packs": {"pack": PACK}, "notify_at": PERCENTS}
ABOUT = ("u_1", "runs")
FAULTS = [None] * 8 + ["lost commit reply", "lost commit reply", RESENT, "throttling"]
SEEDS = range(150)


class Schedule(Pipeline):
    """Thirty requests in bursts, perhaps over midnight, and perhaps a refund or an erasure."""

    def __init__(self, seed):
        random.seed(seed)
        super().__init__(catalog={"allowances": {"runs": RUNS}})
        self.draw = draw = random.Random(seed)
        self.consumers, self.servers = self.start_consumers(1), [Process(), Process()]
        self.order = self.stripe.platform.checkout(reference="u_1", items=[("pack", 1, 1000)])
        self.deliver()
        self.drain(self.consumers)
        self.network.transaction_seconds = 0.01
        self.network.dynamodb_seconds = draw.choice([0.01, 0.08])
        self.scheduler.now += DAY - self.scheduler.now % DAY - draw.choice([3, 3, 100])
        self.upset = draw.choice([None, None, None, self._refund, self._erase])
        self.charged, self.tally, self.wrong = Counter(), Counter(), []
        self.usage = usage.Usage(self.dynamodb, "state")

    def play(self):
        draw, bursts = self.draw, [self.draw.uniform(0, 12) for _ in range(4)]
        jobs = [draw.choice([self._spend, self._hold, self._hold]) for _ in range(30)]
        workers = [Worker(self.scheduler) for _ in range(len(jobs) + 1)]
        for key, (job, worker) in enumerate(zip([*jobs, self.upset], workers, strict=True)):
            delay, own = draw.choice(bursts) + draw.uniform(0, 0.05), random.Random(draw.random())
            worker.start(partial(self._request, worker, delay, job, key, own))
        self.scheduler.run([*workers, *self.consumers], lambda: not any(e.busy for e in workers))
        self.drain(self.consumers)
        self.scheduler.now += TTL
        return [*self.wrong, *self._audit()]

    def _request(self, worker, delay, job, key, draw):
        billing = self.billing(worker)
        billing._process = draw.choice(self.servers)

        def call(name, *arguments, **keywords):
            """As an app does, repeat a call that got no answer."""
            worker.armed = draw.choice(FAULTS)
            while True:
                with suppress(AllowanceUnavailable):
                    return getattr(billing, name)(*ABOUT, *arguments, key=key, **keywords)

        worker.sleep(delay)
        if job:
            job(call, worker, key, draw)

    def _spend(self, call, worker, key, draw):
        amount = draw.choice([1, 3, 8])
        self.charged[key] = amount * bool(call("spend", amount))
        if draw.random() < 1 / 4:
            worker.sleep(draw.choice([0, 4]))
            call("give_back")
            self.charged[key] = 0

    def _hold(self, call, worker, key, draw):
        amount = draw.choice([4, 10, 30])
        try:
            hold = call("reserve", amount, ttl=TTL)
        except AllowanceExceeded:
            self.tally["refused"] += 1
            return
        if (seconds := draw.choice([0, 0.1, 2, 2, TTL + 2, None])) is None:
            self.tally["abandoned"] += 1
            return
        worker.sleep(seconds)
        used = draw.choice([0, amount // 2, amount, amount + 5])
        try:
            settlement = call("settle", used)
        except InvalidUse:
            assert self.upset == self._erase
            return
        self.charged[key], is_in_time = settlement.charged, worker.now() < hold.expires_at
        self.tally["settled in time" if is_in_time else "settled late"] += 1
        if is_in_time and settlement.charged < min(used, amount) and self.upset != self._erase:
            self.wrong.append(f"a_hold_is_honoured: {settlement.charged} of {min(used, amount)}")

    def _refund(self, *_):
        self.stripe.platform.refund(self.order)
        self.deliver()

    def _erase(self, _call, worker, *_):
        erasure = Erasure(self.store, None, "u_1")
        erasure.erase(erasure.find(), worker.now())
        while True:
            # As the command does, try again when it meets a spend's transaction.
            with suppress(ClientError):
                return self.usage.erase(None, "u_1")
            worker.sleep(0.001)

    def _audit(self):
        billing = self.billing(Worker(self.scheduler))
        balance, (counters, _) = billing.balance(*ABOUT), self.usage.of_user(None, "u_1")
        if balance.held:
            yield f"every_hold_ends: {balance.held} are held"
        if self.upset == self._erase:
            yield from [f"an_erased_id_has_no_debt: {balance.extra}"] * (balance.extra != 0)
            return
        used, from_pack = counters[0].used, counters[0].extra_used
        if sum(used.values()) + from_pack != self.charged.total():
            yield f"what_was_answered_is_charged: {used} + {from_pack}, not {self.charged.total()}"
        if max(used.values(), default=0) > FREE or from_pack > PACK:
            yield f"nothing_is_overspent: {used} + {from_pack}"
        if from_pack and FREE not in used.values():
            yield f"packs_are_spent_last: {used} + {from_pack}"
        rows = self.usage._items_of(usage.Key("user", None, "u_1"))
        told = {(e["window"]["S"], int(e["percent"]["N"])) for e in rows if "percent" in e}
        # A hold can still be charged to a window that is over, of which nobody needs warning.
        present = {w: n for w, n in used.items() if int(w.split()[1]) > self.scheduler.now}
        due = {(w, p) for w, n in present.items() for p in PERCENTS if 100 * n >= p * FREE}
        if due - told:
            yield f"each_threshold_is_recorded: not {due - told}"


def test_no_schedule_of_holds_and_spends_breaks_a_check():
    tally = Counter()
    for seed in SEEDS:
        schedule = Schedule(seed)
        assert (seed, schedule.play()) == (seed, [])
        tally += schedule.tally + schedule.scheduler.injected
    played = {"refused", "abandoned", "settled in time", "settled late", *filter(None, FAULTS)}
    assert tally.keys() == played


def ignore_what_others_took_meanwhile(wrap):
    @wrap(usage, "_update")
    def _(real, before, entry):
        return real(before, entry._replace(slack=inf))


def keep_a_hold_for_good(wrap):
    @wrap(holds, "reserve")
    def _(real, caller, amount, ttl, *arguments):
        return real(caller, amount, DAY, *arguments)


def settle_as_often_as_asked(wrap):
    @wrap(holds, "settle")
    def _(real, caller, amount, ledger, receipt):
        decision = real(caller, amount, ledger, receipt)
        return decision._replace(entry=decision.entry and decision.entry._replace(receipts=()))


def charge_a_hold_only_as_far_as_is_left(wrap):
    @wrap(holds, "settle")
    def _(real, caller, amount, ledger, receipt):
        return real(caller, amount, ledger, receipt and replace(receipt, lease="0"))


def give_back_to_where_it_came_from(wrap):
    @wrap(Ledger, "give_back")
    def _(real, self, window, amount, from_extra):
        counter = real(self, window, from_extra, from_extra) if from_extra else self.counter
        used = counter.used | {window: max(0, counter.used[window] - amount + from_extra)}
        return replace(counter, used=used)


def reach_a_threshold_unseen(wrap):
    @wrap(Ledger, "_announcing")
    def _(real, self, entry):
        return entry


def give_a_whole_turn_the_first_answer(wrap):
    @wrap(turns.Meter, "carry_out")
    def _(real, self, *arguments):
        answers = real(self, *arguments)
        return [next(each for each in answers if type(each) is type(own)) for own in answers]


@pytest.mark.parametrize(
    ("mutation", "broken"),
    [
        (ignore_what_others_took_meanwhile, "nothing_is_overspent"),
        (keep_a_hold_for_good, "every_hold_ends"),
        (settle_as_often_as_asked, "what_was_answered_is_charged"),
        (charge_a_hold_only_as_far_as_is_left, "a_hold_is_honoured"),
        (give_back_to_where_it_came_from, "packs_are_spent_last"),
        (reach_a_threshold_unseen, "each_threshold_is_recorded"),
        (give_a_whole_turn_the_first_answer, "what_was_answered_is_charged"),
    ],
)
def test_the_seeds_catch_a_failed_design(mutation, broken):
    def is_caught(seed):
        with suppress(InvalidUse, AssertionError):
            return any(each.startswith(broken) for each in Schedule(seed).play())

    with applied(mutation):
        assert any(map(is_caught, SEEDS))
