"""Values as people type them, and the flags that several commands share."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated

from cyclopts import Parameter, Token, validators

from billhook.cli.exits import Misuse
from billhook.client import ANY_ID, MAX_ID_LENGTH
from billhook.formats.routes import THIN_PREFIX
from billhook.formats.schema import LOG_RETENTION

UNITS = ("seconds", "minutes", "hours", "days", "weeks")
CLOCK_SKEW = timedelta(minutes=5)
"""This machine's clock may be behind the one that stamped the newest rows."""
EXPIRY_LAG = timedelta(days=7)
"""DynamoDB takes days to delete an expired row."""


def _stripped(_: type, tokens: Sequence[Token]) -> str:
    text = tokens[0].value.strip()
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError(f"{text!a} is not text in this terminal's encoding.") from None
    return text


def _user_id(kind: type, tokens: Sequence[Token]) -> str:
    if not ANY_ID.fullmatch(text := _stripped(kind, tokens)):
        raise ValueError(f"A user's id has from 1 to {MAX_ID_LENGTH} characters.")
    return text


def _event_type(kind: type, tokens: Sequence[Token]) -> str:
    return _stripped(kind, tokens).removeprefix(THIN_PREFIX)


Word = Annotated[str, Parameter(converter=_stripped)]
UserId = Annotated[str, Parameter(converter=_user_id)]
Ids = Annotated[tuple[str, ...], Parameter(negative=(), help="Only these.", show_default=False)]
Account = Annotated[Word | None, Parameter(help="A connected account's id.")]
Type = Annotated[str | None, Parameter(converter=_event_type, help="Only this exact type.")]
Since = Annotated[str | None, Parameter(help="An age such as 30m, 2h or 7d, or an ISO time.")]
Until = Annotated[str | None, Parameter(help="Likewise. A time without an offset is UTC.")]
Limit = Annotated[int, Parameter(help="Show at most this many.", validator=validators.Number(gt=0))]
DryRun = Annotated[bool, Parameter(negative=(), help="Only show what would be done.")]
Yes = Annotated[bool, Parameter(name=("--yes", "-y"), negative=(), help="Do not ask first.")]


def distinct(ids: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(id.strip() for id in ids))


def span(since: str | None, until: str | None, default: timedelta) -> tuple[datetime, datetime]:
    """Turn --since and --until into times that the log can hold. `default` is the length."""
    now = datetime.now(UTC)
    end = moment(until, now) if until else now + CLOCK_SKEW
    oldest = now - LOG_RETENTION - EXPIRY_LAG
    if end < oldest:
        raise Misuse(f"--until is too early: the log goes back {LOG_RETENTION.days} days.")
    end = min(end, now + CLOCK_SKEW)
    start = moment(since, now) if since else min(end, now) - default
    if start > end:
        raise Misuse("--since must be in the past, and before --until.")
    return max(start, oldest), end


def moment(text: str, now: datetime) -> datetime:
    text = text.strip().lower()
    if text == "now":
        return now
    try:
        age = re.fullmatch(r"(\d+(?:\.\d+)?) *([a-z]+?)s?(?: +ago)?", text)
        # "3 months" must not pass for minutes, nor "500ms".
        if age and not text.endswith("ms"):
            [unit] = (each for each in UNITS if each.startswith(age[2].replace("hr", "h")))
            return now - timedelta(**{unit: float(age[1])})
        time = datetime.fromisoformat(text.upper().removesuffix("UTC").strip())
    except (ValueError, OverflowError):
        raise Misuse(
            f"{text!r} is no time. Give an age such as 30m, 2h or 7d, or 2026-12-01T14:00Z."
        ) from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)
