"""Where the reconciler has got to.

Each cursor is true whoever wrote it last, so two runs need no lock: at worst they repeat work.
"""

from datetime import datetime
from typing import ClassVar

from msgspec import Struct


class Cursor(Struct, frozen=True, kw_only=True):
    """One job's progress in one account."""

    name: ClassVar[str]

    started_at: datetime | None = None
    """When the latest pass began."""
    finished_at: datetime | None = None
    """When a pass last reached its end."""
    skipped: tuple[str, ...] = ()
    """The ids of the objects that the latest pass could not decode, up to a hundred."""

    def began_before(self, time: datetime) -> bool:
        return self.started_at is None or self.started_at < time


class EventSpan(Struct, frozen=True, kw_only=True):
    """The events that a catch-up pass lists, and how far it has got."""

    since: datetime
    until: datetime
    thin: bool
    types_left: tuple[str, ...]
    position: str | None = None
    waiting_since: datetime | None = None
    """When the oldest event listed so far that is still to be processed was created."""


class CatchUpCursor(Cursor, frozen=True, kw_only=True):
    name: ClassVar[str] = "catch_up"

    checked_until: datetime | None = None
    waiting_since: datetime | None = None
    """The next pass reaches back this far, in case a message has been lost from the queue."""
    dead: tuple[str, ...] = ()
    """Events in the DLQ, to queue again should their messages expire there."""
    unfinished: EventSpan | None = None


class SweepPosition(Struct, frozen=True, kw_only=True):
    """Stripe lists newest first. All that was created after `ceiling` has been compared."""

    starting_after: str | None = None
    ceiling: datetime
    listed_at_ceiling: tuple[str, ...] = ()
    without_user: int = 0
    in_bulk: bool = False
    """Whether so much of the last page needed a sync that the next is read expanded."""
    bulk_failed: bool = False
    page_size: int | None = None


class SweepCursor(Cursor, frozen=True, kw_only=True):
    name: ClassVar[str] = "sweep"

    settings: str | None = None
    """The `SyncSettings.row_settings` under which the latest pass began."""
    without_user: int = 0
    """The live subscriptions without a user, as of the last finished pass."""
    last_queued: str | None = None
    """The id of the message queued last. While it waits, a new pass would only queue the same."""
    unfinished: SweepPosition | None = None


class HistoryPosition(Struct, frozen=True, kw_only=True):
    lists_left: tuple[str, ...]
    starting_after: str | None = None


class HistoryCursor(Cursor, frozen=True, kw_only=True):
    name: ClassVar[str] = "history"

    last_queued: str | None = None
    unfinished: HistoryPosition | None = None


class OrdersCursor(HistoryCursor, frozen=True, kw_only=True):
    name: ClassVar[str] = "orders"

    lifetime_prices: tuple[str, ...] | None = None
    """`Policy.past_sales` when the latest pass began. None if that was not kept."""


class LossesCursor(HistoryCursor, frozen=True, kw_only=True):
    name: ClassVar[str] = "losses"


class ScanPosition(Struct, frozen=True, kw_only=True):
    settings: str
    since: datetime | None
    """Only the rows synced since then need a look. None if all do."""
    last_key: dict[str, dict[str, str]] | None = None
    scanned: int = 0


class ReviewCursor(Cursor, frozen=True, kw_only=True):
    name: ClassVar[str] = "review"

    settings: str | None = None
    """The `SyncSettings.row_settings` under which the last pass was finished."""
    scanned: int = 0
    """How many rows that pass found."""
    again_at: datetime | None = None
    """When the last sync that may have had the earlier settings has ended."""
    unfinished: ScanPosition | None = None


class SettingsCursor(Cursor, frozen=True, kw_only=True):
    """The settings with which a function last started, and have been in use since `started_at`."""

    name: ClassVar[str] = "settings"

    settings: str | None = None


class ListPosition(Struct, frozen=True, kw_only=True):
    after: str | None = None


class CapturesCursor(Cursor, frozen=True, kw_only=True):
    name: ClassVar[str] = "captures"

    unfinished: ListPosition | None = None


class OwnerlessCursor(Cursor, frozen=True, kw_only=True):
    name: ClassVar[str] = "ownerless"

    checked_until: datetime | None = None
    unfinished: ListPosition | None = None


class ErasuresCursor(Cursor, frozen=True, kw_only=True):
    name: ClassVar[str] = "erasures"

    checked_until: datetime | None = None
    unfinished: datetime | None = None
    """When the pass under way began."""


class EndpointCursor(Cursor, frozen=True, kw_only=True):
    """What was last seen of the endpoint. Without `started_at`, the next run looks again."""

    name: ClassVar[str] = "endpoint"

    seen: bool = False
    thin: bool = False
    disabled: bool = False


class Round(Struct, frozen=True, kw_only=True):
    """A job's way through the connected accounts, which can take several runs."""

    started_at: datetime
    next_account: str | None = None
    """None once the round is over."""
