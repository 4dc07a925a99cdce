"""A shop with a catalog, whose users pay, spend and fail to pay for 110 days before an upgrade.

Each user's story is a generator that yields the day of its next step. The recorder plays the
stories with the pipeline and the app running. A test plays only what happens in Stripe.
"""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from heapq import heappop, heappush
from unittest.mock import patch

from stripe import StripeClient

from billhook import Billing
from tests.harness import Harness, SkippingClock
from tests.released.recorded import HERE
from tests.released.stories import DEPLOYED, scene, set_clock

CATALOG = HERE / "catalog.json"
ALLOWANCES = ("generations", "exports", "projects")
LAST_DAY = 110
UPGRADED = DEPLOYED + timedelta(days=LAST_DAY, hours=3)
RENEWALS = (31, 61, 92)
"""The days on which a monthly subscription from day 0 renews."""


@contextmanager
def deployed(emulator):
    settings = {"announce_from": DEPLOYED.isoformat(), "lifetime_prices": "ltd", "catalog": CATALOG}
    with (
        patch.object(SkippingClock, "skipped", DEPLOYED - datetime.now(UTC)),
        Harness.running(emulator, **settings) as hook,
    ):
        session = hook.pipeline.emulator.session
        hook.billing = Billing(hook.deployment.state_table, session=session, catalog=CATALOG)
        with scene(hook, "prices", 0):
            hook.account.create_price("pro", amount=2000)
            hook.account.create_price(
                "pro_yearly", amount=20_000, interval="year", product="prod_pro"
            )
            hook.account.create_price("team", amount=1000)
            hook.account.create_price("ltd", amount=29_900, interval=None)
            hook.account.create_price("pack", amount=1000, interval=None)
        yield hook


class User:
    """What one user does. Without `running`, the stack and the app are left out."""

    def __init__(self, hook, id, running):
        self.hook, self.account, self.id, self.running = hook, hook.account, id, running
        addresses = {"api": hook.deployment.stripe_api}
        self.stripe = StripeClient(hook.stripe.api_key, base_addresses=addresses).v1
        self.spends = []

    def settle(self):
        if self.running:
            self.hook.play()

    def subscribe(self, price="pro", outcome="paid", **how):
        session = self.account.begin_signup(metadata={"user_id": self.id}, prices=[price], **how)
        return self.account.signup_of(self.account.complete_checkout(session, outcome))

    def buy(self, price, quantity=1):
        return self.account.checkout(reference=self.id, prices=[price], quantity=quantity)

    def grant(self, days):
        """Give the Team plan as 0.3.0's `Seller.grant` did."""
        free = {"percent_off": 100, "duration": "forever", "max_redemptions": 1}
        coupon = self.stripe.coupons.create(free | {"applies_to": {"products": ["prod_team"]}})
        terms = {
            "customer": self.account.create_customer({"user_id": self.id}),
            "items": [{"price": "price_team"}],
            "metadata": {"user_id": self.id, "billhook_grant": "prod_team"},
            "discounts": [{"coupon": coupon.id}],
            "trial_period_days": days,
            "trial_settings": {"end_behavior": {"missing_payment_method": "cancel"}},
            "cancel_at_period_end": True,
        }
        return self.stripe.subscriptions.create(terms)

    def set_seats(self, subscription, seats, **how):
        [item] = self.account.subscriptions[subscription]["items"]["data"]
        change = {"items": [{"id": item["id"], "quantity": seats}]}
        self.stripe.subscriptions.update(subscription, change | how)

    def write_off_renewal(self, subscription):
        invoice = self.account.renew(subscription, paid=False)
        self.settle()
        self.account.mark_uncollectible(invoice)
        # To Stripe a write-off settles the invoice, which 0.3.0's simulator did not know.
        if self.account.subscriptions[subscription]["status"] != "active":
            self.account.update_subscription(subscription, status="active")

    def lose_dispute(self, invoice):
        dispute = self.account.dispute(invoice)
        self.settle()
        self.account.update_dispute(dispute, "lost")

    def spend(self, amount, key, allowance="generations"):
        answer = self.call("spend", allowance, amount, key=key)
        if self.running:
            assert answer, (self.id, key)
            call = {"user_id": self.id, "allowance": allowance, "amount": amount, "key": key}
            self.spends.append(call | {"at": self.hook.clock.now(), "answer": answer.to_dict()})

    def call(self, name, *arguments, **keywords):
        self.settle()
        if self.running:
            return getattr(self.hook.billing, name)(self.id, *arguments, **keywords)
        return None


def payer(user):
    yield 0
    signup = user.subscribe()
    for project in ("first", "second", "deleted"):
        user.spend(1, project, "projects")
    for day in RENEWALS:
        yield day
        user.account.renew(signup.subscription)
        user.spend(300, f"day {day}")
    yield LAST_DAY
    user.spend(100, "half given back")
    user.call("give_back", "generations", key="half given back", amount=50)
    user.call("give_back", "projects", key="deleted")
    user.call("top_up", "generations", 70, key="gift")
    user.buy("pack")
    user.spend(4, "today", "exports")


def yearly(user):
    yield 10
    user.subscribe("pro_yearly")
    user.spend(1000, "first month")
    yield 105
    user.spend(250, "this month")


def team(user):
    yield 95
    user.subscribe("team", quantity=3)
    user.spend(1200, "this month")
    user.spend(1, "first", "projects")


def more_seats(user):
    yield 90
    signup = user.subscribe("team")
    yield 105
    user.set_seats(signup.subscription, 5, proration_behavior="always_invoice")
    user.spend(700, "this month")


def two_plans(user):
    yield 85
    user.subscribe()
    yield 100
    user.subscribe("team", quantity=2)
    user.spend(1500, "this month")


def free(user):
    yield 100
    user.spend(15, "this month")
    user.spend(1, "first", "projects")


def trial(user):
    yield 104
    user.subscribe(trial_days=14)
    user.spend(40, "in the trial")


def for_life(user):
    yield 95
    user.buy("ltd")
    user.spend(600, "this month")


def packs(user):
    yield 96
    user.buy("pack", 2)
    user.spend(320, "beyond the free ones")


def pack_refunded(user):
    yield 97
    order = user.buy("pack")
    user.spend(220, "before the refund")
    user.account.refund(order)


def canceled(user):
    yield 93
    signup = user.subscribe()
    user.spend(500, "before the end")
    yield 99
    user.account.cancel_subscription(signup.subscription)


def bounced(user):
    yield 80
    signup = user.subscribe("pro_yearly", "processing")
    yield 85
    user.account.settle_checkout(signup.session, paid=False)


def bounced_beside_team(user):
    yield from bounced(user)
    yield 100
    user.subscribe("team")


def debit_under_way(user):
    yield 108
    user.subscribe("pro_yearly", "processing")


def dispute_lost(user):
    yield 20
    signup = user.subscribe("pro_yearly")
    yield 70
    user.lose_dispute(signup.invoice)


def dispute_lost_earlier(user):
    yield 61
    signup = user.subscribe()
    yield 75
    user.lose_dispute(signup.invoice)
    yield 92
    user.account.renew(signup.subscription)


def dispute_open(user):
    yield 100
    user.account.dispute(user.subscribe().invoice)


def refunded(user):
    yield 100
    user.account.refund(user.subscribe().invoice)


def written_off(user):
    yield 0
    signup = user.subscribe()
    for day in RENEWALS:
        yield day
        user.write_off_renewal(signup.subscription)


def written_off_lately(user):
    yield 61
    signup = user.subscribe()
    yield 92
    user.write_off_renewal(signup.subscription)


def arrears(user):
    yield 0
    signup = user.subscribe()
    for day in RENEWALS:
        yield day
        user.account.renew(signup.subscription, paid=False)


def retrying(user):
    yield 75
    signup = user.subscribe()
    user.spend(900, "last paid month")
    yield 106
    user.account.renew(signup.subscription, paid=False)


def paused(user):
    yield 0
    signup = user.subscribe()
    user.account.pause_collection(signup.subscription)
    for day in RENEWALS:
        yield day
        user.account.renew(signup.subscription)


def granted(user):
    yield 100
    user.grant(30)
    user.spend(100, "in the grant")


def grant_overrun(user):
    yield 90
    grant = user.grant(7)
    yield 91
    card = user.account.create_card(customer=grant.customer)
    kept = {"default_payment_method": card, "cancel_at_period_end": False}
    user.set_seats(grant.id, 100, **kept)
    yield 97
    user.account.renew(grant.id)


STORIES = {
    f"u_{story.__name__}": story
    for story in (
        *(payer, yearly, team, more_seats, two_plans, free, trial, for_life, packs, pack_refunded),
        *(canceled, bounced, bounced_beside_team, debit_under_way, refunded, paused),
        *(dispute_lost, dispute_lost_earlier, dispute_open, granted, grant_overrun),
        *(written_off, written_off_lately, arrears, retrying),
    )
}


def before_the_upgrade(hook, *, running=False):
    """Play every story, in the order of time. Returns the spends, with their answers."""
    users, steps = [User(hook, id, running) for id in STORIES], []
    for place, user in enumerate(users):
        story = STORIES[user.id](user)
        heappush(steps, (next(story), place, story))
    while steps:
        day, place, story = heappop(steps)
        user = users[place]
        # Each user has a minute of their own, so that the clock never goes back.
        with scene(hook, f"{user.id[2:].replace('_', '')}{day}x", day * 24 + 1 + place / 60):
            if (following := next(story, None)) is not None:
                heappush(steps, (following, place, story))
            user.settle()
    set_clock(hook, UPGRADED - timedelta(hours=1))
    return [spend for user in users for spend in user.spends]


def during_the_upgrade(hook, deliver=lambda: None):
    """A pack and a sign-up whose events are on the queue while the functions are replaced."""
    with scene(hook, "queued", LAST_DAY * 24 + 2.9):
        user = User(hook, "u_queued", running=False)
        user.buy("pack")
        user.subscribe()
        deliver()
    set_clock(hook, UPGRADED)


def balances(hook, user_ids=tuple(STORIES)):
    return {
        id: {name: hook.billing.balance(id, name).to_dict() for name in ALLOWANCES}
        for id in user_ids
    }
