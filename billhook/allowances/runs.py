"""The runs of time in which a user paid without a break. Each has windows of its own."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from billhook.allowances.holdings import Holding
from billhook.allowances.windows import window_at
from billhook.formats.catalog import Period

LONGEST_NUDGE = 60
"""In seconds. Runs that begin at the same second are moved apart, so that each has its window."""


class Run(NamedTuple):
    start: int
    end: int
    paid_until: int
    """This is before `end` if a payment has lapsed since."""
    anchor: int
    """The run's windows are counted from this time."""
    is_adopted: bool
    """The run began before billhook knew of its invoices, and has kept the anchor that it had."""
    was_credited: bool
    """The run's last subscription ended with a credit for the unused time."""

    def joined_by(self, later: "Run") -> "Run":
        last = max(later, self, key=lambda each: each.end)
        paid_until = max(self.paid_until, later.paid_until)
        return self._replace(end=last.end, paid_until=paid_until, was_credited=last.was_credited)


def latest_run(holdings: Iterable[Holding], period: Period, now: int) -> Run | None:
    """Return the run that holds `now`, or else the last one before it."""
    run = None
    for part in sorted(each for holding in holdings for each in _runs_of(holding)):
        if part.start > now:
            break
        if run and part.start < _reach(run, period):
            run = run.joined_by(part)
        elif (
            run and not part.is_adopted and part.anchor <= run.anchor < part.anchor + LONGEST_NUDGE
        ):
            run = part._replace(anchor=run.anchor + 1)
        else:
            run = part
    return run


def _reach(run: Run, period: Period) -> int:
    """Return until when a new payment continues a run.

    A window whose unused time was credited back goes on, if the user pays again within it.
    """
    return window_at(run.end, period, run.anchor).end if run.was_credited else run.end


def _runs_of(holding: Holding) -> Iterator[Run]:
    paid = [(each.start, each.end) for each in (*holding.paid, *holding.trusted)]
    adoption, ends_at = holding.funding.adoption, holding.end
    was_credited = not holding.subscription and any(a <= ends_at < b for a, b in holding.credited)
    for start, end in _unbroken(each for each in (*paid, *holding.lapsed) if each[0] <= ends_at):
        kept = adoption.anchor if adoption and start < adoption.at else None
        yield Run(
            start,
            min(end, ends_at),
            paid_until=min(ends_at, max((b for a, b in paid if start <= a < end), default=0)),
            anchor=start if kept is None else kept,
            is_adopted=kept is not None,
            was_credited=was_credited and end > ends_at,
        )


def _unbroken(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined
