"""The Usage table's rows as flat records, for `explain` and `export`."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal, Self

from msgspec import Struct

from billhook.allowances.windows import as_time
from billhook.formats.usage import FOR_GOOD, Counter, Receipt, ReceiptKind, Window


class Use(Struct, frozen=True, kw_only=True):
    """One `spend` or `top_up`, or a total: `used` in a window, `extra_used` or `topped_up`."""

    kind: ReceiptKind | Literal["used", "extra_used", "topped_up"]
    user_id: str | None
    allowance: str
    amount: int
    key: str | None = None
    at: datetime | None = None
    from_extra: int | None = None
    given_back: int | None = None
    window_start: datetime | None = None
    window_end: datetime | None = None

    @classmethod
    def of(cls, receipt: Receipt, user_id: str | None) -> Self:
        start, end = _span(receipt.window)
        return cls(
            kind=receipt.kind,
            user_id=user_id,
            allowance=receipt.allowance,
            amount=receipt.amount,
            key=receipt.key,
            at=receipt.at,
            from_extra=receipt.from_extra,
            given_back=receipt.given_back,
            window_start=start,
            window_end=end,
        )


def totals(counter: Counter) -> Iterator[Use]:
    """Yield what a counter has summed up, which outlasts the spends that it came from."""
    user_id, allowance = counter.user_id, counter.allowance
    for window, used in sorted(counter.used.items()):
        start, end = _span(window)
        yield Use(
            kind="used",
            user_id=user_id,
            allowance=allowance,
            amount=used,
            window_start=start,
            window_end=end,
        )
    if counter.extra_used:
        yield Use(
            kind="extra_used", user_id=user_id, allowance=allowance, amount=counter.extra_used
        )
    if counter.topped_up:
        yield Use(kind="topped_up", user_id=user_id, allowance=allowance, amount=counter.topped_up)


def _span(window_id: str | None) -> tuple[datetime | None, datetime | None]:
    window = Window.from_id(window_id) if window_id else FOR_GOOD
    start = None if window == FOR_GOOD else as_time(window.start)
    return start, None if window.end == FOR_GOOD.end else as_time(window.end)
