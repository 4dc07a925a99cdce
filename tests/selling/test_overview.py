import json
from datetime import UTC, date, datetime

import pytest


@pytest.fixture
def signup(buy, account):
    return account.signup_of(account.complete_checkout(buy("monthly", quantity=2).id))


def test_a_stranger_has_nothing_and_gets_no_customer(seller, account):
    assert seller.overview("u_1") == []
    assert not account.customers


def test_the_next_charge_is_what_is_then_charged(seller, buy, sdk, account, pass_days):
    account.set_automatic_tax(10)
    coupon = sdk.v1.coupons.create({"percent_off": 25, "duration": "forever"}).id
    terms = {"discounts": [{"coupon": coupon}], "automatic_tax": {"enabled": True}}
    account.complete_checkout(buy("monthly", quantity=2, **terms).id)
    [shown] = seller.overview("u_1")
    charge = shown.next_charge
    assert (charge.total, charge.tax, charge.discount, charge.currency) == (1650, 150, 500, "usd")
    assert charge.at == datetime(2027, 2, 15, 8, tzinfo=UTC)
    assert (shown.scheduled_items, shown.unpaid_invoice, shown.granted) == ((), None, False)
    assert json.loads(json.dumps(shown.to_dict()))["next_charge"]["total"] == 1650
    pass_days(32)
    assert [each["amount"] for each in account.charges.values()] == [1650, 1650]


def test_the_card_is_the_subscriptions_own_before_the_customers(seller, sdk, account, signup):
    other = sdk.v1.payment_methods.attach("pm_card_mastercard", {"customer": signup.customer})
    default = {"invoice_settings": {"default_payment_method": other.id}}
    sdk.v1.customers.update(signup.customer, default)
    card = seller.overview("u_1")[0].payment_method
    assert (card.type, card.brand, card.last4) == ("card", "visa", "4242")

    account.payment_methods[other.id]["card"].update(exp_year=2032, exp_month=2)
    account.update_subscription(signup.subscription, default_payment_method=None)
    card = seller.overview("u_1")[0].payment_method
    assert (card.brand, card.last4, card.expires) == ("mastercard", "4444", date(2032, 2, 29))


def test_an_older_card_is_shown_too(seller, sdk, account, signup):
    account.update_subscription(signup.subscription, default_payment_method=None)
    assert seller.overview("u_1")[0].payment_method is None
    sdk.v1.customers.update(signup.customer, {"source": "tok_visa"})
    card = seller.overview("u_1")[0].payment_method
    assert (card.type, card.brand, card.last4) == ("card", "visa", "4242")


@pytest.mark.parametrize("stop", ["cancel_at_period_end", "pause_collection"])
def test_nothing_is_due_from_one_that_ends_or_rests(seller, account, signup, stop):
    getattr(account, stop)(signup.subscription)
    assert seller.overview("u_1")[0].next_charge is None
    account.cancel_subscription(signup.subscription)
    assert seller.overview("u_1") == []


def test_a_planned_change_shows_its_items_and_its_price(seller, account, signup):
    account.portal_change(signup.subscription, "team", 1, at_period_end=True)
    [shown] = seller.overview("u_1")
    [item] = shown.scheduled_items
    assert [each.lookup_key for each in shown.items] == ["monthly"]
    assert (item.lookup_key, item.quantity, item.unit_amount) == ("team", 1, 5000)
    assert (shown.next_charge.total, shown.next_charge.at) == (5000, item.current_period_start)


def test_a_failed_renewal_shows_where_to_pay_until_it_is_paid(seller, account, signup):
    invoice = account.renew(signup.subscription, paid=False)
    owed = seller.overview("u_1")[0].unpaid_invoice
    assert (owed.id, owed.amount_remaining, owed.user_id) == (invoice, 2000, "u_1")
    assert owed.hosted_invoice_url
    account.retry_invoice(invoice, paid=True)
    assert seller.overview("u_1")[0].unpaid_invoice is None


def test_a_grant_shows_its_end_and_no_charge(seller):
    seller.grant("u_1", "monthly", days=10)
    [shown] = seller.overview("u_1")
    assert (shown.granted, shown.next_charge) == (True, None)
    assert shown.ends_at == datetime(2027, 1, 25, 8, tzinfo=UTC)
