"""Spending and giving back in tasks that can be cancelled at any `await`."""

import asyncio
import logging
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import NamedTuple

from billhook.aio.threads import Pool
from billhook.balances import Balance, Spend
from billhook.errors import AllowanceUnavailable
from billhook.spending import Call

logger = logging.getLogger(__name__)


class Charge(NamedTuple):
    """What a key is spent on, without the differences that `Billing` ignores."""

    account: str | None
    user_id: str
    allowance: str
    key: str

    @classmethod
    def of(cls, account: str | None, *names: object) -> "Charge":
        return cls(account, *(str(each).strip() for each in names))


class Charges:
    """A thread cannot be stopped, so a cancelled spend is waited for and then undone."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._under_way: dict[Hashable, set[asyncio.Future[None]]] = {}

    async def spend(self, charge: Charge, call: Call, amount: int, key: object) -> Spend:
        # A retry must not be told that it has paid by a charge that is about to be undone.
        while others := self._under_way.get((asyncio.get_running_loop(), charge)):
            await asyncio.wait(others)
        with self._holding(charge):
            job = self._pool.start(call.spend, amount, key)
            try:
                return await asyncio.wrap_future(job)
            except asyncio.CancelledError:
                if not job.cancel():
                    await self._pool.finish(_undo_unseen, job, charge, call)
                raise

    async def give_back(self, charge: Charge, give_back: Callable[[], Balance]) -> Balance:
        """Run `give_back` to its end. If a cancellation hides that it failed, log that."""
        with self._holding(charge):
            try:
                return await self._pool.finish(give_back)
            except asyncio.CancelledError as cancelled:
                if cancelled.__cause__:
                    _report(charge, cancelled.__cause__)
                raise

    async def undo(self, charge: Charge, call: Call, error: BaseException) -> None:
        """Give back what `call` charged for work that ended in `error`."""
        try:
            await self.give_back(charge, lambda: call.give_back(None, charge.key, only_own=True))
        except Exception as failure:
            # A task that is cancelled must end as cancelled.
            if not isinstance(error, asyncio.CancelledError):
                raise
            _report(charge, failure)

    @contextmanager
    def _holding(self, charge: Charge) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        done, holders = loop.create_future(), self._under_way.setdefault((loop, charge), set())
        holders.add(done)
        try:
            yield
        finally:
            holders.remove(done)
            if not holders:
                del self._under_way[loop, charge]
            done.set_result(None)


def _undo_unseen(job: Future[Spend], charge: Charge, call: Call) -> None:
    """Wait for a spend that has begun, and give back what it may have charged."""
    if error := job.exception():
        may_have_charged = isinstance(error, AllowanceUnavailable)
    else:
        may_have_charged = job.result().allowed and not job.result().repeated
    if may_have_charged:
        try:
            call.give_back(None, charge.key, only_own=True)
        except Exception as failure:  # noqa: BLE001 - Nobody is left to raise it to.
            _report(charge, failure)


def _report(charge: Charge, failure: BaseException) -> None:
    logger.error("A cancelled call could not give back %r: %s Call give_back.", charge, failure)
