"""The Usage table's rows as flat records, for `explain` and `export`."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal, Self

from msgspec import Struct

from billhook.allowances.windows import as_time
from billhook.formats.usage import FOR_GOOD, Counter, Receipt, ReceiptKind, Window


class Use(Struct, frozen=True, kw_only=True):
    """One `spend`, unsettled `hold` or `top_up`, or what a user's counter has.

    That is `used` in a window, `extra_used`, `topped_up`, or their own `limit`, whose `amount` is
    None if it is unlimited.
    """

    kind: ReceiptKind | Literal["hold", "used", "extra_used", "topped_up", "limit"]
    user_id: str | None
    allowance: str
    amount: int | None
    key: str | None = None
    at: datetime | None = None
    from_extra: int | None = None
    given_back: int | None = None
    window_start: datetime | None = None
    window_end: datetime | None = None
    held_until: datetime | None = None

    @classmethod
    def of(cls, receipt: Receipt, user_id: str | None) -> Self:
        start, end = _span(receipt.window)
        return cls(
            kind="hold" if receipt.lease else receipt.kind,
            user_id=user_id,
            allowance=receipt.allowance,
            amount=receipt.amount,
            key=receipt.key,
            at=receipt.at,
            from_extra=receipt.from_extra,
            given_back=receipt.given_back,
            window_start=start,
            window_end=end,
            held_until=as_time(receipt.held_until) if receipt.lease else None,
        )


def totals(counter: Counter) -> Iterator[Use]:
    """Yield what a counter has summed up, which outlasts the spends that it came from."""
    user_id, allowance = counter.user_id, counter.allowance
    for window, used in sorted(each for each in counter.used.items() if each[1]):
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
    if counter.limit is not None:
        limit = None if isinstance(counter.limit, str) else counter.limit
        yield Use(kind="limit", user_id=user_id, allowance=allowance, amount=limit)


def _span(window_id: str | None) -> tuple[datetime | None, datetime | None]:
    window = Window.from_id(window_id) if window_id else FOR_GOOD
    start = None if window == FOR_GOOD else as_time(window.start)
    return start, None if window.end == FOR_GOOD.end else as_time(window.end)
