"""One customer's time with the shop, drawn from a seed."""

import random
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from itertools import accumulate
from typing import NamedTuple

from billhook.simulator.account.records import Impossible
from billhook.simulator.account.subscriptions import period_end
from tests.simulation.credits import actions
from tests.simulation.credits.merchant import Merchant
from tests.simulation.credits.payer import Payer
from tests.simulation.credits.shop import DAY, HOUR, Shop

MOST_STOPS = 400
"""A schedule in which the clock stops more often is too hard to judge."""
WAITS = (0, 0, 0, 1, HOUR, 3 * DAY, 15 * DAY, 20 * DAY, "last hour", "next window", "next window")


class Step(NamedTuple):
    act: object
    seed: int
    """Of the action's own choices, so that it can be taken again in the same way."""
    wait: int | str
    """Before it: seconds, or until the "last hour" of the window or the "next window"."""


class Broken(Exception):
    """A promise is broken."""


class TooHard(Exception):
    pass


class Schedule:
    """`table` holds the `Action`s to draw from, and `tell` is given a line for all that happens."""

    weight = ""
    """The column of the table that this customer goes by."""

    def __init__(self, seed, table=actions.ACTIONS, shop=Shop, tell=None):
        random.seed(seed)
        self.draw = draw = random.Random(seed)
        self.table, self._tell, self.tally = table, tell, Counter()
        resets, mode = draw.choice(["month"] * 4 + ["day"]), draw.choice(["flexible", "classic"])
        self.shop = shop(resets, mode)
        self.shop.account.after_retries = draw.choice(["canceled", "canceled", "past_due"])
        self.shop.account.draft_seconds = draw.choice([0, HOUR])
        self.shop.pass_time(draw.randrange(62 * DAY))
        self.merchant = Merchant(self.shop)
        self.tell(f"{type(self).__name__}, {mode} billing, credits for a {resets}")

    def tell(self, line):
        if self._tell:
            self._tell(f"{datetime.fromtimestamp(self.shop.now, UTC):%Y-%m-%d %H:%M:%S} {line}")

    def steps(self, count):
        weights = [getattr(each, self.weight) for each in self.table]
        chosen = self.draw.choices(self.table, weights, k=count)
        return [self.step(each.act, self.draw.choice(WAITS)) for each in chosen]

    def step(self, act, wait=0):
        return Step(act, self.draw.getrandbits(32), wait)

    def take(self, step):
        self.wait(step.wait)
        # Stripe does what fell due while billhook was at work.
        self.shop.pass_time(0)
        self.act(step)

    def act(self, step):
        with suppress(Impossible):
            step.act(self.shop, random.Random(step.seed))
            self.tally[step.act.__name__] += 1
            self.tell(f"{step.act.__name__}: {self.shop.describe()}" if self._tell else "")
        self.react()

    def wait(self, wait):
        """Let time pass. The customer reacts whenever Stripe has done something by itself."""
        shop = self.shop
        if isinstance(wait, str):
            resets_at = shop.balance().resets_at
            end = resets_at.timestamp() if resets_at else shop.now + 30 * DAY
            wait = max(0, end - shop.now + (-HOUR if wait == "last hour" else 1))
        until = shop.now + wait
        if wait > HOUR:
            self.catch_up()
        while shop.now < until:
            self.tally["stops"] += 1
            if self.tally["stops"] > MOST_STOPS:
                raise TooHard
            shop.pass_time(max(1, min(until, shop.account.next_due_at()) - shop.now))
            self.react()
            if shop.now + HOUR < until:
                self.catch_up()

    def deliver(self, events):
        """In any order, and some twice."""
        events = [*events, *(each for each in events if self.draw.random() < 1 / 10)]
        self.draw.shuffle(events)
        self.shop.work(events)

    def catch_up(self):
        """Deliver the events that are late. The hourly run would find them by now."""
        if self.shop.undelivered:
            self.deliver(self.shop.take_events())
            self.react()

    def react(self):
        raise NotImplementedError

    def judge(self, violation):
        if violation:
            raise Broken(violation)


class Greedy(Schedule):
    """Repeats a trick, spends all that is left at every moment, and then uses up what they paid."""

    weight = "greedy"

    def play(self):
        draw = self.draw
        opening = [*self.steps(draw.choice([0, 0, 1])), self.step(draw.choice(actions.OPENINGS))]
        trick = self.steps(draw.randint(1, 3))
        if draw.random() < 1 / 2:
            # Most actions undo themselves when they are taken again.
            trick.append(trick[-1]._replace(wait=draw.choice([0, 1])))
        for step in (*opening, *self.steps(draw.choice([0, 1])), *trick * draw.randint(2, 4)):
            self.take(step)
        self._use_up()

    def react(self):
        """Spend before the news reaches billhook, and again when some or all of it has."""
        self._spend()
        events = self.shop.take_events()
        if self.draw.random() < 1 / 4:
            self.shop.undelivered = [each for each in events if self.draw.random() < 1 / 2]
        if events := [each for each in events if each not in self.shop.undelivered]:
            self.deliver(events)
            self._spend()

    def _spend(self):
        self.merchant.look()
        if amount := self.shop.spend_all():
            self.tell(f"spends {amount:,}: {_shown(self.shop.balance())}" if self._tell else "")
            self.judge(self.merchant.see_spend(amount))

    def _use_up(self):
        """Money that is paid ahead, or left as credit, would hide what they have taken early."""
        shop = self.shop
        for each in shop.subscriptions:
            with suppress(Impossible):
                shop.account.portal_cancel(each["id"])
        self.take(self.step(actions.spend_the_credit_balance))
        paid_until = max(map(period_end, shop.subscriptions), default=0)
        for _ in range(13):
            if shop.now < paid_until:
                self.wait("next window")


class Honest(Schedule):
    """Changes their mind now and then, and checks each balance against their invoices."""

    weight = "honest"

    def play(self):
        draw, shop = self.draw, self.shop
        self.payer, self._is_hasty = Payer(shop), draw.random() < 1 / 2
        opening = self.step(draw.choice(actions.OPENINGS))
        if draw.random() < 1 / 5:
            self._subscribe_before_billhook(opening)
        else:
            self.take(opening)
        if draw.random() < 1 / 3:
            self.wait(32 * DAY)
        for step in self.steps(draw.randint(3, 7)):
            self.take(step)
        self.wait("next window")

    def act(self, step):
        """They pay what they owe before they change anything, or wait for their bank."""
        if self.shop.invoices("open"):
            super().act(self.step(actions.pay_what_is_open))
        if not self.shop.invoices("open"):
            super().act(step)

    def _subscribe_before_billhook(self, opening):
        shop = self.shop
        opening.act(shop, random.Random(opening.seed))
        shop.pass_time(self.draw.randrange(70 * DAY))
        shop.take_events()
        self.merchant.see_deploy()
        shop.redeploy(announce_from=datetime.fromtimestamp(shop.now, UTC))
        shop.post(f"customers/{shop.customer}", metadata={"backfilled": True})
        self.tell(f"billhook is deployed: {shop.describe()}")
        self.react()

    def react(self):
        shop, payer = self.shop, self.payer
        payer.look()
        self.merchant.look()
        events = shop.take_events()
        if late := self._may_be_late(events):
            self.deliver([each for each in events if each not in late])
            self.tally["invoices that were late"] += 1
            payer.look()
            self.judge(payer.see_balance(shop.balance()))
            events = late
        self.deliver(events)
        # That took a few seconds, in which an invoice can have fallen due.
        payer.look()
        self.merchant.look()
        balance = shop.balance()
        self.tell(f"has {_shown(balance)}" if self._tell else "")
        self.judge(payer.see_balance(balance))
        amount = balance.remaining if self._is_hasty else payer.earned(balance)
        if amount:
            assert shop.spend(amount)
            payer.see_spend(amount, is_ahead=self._is_hasty)
            self.judge(self.merchant.see_spend(amount))

    def _may_be_late(self, events):
        """The events of a first invoice, or of a renewal like the one before, if paid by card."""
        invoices = list(self.shop.account.invoices.values())
        lines = [[(e["pricing"], e["amount"]) for e in each["lines"]["data"]] for each in invoices]
        is_first = len(invoices) == 1
        is_plain = len(invoices) > 1 and lines[-1] == lines[-2]
        is_plain = is_plain and invoices[-1]["billing_reason"] == "subscription_cycle"
        if not (is_first or is_plain) or self.tally.keys() & _NOT_STEADY:
            return []
        if self._is_hasty and _has_unbilled_time(invoices):
            # They have spent their grace on that time, so only the invoice can open this window.
            return []
        by_card = {each["id"] for each in invoices[-1:] if not each["due_date"]}
        return [e for e in events if e.type == "invoice.paid" and e.object_id in by_card]


def _has_unbilled_time(invoices):
    lines = (line for each in invoices for line in each["lines"]["data"] if line["amount"] > 0)
    periods = sorted((each["period"]["start"], each["period"]["end"]) for each in lines)
    billed_until = accumulate((end for _, end in periods), max)
    return any(start > until for (start, _), until in zip(periods[1:], billed_until, strict=False))


def _shown(balance):
    return ", ".join(f"{name} {value}" for name, value in balance.to_dict().items() if value)


_NOT_STEADY = {"use_a_card_that_fails", "use_a_debit", "cancel_now"}
"""After these, a payer may have had their window of grace."""
