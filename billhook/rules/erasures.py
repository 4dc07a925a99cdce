"""The filter that keeps an erased user out of everything that is written.

What was bought before the erasure is anonymous. What is bought later is a new user's.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import TypeVar

from billhook.formats.rows import LONG_AGO, ErasureRow, InvoiceRow, OrderRow, SubscriptionRow

Erasures = Mapping[str, ErasureRow]
Row = TypeVar("Row", SubscriptionRow, OrderRow, InvoiceRow)


def since(erasure: ErasureRow | None) -> datetime:
    """Return the time from which purchases belong to the present user, and not the erased one."""
    # Stripe's times are whole seconds, and a payer who is back at once must not be lost.
    return erasure.erased_at.replace(microsecond=0) if erasure else LONG_AGO


def filtered(row: Row, stored: Row | None, erasures: Erasures) -> Row:
    """Return the row to store in place of `stored`: anonymous, if it is an erased user's."""
    if row.erased or (stored and stored.erased):
        return row.anonymized()
    if not isinstance(row, SubscriptionRow):
        at = row.bought_at
    elif row.live:
        # Somebody who still pays keeps their access, erased or not, and is told when it ends.
        return row
    else:
        was_theirs = stored and stored.user_id == row.user_id
        at = row.ends_at if row.ends_at and was_theirs else row.created_at
    return row.anonymized() if at < since(erasures.get(row.user_id or "")) else row
