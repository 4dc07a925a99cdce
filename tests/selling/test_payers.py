"""Whose customer a user gets, with a stack that has heard of everything."""

import pytest

from billhook import AlreadyOwned, CannotChange
from billhook.store.erasure import Erasure
from tests.selling.shop import CATALOG, USER, DeployedShop


@pytest.fixture
def shop():
    return DeployedShop(catalog=CATALOG)


def pay_a_link(shop, price="pro"):
    """Somebody pays a Payment Link that names the user. Return the customer that this makes."""
    session = shop.account.begin_signup(reference=USER, prices=[price])
    shop.account.sessions[session]["payment_link"] = "plink_1"
    shop.account.complete_checkout(session)
    shop.hear()
    return shop.account.sessions[session]["customer"]


def portal(shop, user=USER):
    return shop.with_new_seller().seller.portal(user).customer


def test_a_sponsors_customer_is_not_the_users(shop):
    own = shop.seller.customer_id(USER)
    sponsor = pay_a_link(shop)
    assert shop.billing.user(USER).customer_id == sponsor
    assert portal(shop) == shop.checkout("extra").customer == own
    with pytest.raises(AlreadyOwned):
        shop.checkout("team")
    [shown] = shop.seller.overview(USER)
    assert (shown.active, shown.payment_method, shown.next_charge) == (True, None, None)


def test_a_user_can_end_what_a_sponsor_pays_for_but_cannot_make_them_pay_more(shop):
    shop.seller.customer_id(USER)
    pay_a_link(shop)
    assert shop.seller.cancel(USER).state == "scheduled"
    for call in (lambda: shop.seller.change(USER, "team"), lambda: shop.seller.resume(USER)):
        with pytest.raises(CannotChange) as raised:
            call()
        assert raised.value.reason == "other_payer"


def test_a_links_buyer_gets_its_portal_until_they_have_a_customer_of_their_own(shop):
    linked = pay_a_link(shop)
    with pytest.raises(AlreadyOwned):
        shop.checkout("pro")
    assert portal(shop) == linked
    assert shop.seller.overview(USER)[0].payment_method
    assert shop.checkout("pack").customer == portal(shop) != linked


def test_a_customer_from_the_apps_own_checkout_is_the_users(shop):
    signup = shop.account.subscribe(reference=USER, prices=["pro"])
    shop.hear()
    assert shop.seller.change(USER, "team").state == "done"
    assert portal(shop) == shop.checkout("pack").customer == signup.customer


@pytest.mark.parametrize("named_by", ["checkout", "metadata"])
def test_a_customer_that_pays_for_two_users_is_the_firsts(shop, named_by):
    customer = shop.account.create_customer()
    for user in ("boss", USER):
        naming = {"reference": user} if named_by == "checkout" else {"metadata": {"user_id": user}}
        shop.account.subscribe(customer, prices=["pro"], **naming)
        shop.pass_days(1)
    shop.hear()
    assert portal(shop, "boss") == customer != portal(shop)
    assert [each.user_id for each in shop.seller.overview(USER)] == [USER]
    shop.seller.cancel(USER, now=True)
    assert (shop.billing.user("boss").active, shop.billing.user(USER).active) == (True, False)


@pytest.mark.parametrize("seconds_later", [0, 3 * 86_400])
def test_an_erased_id_that_returns_is_a_new_person(shop, seconds_later):
    trial = {"subscription_data": {"trial_period_days": 7}}
    shop.account.cancel_subscription(shop.subscribe("team", **trial)["id"])
    first = shop.checkout("pro_for_life")
    shop.account.complete_checkout(first.id)
    shop.hear()
    erasure = Erasure(shop.world.store, None, USER)
    erasure.erase(erasure.find(), shop.now())
    shop.clock.now += seconds_later

    subscription = shop.subscribe("pro", **trial)
    assert subscription["status"] == "trialing"
    assert first.customer != subscription["customer"] == portal(shop)
    shop.pass_days(2)
    assert portal(shop) == subscription["customer"]


@pytest.mark.parametrize("price", ["pro", "pro_for_life"])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_the_portal_is_that_of_the_customer_with_the_plan(shop, price, place):
    customers = [shop.account.create_customer({"user_id": USER}) for _ in range(3)]
    if price == "pro":
        shop.account.subscribe(customers[place - 1], prices=["extra"])
        shop.hear()
        shop.account.subscribe(customers[place], prices=[price])
    else:
        shop.account.checkout(customer=customers[place], prices=[price])
    with pytest.raises(AlreadyOwned):
        shop.checkout("pro")
    assert portal(shop) == customers[place]


def test_billing_knows_of_a_change_before_its_webhook(shop):
    shop.subscribe("pro")
    shop.hear()
    shop.seller.change(USER, "team", 2)
    assert shop.billing.user(USER).plans == {"team": 2}
    shop.seller.cancel(USER, now=True)
    assert not shop.billing.user(USER)


def test_a_write_off_after_lost_access_gives_no_plan_to_either(shop):
    shop.account.after_retries = "unpaid"
    subscription = shop.subscribe("pro")
    shop.decline()
    shop.pass_days(31)
    shop.account.exhaust_retries(subscription["latest_invoice"])
    shop.hear()
    shop.account.mark_uncollectible(subscription["latest_invoice"])
    shop.hear()
    assert (subscription["status"], shop.billing.user(USER).active) == ("active", False)
    assert shop.checkout("pro").url


def test_a_trial_is_remembered_after_its_customer_is_deleted(shop):
    trial = {"subscription_data": {"trial_period_days": 7}}
    customer = shop.subscribe("pro", **trial)["customer"]
    shop.hear()
    shop.account.delete_customer(customer, "empty")
    shop.hear()
    assert shop.subscribe("pro", **trial)["status"] == "active"
