"""What all writes share: the parameters are checked first, and the answer is an object."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from billhook.simulator.account.records import Declined, Impossible, TooOften
from billhook.simulator.api import parameters
from billhook.simulator.api.call import Call
from billhook.simulator.api.expansion import check_paths, expanded
from billhook.simulator.api.form import Form
from billhook.simulator.errors import ApiError, too_many
from billhook.simulator.events import API_VERSION, Json
from billhook.simulator.wire import accept

Write = TypeVar("Write", bound=Callable[..., str | Json])


class Writes(dict[str, Callable[..., Json]]):
    """The routes that make and change one kind of object."""

    def __init__(self, kind: str) -> None:
        self._kind = kind

    def on(
        self,
        route: str,
        takes: str | None = None,
        *,
        unplayed: tuple[str, ...] = (),
        formerly: tuple[str, ...] = (),
    ) -> Callable[[Write], Write]:
        """Register a function of the call, its form and the path's id. It returns an id or JSON.

        `takes` names the SDK's type of the parameters. Of those, the `unplayed` ones are refused,
        since they move money; any other that the function leaves unread is harmless. What the call
        took only `formerly` is accepted from a client that does not ask for today's API version.
        """

        def register(write: Write) -> Write:
            def answer(call: Call, *ids: str) -> Json:
                form = _checked(call, takes, unplayed, formerly)
                check_paths(call, self._kind)
                with refusing():
                    made = write(call, form, *ids)
                if not isinstance(made, str):
                    return made
                return expanded(call, call.show(call.live.table(self._kind)[made]), self._kind)

            self[route] = answer
            return write

        return register


@contextmanager
def refusing() -> Iterator[None]:
    """Turn what the account refuses in the block into the API's error."""
    try:
        yield
    except TooOften as error:
        raise too_many("resource-specific", str(error)) from None
    except Impossible as error:
        status = 402 if isinstance(error, Declined) else 400
        raise ApiError(status, str(error), **error.details) from None


def deleted(kind: str, id: str) -> Json:
    return {"id": id, "object": kind, "deleted": True}


def _checked(
    call: Call, takes: str | None, unplayed: tuple[str, ...], formerly: tuple[str, ...]
) -> Form:
    given = call.params
    if call.request.headers.get("Stripe-Version") != API_VERSION:
        given = {name: value for name, value in given.items() if name not in formerly}
    if takes is None:
        accept(given, ("expand",))
        return Form({})
    values = parameters.typed(given, parameters.sdk_type(takes))
    parameters.refuse_unplayed(values, unplayed)
    return Form(values)
