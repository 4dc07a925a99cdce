"""Finding all that the two tables hold about a user, and removing it.

The rows of their subscriptions and sales stay, without user, metadata or links. That is what
keeps a late event from announcing a sale again.
"""

import random
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from dataclasses import replace as replace_fields
from datetime import datetime
from typing import Any

from botocore.exceptions import ClientError
from msgspec.structs import replace

from billhook.errors import BillhookError, CommitCollided, Contention
from billhook.formats.rows import (
    Commit,
    CreditsRow,
    CustomerRow,
    ErasureRow,
    InvoiceRow,
    OrderRow,
    OwnedRow,
    PackRow,
    SubscriptionRow,
    UserRow,
)
from billhook.formats.schema import digest
from billhook.models import ENDED_STATUSES
from billhook.store.attributes import from_item
from billhook.store.log import texts_in
from billhook.store.state import Store
from billhook.store.table import Table
from billhook.system.clock import Clock

PASSES = 5
CONFLICT_TRIES = 20
CONFLICT_PAUSE_SECONDS = 0.2
KEPT_CHANGING = "The user's rows kept changing. Run this again once they are quiet."
PARENTS = ("subscription_id", "order_id", "invoice_id")
"""The fields by which one sale or subscription names another."""

Fields = dict[str, Any]


@dataclass
class Traces:
    """The ids of the rows that hold something of the user's."""

    user_rows: set[str] = field(default_factory=set)
    subscriptions: set[str] = field(default_factory=set)
    orders: set[str] = field(default_factory=set)
    invoices: set[str] = field(default_factory=set)
    customers: set[str] = field(default_factory=set)
    changes: set[str] = field(default_factory=set)
    payloads: set[str] = field(default_factory=set)
    packs: set[str] = field(default_factory=set)
    credits: set[str] = field(default_factory=set)

    def __bool__(self) -> bool:
        return any(vars(self).values())


class Erasure:
    def __init__(self, store: Store, account: str | None, user_id: str) -> None:
        self._store = store
        self._account = account
        self._user_id = user_id
        # Kept from pass to pass, since an erased row no longer says whose it was.
        self._object_ids: set[str] = set()
        self._customer_ids: set[str] = set()
        self._naming: set[str] = set()
        self._record: ErasureRow | None = None
        self._has_returned = False

    def find(self) -> Traces:
        """Scan both tables. Raise `BillhookError` if the user has a live subscription."""
        traces = Traces()
        self._find_in_state(traces)
        if self._has_returned:
            # What names the id from now on is the new user's.
            return replace_fields(traces, customers=set())
        self._find_in_log(traces)
        return traces

    def erase(self, traces: Traces, now: datetime) -> None:
        """Remove what `find` found, then whatever a sync that was under way has added."""
        earlier = self._store.erasures(self._account, [self._user_id]).get(self._user_id)
        user = self._store.get(UserRow, self._account, self._user_id)
        version = max(earlier.version_floor if earlier else 0, user.version if user else 0)
        self._record = ErasureRow(id=digest(self._user_id), erased_at=now, last_version=version)
        despite_conflicts(self._store.put_erasure, self._account, self._record)
        for _ in range(PASSES):
            with suppress(Contention):
                # The log first: a run that is interrupted finds its rows only through the state.
                self._remove_from_log(traces)
                despite_conflicts(self._remove_from_state, traces)
            if not (traces := self.find()):
                return
        raise Contention(KEPT_CHANGING)

    def _is_new_users(self, row: Fields) -> bool:
        """Return whether a row is from a purchase made since this erasure began."""
        if not self._record:
            return False
        began_at = self._record.erased_at
        if row["kind"] in ("user", "pack", "credits"):
            return bool(row.get("erased_at")) and _time(row["erased_at"]) == began_at
        bought_at = row.get("submitted_at") or row.get("created_at")
        # Stripe's times are whole seconds, so one of the same second may have been found before.
        is_unseen = row.get("id") not in self._naming
        return bool(bought_at and is_unseen and _time(bought_at) >= began_at.replace(microsecond=0))

    def _find_in_state(self, traces: Traces) -> None:
        user_id = self._user_id
        records = {"subscription": traces.subscriptions, "order": traces.orders}
        records["invoice"] = traces.invoices
        ownerless: list[tuple[str, str, set[str | None]]] = []
        untouched_customers: set[str] = set()
        for row in self._scan(self._store.state):
            kind, id = row["kind"], row.get("id", "")
            is_live = kind == "subscription" and row["status"] not in ENDED_STATUSES
            if self._is_new_users(row):
                self._has_returned |= row.get("user_id") == user_id
            elif kind == "user" and id == user_id:
                traces.user_rows.add(id)
                self._customer_ids.update(row["customer_ids"])
            elif kind == "credits" and id == digest(user_id) and row["packs"]:
                traces.credits.add(id)
            elif kind == "pack" and row.get("holder") == digest(user_id):
                traces.packs.add(id)
            elif kind == "customer" and _is_named_by_customer(user_id, row):
                traces.customers.add(id)
                self._naming.add(id)
            elif kind == "customer" and not row.get("erased"):
                untouched_customers.add(id)
            elif kind not in records:
                continue
            elif row.get("user_id") == user_id:
                if is_live:
                    raise BillhookError(
                        f"The user still has the subscription {id}, which is {row['status']}. "
                        "Cancel it in Stripe first."
                    )
                records[kind].add(id)
                self._naming.add(id)
                self._object_ids.update(filter(None, (id, row.get("payment_intent_id"))))
                self._customer_ids.update(filter(None, [row.get("customer_id")]))
            elif row.get("checkout_user_id") == user_id:
                records[kind].add(id)
            elif not (row.get("user_id") or row.get("erased") or is_live):
                ownerless.append((kind, id, {row.get(name) for name in (*PARENTS, "customer_id")}))
        # What was stored before its user was known is theirs all the same.
        theirs = self._object_ids | traces.customers
        for kind, id, parents in ownerless:
            if parents & theirs:
                records[kind].add(id)
                self._object_ids.add(id)
        self._customer_ids |= traces.customers
        traces.customers |= self._customer_ids & untouched_customers

    def _find_in_log(self, traces: Traces) -> None:
        marks = {self._user_id, *self._object_ids, *self._customer_ids}
        for row in self._scan(self._store.log.table):
            if row["kind"] == "change":
                users = (text for key, text in texts_in(row["detail"]) if key == "user_id")
                if row["subject"].partition(":")[2] in self._object_ids or self._user_id in users:
                    traces.changes.add(row["change_id"])
            elif row["kind"] == "event":
                payload = row["message"].get("payload") or "{}"
                if any(text.strip() in marks for _, text in texts_in(payload)):
                    traces.payloads.add(row["message"]["event_id"])

    def _remove_from_log(self, traces: Traces) -> None:
        for id in traces.changes:
            despite_conflicts(self._store.log.delete_change, self._account, id)
        for id in traces.payloads:
            despite_conflicts(self._store.log.delete_payload, self._account, id)

    def _remove_from_state(self, traces: Traces) -> None:
        store, account = self._store, self._account
        rows: list[OwnedRow | CustomerRow] = [
            *store.get_many(InvoiceRow, account, traces.invoices).values(),
            *store.get_many(OrderRow, account, traces.orders).values(),
            *store.get_many(SubscriptionRow, account, traces.subscriptions).values(),
            *store.get_many(CustomerRow, account, traces.customers).values(),
        ]
        # Those that name the user go last: a run that is cut off finds the others through them.
        for row in sorted(rows, key=lambda each: each.id in self._naming):
            self._anonymize(row)
        assert self._record
        for pack in store.get_many(PackRow, account, traces.packs).values():
            if pack.erased_at != self._record.erased_at:
                unheld = PackRow(id=pack.id, version=pack.version + 1, credits=pack.credits)
                self._commit(Commit(packs=(unheld,)))
        for total in store.get_many(CreditsRow, account, traces.credits).values():
            if total.erased_at != (erased_at := self._record.erased_at):
                emptied = CreditsRow(id=total.id, version=total.version + 1, erased_at=erased_at)
                self._commit(Commit(packs=(emptied,)))
        for user in store.get_many(UserRow, account, traces.user_rows).values():
            if user.erased_at != self._record.erased_at:
                self._commit(Commit(removed=(user,)))

    def _anonymize(self, stored: OwnedRow | CustomerRow) -> None:
        row = replace(stored, version=stored.version + 1)
        if isinstance(row, CustomerRow):
            self._commit(Commit(row.without_user(self._user_id)))
        elif not isinstance(row, SubscriptionRow):
            self._commit(Commit(row.anonymized()))
        elif row.user_id not in (None, self._user_id):
            # If its metadata ceases to name a user, its Checkout must be read again.
            self._commit(Commit(rows=(replace(row, checkout_user_id=None, search_over=False),)))
        elif not row.live:  # Otherwise it has just come to life, and the next pass refuses.
            self._commit(Commit(rows=(row.anonymized(),)))

    def _scan(self, table: Table) -> Iterator[Fields]:
        """Yield the account's rows undecoded, so that another's damaged row is no obstacle."""
        scan = table.client.get_paginator("scan")
        for page in scan.paginate(TableName=table.name, ConsistentRead=True):
            rows = map(from_item, page["Items"])
            yield from (row for row in rows if "kind" in row and row["account"] == self._account)

    def _commit(self, commit: Commit) -> None:
        self._store.commit(self._account, commit, publish=False)


def despite_conflicts(step: Callable[..., object], *arguments: object) -> None:
    """Run a step that is safe to repeat, and again while a write of it meets another's transaction.

    botocore does not retry such a write. Raises `Contention` if the conflicts do not end.
    """
    for _ in range(CONFLICT_TRIES):
        try:
            step(*arguments)
            return
        except CommitCollided:
            pass
        except ClientError as error:
            if error.response["Error"].get("Code") != "TransactionConflictException":
                raise
        Clock().sleep(random.uniform(0, CONFLICT_PAUSE_SECONDS))
    raise Contention(KEPT_CHANGING)


def _is_named_by_customer(user_id: str, row: Fields) -> bool:
    linked = (row.get("link") or {}).get("user_id")
    return user_id in (row.get("metadata_user_id"), linked, *(row.get("unsettled_user_ids") or ()))


def _time(text: str) -> datetime:
    return datetime.fromisoformat(text)
