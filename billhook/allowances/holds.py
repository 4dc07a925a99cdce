"""Holds: an amount that is kept for work whose cost is known only afterwards.

A hold ends by the clock alone. Nothing has to be written for its amount to be free again.
"""

from math import inf

from msgspec.structs import replace

from billhook.allowances import spends
from billhook.allowances.ledger import Ledger, plus, whole, without
from billhook.allowances.spends import Caller, Decision
from billhook.balances import Balance, Settlement
from billhook.errors import AllowanceExceeded, InvalidUse, TooManyHolds
from billhook.formats.funding import seconds
from billhook.formats.usage import Counter, Entry, Lease, Receipt

MOST_HOLDS = 5000
"""For one user and allowance. Their counter stays within DynamoDB's limit on a row."""


def reserve(
    caller: Caller, amount: int, ttl: float, ledger: Ledger, receipt: Receipt | None
) -> Decision[Receipt | AllowanceExceeded]:
    """Hold an amount, unless its key has a hold already. The answer is the hold's receipt."""
    has_ended = receipt and receipt.lease and receipt.held_until <= seconds(ledger.now)
    if receipt and (receipt.id == caller.id or not (has_ended or receipt.is_void)):
        if receipt.reserved is None:
            raise InvalidUse("This key was used for a spend. Give each request a key of its own.")
        spends.check_same_amount(receipt.reserved, amount)
        return Decision(receipt)
    if ledger.left < amount:
        refusal = AllowanceExceeded(ledger.counter.allowance, amount, int(ledger.left))
        return Decision(refusal, is_doubtful=True)
    lease, terms = Lease(int(ledger.now.timestamp() + ttl)), ledger.terms
    included = terms.included - terms.used_elsewhere
    if lease.ends_at > terms.window.end:
        lease = lease._replace(window=terms.window, included=included)
    counter = (entry := ledger.tidied(Entry(ledger.counter, slack=ledger.left - amount))).counter
    places = MOST_HOLDS - sum(counter.holds.values()) - 1
    if places < 0:
        raise TooManyHolds(counter.allowance, MOST_HOLDS)
    counter = replace(
        counter,
        taken=counter.taken + amount,
        held=plus(counter.held, lease.id, amount),
        holds=plus(counter.holds, lease.id, 1),
    )
    receipt = replace(
        spends.new_receipt(caller, "spend", amount, ledger),
        lease=lease.id,
        included=whole(included),
        reserved=amount,
        remaining=whole(ledger.left - amount),
        expires_at=ledger.expiry(),
    )
    return Decision(receipt, entry.followed_by(Entry(counter, (receipt,))))


def settle(
    caller: Caller, amount: int, ledger: Ledger, receipt: Receipt | None
) -> Decision[Settlement | None]:
    """End a hold, and charge what was used. The answer is None if the key never had a hold."""
    if not (receipt and receipt.reserved and ledger.counter.id):
        return Decision(None, is_doubtful=True)
    # Work can go on after another call with its key has given the hold up.
    if receipt.settled is not None and (receipt.settled or not amount):
        return Decision(_settlement(receipt, caller))
    is_running = receipt.held_until > seconds(ledger.now)
    is_open = is_running and receipt.lease in ledger.counter.held
    covered = min(amount, receipt.amount) if is_open else 0
    counter = _released(ledger.counter, receipt) if is_open else ledger.counter
    # What its own window had for it is used first, even if that window has closed or shrunk.
    window, room = receipt.window or "", inf if receipt.included is None else receipt.included
    room = max(0, room - counter.used.get(window, 0))
    present = ledger.after(counter)
    is_apart = window != present.window or room > present.included_left
    early = int(min(covered, room)) if is_apart else 0
    counter = replace(counter, used=plus(counter.used, window, early), taken=counter.taken + early)
    present = ledger.after(counter) if early else present
    rest = int(max(covered - early, min(amount - early, present.left)))
    entry = present.take(rest)
    if early:
        entry = entry.followed_by(Entry(entry.counter, slack=room - early))
    receipt = replace(
        receipt,
        id=caller.id,
        amount=early + rest,
        window=window if early >= rest else present.window,
        from_extra=entry.counter.extra_used - counter.extra_used,
        remaining=whole(max(0, present.left - rest)),
        given_back=0,
        lease=None,
        included=None,
        settled=amount,
        expires_at=None if ledger.is_limit and early + rest else ledger.expiry(),
    )
    entry = entry._replace(receipts=(receipt,))
    return Decision(_settlement(receipt, caller), entry, is_doubtful=is_running and not is_open)


def give_back(
    caller: Caller, amount: int | None, ledger: Ledger, receipt: Receipt | None
) -> Decision[Balance]:
    """Give back what a key has: an open hold wholly, and a charge as `spends.give_back` does."""
    if not (receipt and receipt.lease):
        return spends.give_back(amount, ledger, receipt)
    if amount not in (None, receipt.amount):
        raise InvalidUse("This key has an open hold. Call `settle` with the amount that was used.")
    _, entry, is_doubtful = settle(caller, 0, ledger, receipt)
    return Decision(
        ledger.after(entry.counter if entry else ledger.counter).balance(), entry, is_doubtful
    )


def withdraw(caller: Caller, ledger: Ledger, receipt: Receipt | None) -> Decision[object]:
    """Give up the hold that this call made, for work that never began."""
    is_own = receipt and receipt.lease and receipt.id == caller.id
    return settle(caller, 0, ledger, receipt) if is_own else Decision(None)


def _released(counter: Counter, receipt: Receipt) -> Counter:
    lease = receipt.lease or ""
    held, holds = plus(counter.held, lease, -receipt.amount), plus(counter.holds, lease, -1)
    emptied = [lease] if holds[lease] <= 0 else []
    return replace(counter, held=without(held, emptied), holds=without(holds, emptied))


def _settlement(receipt: Receipt, caller: Caller) -> Settlement:
    return Settlement(
        charged=receipt.amount,
        uncharged=(receipt.settled or 0) - receipt.amount,
        remaining=receipt.remaining,
        repeated=receipt.id != caller.id,
    )
