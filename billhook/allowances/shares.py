"""How much of a paid window's quota a user may spend, given their invoices and their debt."""

from math import ceil
from typing import NamedTuple

from billhook.allowances.payments import Payments
from billhook.formats.funding import FOREVER
from billhook.formats.usage import Debt, Window


class Share(NamedTuple):
    """The fields are as in a `Balance`, but leave out gifts and the window's own use."""

    included: int
    paid: int
    pending: int
    owed: int


def of_window(window: Window, time: int, payments: Payments, debt: Debt) -> Share:
    """Return what a window includes at a time, given the debt with which it began.

    That is the lesser of two amounts: what is due after any debt has come off an increase, and
    what is paid for with the grace that is left.
    """
    start, end, level = window.start, window.end, payments.due.at(time)
    due = ceil(payments.due.worth(start, end, window.share, level))
    paid = ceil(payments.paid.worth(start, end, window.share, level))
    credited_ahead = payments.credited_ahead(end)

    owed = debt.owed + payments.overcredited(start, FOREVER) + credited_ahead
    # A debt never comes off the smallest plan that the user has kept since it arose.
    kept = payments.due.lowest(min(start, payments.first_overcredit(start)), time + 1)
    kept = min(kept, debt.kept) if debt.owed else kept
    after_debt = due - max(0, min(owed, due - int(max(0, kept))))

    grace = grace_left(debt, due - paid, is_daily=payments.period == "day")
    within_grace = paid + grace - credited_ahead - payments.overcredited(start, time + 1)
    return Share(
        included=max(0, min(after_debt, within_grace)),
        paid=max(0, paid),
        pending=max(0, after_debt - max(paid, within_grace)),
        owed=owed,
    )


def grace_left(debt: Debt, on_trust: int, *, is_daily: bool) -> int:
    """Return what is left of the one window of grace. Below zero, it comes off any plan."""
    window = debt.largest if debt.advanced else max(debt.largest, on_trust)
    # One bank debit is under way for many daily windows, and they are all that one grace.
    advanced = min(debt.advanced, window) if is_daily else debt.advanced
    return window - debt.owed - advanced
