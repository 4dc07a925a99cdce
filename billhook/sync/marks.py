"""Recording that an event is processed."""

from typing import Literal, NamedTuple

from msgspec.structs import replace

from billhook.changes import FORWARDED_PREFIX, Change, ForwardedEvent
from billhook.formats.messages import Message
from billhook.formats.rows import Commit, EventOutcome, EventRow
from billhook.rules.context import ONLY_ONCE
from billhook.sync.request import Request
from billhook.sync.runner import AnyOutcome


class Processed(NamedTuple):
    """What became of an event, for the log."""

    outcome: EventOutcome | Literal["duplicate"]
    changes: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    """The ids of objects that could not be decoded."""


def mark(request: Request, earlier: EventRow | None, outcomes: list[AnyOutcome]) -> Processed:
    """Mark an event as processed, and forward it if it is in `forward_events`.

    `earlier` is the record of the event's failed attempts, which the mark keeps.
    """
    message = _as_recorded(request.message, outcomes)
    last = Commit(changes=_forwarded(request, message))
    commits = [*(commit for each in outcomes for commit in each.commits), last]
    outcome: EventOutcome = "unchanged"
    if any(e.rows or e.changes or (e.subject and e.subject.version == 1) for e in commits):
        outcome = "applied"
    elif outcomes and all(each.fetched is None for each in outcomes):
        outcome = "covered"
    row = earlier or EventRow(message=message, outcome=outcome, attempts=0)
    done = {"processed_at": request.clock.now(), "attempts": row.attempts + 1, "lagged_at": ()}
    request.commit(last, replace(row, message=message, outcome=outcome, **done))
    changes = tuple(change.type for each in commits for change in each.changes)
    return Processed(outcome, changes, tuple(dict.fromkeys(e.id for e in request.stripe.skipped)))


def _as_recorded(message: Message, outcomes: list[AnyOutcome]) -> Message:
    """Return the message to record: with its customer, and without an erased user's payload."""
    rows = [each.row for each in outcomes if each.row]
    customer_ids = (each.customer_id for each in rows if each.customer_id)
    return replace(
        message,
        claim=None,
        customer_id=next(customer_ids, message.customer_id),
        payload=None if any(each.erased for each in rows) else message.payload,
    )


def _forwarded(request: Request, message: Message) -> tuple[Change, ...]:
    if message.type not in request.policy.forward_events or message.replay_of:
        return ()
    change = request.context().change(
        ForwardedEvent,
        FORWARDED_PREFIX + message.type,
        subject=f"event:{message.event_id}",
        fact=ONLY_ONCE,
        version=1,
        customer_id=message.customer_id,
        user_id=None,
        object_id=message.object_id,
    )
    return () if request.store.log.change(request.account, change.change_id) else (change,)
