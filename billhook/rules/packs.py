"""What a sale's packs are worth, and each user's total.

Both have rows of their own, because a pack's credits are fixed when it is first counted and cannot
be read from Stripe again.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from fractions import Fraction

from msgspec.structs import replace

from billhook.formats.rows import CreditsRow, ErasureRow, PackRow, SaleRow
from billhook.formats.schema import digest
from billhook.rules import access, erasures
from billhook.rules.context import Policy

Known = Mapping[str, PackRow]
Erased = Mapping[str, ErasureRow]
"""The erasures, by the digest of the user's id."""


def ids_to_read(sale: SaleRow, policy: Policy) -> list[str]:
    """Return the ids of the pack rows that a sale can change."""
    may_have_packs = sale.line_items and (sale.is_counted or policy.catalog.packs)
    return access.ids_of(sale) if may_have_packs and sale.status == "paid" else []


def counted(sale: SaleRow, known: Known, erased: Erased, policy: Policy) -> list[PackRow]:
    """Return the pack rows that a paid sale changes. An order takes its invoice's place."""
    own, *others = (known.get(id, PackRow(id=id)) for id in ids_to_read(sale, policy))
    credits = _credits(sale, policy) if sale.is_counted else {}
    for earlier in (*others, own):
        credits |= earlier.credits
    if not credits or own.order_id:
        return []
    share = _share_kept(sale)
    whole = sum(map(Counter, credits.values()), Counter[str]())
    worth = {name: kept for name, each in whole.items() if (kept := int(each * share))}
    row = PackRow(id=own.id, version=own.version, credits=credits)
    erasure = erased.get(digest(sale.user_id or ""))
    if sale.user_id and worth and sale.bought_at >= erasures.since(erasure):
        erased_at = erasure.erased_at if erasure else None
        row = replace(row, holder=digest(sale.user_id), erased_at=erased_at, worth=worth)
    rows = [row, *(PackRow(id=each.id, version=each.version, order_id=own.id) for each in others)]
    return [replace(each, version=each.version + 1) for each in rows if each != known.get(each.id)]


def totals(
    changed: Iterable[PackRow], known: Known, stored: Mapping[str, CreditsRow], erased: Erased
) -> list[CreditsRow]:
    """Return the totals to write, with the `changed` packs in place of the `known` ones."""
    moves = [(each, 1) for each in changed]
    moves += [(known[each.id], -1) for each, _ in moves if each.id in known]
    rows: dict[str, CreditsRow] = {}
    for pack, sign in moves:
        erasure = erased.get(pack.holder or "")
        erased_at = erasure.erased_at if erasure else None
        if pack.holder and pack.erased_at == erased_at:
            before = stored.get(pack.holder, CreditsRow(id=pack.holder))
            packs = before.packs if before.erased_at == erased_at else {}
            new = replace(before, version=before.version + 1, erased_at=erased_at, packs=packs)
            row = rows.get(pack.holder, new)
            moved = {name: row.packs.get(name, 0) + sign * n for name, n in pack.worth.items()}
            rows[pack.holder] = replace(row, packs=row.packs | moved)
    return list(rows.values())


def _credits(sale: SaleRow, policy: Policy) -> dict[str, dict[str, int]]:
    """Return what the catalog gives for a sale's lines, by price and allowance."""
    paid_at, credits = sale.paid_at or sale.bought_at, dict[str, dict[str, int]]()
    for allowance, packs in policy.catalog.packs.items():
        for line in sale.line_items if paid_at >= (packs.since or policy.announce_from) else ():
            names = (line.price_id, line.lookup_key, line.product_id)
            each = next((packs.credits[name] for name in names if name in packs.credits), None)
            if each and line.price_id:
                given = credits.setdefault(line.price_id, {})
                quantity = 1 if line.quantity is None else line.quantity
                given[allowance] = given.get(allowance, 0) + each * quantity
    return credits


def _share_kept(sale: SaleRow) -> Fraction:
    return 1 - access.share_returned(sale) if access.is_kept(sale) else Fraction(0)
