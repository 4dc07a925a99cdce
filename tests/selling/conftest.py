"""A Seller on the simulated Stripe, over HTTP. No webhook is ever delivered to its Billing."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import stripe

from billhook import Seller
from billhook.local.server import serve
from billhook.testing import InMemoryBilling
from tests.selling.shop import Shop

PRICES = {
    "monthly": {"unit_amount": 1000, "recurring": {"interval": "month"}},
    "yearly": {"unit_amount": 9000, "recurring": {"interval": "year"}},
    "team": {"unit_amount": 5000, "recurring": {"interval": "month"}},
    "ltd": {"unit_amount": 29900},
    "pack": {"unit_amount": 500},
}


class Wire:
    """Stands before the simulator. `before[path]` runs once, just before a POST to that path."""

    def __init__(self, sim):
        self.sim, self.before = sim, {}

    def __call__(self, environ, start_response):
        if environ["REQUEST_METHOD"] == "POST" and self.before.get(environ["PATH_INFO"]):
            self.before[environ["PATH_INFO"]].pop()()
        return self.sim(environ, start_response)


@pytest.fixture
def wire(sim):
    return Wire(sim)


@pytest.fixture
def client_with(wire, monkeypatch):
    monkeypatch.setattr(stripe, "enable_telemetry", False)
    with serve(wire) as url:
        yield lambda key: stripe.StripeClient(key, base_addresses={"api": url})


@pytest.fixture
def sdk(sim, client_with):
    return client_with(sim.api_key)


@pytest.fixture
def make_prices():
    def make(sdk, **options):
        return {
            key: sdk.v1.prices.create(
                terms | {"lookup_key": key, "currency": "usd", "product_data": {"name": key}},
                options,
            )
            for key, terms in PRICES.items()
        }

    return make


@pytest.fixture
def prices(sdk, make_prices):
    return make_prices(sdk)


@pytest.fixture
def billing():
    return InMemoryBilling(plans={"pro": ["monthly", "yearly", "ltd"]}, lifetime_prices=["ltd"])


@pytest.fixture
def seller(billing, sdk, prices):
    return Seller(billing, sdk)


@pytest.fixture
def buy(seller):
    def buy(price, user="u_1", **params):
        return seller.checkout(user, price, success_url="http://127.0.0.1:1/thanks", **params)

    return buy


@pytest.fixture
def pass_days(clock, account):
    def pass_days(days):
        for _ in range(days):
            clock.now += 86_400
            account.advance(0)

    return pass_days


@pytest.fixture
def at_once(wire):
    """Runs calls in threads. None of them writes to `path` until all are about to."""

    def run(path, *calls):
        barrier = threading.Barrier(len(calls), timeout=30)
        wire.before[path] = [barrier.wait] * len(calls)
        with ThreadPoolExecutor(len(calls)) as pool:
            return [each.result() for each in [pool.submit(call) for call in calls]]

    return run


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture(params=["flexible", "classic"])
def either_mode(request):
    """A shop in each of Stripe's billing modes."""
    return Shop(request.param)
