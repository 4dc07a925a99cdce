"""What a seed stands for: a world, and the steps that are taken in it."""

import random
from functools import partial
from typing import NamedTuple

from rigs.simulation.network import FAULTS

SCENES = 5
WORKERS = 3
RECONCILER = WORKERS
"""The number of the worker that runs the reconciler."""
DELIVERIES = ("once", "thin", "twins", "duplicate", "late", "drop")
PASTS = (
    "newcomer",
    "subscriber_without_a_user",
    "subscriber_with_metadata",
    "subscriber_with_a_reference",
    "earlier_buyer",
    "payer_for_two_teams",
)
SUBSCRIBING = (
    *("check_out", "subscribe", "check_out_slowly", "abandon_checkout"),
    *("replace_subscription", "cancel"),
    *("pause_or_resume", "add_or_drop_a_seat", "move_subscription", "move_customer"),
    *("move_lookup_key", "be_billed", "buy", "pay_by_debit", "be_deleted"),
)
WITH_INTENTS = ("authorize_or_capture", "pay_without_checkout")
SELLING = (
    *("buy", "buy_slowly", "pay_by_debit", "be_billed", "move_customer", *WITH_INTENTS),
    *("refund", "refund", "settle_refund", "dispute"),
)
FOR_LIFE = (
    *("buy_for_life", "check_out", "cancel", "pause_or_resume", "pay_by_debit"),
    *("refund", "settle_refund", "dispute"),
)
VAGUE_WHEN_THIN = ("be_billed", "settle_refund", "dispute")
"""A thin event of these does not say what changed, so a lagging read cannot be noticed."""


class World(NamedTuple):
    """Small steps and pages make a small customer behave as one with hundreds would."""

    chance: int = 0
    """Seeds all that the steps leave open, such as latencies and clock skew."""
    pasts: tuple[str, ...] = ("newcomer",) * 3
    """Who each customer was before billhook came."""
    shared_users: bool = False
    """Whether the customers are for the same two users, or each for two of its own."""
    payment_intents: bool = False
    lifetime_prices: bool = False
    small_steps: bool = False
    small_pages: bool = False
    bulk_sweeps: bool = False
    """Whether one difference is enough for the sweep to sync customers from its page."""
    crowded: bool = False
    """Whether every renewal is taken for one of a backlog, and read by the page."""
    through_the_sdk: bool = False
    queue_seconds: float = 0
    """How long events wait in the queue. After a second, one fetch covers them all."""


class Happen(NamedTuple):
    """A deed in Stripe, and how its events arrive. `variant` picks among the ways to do it."""

    customer: int
    deed: str
    user: str | None = None
    delivery: str = "once"
    variant: int = 0
    lagging_reads: int = 0
    """So many reads still show the account as it was, unless another deed comes first."""


class Return(NamedTuple):
    """A buyer comes back from Checkout, and an idle worker begins to sync the session."""

    customer: int


class Repair(NamedTuple):
    customer: int


class Replay(NamedTuple):
    pass


class Reconcile(NamedTuple):
    """The reconciler begins a task, or else its hourly run, unless it is busy."""

    task: str | None


class Run(NamedTuple):
    """A worker goes on for so many pauses, or up to a place, or to the end of its batch."""

    worker: int
    until: int | str = "the end"
    fault: str | None = None


class Wait(NamedTuple):
    """Time passes, and one late event arrives."""

    seconds: float


class Rest(NamedTuple):
    """An idle worker empties the queue before the paused ones go on, so that they are very late."""

    order: tuple[int, ...] = (0, 1, 2)
    sweep: bool = False
    """Whether a sweep follows, which must find no drift and bring in every subscriber."""


class Plan(NamedTuple):
    world: World
    steps: list


def draw(seed):
    return _Author(seed).plan()


class _Author(random.Random):
    """Writes a plan scene by scene. It leaves out some kinds, so that the others collide."""

    def plan(self):
        deeds = self.choice([SUBSCRIBING, SUBSCRIBING, SELLING, FOR_LIFE])
        world = World(
            chance=(chance := self.getrandbits(32)),
            through_the_sdk=chance % 10 == 0,
            pasts=tuple(self.choices(PASTS, k=3)),
            shared_users=self.random() < 1 / 2,
            payment_intents=self.random() < (2 / 3 if deeds is SELLING else 1 / 8),
            lifetime_prices=self.random() < 1 / 8 or deeds is FOR_LIFE,
            small_steps=self.random() < 1 / 2,
            small_pages=self.random() < 1 / 3,
            bulk_sweeps=self.random() < 2 / 3,
            crowded=self.random() < 1 / 2,
            queue_seconds=self.choice([0, 2]),
        )
        self.lag_chance = self.choice([0, 1 / 2])
        self.users = ["a"] * 7 + ["b"] if deeds is FOR_LIFE else ["a", "b", None]
        scenes = [partial(self.deed, each) for each in deeds]
        scenes += [self.come_back, self.repair_or_replay, self.reconcile]
        scenes += [partial(self.overtake, deeds)] * 2
        if deeds is SUBSCRIBING:
            scenes += [self.change_and_change_back, self.change_during_a_sweep] * 2
            scenes += [self.change_while_two_read] * 3
        if deeds is SUBSCRIBING and world.crowded:
            scenes += [self.change_during_a_backlog] * 3
        if deeds is FOR_LIFE:
            scenes += [self.gain_one_and_lose_another] * 3
        scenes = self.sample(scenes, self.randint(3, len(scenes)))
        scenes = [partial(self.opening, deeds), *self.choices(scenes, k=SCENES - 1)]
        steps = [step for scene in scenes for step in scene()]
        return Plan(world, [*steps, Rest(self.order(), sweep=self.random() < 1 / 4)])

    def opening(self, deeds):
        """A backfill, or else a sale: nothing can be canceled or refunded before that."""
        if deeds is SUBSCRIBING and self.random() < 1 / 3:
            return [Rest(self.order(), sweep=True)]
        return self.deed(self.choice(deeds[:2]))

    def deed(self, deed):
        steps = [happen := self.happen(deed, self.customer()), *self.moves()]
        if deed.endswith("_slowly"):
            steps += [self.happen("finish_checkout", happen.customer), *self.moves()]
        return steps

    def come_back(self):
        return [Return(self.customer()), *self.moves()]

    def repair_or_replay(self):
        return [self.choice([Repair(self.customer()), Replay()]), *self.moves()]

    def reconcile(self):
        task = self.choice(["catch_up", "sweep", None])
        fault = self.choice([None] * len(FAULTS) + list(FAULTS))
        return [Reconcile(task), Run(RECONCILER, self.place(), fault), *self.moves()]

    def change_during_a_sweep(self):
        """The sweep holds a page, while a consumer applies a change that the page lacks."""
        deeds = self.sample(["add_or_drop_a_seat", "pause_or_resume", "move_subscription"], 2)
        customer, worker = self.customer(), self.worker()
        first, second = (Happen(customer, deed, self.user()) for deed in deeds)
        # The consumer's fetch may even begin first, and be answered last.
        begin = [*self.calm(), first, Run(worker, "before stripe"), Wait(self.choice([0, 0.5, 2]))]
        pages = [Run(RECONCILER, "after stripe")] * self.randint(2, 4)
        return [*begin, Reconcile("sweep"), *pages, second, Run(worker), Run(RECONCILER)]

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

    def change_and_change_back(self):
        change = Happen(self.customer(), "add_or_drop_a_seat")
        return [*self.calm(), change, Run(self.worker(), "after stripe"), change, *self.moves()]

    def change_while_two_read(self):
        customer, (first, second, _) = self.customer(), self.order()
        cause = Happen(customer, "move_subscription", self.user())
        deed = self.choice(
            ["replace_subscription", "cancel", "move_customer", "add_or_drop_a_seat"]
        )
        return [
            *self.calm(),
            *(cause, Run(first, self.choice(["after stripe", "before stripe"]))),
            *(cause, Run(second, self.choice(["after stripe", "before stripe"]))),
            Happen(customer, deed, self.user(), "late"),
            *map(Run, self.order()),
        ]

    def overtake(self, deeds):
        """A worker holds one deed's event, while another applies a later deed's."""
        customer, (slow, quick, _) = self.customer(), self.order()
        first, second = (self.happen(deed, customer) for deed in self.choices(deeds, k=2))
        hold = Run(slow, self.choice([1, "after stripe"]))
        return [first, hold, second, Wait(2), Run(quick), Run(slow)]

    def gain_one_and_lose_another(self):
        """A subscriber buys for life and cancels, or the reverse. The loss may be told first."""
        gain, loss = self.choice([("buy_for_life", "cancel"), ("check_out", "refund_for_life")])
        customer = self.customer()
        return [self.happen(gain, customer), self.happen(loss, customer), *self.moves()]

    def happen(self, deed, customer):
        delivery = self.choice(["once"] * 4 + list(DELIVERIES))
        is_vague = deed in VAGUE_WHEN_THIN and delivery == "thin"
        lags = self.random() < self.lag_chance and not is_vague
        reads = self.randint(1, 5) if lags else 0
        return Happen(customer, deed, self.user(), delivery, self.randrange(12), reads)

    def calm(self):
        """Perhaps a rest, so that the workers of a race take its events and not older ones."""
        return [Rest(self.order())] if self.random() < 1 / 2 else []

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
        """Most deeds fall on one customer, since a race needs a shared subject."""
        return self.choice([0, 0, 0, 0, 0, 0, 1, 2])

    def user(self):
        return self.choice(self.users)

    def worker(self):
        return self.randrange(WORKERS)

    def order(self):
        return tuple(self.sample(range(WORKERS), WORKERS))
