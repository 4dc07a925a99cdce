"""The hold that `reserve` gives an app, which settles itself at the end of a `with` block."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Self

from billhook.allowances.windows import as_time
from billhook.balances import Settlement
from billhook.formats.usage import Receipt
from billhook.results import Result
from billhook.spending import Call, arguments

Finish = Callable[[Callable[[], None], BaseException | None], Awaitable[None]]
"""Runs a blocking step to its end, after a block that may have ended in an error."""


class Hold(Result, frozen=False, kw_only=True, dict=True):  # type: ignore[misc]
    """An amount that is kept for some work until `expires_at`, or until `key` is settled.

    `remaining` is what was then left for others, or None if it is unlimited. `repeated` says that
    an earlier call with this key made the hold, and `expires_at` is None if that one is settled.

    At the end of a `with` block it is settled with `used`, and `settlement` is the result. If the
    block never sets `used`, it is charged in full if it ends well, and nothing if it raises.
    """

    key: str
    amount: int
    remaining: int | None
    expires_at: datetime | None
    repeated: bool = False

    @classmethod
    def of(cls, call: Call, receipt: Receipt, finish: Finish | None = None) -> Self:
        """Return the hold of a receipt. With `finish`, it can end an `async with` block too."""
        hold = cls(
            key=call.key,
            amount=receipt.reserved or 0,
            remaining=receipt.remaining,
            expires_at=as_time(receipt.held_until) if receipt.lease else None,
            repeated=not call.made(receipt),
        )
        vars(hold).update(call=call, finish=finish)
        return hold

    @property
    def used(self) -> int:
        """What the work has cost so far. Set it, or add to it."""
        used: int = vars(self).get("used", 0)
        return used

    @used.setter
    def used(self, amount: int) -> None:
        vars(self)["used"] = arguments.checked_amount(amount, least=0)

    @property
    def settlement(self) -> Settlement | None:
        """What it came to, once its block has ended."""
        return vars(self).get("settlement")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        call: Call = vars(self)["call"]
        if failure and "used" not in vars(self):
            call.release()
        else:
            vars(self)["settlement"] = call.settle(vars(self).get("used", self.amount))

    async def __aenter__(self) -> Self:
        if not vars(self)["finish"]:
            raise TypeError("This hold is from `Billing`. Use `with`, or `AsyncBilling`.")
        return self

    async def __aexit__(
        self, failure: type[BaseException] | None, error: BaseException | None, _: object
    ) -> None:
        await vars(self)["finish"](lambda: self.__exit__(failure), error)
