import pytest
import requests
import stripe

from billhook.local.server import serve


@pytest.fixture
def api_url(sim, monkeypatch):
    monkeypatch.setattr(stripe, "enable_telemetry", False)
    with serve(sim) as url:
        yield url


@pytest.fixture
def sdk(sim, api_url):
    return stripe.StripeClient(sim.api_key, base_addresses={"api": api_url})


class Shop:
    """An app's ordinary calls, made through the SDK."""

    def __init__(self, sdk):
        self.v1 = sdk.v1

    def price(self, amount=1000, interval="month", name="Pro", **more):
        recurring = {"recurring": {"interval": interval}} if interval else {}
        params = {"currency": "usd", "unit_amount": amount, "product_data": {"name": name}}
        return self.v1.prices.create(params | recurring | more).id

    def customer(self, card="visa", **more):
        """A customer whose default is this test card, or who has none."""
        if card:
            default = {"default_payment_method": f"pm_card_{card}"}
            more |= {"payment_method": f"pm_card_{card}", "invoice_settings": default}
        return self.v1.customers.create(more).id

    def use_card(self, customer, card):
        method = self.v1.payment_methods.attach(f"pm_card_{card}", {"customer": customer}).id
        self.v1.customers.update(customer, {"invoice_settings": {"default_payment_method": method}})
        return method

    def subscribe(self, amount=1000, card="visa", **more):
        params = {"customer": self.customer(card), "items": [{"price": self.price(amount)}]}
        return self.v1.subscriptions.create(params | more)

    def change(self, subscription, item, **more):
        items = [{"id": subscription["items"].data[0].id, **item}]
        return self.v1.subscriptions.update(subscription.id, {"items": items, **more})

    def now(self, subscription):
        return self.v1.subscriptions.retrieve(subscription.id, {"expand": ["latest_invoice"]})

    def billed(self, subscription):
        """The status and amount of each of its invoices, oldest first."""
        found = self.v1.invoices.list({"subscription": subscription.id, "limit": 100})
        return [(each.status, each.amount_due) for each in reversed(found.data)]

    def coupon(self, **params):
        return self.v1.coupons.create(params).id

    def session(self, *prices, mode="subscription", **more):
        lines = [{"price": price, "quantity": 1} for price in prices or [self.price()]]
        params = {"mode": mode, "line_items": lines, "success_url": "http://127.0.0.1:1/thanks"}
        return self.v1.checkout.sessions.create(params | more)

    def pay(self, session):
        """Press the page's button, and return the session with all that it has made."""
        assert self.press(session.url, outcome="paid").status_code == 303
        expand = ["invoice", "payment_intent", "subscription"]
        return self.v1.checkout.sessions.retrieve(session.id, {"expand": expand})

    def invoice(self, amount=900, card="visa", **more):
        """An open one-off invoice."""
        customer = more.pop("customer", None) or self.customer(card)
        id = self.v1.invoices.create({"customer": customer, **more}).id
        self.v1.invoice_items.create({"customer": customer, "invoice": id, "amount": amount})
        return self.v1.invoices.finalize_invoice(id)

    def press(self, url, **form):
        return requests.post(url, form, allow_redirects=False, timeout=30)


@pytest.fixture
def shop(sdk):
    return Shop(sdk)


@pytest.fixture
def told(sim):
    """Returns the types of the events since it was last called."""
    return lambda: [event.type for event in sim.take_events()]
