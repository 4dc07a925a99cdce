"""Tables for people and JSON for scripts. Text from Stripe or a user is only ever shown as text."""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Annotated

import msgspec
from cyclopts import Parameter
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

AsJson = Annotated[
    bool, Parameter(name="--json", negative=(), help="Print JSON for scripts, not tables.")
]

console = Console(markup=False, emoji=False, highlight=False)
errors = Console(markup=False, emoji=False, highlight=False, stderr=True)


def plain(value: object, style: str = "") -> Text:
    """Markup stays as typed, and control characters are spelled out."""
    if isinstance(value, Text):
        return value
    if isinstance(value, datetime):
        value = f"{value:%Y-%m-%d %H:%M:%S}"
    text = "-" if value is None else str(value)
    return Text("".join(c if c.isprintable() else ascii(c)[1:-1] for c in text), style)


def say(*parts: object) -> None:
    console.print(*map(plain, parts), soft_wrap=True)


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    console.print(table)


def show_json(value: object) -> None:
    # json escapes everything outside ASCII, the terminal's 8-bit controls included.
    print(json.dumps(msgspec.to_builtins(value)), flush=True)
