"""A write that is made only if nobody else has written since the caller's read.

Stripe has no lock and no conditional write, but it carries out only the first request with an
idempotency key, whatever the path or parameters of the others. So the key is made from the state
that was read: of all who have read the same state one writes, and the others must read again.
"""

from typing import Any

from billhook.selling.api import Api, Method, Params, is_replayed, key_for, sdk


class Overtaken(Exception):
    """Another request has had this turn. If that was the same request, it got `answer`."""

    def __init__(self, answer: Any = None) -> None:
        self.answer = answer


class Turns:
    """The writes of one call."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._used: set[str] = set()

    def write(self, state: object, method: Method, *ids: str, params: Params) -> Any:
        """Make a request on a freshly read `state`, or raise `Overtaken`."""
        key = key_for(state)
        # The state is as it was: that turn's write has failed, or has been undone since.
        while key in self._used:
            key = key_for(key)
        self._used.add(key)
        try:
            answer = self._api.send(method, *ids, params=params, key=key)
        except sdk().StripeError as error:
            if isinstance(error, sdk().IdempotencyError) or is_replayed(error):
                raise Overtaken from error
            raise
        if is_replayed(answer):
            raise Overtaken(answer)
        return answer
