"""Where the reconciler has got to.

Each cursor is true whoever wrote it last, so two runs need no lock: at worst they repeat work.
"""

from datetime import datetime
from typing import ClassVar, TypeVar

from msgspec import Struct

from billhook.schema import Key
from billhook.table import Table


class Cursor(Struct, frozen=True, kw_only=True):
    name: ClassVar[str]

    started_at: datetime | None = None
    """When the latest pass began."""
    finished_at: datetime | None = None
    """When a pass last reached its end."""


class Window(Struct, frozen=True, kw_only=True):
    since: datetime
    until: datetime
    thin: bool
    types_left: tuple[str, ...]
    position: str | None = None


class CatchUpCursor(Cursor, frozen=True, kw_only=True):
    name: ClassVar[str] = "catch_up"

    checked_until: datetime | None = None
    unfinished: Window | None = None


class SweepPosition(Struct, frozen=True, kw_only=True):
    """Stripe lists newest first. All that was created after `ceiling` has been compared."""

    starting_after: str | None = None
    ceiling: datetime
    listed_at_ceiling: tuple[str, ...] = ()


class SweepCursor(Cursor, frozen=True, kw_only=True):
    name: ClassVar[str] = "sweep"

    unfinished: SweepPosition | None = None


class EndpointCursor(Cursor, frozen=True, kw_only=True):
    """What was last seen of the endpoint. Without `started_at`, the next run looks again."""

    name: ClassVar[str] = "endpoint"

    seen: bool = False
    thin: bool = False
    disabled: bool = False


AnyCursor = TypeVar("AnyCursor", bound=Cursor)


class Cursors:
    def __init__(self, state: Table) -> None:
        self._state = state

    def get(self, kind: type[AnyCursor], account: str | None = None) -> AnyCursor:
        return self._state.get(Key("cursor", account, kind.name), kind) or kind()

    def put(self, cursor: Cursor, account: str | None = None) -> None:
        self._state.put(Key("cursor", account, cursor.name), cursor)
