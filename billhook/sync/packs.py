"""Counting a sale's packs in the commit that stores it."""

from msgspec.structs import replace

from billhook.formats.rows import Commit, CreditsRow, ErasureRow, PackCount, PackRow, SaleRow
from billhook.formats.schema import digest
from billhook.rules import packs
from billhook.sync.request import Request


def with_packs(request: Request, commit: Commit) -> Commit:
    """Add to a sale's commit what it changes of its packs, and of their holders' totals."""
    assert isinstance(commit.subject, SaleRow)
    return commit._replace(packs=_recounted(request, commit.subject))


def recount(request: Request, listed: SaleRow) -> None:
    """Count a stored sale's packs, unless they are counted right."""

    def once() -> None:
        sale = request.stored(type(listed), listed.id)
        if sale and (rows := _recounted(request, sale)):
            # With the sale, whose version shows that no refund has come between.
            request.commit(Commit(replace(sale, version=sale.version + 1), packs=rows))

    if listed.is_counted and _recounted(request, listed):
        request.retrying(once)


def _recounted(request: Request, sale: SaleRow) -> tuple[PackCount, ...]:
    """Return the rows to write so that a sale's packs are counted as it now stands."""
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
