"""What a user has used beyond what they paid for, and what that takes off later windows.

The debt is worked out anew at each call from the windows that the counter keeps, so a late
payment or dispute corrects it. The counter carries the result for the windows it has forgotten.
"""

from collections.abc import Mapping
from math import ceil, inf

from msgspec.structs import replace

from billhook.allowances.payments import Payments
from billhook.allowances.quotas import Measure
from billhook.formats.catalog import MAX_AMOUNT
from billhook.formats.funding import FOREVER
from billhook.formats.usage import Debt, Window


def debt_at(
    time: int, carried: Debt, used: Mapping[Window, int], payments: Payments, measure: Measure
) -> Debt:
    """Return the debt at a window's start. `used` is what each window took of paid credits."""
    windows = sorted(each for each in used if carried.until <= each.start < time)
    ends = [each.start for each in windows[1:]] + [time]
    debt = carried
    for window, next_start in zip(windows, ends, strict=False):
        debt = _after(debt, window.start, 0, payments, measure)
        # Use beyond all that was ever billed went by an earlier catalog.
        counted = int(min(used[window], payments.billed.highest(window.start, window.end)))
        debt = _after(debt, min(window.end, next_start), counted, payments, window.share)
    return _after(debt, time, 0, payments, measure)


def _after(debt: Debt, end: int, used: int, payments: Payments, measure: Measure) -> Debt:
    """Return the debt once the time up to `end` has passed, in which this much was used."""
    start, settled = debt.until, payments.settled
    if start >= end or settled.highest(start, end) == inf:
        return replace(debt, until=max(start, end))
    overcredited = payments.overcredited(-FOREVER, end)
    paid = ceil(settled.worth(start, end, measure) + payments.left_over(start, end))
    beyond, owed, advanced = used - paid, debt.owed, debt.advanced
    kept = min(debt.kept, settled.lowest(start, end)) if owed else inf
    if more := overcredited - debt.overcredited:
        owed, kept = max(0, owed + more), min(kept, settled.at(end - 1))
    credited_at = payments.first_credit(start, end) if beyond > 0 else None
    if beyond <= 0:
        # What was paid for and left unused pays a debt off.
        owed, advanced = max(0, owed + beyond), max(0, advanced + min(0, owed + beyond))
    elif credited_at is None:
        advanced += beyond
    else:
        # Use beyond what the credit took back was made on trust.
        most = int(min(MAX_AMOUNT, payments.billed.highest(start, end))) * measure(credited_at, end)
        returned = min(beyond, max(0, ceil(most - settled.worth(credited_at, end, measure))))
        owed, advanced = owed + returned, advanced + beyond - returned
        # An upgrade has a credit too, so the plan that they kept is the one after the first fall.
        fell_at = settled.first_fall(credited_at, end) or credited_at
        kept = min(kept, settled.lowest(fell_at, end))
    if not (owed or advanced):
        return Debt(end, overcredited=overcredited)
    largest = max(debt.largest, used if beyond > 0 else 0)
    return Debt(end, owed, advanced, largest, int(max(0, kept)) if owed else 0, overcredited)
