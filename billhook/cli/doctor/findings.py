"""What `doctor` reports."""

from collections.abc import Iterable, Iterator
from typing import Literal

from botocore.exceptions import BotoCoreError, ClientError
from msgspec import Struct

from billhook.cli.exits import aws_trouble
from billhook.errors import BillhookError

Level = Literal["ok", "warning", "problem"]


class Finding(Struct, frozen=True):
    check: str
    level: Level
    detail: str
    fix: str | None = None


def guarded(check: str, findings: Iterable[Finding], level: Level = "problem") -> Iterator[Finding]:
    """Run a check. If it cannot be made, report that at `level` and let the others go on."""
    try:
        yield from findings
    except (BotoCoreError, ClientError, BillhookError) as error:
        why = str(error) if isinstance(error, BillhookError) else aws_trouble(error)
        yield Finding(check, level, f"Not checked. {why}", "Fix that, and run this again.")
