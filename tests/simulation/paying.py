"""Adds a story about paying to a plan: somebody does or does not pay, while all else goes on."""

from tests.simulation.offers import EDITIONS
from tests.simulation.plans import Deploy, Pass, Plan, Rest

STORIES = ("bounce", "chargeback", "arrears", "write_off", "grant", "plans", "notices")
PASTS = (
    *("bounced_subscriber", "charged_back_subscriber", "subscriber_in_arrears"),
    "subscriber_whose_key_has_moved",
)
PAID, DECLINED, LOST = 0, 1, 2
"""The variants of a renewal, and of a dispute that is lost at once."""
SUBSCRIBING = (
    *("subscribe_by_debit", "check_out", "subscribe_on_terms", "subscribe_and_be_declined"),
    "be_granted",
)
BILLING = (
    *("renew_on_time", "renew_by_debit", "hear_from_the_bank", "pay_a_bill", "charge_back"),
    *("run_out_of_retries", "be_written_off", "be_forgiven", "pause_or_resume_collection"),
)
CHOOSING = (
    *("change_the_add_on", "change_the_add_on", "add_or_drop_a_seat", "give_up_all_seats"),
    *("change_plan", "move_lookup_key", "move_the_lifetime_key", "buy_for_life"),
    "add_a_seat_in_the_portal",
)
MOVING = ("move_subscription", "move_customer", "replace_subscription", "cancel", "refund")
ACTIONS = (*SUBSCRIBING, *BILLING, *CHOOSING, *MOVING)


class Paying:
    """It draws from the `author` of the plan."""

    def __init__(self, author):
        self.author = author
        self.choice, self.perhaps = author.choice, author.perhaps
        self.customer = author.customer()

    def added_to(self, plan, story):
        """The story follows the plan's own steps, so it meets whatever they have left."""
        author = self.author
        author.actions = ACTIONS
        world = plan.world._replace(edition=self.choice([None, *range(len(EDITIONS))]))
        if self.chance(1 / 3):
            pasts, place = list(world.pasts), self.choice([self.customer, 1, 2])
            pasts[place] = self.choice(PASTS)
            world = world._replace(pasts=tuple(pasts))
        steps = [step for scene in getattr(self, story)() for step in (*scene, *self.aftermath())]
        backfill = self.choice([None] * 7 + ["history"])
        return Plan(
            world, [*plan.steps, *steps, Rest(author.order(), self.chance(1 / 4), backfill)]
        )

    # Stories. Each yields its scenes.

    def bounce(self):
        yield self.do("subscribe_by_debit")
        yield self.do("hear_from_the_bank")
        yield from self.perhaps_an_upgrade()
        if self.chance(1 / 2):
            yield self.month(self.choice([PAID, DECLINED]))
        elif self.chance(1 / 2):
            yield [Pass(31), *self.do("renew_by_debit")]
            yield self.do("hear_from_the_bank")

    def chargeback(self):
        yield self.do("check_out")
        if self.chance(1 / 3):
            yield self.month(self.choice([PAID, PAID, DECLINED]))
        yield from self.perhaps_an_upgrade()
        yield self.do("charge_back", self.choice([LOST, LOST, LOST, 0, 11]))
        yield from self.perhaps_an_upgrade()
        yield self.choice([self.do("charge_back"), self.do("charge_back"), self.month(PAID), []])

    def arrears(self):
        yield self.do(self.choice(["check_out", "check_out", "subscribe_on_terms"]))
        if self.chance(1 / 3):
            yield self.do("pause_or_resume_collection", 1)
        # Without a renewal at the end, no event comes when the seller's patience runs out.
        last = self.choice([self.month(DECLINED, 35), [Pass(35)]])
        for month in (self.month(DECLINED), self.month(DECLINED), last):
            yield month
            if self.chance(1 / 4):
                yield self.do(self.choice(BILLING[3:]))
        yield self.choice([self.do("pay_a_bill"), self.do("be_written_off"), []])

    def write_off(self):
        if self.chance(1 / 5):
            yield self.do("subscribe_and_be_declined")
        else:
            yield self.do("check_out")
            yield self.month(DECLINED)
            yield self.perhaps(2 / 3, *self.do("run_out_of_retries"))
        yield self.do(self.choice(["be_written_off"] * 3 + ["be_forgiven"]))
        yield self.choice([self.do("pay_a_bill"), self.month(DECLINED), []])

    def grant(self):
        """In the portal the user may undo its end, and change it. Or they pay beside it."""
        pays = self.chance(1 / 3)
        if pays:
            yield self.do("check_out")
        yield self.do("be_granted")
        if pays or self.chance(1 / 3):
            yield self.do("near_trial_end")
        if self.chance(1 / 4 if pays else 5 / 6):
            yield self.with_the_add_on("set_to_end_or_undo")
        if self.chance(1 / 2):
            yield self.do(self.choice(["add_or_drop_a_seat", "change_plan"]))
        yield self.month(self.choice([PAID, PAID, DECLINED]), 8)
        if self.chance(1 / 3):
            yield [*self.with_the_add_on("change_plan"), *self.month(PAID)]
        if self.chance(1 / 2):
            yield from self.grant_that_outlasts_a_payment()

    def grant_that_outlasts_a_payment(self):
        """The payment is on another customer, whose sync does not read the grant."""
        other = (self.customer + 1) % 3
        [pay], [cancel] = self.do("check_out"), self.do("cancel_all")
        yield [Rest(self.author.order()), *self.do("cancel_all"), pay._replace(customer=other)]
        yield self.do("be_granted")
        stop = [cancel._replace(customer=other), *self.author.moves()]
        yield [*stop, Rest(self.author.order(), sweep=True)]

    def plans(self):
        moved = self.perhaps(1 / 3, *self.do("move_lookup_key"))
        yield [*self.do(self.choice(["check_out", "subscribe", "check_out_slowly"])), *moved]
        for action in self.author.choices(CHOOSING, k=4):
            yield self.do(action) if self.chance(4 / 5) else [Deploy("catalog")]

    def notices(self):
        """A renewal's notice is slow, and the subscriber cancels first. They may think again."""
        yield self.do("check_out")
        [notice] = self.do("near_renewal")
        yield [notice._replace(delivery="late"), *self.do("set_to_end_or_undo")]
        for _ in range(self.choice([0, 2, 2])):
            yield self.do("set_to_end_or_undo")

    # Scenes

    def do(self, action, variant=None):
        happen = self.author.happen(action, self.customer)
        user = self.choice(["a"] * 7 + [happen.user])
        return [happen._replace(user=user, variant=happen.variant if variant is None else variant)]

    def with_the_add_on(self, action):
        """In half of the variants, the add-on is changed too."""
        [happen] = self.do(action)
        change = happen._replace(action="change_the_add_on")
        return [happen, change] if happen.variant >= 6 else [happen]

    def perhaps_an_upgrade(self):
        return [self.do("add_a_seat_in_the_portal")] if self.chance(1 / 5) else []

    def month(self, outcome, days=31):
        return [Pass(days), *self.do("renew_on_time", outcome)]

    def aftermath(self):
        """The queue is worked or is not, and now and then something else cuts in."""
        author = self.author
        others = (
            *[lambda: author.action(self.choice(ACTIONS))] * 3,
            *(lambda: self.do(self.choice(MOVING[:2])), lambda: [Deploy("catalog")]),
            *(author.come_back, author.repair_or_replay, author.reconcile, author.backfill),
            *(author.erase, author.deploy, author.change_customers),
        )
        steps = self.perhaps(2 / 5, Rest(author.order())) or author.moves()
        return [*steps, *(self.choice(others)() if self.chance(1 / 5) else ())]

    def chance(self, of):
        return self.author.random() < of
