"""A plan: a world, and the steps that are taken in it."""

from typing import NamedTuple

WORKERS = 3
RECONCILER = WORKERS
OPERATOR = WORKERS + 1
"""The numbers of the workers that run the reconciler and `billhook erase`."""
SPENDERS = 3
"""How many requests the app serves at once."""
DELIVERIES = ("once", "thin", "twins", "duplicate", "late", "drop")
PART_CAPTURED = "authorize_or_capture_a_part"
CAPTURES = ("authorize_or_capture", PART_CAPTURED)
"""Without `payment_intents` no event tells of these, and the hourly run must find them."""
WITHOUT_CHECKOUT = "pay_without_checkout"
"""This action is taken only while `payment_intents` is on."""
VAGUE_WHEN_THIN = (
    *("be_billed", "be_billed_on_time", "settle_refund", "dispute"),
    *("run_out_of_retries", "charge_back"),
)
"""A thin event of these does not say what changed, so a lagging read cannot be noticed."""


class World(NamedTuple):
    """Small steps and pages make a small customer behave as one with hundreds would."""

    chance: int = 0
    """Seeds all that the steps leave open, such as latencies and clock skew."""
    pasts: tuple[str, ...] = ("newcomer",) * 3
    """Who each customer was before billhook came."""
    accounts: tuple[str | None, ...] = (None,) * 3
    """The connected account, if any, that each customer is in."""
    shared_users: bool = False
    """Whether the customers are for the same two users, or each for two of its own."""
    payment_intents: bool = False
    lifetime_prices: bool = False
    entitlements: bool = False
    """These three are the settings of the first deploy."""
    features: bool = False
    """Whether the plan comes with a feature in Stripe."""
    small_steps: bool = False
    small_pages: bool = False
    bulk_sweeps: bool = False
    """Whether one difference is enough for the sweep to sync customers from its page."""
    crowded: bool = False
    """Whether every renewal is taken for one of a backlog, and read by the page."""
    through_the_sdk: bool = False
    queue_seconds: float = 0
    """How long events wait in the queue. After a second, one fetch covers them all."""
    allowances: bool = False
    """Whether there is a catalog, and transactions take time and so conflict."""
    edition: int | None = None
    """Without allowances, which of the `offers.EDITIONS` is the first catalog, if any."""


class Happen(NamedTuple):
    """An action in Stripe, and how its events arrive. `variant` picks among the ways to do it."""

    customer: int
    action: str
    user: str | None = None
    delivery: str = "once"
    variant: int = 0
    lagging_reads: int = 0
    """So many reads still show the account as it was, unless another action comes first."""
    lagging_path: str = ""
    """Only the reads whose URL holds this."""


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


class Deploy(NamedTuple):
    """A setting is switched, or the `catalog` edited. Invocations under way end as they began."""

    setting: str


class Erase(NamedTuple):
    """The operator begins to erase one of a customer's users."""

    customer: int
    user: str = "a"


class Run(NamedTuple):
    """A worker goes on for so many pauses, or up to a place, or to the end of its batch."""

    worker: int
    until: int | str = "the end"
    fault: str | None = None


class Use(NamedTuple):
    """The app begins a call about an allowance, and goes on for so many pauses, or to its end."""

    verb: str
    allowance: str
    key: str
    amount: int | None
    customer: int = 0
    user: str = "a"
    spender: int = 0
    pauses: int | None = None
    fault: str | None = None

    @property
    def request(self):
        return self[:4]


class Race(NamedTuple):
    """The app's calls that are under way go on side by side, to their ends."""


class Wait(NamedTuple):
    """Time passes, and one late event arrives."""

    seconds: float


class Pass(NamedTuple):
    """All comes to rest, and then days pass. The hourly run comes before the next rest."""

    days: int


class Rest(NamedTuple):
    """An idle worker empties the queue before the paused ones go on, so that they are very late."""

    order: tuple[int, ...] = (0, 1, 2)
    sweep: bool = False
    """Whether a sweep follows, which must find no drift and bring in every subscriber."""
    backfill: str | None = None
    """The import that follows: of `orders`, or of the whole `history`."""


class Plan(NamedTuple):
    world: World
    steps: list
