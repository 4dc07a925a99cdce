"""Gathering what the tables hold about one id: its state, its sales, its events and changes."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import NamedTuple, TypeVar

from billhook.balances import Balance
from billhook.changes import AccessChange, kind_of
from billhook.cli.explain.reasons import access_reason, sale_reason, subscription_reason
from billhook.cli.log_rows import change_fields
from billhook.cli.output import newest
from billhook.cli.use import Use
from billhook.errors import IndexNotReady
from billhook.formats.rows import (
    ROW_KINDS,
    AccessRow,
    ChangeRow,
    CustomerRow,
    EventRow,
    InvoiceRow,
    OrderRow,
    SaleRow,
    UserRow,
)
from billhook.formats.schema import BY_USER, user_list
from billhook.models import Invoice, Order, Subscription
from billhook.store.next_attempt import with_true_next_attempt
from billhook.store.state import Store

Entry = EventRow | ChangeRow
State = CustomerRow | UserRow | Subscription | Order | Invoice
Listed = TypeVar("Listed", Subscription, Order, Invoice)


class Story(NamedTuple):
    kind: str
    state: State | None
    timeline: list[Entry]
    """Oldest first."""
    why: str
    subscriptions: Sequence[Subscription] = ()
    """A user's or customer's, the ended ones included."""
    orders: Sequence[Order] = ()
    invoices: Sequence[Invoice] = ()
    plans: Sequence[str] = ()
    prices_in_no_plan: Sequence[str] = ()
    balances: Mapping[str, Balance] = {}
    use: Sequence[Use] = ()
    """Oldest first."""


@dataclass(frozen=True)
class Stories:
    store: Store
    account: str | None
    limit: int

    def of_objects(self, id: str) -> Iterator[Story]:
        """Yield each customer, subscription or sale with this id."""
        yield from filter(None, [self._customer(id)])
        if subscription := self.store.get(Subscription, self.account, id):
            timeline = self._about("subscription", id, subscription.customer_id)
            yield Story("subscription", subscription, timeline, subscription_reason(subscription))
        sale: SaleRow | None = self.store.get(OrderRow, self.account, id)
        if sale := sale or self.store.get(InvoiceRow, self.account, id):
            kind = ROW_KINDS[type(sale)]
            timeline = self._about(kind, id, sale.customer_id or id)
            state = self._invoice(sale.public()) if isinstance(sale, InvoiceRow) else sale.public()
            yield Story(kind, state, timeline, sale_reason(sale))

    def of_user(self, id: str) -> Story | None:
        user = self.store.get(UserRow, self.account, id)
        orders = self._listed(Order, id)
        invoices = [self._invoice(each) for each in self._listed(Invoice, id)]
        if not (user or orders or invoices):
            return None
        sales: list[Order | Invoice] = [*orders, *invoices]
        keys = {sale.customer_id or sale.id for sale in sales}
        entries = self._entries(keys.union(user.customer_ids if user else ()))
        ids = {each.id for each in self._listed(Subscription, id)}
        subscriptions = self._subscriptions(user, ids | _changed_subscriptions(entries, id))
        lifetime = self.store.get_many(OrderRow, self.account, user.order_ids if user else ())
        why = access_reason(user, subscriptions, list(lifetime.values()))
        theirs = [each for each in subscriptions if each.user_id == id]
        return Story("user", user, self._cut(entries), why, theirs, orders, invoices)

    def _invoice(self, stored: Invoice) -> Invoice:
        return with_true_next_attempt(stored, partial(self.store.get, Subscription, self.account))

    def _customer(self, id: str) -> Story | None:
        entries = self._entries([id])
        if customer := self.store.get(CustomerRow, self.account, id):
            subscriptions = self._subscriptions(customer, _changed_subscriptions(entries))
            why = access_reason(customer, subscriptions)
            return Story("customer", customer, self._cut(entries), why, subscriptions)
        # A customer whose events have all failed has no row, and most needs explaining.
        if any(isinstance(each, EventRow) and each.message.customer_id == id for each in entries):
            why = "Its subscriptions have never been synced."
            return Story("customer", None, self._cut(entries), why)
        return None

    def _about(self, kind: str, id: str, key: str) -> list[Entry]:
        """List an object's events and changes, what caused them, and what that did to access."""
        entries, subject = self._entries([key]), f"{kind}:{id}"
        causes = {e.event_id for e in entries if isinstance(e, ChangeRow) and e.subject == subject}

        def is_relevant(entry: Entry) -> bool:
            if isinstance(entry, EventRow):
                return entry.message.object_id == id or entry.message.event_id in causes
            is_effect = entry.event_id in causes and kind_of(entry.type) is AccessChange
            return entry.subject == subject or is_effect

        return self._cut(filter(is_relevant, entries))

    def _entries(self, keys: Collection[str]) -> list[Entry]:
        """List the entries of these customers, or of these sales that have none, newest first."""
        log, account = self.store.log, self.account
        changes = [row for key in keys for row in log.of_customer(ChangeRow, account, key)]
        events = [row for key in keys for row in log.of_customer(EventRow, account, key)]
        # Some events name no customer, such as a dispute's or a guest's.
        causes = {row.event_id for row in changes} - {row.message.event_id for row in events}
        events += log.events(account, causes).values()
        entries: list[Entry] = [*changes, *events]
        return sorted(entries, key=time_of, reverse=True)

    def _cut(self, entries: Iterable[Entry]) -> list[Entry]:
        return newest(entries, self.limit)[::-1]

    def _subscriptions(self, holder: AccessRow | None, ids: set[str]) -> list[Subscription]:
        live = (each.id for each in holder.subscriptions) if holder else ()
        found = self.store.get_many(Subscription, self.account, ids.union(live)).values()
        return sorted(found, key=lambda each: (each.created_at, each.id), reverse=True)

    def _listed(self, model: type[Listed], user_id: str) -> list[Listed]:
        """List the newest of a user's rows of one kind: one page of the index."""
        state, partition = self.store.state, user_list(ROW_KINDS[model], self.account, user_id)
        try:
            pks = next(state.pages(BY_USER, partition), [])
        except IndexNotReady:
            return []
        return [row for row in state.get_many(pks, model) if row.user_id == user_id]


def time_of(entry: Entry) -> datetime:
    return entry.message.received_at if isinstance(entry, EventRow) else entry.occurred_at


def _changed_subscriptions(entries: list[Entry], user_id: str | None = None) -> set[str]:
    """Name the subscriptions in these changes: all, or those that are or were this user's."""
    changes = (change_fields(each) for each in entries if isinstance(each, ChangeRow))
    sides = (change.get(side) for change in changes for side in ("before", "after"))
    return {each["id"] for each in sides if each and user_id in (None, each["user_id"])}
