"""What `checkout` sells and refuses, with tiers, trials, taxes and currencies."""

import pytest
import stripe

from billhook import AlreadyOwned
from billhook.formats import notes
from tests.selling.shop import BACK, DAY, START, USER, Shop

TRIAL = {"subscription_data": {"trial_period_days": 7}}
TAXES = [{"automatic_tax": {"enabled": True}}, {"tax_id_collection": {"enabled": True}}]


def by_hand(shop, price="pro", **params):
    """Open a session for the user's customer as an app without `Seller` does."""
    sale = {"mode": "subscription", "line_items": [{"price": f"price_{price}", "quantity": 1}]}
    customer = {"customer": shop.seller.customer_id(USER)}
    return shop.v1.checkout.sessions.create(sale | customer | BACK | params)


def test_managed_payments_is_off_unless_the_caller_turns_it_on(shop):
    shop.account.managed_payments_by_default = True
    with pytest.raises(stripe.InvalidRequestError, match="tax code"):
        by_hand(shop)
    assert not shop.checkout("pack").managed_payments.enabled
    assert not shop.subscribe("extra")["managed_payments"]["enabled"]
    shop.v1.products.update("prod_pro", {"tax_code": "txcd_10103000"})
    with pytest.raises(stripe.InvalidRequestError, match="automatic_tax"):
        by_hand(shop, **TAXES[0])
    assert shop.subscribe("pro", managed_payments={"enabled": True})["managed_payments"]["enabled"]


@pytest.mark.parametrize("tax", TAXES)
@pytest.mark.parametrize("price", ["pro", "pack"])
def test_checkout_collects_what_tax_needs_of_a_new_buyer(shop, price, tax):
    with pytest.raises(stripe.InvalidRequestError, match="customer_update"):
        by_hand(shop, **tax)
    assert shop.checkout(price, **tax).url


@pytest.mark.parametrize("first", ["pro", "extra", "a bounced debit"])
def test_a_buyer_can_go_back_and_choose_another_currency(shop, first):
    shop.v1.prices.update("price_pro", {"currency_options": {"eur": {"unit_amount": 1800}}})
    bounce(shop) if first == "a bounced debit" else shop.checkout(first)
    with pytest.raises(stripe.InvalidRequestError, match="combine currencies"):
        by_hand(shop, currency="eur")
    session = shop.checkout("pro", currency="EUR")
    assert (session.currency, shop.payable) == ("eur", [session.id])


@pytest.mark.parametrize("other", ["team", "basic", "free", "pro_yearly"])
def test_a_subscriber_is_not_sold_an_alternative_and_is_told_their_plan(shop, other):
    shop.subscribe("pro")
    with pytest.raises(AlreadyOwned, match="already has the plan 'pro'") as raised:
        shop.checkout(other)
    assert (raised.value.price, raised.value.plan) == (other, "pro")


def test_an_add_on_is_sold_beside_a_plan_once(shop):
    shop.subscribe("extra"), shop.subscribe("pro")
    with pytest.raises(AlreadyOwned, match="'extra'"):
        shop.checkout("extra_large")


def test_tabs_for_different_tiers_leave_one_to_pay(shop):
    shop.race(*[lambda price=price: shop.checkout(price) for price in ("pro", "team", "basic")])
    assert (len(shop.payable), len(shop.account.customers)) == (1, 1)


def test_two_tiers_are_not_sold_in_one_session(shop):
    with pytest.raises(ValueError, match="add_ons"):
        shop.checkout("pro", line_items=[{"price": "team", "quantity": 1}])


def test_without_a_catalog_a_products_recurring_prices_are_one_plan():
    shop = Shop(catalog=None)
    shop.subscribe("pro"), shop.subscribe("extra")
    with pytest.raises(AlreadyOwned, match="prod_pro"):
        shop.checkout("pro_yearly")


def test_a_price_whose_lookup_key_is_its_plans_name_is_of_that_plan():
    shop = Shop(catalog={"plans": {"team": ["pro_yearly"]}})
    shop.subscribe("team")
    with pytest.raises(AlreadyOwned):
        shop.checkout("pro_yearly")


def test_a_lifetime_price_that_is_also_a_pack_is_sold_once():
    shop = Shop(
        catalog={"plans": {"pro": ["pack"]}, "allowances": {"runs": {"packs": {"pack": 5}}}}
    )
    shop.account.complete_checkout(shop.checkout("pack").id)
    with pytest.raises(AlreadyOwned):
        shop.checkout("pack")


def test_an_item_with_no_seats_is_not_held(shop):
    subscription = shop.subscribe("pro", line_items=[{"price": "extra", "quantity": 1}])
    item = {"id": subscription["items"]["data"][1]["id"], "quantity": 0}
    shop.v1.subscriptions.update(subscription["id"], {"items": [item]})
    shop.checkout("extra")
    assert subscription["status"] == "active"


@pytest.mark.parametrize("price", ["pro", "pro_for_life"])
@pytest.mark.parametrize("sold_by", ["seller, with the key moved to another product", "app"])
def test_a_price_that_has_lost_its_lookup_key_is_still_held(shop, price, sold_by):
    mode = "subscription" if price == "pro" else "payment"
    session = by_hand(shop, price, mode=mode) if sold_by == "app" else shop.checkout(price)
    terms = {"unit_amount": 3000, "currency": "usd", "lookup_key": price}
    terms |= {"recurring": {"interval": "month"}} if price == "pro" else {}
    product = {"product": "prod_pro"} if sold_by == "app" else {"product_data": {"name": "New"}}
    shop.v1.prices.create(terms | product | {"transfer_lookup_key": True})
    shop.account.complete_checkout(session.id)
    with pytest.raises(AlreadyOwned, match="plan 'pro'"):
        shop.with_new_seller().checkout(price)


@pytest.mark.parametrize("has_moved", [False, True])
def test_a_lifetime_deal_counts_on_an_invoice_of_many_lines(shop, has_moved):
    customer = {"customer": shop.seller.customer_id(USER)}
    invoice = shop.v1.invoices.create(customer).id
    for price in ["pack"] * 12 + ["pro_for_life"] + ["pack"] * 12:
        line = {"invoice": invoice, "pricing": {"price": f"price_{price}"}}
        shop.v1.invoice_items.create(customer | line)
    shop.account.pay_invoice(invoice, None, "paid")
    if has_moved:
        moved = {"lookup_key": "pro_for_life", "transfer_lookup_key": True, "product": "prod_pro"}
        shop.v1.prices.create(moved | {"unit_amount": 60_000, "currency": "usd"})
        shop.v1.prices.update("price_pro_for_life", {"active": False})
    with pytest.raises(AlreadyOwned):
        shop.checkout("pro")


def test_what_is_changed_to_or_granted_has_its_lookup_key_noted(shop):
    subscription = shop.subscribe("pro")
    shop.seller.change(USER, "basic")
    grant = shop.seller.grant(USER, "team", days=3).metadata.to_dict()
    assert notes.noted_lookup_key(subscription["metadata"], "price_basic") == "basic"
    assert notes.noted_lookup_key(grant, "price_team") == "team"


@pytest.mark.parametrize("trial", [{"trial_period_days": 7}, {"trial_end": START + 7 * DAY}])
def test_a_user_gets_one_trial_unless_the_caller_repeats_it(shop, trial):
    shop.seller.grant(USER, "team", days=1)
    for price, repeat, status in [
        ("pro", 0, "trialing"),
        ("basic", 0, "active"),
        ("pro", 1, "trialing"),
    ]:
        subscription = shop.subscribe(price, subscription_data=trial, repeat_trial=bool(repeat))
        assert subscription["status"] == status
        shop.account.cancel_subscription(subscription["id"])
    assert shop.paid == [1000]


def test_two_tabs_give_one_trial(shop):
    first = shop.checkout("pro", **TRIAL)
    shop.before("/expire", lambda: shop.account.complete_checkout(first.id))
    assert shop.subscribe("extra", **TRIAL)["status"] == "active"
    assert not shop.payable


def bounce(shop):
    invoice = shop.subscribe("pro", outcome="processing")["latest_invoice"]
    shop.account.settle_debit(invoice, paid=False)


def lose_a_dispute(shop):
    invoice = shop.subscribe("pro")["latest_invoice"]
    shop.account.update_dispute(shop.account.dispute(invoice), "lost")


def write_off(shop):
    shop.account.after_retries = "past_due"
    subscription = shop.subscribe("pro")
    shop.decline()
    shop.pass_days(100)
    shop.account.mark_uncollectible(subscription["latest_invoice"])


def end_a_trial_without_a_card(shop):
    pauses = {"end_behavior": {"missing_payment_method": "pause"}}
    trial = {"trial_period_days": 3, "trial_settings": pauses}
    shop.subscribe("pro", subscription_data=trial, payment_method_collection="if_required")
    shop.pass_days(4)


def leave_a_signup_unpaid(shop):
    terms = {"items": [{"price": "price_pro"}], "payment_behavior": "default_incomplete"}
    shop.v1.subscriptions.create(terms | {"customer": shop.seller.customer_id(USER)})


@pytest.mark.parametrize(
    ("lapse", "withheld"),
    [
        (bounce, "first_payment_failed"),
        (lose_a_dispute, "dispute_lost"),
        (write_off, "unpaid"),
        (end_a_trial_without_a_card, None),
        (leave_a_signup_unpaid, None),
    ],
)
def test_a_subscription_that_gives_nothing_ends_when_the_user_buys_again(shop, lapse, withheld):
    lapse(shop)
    [shown] = shop.seller.overview(USER)
    assert (shown.active, shown.withheld) == (False, withheld)
    new = shop.subscribe("team")
    assert shop.live == [new]


def test_a_signup_that_is_paid_at_the_last_moment_is_not_ended(shop):
    leave_a_signup_unpaid(shop)
    shop.before("/void", shop.pay_open_invoices)
    with pytest.raises(AlreadyOwned):
        shop.checkout("team")
    assert (shop.held, shop.payable) == ({"pro": 1}, [])


def test_a_dispute_that_was_won_and_an_overdue_payment_still_count(shop):
    shop.account.after_retries = "past_due"
    dispute = shop.account.dispute(shop.subscribe("pro")["latest_invoice"])
    shop.account.update_dispute(dispute, "lost"), shop.account.update_dispute(dispute, "won")
    shop.decline()
    for _ in range(2):
        with pytest.raises(AlreadyOwned):
            shop.checkout("pro")
        shop.pass_days(100)
    assert shop.seller.overview(USER)[0].unpaid_invoice


def test_a_session_that_is_paid_between_two_reads_counts(shop):
    session = shop.checkout("pro")
    shop.account.lag("/v1/subscriptions?")
    shop.account.complete_checkout(session.id)
    with pytest.raises(AlreadyOwned):
        shop.checkout("team")


@pytest.mark.parametrize("price", ["pro", "team"])
def test_a_list_that_lags_leaves_one_session_to_pay(shop, price):
    shop.seller.customer_id(USER)
    shop.account.lag("/v1/checkout/sessions?")
    shop.checkout("pro")
    assert [shop.checkout(price).id] == shop.payable


def test_a_history_costs_only_pages(shop):
    def requests():
        shop.line.sent.clear()
        shop.with_new_seller().checkout("pro", client_reference_id=str(len(shop.account.invoices)))
        return len(shop.line.sent)

    shop.checkout("pro")
    before = requests()
    for _ in range(120):
        shop.account.complete_checkout(shop.checkout("pack", invoice_creation={"enabled": True}).id)
    assert requests() == before + 2
