"""The notes by which consumers share the reading of renewals. They live in the Log for a day."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from msgspec import Struct

from billhook.formats.schema import TTL_ATTRIBUTE, Key
from billhook.store.attributes import to_item
from billhook.store.table import Table, address, unchanged_since

KEPT_FOR = timedelta(days=1)


class InvoiceWindow(Struct, frozen=True, kw_only=True):
    """A few seconds in which invoices were created, and the latest pass over their pages."""

    start: int
    version: int
    began_at: datetime
    readers: int
    """How many consumers are at work on one of its pages."""
    busy_until: datetime
    """After this, a reader that is still counted has crashed."""
    has_more: bool = False
    """A page is left that nobody has taken. It begins after `last_id`."""
    last_id: str | None = None

    def readers_at(self, now: datetime) -> int:
        return max(self.readers, 0) if now < self.busy_until else 0


class _RenewalPayment(Struct):
    """A row that says nothing but that it exists."""


class Renewals:
    def __init__(self, log: Table) -> None:
        self._log = log

    def windows(self, account: str | None, starts: Iterable[int]) -> dict[int, InvoiceWindow]:
        pks = (_window_key(account, start).pk for start in starts)
        return {each.start: each for each in self._log.get_many(pks, InvoiceWindow)}

    def take_window(self, account: str | None, window: InvoiceWindow) -> bool:
        """Store a window's next version. Return false if another consumer was first."""
        log, key = self._log, _window_key(account, window.start)
        item = log.put_request(key, window, _expiry(window.began_at))["Item"]
        condition = unchanged_since(window.version - 1)
        try:
            log.client.put_item(TableName=log.name, Item=item, **condition)
        except log.client.exceptions.ConditionalCheckFailedException:
            return False
        return True

    def offer_page(self, account: str | None, window: InvoiceWindow, after: str | None) -> None:
        """Leave the page that begins after this id to whichever consumer comes next."""
        change = "SET has_more = :yes, last_id = :after ADD version :one"
        self._update(account, window, change, {":yes": True, ":after": after})

    def leave_window(self, account: str | None, window: InvoiceWindow) -> None:
        self._update(account, window, "ADD readers :less, version :one", {":less": -1})

    def note_payment(self, account: str | None, intent_id: str, now: datetime) -> None:
        """Record that Stripe made this PaymentIntent to collect a renewal."""
        self._log.put(_payment_key(account, intent_id), _RenewalPayment(), _expiry(now))

    def has_payment(self, account: str | None, intent_id: str) -> bool:
        return self._log.get(_payment_key(account, intent_id), _RenewalPayment) is not None

    def _update(
        self, account: str | None, window: InvoiceWindow, change: str, values: dict[str, object]
    ) -> None:
        self._log.client.update_item(
            TableName=self._log.name,
            Key=address(_window_key(account, window.start).pk),
            UpdateExpression=change,
            ConditionExpression="attribute_exists(pk)",
            ExpressionAttributeValues=to_item({**values, ":one": 1}),
        )


def _window_key(account: str | None, start: int) -> Key:
    return Key("cursor", account, f"renewals:{start}")


def _payment_key(account: str | None, intent_id: str) -> Key:
    return Key("cursor", account, f"renewal_payment:{intent_id}")


def _expiry(since: datetime) -> dict[str, int]:
    return {TTL_ATTRIBUTE: int((since + KEPT_FOR).timestamp())}
