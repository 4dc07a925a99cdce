"""The rows of the Usage table, which hold only use, and the unit in which they are written."""

from datetime import datetime
from fractions import Fraction
from math import inf
from typing import Literal, NamedTuple, Self, cast

from msgspec import Struct

from billhook.balances import Balance
from billhook.formats.catalog import Unlimited

ReceiptKind = Literal["spend", "top_up"]
Basis = Literal["anchor", "calendar", "grant", "trial"]
"""What a window is counted from. `anchor` is the time at which the user began to pay."""


class Window(NamedTuple):
    """A span of time, in Unix seconds, with an included amount of its own."""

    start: int
    end: int
    basis: Basis

    @property
    def id(self) -> str:
        return f"{self.start} {self.end} {self.basis}"

    @classmethod
    def from_id(cls, id: str) -> Self:
        start, end, basis = id.split()
        return cls(int(start), int(end), cast("Basis", basis))

    def share(self, start: int, end: int) -> Fraction:
        """Return the time between two others, in windows of this length."""
        return Fraction(end - start, self.end - self.start)


FOR_GOOD = Window(0, 32_503_680_000, "calendar")
"""The one window of a limit on things held. It ends in the year 3000."""


class Debt(Struct, frozen=True, omit_defaults=True):
    """What was used beyond what was paid for, in the windows before a time."""

    until: int = 0
    owed: int = 0
    """Use whose money was credited back. It comes off the next increase."""
    advanced: int = 0
    """Use on trust that was never paid for. No more is given on trust meanwhile."""
    largest: int = 0
    """The size of the one window of grace: the most that was used in an overdrawn window."""
    kept: int = 0
    """The lowest quota that the user has had since they came to owe."""
    overcredited: int = 0
    """The credit for unpaid time that is counted in this. More can turn up long afterwards."""

    @property
    def stands(self) -> bool:
        return bool(self.owed or self.advanced)


class Counter(Struct, frozen=True, kw_only=True):
    """How much of one allowance a user has used, and has on hold."""

    user_id: str
    allowance: str
    id: str | None = None
    """Tells it from one that was erased or has been rewritten. None until it is stored."""
    version: int = 0
    """It rises with each write."""
    taken: int = 0
    """All that was ever spent, held or settled. It never falls, so it shows what came between."""
    used: dict[str, int] = {}
    """Of the included amount, by `Window.id`, for the last few windows."""
    extra_by_window: dict[str, int] = {}
    """What those windows have taken of `extra_used`."""
    given: dict[str, int] = {}
    """What gifts or the user's own limit added to a paid window. Its use is never a debt.

    A window of gifts alone is here if a trial was among them, so that the trial is given once.
    """
    extra_used: int = 0
    topped_up: int = 0
    held: dict[str, int] = {}
    holds: dict[str, int] = {}
    """The amount and the number of the open holds, by `Lease.id`."""
    limit: int | Unlimited | None = None
    """The user's own, in place of their plan's."""
    notified: dict[str, int] = {}
    """By window, the highest percentage that has been announced."""
    debt: Debt | None = None
    """From the windows that it has forgotten."""


class Lease(NamedTuple):
    """What a counter knows of holds. Those that end in the same second share one."""

    ends_at: int
    window: Window | None = None
    included: float = 0
    """These two are set if they outlast their window, which then still covers them."""

    @property
    def id(self) -> str:
        return (
            f"{self.ends_at}/{self.window.id}/{self.included}" if self.window else f"{self.ends_at}"
        )

    @classmethod
    def from_id(cls, id: str) -> Self:
        ends_at, *rest = id.split("/")
        if not rest:
            return cls(int(ends_at))
        return cls(int(ends_at), Window.from_id(rest[0]), inf if rest[1] == "inf" else int(rest[1]))


class Receipt(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What was done under a key, so that it is not done again."""

    kind: ReceiptKind
    allowance: str
    key: str
    id: str
    """Of the call that wrote it. A key that is free again gets another."""
    version: int = 0
    at: datetime
    amount: int
    """What was charged or given, or while it is an open hold, what is held."""
    window: str | None = None
    from_extra: int = 0
    remaining: int | None = None
    """The answer that the call gave."""
    given_back: int = 0
    parts: tuple[int, ...] = ()
    """The amounts that were given back, each of which counts once."""
    callers: tuple[str, ...] | None = None
    """The calls that rely on this charge, if that is not only the one that made it."""
    lease: str | None = None
    included: int | None = None
    """Set while it is an open hold: its `Lease.id`, and its window's quota unless unlimited."""
    reserved: int | None = None
    settled: int | None = None
    """For a hold, the amounts that `reserve` and then `settle` were called with."""
    expires_at: int | None = None

    @property
    def is_void(self) -> bool:
        """Whether nothing of it is left, which frees its key."""
        return self.given_back == self.amount

    @property
    def held_until(self) -> int:
        """When it ends, if it is an open hold, or else 0."""
        return Lease.from_id(self.lease).ends_at if self.lease else 0


class Threshold(Struct, frozen=True, kw_only=True):
    """Says that a window's use has reached a percentage. The publisher makes a change of it."""

    user_id: str
    allowance: str
    window: str
    percent: int
    balance: Balance
    at: datetime
    version: int
    """Of the counter."""
    expires_at: int


class Entry(NamedTuple):
    """One atomic write, of one call or several: the counter as they leave it, and their rows."""

    counter: Counter
    receipts: tuple[Receipt, ...] = ()
    thresholds: tuple[Threshold, ...] = ()
    slack: float | None = inf
    """How much other calls may have taken meanwhile, so that those which all fit do not refuse
    each other. With None, the counter must be just as it was read."""

    def followed_by(self, later: "Entry") -> "Entry":
        receipts = {(each.kind, each.key): each for each in (*self.receipts, *later.receipts)}
        return Entry(
            later.counter,
            tuple(receipts.values()),
            (*self.thresholds, *later.thresholds),
            None if self.slack is None or later.slack is None else min(self.slack, later.slack),
        )
