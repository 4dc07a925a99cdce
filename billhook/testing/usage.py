"""The Usage table in memory."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from billhook.formats.rows import CreditsRow, UserRow
from billhook.formats.schema import Key
from billhook.formats.usage import Counter, Entry, Receipt
from billhook.store.usage import ReceiptId, Snapshot


class InMemoryUsage:
    def __init__(self, state: Callable[[Key], tuple[UserRow | None, CreditsRow | None]]) -> None:
        self._state = state
        self._counters: dict[tuple[Key, str], Counter] = {}
        self._receipts: dict[tuple[Key, str], dict[ReceiptId, Receipt]] = defaultdict(dict)
        self._lock = threading.RLock()

    def read(self, user: Key, allowance: str, receipts: Iterable[ReceiptId]) -> Snapshot:
        new = Counter(user_id=user.id, allowance=allowance)
        with self._lock:
            own = self._receipts[user, allowance]
            found = {id: own[id] for id in receipts if id in own}
            return Snapshot(*self._state(user), self._counters.get((user, allowance), new), found)

    def write(self, user: Key, read: Snapshot, entry: Entry) -> None:
        """One `Billing` writes a counter in turns, so no other write can have come between."""
        counter = replace(entry.counter, id="stored")
        with self._lock:
            self._counters[user, counter.allowance] = counter
            self._receipts[user, counter.allowance] |= {(e.kind, e.key): e for e in entry.receipts}
