"""What each call decides, given the ledger and its key's receipt. Holds are in `holds`."""

from collections.abc import Collection
from typing import Generic, NamedTuple, TypeVar

from msgspec.structs import replace

from billhook.allowances.ledger import Ledger, whole
from billhook.balances import Balance, Spend
from billhook.errors import InvalidUse
from billhook.formats.catalog import Unlimited
from billhook.formats.funding import seconds
from billhook.formats.usage import Entry, Receipt, ReceiptKind

T = TypeVar("T", covariant=True)

MOST_CALLERS = 8
ANYBODY = "*"
"""Stands for further callers, so that the charge is never undone."""


class Caller(NamedTuple):
    id: str
    """By this a call knows its own write, when the reply to it was lost."""
    key: str


class Decision(NamedTuple, Generic[T]):
    answer: T
    entry: Entry | None = None
    is_doubtful: bool = False
    """Rows are read one by one, so it may have met half of another write with its key."""


def spend(
    caller: Caller, amount: int, failed: Collection[str], ledger: Ledger, receipt: Receipt | None
) -> Decision[Spend]:
    """Charge an amount, or join the charge that its key has. `failed` calls do not rely on it."""
    if receipt and receipt.held_until > seconds(ledger.now):
        raise InvalidUse("This key has an open hold. Call `settle` with it, or use another key.")
    if receipt and not receipt.lease and not (receipt.is_void and receipt.id != caller.id):
        check_same_amount(receipt.amount, amount)
        answer = Spend(allowed=True, remaining=receipt.remaining, repeated=receipt.id != caller.id)
        callers = [each for each in _callers(receipt) if each not in failed]
        if not {caller.id, ANYBODY}.isdisjoint(callers):
            return Decision(answer)
        callers.append(caller.id if len(callers) < MOST_CALLERS else ANYBODY)
        return Decision(answer, Entry(ledger.counter, (replace(receipt, callers=tuple(callers)),)))
    if ledger.left < amount:
        return Decision(Spend(allowed=False, remaining=ledger.remaining), is_doubtful=True)
    entry, remaining = ledger.take(amount), whole(ledger.left - amount)
    receipt = replace(
        new_receipt(caller, "spend", amount, ledger),
        from_extra=entry.counter.extra_used - ledger.counter.extra_used,
        remaining=remaining,
        expires_at=None if ledger.is_limit else ledger.expiry(),
    )
    return Decision(Spend(allowed=True, remaining=remaining), entry._replace(receipts=(receipt,)))


def withdraw(caller: Caller, ledger: Ledger, receipt: Receipt | None) -> Decision[Balance]:
    """Give a charge back for a call whose work was not done, unless another call relies on it."""
    if not receipt or receipt.is_void or caller.id not in _callers(receipt):
        return Decision(ledger.balance())
    if others := tuple(each for each in _callers(receipt) if each != caller.id):
        return Decision(
            ledger.balance(), Entry(ledger.counter, (replace(receipt, callers=others),))
        )
    return give_back(None, ledger, receipt)


def give_back(amount: int | None, ledger: Ledger, receipt: Receipt | None) -> Decision[Balance]:
    """Undo an amount of a charge, or all the rest of it. Each amount counts once."""
    if not (receipt and ledger.counter.id):
        return Decision(ledger.balance(), is_doubtful=receipt is not None)
    if receipt.is_void or amount in (receipt.parts or [receipt.given_back]):
        return Decision(ledger.balance())
    if amount and amount > receipt.amount:
        raise InvalidUse(f"Cannot give back {amount}: this key spent {receipt.amount}.")
    part = min(amount or receipt.amount, receipt.amount - receipt.given_back)
    from_extra = max(0, receipt.from_extra - receipt.given_back)
    counter = ledger.give_back(receipt.window or "", part, from_extra)
    after = replace(
        receipt, given_back=receipt.given_back + part, parts=(*receipt.parts, amount or part)
    )
    is_kept = receipt.expires_at is None and not after.is_void
    after = replace(after, expires_at=None if is_kept else ledger.expiry())
    return Decision(ledger.after(counter).balance(), Entry(counter, (after,), slack=None))


def top_up(
    caller: Caller, amount: int, ledger: Ledger, receipt: Receipt | None
) -> Decision[Balance]:
    if receipt:
        check_same_amount(receipt.amount, amount)
        return Decision(ledger.balance(), is_doubtful=True)
    counter = replace(ledger.counter, topped_up=ledger.counter.topped_up + amount)
    receipt = replace(new_receipt(caller, "top_up", amount, ledger), window=None)
    return Decision(ledger.after(counter).balance(), Entry(counter, (receipt,)))


def set_limit(limit: int | Unlimited | None, ledger: Ledger, _: object) -> Decision[Balance]:
    counter = replace(ledger.counter, limit=limit)
    entry = None if counter == ledger.counter else Entry(counter, slack=None)
    return Decision(ledger.after(counter).balance(), entry)


def new_receipt(caller: Caller, kind: ReceiptKind, amount: int, ledger: Ledger) -> Receipt:
    return Receipt(
        kind=kind,
        allowance=ledger.counter.allowance,
        key=caller.key,
        id=caller.id,
        at=ledger.now,
        amount=amount,
        window=ledger.window,
    )


def check_same_amount(earlier: int, amount: int) -> None:
    if earlier != amount:
        raise InvalidUse(
            f"This key was used with the amount {earlier}, not {amount}. "
            "Give each request a key of its own."
        )


def _callers(receipt: Receipt) -> tuple[str, ...]:
    return (receipt.id,) if receipt.callers is None else receipt.callers
