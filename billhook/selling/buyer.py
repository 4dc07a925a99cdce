"""The user whom one call is about, and the marks that name them in Stripe."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from billhook.client import Billing
from billhook.formats.rows import ROW_KINDS, CustomerRow, ErasureRow, SubscriptionRow
from billhook.formats.schema import Key
from billhook.models import Access
from billhook.selling.api import Api, Params
from billhook.selling.prices import Prices
from billhook.stripe.translate import user_named_by

Row = TypeVar("Row", CustomerRow, ErasureRow, SubscriptionRow)


@dataclass(frozen=True, kw_only=True)
class Buyer:
    id: str
    key: str
    """The stack's `user_id_key`."""
    stored: Access
    """What billhook has heard so far, which may be behind Stripe."""
    erased_at: datetime | None
    """When an earlier user with this id was erased."""
    now: datetime
    api: Api
    prices: Prices
    billing: Billing

    def user_of(self, *holders: object) -> str | None:
        """Return the first user whom the metadata of these objects names."""
        return user_named_by(*holders, key=self.key)

    def named_in(self, params: Mapping[str, Any] | None, **notes: str) -> Params:
        """Return a copy of `params` whose `metadata` also names the user, and has `notes`."""
        given = dict(params or {})
        try:
            metadata = dict(given.get("metadata") or {})
        except (TypeError, ValueError):
            raise ValueError(f"metadata must be a mapping, not {given['metadata']!r}.") from None
        if str(metadata.get(self.key, self.id)).strip() != self.id:
            raise ValueError(f"metadata[{self.key!r}] names another user. Leave it to Seller.")
        return given | {"metadata": metadata | {self.key: self.id} | notes}


def stored_row(billing: Billing, kind: type[Row], account: str | None, id: str) -> Row | None:
    row = billing._get(Key(ROW_KINDS[kind], account, id), kind)
    # An `InMemoryBilling` holds only the public part of a subscription.
    return row if isinstance(row, kind) else None


def refuse(params: Params, names: tuple[str, ...], reason: str) -> None:
    """Raise `ValueError` if the caller gave one of these parameters."""
    if given := [name for name in names if params.get(name) is not None]:
        raise ValueError(f"Leave out {given[0]}: {reason}.")
