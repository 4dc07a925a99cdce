"""What an app calls."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from itertools import islice
from types import MappingProxyType
from typing import Literal, TypeVar
from uuid import UUID

import boto3
from msgspec.structs import replace

from billhook.allowances.spends import check_same_amount
from billhook.aws import clients
from billhook.aws.checkout_function import CheckoutFunction
from billhook.aws.lazy_session import LazySession
from billhook.aws.stack_catalog import ONE_QUICK_TRY, CachedCatalog, read_catalog
from billhook.balances import Balance, Settlement, Spend
from billhook.errors import (
    AllowanceExceeded,
    AllowanceUnavailable,
    CatalogUnavailable,
    CheckoutNotFound,
    CheckoutUnavailable,
    InvalidSetting,
    InvalidUse,
)
from billhook.formats import catalog as catalogs
from billhook.formats.catalog import Catalog
from billhook.formats.checkout_call import CheckoutAnswer, CheckoutRequest, SyncRequest
from billhook.formats.rows import ROW_KINDS, CustomerRow, UserRow
from billhook.formats.schema import BY_USER, Key, user_list
from billhook.formats.settings import SyncSettings
from billhook.models import (
    NO_ACCESS,
    Access,
    CheckoutResult,
    Invoice,
    Order,
    Subscription,
)
from billhook.plans import Plans
from billhook.spending import Call, Process
from billhook.spending.arguments import checked_allowance, checked_key
from billhook.spending.hold import Hold
from billhook.spending.meter import Meter, UsageStore
from billhook.store.next_attempt import with_true_next_attempt
from billhook.store.state import Row
from billhook.store.table import Table
from billhook.store.usage import Usage
from billhook.system.clock import Clock

MAX_ID_LENGTH = 500
"""Stripe's limit on a metadata value, and so on a user's id."""
MAX_LIMIT = 1000
HOLD_SECONDS = 15 * 60
# Half of a surrogate pair, which JSON can carry, is text that no request could be encoded with.
ANY_ID = re.compile(rf"[^\ud800-\udfff]{{1,{MAX_ID_LENGTH}}}")
SESSION_ID = re.compile(r"cs_[A-Za-z0-9_]{1,250}")
INVOICE_ID = re.compile(r"in_[A-Za-z0-9_]{1,250}")

PlanPrices = Mapping[str, Collection[str]]
Id = str | int | UUID
Record = TypeVar("Record", Subscription, Order, Invoice)


class Billing:
    """Answers an app's questions about billing. Make one, and share it between threads.

    With Stripe Connect, pass the connected `account` to each method. Every method raises
    `TypeError` for an id that is no str, int or UUID. A read raises `UnknownFormat` for a row that
    only a newer billhook can read, and botocore's errors if DynamoDB refuses or cannot be reached.
    A call about an allowance raises `AllowanceUnavailable` for those, and `InvalidUse` for a bad
    argument.
    """

    def __init__(
        self,
        table_name: str | None = None,
        *,
        session: boto3.Session | None = None,
        plans: PlanPrices | None = None,
        catalog: catalogs.Source | None = None,
    ) -> None:
        """Connect to a deployment's State table.

        Args:
            table_name: The table. By default, the `BILLHOOK_TABLE` variable.
            session: The region and credentials. By default, boto3 looks them up.
            plans: Plans to use in place of the stack's, each with the price ids, lookup keys,
                product ids or features that it stands for.
            catalog: A catalog to use in place of the stack's, as a path or a mapping. By default,
                the file that the `BILLHOOK_CATALOG` variable names, if any.

        Raises:
            InvalidSetting: No table is named, or `plans` or the catalog is malformed.
        """
        name = (table_name or os.environ.get("BILLHOOK_TABLE", "")).strip()
        if not name:
            raise InvalidSetting("Pass the State table's name to Billing, or set BILLHOOK_TABLE.")
        self._own_catalog = own_catalog(catalog, plans)
        lazy = session if isinstance(session, LazySession) else LazySession(session)
        connect = lazy.client if isinstance(session, LazySession) else lazy.client_now
        ssm = lazy.client("ssm", config=ONE_QUICK_TRY)
        self._stack_catalog = CachedCatalog(lambda: read_catalog(ssm, name))
        self._table = Table(connect("dynamodb", config=clients.TIMEOUTS), name)
        self._usage: UsageStore = Usage(self._table.client, name)
        self._process = Process()
        self._checkout = CheckoutFunction(lazy, name)
        self._clock = Clock()

    @property
    def plans(self) -> Mapping[str, tuple[str, ...]]:
        """Your plans, each with the names that it stands for."""
        return MappingProxyType(self._plans().prices)

    @property
    def packs(self) -> frozenset[str]:
        """The price ids, lookup keys and product ids of the catalog's packs."""
        return frozenset(self._catalog().as_plans.packs)

    def user(self, user_id: str, *, account: str | None = None) -> Access:
        """Return a user's access, over all its customers, in one strongly consistent read.

        A user whom billhook has never seen has none, and `known` is false.
        """
        row = self._read(UserRow, user_id, account)
        return self._with_plans(row.access()) if row else NO_ACCESS

    def customer(self, customer_id: str, *, account: str | None = None) -> Access:
        """Return the access that a Stripe customer's subscriptions give, whoever their user is."""
        row = self._read(CustomerRow, customer_id, account)
        return self._with_plans(row.access()) if row else NO_ACCESS

    def subscription(
        self, subscription_id: str, *, account: str | None = None
    ) -> Subscription | None:
        """Return a subscription, also after it has ended, or None if it is not stored."""
        return self._read(Subscription, subscription_id, account)

    def order(self, session_id: str, *, account: str | None = None) -> Order | None:
        """Return an order, or None if it is not stored.

        Its id is its Checkout session's, or its PaymentIntent's if it was made without Checkout.
        """
        return self._read(Order, session_id, account)

    def invoice(self, invoice_id: str, *, account: str | None = None) -> Invoice | None:
        """Return an invoice, or None if it is not stored. For its links, use `sync_invoice`."""
        found = self._read(Invoice, invoice_id, account)
        return found and with_true_next_attempt(found, partial(self.subscription, account=account))

    def subscriptions(
        self, user_id: str, *, account: str | None = None, limit: int = 100
    ) -> list[Subscription]:
        """Return a user's newest `limit` subscriptions, ended ones too, newest first.

        A new one can take a moment to be listed. Raises `ValueError` unless `limit` is 1 to 1,000.
        """
        return self._list(Subscription, user_id, account, limit)

    def orders(self, user_id: str, *, account: str | None = None, limit: int = 100) -> list[Order]:
        """Return a user's newest `limit` orders, whatever their status, newest first.

        A new one can take a moment to be listed. Raises `ValueError` unless `limit` is 1 to 1,000.
        """
        return self._list(Order, user_id, account, limit)

    def invoices(
        self, user_id: str, *, account: str | None = None, limit: int = 100
    ) -> list[Invoice]:
        """Return a user's newest `limit` invoices, whatever their status, newest first.

        A new one can take a moment to be listed. Raises `ValueError` unless `limit` is 1 to 1,000.
        """
        listed = self._list(Invoice, user_id, account, limit)
        read = partial(self.subscription, account=account)
        return [with_true_next_attempt(each, read) for each in listed]

    def sync_checkout(
        self, session_id: str, *, expected_user: str | None = None, account: str | None = None
    ) -> CheckoutResult:
        """Read a Checkout session from Stripe now, and return what a success page shows.

        Args:
            session_id: The id from the success URL.
            expected_user: The signed-in user, if there is one.
            account: The connected account, if any.

        Raises:
            CheckoutNotFound: The id is malformed, unknown or another user's.
            CheckoutUnavailable: It cannot be read just now. The webhook still does the work.
        """
        if not isinstance(session_id, str) or not SESSION_ID.fullmatch(session_id.strip()):
            raise CheckoutNotFound
        user_id = None if expected_user is None else _text(UserRow, expected_user)
        if user_id is not None and not ANY_ID.fullmatch(user_id):
            raise CheckoutNotFound
        result = self._call(CheckoutRequest(session_id.strip(), user_id, account)).unwrap()
        return replace(result, access=self._with_plans(result.access))

    def sync_user(self, user_id: str, *, account: str | None = None) -> Access:
        """Read a user's customers from Stripe now, and return its access.

        Call it after changing a subscription in Stripe, to see the change before its webhook
        comes. Raises `CheckoutUnavailable` if Stripe or the stack cannot be reached just now.
        """
        key = _key(UserRow, user_id, account)
        access = (
            self._sync(SyncRequest(sync="user", id=key.id, account=account)).access if key else None
        )
        return NO_ACCESS if access is None else self._with_plans(access)

    def sync_invoice(self, invoice_id: str, *, account: str | None = None) -> Invoice | None:
        """Read an invoice from Stripe now, and return it with fresh links, or None if unknown.

        Check its `user_id` before showing it. Raises `CheckoutUnavailable` if Stripe or the stack
        cannot be reached just now.
        """
        key = _key(Invoice, invoice_id, account)
        if not (key and INVOICE_ID.fullmatch(key.id)):
            return None
        return self._sync(SyncRequest(sync="invoice", id=key.id, account=account)).invoice

    def balance(self, user_id: str, allowance: str, *, account: str | None = None) -> Balance:
        """Return how much of an allowance a user has. To use some, call `spend` alone."""
        return self._about(user_id, allowance, account).balance()

    def spend(
        self,
        user_id: str,
        allowance: str,
        amount: int = 1,
        *,
        key: Id | None = None,
        account: str | None = None,
    ) -> Spend:
        """Take `amount` from an allowance, if all of it is left. The answer is true if it was.

        Pass a `key` to give the charge back later or to repeat the call safely: the same key again
        gets the first answer and no second charge, unless it was refused or wholly given back. For
        a limit on things held, the key is the thing's id, and is required.
        """
        return self._about(user_id, allowance, account, key).spend(amount)

    @contextmanager
    def spending(
        self,
        user_id: str,
        allowance: str,
        amount: int = 1,
        *,
        key: Id | None = None,
        account: str | None = None,
    ) -> Iterator[Spend]:
        """Spend for a block of work, and give it back if the block raises.

        The charge stays if another call with this key relies on it, since that call's work may
        stand. Raises `AllowanceExceeded` if not enough is left.
        """
        call = self._about(user_id, allowance, account, key)
        spend = call.spend(amount)
        if not spend:
            raise AllowanceExceeded(call.allowance, amount, spend.remaining or 0)
        try:
            yield spend
        except BaseException:
            call.withdraw()
            raise

    def reserve(
        self,
        user_id: str,
        allowance: str,
        amount: int,
        *,
        key: Id | None = None,
        ttl: float | timedelta = HOLD_SECONDS,
        account: str | None = None,
    ) -> Hold:
        """Hold `amount` for work whose cost is known only afterwards.

        Use the result in a `with` block and set its `used`, or call `settle` with its key. A hold
        that is not settled within `ttl`, in seconds or as a timedelta, comes back by itself.

        Raises:
            AllowanceExceeded: Not that much is left.
            TooManyHolds: The user has 5,000 holds of this allowance open.
        """
        call = self._about(user_id, allowance, account, key)
        return Hold.of(call, call.reserve(amount, ttl))

    def settle(
        self, user_id: str, allowance: str, amount: int, *, key: Id, account: str | None = None
    ) -> Settlement:
        """End the hold with this key, and charge `amount`, which may be 0. It counts once.

        What is beyond the hold, or comes after its end, is charged as far as anything is left.
        Raises `InvalidUse` if the key has no hold, or was settled with another amount.
        """
        settlement = self._about(user_id, allowance, account, checked_key(key)).settle(amount)
        if not settlement:
            raise InvalidUse("This key has no hold. Pass the key that `reserve` was given.")
        check_same_amount(settlement.charged + settlement.uncharged, amount)
        return settlement

    def give_back(
        self,
        user_id: str,
        allowance: str,
        *,
        key: Id,
        amount: int | None = None,
        account: str | None = None,
    ) -> Balance:
        """Undo `amount` of a charge, or all the rest of it, and return the balance.

        Credits from an earlier window are not returned. The same amount counts once for a key, and
        a key that was not charged changes nothing.
        """
        return self._about(user_id, allowance, account, checked_key(key)).give_back(amount)

    def top_up(
        self,
        user_id: str,
        allowance: str,
        amount: int,
        *,
        key: Id | None = None,
        account: str | None = None,
    ) -> Balance:
        """Give a user `amount` of `extra`, once for a key, and return the balance."""
        return self._about(user_id, allowance, account, key).top_up(amount)

    def set_limit(
        self,
        user_id: str,
        allowance: str,
        limit: int | Literal["unlimited"] | None,
        *,
        account: str | None = None,
    ) -> Balance:
        """Give a user a quota in place of their plan's, until it is set to None.

        It holds in each window, whatever they subscribe to. Returns the balance.
        """
        return self._about(user_id, allowance, account).set_limit(limit)

    def _about(self, user_id: str, allowance: str, account: str | None, key: object = None) -> Call:
        user = _key(UserRow, user_id, account)
        if not user:
            raise InvalidUse(f"A user's id has 1 to {MAX_ID_LENGTH} characters.")
        try:
            catalog = self._catalog()
        except CatalogUnavailable as error:
            raise AllowanceUnavailable(str(error)) from error
        meter = Meter(
            self._usage, catalog, self._clock, user, checked_allowance(allowance, catalog)
        )
        return Call(self._process, meter, key)

    def _with_plans(self, access: Access) -> Access:
        # Without a catalog, the plans that the stack has stored in the row stand.
        with suppress(CatalogUnavailable):
            return self._plans().applied_to(access)
        return access

    def _plans(self) -> Plans:
        """The plans for an access check. An app that has given its own does not wait for SSM."""
        return (self._own_catalog or self._catalog()).as_plans

    def _catalog(self) -> Catalog:
        """The app's own if it has more than plans, or else the stack's with any such plans."""
        own = self._own_catalog
        if own and (own.allowances or own.add_ons):
            return own
        stacks = self._stack_catalog.get(self._clock.now())
        return replace(stacks, plans=stacks.plans | own.plans) if own else stacks

    def _read(self, kind: type[Row], id: str, account: str | None) -> Row | None:
        key = _key(kind, id, account)
        return self._get(key, kind) if key else None

    def _list(
        self, kind: type[Record], user_id: str, account: str | None, limit: int
    ) -> list[Record]:
        if not (isinstance(limit, int) and 1 <= limit <= MAX_LIMIT):
            raise ValueError(f"limit must be a whole number from 1 to {MAX_LIMIT}, not {limit!r}.")
        user = _key(UserRow, user_id, account)
        if not user:
            return []
        # The index lags, so it can still list a row that has moved to another user.
        theirs = (row for row in self._newest(user, kind, limit) if row.user_id == user.id)
        return list(islice(theirs, limit))

    def _sync(self, request: SyncRequest) -> CheckoutAnswer:
        answer = self._call(request)
        if answer.error:
            raise CheckoutUnavailable(
                f"The {request.sync} cannot be synced just now ({answer.error})."
            )
        return answer

    # InMemoryBilling replaces these four, which with `_usage` alone reach AWS.

    def _get(self, key: Key, kind: type[Row]) -> Row | None:
        return self._table.get(key, kind)

    def _newest(self, user: Key, kind: type[Record], expected: int) -> Iterator[Record]:
        partition = user_list(ROW_KINDS[kind], user.account, user.id)
        for pks in self._table.pages(BY_USER, partition, size=expected):
            yield from self._table.get_many(pks, kind)

    def _call(self, request: CheckoutRequest | SyncRequest) -> CheckoutAnswer:
        return self._checkout.call(request)

    def _settings(self) -> SyncSettings:
        """The stack's, so that `Seller` need not be told them again."""
        return self._checkout.deployment()


def own_catalog(source: catalogs.Source | None, plans: PlanPrices | None) -> Catalog | None:
    """Return the app's catalog with `plans` added, if it has either. Raises `InvalidSetting`."""
    catalog = catalogs.find(source)
    added = catalogs.plans({} if plans is None else plans)
    for name, prices in added.items():
        if set(prices) != set(catalog.plans.get(name, prices)):
            raise InvalidSetting(f"plans and the catalog differ on {name!r}. Keep it in one.")
    more = {name: prices for name, prices in added.items() if name not in catalog.plans}
    catalog = replace(catalog, plans=catalog.plans | more)
    return None if source is None and catalog == Catalog() else catalog


def _key(kind: type[Row], id: str, account: str | None) -> Key | None:
    """The key for an id as an app passes it, or None if nothing can have that id."""
    text = _text(kind, id)
    return Key(ROW_KINDS[kind], account, text) if ANY_ID.fullmatch(text) else None


def _text(kind: type[Row], id: object) -> str:
    if id is None:
        # As text it would be the user "None", whom a bug at Checkout may well have made.
        raise TypeError(f"The {ROW_KINDS[kind]}'s id is None.")
    if isinstance(id, bool) or not isinstance(id, str | int | UUID):
        # The text of a user object may be a name that changes, or be the same for everybody.
        raise TypeError(
            f"The {ROW_KINDS[kind]}'s id must be a str, an int or a UUID, not a "
            f"{type(id).__name__}. Pass its id, or str() of that."
        )
    return str(id).strip()
