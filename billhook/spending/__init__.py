"""The calls about an allowance. This is the only code that writes use."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any
from uuid import uuid4

from billhook.allowances import holds, spends
from billhook.allowances.spends import Caller, Decision
from billhook.balances import Balance, Settlement, Spend
from billhook.errors import AllowanceUnavailable, InvalidUse
from billhook.formats.usage import Receipt, ReceiptKind
from billhook.spending import arguments
from billhook.spending.meter import Meter, Request, Unanswered
from billhook.spending.turns import Turns

REMEMBERED_FAILURES = 1000


class Process:
    """What the calls of one `Billing` share."""

    def __init__(self) -> None:
        self.turns = Turns()
        self.failed: deque[str] = deque(maxlen=REMEMBERED_FAILURES)
        """The calls that raised after a write, and may have left a charge that nobody needs."""


class Call:
    """One call with one key. Without a `key`, it makes one up."""

    def __init__(self, process: Process, meter: Meter, key: object = None) -> None:
        self._process, self._meter, self.allowance = process, meter, meter.allowance
        id, self._has_key = uuid4().hex, key is not None
        self.key = arguments.checked_key(key) if self._has_key else id
        self._caller = Caller(id, self.key)

    def balance(self) -> Balance:
        return self._meter.balance()

    def spend(self, amount: int) -> Spend:
        self._require_key_of_a_thing()
        amount, failed = arguments.checked_amount(amount), self._process.failed
        answer: Spend = self._run(
            partial(spends.spend, self._caller, amount, failed), undo=self.withdraw
        )
        return answer

    def withdraw(self) -> None:
        """Give back what this call's `spend` charged, unless another call relies on it too."""
        self._run(partial(spends.withdraw, self._caller))

    def reserve(self, amount: int, ttl: float | timedelta) -> Receipt:
        """Hold an amount, and return the hold's receipt. Raises `AllowanceExceeded`."""
        self._require_key_of_a_thing()
        terms = arguments.checked_amount(amount), arguments.checked_ttl(ttl)
        receipt: Receipt = self._run(
            partial(holds.reserve, self._caller, *terms), undo=self.release
        )
        return receipt

    def release(self) -> None:
        """Give up the hold that this call's `reserve` made."""
        self._run(partial(holds.withdraw, self._caller))

    def settle(self, amount: int) -> Settlement | None:
        """Charge a hold. Return None if the key has none, as after its user's erasure."""
        # A caller of its own, so that it is told from the `reserve` of the same call.
        caller, amount = Caller(uuid4().hex, self.key), arguments.checked_amount(amount, least=0)
        answer: Settlement | None = self._run(partial(holds.settle, caller, amount))
        return answer

    def give_back(self, amount: int | None) -> Balance:
        wanted = None if amount is None else arguments.checked_amount(amount)
        balance: Balance = self._run(partial(holds.give_back, self._caller, wanted))
        return balance

    def top_up(self, amount: int) -> Balance:
        decide = partial(spends.top_up, self._caller, arguments.checked_amount(amount))
        balance: Balance = self._run(decide, "top_up")
        return balance

    def set_limit(self, limit: object) -> Balance:
        balance: Balance = self._run(
            partial(spends.set_limit, arguments.checked_limit(limit)), None
        )
        return balance

    def made(self, receipt: Receipt) -> bool:
        """Return whether it was this call that wrote a receipt."""
        return receipt.id == self._caller.id

    def _run(
        self,
        decide: Callable[..., Decision[Any]],
        kind: ReceiptKind | None = "spend",
        *,
        undo: Callable[[], None] | None = None,
    ) -> Any:
        """Return a request's answer. A caller who gets an error must not pay, hence `undo`."""
        try:
            return self._process.turns.run(self._meter, Request(decide, kind and (kind, self.key)))
        except Unanswered as error:
            if undo:
                self._process.failed.append(self._caller.id)
                with suppress(AllowanceUnavailable):
                    undo()
            raise AllowanceUnavailable(str(error)) from error.__cause__

    def _require_key_of_a_thing(self) -> None:
        if not (self._has_key or self._meter.catalog.allowances[self.allowance].resets):
            raise InvalidUse(
                f"The key is needed, since {self.allowance} is a limit on things held. "
                "Pass the thing's id, by which `give_back` frees its place."
            )
