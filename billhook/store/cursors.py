"""Reading and writing the reconciler's cursors."""

from collections.abc import Iterable
from typing import TypeVar

from billhook.formats.cursors import Cursor, Round
from billhook.formats.schema import Key
from billhook.store.table import Table

AnyCursor = TypeVar("AnyCursor", bound=Cursor)


class Cursors:
    """The cursor rows of the State table. A cursor that was never stored reads as a new one."""

    def __init__(self, state: Table) -> None:
        self._state = state

    def get(self, kind: type[AnyCursor], account: str | None = None) -> AnyCursor:
        return self._state.get(Key("cursor", account, kind.name), kind) or kind()

    def get_many(self, kind: type[AnyCursor], accounts: Iterable[str | None]) -> list[AnyCursor]:
        """Return the stored cursors of these accounts. None stands for your own."""
        return self._state.get_many((Key("cursor", each, kind.name).pk for each in accounts), kind)

    def put(self, cursor: Cursor, account: str | None = None) -> None:
        self._state.put(Key("cursor", account, cursor.name), cursor)

    def get_round(self, name: str) -> Round | None:
        return self._state.get(_round_key(name), Round)

    def put_round(self, name: str, round: Round) -> None:
        self._state.put(_round_key(name), round)


def _round_key(name: str) -> Key:
    return Key("cursor", None, f"{name}_round")
