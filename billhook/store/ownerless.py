"""The list of sales that have a customer and no user, by when each was last synced.

It uses the index of users' rows, in which such a sale has no other place.
"""

from datetime import datetime
from typing import NamedTuple

from billhook.formats.rows import InvoiceRow, OrderRow, SaleRow
from billhook.formats.schema import BY_USER, Key
from billhook.store.table import BATCH_KEYS, Table, sortable

PARTITION = "ownerless"


class Page(NamedTuple):
    sales: list[tuple[str | None, SaleRow]]
    """Each with its connected account."""
    next_position: str | None


def list_keys(sale: SaleRow) -> dict[str, str]:
    """Return the attributes that put a sale on the list."""
    return {BY_USER.partition_key: PARTITION, BY_USER.sort_key: _position(sale)}


class OwnerlessSales:
    def __init__(self, state: Table) -> None:
        self._state = state

    def page(self, since: datetime, *, after: str | None) -> Page:
        """Return the next sales that were synced since then, newest first."""
        pks = next(self._state.pages(BY_USER, PARTITION, sortable(since), after or "~"), [])
        keys = [Key.from_pk(pk) for pk in pks]
        sales: list[tuple[str | None, SaleRow]] = []
        for name, kind in (("order", OrderRow), ("invoice", InvoiceRow)):
            own = [key for key in keys if key.kind == name]
            # A sale's row is never deleted, so each key has one.
            rows: list[SaleRow] = self._state.get_many((key.pk for key in own), kind)
            sales += zip((key.account for key in own), rows, strict=True)
        if len(pks) < BATCH_KEYS:
            return Page(sales, None)
        return Page(sales, min(after or "~", *(_position(sale) for _, sale in sales)))


def _position(sale: SaleRow) -> str:
    return f"{sortable(sale.synced_at)} {sale.id}"
