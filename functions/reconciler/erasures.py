"""Remove from the Log what a sync that was under way recorded of a user who was just erased.

The review does the same for the State table.
"""

from datetime import datetime

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from billhook.formats.cursors import ErasuresCursor
from billhook.formats.rows import (
    LONG_AGO,
    OWNED_KINDS,
    ChangeRow,
    CustomerRow,
    ErasureRow,
    EventRow,
)
from billhook.formats.schema import digest
from billhook.functions.reconciler.job import LONGEST_SYNC, Job
from billhook.rules import erasures
from billhook.store.log import texts_in
from billhook.stripe.api import Scope


class Detail(Struct):
    """The little that is needed of any change."""

    account: str | None
    version: int


class Erasures(Job[ErasuresCursor]):
    cursor_type = ErasuresCursor
    per_account = False

    def begin(self, scope: Scope, cursor: ErasuresCursor) -> ErasuresCursor:
        return replace(cursor, unfinished=self.run.clock.now())

    def step(self, scope: Scope, cursor: ErasuresCursor) -> ErasuresCursor:
        # An erasure is looked at until every sync that began before it has ended.
        recent = self.run.store.erasures_since((cursor.checked_until or LONG_AGO) - LONGEST_SYNC)
        if times := [each.erased_at for each in recent]:
            span = min(times) - LONGEST_SYNC, max(times) + LONGEST_SYNC
            digests = {each.id for each in recent}
            self._remove_changes(digests, *span)
            self._remove_payloads(digests, *span)
        return replace(cursor, unfinished=None, checked_until=cursor.unfinished)

    def _remove_changes(self, digests: set[str], since: datetime, until: datetime) -> None:
        store = self.run.store
        for change in store.log.between(ChangeRow, since, until):
            user_ids = (text for key, text in texts_in(change.detail) if key == "user_id")
            if named := {id for id in user_ids if digest(id) in digests}:
                detail = msgspec.json.decode(change.detail, type=Detail)
                erased = store.erasures(detail.account, named).items()
                if not all(self._is_new_users(change, detail, *each) for each in erased):
                    store.log.delete_change(detail.account, change.change_id)

    def _is_new_users(
        self, change: ChangeRow, detail: Detail, user_id: str, erasure: ErasureRow
    ) -> bool:
        """Return whether a change is about somebody who has come back under the erased id."""
        kind, _, id = change.subject.partition(":")
        if kind == "user":
            return id == user_id and detail.version > erasure.version_floor
        if kind == "customer":
            customer = self.run.store.get(CustomerRow, detail.account, id)
            return bool(customer and any(e.user_id == user_id for e in customer.subscriptions))
        row_type = OWNED_KINDS.get(kind)
        row = self.run.store.get(row_type, detail.account, id) if row_type else None
        kept = row and erasures.filtered(row, None, {user_id: erasure})  # type: ignore[type-var]
        return bool(kept and kept.user_id == user_id)

    def _remove_payloads(self, digests: set[str], since: datetime, until: datetime) -> None:
        store = self.run.store
        for message in (each.message for each in store.log.between(EventRow, since, until)):
            texts = (text.strip() for _, text in texts_in(message.payload or "{}"))
            if store.erasures(message.account, (e for e in texts if digest(e) in digests)):
                store.log.delete_payload(message.account, message.event_id)
