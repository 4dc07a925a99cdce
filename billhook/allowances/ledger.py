"""A user's balance, and how taking from it and giving back to it change their counter."""

from collections import Counter as Tally
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from billhook.allowances.quotas import Quotas
from billhook.allowances.terms import Terms, terms
from billhook.allowances.windows import as_time
from billhook.balances import Balance
from billhook.formats.catalog import MAX_AMOUNT
from billhook.formats.funding import Funding, seconds
from billhook.formats.usage import FOR_GOOD, Counter, Entry, Lease, Threshold
from billhook.models import Access

KEY_LIFETIME = timedelta(days=35)


class Facts(NamedTuple):
    """All that a balance follows from, beside the counter."""

    quotas: Quotas
    access: Access
    funding: Mapping[str, Funding]
    bought: int
    """What the user's packs are worth."""
    now: datetime


class Ledger:
    """One allowance of one user, as their counter has it."""

    def __init__(self, facts: Facts, counter: Counter) -> None:
        self.facts, self.counter, self.now = facts, counter, facts.now
        self.terms: Terms = terms(
            facts.quotas, facts.access, facts.funding, counter, seconds(self.now)
        )
        self.window = self.terms.window.id
        self.is_limit = self.terms.window == FOR_GOOD

    def after(self, counter: Counter) -> "Ledger":
        return Ledger(self.facts, counter)

    @property
    def used(self) -> int:
        return self.counter.used.get(self.window, 0) + self.terms.used_elsewhere

    @property
    def extra(self) -> int:
        return self.facts.bought + self.counter.topped_up - self.counter.extra_used

    @property
    def included_left(self) -> float:
        """Things held are not used up, so for a limit the extra only raises the number."""
        return max(0, self.terms.included + self.is_limit * max(0, self.extra) - self.used)

    @property
    def held(self) -> int:
        """What the open holds keep. One from an earlier window is first covered by that window."""
        earlier, total = Tally[tuple[str, float]](), 0
        for id, amount in self.counter.held.items():
            lease = Lease.from_id(id)
            if lease.ends_at <= seconds(self.now):
                continue
            if lease.window and lease.window.id != self.window:
                earlier[lease.window.id, lease.included] += amount
            else:
                total += amount
        for (window, included), amount in earlier.items():
            total += int(max(0, amount - max(0, included - self.counter.used.get(window, 0))))
        return total

    @property
    def left(self) -> float:
        """What a spend can take. Holds count against the sum, so none makes a spend use a pack."""
        return max(0, self.included_left + (0 if self.is_limit else max(0, self.extra)) - self.held)

    @property
    def remaining(self) -> int | None:
        return whole(self.left)

    def balance(self) -> Balance:
        terms, used, extra = self.terms, self.used, self.extra
        beyond = int(max(0, min(used - terms.included, extra))) if self.is_limit else 0
        return Balance(
            included=whole(terms.included),
            used=used - beyond,
            extra=extra - beyond,
            remaining=self.remaining,
            resets_at=as_time(terms.resets_at) if terms.resets_at else None,
            reason=terms.reason,
            starts_at=None if self.is_limit else as_time(terms.window.start),
            paid=terms.paid,
            pending=terms.pending,
            owed=terms.owed,
            held=self.held,
        )

    def take(self, amount: int) -> Entry:
        """Return the entry that uses an amount: first what is included, and then the extra."""
        included = amount if self.is_limit else int(min(amount, self.included_left))
        counter = replace(
            self.counter,
            taken=self.counter.taken + amount,
            used={self.window: 0} | plus(self.counter.used, self.window, included),
            extra_by_window=plus(self.counter.extra_by_window, self.window, amount - included),
            extra_used=self.counter.extra_used + amount - included,
        )
        slack = min(self.left - amount, self.included_left - included if included else inf)
        return self._announcing(self.tidied(Entry(counter, slack=max(0, slack))))

    def give_back(self, window: str, amount: int, from_extra: int) -> Counter:
        """Return the counter with an amount given back to a window.

        Whatever that window has taken of the extra goes back first, whichever spend took it.
        """
        counter = self.counter
        to_extra = min(amount, counter.extra_by_window.get(window, from_extra), counter.extra_used)
        by_window = counter.extra_by_window
        return replace(
            counter,
            used=plus(counter.used, window, -min(amount - to_extra, counter.used.get(window, 0))),
            extra_by_window=plus(by_window, window, -to_extra)
            if window in by_window
            else by_window,
            extra_used=counter.extra_used - to_extra,
        )

    def expiry(self) -> int:
        """Return when a key that is used now is free again."""
        return seconds(self.now + KEY_LIFETIME)

    def tidied(self, entry: Entry) -> Entry:
        """Let the counter note what is given, and forget ended holds and its oldest windows."""
        counter, closed = entry.counter, [each.id for each in self.terms.closed]
        ended = [id for id in counter.held if Lease.from_id(id).ends_at <= seconds(self.now)]
        counter = replace(
            counter, held=without(counter.held, ended), holds=without(counter.holds, ended)
        )
        given = int(min(self.terms.given, MAX_AMOUNT))
        if given > counter.given.get(self.window, 0):
            counter = replace(counter, given=counter.given | {self.window: given})
            entry = entry._replace(slack=None)
        if not closed:
            return entry._replace(counter=counter)
        by_window = ("used", "extra_by_window", "given", "notified")
        kept = {name: without(getattr(counter, name), closed) for name in by_window}
        return entry._replace(counter=replace(counter, debt=self.terms.carried, **kept), slack=None)

    def _announcing(self, entry: Entry) -> Entry:
        """Add the percentages that an entry reaches. No other write may reach the next unseen."""
        included, counter = self.terms.included, entry.counter
        percents = self.facts.quotas.allowance.notify_at if 0 < included < inf else ()
        ahead = [each for each in percents if each > counter.notified.get(self.window, 0)]
        used = counter.used.get(self.window, 0) + self.terms.used_elsewhere
        room = {percent: -(-int(included) * percent // 100) - used for percent in ahead}
        reached = [percent for percent, left in room.items() if left <= 0]
        if not reached:
            short_of_next = min(room.values(), default=inf) - 1
            return entry.followed_by(Entry(counter, slack=short_of_next))
        counter = replace(counter, notified=counter.notified | {self.window: max(reached)})
        thresholds = (
            Threshold(
                user_id=counter.user_id,
                allowance=counter.allowance,
                window=self.window,
                percent=percent,
                balance=self.after(counter).balance(),
                at=self.now,
                version=counter.version + 1,
                expires_at=self.expiry(),
            )
            for percent in reached
        )
        return Entry(counter, thresholds=tuple(thresholds), slack=None)


def plus(counts: dict[str, int], key: str, amount: int) -> dict[str, int]:
    return counts | {key: counts.get(key, 0) + amount} if amount else counts


def without(counts: dict[str, int], keys: Iterable[str]) -> dict[str, int]:
    dropped = set(keys)
    return {key: count for key, count in counts.items() if key not in dropped}


def whole(amount: float) -> int | None:
    """Return an amount as an app sees it: None if it is unlimited."""
    return None if amount == inf else int(amount)
