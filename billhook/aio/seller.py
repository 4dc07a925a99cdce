"""What an async app calls to sell."""

from typing import TYPE_CHECKING, Any

from billhook.aio.billing import AsyncBilling
from billhook.aio.threads import Pool
from billhook.client import Billing
from billhook.selling import NextCharge, Offer, PlanChange, Seller, SubscriptionOverview

if TYPE_CHECKING:
    import stripe


class AsyncSeller:
    """`Seller` for asyncio: the same calls, results and errors, awaited. Make one, and share it.

    Calls run in up to 32 threads of their own. One that has begun goes on to its end if its caller
    is cancelled, so it leaves nothing half done in Stripe.
    """

    def __init__(
        self, billing: AsyncBilling | Billing, stripe_client: "stripe.StripeClient"
    ) -> None:
        """Sell the plans that `billing` knows, with the app's own `stripe_client`.

        The client must allow sync calls, as it does unless it is given another `http_client`.
        """
        sync = billing._billing if isinstance(billing, AsyncBilling) else billing
        self._seller = Seller(sync, stripe_client)
        self._pool = Pool("sell")

    async def customer_id(self, user_id: str, *, account: str | None = None, **params: Any) -> str:
        """Return the user's one customer, which is made if need be, and set `params` on it."""
        return await self._pool.run(self._seller.customer_id, user_id, account=account, **params)

    async def checkout(
        self,
        user_id: str,
        price: str,
        quantity: int = 1,
        *,
        repeat_trial: bool = False,
        account: str | None = None,
        **params: Any,
    ) -> "stripe.checkout.Session":
        """Return a Checkout session. Raises `AlreadyOwned` if the user has the price's plan."""
        return await self._pool.run(
            self._seller.checkout,
            user_id,
            price,
            quantity,
            repeat_trial=repeat_trial,
            account=account,
            **params,
        )

    async def change(
        self,
        user_id: str,
        price: str,
        quantity: int | None = None,
        now: bool | None = None,
        *,
        account: str | None = None,
    ) -> PlanChange:
        """Change the price or the seats of the user's subscription, and keep all else of it."""
        return await self._pool.run(
            self._seller.change, user_id, price, quantity, now, account=account
        )

    async def preview_change(
        self,
        user_id: str,
        price: str,
        quantity: int | None = None,
        now: bool | None = None,
        *,
        account: str | None = None,
    ) -> NextCharge:
        """Return the first charge after that `change`: today's, or else the next renewal's."""
        preview = self._seller.preview_change
        return await self._pool.run(preview, user_id, price, quantity, now, account=account)

    async def cancel(
        self,
        user_id: str,
        plan: str | None = None,
        now: bool = False,
        *,
        account: str | None = None,
    ) -> PlanChange:
        """End the user's subscription to `plan`, or all of them, at the period's end or `now`."""
        return await self._pool.run(self._seller.cancel, user_id, plan, now, account=account)

    async def resume(
        self, user_id: str, plan: str | None = None, *, account: str | None = None
    ) -> PlanChange:
        """Take back the cancellation of `plan`, or every one. A grant still ends."""
        return await self._pool.run(self._seller.resume, user_id, plan, account=account)

    async def prices(
        self, user_id: str | None = None, *, account: str | None = None
    ) -> list[Offer]:
        """Return the catalog's active prices and, for a user, what they can do with each."""
        return await self._pool.run(self._seller.prices, user_id, account=account)

    async def portal(
        self, user_id: str, *, account: str | None = None, **params: Any
    ) -> "stripe.billing_portal.Session":
        """Return a session of Stripe's portal, where the user sees invoices and changes cards."""
        return await self._pool.run(self._seller.portal, user_id, account=account, **params)

    async def grant(
        self,
        user_id: str,
        price: str,
        *,
        days: int,
        quantity: int = 1,
        account: str | None = None,
        **params: Any,
    ) -> "stripe.Subscription":
        """Give a recurring price for free, as a subscription that ends after 1 to 730 `days`."""
        grant = self._seller.grant
        return await self._pool.run(
            grant, user_id, price, days=days, quantity=quantity, account=account, **params
        )

    async def overview(
        self, user_id: str, *, account: str | None = None
    ) -> list[SubscriptionOverview]:
        """Read the user's live subscriptions from Stripe now, newest first. It changes nothing."""
        return await self._pool.run(self._seller.overview, user_id, account=account)
