"""Counting a sale's packs in the commit that stores it."""

from billhook.formats.rows import CreditsRow, ErasureRow, PackCount, PackRow, SaleRow
from billhook.formats.schema import digest
from billhook.rules import packs
from billhook.sync.request import Request


def recount_packs(request: Request, sale: SaleRow) -> tuple[PackCount, ...]:
    """Return the rows to write so that a sale's packs, and their holders' totals, are right."""
    store, account, ids = request.store, request.account, packs.ids_to_read(sale, request.policy)
    if not ids:
        return ()
    known = store.get_many(PackRow, account, ids)
    holders = {each.holder for each in known.values() if each.holder}
    holders |= {digest(sale.user_id)} if sale.user_id else set()
    erased = store.get_many(ErasureRow, account, sorted(holders))
    changed = packs.counted(sale, known, erased, request.policy)
    stored = store.get_many(CreditsRow, account, sorted(holders) if changed else ())
    return (*changed, *packs.totals(changed, known, stored, erased))
