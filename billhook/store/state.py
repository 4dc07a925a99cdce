"""The State table, and the transaction that writes it together with the Log."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from botocore.exceptions import ClientError
from msgspec.structs import replace

from billhook.errors import CommitCollided, RowTooLarge, SubjectChanged
from billhook.formats import sizes
from billhook.formats.bills import BillsRow
from billhook.formats.rows import (
    OWNED_KINDS,
    ROW_KINDS,
    AccessRow,
    Bookkeeping,
    Commit,
    CreditsRow,
    CustomerRow,
    ErasureRow,
    EventRow,
    OrderRow,
    OwnedRow,
    SaleRow,
    StateRow,
    SubjectRow,
    SubscriptionRow,
    UserRow,
)
from billhook.formats.schema import BLANK, BY_LIST, BY_USER, Key, digest, user_list
from billhook.models import Invoice, Order, Subscription
from billhook.store import ownerless, pending
from billhook.store.accounts import Accounts
from billhook.store.attributes import from_item
from billhook.store.log import Log
from billhook.store.renewals import Renewals
from billhook.store.table import Table, address, sortable, unchanged_since
from billhook.store.upgrade import upgraded
from billhook.system.clock import Clock

if TYPE_CHECKING:
    from mypy_boto3_dynamodb import DynamoDBClient
    from mypy_boto3_dynamodb.type_defs import PutTypeDef

Row = TypeVar("Row", bound=StateRow)
_OWNED, _OWNERLESS = "owned", "ownerless"
_ERASURES = "erasures"


class Store:
    def __init__(
        self, client: "DynamoDBClient", state_table: str, log_table: str, clock: Clock | None = None
    ) -> None:
        self.state = Table(client, state_table, clock)
        self.log = Log(Table(client, log_table, clock))
        self.accounts = Accounts(self.state)
        self.pending = pending.PendingPayments(self.state)
        self.ownerless = ownerless.OwnerlessSales(self.state)
        self.renewals = Renewals(self.log.table)
        self._prefetched: dict[tuple[type, str], Any] = {}

    def get(self, kind: type[Row], account: str | None, id: str) -> Row | None:
        key = Key(ROW_KINDS[kind], account, id)
        if (kind, key.pk) in self._prefetched:
            return self.get_many(kind, account, [id]).get(id)
        return self.state.get(key, kind)

    def get_many(
        self, kind: type[Row], account: str | None, ids: Iterable[str], *, consistent: bool = True
    ) -> dict[str, Row]:
        pks = dict.fromkeys(Key(ROW_KINDS[kind], account, id).pk for id in ids)
        unread = [pk for pk in pks if (kind, pk) not in self._prefetched]
        ready = [self._prefetched.pop((kind, pk), None) for pk in pks]
        rows = (*filter(None, ready), *self.state.get_many(unread, kind, consistent=consistent))
        return {row.id: row for row in rows}

    @contextmanager
    def prefetching(
        self,
        account: str | None,
        customer_ids: Iterable[str],
        subscription_ids: Iterable[str],
        user_ids: Iterable[str | None],
    ) -> Iterator[None]:
        """Read in a few calls what the syncs of a page of customers would read one by one.

        Each row answers one read, so a sync that loses to another writer reads it afresh.
        """
        users, subscriptions = list(filter(None, user_ids)), list(subscription_ids)
        # Customers first, since their versions fence their subscriptions.
        wanted: dict[type[Any], Iterable[str]] = {
            CustomerRow: customer_ids,
            SubscriptionRow: subscriptions,
            BillsRow: subscriptions,
            UserRow: users,
            ErasureRow: map(digest, users),
        }
        try:
            for kind, ids in ((kind, list(ids)) for kind, ids in wanted.items()):
                rows = self.get_many(kind, account, ids)
                pks = {id: Key(ROW_KINDS[kind], account, id).pk for id in ids}
                self._prefetched |= {(kind, pk): rows.get(id) for id, pk in pks.items()}
            yield
        finally:
            self._prefetched = {}

    def erasures(self, account: str | None, user_ids: Iterable[str]) -> dict[str, ErasureRow]:
        """Return the erasures of those of these users who were erased, by user."""
        named = {digest(user_id): user_id for user_id in user_ids}
        rows = self.get_many(ErasureRow, account, named)
        return {named[id]: row for id, row in rows.items()}

    def erasures_since(self, time: datetime) -> list[ErasureRow]:
        """Return the erasures of every account from this time on, by the index."""
        pages = self.state.pages(BY_LIST, _ERASURES, sortable(time))
        return [row for pks in pages for row in self.state.get_many(pks, ErasureRow)]

    def put_erasure(self, account: str | None, row: ErasureRow) -> None:
        self.state.put(Key("erasure", account, row.id), row, index_keys(account, row))

    def commit(
        self, account: str | None, commit: Commit, *, mark: EventRow | None = None, publish: bool
    ) -> None:
        """Write all of it or none of it.

        Raises `SubjectChanged` if the event was marked or the subject written since they were
        read, and `CommitCollided` if only another row was, or DynamoDB was busy.
        """
        fences = [self.log.event_request(mark)] if mark else []
        fences += [self._put_request(account, commit.subject)] if commit.subject else []
        if commit.payment:
            is_pending = isinstance(commit.subject, OrderRow) and commit.subject.status == "pending"
            keys = pending.list_keys(commit.payment) if is_pending else {}
            fences.append(self._put_request(account, commit.payment, keys))
        others = (*commit.rows, *commit.packs, *commit.bills)
        puts = [
            *fences,
            *(self._put_request(account, row) for row in others),
            *(self.log.change_request(change, publish=publish) for change in commit.changes),
        ]
        actions: list[Any] = [{"Put": put} for put in puts]
        actions += [{"Delete": self._delete_request(account, row)} for row in commit.removed]
        actions += [{"Put": put} for row in commit.removed for put in self._keeping(account, row)]
        actions += [{"ConditionCheck": check} for check in self._erasure_checks(account, commit)]
        client = self.state.client
        try:
            if len(actions) == len(puts) == 1:
                # Half the price of a transaction.
                client.put_item(**puts[0])
            elif actions:
                client.transact_write_items(TransactItems=actions)
        except ClientError as error:
            raise _classify_error(error.response, len(fences)) or error from None

    def live_subscription_ids(
        self, account: str | None, oldest: datetime, newest: datetime
    ) -> Iterator[str]:
        """Yield the live subscriptions created in this span, both ends included, by the index."""
        span = sortable(oldest), sortable(newest)
        for pks in self.state.pages(BY_LIST, live_list(account), *span):
            yield from (pk.split("#", 2)[2] for pk in pks)

    def of_user(self, kind: type[Row], account: str | None, user_id: str) -> list[Row]:
        """Return a user's rows of one kind, by the index."""
        pages = self.state.pages(BY_USER, user_list(ROW_KINDS[kind], account, user_id))
        return [row for pks in pages for row in self.state.get_many(pks, kind)]

    def of_customer(self, account: str | None, customer_id: str, *, owned: bool) -> list[OwnedRow]:
        """Return, by the index, those of a customer's rows that its own row does not list.

        These are its sales without a user or, if `owned`, its orders and ended subscriptions.
        """
        order = _OWNED if owned else _OWNERLESS
        pages = self.state.pages(BY_LIST, _customer_list(account, customer_id), order, order)
        pks = [pk for page in pages for pk in page]
        return [
            row
            for name, kind in OWNED_KINDS.items()
            for row in self.state.get_many((pk for pk in pks if pk.startswith(f"{name}#")), kind)
        ]

    def migrate(self, account: str | None, row: StateRow, item: dict[str, Any]) -> None:
        """Store a sale or subscription again if its `item` has an old shape or lacks an index key.

        Its version stays, since to a reader nothing changes.
        """
        if not isinstance(row, OwnedRow):
            return
        stored, keys = from_item(item), index_keys(account, row)
        if keys.keys() <= stored.keys() and upgraded(stored, type(row)) == stored:
            return
        key = Key(ROW_KINDS[type(row)], account, row.id)
        put: Any = self.state.put_request(key, row, keys)
        try:
            self.state.client.put_item(**put, **unchanged_since(row.version))
        except ClientError as error:
            # Another writer has come between. If that has failed, the next review tries again.
            if not _classify_error(error.response, fences=1):
                raise

    def _keeping(self, account: str | None, removed: UserRow) -> Iterator[dict[str, Any]]:
        """Keep the version of a row that was made after its user's erasure, for their return."""
        erasure = self.erasures(account, [removed.id]).get(removed.id)
        if erasure and removed.version > erasure.version_floor:
            key = Key("erasure", account, erasure.id)
            row = replace(erasure, last_version=removed.version)
            put = self.state.put_request(key, row, index_keys(account, row))
            yield {**put, **_erased_as_read(erasure.erased_at)}

    def _erasure_checks(self, account: str | None, commit: Commit) -> Iterator[dict[str, Any]]:
        """No version fences a user's first rows, so an erasure since their decision must."""
        new = (e for e in commit.rows if isinstance(e, UserRow) and e.version == e.first_version)
        as_read = {row.id: row.erased_at for row in commit.packs if isinstance(row, CreditsRow)}
        for id, erased_at in (as_read | {digest(row.id): row.erased_at for row in new}).items():
            key = address(Key("erasure", account, id).pk)
            yield {"TableName": self.state.name, "Key": key, **_erased_as_read(erased_at)}

    def _delete_request(self, account: str | None, row: UserRow) -> dict[str, Any]:
        key = address(Key("user", account, row.id).pk)
        return {"TableName": self.state.name, "Key": key, **unchanged_since(row.version)}

    def _put_request(
        self,
        account: str | None,
        row: SubjectRow | UserRow | SubscriptionRow | Bookkeeping,
        keys: Mapping[str, str] = {},
    ) -> "PutTypeDef":
        extra = sizes.shortened(row) if isinstance(row, AccessRow) else index_keys(account, row)
        put = self.state.put_request(
            Key(ROW_KINDS[type(row)], account, row.id), row, {**extra, **keys}
        )
        is_new = isinstance(row, UserRow) and row.version == row.first_version
        return {**put, **unchanged_since(0 if is_new else row.version - 1)}  # type: ignore[typeddict-item]


def _erased_as_read(erased_at: datetime | None) -> dict[str, Any]:
    """Return the condition that a user's erasure row is still as it was read, or still absent."""
    if erased_at is None:
        return {"ConditionExpression": "attribute_not_exists(pk)"}
    read = {":read": {"S": msgspec.to_builtins(erased_at)}}
    return {"ConditionExpression": "erased_at = :read", "ExpressionAttributeValues": read}


def index_keys(account: str | None, row: StateRow) -> dict[str, str]:
    """Return the attributes that put a row into the State table's indexes."""
    if isinstance(row, ErasureRow):
        return {BY_LIST.partition_key: _ERASURES, BY_LIST.sort_key: sortable(row.erased_at)}
    keys = {}
    # Stripe's own list hides test-clock subscriptions, so the sweep must not expect them.
    if isinstance(row, Subscription) and row.live and not row.test_clock_id:
        keys[BY_LIST.partition_key] = live_list(account)
        keys[BY_LIST.sort_key] = sortable(row.created_at)
    if isinstance(row, Subscription | Order | Invoice) and row.user_id:
        keys[BY_USER.partition_key] = user_list(ROW_KINDS[type(row)], account, row.user_id)
        keys[BY_USER.sort_key] = sortable(row.created_at)
    if isinstance(row, OwnedRow) and row.customer_id and (order := _place_under_customer(row)):
        keys[BY_LIST.partition_key] = _customer_list(account, row.customer_id)
        keys[BY_LIST.sort_key] = order
        if isinstance(row, SaleRow) and order == _OWNERLESS:
            keys |= ownerless.list_keys(row)
    return keys


def _place_under_customer(row: OwnedRow) -> str | None:
    """Leave out what nobody looks for, above all the many invoices that have their user."""
    if isinstance(row, SubscriptionRow):
        return _OWNED if row.user_id and not row.live else None
    if row.user_id:
        return _OWNED if isinstance(row, OrderRow) or row.is_counted else None
    return None if row.erased else _OWNERLESS


def _customer_list(account: str | None, customer_id: str) -> str:
    return Key("customer", account, customer_id).pk


def live_list(account: str | None) -> str:
    """Return the partition of `BY_LIST` that lists an account's live subscriptions."""
    return f"live#{account or BLANK}"


def _classify_error(response: Any, fences: int) -> Exception | None:
    """Say what a refused write calls for. A transaction's reasons are in its actions' order."""
    codes = [reason.get("Code") for reason in response.get("CancellationReasons", [])]
    code = response["Error"].get("Code")
    if code in ("ConditionalCheckFailedException", "TransactionConflictException"):
        codes = [code.removesuffix("Exception")]
    if "ConditionalCheckFailed" in codes[:fences]:
        return SubjectChanged("Another worker committed first.")
    if "size has exceeded" in f"{response['Error']} {response.get('CancellationReasons')}":
        return RowTooLarge("A row would pass DynamoDB's 400 KB: too many subscriptions or items.")
    if codes and "ValidationError" not in codes:
        return CommitCollided(
            f"The commit was cancelled: {', '.join(sorted({*codes} - {'None'}))}."
        )
    return None
