"""What `verify` asks of `Seller`, whose requests rest on facts about Stripe that are untried."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import stripe

from billhook.cli.verify.report import PLEASE_REPORT, Stuck
from billhook.cli.verify.sandbox import SEATS, Sandbox
from billhook.client import Billing
from billhook.selling import PlanChange, Seller

SUCCESS_URL = "https://example.com/"


class Selling:
    """Each method raises `Stuck` unless Stripe does what `Seller` expects."""

    def __init__(self, billing: Billing, sandbox: Sandbox, base_url: str, user_id: str) -> None:
        self._stripe = stripe.StripeClient(sandbox.api_key, base_addresses={"api": base_url})
        self._seller = Seller(billing, self._stripe)
        self._sandbox = sandbox
        self._user_id = user_id

    def upgrade(self) -> str:
        price = self._sandbox.create_higher_price()
        with _explained():
            previewed = self._seller.preview_change(self._user_id, price)
            _expect("An upgrade", self._seller.change(self._user_id, price), "done")
        if previewed.total <= 0:
            raise Stuck(f"Stripe previewed the upgrade at {previewed.total}.", PLEASE_REPORT)
        return self._sandbox.subscription_id

    def downgrade(self) -> None:
        price = self._sandbox.price_id
        with _explained():
            self._seller.preview_change(self._user_id, price)
            _expect("A downgrade", self._seller.change(self._user_id, price), "scheduled")
            shown = self._seller.overview(self._user_id)
        planned = [(item.price_id, item.quantity) for e in shown for item in e.scheduled_items]
        if planned != [(price, SEATS)]:
            raise Stuck(f"Stripe has scheduled {planned}, and not the downgrade.", PLEASE_REPORT)

    def cancel(self) -> str:
        """Cancel with the downgrade scheduled, take that back, and then cancel at once."""
        with _explained():
            _expect("A cancellation", self._seller.cancel(self._user_id), "scheduled")
            self._seller.resume(self._user_id)
            self._seller.cancel(self._user_id, now=True)
        return self._sandbox.subscription_id

    def check_out(self) -> None:
        """Open two Checkouts for one plan, and expire the one that is left."""
        sessions, price = self._stripe.v1.checkout.sessions, self._sandbox.price_id
        with _explained():
            try:
                for seats in (1, 2):
                    self._seller.checkout(self._user_id, price, seats, success_url=SUCCESS_URL)
            finally:
                left = sessions.list({"customer": self._sandbox.customer_id, "status": "open"}).data
                for each in left:
                    sessions.expire(each.id)
        if len(left) != 1:
            raise Stuck(f"Two Checkouts for one plan left {len(left)} open.", PLEASE_REPORT)


def _expect(what: str, result: PlanChange, state: str) -> None:
    if result.state != state:
        raise Stuck(f"{what} came out as {result.state}, and not as {state}.", PLEASE_REPORT)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except stripe.PermissionError:
        raise Stuck(
            "The sandbox key that you gave may not do all that Seller does.",
            "Give the sandbox's secret key.",
        ) from None
    except stripe.StripeError as error:
        said = re.sub(r"https?://\S+|\b[rs]k_\S+", "…", error.user_message or type(error).__name__)
        raise Stuck(f"A request of Seller's failed: {said}", PLEASE_REPORT) from None
