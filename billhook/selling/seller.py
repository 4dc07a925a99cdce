"""What an app calls to sell."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

from billhook.client import ANY_ID, MAX_ID_LENGTH, Billing
from billhook.errors import CheckoutUnavailable
from billhook.formats.rows import ErasureRow
from billhook.formats.schema import digest
from billhook.formats.settings import SyncSettings
from billhook.models import NO_ACCESS, Access
from billhook.selling import grants, offers, overviews, portals, sessions
from billhook.selling.api import Api, sdk, together
from billhook.selling.buyer import Buyer, refuse, stored_row
from billhook.selling.changes import Change
from billhook.selling.checkouts import Checkout
from billhook.selling.customers import Customers
from billhook.selling.endings import Endings
from billhook.selling.memory import Memory
from billhook.selling.models import NextCharge, Offer, PlanChange, SubscriptionOverview
from billhook.selling.prices import Prices

if TYPE_CHECKING:
    import stripe

_CUSTOMER = ("customer", "customer_account", "customer_creation")
_OWN_CUSTOMER = "Seller uses the user's own customer"
PRICES_KEPT_SECONDS = 30
SEARCH_LAG_SECONDS = 3600
"""The longest that Stripe says a new customer may be missing from a search."""


class Seller:
    """Makes the calls to Stripe that apps get wrong. Make one, and share it between threads.

    No method depends on a webhook having arrived. Further keywords go to Stripe as they are, and
    Stripe's errors come back as they are. With Stripe Connect, pass the connected `account`.

    Every method raises `TypeError` for a user that is None, `ValueError` for an argument that
    cannot work, and `CheckoutUnavailable` or `CatalogUnavailable` if the stack cannot be read.
    """

    def __init__(self, billing: Billing, stripe_client: "stripe.StripeClient") -> None:
        """Sell the plans that `billing` knows, with the app's own `stripe_client`."""
        if not hasattr(stripe_client, "v1"):
            raise TypeError("Pass Seller a stripe.StripeClient, such as StripeClient(api_key).")
        self._billing = billing
        self._stripe = stripe_client
        self._prices = Memory(seconds=PRICES_KEPT_SECONDS, size=1000)
        self._customers = Memory(seconds=SEARCH_LAG_SECONDS, size=10_000)

    def customer_id(self, user_id: str, *, account: str | None = None, **params: Any) -> str:
        """Return the user's one customer, which is made if need be, and set `params` on it."""
        buyer, customers = self._about(user_id, account)
        buyer.named_in(params)
        id = (customers.own() or customers.make()).id
        if params:
            buyer.api.send(buyer.api.v1.customers.update, id, params=params)
        return id

    def checkout(
        self,
        user_id: str,
        price: str,
        quantity: int = 1,
        *,
        repeat_trial: bool = False,
        account: str | None = None,
        **params: Any,
    ) -> "stripe.checkout.Session":
        """Return a Checkout session, and expire the user's open ones for it or an alternative.

        Args:
            user_id: The buyer, who is named on the session and on all that it makes.
            price: A price's id or lookup key. The session's mode follows from it.
            quantity: How many. A metered price has none.
            repeat_trial: Keep the trial in `subscription_data` for a user who has had one.
            account: The connected account, if any.
            params: For the session, such as `success_url`. `line_items` come after `price`, and
                `customer_email` goes to a customer who has no address yet.

        Raises:
            AlreadyOwned: The user has the price's plan or an alternative to it, or their payment
                for that is on its way or overdue.
        """
        _check_whole("quantity", quantity)
        refuse(params, _CUSTOMER, _OWN_CUSTOMER)
        sessions.check_shapes(params)
        while True:
            buyer, customers = self._about(user_id, account)
            try:
                checkout = Checkout(buyer, customers, price, quantity, params, repeat_trial)
                return cast("stripe.checkout.Session", checkout.open())
            except sdk().InvalidRequestError:
                # The price may have been made or replaced since it was read.
                if not buyer.prices.has_recalled:
                    raise
                self._prices.clear()

    def change(
        self,
        user_id: str,
        price: str,
        quantity: int | None = None,
        now: bool | None = None,
        *,
        account: str | None = None,
    ) -> PlanChange:
        """Change the price or the seats of the user's subscription, and keep all else of it.

        Args:
            user_id: The subscriber.
            price: A recurring price's id or lookup key. It replaces the item of its own plan, or
                of an alternative.
            quantity: The seats. None keeps them.
            now: By default, what costs more or has a longer interval happens now, once it is paid.
                The rest waits for the period's end, and a later call replaces it.
            account: The connected account, if any.

        Raises:
            CannotChange: The user pays for no such subscription themselves.
            AlreadyOwned: The user owns the price's plan for life.
        """
        result = self._change(user_id, price, quantity, now, account).make()
        self._tell_billing(user_id, account)
        return result

    def preview_change(
        self,
        user_id: str,
        price: str,
        quantity: int | None = None,
        now: bool | None = None,
        *,
        account: str | None = None,
    ) -> NextCharge:
        """Return the first charge after that `change`: today's, or else the next renewal's."""
        return self._change(user_id, price, quantity, now, account).preview()

    def cancel(
        self,
        user_id: str,
        plan: str | None = None,
        now: bool = False,
        *,
        account: str | None = None,
    ) -> PlanChange:
        """End the user's subscription to `plan`, or all of them, at the period's end or `now`.

        Nothing is refunded. Raises `CannotChange` if the user has never had such a subscription.
        """
        _check_flag("now", now)
        result = Endings(*self._about(user_id, account), plan).cancel(now=now)
        self._tell_billing(user_id, account)
        return result

    def resume(
        self, user_id: str, plan: str | None = None, *, account: str | None = None
    ) -> PlanChange:
        """Take back the cancellation of `plan`, or every one. A grant still ends.

        Raises `CannotChange` if it has ended, and `AlreadyOwned` if it was since bought for life.
        """
        result = Endings(*self._about(user_id, account), plan).resume()
        self._tell_billing(user_id, account)
        return result

    def prices(self, user_id: str | None = None, *, account: str | None = None) -> list[Offer]:
        """Return the catalog's active prices and, for a user, what they can do with each."""
        if user_id is not None:
            return offers.for_user(*self._about(user_id, account))
        api = Api(self._stripe, account)
        return offers.for_anybody(self._prices_for(api, self._billing._settings(), NO_ACCESS))

    def portal(
        self, user_id: str, *, account: str | None = None, **params: Any
    ) -> "stripe.billing_portal.Session":
        """Return a session of Stripe's portal, where the user sees invoices and changes cards."""
        refuse(params, _CUSTOMER, _OWN_CUSTOMER)
        buyer, customers = self._about(user_id, account)
        visit = params | {"customer": portals.customer_to_visit(buyer, customers).id}
        session = buyer.api.send(buyer.api.v1.billing_portal.sessions.create, params=visit)
        return cast("stripe.billing_portal.Session", session)

    def grant(
        self,
        user_id: str,
        price: str,
        *,
        days: int,
        quantity: int = 1,
        account: str | None = None,
        **params: Any,
    ) -> "stripe.Subscription":
        """Give a recurring price for free, as a subscription that ends after 1 to 730 `days`.

        While a grant of that price runs, this returns it. For more days or other seats, a new one
        replaces it. A subscription that the user pays for is left as it is.
        """
        _check_whole("days", days, grants.MAX_DAYS)
        _check_whole("quantity", quantity)
        refuse(params, _CUSTOMER, _OWN_CUSTOMER)
        refuse(params, grants.TERMS, "a grant is free, and ends after its days")
        self._prices.clear()
        grant = grants.give(*self._about(user_id, account), price, days, quantity, params)
        return cast("stripe.Subscription", grant)

    def overview(self, user_id: str, *, account: str | None = None) -> list[SubscriptionOverview]:
        """Read the user's live subscriptions from Stripe now, newest first. It changes nothing."""
        return overviews.overviews(*self._about(user_id, account))

    def _change(
        self, user_id: str, price: str, quantity: int | None, now: bool | None, account: str | None
    ) -> Change:
        if quantity is not None:
            _check_whole("quantity", quantity)
        if now is not None:
            _check_flag("now", now)
        # No page of Stripe's shows the price before it is charged, so it is read anew.
        self._prices.clear()
        return Change(*self._about(user_id, account), price, quantity, now)

    def _tell_billing(self, user_id: str, account: str | None) -> None:
        """The app's next page may come before the webhook, which does the same."""
        with suppress(CheckoutUnavailable):
            self._billing.sync_user(user_id, account=account)

    def _about(self, user_id: str, account: str | None) -> tuple[Buyer, Customers]:
        billing, id = self._billing, str(user_id).strip()
        if not ANY_ID.fullmatch(id):
            raise ValueError(f"A user's id must be text of 1 to {MAX_ID_LENGTH} characters.")
        stored, erasure, settings = together(
            lambda: billing.user(user_id, account=account),
            lambda: stored_row(billing, ErasureRow, account, digest(id)),
            billing._settings,
        )
        api = Api(self._stripe, account)
        buyer = Buyer(
            id=id,
            key=settings.user_id_key,
            stored=stored,
            erased_at=erasure.erased_at if erasure else None,
            now=billing._clock.now(),
            api=api,
            prices=self._prices_for(api, settings, stored),
            billing=billing,
        )
        return buyer, Customers(buyer, self._customers)

    def _prices_for(self, api: Api, settings: SyncSettings, stored: Access) -> Prices:
        plans = self._billing._catalog().to_plans(settings.lifetime_prices)
        return Prices(api, plans, self._prices, stored)


def _check_whole(name: str, value: object, most: int | None = None) -> None:
    if type(value) is not int or not 1 <= value <= (most or value):
        limit = f"from 1 to {most}" if most else "of 1 or more"
        raise ValueError(f"{name} must be a whole number {limit}, not {value!r}.")


def _check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
