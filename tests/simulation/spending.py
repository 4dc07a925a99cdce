"""Adds allowances to a plan: calls among its steps, and scenes of their own around them."""

from rigs.simulation.network import RESENT
from tests.simulation.plans import (
    OPERATOR,
    SPENDERS,
    Deploy,
    Erase,
    Happen,
    Plan,
    Race,
    Rest,
    Run,
    Use,
    Wait,
)

STORIES = ("renewal", "upgrade", "packs", "edit", "erasure", "credit_note")
DAY = 86_400
FAULTS = ("crash", "lost commit reply", RESENT, RESENT, "transaction conflict", "throttling")


class Spending:
    """It draws from the `author` of the plan."""

    def __init__(self, author):
        self.author = author
        self.choice, self.perhaps = author.choice, author.perhaps
        self.spends = []

    def added_to(self, plan, story):
        """The story comes before the plan's own steps, or after them."""
        *steps, rest = map(self.adapted, plan.steps)
        woven = [each for step in steps for each in (step, *self.perhaps_calls(1 / 8))]
        told = getattr(self, story)()
        steps = self.choice([[*told, *woven], [*woven, *told]])
        return Plan(plan.world._replace(allowances=True), [*steps, rest])

    def adapted(self, step):
        """Windows follow the clock, so nothing renews early. A worker's write can be resent too."""
        if isinstance(step, Happen) and step.action == "be_billed":
            return step._replace(action="be_billed_on_time")
        if isinstance(step, Run) and step.fault and self.author.random() < 1 / 3:
            return step._replace(fault=RESENT)
        return step

    # Stories

    def renewal(self):
        """A period ends, or a trial. The bill may stay unpaid, even past the next period's end."""
        if self.author.random() < 1 / 4:
            begin, end = self.happen("start_trial"), [Wait(2), self.happen("end_trial")]
        else:
            bill = self.happen("be_billed_on_time")._replace(variant=self.choice([0, 1, 1, 3]))
            begin = self.happen("subscribe_until_soon")
            end = [*self.perhaps(1 / 2, Rest()), Wait(400), *self.perhaps_calls(1 / 2), bill]
        later = self.choice(
            [
                [self.happen("be_billed_on_time")],
                [Rest(), Wait(DAY)],
                [Rest(), Wait(31 * DAY), Happen(0, "renew_on_time", variant=1)],
            ]
        )
        return [*self.told(begin), *end, *self.settling(), *later, *self.settling()]

    def upgrade(self):
        changes = (*["change_plan"] * 4, "add_or_drop_a_seat", "cancel")
        begin = self.happen(self.choice(["check_out", "subscribe_until_soon"]))
        return [*self.told(begin), *self.told(self.happen(self.choice(changes)))]

    def packs(self):
        """A pack is used, and perhaps taken back. A later one then pays off the debt."""
        lose = self.happen("dispute")._replace(variant=2)
        undo = self.choice([self.happen("refund"), lose])
        then = self.happen(self.choice(["buy_packs", "settle_refund", "dispute", "refund"]))
        return [*self.told(self.happen("buy_packs")), *self.told(undo), then, *self.calls()]

    def credit_note(self):
        """A pack that was bought with an invoice is used and credited, and perhaps refunded too."""
        buy = self.happen("buy_packs")._replace(variant=self.choice([0, 1, 3, 7]))
        then = self.happen(self.choice(["buy_packs", "credit_a_purchase", "refund"]))
        if then.action == "credit_a_purchase":
            then = then._replace(lagging_path=("", "invoices", "credit_notes")[then.variant // 4])
        return [*self.told(buy), *self.told(self.happen("credit_a_purchase")), then, *self.calls()]

    def edit(self):
        edits = [Deploy("catalog")] * self.choice([1, 1, 2])
        pairs = [("buy_packs", "refund")] * 3 + [("buy_packs",) * 2, ("pay_by_debit",) * 2]
        first, then = map(self.happen, self.choice(pairs))
        return [
            *self.told(first),
            *edits,
            *self.told(then),
            *self.perhaps(1 / 3, Deploy("catalog")),
        ]

    def erasure(self):
        """A buyer is erased, perhaps during a call, and their id comes back."""
        bought = [*self.told(self.happen("buy_packs")), self.happen("cancel_all"), Rest()]
        until = self.choice(["the end", self.author.randint(1, 60)])
        erasing = [Erase(0), Run(OPERATOR, until, self.author.fault())]
        back = self.happen(self.choice(["buy_packs", "buy_packs", "refund"]))
        calls = self.perhaps(1 / 2, self.spend(pauses=self.author.randint(1, 5)))
        return [*bought, *calls, *erasing, *self.perhaps_calls(1 / 3), back, *self.calls()]

    def told(self, happen):
        return [happen, *self.settling()]

    def settling(self):
        return [*(self.perhaps(2 / 3, Rest()) or self.author.moves()), *self.calls()]

    def happen(self, action):
        happen = self.author.happen("be_billed" if "billed" in action else action, 0)
        return happen._replace(action=action, user=self.choice(["a"] * 7 + [happen.user]))

    # Calls

    def perhaps_calls(self, chance):
        return self.calls() if self.author.random() < chance else []

    def calls(self):
        return self.choice([self.race, self.overtake, self.retry, self.give_back, self.one])()

    def race(self):
        """Spends at once, some perhaps with one key, or beside a refund or a gift."""
        first = self.spend(pauses=0)
        others = [self.spend(first, pauses=0) for _ in range(SPENDERS - 1)]
        others[0] = self.choice([others[0], others[0], first, self.undoing(), self.gift(first)])
        calls = enumerate((first, *others))
        begun = [call._replace(spender=n, pauses=self.choice([0, 0, 1, 2])) for n, call in calls]
        return [*begun, Race()]

    def overtake(self):
        """A spend has read the balance, while another comes and goes, perhaps with its key."""
        first = self.spend(amount=1)
        slow = self.spend(first, spender=0, pauses=2)
        quick = self.choice([slow, self.spend(first)])._replace(spender=1, pauses=None)
        return [first, slow, quick, Race()]

    def retry(self):
        first = self.spend(amount=1)
        call = self.choice([self.spend(first)] * 3 + [self.gift(first)])
        fault = self.choice(FAULTS)
        pauses = self.author.randint(1, 6) if fault == "crash" else None
        return [first, call._replace(fault=fault, pauses=pauses), call]

    def give_back(self):
        """Twice at once, and then the key is used again."""
        spend = self.spend()
        back = self.undoing(self.choice([spend, self.choice(self.spends)]))
        twice = [back._replace(spender=n, pauses=0, fault=self.fault()) for n in range(2)]
        return [spend, *twice, *self.perhaps(2 / 3, Race()), spend._replace(spender=2)]

    def one(self):
        """It may stall while the plan goes on. Its key may be an old one."""
        call = self.spend(fault=self.fault())
        old = self.choice(self.spends)
        call = self.choice([call, call, old, old._replace(amount=call.amount), self.undoing()])
        return [call._replace(pauses=self.choice([None, 1, 2, 3, 4]))]

    def spend(self, like=None, **how):
        author = self.author
        customer, user = self.choice([(0, "a")] * 6 + [(author.customer(), author.user() or "b")])
        allowance = self.choice(["runs"] * 4 + ["exports", "projects"])
        if like:
            customer, user, allowance = like.customer, like.user, like.allowance
        amount = self.choice([1, 1, 2, 3, 5, 8] if allowance == "runs" else [1, 1, 2, 3])
        key, spender = f"key {len(self.spends)}", author.randrange(SPENDERS)
        amount = how.pop("amount", amount)
        self.spends.append(Use("spend", allowance, key, amount, customer, user, spender))
        return self.spends[-1]._replace(**how)

    def undoing(self, spend=None):
        spend = spend or self.choice(self.spends)
        return spend._replace(verb="give_back", amount=self.choice([None, None, 1, 2]))

    def gift(self, like):
        return like._replace(verb="top_up", amount=3, pauses=None)

    def fault(self):
        return self.choice([None] * 12 + list(FAULTS))
