"""A `Billing` in memory."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import cast

from msgspec.structs import replace

from billhook.aws.stack_catalog import CachedCatalog
from billhook.client import Billing, PlanPrices, Record, own_catalog
from billhook.formats.catalog import Catalog, Source
from billhook.formats.checkout_call import NOT_FOUND, CheckoutAnswer, CheckoutRequest, SyncRequest
from billhook.formats.rows import (
    LONG_AGO,
    ROW_KINDS,
    CreditsRow,
    CustomerRow,
    InvoiceRow,
    OrderRow,
    PackRow,
    SaleRow,
    StateRow,
    UserRow,
    gives_access,
    recast,
)
from billhook.formats.schema import Key
from billhook.formats.settings import SyncSettings
from billhook.models import (
    CheckoutResult,
    CheckoutState,
    Invoice,
    InvoiceLine,
    LineItem,
    Order,
    Subscription,
)
from billhook.rules import access, funding, packs
from billhook.rules.context import Policy
from billhook.spending import Process
from billhook.store.state import Row
from billhook.system.clock import MovableClock
from billhook.testing.funding import InMemoryFunding
from billhook.testing.samples import NOW
from billhook.testing.usage import InMemoryUsage


class InMemoryBilling(Billing):
    """A `Billing` that needs no AWS. It works out its answers by billhook's own rules.

    There is no Stripe behind it, so the `sync_` methods answer from what it holds.
    """

    def __init__(
        self,
        *records: Subscription | Order | Invoice,
        plans: PlanPrices | None = None,
        lifetime_prices: Iterable[str] = (),
        catalog: Source | None = None,
    ) -> None:
        """Hold `records`.

        `plans` and `catalog` are as for `Billing`, and `lifetime_prices` as the construct's
        setting. Raises `InvalidSetting` if one is malformed.
        """
        self._own_catalog = own = own_catalog(catalog, plans) or Catalog()
        self._stack_catalog = CachedCatalog(lambda: own)
        self._usage = InMemoryUsage(lambda user: (self._user_row(user), self._credits_row(user)))
        self._process = Process()
        self._clock: MovableClock = MovableClock()
        self._policy = Policy(
            livemode=False,
            announce_from=LONG_AGO,
            lifetime_prices=tuple(_names(lifetime_prices)),
            catalog=own,
        )
        self._records: dict[Key, Subscription | Order | Invoice] = {}
        self._subscribed_in: dict[Key, Subscription] = {}
        self._funding = InMemoryFunding()
        self._version = 0
        self._features: dict[Key, tuple[str, ...]] = {}
        for record in records:
            self.add(record)

    def add(
        self,
        record: Subscription | Order | Invoice,
        *,
        account: str | None = None,
        session_id: str | None = None,
    ) -> None:
        """Add a record to `account`, or replace the one with its id.

        A subscription's `session_id` is the Checkout that made it, for `sync_checkout`.
        """
        self._version += 1
        self._records[Key(ROW_KINDS[type(record)], account, record.id)] = record
        self._funding.add(record, account, self._clock.now())
        if session_id and isinstance(record, Subscription):
            self._subscribed_in[Key("order", account, session_id)] = record

    def set_features(
        self, customer_id: str, features: Iterable[str], *, account: str | None = None
    ) -> None:
        """Replace a customer's active entitlements with these lookup keys. Its users get them."""
        self._version += 1
        self._features[Key("customer", account, customer_id)] = tuple(sorted(_names(features)))

    def advance(self, *, days: float = 0, hours: float = 0, minutes: float = 0) -> None:
        """Move time on for allowances, so that they reset and holds end. The records stay."""
        if (span := timedelta(days=days, hours=hours, minutes=minutes)) < timedelta():
            raise ValueError("Time moves only forwards.")
        self._clock.skipped += span

    def _get(self, key: Key, kind: type[Row]) -> Row | None:
        found: StateRow | None = self._records.get(key)
        if kind is UserRow:
            found = self._user_row(key)
        elif kind is CustomerRow:
            found = self._customer_row(key)
        return cast("Row | None", found)

    def _newest(self, user: Key, kind: type[Record], expected: int) -> Iterator[Record]:
        # The samples share one date, so among equals the last added counts as the newest.
        oldest_first = sorted(self._held(user, kind), key=lambda record: record.created_at)
        return reversed(oldest_first)

    def _call(self, request: CheckoutRequest | SyncRequest) -> CheckoutAnswer:
        if isinstance(request, CheckoutRequest):
            return self._return_from_checkout(request)
        if request.sync == "user":
            return CheckoutAnswer(access=self.user(request.id, account=request.account))
        return CheckoutAnswer(invoice=self.invoice(request.id, account=request.account))

    def _settings(self) -> SyncSettings:
        return self._policy

    def _held(self, owner: Key, kind: type[Record]) -> list[Record]:
        """A user's or customer's records of one kind."""
        return [
            record
            for key, record in list(self._records.items())
            if isinstance(record, kind)
            and (key.account, getattr(record, f"{owner.kind}_id")) == (owner.account, owner.id)
        ]

    def _customer_row(self, key: Key) -> CustomerRow | None:
        subscriptions = self._held(key, Subscription)
        is_linked = any(order.user_id for order in self._held(key, Order))
        if not (subscriptions or is_linked or key in self._features):
            return None
        live = access.in_order(each.summary() for each in subscriptions if each.live)
        return CustomerRow(
            id=key.id,
            version=self._version,
            active=gives_access(live),
            subscriptions=live,
            features=self._features.get(key),
            synced_at=NOW,
        )

    def _user_row(self, key: Key) -> UserRow | None:
        user = replace(access.user(key.id).row, version=self._version)
        subscriptions, orders = self._held(key, Subscription), self._held(key, Order)
        bought: list[Subscription | Order] = [*subscriptions, *orders]
        for each in bought:
            if each.customer_id:
                user = access.with_customer(user, each.customer_id, each.created_at)
        for sale in self._sales(key):
            user = access.with_sale(user, sale, self._policy.plans)
        if not (user.customers or user.order_ids):
            return None
        live = access.in_order(each.summary() for each in subscriptions if each.live)
        features = {id: self._features_of(key, id) for id in user.customers}
        now = self._clock.now()
        funded = {each.id: self._funding.of(each, key.account, now) for each in subscriptions}
        user = funding.given_to(user, funded, now)
        return access.derived(replace(user, subscriptions=live, features_by_customer=features))

    def _credits_row(self, user: Key) -> CreditsRow:
        policy = self._policy
        known: dict[str, PackRow] = {}
        for sale in self._sales(user):
            if packs.ids_to_read(sale, policy):
                known |= {each.id: each for each in packs.counted(sale, known, {}, policy)}
        return next(iter(packs.totals(known.values(), {}, {}, {})), CreditsRow(id=""))

    def _sales(self, user: Key) -> Iterator[SaleRow]:
        for order in self._held(user, Order):
            yield recast(order, OrderRow, is_counted=True, amount_captured=order.amount_paid)
        for invoice in self._held(user, Invoice):
            lines = tuple(
                recast(each, LineItem, amount_total=each.amount, lookup_key=_sample_key(each))
                for each in invoice.lines
                if each.period_start == each.period_end and not invoice.order_id
            )
            yield recast(invoice, InvoiceRow, line_items=lines, is_counted=True)

    def _features_of(self, user: Key, customer_id: str) -> tuple[str, ...]:
        """A customer's features go to the users of its active subscriptions, if it has any."""
        customer = Key("customer", user.account, customer_id)
        holders = {each.user_id for each in self._held(customer, Subscription) if each.active}
        return self._features.get(customer, ()) if user.id in holders or not holders else ()

    def _return_from_checkout(self, request: CheckoutRequest) -> CheckoutAnswer:
        key = Key("order", request.account, request.session_id)
        order = self._get(key, Order)
        bought = order or self._subscribed_in.get(key)
        if not bought or request.expected_user not in (None, bought.user_id):
            return CheckoutAnswer(error=NOT_FOUND)
        buyers = (
            self.user(bought.user_id, account=key.account)
            if bought.user_id
            else self.customer(bought.customer_id or "", account=key.account)
        )
        state = cast("CheckoutState", order.status if order else "paid")
        return CheckoutAnswer(result=CheckoutResult(state=state, order=order, access=buyers))


def _sample_key(line: InvoiceLine) -> str | None:
    """An invoice's line has no lookup key. The samples' prices are named after theirs."""
    return line.price_id.removeprefix("price_") if line.price_id else None


def _names(given: Iterable[str]) -> set[str]:
    return {name.strip() for name in ([given] if isinstance(given, str) else given)}
