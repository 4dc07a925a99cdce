from datetime import UTC, datetime

import pytest

from billhook import AlreadyOwned, CannotChange
from tests.selling.shop import USER

MAY_1 = datetime(2027, 5, 1, tzinfo=UTC)
WITH_EXTRA = {"line_items": [{"price": "extra", "quantity": 2}]}


@pytest.fixture
def shop(either_mode):
    return either_mode


@pytest.mark.parametrize("before", [None, "downgrade", "unpaid upgrade", "portal"])
def test_a_cancellation_ends_it_with_the_period_and_nothing_more_is_paid(shop, before):
    subscription = shop.subscribe("pro")
    if before == "portal":
        shop.account.portal_cancel(subscription["id"])
    elif before:
        shop.decline()
        shop.seller.change(USER, "basic" if before == "downgrade" else "pro_yearly")
    results = shop.race(*[lambda: shop.seller.cancel(USER)] * 2)
    assert {(each.state, each.at) for each in results} == {("scheduled", MAY_1)}
    shop.pay_open_invoices()
    shop.pass_days(29)
    assert shop.held == {"pro": 1}
    shop.pass_days(2)
    assert (shop.held, shop.paid) == ({}, [2000])
    assert shop.seller.cancel(USER).state == "done"


def test_cancelling_now_refunds_nothing_and_bills_what_is_unbilled(shop):
    subscription = shop.subscribe("pro")
    shop.pass_days(15)
    shop.account.portal_change(subscription["id"], quantity=2, proration="create_prorations")
    results = shop.race(*[lambda: shop.seller.cancel(USER, now=True)] * 2)
    shop.pass_days(1)
    assert ({each.state for each in results}, shop.held, shop.paid) == ({"done"}, {}, [2000, 1000])


@pytest.mark.parametrize("by", ["seller", "portal", "schedule"])
def test_resume_takes_back_a_cancellation_however_it_was_made(shop, by):
    id = shop.subscribe("pro")["id"]
    if by == "schedule":
        schedule = shop.v1.subscription_schedules.create({"from_subscription": id})
        shop.v1.subscription_schedules.update(schedule.id, {"end_behavior": "cancel"})
    elif by == "portal":
        shop.account.portal_cancel(id)
    else:
        shop.seller.cancel(USER)
    assert {each.state for each in shop.race(*[lambda: shop.seller.resume(USER)] * 2)} == {"done"}
    shop.pass_days(31)
    assert shop.paid == [2000, 2000]


def test_cancelling_again_on_the_same_day_takes_effect(shop):
    shop.subscribe("pro")
    for call in [shop.seller.cancel, shop.seller.resume] * 2 + [shop.seller.cancel]:
        call(USER)
    shop.pass_days(31)
    assert shop.held == {}


def test_resume_leaves_a_scheduled_change_and_the_end_of_a_grant_alone(shop):
    shop.subscribe("pro")
    shop.seller.grant(USER, "team", days=5)
    shop.seller.change(USER, "basic")
    shop.seller.resume(USER)
    shop.pass_days(31)
    assert shop.held == {"basic": 1}


@pytest.mark.parametrize(
    ("plan", "left"),
    [(None, {}), ("pro", {"extra": 1}), ("extra", {"pro": 1}), ("price_pro", {"extra": 1})],
)
@pytest.mark.parametrize("now", [True, False])
def test_a_plan_that_is_named_ends_alone(shop, plan, left, now):
    shop.subscribe("pro"), shop.subscribe("extra")
    for _ in range(2):
        shop.seller.cancel(USER, plan, now)
    shop.pass_days(0 if now else 31)
    assert shop.held == left


@pytest.mark.parametrize("now", [True, False])
def test_an_add_on_leaves_the_subscription_that_it_shares(shop, now):
    shop.subscribe("pro", **WITH_EXTRA)
    shop.seller.change(USER, "basic")
    for _ in range(2):
        assert shop.seller.cancel(USER, "extra", now).state == ("done" if now else "scheduled")
    assert ("extra" in shop.held) != now
    shop.pass_days(31)
    assert (shop.held, shop.paid) == ({"basic": 1}, [2800, 1000])


def test_an_add_on_that_was_to_leave_can_stay(shop):
    shop.subscribe("pro", **WITH_EXTRA)
    shop.seller.cancel(USER, "extra")
    shop.seller.resume(USER, "extra")
    shop.pass_days(31)
    assert shop.paid == [2800, 2800]


def test_the_base_plan_takes_the_add_ons_of_its_subscription_with_it(shop):
    shop.subscribe("pro", **WITH_EXTRA)
    shop.seller.cancel(USER, "pro")
    shop.pass_days(31)
    assert shop.held == {}


@pytest.mark.parametrize("status", ["incomplete", "paused", "unpaid"])
def test_one_with_no_paid_time_left_ends_at_once(shop, status):
    shop.account.create_subscription(shop.seller.customer_id(USER), prices=["pro"], status=status)
    assert (shop.seller.cancel(USER).state, shop.held) == ("done", {})


def test_what_has_ended_or_was_never_there_is_named(shop):
    with pytest.raises(CannotChange, match="no subscription"):
        shop.seller.cancel(USER)
    shop.subscribe("pro")
    with pytest.raises(CannotChange, match="no subscription to 'por'"):
        shop.seller.cancel(USER, "por")
    with pytest.raises(ValueError, match="plan must be"):
        shop.seller.cancel(USER, True)
    shop.seller.cancel(USER, now=True)
    with pytest.raises(CannotChange, match="no subscription"):
        shop.seller.resume(USER)


def test_a_plan_that_was_since_bought_for_life_is_not_resumed(shop):
    shop.subscribe("pro")
    shop.seller.cancel(USER)
    shop.account.complete_checkout(shop.checkout("pro_for_life").id)
    with pytest.raises(AlreadyOwned):
        shop.seller.resume(USER)
