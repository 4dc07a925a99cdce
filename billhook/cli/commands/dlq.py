"""`billhook dlq`: list, redrive and discard dead letters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from cyclopts import App, Parameter

from billhook.cli.dead_letters import DeadLetters, Letter
from billhook.cli.exits import NEEDS_ATTENTION, OK
from billhook.cli.output import counted, plain, progress, say, show_json, show_table
from billhook.cli.prompts import confirm
from billhook.cli.target import NO_FLAGS, Common, find
from billhook.cli.typed import Account, DryRun, Ids, Type, Word, Yes, distinct
from billhook.errors import BillhookError

SHOWN_PER_CAUSE = 10

dlq = App(name="dlq", help="List, redrive and discard dead letters.")


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Filter:
    cause: Annotated[Word | None, Parameter(help="Only this cause, as `dlq list` names it.")] = None
    type: Type = None
    account: Account = None

    def choose(self, letters: list[Letter], ids: tuple[str, ...]) -> list[Letter]:
        wanted = set(distinct(ids))
        if absent := wanted - {each.message.event_id for each in letters}:
            raise BillhookError(f"The DLQ does not hold {', '.join(sorted(absent))}.")
        return [
            each
            for each in letters
            if (not wanted or each.message.event_id in wanted)
            and self.cause in (None, each.cause)
            and self.type in (None, each.message.type)
            and self.account in (None, each.message.account)
        ]


EVERYTHING = Filter()


@dlq.command(name="list")
def list_letters(ids: Ids = (), /, *, only: Filter = EVERYTHING, common: Common = NO_FLAGS) -> int:
    """List the dead letters by cause, and leave them where they are."""
    dead = DeadLetters(find(common))
    with dead.held() as letters:
        chosen = only.choose(letters, ids)
    _show(chosen, common)
    return OK if dead.messages.complete else NEEDS_ATTENTION


@dlq.command
def redrive(
    ids: Ids = (),
    /,
    *,
    only: Filter = EVERYTHING,
    dry_run: DryRun = False,
    common: Common = NO_FLAGS,
) -> int:
    """Queue dead letters again: all, or those chosen by event id or filter."""
    dead = DeadLetters(find(common))
    with dead.held() as letters:
        chosen = only.choose(letters, ids)
        if not dry_run:
            _each(chosen, "Redriving", dead.redrive)
    _show(chosen, common, "Would redrive" if dry_run else "Redrove")
    return OK if dead.messages.complete else NEEDS_ATTENTION


@dlq.command
def discard(
    ids: Ids = (),
    /,
    *,
    only: Filter = EVERYTHING,
    dry_run: DryRun = False,
    yes: Yes = False,
    common: Common = NO_FLAGS,
) -> int:
    """Give up on dead letters. Each is recorded as discarded, and catch-up leaves it alone."""
    dead = DeadLetters(find(common))
    with dead.held() as letters:
        chosen = only.choose(letters, ids)
        if chosen and not dry_run:
            causes = ", ".join(_by_cause(chosen))
            confirm(f"This discards {counted(len(chosen), 'dead letter')} ({causes}).", yes=yes)
            _each(chosen, "Discarding", dead.discard)
    _show(chosen, common, "Would discard" if dry_run else "Discarded")
    return OK if dead.messages.complete else NEEDS_ATTENTION


def _each(letters: list[Letter], doing: str, act: Callable[[Letter], None]) -> None:
    with progress(doing, len(letters)) as advance:
        for letter in letters:
            act(letter)
            advance(1)


def _by_cause(letters: list[Letter]) -> dict[str, list[Letter]]:
    groups: dict[str, list[Letter]] = {}
    for letter in letters:
        groups.setdefault(letter.cause, []).append(letter)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def _show(letters: list[Letter], common: Common, done: str | None = None) -> None:
    groups = _by_cause(letters)
    if common.json:
        causes = {cause: [_fields(each) for each in group] for cause, group in groups.items()}
        show_json({"count": len(letters), "causes": causes})
        return
    for cause, group in groups.items():
        say(plain(f"{cause}: {len(group)}.", "bold"), "The latest:", group[-1].detail)
        messages = [each.message for each in group[:SHOWN_PER_CAUSE]]
        show_table(
            ("Received (UTC)", "Event", "Type", "Customer", "Account"),
            [(m.received_at, m.event_id, m.type, m.customer_id, m.account) for m in messages],
        )
        if more := len(group) - len(messages):
            say(f"And {more} more, which --json lists.")
        say()
    say(*filter(None, [done]), f"{counted(len(letters), 'dead letter')}.")


def _fields(letter: Letter) -> dict[str, object]:
    names = ("event_id", "type", "received_at", "account", "object_id", "customer_id")
    return {name: getattr(letter.message, name) for name in names} | {"detail": letter.detail}
