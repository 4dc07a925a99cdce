"""What plans include, and when a window opens."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from dateutil.relativedelta import relativedelta
from msgspec.structs import replace

from billhook.allowances.windows import window_at
from billhook.formats.funding import seconds
from billhook.simulator.account.cards import CARDS
from billhook.simulator.account.changes import Change
from billhook.testing import InMemoryBilling, sample_invoice, sample_order, sample_subscription


def subscribed(shop, used=0, **how):
    signup = shop.account.subscribe(reference="u_1", **how)
    shop.play()
    assert not used or shop.spend(used)
    return signup


def declines(shop, signup):
    shop.account.update_subscription(
        signup.subscription,
        default_payment_method=shop.account.create_card(CARDS["chargeCustomerFail"]),
    )


def status(shop):
    return shop.billing.user("u_1").subscriptions[0].status


@pytest.mark.parametrize("period", ["day", "month", "year"])
def test_windows_are_whole_periods_from_the_anchor_in_both_directions(period):
    draw = random.Random(1)
    for _ in range(500):
        anchor = datetime(2028, 1, 27, tzinfo=UTC) + timedelta(hours=draw.randrange(40 * 24))
        number = draw.randrange(-30, 30)
        start, end = (anchor + relativedelta(**{f"{period}s": n}) for n in (number, number + 1))
        for time in (start, end - timedelta(microseconds=1)):
            window = window_at(seconds(time), period, seconds(anchor))
            assert window[:2] == (seconds(start), seconds(end))


def test_without_a_subscription_the_month_is_the_calendars(catalog):
    billing = InMemoryBilling(sample_order("ltd"), catalog=catalog, lifetime_prices="ltd")
    billing.spend("u_42", "generations", 900, key="k")
    balance = billing.balance("u_42", "generations")
    assert (balance.remaining, f"{balance.resets_at:%d %H:%M:%S%z}") == (100, "01 00:00:00+0000")
    billing.advance(days=31)
    assert billing.give_back("u_42", "generations", key="k").remaining == 1000


def test_distinct_plans_add_up_and_seats_multiply(catalog):
    held = [sample_subscription(plan, quantity=3) for plan in ("pro", "pro_yearly", "team", "team")]
    billing = InMemoryBilling(*held, sample_subscription("team", status="unpaid"), catalog=catalog)
    assert billing.balance("u_42", "generations").included == 1000 + 6 * 500
    assert billing.spend("u_42", "projects", 10**9, key="k").remaining is None
    assert billing.balance("u_42", "projects").to_dict() == {
        **{"included": None, "used": 10**9, "extra": 0, "remaining": None, "resets_at": None},
        **{"reason": "plan", "starts_at": None, "paid": 0, "pending": 0, "owed": 0, "held": 0},
    }


def test_a_feature_gives_its_plan_and_a_price_in_no_plan_gives_the_free_amount(catalog):
    billing = InMemoryBilling(sample_subscription("other"), catalog=catalog)
    assert billing.balance("u_42", "generations").included == 20
    billing.set_features("cus_sample", ["team"])
    assert billing.balance("u_42", "generations").included == 500


def test_a_row_without_an_anchor_has_the_same_window_as_with_it(catalog):
    began = datetime.now(UTC).replace(microsecond=0) - timedelta(days=3)
    sample = sample_subscription(billing_anchor=None, started_at=None, created_at=began)
    sample = replace(sample, items=(replace(sample.items[0], current_period_start=began),))
    billing = InMemoryBilling(sample, catalog=catalog)
    billing.spend("u_42", "generations", 5, key="k")
    billing.add(replace(sample, billing_anchor=began))
    assert billing.balance("u_42", "generations").used == 5


def test_a_yearly_plan_resets_each_month_without_any_event(shop):
    shop.account.create_price("pro_yearly", interval="year")
    signup = subscribed(shop, 1000, prices=["pro_yearly"])
    anchor = shop.billing.subscription(signup.subscription).billing_anchor
    assert shop.balance().resets_at == anchor + relativedelta(months=1)
    shop.hook.clock.skip(seconds=(shop.balance().resets_at - anchor).total_seconds() - 60)
    assert not shop.spend()
    shop.hook.clock.skip(seconds=61)
    assert shop.spend().remaining == 999


def test_use_stays_over_a_change_of_plan_and_the_free_month_over_a_subscription(shop):
    shop.spend(20)
    shop.account.create_price("team")
    signup = subscribed(shop, 800)
    for seats, remaining in ((3, 700), (1, 0)):
        shop.account.portal_change(signup.subscription, "team", seats)
        shop.play()
        assert (shop.balance().used, shop.balance().remaining) == (800, remaining)
    shop.account.cancel_subscription(signup.subscription)
    shop.play()
    assert (shop.balance().included, shop.balance().remaining) == (20, 0)


def test_no_window_opens_after_the_end_though_its_event_is_late(shop):
    shop.account.cancel_at_period_end(subscribed(shop, 900).subscription)
    shop.play()
    shop.hook.clock.skip(days=32)
    assert shop.balance().remaining == 100


def test_a_paid_change_does_not_open_the_window_of_an_unpaid_renewal(catalog):
    subscription = sample_subscription()
    billing = InMemoryBilling(subscription, catalog=catalog)
    billing.spend("u_42", "generations", 900, key="k")
    billing.advance(days=31)
    billing.add(replace(subscription, status="past_due"))
    billing.add(sample_invoice(paid=False, subscription_id=subscription.id))
    billing.add(
        sample_invoice(subscription_id=subscription.id, billing_reason="subscription_update")
    )
    assert billing.balance("u_42", "generations").remaining == 100


def test_no_window_opens_before_the_failed_invoice_is_stored(shop):
    signup = subscribed(shop, 900)
    shop.hook.clock.skip(days=31, minutes=1)
    shop.account.renew(signup.subscription, paid=False)
    shop.play(e for e in shop.hook.stripe.take_events() if not e.type.startswith("invoice."))
    assert (status(shop), shop.balance().remaining) == ("past_due", 100)


@pytest.mark.parametrize("restart", [False, True])
def test_an_unpaid_change_neither_opens_a_window_nor_closes_the_paid_one(shop, restart):
    signup = subscribed(shop, 1000)
    shop.pass_time(days=35)
    assert shop.spend(600)
    shop.hook.clock.skip(days=1)
    declines(shop, signup)
    items = [
        e | {"quantity": 2}
        for e in shop.account.subscriptions[signup.subscription]["items"]["data"]
    ]
    change = Change({"items": items}, proration="always_invoice", restart=restart)
    shop.account.change_subscription(signup.subscription, change)
    shop.play()
    assert (status(shop), shop.balance().remaining) == ("past_due", 400)
    shop.hook.clock.skip(days=32)
    assert shop.balance().remaining == 400


def test_a_counter_keeps_only_its_last_windows(shop):
    shop.deploy(resets="day")
    for day in range(11):
        assert shop.spend(20, key=f"day {day}")
        shop.hook.clock.skip(days=1)
    assert shop.billing.give_back("u_1", "generations", key="day 0").remaining == 20
    [counter], _ = shop.usage.of_user(None, "u_1")
    assert list(counter.used.values()) == [20] * 8
