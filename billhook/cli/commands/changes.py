"""`billhook changes`: list the recorded changes, and send them to the bus again."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Annotated

import msgspec
from cyclopts import App, Parameter

from billhook.aws.bus import BATCH_ENTRIES, Announcement, Bus
from billhook.aws.queue import Queue
from billhook.changes import CHANGE_TYPES, FORWARDED_PREFIX
from billhook.cli.exits import NEEDS_ATTENTION, OK, Misuse
from billhook.cli.held_messages import HeldMessages
from billhook.cli.log_rows import change_fields, is_held
from billhook.cli.output import counted, newest, note, progress, say, show_json, show_table
from billhook.cli.prompts import confirm
from billhook.cli.target import NO_FLAGS, Common, Target, find
from billhook.cli.typed import (
    Account,
    DryRun,
    Ids,
    Limit,
    Since,
    Type,
    Until,
    Word,
    Yes,
    distinct,
    span,
)
from billhook.errors import BillhookError
from billhook.formats.rows import ChangeRow
from billhook.system.clock import Clock

LIST_SPAN = timedelta(days=1)
REPUBLISH_SPAN = timedelta(days=16)
"""A failure queue keeps a change for 14 days, which can begin two days after it occurred."""

changes = App(name="changes", help="List, republish and redrive changes.")


@changes.command(name="list")
def list_changes(
    *,
    type: Type = None,
    since: Since = None,
    until: Until = None,
    account: Account = None,
    limit: Limit = 50,
    common: Common = NO_FLAGS,
) -> None:
    """List the recorded changes, newest first. By default, those of the last day."""
    rows = newest(_matching(find(common), type, span(since, until, LIST_SPAN), account), limit)
    if common.json:
        show_json([change_fields(row) for row in rows])
    else:
        _show_list(rows)


@changes.command
def republish(
    ids: Ids = (),
    /,
    *,
    type: Type = None,
    since: Since = None,
    until: Until = None,
    account: Account = None,
    include_held: Annotated[
        bool, Parameter(negative=(), help="Also send changes from before announce_from.")
    ] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    common: Common = NO_FLAGS,
) -> int:
    """Send changes to the bus again, under the same ids. By default, the last 16 days'."""
    if ids and any((type, since, until)):
        raise Misuse("Give either change ids, or filters: --type, --since, --until.")
    target = find(common)
    if ids:
        found = [_one(target, account, id) for id in distinct(ids)]
    else:
        found = list(_matching(target, type, span(since, until, REPUBLISH_SPAN), account))[::-1]
    rows = [row for row in found if include_held or not is_held(row)]
    if held := len(found) - len(rows):
        note(
            f"Leaving out {counted(held, 'change')} from before announce_from: see --include-held."
        )
    refused = _send(target, rows, dry_run=dry_run, yes=yes)
    _report(rows, refused, {"held": held}, dry_run=dry_run, as_json=common.json)
    return NEEDS_ATTENTION if refused or (ids and held) else OK


@changes.command
def redrive(
    queue: Word, /, *, dry_run: DryRun = False, yes: Yes = False, common: Common = NO_FLAGS
) -> int:
    """Send the changes in a target's failure queue to the bus again, and remove them from it.

    Parameters
    ----------
    queue
        The queue's name, which the target-failed alarm gives.
    """
    target = find(common)
    sqs = target.client("sqs")
    messages = HeldMessages(Queue(sqs, sqs.get_queue_url(QueueName=queue)["QueueUrl"]))
    with messages.held() as received:
        found = {m["MessageId"]: row for m in received if (row := _failed(target, m["Body"]))}
        distinct_rows = {row.change_id: row for row in found.values()}.values()
        rows = sorted(distinct_rows, key=lambda row: row.occurred_at)
        if left := len(received) - len(found):
            note(
                f"Leaving {counted(left, 'message')} in the queue that this deployment has no "
                "record of: another sender's, or an erased user's."
            )
        refused = _send(target, rows, dry_run=dry_run, yes=yes)
        for message_id, row in found.items():
            if not dry_run and row.change_id not in refused:
                messages.delete(message_id)
    _report(rows, refused, {"left": left}, dry_run=dry_run, as_json=common.json)
    return NEEDS_ATTENTION if refused or left or not messages.complete else OK


class _Detail(msgspec.Struct):
    change_id: str
    account: str | None = None
    deployment: str | None = None


class _Failure(msgspec.Struct, rename="camel"):
    """A failure queue's message. EventBridge sends the event itself, and Lambda wraps it."""

    detail: _Detail | None = None
    request_payload: "_Failure | None" = None


def _failed(target: Target, body: str) -> ChangeRow | None:
    """Return the recorded change that a failure queue's message is about, if there is one."""
    try:
        failure = msgspec.json.decode(body, type=_Failure)
    except msgspec.DecodeError:
        return None
    detail = (failure.request_payload or failure).detail
    if not detail or detail.deployment not in (None, target.deployment.name):
        return None
    return target.store.log.change(detail.account, detail.change_id)


def _one(target: Target, account: str | None, id: str) -> ChangeRow:
    row = target.store.log.change(account, id)
    if not row:
        raise BillhookError(f"The log has no change {id}. For a connected account, pass --account.")
    return row


def _matching(
    target: Target, type: str | None, times: tuple[datetime, datetime], account: str | None
) -> Iterator[ChangeRow]:
    if type and type not in CHANGE_TYPES and not type.startswith(FORWARDED_PREFIX):
        raise Misuse(
            f"{type!r} is no type of change. Use {', '.join(CHANGE_TYPES)} or stripe.<type>."
        )
    rows = target.store.log.between(ChangeRow, *times, type)
    return (row for row in rows if account is None or change_fields(row)["account"] == account)


def _send(target: Target, rows: list[ChangeRow], *, dry_run: bool, yes: bool) -> dict[str, str]:
    """Ask, publish, and return the changes that the bus refused, each with the reason."""
    if dry_run or not rows:
        return {}
    confirm(f"This sends {counted(len(rows), 'change')} to every target again.", yes=yes)
    bus = Bus(target.client("events"), target.deployment.bus_name, Clock())
    refused: dict[str, str] = {}
    with progress("Sending", len(rows)) as advance:
        for start in range(0, len(rows), BATCH_ENTRIES):
            batch = rows[start : start + BATCH_ENTRIES]
            refused |= bus.publish([Announcement(r.change_id, r.type, r.detail) for r in batch])
            advance(len(batch))
    return refused


def _report(
    rows: list[ChangeRow],
    refused: dict[str, str],
    counts: dict[str, int],
    *,
    dry_run: bool,
    as_json: bool,
) -> None:
    matched = [row.change_id for row in rows]
    sent = [] if dry_run else [id for id in matched if id not in refused]
    if as_json:
        show_json({"matched": matched, "sent": sent, "refused": refused} | counts)
    elif dry_run:
        _show_list(rows)
        say(f"Would send {counted(len(rows), 'change')}.")
    else:
        say(f"Sent {counted(len(sent), 'change')}.")
        for id, reason in refused.items():
            say(f"The bus refused {id}: {reason}.")


def _show_list(rows: Iterable[ChangeRow]) -> None:
    lines = [
        (row.occurred_at, row.change_id, row.type + " (held)" * is_held(row), row.subject)
        for row in rows
    ]
    if lines:
        show_table(("Occurred (UTC)", "Change", "Type", "Subject"), lines)
    else:
        say("No changes match.")
