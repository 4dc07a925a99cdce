"""Running blocking calls from asyncio."""

import asyncio
import sys
from collections.abc import Callable
from contextlib import nullcontext
from typing import ParamSpec, TypeVar

from billhook.system.threads import Threads

P = ParamSpec("P")
T = TypeVar("T")


class Pool(Threads):
    """Threads whose calls can be awaited.

    The loop's own executor has as few as five, and the app's DNS lookups wait for them.
    """

    async def run(self, call: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Await a call. If this is cancelled, the call never begins or goes on unwatched."""
        return await asyncio.wrap_future(self.start(call, *args, **kwargs))

    async def finish(self, call: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Await a call to its end, however often this is cancelled, and only then be cancelled."""
        job = asyncio.wrap_future(self.start(call, *args, **kwargs))
        cancelled = None
        # One of anyio's scopes, as in FastAPI, would cancel each wait at once, and the loop spin.
        anyio = sys.modules.get("anyio")
        with anyio.CancelScope(shield=True) if anyio else nullcontext():
            while not job.done():
                try:
                    await asyncio.wait([job])
                except asyncio.CancelledError as error:
                    cancelled = error
        if cancelled:
            raise cancelled from job.exception()
        return job.result()
