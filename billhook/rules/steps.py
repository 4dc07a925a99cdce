"""Putting writes into transactions that DynamoDB will take."""

from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from billhook.changes import Change
from billhook.formats.bills import BillsRow
from billhook.formats.rows import Commit, CustomerRow, SubjectRow, SubscriptionRow, UserRow

STEP_ACTIONS = 96
"""A transaction holds 100 actions. The customer's row and its change take two."""
STEP_BYTES = 2_800_000
"""A transaction holds 4 MB. The customer's row and change can take over half a megabyte."""


class Write(NamedTuple):
    """A row to store or remove, with the changes and bills that must be in its transaction."""

    row: UserRow | SubscriptionRow
    changes: tuple[Change, ...] = ()
    removes: bool = False
    bills: tuple[BillsRow, ...] = ()


def commits(stored: CustomerRow, settled: CustomerRow, writes: list[Write]) -> list[Commit]:
    """Split the writes into as few commits as will hold them. The last one stores `settled`."""
    # Grants before revokes, so that nobody is without access between two steps.
    *early, last = _split(sorted(writes, key=lambda write: not write.row.active))
    steps = []
    for step in early:
        touched = (write.row.id for write in step if isinstance(write.row, UserRow))
        # The customer's user is stored at once, or a sync that took over would undo the grants.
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
        # Writing a user's row can take a second action, which checks for their erasure.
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
