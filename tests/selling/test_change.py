from datetime import UTC, datetime

import pytest
import stripe

from billhook import AlreadyOwned, CannotChange
from billhook.simulator.account.cards import CARDS
from tests.selling.shop import DAY, USER, Shop

MAY_1 = datetime(2027, 5, 1, tzinfo=UTC)
TRIAL = {"subscription_data": {"trial_period_days": 10}}


@pytest.fixture
def shop(either_mode):
    return either_mode


def halfway(shop, price, quantity=1, **params):
    subscription = shop.subscribe(price, quantity, **params)
    shop.pass_days(15)
    return subscription


def asks_for(result, invoice):
    return result.state == "needs_payment" and invoice["hosted_invoice_url"] in result.pay_url


def test_an_upgrade_is_paid_for_now_and_keeps_the_seats_and_the_renewal_date(shop):
    halfway(shop, "pro", 2)
    shown = shop.seller.preview_change(USER, "team")
    result = shop.seller.change(USER, "team")
    assert (result.state, result.at, result.pay_url) == ("done", shop.now(), None)
    assert (shop.held, shown.amount_due, shown.at) == ({"team": 2}, 3000, shop.now())
    shop.pass_days(16)
    assert shop.paid == [4000, 3000, 10_000]


def test_more_seats_come_now_and_fewer_at_the_periods_end(shop):
    halfway(shop, "pro")
    assert shop.seller.change(USER, "pro", 5).state == "done"
    assert shop.seller.change(USER, "pro", 3).state == "scheduled"
    assert shop.held == {"pro": 5}
    shop.pass_days(16)
    assert (shop.held, shop.paid) == ({"pro": 3}, [2000, 4000, 6000])


def test_a_longer_interval_begins_now_and_is_paid_in_full(shop):
    halfway(shop, "pro")
    assert shop.seller.preview_change(USER, "pro_yearly").amount_due == 19_000
    assert shop.seller.change(USER, "pro_yearly").state == "done"
    shop.pass_days(360)
    assert shop.paid == [2000, 19_000]


def test_a_downgrade_waits_for_the_periods_end_and_goes_on_from_there(shop):
    subscription = halfway(shop, "team", 2)
    shown = shop.seller.preview_change(USER, "basic")
    result = shop.seller.change(USER, "basic")
    assert (result.state, result.at, shop.held) == ("scheduled", MAY_1, {"team": 2})
    assert (shown.total, shown.at) == (2000, MAY_1)
    shop.pass_days(80)
    assert (shop.held, shop.paid) == ({"basic": 2}, [10_000, 2000, 2000, 2000])
    assert subscription["schedule"] is None


def test_a_shorter_interval_waits_for_the_years_end_and_is_then_collected(shop):
    halfway(shop, "pro_yearly")
    assert shop.seller.preview_change(USER, "pro").total == 2000
    assert shop.seller.change(USER, "pro").at == datetime(2028, 4, 1, tzinfo=UTC)
    shop.pass_days(385)
    assert shop.paid == [20_000, 2000, 2000]


def test_now_overrules_both_ways(shop):
    halfway(shop, "pro")
    assert shop.seller.change(USER, "pro_yearly", now=False).state == "scheduled"
    shop.pass_days(16)
    assert shop.paid == [2000, 20_000]
    assert shop.seller.change(USER, "basic", now=True).state == "done"
    assert (shop.held, shop.paid) == ({"basic": 1}, [2000, 20_000])
    assert shop.account.customers[shop.seller.customer_id(USER)]["balance"] < -18_000


@pytest.mark.parametrize(
    ("later", "held", "paid"),
    [
        ("free", {"free": 1}, [2000]),
        ("pro", {"pro": 1}, [2000, 2000]),
        ("team", {"team": 1}, [2000, 1500, 5000]),
        ("pro_yearly", {"pro_yearly": 1}, [2000, 19_000]),
    ],
)
def test_a_later_change_replaces_one_that_is_scheduled(shop, later, held, paid):
    halfway(shop, "pro")
    shop.seller.change(USER, "basic")
    shown = shop.seller.preview_change(USER, later)
    shop.seller.change(USER, later)
    shop.pass_days(16)
    assert (shop.held, shop.paid) == (held, paid)
    assert shown.total == [*paid, 0][1]


@pytest.mark.parametrize(("then", "paid"), [("basic", [1000]), ("team", [2900, 5000])])
def test_the_schedule_that_a_past_downgrade_left_is_no_obstacle(shop, then, paid):
    halfway(shop, "team")
    shop.seller.change(USER, "pro")
    shop.pass_days(15 + 31 / 30)
    shop.seller.change(USER, then)
    shop.pass_days(31)
    assert (shop.held, shop.paid) == ({then: 1}, [5000, 2000, *paid])


@pytest.mark.parametrize("price", ["team", "pro_yearly", "basic", "pro"])
def test_the_same_change_again_or_at_once_bills_nothing_more(shop, price):
    halfway(shop, "pro")
    results = shop.race(*[lambda: shop.seller.change(USER, price)] * 3)
    billed = len(shop.account.invoices)
    assert len({*results, shop.seller.change(USER, price)}) == 1
    assert len(shop.account.invoices) == billed == 1 + (price in ("team", "pro_yearly"))


@pytest.mark.parametrize("moment", ["/v1/subscription_schedules", "update of the schedule"])
def test_a_downgrade_does_not_take_back_an_upgrade_that_is_paid_meanwhile(shop, moment):
    halfway(shop, "pro")
    upgrades = [lambda: shop.seller.change(USER, "team")]

    def around(method, path, send):
        is_update = path.startswith("/v1/subscription_schedules/")
        if method == "POST" and (path == moment or is_update) and upgrades:
            upgrades.pop()()
        return send()

    shop.line.around = around
    assert shop.seller.change(USER, "basic").state == "scheduled"
    assert (shop.held, shop.paid) == ({"team": 1}, [2000, 1500])
    shop.pass_days(16)
    assert shop.held == {"basic": 1}


def test_a_change_that_another_follows_at_once_is_not_made_again(shop):
    halfway(shop, "basic")

    def around(method, path, send):
        answer = send()
        if shop.held == {"team": 1}:
            shop.line.around = None
            shop.seller.change(USER, "pro", now=True)
        return answer

    shop.line.around = around
    assert shop.seller.change(USER, "team").state == "done"
    assert (shop.held, shop.paid) == ({"pro": 1}, [1000, 2000])


def test_going_back_and_forth_on_one_day_always_takes_effect(shop):
    halfway(shop, "pro")
    for price in ("basic", "pro", "basic", "free", "basic", "free", "pro", "basic"):
        shop.seller.change(USER, price)
        [shown] = shop.seller.overview(USER)
        assert [each.lookup_key for each in shown.scheduled_items or shown.items] == [price]


@pytest.mark.parametrize("card", ["chargeCustomerFail", "authenticationRequired"])
def test_an_upgrade_that_is_not_paid_waits_for_its_invoice(shop, card):
    subscription = halfway(shop, "pro")
    shop.account.replace_card(subscription["customer"], CARDS[card])
    first, again = (shop.seller.change(USER, "team") for _ in range(2))
    invoice = shop.account.invoices[subscription["latest_invoice"]]
    assert asks_for(first, invoice)
    assert asks_for(again, invoice)
    assert (shop.held, subscription["status"]) == ({"pro": 1}, "active")
    shop.pay_open_invoices()
    assert shop.seller.change(USER, "team").state == "done"
    assert (shop.held, shop.paid) == ({"team": 1}, [2000, 1500])


@pytest.mark.parametrize(
    ("then", "paid"), [("pro", [2000]), ("basic", [2000]), ("pro_yearly", [2000, 19_000])]
)
def test_an_upgrade_that_is_not_paid_gives_way_to_a_later_change(shop, then, paid):
    halfway(shop, "pro")
    shop.decline()
    shop.seller.change(USER, "team")
    shop.seller.change(USER, then)
    shop.pay_open_invoices()
    assert shop.paid == paid
    shop.pass_days(16)
    assert shop.held == {then: 1}


def test_an_upgrade_can_be_made_again_after_its_invoice_has_expired(shop):
    halfway(shop, "pro")
    shop.decline()
    shop.seller.change(USER, "team")
    shop.pass_days(1)
    shop.pay_open_invoices()
    assert shop.seller.change(USER, "team").state == "done"
    assert shop.paid == [2000, 1400]


def test_a_subscriber_with_no_card_is_sent_to_add_one(shop):
    halfway(shop, "free", payment_method_collection="if_required")
    result = shop.seller.change(USER, "pro")
    assert (result.state, shop.held) == ("needs_payment", {"free": 1})
    assert [result.pay_url] == [each["url"] for each in shop.account.portal_sessions.values()]
    shop.pay_open_invoices()
    assert shop.seller.change(USER, "pro").state == "done"
    assert shop.paid


@pytest.mark.parametrize(
    ("price", "amount"), [("team", 5000), ("pro_yearly", 20_000), ("basic", 1000)]
)
def test_a_change_during_a_trial_keeps_the_trial(shop, price, amount):
    subscription = shop.subscribe("pro", **TRIAL)
    shop.pass_days(2)
    shown = shop.seller.preview_change(USER, price)
    state = shop.seller.change(USER, price).state
    shop.pass_days(7)
    assert (subscription["status"], shop.paid) == ("trialing", [])
    assert state == ("scheduled" if price == "basic" else "done")
    shop.pass_days(2)
    assert (shop.held, shop.paid) == ({price: 1}, [amount])
    assert (shown.total, shown.at.day) == (amount, 11)


@pytest.mark.parametrize(("price", "amount"), [("team", 5000), ("basic", 1000)])
def test_a_change_keeps_the_discount_the_tax_the_metadata_and_the_other_items(shop, price, amount):
    terms = {"percent_off": 50, "duration": "repeating", "duration_in_months": 2}
    rate = shop.v1.tax_rates.create({"display_name": "VAT", "percentage": 10, "inclusive": False})
    subscription = halfway(
        shop,
        "pro",
        line_items=[{"price": "extra", "quantity": 3}],
        discounts=[{"coupon": shop.v1.coupons.create(terms).id}],
        subscription_data={"default_tax_rates": [rate.id], "metadata": {"team": "7"}},
    )
    shop.seller.change(USER, price)
    shop.pass_days(50)
    assert shop.held == {price: 1, "extra": 3}
    assert subscription["metadata"].items() >= {"team": "7", "user_id": USER}.items()
    whole = (amount + 1200) * 11 // 10
    assert shop.paid[-2:] == [whole // 2, whole]


def test_a_downgrade_keeps_automatic_tax(shop):
    shop.account.set_automatic_tax(20)
    halfway(shop, "pro", automatic_tax={"enabled": True})
    shop.seller.change(USER, "basic")
    shop.pass_days(16)
    assert shop.paid == [2400, 1200]


def test_a_change_of_one_item_keeps_what_is_scheduled_for_another(shop):
    halfway(shop, "pro", line_items=[{"price": "extra", "quantity": 1}])
    shop.seller.change(USER, "basic")
    assert shop.seller.change(USER, "extra_large", 2).state == "done"
    assert shop.held == {"pro": 1, "extra_large": 2}
    shop.pass_days(16)
    assert (shop.held, shop.paid) == ({"basic": 1, "extra_large": 2}, [2400, 600, 2600])


@pytest.mark.parametrize(("price", "amount"), [("team", 5000), ("basic", 1000)])
def test_a_change_keeps_the_merchants_own_schedule(shop, price, amount):
    subscription = halfway(shop, "pro")
    schedule = shop.v1.subscription_schedules.create({"from_subscription": subscription["id"]})
    coupon = shop.v1.coupons.create({"percent_off": 50, "duration": "forever"}).id
    items, months = [{"price": "price_pro"}], {"interval": "month", "interval_count": 2}
    phases = [
        {"items": items, "start_date": schedule.phases[0].start_date, "duration": months},
        {"items": items, "duration": months, "discounts": [{"coupon": coupon}]},
    ]
    shop.v1.subscription_schedules.update(schedule.id, {"phases": phases})
    shop.seller.change(USER, price)
    shop.pass_days(50)
    assert (shop.held, shop.paid[-2:]) == ({price: 1}, [amount, amount // 2])


def test_an_add_on_with_its_own_subscription_is_changed_alone(shop):
    shop.subscribe("pro")
    halfway(shop, "extra")
    shop.seller.change(USER, "extra_large")
    shop.seller.change(USER, "team")
    assert shop.held == {"team": 1, "extra_large": 1}


def test_a_bank_debit_pays_for_one_upgrade_at_a_time(shop):
    subscription = halfway(shop, "basic")
    shop.account.use_debit(subscription["customer"], seconds=3 * DAY)
    assert shop.seller.change(USER, "pro").state == "done"
    assert shop.seller.change(USER, "team").state == "needs_payment"
    shop.pass_days(3)
    assert shop.seller.change(USER, "team").state == "done"
    shop.pass_days(3)
    assert (shop.held, shop.paid) == ({"team": 1}, [1000, 500, 1200])


def test_on_terms_a_change_is_invoiced_unless_an_invoice_is_overdue(shop):
    terms = {"collection_method": "send_invoice", "days_until_due": 20}
    items = [{"price": "price_basic"}]
    shop.v1.subscriptions.create(
        {"customer": shop.seller.customer_id(USER), "items": items} | terms
    )
    shop.pass_days(15)
    assert shop.seller.change(USER, "pro").state == "done"
    assert [each["total"] for each in shop.account.invoices.values()] == [1000, 500]
    shop.pass_days(6)
    assert shop.seller.change(USER, "team").state == "needs_payment"
    assert shop.seller.change(USER, "basic").state == "scheduled"
    shop.pass_days(10)
    newest = list(shop.account.invoices.values())[-1]
    assert (newest["total"], newest["collection_method"]) == (1000, "send_invoice")


@pytest.mark.parametrize("change", [{"price": "pro_yearly"}, {"price": "basic", "now": True}])
def test_an_unpaid_renewal_must_be_paid_before_its_time_is_credited(shop, change):
    subscription = halfway(shop, "team")
    shop.decline()
    shop.pass_days(16)
    owed = shop.account.invoices[subscription["latest_invoice"]]
    assert asks_for(shop.seller.change(USER, **change), owed)
    assert (shop.held, len(shop.account.invoices)) == ({"team": 1}, 2)
    shop.pay_open_invoices()
    assert shop.seller.change(USER, **change).state == "done"


def test_a_renewal_that_stripe_has_yet_to_collect_is_collected_first(shop):
    subscription = shop.subscribe("pro")
    shop.account.draft_seconds = 3600
    shop.pass_days(30)
    assert shop.account.invoices[subscription["latest_invoice"]]["status"] == "draft"
    results = shop.race(*[lambda: shop.seller.change(USER, "team")] * 2)
    assert {each.state for each in results} == {"done"}
    assert shop.paid == [2000, 2000, 3000]


@pytest.mark.parametrize("fate", ["void_invoice", "mark_uncollectible", "refund", "pause"])
def test_time_that_was_given_away_is_not_credited_so_the_change_waits(shop, fate):
    subscription = halfway(shop, "team")
    if fate == "pause":
        shop.account.pause_collection(subscription["id"])
    elif fate != "refund":
        shop.decline()
    shop.pass_days(16)
    if fate != "pause":
        getattr(shop.account, fate)(subscription["latest_invoice"])
    assert shop.seller.change(USER, "basic", now=True).state == "scheduled"
    assert shop.account.customers[subscription["customer"]]["balance"] == 0


@pytest.mark.parametrize("proration", ["none", "create_prorations"])
def test_seats_that_were_never_paid_for_leave_no_credit(shop, proration):
    subscription = halfway(shop, "pro")
    shop.account.portal_change(subscription["id"], quantity=100, proration=proration)
    state = shop.seller.change(USER, "basic", 1, now=True).state
    assert shop.account.customers[subscription["customer"]]["balance"] >= -1000
    assert state == ("done" if shop.account.billing_mode == "flexible" else "scheduled")


def test_a_year_that_is_bought_after_cancelling_lasts_its_year(shop):
    shop.account.portal_cancel(halfway(shop, "pro")["id"])
    assert shop.seller.preview_change(USER, "pro_yearly").total == 19_000
    shop.seller.change(USER, "pro_yearly")
    shop.pass_days(360)
    assert (shop.held, shop.paid) == ({"pro_yearly": 1}, [2000, 19_000])
    shop.pass_days(10)
    assert shop.held == {}


def test_a_downgrade_takes_the_place_of_a_cancellation(shop):
    shop.account.portal_cancel(halfway(shop, "pro")["id"])
    assert shop.seller.preview_change(USER, "basic").total == 1000
    shop.seller.change(USER, "basic")
    shop.pass_days(50)
    assert shop.paid == [2000, 1000, 1000]


@pytest.mark.parametrize("is_paid", [True, False])
def test_managed_payments_can_be_changed_though_stripe_holds_nothing_back(shop, is_paid):
    shop.v1.products.update("prod_pro", {"tax_code": "txcd_10103000"})
    halfway(shop, "pro", managed_payments={"enabled": True})
    if not is_paid:
        shop.decline()
    assert shop.seller.change(USER, "pro", 2).state == ("done" if is_paid else "needs_payment")
    shop.pay_open_invoices()
    assert shop.paid == [2000, 1000]


def test_a_subscriber_keeps_their_old_price_until_the_new_one_is_named_by_id(shop):
    halfway(shop, "pro")
    terms = {"unit_amount": 3000, "currency": "usd", "recurring": {"interval": "month"}}
    moved = {"lookup_key": "pro", "transfer_lookup_key": True, "product": "prod_pro"}
    dearer = shop.v1.prices.create(terms | moved).id
    shop.seller.change(USER, "pro", 2)
    assert shop.held == {"pro": 2}
    shop.seller.change(USER, dearer)
    assert shop.paid == [2000, 1000, 1000]


@pytest.mark.parametrize(("price", "state"), [("team", "scheduled"), ("basic", "done")])
def test_what_costs_more_is_judged_in_the_subscriptions_currency(shop, price, state):
    for key, amount in {"basic": 3000, "pro": 2000, "team": 1000}.items():
        shop.v1.prices.update(
            f"price_{key}", {"currency_options": {"eur": {"unit_amount": amount}}}
        )
    halfway(shop, "pro", currency="eur")
    assert shop.seller.change(USER, price).state == state


def test_without_a_catalog_the_only_subscription_is_the_one_to_change():
    shop = Shop(catalog=None)
    halfway(shop, "pro")
    shop.seller.change(USER, "team")
    shop.subscribe("extra")
    shop.seller.change(USER, "extra_large")
    with pytest.raises(CannotChange):
        shop.seller.change(USER, "basic")
    assert shop.held == {"team": 1, "extra_large": 1}


@pytest.mark.parametrize("has", ["nothing", "grant", "add-on", "bounced debit", "ended"])
def test_a_user_who_pays_for_no_plan_is_sent_to_checkout(shop, has):
    if has == "grant":
        shop.seller.grant(USER, "pro", days=7)
    elif has == "add-on":
        shop.subscribe("extra")
    elif has == "bounced debit":
        invoice = shop.subscribe("pro", outcome="processing")["latest_invoice"]
        shop.account.settle_debit(invoice, paid=False)
    elif has == "ended":
        shop.account.cancel_subscription(shop.subscribe("pro")["id"])
    for call in (shop.seller.change, shop.seller.preview_change):
        with pytest.raises(CannotChange, match="Use checkout") as raised:
            call(USER, "team")
        assert raised.value.reason == "not_subscribed"
    assert shop.checkout("team").url


def test_nobody_changes_to_a_plan_that_they_own_for_life(shop):
    shop.account.complete_checkout(shop.checkout("pro_for_life").id)
    shop.subscribe("team")
    with pytest.raises(AlreadyOwned):
        shop.seller.change(USER, "pro")


@pytest.mark.parametrize(
    ("arguments", "error", "says"),
    [
        (["pro_for_life"], ValueError, "recurring"),
        (["team", 0], ValueError, "quantity"),
        (["team", None, "no"], ValueError, "now must be True or False"),
        ([None], ValueError, "id or lookup key"),
        (["taem"], stripe.InvalidRequestError, "No such price"),
        (["team", 10**7], stripe.InvalidRequestError, "quantity"),
    ],
)
def test_a_wrong_argument_is_named_and_changes_nothing(shop, arguments, error, says):
    halfway(shop, "pro")
    with pytest.raises(error, match=says):
        shop.seller.change(USER, *arguments)
    assert (shop.held, shop.paid) == ({"pro": 1}, [2000])
