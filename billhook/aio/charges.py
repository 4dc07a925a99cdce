"""Spending, holding and giving back in tasks that can be cancelled at any `await`."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Generator, Hashable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from billhook.aio.threads import Pool
from billhook.spending.hold import Hold

logger = logging.getLogger(__name__)

T = TypeVar("T")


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

    async def take(self, charge: Charge, take: Callable[[], T], undo: Callable[[], None]) -> T:
        """Spend or reserve. If this is cancelled after it has begun, `undo` it."""
        # A retry must not be told that it has paid by a charge that is about to be undone.
        while others := self._under_way.get((asyncio.get_running_loop(), charge)):
            await asyncio.wait(others)
        with self._holding(charge):
            job = self._pool.start(take)
            try:
                return await asyncio.wrap_future(job)
            except asyncio.CancelledError:
                if not job.cancel():
                    await self._pool.finish(_undo_unseen, job, charge, undo)
                raise

    async def finish(self, charge: Charge, step: Callable[[], T]) -> T:
        """Run a step to its end. If a cancellation hides that it failed, log that."""
        with self._holding(charge):
            try:
                return await self._pool.finish(step)
            except asyncio.CancelledError as cancelled:
                if cancelled.__cause__:
                    _report(charge, cancelled.__cause__)
                raise

    async def end(
        self, charge: Charge, step: Callable[[], None], error: BaseException | None
    ) -> None:
        """Give back or settle, after a block that may have ended in `error`."""
        try:
            await self.finish(charge, step)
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


class Reserving:
    """What `AsyncBilling.reserve` returns. Await it, or use it with `async with`."""

    def __init__(self, reserve: Callable[[], Coroutine[Any, Any, Hold]]) -> None:
        self._reserve = reserve

    def __await__(self) -> Generator[Any, None, Hold]:
        return self._reserve().__await__()

    async def __aenter__(self) -> Hold:
        self._hold = await self
        return self._hold

    async def __aexit__(self, *failure: Any) -> None:
        await self._hold.__aexit__(*failure)


def _undo_unseen(job: Future[Any], charge: Charge, undo: Callable[[], None]) -> None:
    """Wait for a call that has begun, and undo it. One that failed has undone itself."""
    if not job.exception() and job.result():
        try:
            undo()
        except Exception as failure:  # noqa: BLE001 - Nobody is left to raise it to.
            _report(charge, failure)


def _report(charge: Charge, failure: BaseException) -> None:
    logger.error("A cancelled call could not give back or settle %r: %s", charge, failure)
