"""How many of a `Seller` call's Stripe requests wait for one another, and how many there are.

Each answer is held back for a while, and the figure is the longest run of requests of which none
began before the one before it had ended. Every call is made by a new `Seller`, with nothing cached.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from billhook import Seller
from rigs.selling import Answer, Line, billing_for_seller
from rigs.simulation.pipeline import Pipeline

LATENCY_SECONDS = 0.2
BUSY_HOUR_CUSTOMERS = 400
INVOICES = 30
CATALOG = {"plans": {"basic": ["basic"], "pro": ["pro", "pro_for_life"], "team": ["team"]}}
SALE: dict[str, Any] = {"success_url": "http://127.0.0.1:9/", "customer_email": "a@example.com"}


class Count(NamedTuple):
    round_trips: int
    requests: int
    reads: int


class Shop:
    def __init__(self, *, has_webhooks: bool) -> None:
        self._pipeline = Pipeline(catalog=CATALOG)
        self._consumers = self._pipeline.start_consumers() if has_webhooks else []
        self._line = Line(self._pipeline.stripe)
        self.account = self._pipeline.stripe.platform
        for name, amount in {"basic": 1000, "pro": 2000, "team": 5000}.items():
            self.account.create_price(name, amount=amount)
        self.account.create_price("pro_for_life", interval=None)

    def customer_with_invoices(self, user: str) -> None:
        """Each invoice has a price of its own."""
        v1, customer = self._line.client().v1, self.account.create_customer({"user_id": user})
        for number in range(INVOICES):
            price = self.account.create_price(f"work_{number}", interval=None)
            invoice = v1.invoices.create({"customer": customer}).id
            v1.invoice_items.create(
                {"customer": customer, "invoice": invoice, "pricing": {"price": price}}
            )
            self.account.pay_invoice(invoice, None, "paid")

    def pass_a_busy_hour(self) -> None:
        if self._consumers:
            self._pipeline.deliver()
            self._pipeline.drain(self._consumers)
        self._pipeline.scheduler.now += 3600
        for _ in range(BUSY_HOUR_CUSTOMERS):
            self.account.create_customer()

    def count(self, call: Callable[[Seller], object]) -> Count:
        spans = []

        def slowly(method: str, path: str, send: Callable[[], Answer]) -> Answer:
            began, answer = time.monotonic(), send()
            time.sleep(LATENCY_SECONDS)
            spans.append((time.monotonic(), began, method))
            return answer

        self._line.around = slowly
        call(Seller(billing_for_seller(self._pipeline), self._line.client()))
        self._line.around = None
        chain, free_at = 0, 0.0
        for ended, began, _ in sorted(spans):
            if began >= free_at:
                chain, free_at = chain + 1, ended
        return Count(chain, len(spans), sum(method == "GET" for _, _, method in spans))


TARGETS: dict[str, Callable[[Seller], object]] = {
    "checkout_round_trips": lambda seller: seller.checkout("new", "pro", **SALE),
    "checkout_round_trips_returning": lambda seller: seller.checkout("returning", "pro", **SALE),
    "overview_round_trips": lambda seller: seller.overview("subscriber"),
}
OTHERS: dict[str, Callable[[Seller], object]] = {
    "portal": lambda seller: seller.portal("subscriber"),
    "prices": lambda seller: seller.prices("subscriber"),
    "preview_change": lambda seller: seller.preview_change("subscriber", "team"),
    "upgrade": lambda seller: seller.change("subscriber", "team"),
    "cancel": lambda seller: seller.cancel("subscriber"),
    "resume": lambda seller: seller.resume("subscriber"),
    "downgrade": lambda seller: seller.change("subscriber", "basic"),
    "grant": lambda seller: seller.grant("subscriber", "pro", days=7),
}


def measure() -> dict[str, Any]:
    """A target's figure is the worse of two: with every webhook delivered, and with none."""
    heard = _counts(TARGETS | OTHERS, has_webhooks=True)
    unheard = _counts(TARGETS, has_webhooks=False)
    worst = {key: max(heard[key].round_trips, unheard[key].round_trips) for key in TARGETS}
    calls = {key.replace("_round_trips", ""): each._asdict() for key, each in heard.items()}
    return worst | {"seller_calls": calls}


def _counts(
    calls: dict[str, Callable[[Seller], object]], *, has_webhooks: bool
) -> dict[str, Count]:
    shop = Shop(has_webhooks=has_webhooks)
    shop.customer_with_invoices("returning")
    shop.account.subscribe(shop.account.create_customer({"user_id": "subscriber"}), prices=["pro"])
    shop.pass_a_busy_hour()
    return {key: shop.count(call) for key, call in calls.items()}
