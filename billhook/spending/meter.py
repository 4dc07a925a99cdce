"""The sequence behind every call about an allowance: read, decide, write, and again if need be."""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

from botocore.exceptions import BotoCoreError, ClientError

from billhook.allowances.ledger import Facts, Ledger
from billhook.allowances.quotas import Quotas
from billhook.allowances.spends import Decision
from billhook.balances import Balance
from billhook.errors import (
    AllowanceUnavailable,
    BillhookError,
    Contention,
    IndexNotReady,
    StoreThrottled,
)
from billhook.formats.catalog import Catalog
from billhook.formats.schema import Key
from billhook.formats.usage import Entry, Receipt
from billhook.models import NO_ACCESS
from billhook.store.usage import ReceiptId, Snapshot
from billhook.system.clock import Clock

PATIENCE_SECONDS = 12
FIRST_PAUSE_SECONDS = 0.02
LONGEST_PAUSE_SECONDS = 1.0
"""Pauses are random up to a bound that doubles."""
LONGEST_SHARED_PAUSE_SECONDS = 0.1
"""While others wait behind a call, or another server would keep the counter to itself."""
MOST_ROWS = 100
"""In one of DynamoDB's reads or transactions."""

ADVICE = {
    "AccessDeniedException": " Give the app's role `hooks.grant_spend`.",
    "ResourceNotFoundException": " Deploy the stack with its `catalog`, and check BILLHOOK_TABLE.",
}

T = TypeVar("T")


class UsageStore(Protocol):
    def read(self, user: Key, allowance: str, receipts: Iterable[ReceiptId]) -> Snapshot: ...

    def write(self, user: Key, read: Snapshot, entry: Entry) -> None: ...


class Request(NamedTuple):
    decide: Callable[[Ledger, Receipt | None], Decision[Any]]
    receipt: ReceiptId | None = None


class Unanswered(AllowanceUnavailable):
    """A write got no answer, so it may have been made."""


@dataclass(frozen=True)
class Meter:
    """Reads and writes one allowance of one user."""

    store: UsageStore
    catalog: Catalog
    clock: Clock
    user: Key
    allowance: str

    @property
    def most_at_once(self) -> int:
        """How many requests fit in one read and one transaction, beside the other rows."""
        return max(1, MOST_ROWS - 3 - len(self.catalog.allowances[self.allowance].notify_at))

    def balance(self) -> Balance:
        return self._retrying(lambda: self.ledger(self._read(())).balance())

    def carry_out(self, requests: Sequence[Request], is_shared: Callable[[], bool]) -> list[object]:
        """Decide requests in turn, and write them together. Return each one's answer or error."""
        return self._retrying(lambda: self._attempt(requests), is_shared)

    def _attempt(
        self, requests: Sequence[Request], *, is_second_look: bool = False
    ) -> list[object]:
        read = self._read(requests)
        decisions, entry = _decided(requests, self.ledger(read), read)
        if not is_second_look and any(each.is_doubtful for each in decisions):
            return self._attempt(requests, is_second_look=True)
        if entry and read.credits and not read.counter.id:
            # Only a stored counter notices an erasure, which takes the packs with it.
            self._write(read, Entry(read.counter))
            return self._attempt(requests)
        if entry:
            self._write(read, entry)
        return [each.answer for each in decisions]

    def _read(self, requests: Iterable[Request]) -> Snapshot:
        receipts = dict.fromkeys(each.receipt for each in requests if each.receipt)
        return self.store.read(self.user, self.allowance, receipts)

    def _write(self, read: Snapshot, entry: Entry) -> None:
        try:
            self.store.write(self.user, read, entry)
        except (BotoCoreError, ClientError) as error:
            raise Unanswered(_explained(error)) from error

    def ledger(self, read: Snapshot) -> Ledger:
        facts = Facts(
            Quotas(self.catalog.allowances[self.allowance], self.catalog.to_plans()),
            read.user.access() if read.user else NO_ACCESS,
            read.user.funding if read.user else {},
            read.credits.packs.get(self.allowance, 0) if read.credits else 0,
            read.now or self.clock.now(),
        )
        return Ledger(facts, read.counter)

    def _retrying(self, once: Callable[[], T], is_shared: Callable[[], bool] = lambda: False) -> T:
        bound, paused = FIRST_PAUSE_SECONDS, 0.0
        while True:
            try:
                return once()
            except Contention as error:
                if paused >= PATIENCE_SECONDS:
                    message = f"This user has too many calls at once. {error}"
                    raise AllowanceUnavailable(message) from None
            except (BotoCoreError, ClientError, IndexNotReady, StoreThrottled) as error:
                raise AllowanceUnavailable(_explained(error)) from error
            longest = LONGEST_SHARED_PAUSE_SECONDS if is_shared() else LONGEST_PAUSE_SECONDS
            pause = random.uniform(0, min(bound, longest))
            self.clock.sleep(pause)
            bound, paused = min(2 * bound, LONGEST_PAUSE_SECONDS), paused + pause


def _decided(
    requests: Iterable[Request], ledger: Ledger, read: Snapshot
) -> tuple[list[Decision[object]], Entry | None]:
    """Decide each request on what those before it have left. One's error spares the others."""
    decisions, receipts, whole = list[Decision[object]](), dict(read.receipts), None
    for decide, receipt_id in requests:
        ledger = ledger.after(whole.counter) if whole else ledger
        try:
            decisions.append(decide(ledger, receipts.get(receipt_id) if receipt_id else None))
        except BillhookError as error:
            decisions.append(Decision(error))
        if entry := decisions[-1].entry:
            whole = whole.followed_by(entry) if whole else entry
            receipts |= {(each.kind, each.key): each for each in entry.receipts}
    return decisions, whole


def _explained(error: Exception) -> str:
    if not isinstance(error, ClientError):
        return f"DynamoDB did not answer: {error}"
    code = error.response.get("Error", {}).get("Code", "an error")
    return f"DynamoDB gave {code}.{ADVICE.get(code, '')}"
