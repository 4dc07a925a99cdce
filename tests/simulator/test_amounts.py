"""Coupons, promotion codes and tax."""

import pytest
import stripe

DAY = 86_400
TAXED = {"automatic_tax": {"enabled": True}}


def code(shop, coupon, text="SPRING", **more):
    params = {"promotion": {"type": "coupon", "coupon": coupon}, "code": text}
    return shop.v1.promotion_codes.create(params | more).id


@pytest.mark.parametrize(
    ("coupon", "amounts"),
    [
        ({"percent_off": 12.5}, [875, 1000, 1000]),
        ({"percent_off": 100, "duration": "repeating", "duration_in_months": 2}, [0, 0, 1000]),
        ({"amount_off": 300, "currency": "usd", "duration": "forever"}, [700] * 3),
        ({"amount_off": 5000, "currency": "usd"}, [0, 1000, 1000]),
    ],
)
def test_a_coupon_lasts_for_its_duration_even_if_it_is_deleted(account, shop, coupon, amounts):
    id = shop.coupon(**coupon)
    subscription = shop.subscribe(discounts=[{"coupon": id}])
    shop.v1.coupons.delete(id)
    account.advance(60 * DAY)
    assert shop.billed(subscription) == [("paid", amount) for amount in amounts]
    assert bool(shop.now(subscription).discounts) == (amounts[-1] < 1000)
    with pytest.raises(stripe.InvalidRequestError, match="No such coupon"):
        shop.subscribe(discounts=[{"coupon": id}])


def test_a_coupon_for_once_outlasts_a_trial(account, shop):
    subscription = shop.subscribe(
        trial_period_days=1, discounts=[{"coupon": shop.coupon(percent_off=50)}]
    )
    read = shop.v1.subscriptions.retrieve(subscription.id, {"expand": ["discounts.source.coupon"]})
    assert read.discounts[0].source.coupon.percent_off == 50
    account.advance(32 * DAY)
    assert [amount for _, amount in shop.billed(subscription)] == [0, 500, 1000]


def test_a_proration_is_of_the_discounted_price_and_a_discount_can_be_removed(account, shop):
    subscription = shop.subscribe(
        discounts=[{"coupon": shop.coupon(percent_off=50, duration="forever")}]
    )
    shop.change(subscription, {"quantity": 3}, proration_behavior="always_invoice")
    shop.v1.subscriptions.update(subscription.id, {"discounts": ""})
    account.advance(31 * DAY)
    assert [amount for _, amount in shop.billed(subscription)] == [500, 1000, 3000]


def test_a_fixed_amount_is_spread_over_the_products_that_it_is_for(shop):
    prices = [shop.price(amount, None) for amount in (100, 100, 100, 900)]
    products = [shop.v1.prices.retrieve(price).product for price in prices[:3]]
    coupon = shop.coupon(amount_off=100, currency="usd", applies_to={"products": products})
    session = shop.session(
        *prices, mode="payment", discounts=[{"coupon": coupon}], expand=["line_items"]
    )
    assert [line.amount_discount for line in session.line_items] == [33, 34, 33, 0]
    assert shop.pay(session).payment_intent.amount_received == 1100


def test_a_buyer_types_a_promotion_code_until_it_is_used_up(shop):
    id = code(shop, shop.coupon(percent_off=20), max_redemptions=1)
    first, second = (shop.session(allow_promotion_codes=True) for _ in range(2))
    assert shop.press(shop.session().url, promotion_code="SPRING").status_code == 400
    assert "invalid" in shop.press(first.url, promotion_code="WINTER").text
    for session in (first, second):
        assert "8.00 USD" in shop.press(session.url, promotion_code="spring").text
    paid = shop.pay(first)
    assert (paid.discounts[0].promotion_code, paid.invoice.amount_paid) == (id, 800)
    assert shop.press(second.url, outcome="paid").status_code == 400
    assert shop.v1.promotion_codes.list({"code": "spring", "active": True}).data == []


def test_a_code_keeps_to_its_limits(account, clock, shop):
    coupon, buyer = shop.coupon(percent_off=20), shop.subscribe().customer
    limits = {
        "another customer": {"customer": shop.customer()},
        "first purchase": {"restrictions": {"first_time_transaction": True}},
        "larger purchase": {
            "restrictions": {"minimum_amount": 1001, "minimum_amount_currency": "usd"}
        },
        "no longer active": {"expires_at": clock.now + 1},
    }
    offers = {
        why: {"promotion_code": code(shop, coupon, None, **each)} for why, each in limits.items()
    }
    offers["not in the currency"] = {"coupon": shop.coupon(amount_off=1, currency="eur")}
    offers["has expired"] = {"coupon": shop.coupon(percent_off=1, redeem_by=clock.now + 1)}
    account.advance(2)
    for why, offer in offers.items():
        with pytest.raises(stripe.InvalidRequestError, match=why):
            shop.subscribe(customer=buyer, discounts=[offer])


def test_automatic_tax_is_zero_until_a_rate_is_set(account, shop):
    taxed, untaxed = shop.subscribe(**TAXED), shop.subscribe()
    account.set_automatic_tax(20)
    account.advance(31 * DAY)
    assert shop.billed(taxed) == [("paid", 1000), ("paid", 1200)]
    assert shop.billed(untaxed) == [("paid", 1000)] * 2


@pytest.mark.parametrize(
    ("behavior", "tax", "total"), [("exclusive", 180, 1080), ("inclusive", 150, 900)]
)
@pytest.mark.parametrize("mode", ["payment", "subscription"])
def test_a_session_and_its_invoice_agree_on_discount_and_tax(
    account, shop, mode, behavior, tax, total
):
    account.set_automatic_tax(20)
    price = shop.price(interval="month" if mode == "subscription" else None, tax_behavior=behavior)
    more = {"invoice_creation": {"enabled": True}} if mode == "payment" else {}
    discounts = [{"coupon": shop.coupon(percent_off=10)}]
    session = shop.pay(shop.session(price, mode=mode, discounts=discounts, **TAXED, **more))
    details, invoice = session.total_details, session.invoice
    assert (session.amount_subtotal, details.amount_discount, details.amount_tax) == (
        1000,
        100,
        tax,
    )
    assert (invoice.total_discount_amounts[0].amount, invoice.total_taxes[0].amount) == (100, tax)
    assert (invoice.subtotal, invoice.total_excluding_tax) == (1000, total - tax)
    (charge,) = shop.v1.charges.list()
    assert session.amount_total == invoice.amount_paid == charge.amount == total


def test_a_lines_own_tax_rate_comes_before_the_default(account, shop):
    low, high = (
        shop.v1.tax_rates.create(
            {"display_name": "VAT", "inclusive": False, "percentage": percent}
        ).id
        for percent in (7, 19)
    )
    lines = [
        {"price": shop.price(), "quantity": 1, "tax_rates": [low]},
        {"price": shop.price(), "quantity": 1},
    ]
    session = shop.pay(
        shop.session(line_items=lines, subscription_data={"default_tax_rates": [high]})
    )
    account.advance(31 * DAY)
    assert session.amount_total == 2260
    assert shop.billed(session.subscription) == [("paid", 2260)] * 2
