"""What a seed stands for. Each plan has a theme, whose scenes are made to collide."""

import random
from functools import partial

from rigs.simulation.network import FAULTS
from tests.simulation import paying
from tests.simulation.plans import (
    DELIVERIES,
    OPERATOR,
    PART_CAPTURED,
    RECONCILER,
    VAGUE_WHEN_THIN,
    WITHOUT_CHECKOUT,
    WORKERS,
    Deploy,
    Erase,
    Happen,
    Plan,
    Reconcile,
    Repair,
    Replay,
    Rest,
    Return,
    Run,
    Wait,
    World,
)
from tests.simulation.settings import SWITCHES
from tests.simulation.spending import STORIES, Spending

SCENES = (2, 3, 4)
SCENES_BESIDE_A_STORY = (1,)
SCENES_AFTER_A_RACE = (1, 2)
"""How many can follow the opening. More would make `make soak` outlast its half hour."""
PASTS = (
    *("newcomer", "subscriber_without_a_user", "subscriber_with_metadata"),
    *("subscriber_with_a_reference", "earlier_buyer", "payer_for_two_teams"),
)
LIFETIME_PASTS = ("lifetime_buyer", "refunded_lifetime_buyer", "buyer_without_a_user")
CONNECTED = ("acct_1", "acct_1", "acct_1"), ("acct_1", None, None), (None, "acct_1", "acct_2")

# The themes. A plan opens with one of its theme's first two actions.
SUBSCRIBING = (
    *("check_out", "subscribe", "check_out_slowly", "abandon_checkout"),
    *("replace_subscription", "cancel"),
    *("pause_or_resume", "add_or_drop_a_seat", "move_subscription", "move_customer"),
    *("move_lookup_key", "be_billed", "buy", "pay_by_debit", "be_deleted"),
)
SELLING = (
    *(
        "buy",
        "buy_slowly",
        "pay_by_debit",
        "be_billed",
        "move_customer",
    ),
    *("authorize_or_capture", WITHOUT_CHECKOUT),
    *("refund", "refund", "settle_refund", "dispute"),
)
FOR_LIFE = (
    *("buy_for_life", "check_out", "cancel", "pause_or_resume", "pay_by_debit"),
    *("refund", "settle_refund", "dispute", "buy_for_life_slowly", "link", "be_deleted"),
)
TRYING = (
    *("start_trial", "start_trial_slowly", "near_trial_end", "end_trial", "cancel"),
    *("add_or_drop_a_feature", "pause_or_resume", "move_subscription", "link"),
)
MONEY = (
    *("credit", "credit", "be_billed_with_tax_and_a_coupon", "be_billed"),
    *(
        "set_to_end_or_undo",
        "add_or_drop_a_seat",
        "be_billed_with_tax_and_a_coupon",
        "cancel",
        "refund",
    ),
)
EVERYTHING = tuple(dict.fromkeys((*FOR_LIFE, *SUBSCRIBING, *SELLING, *TRYING)))
THEMES = (SUBSCRIBING, SUBSCRIBING, SELLING, FOR_LIFE, FOR_LIFE, TRYING, EVERYTHING)

SWEPT_BY_THE_PAGE = {"bulk_sweeps": True, "small_pages": False, "entitlements": False}
RACES = (
    ("change_and_change_back", SUBSCRIBING, {}),
    ("change_while_two_read", SUBSCRIBING, {}),
    ("change_during_a_sweep", SUBSCRIBING, SWEPT_BY_THE_PAGE),
    ("change_during_a_backlog", SUBSCRIBING, {"crowded": True}),
    ("swap_between_two_pages", SUBSCRIBING, {"small_pages": True}),
    ("link_behind_a_later_fetch", SUBSCRIBING, {"pasts": ("subscriber_without_a_user",) * 3}),
    ("pay_while_reads_lag", SELLING, {}),
    ("refund_behind_a_later_fetch", SELLING, {}),
    ("refund_behind_an_import", FOR_LIFE, {"lifetime_prices": True}),
    ("refund_after_a_move", SELLING, {}),
    ("deploy_during_a_sync", EVERYTHING, {}),
    ("erase_during_a_sync", EVERYTHING, {}),
)
"""Scenes that chance alone seldom sets up, each with its theme and what its world must have."""


def draw(seed):
    """Every other seed opens with one of the races, in turn.

    A fifth of the seeds end with money, another fifth have allowances, and two fifths end with a
    story about paying.
    """
    race, author = RACES[seed // 2 % len(RACES)] if seed % 2 else None, Author(seed)
    if seed % 5 in (0, 2):
        story = paying.STORIES[seed % len(paying.STORIES)]
        plan = author.plan(race)
        return paying.Paying(author).added_to(plan, story)
    if seed % 5 != 3:
        return author.plan(race, ends_with_money=seed % 5 == 4)
    story = STORIES[seed // 5 % len(STORIES)]
    return Spending(author).added_to(author.plan(race, lengths=SCENES_BESIDE_A_STORY), story)


class Author(random.Random):
    """Writes a plan scene by scene. It leaves out some kinds, so that the others collide."""

    def plan(self, race, *, ends_with_money=False, lengths=None):
        opening, actions, needs = race or ("opening", self.choice(THEMES), {})
        self.actions = actions
        self.world = self.new_world()._replace(**needs)
        self.lag_chance = self.choice([0, 1 / 2])
        has_one_user = actions in (FOR_LIFE, EVERYTHING)
        self.users = ["a"] * 6 + ["b", None] if has_one_user else ["a", "b", None]
        scenes = self.scenes()
        scenes = self.sample(scenes, self.randint(3, len(scenes)))
        lengths = lengths or (SCENES_AFTER_A_RACE if race else SCENES)
        scenes = self.choices(scenes, k=self.choice(lengths))
        # These cut across the themes, and so meet each other.
        for scene, chance in ((self.erase, 1 / 4), (self.deploy, 1 / 4), (self.backfill, 1 / 6)):
            if self.random() < chance:
                scenes[self.randrange(len(scenes))] = scene
        steps = [step for scene in (getattr(self, opening), *scenes) for step in scene()]
        backfill = self.choice([None] * 10 + ["orders", "history"])
        steps.append(Rest(self.order(), self.random() < 1 / 5, backfill))
        return Plan(self.world, steps + self.money() if ends_with_money else steps)

    def money(self):
        """Amounts and moments of life, on top of whatever has been bought, erased or deployed."""
        customer = self.customer()
        opening = self.choice(["check_out", "subscribe_with_an_add_on", "subscribe_in_pounds"])
        steps = [Happen(customer, opening, self.user(), variant=self.randrange(12)), *self.moves()]
        actions = [*self.perhaps(1 / 2, PART_CAPTURED, PART_CAPTURED), *self.choices(MONEY, k=3)]
        for action in (*actions, *self.perhaps(1 / 2, "near_renewal")):
            happen = self.happen(action, customer)
            steps += [happen._replace(lagging_reads=0), *self.moves(), *self.perhaps(1 / 5, Rest())]
        return [*steps, Rest(self.order(), backfill=self.choice([None] * 5 + ["history"]))]

    def new_world(self):
        def likely_in(*themes):
            return self.random() < (5 / 6 if self.actions in themes else 1 / 8)

        pasts = PASTS + LIFETIME_PASTS * (self.actions in (FOR_LIFE, EVERYTHING))
        features = likely_in(TRYING, EVERYTHING)
        return World(
            chance=(chance := self.getrandbits(32)),
            through_the_sdk=chance % 20 == 0,
            pasts=(*self.choices(pasts, k=2), self.choice(["newcomer", self.choice(pasts)])),
            accounts=self.choice(CONNECTED) if self.random() < 1 / 5 else (None,) * 3,
            shared_users=self.random() < 1 / 2,
            payment_intents=likely_in(SELLING),
            lifetime_prices=likely_in(FOR_LIFE, EVERYTHING),
            entitlements=features and self.random() < 3 / 4,
            features=features,
            small_steps=self.random() < 1 / 2,
            small_pages=self.random() < 1 / 4,
            bulk_sweeps=self.random() < 2 / 3,
            crowded=self.random() < 1 / 2,
            queue_seconds=self.choice([0, 2]),
        )

    def scenes(self):
        actions = self.actions
        scenes = [partial(self.action, each) for each in actions]
        scenes += [self.come_back, self.repair_or_replay, self.reconcile]
        scenes += [self.overtake] * 2 + [self.link_afterwards]
        if actions is SUBSCRIBING:
            scenes += [self.change_and_change_back, self.change_during_a_sweep] * 2
            scenes += [self.change_while_two_read] * 3 + [self.change_customers]
            scenes += [self.swap_between_two_pages] * 3 * self.world.small_pages
        if actions is SUBSCRIBING and self.world.crowded:
            scenes += [self.change_during_a_backlog] * 3
        if actions in (FOR_LIFE, EVERYTHING):
            scenes += [self.gain_one_and_lose_another, self.change_customers] * 3
            scenes += [self.erase, self.backfill, self.link_afterwards]
        if self.world.features:
            scenes += [self.change_while_features_lag] * 2
        return scenes

    def opening(self):
        """A backfill, or else a sale: nothing can be canceled or refunded before that."""
        if self.actions is SUBSCRIBING and self.random() < 1 / 3:
            return [Rest(self.order(), sweep=True)]
        return self.action(self.choice(self.actions[:2]))

    def action(self, action):
        steps = [happen := self.happen(action, self.customer()), *self.moves()]
        if action.endswith("_slowly"):
            steps += [self.happen("finish_checkout", happen.customer), *self.moves()]
        return steps

    def come_back(self):
        return [Return(self.customer()), *self.moves()]

    def repair_or_replay(self):
        return [self.choice([Repair(self.customer()), Replay()]), *self.moves()]

    def reconcile(self):
        task = self.choice(["catch_up", "sweep", None])
        return [Reconcile(task), Run(RECONCILER, self.place(), self.fault()), *self.moves()]

    def backfill(self):
        """An import is under way, or is worked first, while an action's events wait."""
        change = self.happen(self.choice(self.actions), self.customer())
        if self.random() < 1 / 2:
            change = change._replace(delivery="late")
        importing = [Reconcile(self.choice(["orders", "history"])), Run(RECONCILER)]
        working = [Run(self.worker()) for _ in range(self.randint(0, 4))]
        if self.random() < 1 / 2:
            return [change, *importing, *working, *self.moves()]
        return [*importing, *working, Run(self.worker(), "after stripe"), change, *self.moves()]

    def deploy(self):
        """A setting that matters to the theme is switched, and perhaps the hourly run comes."""
        matter = ["payment_intents"] * (self.actions is SELLING)
        matter += ["lifetime_prices"] * (self.actions in (FOR_LIFE, EVERYTHING))
        matter += ["entitlements"] * self.world.features
        deploy = Deploy(self.choice(matter * 6 + list(SWITCHES)))
        hourly = [Reconcile(None), Run(RECONCILER, self.place(), self.fault())]
        steps = [
            *self.perhaps(1 / 3, Rest(self.order())),
            deploy,
            *self.perhaps(1 / 3, *hourly),
            *self.moves(),
        ]
        return [*steps, *self.perhaps(1 / 4, deploy)]

    def erase(self):
        """A user leaves and is erased, perhaps at a Checkout. Then their id may come back."""
        customer, user = self.customer(), self.choice(["a", "a", "a", "b"])
        slowly = self.choice(["buy_slowly", "buy_for_life_slowly", "check_out_slowly"])
        action = self.choice([*self.actions[:2] * 2, "pay_by_debit", "be_billed"])
        back = self.happen(action, self.choice([customer, self.customer()]))
        return [
            *self.perhaps(5 / 6, self.happen("cancel_all", customer)),
            *self.perhaps(2 / 3, Rest(self.order())),
            *self.perhaps(1 / 6, Happen(customer, slowly, user, variant=self.randrange(6))),
            *self.perhaps(1 / 4, Run(self.worker(), self.place())),
            Erase(customer, user),
            Run(OPERATOR, self.choice(["the end", self.randint(1, 40)]), self.fault()),
            *self.perhaps(1 / 2, *self.moves()),
            *self.perhaps(1 / 2, back._replace(user=user), *self.moves()),
            *self.perhaps(1 / 4, Rest(self.order(), backfill="history")),
        ]

    def link_afterwards(self):
        """Something is bought in nobody's name, and later its customer gets a user."""
        customer = self.customer()
        sale = self.happen(self.choice(self.actions[:2]), customer)._replace(user=None)
        return [sale, *self.moves(), self.happen("link", customer), *self.moves()]

    def change_customers(self):
        """A user buys through one customer and cancels at another. The loss may be told first."""
        old, new = self.choice([(0, 1), (0, 1), (1, 0)])
        gain = self.happen(self.choice(self.actions[:2]), new)
        return [gain, self.happen("cancel_all", old), *self.moves()]

    def change_while_features_lag(self):
        action = self.choice(["cancel_all", "add_or_drop_a_feature", "subscribe"])
        change = self.happen(action, self.customer())
        return [change._replace(lagging_reads=1, lagging_path="entitlements"), *self.moves()]

    def change_during_a_sweep(self):
        """The sweep holds a page, while a consumer applies a change that the page lacks."""
        actions = self.sample(["add_or_drop_a_seat", "pause_or_resume", "move_subscription"], 2)
        customer, worker = self.customer(), self.worker()
        first, second = (Happen(customer, action, self.user()) for action in actions)
        # The consumer's fetch may even begin first, and be answered last.
        begin = [*self.subscriber(customer), first, Run(worker, "before stripe")]
        sweep = [Wait(self.choice([0.5, 2, 2])), Reconcile("sweep")]
        pages = [Run(RECONCILER, "after stripe")] * self.choice([3, 4, 4, 4, 5])
        return [*begin, *sweep, *pages, second, Run(worker), Run(RECONCILER)]

    def change_during_a_backlog(self):
        """Renewals move to the bulk queue. One is read singly, and then a page with the other."""
        customer, (reader, other, _) = self.customer(), self.order()
        delivery = self.choice(["once", "thin"])
        subscriber = [Happen(customer, "subscribe", self.user()), Rest(self.order())]
        renewals = [Happen(customer, "be_billed", None, delivery)] * 2
        moving = [*subscriber, *renewals, *[Run(reader)] * 4, Wait(46)]
        change = self.happen(self.choice(SUBSCRIBING), customer)
        reading = [Run(reader, "after stripe")] * 2
        return [*moving, *reading, change, *[Run(other)] * self.randint(1, 3), Run(reader)]

    def swap_between_two_pages(self):
        """The newest subscription has been read, and the others not, when all are replaced."""
        customer, worker = self.customer(), self.worker()
        subscribe = Happen(customer, "subscribe", self.user())
        cause = Happen(customer, "add_or_drop_a_seat")
        paused = Happen(customer, "pause_or_resume")
        reading = [Run(worker, "after stripe")] * self.randint(1, 2)
        swap = Happen(customer, "replace_subscription", self.user(), "late")
        return [
            subscribe,
            subscribe,
            paused,
            Rest(self.order()),
            cause,
            *reading,
            swap,
            Run(worker),
        ]

    def change_and_change_back(self):
        customer, (slow, quick, _) = self.customer(), self.order()
        change = Happen(customer, "add_or_drop_a_seat")
        race = [change, Run(slow, "after stripe"), change, *self.perhaps(1 / 2, Run(quick))]
        return [*self.subscriber(customer), *race, *self.moves()]

    def change_while_two_read(self):
        """The worker that asks first may be answered last, and still commit first."""
        customer, (first, second, _) = self.customer(), self.order()
        cause = Happen(customer, "move_subscription", self.user())
        action = self.choice(
            ["replace_subscription", "cancel", "move_customer", "add_or_drop_a_seat"]
        )
        return [
            *self.subscriber(customer),
            *(cause, Run(first, self.choice(["after stripe", *["before stripe"] * 2]))),
            *(cause, Run(second, self.choice(["before stripe", *["after stripe"] * 2]))),
            Happen(customer, action, self.user(), "late"),
            *map(Run, self.choice([self.order(), (first, second)])),
        ]

    def link_behind_a_later_fetch(self):
        """A Checkout is the first to name a subscriber's user, and its event is slow."""
        customer = self.customer()
        link = Happen(customer, "buy", "a", variant=self.randrange(12))
        change = Happen(customer, "add_or_drop_a_seat")
        return [change, Rest(self.order()), *self.overtaking(link, change, 1)]

    def refund_behind_a_later_fetch(self):
        """An order's own event is worked, without its refunds, while a refund's event waits."""
        customer = self.customer()
        order = Happen(customer, "buy", self.user(), "late", self.randrange(3))
        (*slow, quick), refund = self.order(), self.happen("refund", customer)
        holding = [Run(each, 1) for each in slow]  # A refund has two events.
        return [order, refund, *holding, Wait(2), Run(quick), *self.moves()]

    def refund_behind_an_import(self):
        customer = self.customer()
        bought = [self.happen("buy_for_life", customer), Rest(self.order())]
        refund = Happen(customer, "refund_for_life", None, "late", self.randrange(12))
        importing = [Reconcile(self.choice(["orders", "history"])), Run(RECONCILER)]
        return [*bought, refund, *importing, *[Run(self.worker())] * 3]

    def pay_while_reads_lag(self):
        customer = self.customer()
        begin, end = self.choice([("buy_slowly", "finish_checkout"), ("pay_by_debit",) * 2])
        paying = Happen(customer, end, variant=self.randrange(2), lagging_reads=self.randint(1, 5))
        return [self.happen(begin, customer), *self.moves(), paying, *self.moves()]

    def refund_after_a_move(self):
        customer = self.customer()
        bought = [Happen(customer, "buy", "a", variant=self.randrange(3)), Rest(self.order())]
        moved = Happen(customer, "move_customer", "b")
        return [*bought, moved, self.happen("refund", customer), *self.moves()]

    def deploy_during_a_sync(self):
        return [*self.purchase_in_flight(self.customer()), *self.deploy(), *self.moves()]

    def erase_during_a_sync(self):
        customer = self.customer()
        erasing = [Erase(customer), Run(OPERATOR, self.choice(["the end", self.randint(1, 20)]))]
        back = self.perhaps(1 / 2, self.happen(self.choice(self.actions[:2]), customer))
        return [*self.purchase_in_flight(customer), *erasing, *self.moves(), *back]

    def purchase_in_flight(self, customer):
        """A worker is somewhere in the sync of a purchase, or of the one before it."""
        steps = []
        for _ in range(self.randint(1, 2)):
            steps += [
                self.happen("buy_for_life", customer),
                Run(self.worker(), self.randint(1, 30)),
            ]
        return steps

    def overtake(self):
        customer = self.customer()
        first, second = (self.happen(each, customer) for each in self.choices(self.actions, k=2))
        return self.overtaking(first, second, self.choice([1, "after stripe"]))

    def overtaking(self, first, second, until):
        """A worker holds one action's event, while another applies a later action's."""
        slow, quick, _ = self.order()
        return [first, Run(slow, until), second, Wait(2), Run(quick), Run(slow)]

    def gain_one_and_lose_another(self):
        """A subscriber buys for life and cancels, or the reverse. The loss may be told first."""
        gain, loss = self.choice([("buy_for_life", "cancel"), ("check_out", "refund_for_life")])
        customer = self.customer()
        return [self.happen(gain, customer), self.happen(loss, customer), *self.moves()]

    def happen(self, action, customer):
        delivery = self.choice(["once"] * 4 + list(DELIVERIES))
        is_vague = action in VAGUE_WHEN_THIN and delivery == "thin"
        is_vague = is_vague or (action == "end_trial" and delivery in ("thin", "twins"))
        lags = self.random() < self.lag_chance and not is_vague
        reads = self.randint(1, 5) if lags else 0
        return Happen(customer, action, self.user(), delivery, self.randrange(12), reads)

    def subscriber(self, customer):
        """Mostly a stored subscription to race over, and an empty queue."""
        return self.perhaps(3 / 4, Happen(customer, "subscribe", self.user()), Rest(self.order()))

    def calm(self):
        """Perhaps a rest, so that the workers of a race take its events and not older ones."""
        return self.perhaps(1 / 2, Rest(self.order()))

    def perhaps(self, chance, *steps):
        return steps if self.random() < chance else ()

    def fault(self):
        return self.choice([None] * len(FAULTS) + list(FAULTS))

    def moves(self):
        return [self.move() for _ in range(self.randint(1, 3))]

    def move(self):
        match self.randrange(6):
            case 0:
                return Run(self.worker(), "after stripe")
            case 1:
                return Run(self.worker())
            case 2:
                return Run(self.worker(), self.place())
            case 3:
                return Run(self.worker(), self.place(), self.choice(FAULTS))
            case 4:
                return Wait(self.choice([0.5, 2, 61, 400]))
        return Rest(self.order())

    def place(self):
        return self.choice(["the end", "after stripe", "before stripe", *range(1, 13)])

    def customer(self):
        """Most actions fall on one customer, since a race needs a shared subject."""
        return self.choice([0, 0, 0, 0, 0, 0, 1, 2])

    def user(self):
        return self.choice(self.users)

    def worker(self):
        return self.randrange(WORKERS)

    def order(self):
        return tuple(self.sample(range(WORKERS), WORKERS))
