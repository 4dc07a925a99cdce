"""The State table, and the transaction that writes it together with the Log."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

from botocore.exceptions import ClientError

from billhook.errors import CommitCollided, RowTooLarge, SubjectChanged
from billhook.formats import sizes
from billhook.formats.rows import (
    ROW_KINDS,
    AccessRow,
    Commit,
    ErasureRow,
    EventRow,
    PaymentRow,
    StateRow,
    SubjectRow,
    SubscriptionRow,
    UserRow,
)
from billhook.formats.schema import BLANK, BY_LIST, BY_USER, Key, digest, user_list
from billhook.models import Invoice, Order, Subscription
from billhook.store.accounts import Accounts
from billhook.store.log import Log
from billhook.store.renewals import Renewals
from billhook.store.table import Table, sortable, unchanged_since
from billhook.system.clock import Clock

if TYPE_CHECKING:
    from mypy_boto3_dynamodb import DynamoDBClient
    from mypy_boto3_dynamodb.type_defs import PutTypeDef

Row = TypeVar("Row", bound=StateRow)


class Store:
    def __init__(
        self, client: "DynamoDBClient", state_table: str, log_table: str, clock: Clock | None = None
    ) -> None:
        self.state = Table(client, state_table, clock)
        self.log = Log(Table(client, log_table, clock))
        self.accounts = Accounts(self.state)
        self.renewals = Renewals(self.log.table)

    def get(self, kind: type[Row], account: str | None, id: str) -> Row | None:
        return self.state.get(Key(ROW_KINDS[kind], account, id), kind)

    def get_many(
        self, kind: type[Row], account: str | None, ids: Iterable[str], *, consistent: bool = True
    ) -> dict[str, Row]:
        pks = (Key(ROW_KINDS[kind], account, id).pk for id in ids)
        return {row.id: row for row in self.state.get_many(pks, kind, consistent=consistent)}

    def erasures(self, account: str | None, user_ids: Iterable[str]) -> dict[str, datetime]:
        """Return when each of these users was erased, for those who were."""
        named = {digest(user_id): user_id for user_id in user_ids}
        rows = self.get_many(ErasureRow, account, named)
        return {named[id]: row.erased_at for id, row in rows.items()}

    def commit(
        self, account: str | None, commit: Commit, *, mark: EventRow | None, publish: bool
    ) -> None:
        """Write all of it or none of it.

        Raises `SubjectChanged` if the event was marked or the subject written since they were
        read, and `CommitCollided` if only another row was, or DynamoDB was busy.
        """
        fences = [self.log.event_request(mark)] if mark else []
        fences += [self._put_request(account, r) for r in (commit.subject, commit.payment) if r]
        puts = [
            *fences,
            *(self._put_request(account, row) for row in commit.rows),
            *(self.log.change_request(change, publish=publish) for change in commit.changes),
        ]
        client = self.state.client
        try:
            if len(puts) == 1:
                # Half the price of a transaction.
                client.put_item(**puts[0])
            elif puts:
                client.transact_write_items(TransactItems=[{"Put": put} for put in puts])
        except ClientError as error:
            raise _classify_error(error.response, len(fences)) or error from None

    def live_subscription_ids(
        self, account: str | None, oldest: datetime, newest: datetime
    ) -> Iterator[str]:
        """Yield the live subscriptions created in this span, both ends included, by the index."""
        span = sortable(oldest), sortable(newest)
        for pks in self.state.pages(BY_LIST, live_list(account), *span):
            yield from (pk.split("#", 2)[2] for pk in pks)

    def _put_request(
        self, account: str | None, row: SubjectRow | UserRow | SubscriptionRow | PaymentRow
    ) -> "PutTypeDef":
        extra = sizes.shortened(row) if isinstance(row, AccessRow) else index_keys(account, row)
        put = self.state.put_request(Key(ROW_KINDS[type(row)], account, row.id), row, extra)
        return {**put, **unchanged_since(row.version - 1)}  # type: ignore[typeddict-item]


def index_keys(account: str | None, row: StateRow) -> dict[str, str]:
    """Return the attributes that put a row into the State table's indexes."""
    keys = {}
    # Stripe's own list hides test-clock subscriptions, so the sweep must not expect them.
    if isinstance(row, Subscription) and row.live and not row.test_clock_id:
        keys[BY_LIST.partition_key] = live_list(account)
        keys[BY_LIST.sort_key] = sortable(row.created_at)
    if isinstance(row, Subscription | Order | Invoice) and row.user_id:
        keys[BY_USER.partition_key] = user_list(ROW_KINDS[type(row)], account, row.user_id)
        keys[BY_USER.sort_key] = sortable(row.created_at)
    return keys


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
