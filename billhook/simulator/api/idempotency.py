"""Idempotency keys: a write that is sent again gets its first answer."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

from billhook.simulator.account.periods import DAY
from billhook.simulator.api.call import Call
from billhook.simulator.errors import ApiError

MAX_LENGTH = 255
KEPT_FOR = DAY


@dataclass
class _Written:
    asked: object
    at: int
    request: int
    answer: bytes | ApiError


class IdempotencyKeys:
    def __init__(self) -> None:
        self.in_flight: set[int] = set()
        """The numbers of the requests whose answers are still being held back."""
        self._written: dict[tuple[str | None, str], _Written] = {}

    def once(
        self, key: str, call: Call, headers: dict[str, str], write: Callable[[], bytes]
    ) -> bytes:
        """Carry out a write, or repeat its answer and say so in `headers`."""
        if len(key) > MAX_LENGTH:
            raise ApiError(400, f"An idempotency key has at most {MAX_LENGTH} characters.")
        slot, now = (call.live.id, key), call.live.now()
        asked = (call.request.path, call.params)
        if (first := self._written.get(slot)) and now < first.at + KEPT_FOR:
            self._check_repeat(first, asked)
            headers["Idempotent-Replayed"] = "true"
        else:
            first = self._written[slot] = _Written(asked, now, call.number, _answer_of(write))
        if isinstance(first.answer, ApiError):
            raise first.answer
        return first.answer

    def _check_repeat(self, first: _Written, asked: object) -> None:
        if first.asked != asked:
            message = "An idempotency key can be used again only with the same parameters."
            raise ApiError(400, message, type="idempotency_error")
        if first.request in self.in_flight:
            message = "Another request with this idempotency key is still in progress."
            raise ApiError(409, message, code="idempotency_key_in_use")


def _answer_of(write: Callable[[], bytes]) -> bytes | ApiError:
    """A declined card is an answer to keep. A refused request began nothing, and uses up no key."""
    try:
        return write()
    except ApiError as error:
        if error.status != 402:
            raise
        error.body = copy.deepcopy(error.body)
        return error
