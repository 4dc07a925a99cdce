"""What an app reads of an allowance."""

from datetime import datetime
from typing import Literal

from billhook.results import Result

Reason = Literal["free", "trial", "grant", "lifetime", "plan", "unpaid", "custom"]


class Balance(Result, frozen=True, kw_only=True):
    """How much of an allowance a user has.

    `included` is what their plans give in this window, and `used` what they have used of that.
    `extra` is their packs and top-ups less their use, and below zero if a used pack was refunded.
    `included` and `remaining` are None if it is unlimited. `resets_at` is None for a limit on
    things held, and while the next window waits for a payment.

    The rest says why. `reason` is what gives them this window, which began at `starts_at`: `free`,
    `trial`, `grant`, `lifetime`, `plan`, `unpaid` while a renewal is, or `custom` after
    `set_limit`. `paid` is what their paid invoices buy in it, and `pending` what they gain once an
    invoice is paid. `owed` is what they used and were then credited for, which comes off their
    next increase. `held` is what open holds keep out of `remaining`.
    """

    included: int | None
    used: int
    extra: int
    remaining: int | None
    resets_at: datetime | None = None
    reason: Reason = "free"
    starts_at: datetime | None = None
    paid: int = 0
    pending: int = 0
    owed: int = 0
    held: int = 0


class Spend(Result, frozen=True, kw_only=True):
    """The answer to a spend. It is true when it is `allowed`.

    `remaining` is what was then left, not counting spends at the same moment, or None if it is
    unlimited. `repeated` says that an earlier call with this key made the charge.
    """

    allowed: bool
    remaining: int | None
    repeated: bool = False

    def __bool__(self) -> bool:
        return self.allowed


class Settlement(Result, frozen=True, kw_only=True):
    """What a hold came to.

    `uncharged` is the part of the amount for which nothing was left, since the hold had ended or
    was smaller. `repeated` says that an earlier call with this key settled it.
    """

    charged: int
    uncharged: int
    remaining: int | None
    repeated: bool = False
