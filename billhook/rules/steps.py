"""Putting writes into transactions that DynamoDB will take."""

from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from billhook.changes import Change
from billhook.formats.bills import BillsRow
from billhook.formats.rows import Commit, CustomerRow, SubjectRow, SubscriptionRow, UserRow

STEP_ACTIONS = 96
"""A transaction holds 100. The customer and its change take two."""
STEP_BYTES = 2_800_000
"""It also holds 4 MB, of which those two can take over half a megabyte."""


class Write(NamedTuple):
    row: UserRow | SubscriptionRow
    changes: tuple[Change, ...] = ()
    removes: bool = False
    bills: tuple[BillsRow, ...] = ()


def commits(stored: CustomerRow, settled: CustomerRow, writes: list[Write]) -> list[Commit]:
    """Return the early steps, if there must be any, and the last one, which stores `settled`."""
    # Grants before revokes, so that nobody is without access between two steps.
    *early, last = _split(sorted(writes, key=lambda write: not write.row.active))
    steps = []
    for step in early:
        touched = (write.row.id for write in step if isinstance(write.row, UserRow))
        # The links go in first: a sync that took over without them would take the access back.
        stored = replace(
            stored,
            version=stored.version + 1,
            metadata_user_id=settled.metadata_user_id,
            link=settled.link,
            unsettled_user_ids=tuple(dict.fromkeys((*(stored.unsettled_user_ids or ()), *touched))),
        )
        steps.append(commit(stored, step))
    return [*steps, commit(replace(settled, version=stored.version + 1), last)]


def _split(writes: list[Write]) -> list[list[Write]]:
    steps: list[list[Write]] = [[]]
    actions = size = 0
    for write in writes:
        # A user's row can bring an action on their erasure's.
        more_actions = 1 + isinstance(write.row, UserRow) + len(write.changes + write.bills)
        more_size = len(msgspec.json.encode(write))
        if steps[-1] and (actions + more_actions > STEP_ACTIONS or size + more_size > STEP_BYTES):
            steps.append([])
            actions = size = 0
        steps[-1].append(write)
        actions, size = actions + more_actions, size + more_size
    return steps


def commit(
    subject: SubjectRow | None, writes: list[Write], changes: tuple[Change, ...] = ()
) -> Commit:
    return Commit(
        subject,
        rows=tuple(each.row for each in writes if not each.removes),
        changes=(*changes, *(change for each in writes for change in each.changes)),
        bills=tuple(row for each in writes for row in each.bills),
        removed=tuple(e.row for e in writes if e.removes and isinstance(e.row, UserRow)),
    )
