"""`billhook events`: list, show and replay the events in the log."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Annotated

from cyclopts import App, Parameter

from billhook.cli.dead_letters import UNREADABLE
from billhook.cli.exits import Misuse
from billhook.cli.log_rows import event_fields, event_summary
from billhook.cli.output import counted, newest, progress, say, show_facts, show_json, show_table
from billhook.cli.target import NO_FLAGS, Common, Target, find
from billhook.cli.typed import Account, DryRun, Ids, Limit, Since, Type, Until, Word, distinct, span
from billhook.errors import BillhookError
from billhook.formats.rows import EventOutcome, EventRow
from billhook.system.clock import Clock

DEFAULT_SPAN = timedelta(days=1)

OutcomeFilter = Annotated[EventOutcome | None, Parameter(help="Only those with this outcome.")]

events = App(name="events", help="List, show and replay events.")


@events.command(name="list")
def list_events(
    *,
    type: Type = None,
    outcome: OutcomeFilter = None,
    since: Since = None,
    until: Until = None,
    account: Account = None,
    limit: Limit = 50,
    common: Common = NO_FLAGS,
) -> None:
    """List events, newest first. By default, those of the last day."""
    rows = newest(_matching(find(common), type, outcome, since, until, account), limit)
    if common.json:
        show_json([event_summary(row) for row in rows])
    else:
        _show_list(rows)


@events.command
def show(id: Word, /, *, account: Account = None, common: Common = NO_FLAGS) -> None:
    """Show an event's attempts, duplicates and errors, and its body if keep_payloads is on."""
    row = _one(find(common), account, id)
    message = row.message
    if common.json:
        show_json(event_fields(row))
        return
    facts = {
        "Event": message.event_id,
        "Type": message.type,
        "Source": message.source,
        "Replay of": message.replay_of,
        "Account": message.account,
        "Object": message.object_id,
        "Customer": message.customer_id,
        "Received (UTC)": message.received_at,
        "Processed (UTC)": row.processed_at,
        "Outcome": row.outcome,
        "Attempts": row.attempts,
        "Duplicates": row.duplicates,
        "Payload": "too large to keep" if message.payload_too_large else None,
    }
    show_facts((name, value) for name, value in facts.items() if value is not None)
    if row.errors:
        failures = [(each.at, each.cause, each.detail) for each in row.errors]
        show_table(("Failed (UTC)", "Cause", "Detail"), failures)
    for line in message.payload.split("\n") if message.payload else ():
        say(line)


@events.command
def replay(
    ids: Ids = (),
    /,
    *,
    type: Type = None,
    outcome: OutcomeFilter = None,
    since: Since = None,
    until: Until = None,
    account: Account = None,
    dry_run: DryRun = False,
    common: Common = NO_FLAGS,
) -> None:
    """Queue events again, by id or by filter. Each syncs afresh, and nothing is announced twice."""
    if bool(ids) == any((type, outcome, since, until)):
        raise Misuse("Give either event ids, or filters: --type, --outcome, --since, --until.")
    target = find(common)
    if ids:
        rows = [_one(target, account, id) for id in distinct(ids)]
    else:
        matching = _matching(target, type, outcome, since, until, account)
        # Somebody decided against a discarded event, so a wide filter must not bring it back.
        wanted = (row for row in matching if outcome or row.outcome != "discarded")
        rows = _one_per_original(wanted)[::-1]
    rows = [row for row in rows if row.message.type != UNREADABLE]
    queued = []
    with progress("Queueing", len(rows)) as advance:
        for row in () if dry_run else rows:
            again = row.message.replayed(Clock().now(), processed=row.processed_at is not None)
            target.bulk_queue.send(again)
            queued.append(again.event_id)
            advance(1)
    if common.json:
        show_json({"matched": [row.message.event_id for row in rows], "queued": queued})
    else:
        _show_list(rows)
        say("Would queue" if dry_run else "Queued", f"{counted(len(rows), 'event')}.")


def _one_per_original(rows: Iterable[EventRow]) -> list[EventRow]:
    """Keep one row for each event, so that a second replay does not replay the first as well.

    A replay that has not gone through yet stands for its original.
    """
    chosen: dict[tuple[str | None, str], EventRow] = {}
    for row in rows:
        message = row.message
        if not (message.replay_of and row.processed_at):
            chosen.setdefault((message.account, message.replay_of or message.event_id), row)
    return list(chosen.values())


def _one(target: Target, account: str | None, id: str) -> EventRow:
    row = target.store.log.event(account, id)
    if not row:
        raise BillhookError(
            f"The log has no event {id}. It may still be queued, be a connected account's "
            f"(pass --account), or never have arrived (run {target.command('reconcile')})."
        )
    return row


def _matching(
    target: Target,
    type: str | None,
    outcome: EventOutcome | None,
    since: str | None,
    until: str | None,
    account: str | None,
) -> Iterator[EventRow]:
    for row in target.store.log.between(EventRow, *span(since, until, DEFAULT_SPAN), type):
        if outcome in (None, row.outcome) and account in (None, row.message.account):
            yield row


def _show_list(rows: list[EventRow]) -> None:
    if not rows:
        say("No events match.")
        return
    show_table(
        ("Received (UTC)", "Event", "Type", "Outcome", "Customer", "Account"),
        [
            (m.received_at, m.event_id, m.type, row.outcome, m.customer_id, m.account)
            for row, m in ((row, row.message) for row in rows)
        ],
    )
