"""The sequence behind every call about an allowance: read, decide, write, and again if need be."""

import random
import uuid
from collections.abc import Callable
from datetime import datetime
from typing import Protocol, TypeVar

from botocore.exceptions import BotoCoreError, ClientError
from msgspec.structs import replace

from billhook.allowances import ledger
from billhook.allowances.ledger import Position
from billhook.allowances.quotas import Quotas
from billhook.allowances.terms import terms
from billhook.balances import Balance, Spend
from billhook.errors import (
    AllowanceUnavailable,
    Contention,
    IndexNotReady,
    InvalidUse,
    StoreThrottled,
)
from billhook.formats.catalog import MAX_AMOUNT, Catalog
from billhook.formats.funding import seconds
from billhook.formats.schema import Key
from billhook.formats.usage import Counter, Entry, Receipt, ReceiptKind
from billhook.models import NO_ACCESS
from billhook.store.usage import Snapshot
from billhook.system.clock import Clock

MAX_KEY_LENGTH = 500
TRIES = 30
FIRST_PAUSE_SECONDS = 0.02
LONGEST_PAUSE_SECONDS = 1.0
"""Pauses are random up to a bound that doubles, so a call gives up after about 12 seconds."""

ADVICE = {
    "AccessDeniedException": " Give the app's role `hooks.grant_spend`.",
    "ResourceNotFoundException": " Deploy the stack with its `catalog`, and check BILLHOOK_TABLE.",
}

T = TypeVar("T")


class UsageStore(Protocol):
    def read(self, user: Key, allowance: str, kind: ReceiptKind, key: str | None) -> Snapshot: ...

    def write(self, user: Key, read: Snapshot, entry: Entry, after: Counter) -> None: ...


class Call:
    """One call about one allowance of one user."""

    def __init__(
        self,
        store: UsageStore,
        catalog: Catalog,
        clock: Clock,
        user: Key,
        allowance: str,
    ) -> None:
        self._store, self._catalog, self._clock = store, catalog, clock
        self._user = user
        self.allowance = _checked_allowance(allowance, catalog)
        self._id = uuid.uuid4().hex
        """By this a call knows its own receipt, when the reply to its write was lost."""

    def balance(self) -> Balance:
        return self._retrying(lambda: ledger.balance(self._position(self._read())))

    def spend(self, amount: int, key: object) -> Spend:
        amount, text = _checked_amount(amount), _checked_key(key)

        def once(*, is_second_look: bool = False) -> Spend:
            read = self._read("spend", text)
            if read.receipt and not (read.receipt.is_void and read.receipt.id != self._id):
                return self._answer(_with_same_amount(read.receipt, amount))
            position = self._position(read)
            entry = ledger.spend(position, self._receipt(read, "spend", text, amount))
            if entry is None and is_second_look:
                return Spend(allowed=False, remaining=ledger.balance(position).remaining)
            if entry is None:
                # The rows are no snapshot: this key's own charge can show before its receipt does.
                return once(is_second_look=True)
            if entry.extra_used and not read.counter.id:
                # Only a stored counter notices an erasure, which takes the packs with it.
                self._write(read, Entry(None))
                return once()
            self._write(read, entry)
            assert entry.receipt
            return self._answer(entry.receipt)

        return self._retrying(once)

    def give_back(self, amount: int | None, key: object, *, only_own: bool = False) -> Balance:
        """With `only_own`, leave a charge that this call's own `spend` did not make."""
        wanted, text = None if amount is None else _checked_amount(amount), _checked_key(key)
        # Found in a read of its own, so that the counter that is read next is sure to hold it.
        found = None if only_own else self._retrying(lambda: self._read("spend", text).receipt)
        charge_id = found.id if found else self._id

        def once() -> Balance:
            read = self._read("spend", text)
            position, receipt = self._position(read), read.receipt
            if not (receipt and receipt.id == charge_id and read.counter.id) or receipt.given_back:
                return ledger.balance(position)
            if wanted and wanted > receipt.amount:
                raise InvalidUse(f"Cannot give back {wanted}: this key spent {receipt.amount}.")
            now = self._now(read)
            entry = ledger.give_back(read.counter, receipt, wanted or receipt.amount, now)
            self._write(read, entry)
            return ledger.balance(position.after(entry))

        return self._retrying(once)

    def top_up(self, amount: int, key: object) -> Balance:
        amount, text = _checked_amount(amount), _checked_key(key)

        def once() -> Balance:
            read = self._read("top_up", text)
            if read.receipt:
                _with_same_amount(read.receipt, amount)
                return ledger.balance(self._position(self._read()))
            position = self._position(read)
            entry = ledger.top_up(self._receipt(read, "top_up", text, amount))
            self._write(read, entry)
            return ledger.balance(position.after(entry))

        return self._retrying(once)

    def _read(self, kind: ReceiptKind = "spend", key: str | None = None) -> Snapshot:
        return self._store.read(self._user, self.allowance, kind, key)

    def _write(self, read: Snapshot, entry: Entry) -> None:
        after = replace(ledger.applied(read.counter, entry), id=read.counter.id or self._id)
        self._store.write(self._user, read, entry, after)

    def _position(self, read: Snapshot) -> Position:
        access = read.user.access() if read.user else NO_ACCESS
        allowance = self._catalog.allowances[self.allowance]
        quotas, funding = (
            Quotas(allowance, self._catalog.to_plans()),
            read.user.funding if read.user else {},
        )
        return Position(
            terms(quotas, access, funding, read.counter, seconds(self._now(read))),
            read.credits.packs.get(self.allowance, 0) if read.credits else 0,
            read.counter,
        )

    def _now(self, read: Snapshot) -> datetime:
        return read.now or self._clock.now()

    def _receipt(self, read: Snapshot, kind: ReceiptKind, key: str, amount: int) -> Receipt:
        at = self._now(read)
        return Receipt(
            kind=kind, allowance=self.allowance, key=key, id=self._id, at=at, amount=amount
        )

    def _answer(self, receipt: Receipt) -> Spend:
        return Spend(allowed=True, remaining=receipt.remaining, repeated=receipt.id != self._id)

    def _retrying(self, once: Callable[[], T]) -> T:
        for tried in range(TRIES):
            try:
                return once()
            except Contention as error:
                trouble = str(error)
            except ClientError as error:
                code = error.response.get("Error", {}).get("Code", "an error")
                raise AllowanceUnavailable(
                    f"DynamoDB gave {code}.{ADVICE.get(code, '')}"
                ) from error
            except (BotoCoreError, IndexNotReady, StoreThrottled) as error:
                raise AllowanceUnavailable(f"DynamoDB did not answer: {error}") from error
            longest = min(FIRST_PAUSE_SECONDS * 2**tried, LONGEST_PAUSE_SECONDS)
            self._clock.sleep(random.uniform(0, longest))
        raise AllowanceUnavailable(f"This user has too many calls at once. {trouble}")


def _with_same_amount(receipt: Receipt, amount: int) -> Receipt:
    if receipt.amount != amount:
        raise InvalidUse(
            f"This key was used with the amount {receipt.amount}, not {amount}. "
            "Give each request a key of its own."
        )
    return receipt


def _checked_allowance(name: str, catalog: Catalog) -> str:
    if not catalog.allowances:
        raise InvalidUse("There are no allowances. Pass `catalog`, or set BILLHOOK_CATALOG.")
    if not (isinstance(name, str) and name.strip() in catalog.allowances):
        known = ", ".join(map(repr, catalog.allowances))
        raise InvalidUse(f"The catalog has no allowance {name!r:.80}. It has {known}.")
    return name.strip()


def _checked_amount(amount: int) -> int:
    if not isinstance(amount, int) or isinstance(amount, bool):
        raise InvalidUse(f"The amount must be a whole number, as an int, not {amount!r:.80}.")
    if not 0 < amount <= MAX_AMOUNT:
        raise InvalidUse("The amount must be a whole number from 1 to 10^15.")
    return amount


def _checked_key(key: object) -> str:
    # Any other object's text may differ from one process to the next, or be the same for all.
    is_id = isinstance(key, str | int | uuid.UUID) and not isinstance(key, bool)
    text = str(key).strip() if is_id else ""
    if not 0 < len(text) <= MAX_KEY_LENGTH or text.encode(errors="ignore").decode() != text:
        raise InvalidUse(
            f"The key must be a text of 1 to {MAX_KEY_LENGTH} characters, an int or a UUID, "
            "such as the id of the request or of the thing."
        )
    return text
