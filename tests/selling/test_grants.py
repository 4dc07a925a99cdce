import pytest

from billhook import AlreadyOwned
from billhook.simulator.account.cards import CARDS


def statuses(account):
    return sorted(each["status"] for each in account.subscriptions.values())


@pytest.fixture
def with_card(seller, account):
    account.replace_card(seller.customer_id("u_1"), CARDS["visa"])


@pytest.mark.usefixtures("with_card")
@pytest.mark.parametrize("days", [1, 45])
def test_a_grant_ends_on_its_day_and_charges_no_saved_card(seller, account, pass_days, days):
    account.set_automatic_tax(20)
    grant = seller.grant("u_1", "monthly", days=days, automatic_tax={"enabled": True})
    assert grant.metadata["user_id"] == "u_1"
    pass_days(days - 1)
    assert statuses(account) == ["trialing"]
    pass_days(1)
    assert statuses(account) == ["canceled"]
    pass_days(40)
    assert not account.charges
    assert {each["total"] for each in account.invoices.values()} == {0}


@pytest.mark.usefixtures("with_card")
def test_a_grant_whose_end_is_taken_back_in_the_portal_still_never_charges(
    seller, account, pass_days
):
    account.keep_subscription(seller.grant("u_1", "monthly", days=5).id)
    pass_days(70)
    assert len(account.invoices) > 1
    assert not account.charges


def test_without_a_card_it_ends_even_then(seller, account, pass_days):
    account.keep_subscription(seller.grant("u_1", "monthly", days=5).id)
    pass_days(5)
    assert statuses(account) == ["canceled"]


def test_a_double_click_grants_once(seller, account, at_once, pass_days):
    def grant():
        return seller.grant("u_1", "monthly", days=30).id

    ids = at_once("/v1/coupons", grant, grant, grant)
    pass_days(2)
    assert {*ids, grant()} == set(account.subscriptions)
    assert len(account.subscriptions) == 1


def test_simultaneous_grants_that_differ_leave_the_longer(seller, account, at_once, pass_days):
    at_once("/v1/coupons", *[lambda n=n: seller.grant("u_1", "monthly", days=n) for n in (2, 9)])
    assert statuses(account) == ["canceled", "trialing"]
    pass_days(8)
    assert statuses(account) == ["canceled", "trialing"]


def test_a_longer_grant_replaces_a_running_one_and_a_shorter_does_not(seller, account):
    first, longer, shorter = (seller.grant("u_1", "monthly", days=n).id for n in (7, 30, 3))
    assert first != longer == shorter
    assert statuses(account) == ["canceled", "trialing"]


def test_a_grant_that_was_withdrawn_can_be_given_again_on_the_same_day(seller, account):
    account.cancel_subscription(seller.grant("u_1", "monthly", days=7).id)
    assert seller.grant("u_1", "monthly", days=7).status == "trialing"


def test_a_grant_neither_keeps_a_user_from_paying_nor_touches_what_they_pay_for(
    seller, buy, account
):
    seller.grant("u_1", "monthly", days=7)
    account.complete_checkout(buy("monthly").id)
    seller.grant("u_1", "monthly", days=9)
    assert statuses(account) == ["active", "canceled", "trialing"]
    with pytest.raises(AlreadyOwned):
        buy("monthly")


@pytest.mark.parametrize(
    ("price", "params", "says"),
    [
        ("ltd", {"days": 7}, "recurring"),
        ("monthly", {"days": 0}, "1 to 730"),
        ("monthly", {"days": 731}, "1 to 730"),
        ("monthly", {"days": 7, "add_invoice_items": [{"price": "pack"}]}, "add_invoice_items"),
        ("monthly", {"days": 7, "cancel_at_period_end": False}, "cancel_at_period_end"),
    ],
)
def test_a_grant_that_could_charge_or_not_end_is_refused(seller, account, price, params, says):
    with pytest.raises(ValueError, match=says):
        seller.grant("u_1", price, **params)
    assert not account.customers


@pytest.mark.parametrize(("days", "left"), [(30, 30), (5, 20), (60, 60)])
@pytest.mark.parametrize("seats", [10, 1])
def test_a_grant_of_other_seats_replaces_the_running_one_and_takes_no_days(shop, seats, days, left):
    shop.seller.grant("u_1", "pro", days=30, quantity=3)
    shop.pass_days(10)
    first, again = (shop.seller.grant("u_1", "pro", days=days, quantity=seats) for _ in range(2))
    [shown] = shop.seller.overview("u_1")
    assert (first.id, shop.held, shown.granted_quantity) == (again.id, {"pro": seats}, seats)
    assert (shown.ends_at - shop.now()).days == (shown.grant_ends_at - shop.now()).days == left


@pytest.mark.usefixtures("with_card")
def test_a_grant_that_has_outlasted_its_days_is_replaced(seller, account, pass_days):
    first = account.keep_subscription(seller.grant("u_1", "monthly", days=5).id)
    pass_days(6)
    assert seller.overview("u_1")[0].withheld == "grant_ended"
    assert seller.grant("u_1", "monthly", days=5).id != first
    assert statuses(account) == ["canceled", "trialing"]
