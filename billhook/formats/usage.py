"""The rows of the Usage table, which hold only use, and the unit in which they are written."""

from datetime import datetime
from fractions import Fraction
from typing import Literal, NamedTuple, Self, cast

from msgspec import Struct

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
    """The most that was used in one of those windows."""
    kept: int = 0
    """The lowest quota that the user has had since they came to owe."""

    @property
    def stands(self) -> bool:
        return bool(self.owed or self.advanced)


class Counter(Struct, frozen=True, kw_only=True):
    """How much of one allowance a user has used."""

    user_id: str
    allowance: str
    id: str | None = None
    """Tells it from one that was erased. None until it is stored."""
    used: dict[str, int] = {}
    """Of the included amount, by `Window.id`, for the last few windows."""
    extra_used: int = 0
    topped_up: int = 0
    debt: Debt | None = None
    """From the windows that it has forgotten."""


class Receipt(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What was done under a key, so that it is not done again."""

    kind: ReceiptKind
    allowance: str
    key: str
    id: str
    """Of the call that wrote it. A key that is free again gets another."""
    at: datetime
    amount: int
    window: str | None = None
    from_extra: int = 0
    remaining: int | None = None
    """The answer that the spend gave."""
    given_back: int = 0
    expires_at: int | None = None

    @property
    def is_void(self) -> bool:
        """Whether all of it was given back, which frees its key."""
        return self.given_back == self.amount


class Entry(NamedTuple):
    """One atomic write: a receipt, and what it adds to the counter.

    It has bounds in place of a version, so that spends which all fit do not refuse each other.
    """

    receipt: Receipt | None
    window: str | None = None
    used: int = 0
    extra_used: int = 0
    topped_up: int = 0
    used_limit: int | None = None
    extra_limit: int | None = None
    """What each count may reach with this entry."""
    closed: tuple[str, ...] = ()
    debt: Debt | None = None
    """Windows to forget, and what the counter then carries of them."""
