"""A balance, and the entries that spend from it, give back to it and top it up."""

from datetime import datetime, timedelta
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from billhook.allowances.terms import Terms
from billhook.allowances.windows import as_time
from billhook.balances import Balance
from billhook.formats.usage import FOR_GOOD, Counter, Entry, Receipt

KEY_LIFETIME = timedelta(days=35)


class Position(NamedTuple):
    """All that a balance follows from."""

    terms: Terms
    bought: int
    """What the user's packs are worth."""
    counter: Counter

    @property
    def used(self) -> int:
        return self.counter.used.get(self.terms.window.id, 0) + self.terms.used_elsewhere

    @property
    def included(self) -> int | None:
        return None if self.terms.included == inf else int(self.terms.included)

    @property
    def credits(self) -> int:
        return self.bought + self.counter.topped_up

    @property
    def is_limit(self) -> bool:
        return self.terms.window == FOR_GOOD

    def after(self, entry: Entry) -> "Position":
        return self._replace(counter=applied(self.counter, entry))


def balance(position: Position) -> Balance:
    terms, included, used = position.terms, position.included, position.used
    extra = position.credits - position.counter.extra_used
    if position.is_limit and included is not None:
        # Things held are not used up, so those past the plan's number take up extra while they are.
        beyond = max(0, min(used - included, extra))
        used, extra = used - beyond, extra - beyond
    return Balance(
        included=included,
        used=used,
        extra=extra,
        remaining=None if included is None else max(0, included - used) + max(0, extra),
        resets_at=as_time(terms.resets_at) if terms.resets_at else None,
        reason=terms.reason,
        starts_at=None if position.is_limit else as_time(terms.window.start),
        paid=terms.paid,
        pending=terms.pending,
        owed=terms.owed,
    )


def spend(position: Position, receipt: Receipt) -> Entry | None:
    """Return the entry that charges a receipt's amount, or None if not that much is left."""
    before, terms, amount = balance(position), position.terms, receipt.amount
    if before.remaining is not None and before.remaining < amount:
        return None
    from_extra, used_limit = 0, None
    if before.included is not None and position.is_limit:
        used_limit = before.included + max(0, position.credits - position.counter.extra_used)
    elif before.included is not None:
        from_extra = max(0, amount - max(0, before.included - before.used))
        used_limit = before.included - terms.used_elsewhere
    receipt = replace(
        receipt,
        window=terms.window.id,
        from_extra=from_extra,
        remaining=None if before.remaining is None else before.remaining - amount,
        expires_at=None if position.is_limit else _expiry(receipt.at),
    )
    return Entry(
        receipt,
        window=terms.window.id,
        used=amount - from_extra,
        extra_used=from_extra,
        used_limit=used_limit,
        extra_limit=position.credits,
        closed=tuple(each.id for each in terms.closed),
        debt=terms.carried,
    )


def give_back(counter: Counter, receipt: Receipt, amount: int, now: datetime) -> Entry:
    """Return the entry that undoes `amount` of a spend, beginning with what was spent last."""
    to_extra = min(amount, receipt.from_extra)
    is_kept = receipt.expires_at is None and amount < receipt.amount
    return Entry(
        replace(receipt, given_back=amount, expires_at=None if is_kept else _expiry(now)),
        window=receipt.window,
        used=-min(amount - to_extra, counter.used.get(receipt.window or "", 0)),
        extra_used=-min(to_extra, counter.extra_used),
    )


def top_up(receipt: Receipt) -> Entry:
    return Entry(receipt, topped_up=receipt.amount)


def applied(counter: Counter, entry: Entry) -> Counter:
    """Return the counter as an entry leaves it."""
    used = {id: amount for id, amount in counter.used.items() if id not in entry.closed}
    if entry.window and entry.used:
        used[entry.window] = used.get(entry.window, 0) + entry.used
    return replace(
        counter,
        used=used,
        extra_used=counter.extra_used + entry.extra_used,
        topped_up=counter.topped_up + entry.topped_up,
        debt=entry.debt if entry.closed else counter.debt,
    )


def _expiry(now: datetime) -> int:
    return int((now + KEY_LIFETIME).timestamp())
