"""The list of pending orders whose payment may be captured or released without an event.

An order is on it by the index keys of its `PaymentRow`, so the list costs no row of its own.
"""

from billhook.formats.rows import PaymentRow
from billhook.formats.schema import BY_LIST, Key
from billhook.store.table import Table

PARTITION = "pending_payments"


def list_keys(payment: PaymentRow) -> dict[str, str]:
    """Return the attributes that put a payment on the list."""
    return {BY_LIST.partition_key: PARTITION, BY_LIST.sort_key: payment.id}


class PendingPayments:
    def __init__(self, state: Table) -> None:
        self._state = state

    def page(self, *, after: str | None, size: int) -> list[tuple[str | None, PaymentRow]]:
        """Return the next payments by falling id, each with its connected account."""
        pks = next(self._state.pages(BY_LIST, PARTITION, high=after or "~", size=size + 1), [])
        accounts = {key.id: key.account for key in map(Key.from_pk, pks)}
        rows = self._state.get_many(pks, PaymentRow)
        return [(accounts[row.id], row) for row in rows if row.id != after]

    def add(self, account: str | None, payment: PaymentRow) -> None:
        self._state.put(Key("payment", account, payment.id), payment, list_keys(payment))

    def remove(self, account: str | None, payment: PaymentRow) -> None:
        self._state.put(Key("payment", account, payment.id), payment)
