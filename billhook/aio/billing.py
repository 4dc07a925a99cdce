"""What an async app calls."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from typing import Literal, Self, cast

import boto3

from billhook.aio.charges import Charge, Charges, Reserving
from billhook.aio.threads import Pool
from billhook.aws.lazy_session import LazySession
from billhook.balances import Balance, Settlement, Spend
from billhook.client import HOLD_SECONDS, Billing, Id, PlanPrices
from billhook.errors import AllowanceExceeded
from billhook.formats import catalog as catalogs
from billhook.models import Access, CheckoutResult, Invoice, Order, Subscription
from billhook.spending import Call
from billhook.spending.hold import Hold


class AsyncBilling:
    """`Billing` for asyncio: the same calls, results and errors, awaited. Make one, and share it.

    Reads, changes to allowances and `sync_` calls each run in up to 32 threads of their own, and
    further calls wait their turn.
    """

    def __init__(
        self,
        table_name: str | None = None,
        *,
        session: boto3.Session | None = None,
        plans: PlanPrices | None = None,
        catalog: catalogs.Source | None = None,
    ) -> None:
        """Check the arguments, which are `Billing`'s. The first call looks up AWS's settings."""
        lazy = cast("boto3.Session", LazySession(session))
        self._adopt(Billing(table_name, session=lazy, plans=plans, catalog=catalog))

    @classmethod
    def wrap(cls, billing: Billing) -> Self:
        """Return one that answers from `billing`, such as an `InMemoryBilling` or the fixture's."""
        if not isinstance(billing, Billing):
            raise TypeError(f"AsyncBilling.wrap takes a Billing, not {type(billing).__name__}.")
        wrapper = cls.__new__(cls)
        wrapper._adopt(billing)
        return wrapper

    def _adopt(self, billing: Billing) -> None:
        self._billing = billing
        self._reads, self._writes, self._syncs = Pool("read"), Pool("write"), Pool("sync")
        self._charges = Charges(self._writes)

    @property
    def plans(self) -> Mapping[str, tuple[str, ...]]:
        """Your plans, each with the names that it stands for."""
        return self._billing.plans

    @property
    def packs(self) -> frozenset[str]:
        """The price ids, lookup keys and product ids of the catalog's packs."""
        return self._billing.packs

    async def user(self, user_id: str, *, account: str | None = None) -> Access:
        """Return a user's access, over all its customers, in one strongly consistent read."""
        return await self._reads.run(self._billing.user, user_id, account=account)

    async def customer(self, customer_id: str, *, account: str | None = None) -> Access:
        """Return the access that a Stripe customer's subscriptions give, whoever their user is."""
        return await self._reads.run(self._billing.customer, customer_id, account=account)

    async def subscription(
        self, subscription_id: str, *, account: str | None = None
    ) -> Subscription | None:
        """Return a subscription, also after it has ended, or None if it is not stored."""
        return await self._reads.run(self._billing.subscription, subscription_id, account=account)

    async def order(self, session_id: str, *, account: str | None = None) -> Order | None:
        """Return an order, or None if it is not stored."""
        return await self._reads.run(self._billing.order, session_id, account=account)

    async def invoice(self, invoice_id: str, *, account: str | None = None) -> Invoice | None:
        """Return an invoice, or None if it is not stored. For its links, use `sync_invoice`."""
        return await self._reads.run(self._billing.invoice, invoice_id, account=account)

    async def subscriptions(
        self, user_id: str, *, account: str | None = None, limit: int = 100
    ) -> list[Subscription]:
        """Return a user's newest `limit` subscriptions, ended ones too, newest first."""
        return await self._reads.run(
            self._billing.subscriptions, user_id, account=account, limit=limit
        )

    async def orders(
        self, user_id: str, *, account: str | None = None, limit: int = 100
    ) -> list[Order]:
        """Return a user's newest `limit` orders, whatever their status, newest first."""
        return await self._reads.run(self._billing.orders, user_id, account=account, limit=limit)

    async def invoices(
        self, user_id: str, *, account: str | None = None, limit: int = 100
    ) -> list[Invoice]:
        """Return a user's newest `limit` invoices, whatever their status, newest first."""
        return await self._reads.run(self._billing.invoices, user_id, account=account, limit=limit)

    async def sync_checkout(
        self, session_id: str, *, expected_user: str | None = None, account: str | None = None
    ) -> CheckoutResult:
        """Read a Checkout session from Stripe now, and return what a success page shows."""
        return await self._syncs.run(
            self._billing.sync_checkout, session_id, expected_user=expected_user, account=account
        )

    async def sync_user(self, user_id: str, *, account: str | None = None) -> Access:
        """Read a user's customers from Stripe now, and return its access."""
        return await self._syncs.run(self._billing.sync_user, user_id, account=account)

    async def sync_invoice(self, invoice_id: str, *, account: str | None = None) -> Invoice | None:
        """Read an invoice from Stripe now, and return it with fresh links, or None if unknown."""
        return await self._syncs.run(self._billing.sync_invoice, invoice_id, account=account)

    async def balance(self, user_id: str, allowance: str, *, account: str | None = None) -> Balance:
        """Return how much of an allowance a user has. To use some, call `spend` alone."""
        return await self._reads.run(self._billing.balance, user_id, allowance, account=account)

    async def spend(
        self,
        user_id: str,
        allowance: str,
        amount: int = 1,
        *,
        key: Id | None = None,
        account: str | None = None,
    ) -> Spend:
        """Take `amount` from an allowance, if all of it is left. The answer is true if it was.

        If it is cancelled, it first gives back what it has charged, unless another call with this
        key relies on that. Should that fail, it logs an error that names the key.
        """
        call, charge = await self._begin(user_id, allowance, account, key)
        return await self._charges.take(charge, partial(call.spend, amount), call.withdraw)

    @asynccontextmanager
    async def spending(
        self,
        user_id: str,
        allowance: str,
        amount: int = 1,
        *,
        key: Id | None = None,
        account: str | None = None,
    ) -> AsyncIterator[Spend]:
        """Spend for a block of work, and give it back if the block raises or is cancelled.

        The charge stays if another call with this key relies on it, since that call's work may
        stand. Raises `AllowanceExceeded` if not enough is left.
        """
        call, charge = await self._begin(user_id, allowance, account, key)
        spend = await self._charges.take(charge, partial(call.spend, amount), call.withdraw)
        if not spend:
            raise AllowanceExceeded(call.allowance, amount, spend.remaining or 0)
        try:
            yield spend
        except BaseException as error:
            await self._charges.end(charge, call.withdraw, error)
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
    ) -> Reserving:
        """Hold `amount` for work whose cost is known only afterwards.

        Await it, or use it with `async with`, which settles the hold even if it is cancelled.
        """

        async def reserved() -> Hold:
            call, charge = await self._begin(user_id, allowance, account, key)
            receipt = await self._charges.take(
                charge, partial(call.reserve, amount, ttl), call.release
            )
            return Hold.of(call, receipt, finish=partial(self._charges.end, charge))

        return Reserving(reserved)

    async def settle(
        self, user_id: str, allowance: str, amount: int, *, key: Id, account: str | None = None
    ) -> Settlement:
        """End the hold with this key, and charge `amount`. It finishes even if cancelled."""
        return await self._writes.finish(
            self._billing.settle, user_id, allowance, amount, key=key, account=account
        )

    async def give_back(
        self,
        user_id: str,
        allowance: str,
        *,
        key: Id,
        amount: int | None = None,
        account: str | None = None,
    ) -> Balance:
        """Undo `amount` of a charge, or all the rest of it. It finishes even if cancelled."""
        billing = self._billing
        return await self._charges.finish(
            Charge.of(account, user_id, allowance, key),
            lambda: billing.give_back(user_id, allowance, key=key, amount=amount, account=account),
        )

    async def top_up(
        self,
        user_id: str,
        allowance: str,
        amount: int,
        *,
        key: Id | None = None,
        account: str | None = None,
    ) -> Balance:
        """Give a user `amount` of `extra`, once for a key. It finishes even if cancelled."""
        return await self._writes.finish(
            self._billing.top_up, user_id, allowance, amount, key=key, account=account
        )

    async def set_limit(
        self,
        user_id: str,
        allowance: str,
        limit: int | Literal["unlimited"] | None,
        *,
        account: str | None = None,
    ) -> Balance:
        """Give a user a quota in place of their plan's. It finishes even if cancelled."""
        return await self._writes.finish(
            self._billing.set_limit, user_id, allowance, limit, account=account
        )

    async def _begin(
        self, user_id: str, allowance: str, account: str | None, key: Id | None
    ) -> tuple[Call, Charge]:
        """Check a call's arguments, in a thread, since that may read the stack's catalog."""
        call = await self._reads.run(self._billing._about, user_id, allowance, account, key)
        return call, Charge.of(account, user_id, allowance, call.key)
