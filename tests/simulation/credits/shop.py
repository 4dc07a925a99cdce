"""A shop with one customer, on the real pipeline. Pro is $20 for 1,000 credits a month."""

import json
from functools import cache
from typing import NamedTuple
from urllib.parse import urlencode

from billhook.formats import catalog
from billhook.simulator.account.objects import ENDED
from billhook.simulator.account.records import Impossible
from rigs.simulation.pipeline import Pipeline
from rigs.simulation.scheduler import Worker

USER = "u_1"
HOUR, DAY = 3600, 86_400
FREE = 20


class Offer(NamedTuple):
    """A line of the price list."""

    plan: str
    cents: int
    credits: int
    """For each window."""
    interval: str = "month"
    per_seat: bool = False

    def quota(self, quantity):
        return self.credits * (quantity if self.per_seat else min(quantity, 1))


PRICES = {
    "starter": Offer("starter", 0, 50),
    "pro": Offer("pro", 2000, 1000),
    "pro_yearly": Offer("pro", 20_000, 1000, "year"),
    "team": Offer("team", 1000, 500, per_seat=True),
    "team_yearly": Offer("team", 10_000, 500, "year", per_seat=True),
    "boost": Offer("boost", 500, 250),
}


@cache
def catalog_with(resets):
    plans = {each.plan: [f"prod_{each.plan}"] for each in PRICES.values()}
    quotas = {e.plan: {"per_seat": e.credits} if e.per_seat else e.credits for e in PRICES.values()}
    credits = {"resets": resets, "free": FREE, "plans": quotas}
    return catalog.load({"plans": plans, "add_ons": ["boost"], "allowances": {"credits": credits}})


def offer_of(price_id):
    return PRICES[price_id.removeprefix("price_")]


def quota_of(subscription, seats=None):
    """What the price list gives for a subscription's present items."""
    items = subscription["items"]["data"]
    return sum(offer_of(e["price"]["id"]).quota(seats or e["quantity"]) for e in items)


class Shop(Pipeline):
    def __init__(self, resets="month", billing_mode="flexible", **settings):
        super().__init__(catalog=catalog_with(resets), **settings)
        self.resets, self.account = resets, self.stripe.platform
        self.account.billing_mode = billing_mode
        for name, each in PRICES.items():
            product = f"prod_{each.plan}"
            self.account.create_price(
                name, amount=each.cents, interval=each.interval, product=product
            )
        self.customer = self.account.create_customer({"user_id": USER})
        self.pay_with(self.account.create_card(customer=self.customer))
        self.stripe.take_events()
        self.undelivered = []
        self.app = self.billing(Worker(self.scheduler), self.catalog)
        self.spends = 0
        self._consumer = Worker(self.scheduler)
        self._invoke = self.consumer(self._consumer)

    @property
    def now(self):
        return int(self.scheduler.now)

    # Stripe

    def post(self, path, method="POST", **parameters):
        """Call Stripe's API, as an app does. Raises `Impossible` if it refuses."""
        headers = {"Authorization": f"Bearer {self.stripe.api_key}"}
        form = urlencode(list(_flattened(parameters)))
        query, body = ("", form.encode()) if method == "POST" else (form, b"")
        status, _, answer = self.stripe.answer(method, f"/v1/{path}", query, headers, body)
        assert status < 500, answer
        if status != 200:
            raise Impossible(json.loads(answer)["error"]["message"])
        return json.loads(answer)

    def pay_with(self, method):
        self.post(f"customers/{self.customer}", invoice_settings={"default_payment_method": method})

    @property
    def subscriptions(self):
        """The live ones, oldest first."""
        return [e for e in self.account.subscriptions.values() if e["status"] not in ENDED]

    def invoices(self, *statuses):
        return [each for each in self.account.invoices.values() if each["status"] in statuses]

    def describe(self):
        """Their subscriptions and their newest invoice, in a line."""
        held = [
            f"{item['quantity']} {item['price']['lookup_key']} ({each['status']})"
            for each in self.subscriptions
            for item in each["items"]["data"]
        ]
        billed = [
            f"{each['status']} {[line['amount'] for line in each['lines']['data']]}"
            for each in list(self.account.invoices.values())[-1:]
        ]
        return "; ".join([*held, *billed])

    def pass_time(self, seconds):
        self.scheduler.now += seconds
        self.account.advance(0)

    # billhook

    @property
    def has_news(self):
        """Whether any event is on its way."""
        self.undelivered += filter(self.is_subscribed, self.stripe.take_events())
        return bool(self.undelivered)

    def take_events(self):
        """Return the events that are on their way, for `work`."""
        sent, self.undelivered = self.undelivered if self.has_news else [], []
        return sent

    def work(self, events=None):
        """Deliver events, by default all, and let one consumer work until the queue is empty."""
        self.deliver(self.take_events() if events is None else events)
        self._consumer.runs_on = True
        while not self.is_drained():
            self.scheduler.now = max(self.scheduler.now, self.next_visible_at())
            for queue in self.queues:
                self._invoke(10, queue)
        assert not self.dlq.waiting, "An event has gone to the dead-letter queue."

    def balance(self):
        return self.app.balance(USER, "credits")

    def spend(self, amount):
        self.spends += 1
        return self.app.spend(USER, "credits", amount, key=self.spends)

    def spend_all(self):
        """Spend until nothing is left, and return how much that was."""
        total = 0
        while left := self.balance().remaining:
            assert self.spend(left), "A spend of what the balance showed was refused."
            total += left
        return total


def _flattened(value, name=""):
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(each, f"{name}[{key}]" if name else key)
    elif value is not None:
        yield name, str(value).lower() if isinstance(value, bool) else value
