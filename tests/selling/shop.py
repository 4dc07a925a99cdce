"""A shop with tiers and an add-on, whose `Seller` reaches the simulated Stripe without a socket."""

import threading
from datetime import UTC, datetime
from types import SimpleNamespace

from billhook import Seller
from billhook.simulator import SimulatedStripe
from billhook.simulator.account.cards import CARDS
from billhook.testing import InMemoryBilling
from rigs.selling import Line, billing_for_seller
from tests.world import World

USER = "u_1"
DAY = 86_400
BACK = {"success_url": "http://127.0.0.1:1/thanks"}
START = int(datetime(2027, 4, 1, tzinfo=UTC).timestamp())
"""April has 30 days, so half a period is 15."""
PRICES = {
    "free": ("free", 0, "month"),
    "basic": ("basic", 1000, "month"),
    "pro": ("pro", 2000, "month"),
    "pro_yearly": ("pro", 20_000, "year"),
    "pro_for_life": ("pro", 50_000, None),
    "team": ("team", 5000, "month"),
    "extra": ("extra", 400, "month"),
    "extra_large": ("extra", 800, "month"),
    "pack": ("pack", 500, None),
}
"""By lookup key: the product, the amount and the interval."""
CATALOG = {
    "plans": {
        "free": ["free"],
        "basic": ["basic"],
        "pro": ["pro", "pro_yearly", "pro_for_life"],
        "team": ["team"],
        "extra": ["extra", "extra_large"],
    },
    "add_ons": ["extra"],
    "allowances": {"credits": {"resets": "month", "packs": {"pack": 100}}},
}


class Shop:
    """No webhook ever reaches its `Billing`."""

    def __init__(self, mode="flexible", catalog=CATALOG, retries=0):
        self.clock, self.stripe, self.billing = self._deploy(catalog)
        self.clock.now = START
        self.account = self.stripe.platform
        self.account.billing_mode = mode
        for key, (product, amount, interval) in PRICES.items():
            self.account.create_price(
                key, amount=amount, interval=interval, product=f"prod_{product}"
            )
        self.line = Line(self.stripe)
        self.sdk = self.line.client(retries)
        self.v1 = self.sdk.v1
        self.with_new_seller()

    def _deploy(self, catalog):
        billing = InMemoryBilling(catalog=catalog)
        billing._clock = self
        clock = SimpleNamespace(now=START)
        return clock, SimulatedStripe(clock=lambda: clock.now, seed=1), billing

    def with_new_seller(self):
        """As in another process, which remembers nothing."""
        self.seller = Seller(self.billing, self.sdk)
        return self

    def now(self):
        return datetime.fromtimestamp(self.clock.now, UTC)

    def checkout(self, price, quantity=1, user=USER, **params):
        return self.seller.checkout(user, price, quantity, **BACK, **params)

    def subscribe(self, price, quantity=1, outcome="paid", **params):
        """Buy through Checkout, and return the subscription as Stripe keeps it."""
        session = self.checkout(price, quantity, **params)
        self.account.complete_checkout(session.id, outcome)
        return self.account.subscriptions[self.account.sessions[session.id]["subscription"]]

    def pass_days(self, days):
        self.clock.now += int(days * DAY)
        self.account.advance(0)

    def decline(self):
        self.account.replace_card(self.seller.customer_id(USER), CARDS["chargeCustomerFail"])

    def pay_open_invoices(self):
        method = self.account.replace_card(self.seller.customer_id(USER), CARDS["visa"])
        for id, invoice in list(self.account.invoices.items()):
            if invoice["status"] == "open":
                self.account.pay_invoice(id, method)

    @property
    def paid(self):
        """Each amount that was collected, in order."""
        return [e["amount"] for e in self.account.charges.values() if e["status"] == "succeeded"]

    @property
    def held(self):
        """The seats of each price, over the subscriptions that have not ended."""
        return {
            item["price"]["id"].removeprefix("price_"): item.get("quantity")
            for each in self.live
            for item in each["items"]["data"]
        }

    @property
    def live(self):
        ended = ("canceled", "incomplete_expired")
        return [each for each in self.account.subscriptions.values() if each["status"] not in ended]

    @property
    def payable(self):
        return [id for id, each in self.account.sessions.items() if each["status"] == "open"]

    def before(self, path_end, action):
        """Have something happen once, just before the next write to such a path."""
        actions = [action]

        def around(method, path, send):
            if method != "GET" and path.endswith(path_end) and actions:
                actions.pop()()
            return send()

        self.line.around = around

    def race(self, *calls):
        """Make calls at once. None makes its first write until all have read, or have finished."""
        arrived, everybody = set(), threading.Condition()
        results = [None] * len(calls)

        def arrive():
            with everybody:
                arrived.add(threading.get_ident())
                everybody.notify_all()

        def around(method, path, send):
            if method != "GET":
                arrive()
                with everybody:
                    assert everybody.wait_for(lambda: len(arrived) >= len(calls), timeout=30)
            return send()

        def run(number):
            try:
                results[number] = calls[number]()
            except Exception as error:  # noqa: BLE001 - it is raised below
                results[number] = error
            arrive()

        self.line.around = around
        threads = [threading.Thread(target=run, args=[n]) for n in range(len(calls))]
        for each in threads:
            each.start()
        for each in threads:
            each.join()
        self.line.around = None
        if errors := [each for each in results if isinstance(each, Exception)]:
            raise errors[0]
        return results


class DeployedShop(Shop):
    """Its stack hears of what has happened in Stripe when it is told to."""

    def _deploy(self, catalog):
        self.world = World(catalog=catalog)
        return self.world.scheduler, self.world.stripe, billing_for_seller(self.world)

    def hear(self):
        self.world.play()
