"""Tables for people and JSON for scripts. Text from Stripe or a user is only ever shown as text."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import islice
from typing import Annotated, TypeVar

import msgspec
from cyclopts import Parameter
from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

T = TypeVar("T")

MOST_LISTED = 20

AsJson = Annotated[
    bool, Parameter(name="--json", negative=(), help="Print JSON for scripts, not tables.")
]

console = Console(markup=False, emoji=False, highlight=False)
errors = Console(markup=False, emoji=False, highlight=False, stderr=True)


def plain(value: object, style: str = "") -> Text:
    """Make a value safe to print: markup stays as typed, and control characters are escaped."""
    if isinstance(value, Text):
        return value
    if isinstance(value, datetime):
        value = f"{value:%Y-%m-%d %H:%M:%S}"
    text = "-" if value is None else str(value)
    return Text("".join(c if c.isprintable() else ascii(c)[1:-1] for c in text), style)


def say(*parts: object) -> None:
    console.print(*map(plain, parts), soft_wrap=True)


def note(text: str) -> None:
    """Print a remark on stderr, where it does not get into a script's JSON."""
    errors.print(plain(text, "yellow"), soft_wrap=True)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listed(ids: Sequence[str]) -> str:
    return ", ".join(ids[:MOST_LISTED]) + (", ..." if len(ids) > MOST_LISTED else "")


def newest(rows: Iterable[T], limit: int) -> list[T]:
    """Take the first `limit` of rows that come newest first, and say so if there are more."""
    taken = list(islice(rows, min(limit + 1, sys.maxsize)))
    if len(taken) > limit:
        note(f"These are the newest {limit}. Raise --limit for more.")
    return taken[:limit]


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    if not console.is_terminal:
        # In a pipe, a folded id could not be found by grep.
        table.width = console.measure(
            table, options=console.options.update_width(sys.maxsize)
        ).maximum
    console.print(table, crop=False)


def show_facts(facts: Iterable[tuple[str, object]]) -> None:
    for name, value in facts:
        say(plain(f"{name}:", "bold"), value)


def show_json(value: object) -> None:
    # json escapes everything outside ASCII, the terminal's 8-bit controls included.
    print(json.dumps(msgspec.to_builtins(value)), flush=True)


def show_json_with_list(head: dict[str, object], key: str, items: Iterable[object]) -> None:
    """Print `head` with one more key, whose list is written as it comes and never held whole."""
    print(json.dumps(head | {key: []}).removesuffix("]}"), end="")
    for place, item in enumerate(items):
        print(", " if place else "", json.dumps(item), sep="", end="")
    print("]}", flush=True)


@contextmanager
def progress(doing: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Show a progress bar on a terminal, and yield a function that advances it."""
    columns = (doing, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task(doing, total=total)
        yield lambda steps: bar.advance(task, steps)
