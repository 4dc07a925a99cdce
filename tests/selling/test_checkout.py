import copy
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import stripe

from billhook import AlreadyOwned, Seller
from billhook.simulator.account.records import Impossible
from billhook.testing import InMemoryBilling, sample_order, sample_subscription

SESSIONS = "/v1/checkout/sessions"
BACK = {"success_url": "http://127.0.0.1:1/thanks"}


def pay_all_that_can_be(account):
    """Return how many sessions took the buyer's money."""
    still_open = [id for id, each in account.sessions.items() if each["status"] == "open"]
    return len([account.complete_checkout(id) for id in still_open])


def own_metadata(metadata):
    return {key: value for key, value in metadata.items() if not key.startswith("billhook_")}


def test_a_subscription_names_its_user_everywhere_and_keeps_the_callers_parameters(buy, account):
    params = {
        "metadata": {"campaign": "x"},
        "subscription_data": {"metadata": {"team": "7"}, "trial_period_days": 3},
    }
    given = copy.deepcopy(params)
    session = buy("monthly", quantity=3, customer_email="a@example.com", **params)
    account.complete_checkout(session.id)
    [subscription] = account.subscriptions.values()
    assert params == given
    assert (session.mode, session.client_reference_id) == ("subscription", "u_1")
    assert own_metadata(session.metadata.to_dict()) == {"campaign": "x", "user_id": "u_1"}
    assert own_metadata(subscription["metadata"]) == {"team": "7", "user_id": "u_1"}
    assert (subscription["status"], subscription["items"]["data"][0]["quantity"]) == ("trialing", 3)
    assert account.customers[session.customer]["email"] == "a@example.com"


def test_a_payment_names_its_user_on_its_intent_and_invoice(buy, account, prices):
    creation = {"enabled": True, "invoice_data": {"footer": "Thanks"}}
    session = buy(prices["pack"].id, invoice_creation=creation, client_reference_id="affiliate")
    account.complete_checkout(session.id)
    [intent], [invoice] = account.payment_intents.values(), account.invoices.values()
    assert (session.mode, session.client_reference_id) == ("payment", "affiliate")
    assert intent["metadata"] == own_metadata(invoice["metadata"]) == {"user_id": "u_1"}
    assert invoice["footer"] == "Thanks"


def test_a_user_too_long_for_a_reference_can_buy(buy):
    assert buy("monthly", "x" * 300).metadata["user_id"] == "x" * 300


def test_a_lookup_key_may_look_like_an_id_and_a_metered_price_needs_no_quantity(buy, sdk):
    metered = {"recurring": {"interval": "month", "usage_type": "metered"}, "unit_amount": 1}
    named = {"lookup_key": "price_calls", "currency": "usd", "product_data": {"name": "Calls"}}
    sdk.v1.prices.create(metered | named)
    assert buy(" price_calls ").mode == "subscription"


@pytest.mark.parametrize("first", ["monthly", "yearly", "ltd"])
@pytest.mark.parametrize("second", ["monthly", "yearly", "ltd"])
def test_a_plan_is_bought_once_whichever_prices_the_tabs_have(buy, account, first, second):
    buy(first)
    later = buy(second)
    assert account.sessions[later.id]["status"] == "open"
    assert pay_all_that_can_be(account) == 1
    with pytest.raises(AlreadyOwned) as raised:
        buy(first)
    assert (raised.value.user_id, raised.value.price) == ("u_1", first)


@pytest.mark.parametrize("tabs", [["monthly"] * 3, ["monthly", "yearly"], ["ltd", "yearly", "ltd"]])
def test_simultaneous_tabs_leave_one_session_to_pay(buy, account, at_once, tabs):
    opened = at_once(SESSIONS, *[lambda price=price: buy(price) for price in tabs])
    assert any(account.sessions[each.id]["status"] == "open" for each in opened)
    assert pay_all_that_can_be(account) == 1
    assert len(account.customers) == 1


def test_buyers_who_pay_the_moment_they_have_a_link_pay_once(buy, account):
    def tab(user, price):
        with suppress(AlreadyOwned, Impossible):
            account.complete_checkout(buy(price, user).id)

    chance, users = random.Random(1), [f"u_{n}" for n in range(8)]
    with ThreadPoolExecutor(3) as pool:
        for user in users:
            list(pool.map(tab, [user] * 3, chance.choices(["monthly", "yearly", "ltd"], k=3)))
    paid = [
        s["client_reference_id"] for s in account.sessions.values() if s["status"] == "complete"
    ]
    assert sorted(paid) == users


def test_a_double_click_gives_one_session(buy):
    assert buy("monthly").id == buy("monthly").id


def test_going_back_and_forth_always_gives_a_session_that_can_be_paid(buy, account):
    for price in ("monthly", "yearly", "monthly", "yearly", "yearly", "monthly"):
        session = buy(price)
        assert account.sessions[session.id]["status"] == "open"
    account.expire_checkout(session.id)
    buy("monthly")
    assert pay_all_that_can_be(account) == 1


@pytest.mark.parametrize("moment", [SESSIONS, SESSIONS + "/{}/expire"])
def test_a_tab_that_is_paid_while_another_opens_wins(buy, account, wire, moment):
    first = buy("monthly")
    wire.before[moment.format(first.id)] = [lambda: account.complete_checkout(first.id)]
    with pytest.raises(AlreadyOwned):
        buy("yearly")
    assert pay_all_that_can_be(account) == 0


def test_no_link_is_given_while_its_rival_cannot_be_expired(buy, sim):
    first = buy("monthly")
    sim.faults.fail_next(403, path=f"{SESSIONS}/{first.id}/expire")
    with pytest.raises(stripe.PermissionError):
        buy("yearly")


@pytest.mark.parametrize("price", ["monthly", "ltd"])
def test_a_bank_payment_on_its_way_counts(buy, account, price):
    account.complete_checkout(buy(price).id, "processing")
    with pytest.raises(AlreadyOwned):
        buy("yearly")


def test_a_lifetime_deal_can_be_bought_again_after_its_debit_bounced(buy, account):
    session = account.complete_checkout(buy("ltd").id, "processing")
    account.settle_checkout(session, paid=False)
    assert buy("ltd").id != session


@pytest.mark.parametrize(("outcome", "is_free"), [("declined", True), ("processing", False)])
def test_an_incomplete_subscription_counts_only_while_it_is_being_paid(
    seller, buy, account, outcome, is_free
):
    id = account.create_subscription(
        seller.customer_id("u_1"), prices=["monthly"], status="incomplete"
    )
    account.send_first_invoice(id, outcome)
    account.update_subscription(id, status="incomplete")
    with suppress(AlreadyOwned):
        buy("monthly")
    assert pay_all_that_can_be(account) == is_free


@pytest.mark.parametrize("status", ["trialing", "past_due", "unpaid"])
def test_a_subscription_that_gives_the_plan_or_is_overdue_counts(seller, buy, account, status):
    account.create_subscription(seller.customer_id("u_1"), prices=["yearly"], status=status)
    with pytest.raises(AlreadyOwned):
        buy("monthly")


def test_a_subscriber_who_has_canceled_can_buy_for_life_and_later_subscribe_again(buy, account):
    signup = account.signup_of(account.complete_checkout(buy("monthly").id))
    account.cancel_at_period_end(signup.subscription, portal=True)
    with pytest.raises(AlreadyOwned):
        buy("monthly")
    buy("ltd")
    account.cancel_subscription(signup.subscription)
    buy("monthly")
    assert pay_all_that_can_be(account) == 1


def test_a_lifetime_deal_counts_for_as_long_as_its_money_is_kept(buy, account, pass_days):
    first = account.complete_checkout(buy("ltd").id)
    pass_days(3)
    account.refund(first, 100)
    with pytest.raises(AlreadyOwned):
        buy("ltd")
    account.refund(first)
    second = account.complete_checkout(buy("ltd").id)
    dispute = account.dispute(second)
    with pytest.raises(AlreadyOwned):
        buy("ltd")
    account.update_dispute(dispute, "lost")
    assert buy("ltd").status == "open"


def test_a_lifetime_deal_counts_on_an_invoice_and_as_a_subscriptions_add_on(
    seller, buy, sdk, account, prices
):
    customer = seller.customer_id("u_1")
    invoice = sdk.v1.invoices.create({"customer": customer}).id
    line = {"customer": customer, "invoice": invoice, "pricing": {"price": prices["ltd"].id}}
    sdk.v1.invoice_items.create(line)
    account.pay_invoice(invoice, None, "paid")
    account.complete_checkout(buy("team", "u_2", line_items=[{"price": "ltd", "quantity": 1}]).id)
    for user in ("u_1", "u_2"):
        with pytest.raises(AlreadyOwned):
            buy("monthly", user)
    account.refund(invoice)
    assert buy("monthly").status == "open"


def test_packs_other_plans_and_other_users_are_no_rivals(buy, account):
    for price, user in [("monthly", "u_1"), ("team", "u_1"), ("monthly", "u_2")]:
        buy(price, user)
    buy("pack"), buy("pack")
    assert pay_all_that_can_be(account) == 5
    assert buy("pack").status == "open"


@pytest.mark.parametrize("price", ["team", "ltd"])
def test_a_price_in_no_plan_is_a_plan_of_its_own(sdk, prices, account, price):
    seller = Seller(InMemoryBilling(lifetime_prices=["ltd"]), sdk)
    account.complete_checkout(seller.checkout("u_1", price, **BACK).id)
    with pytest.raises(AlreadyOwned):
        seller.checkout("u_1", prices[price].id, **BACK)


def test_a_plan_can_name_products(sdk, prices, account):
    plans = {"pro": [prices["monthly"].product, prices["yearly"].product]}
    seller = Seller(InMemoryBilling(plans=plans), sdk)
    account.complete_checkout(seller.checkout("u_1", "monthly", **BACK).id)
    with pytest.raises(AlreadyOwned):
        seller.checkout("u_1", "yearly", **BACK)


def test_another_users_subscription_on_the_same_customer_does_not_count(seller, buy, account):
    customer = seller.customer_id("u_1")
    account.create_subscription(customer, prices=["monthly"], metadata={"user_id": "u_2"})
    assert buy("monthly").customer == customer


def test_a_subscription_on_the_users_second_customer_counts(buy, account, pass_days):
    _, second = (account.create_customer({"user_id": "u_1"}) for _ in range(2))
    account.create_subscription(second, prices=["yearly"])
    pass_days(1)
    with pytest.raises(AlreadyOwned):
        buy("monthly")


@pytest.mark.parametrize("record", [sample_subscription("yearly"), sample_order("ltd")])
def test_a_sample_in_memory_counts_though_stripe_does_not_know_it(billing, buy, record):
    billing.add(record)
    with pytest.raises(AlreadyOwned):
        buy("monthly", "u_42")


def test_a_connected_account_has_its_own_customers_and_plans(seller, buy, sim, sdk, make_prices):
    shop = sim.connected("acct_shop")
    make_prices(sdk, stripe_account="acct_shop")
    buy("yearly", account="acct_shop"), buy("monthly", account="acct_shop")
    assert pay_all_that_can_be(shop) == 1
    with pytest.raises(AlreadyOwned):
        buy("ltd", account="acct_shop")
    seller.grant("u_1", "team", days=1, account="acct_shop")
    assert len(seller.overview("u_1", account="acct_shop")) == 2
    assert [seller.portal("u_1", account="acct_shop").customer] == list(shop.customers)
    assert not sim.platform.customers
    assert buy("monthly").status == "open"


@pytest.mark.parametrize(
    ("price", "params", "error", "says"),
    [
        ("monthy", {}, stripe.InvalidRequestError, "No such price: 'monthy'"),
        ("", {}, ValueError, "id or lookup key"),
        ("monthly", {"quantity": 0}, ValueError, "quantity"),
        ("monthly", {"quantity": 1.5}, ValueError, "quantity"),
        ("monthly", {"line_items": "text"}, ValueError, "line_items must be a list"),
        ("monthly", {"line_items": [5]}, ValueError, "line_items must be a list"),
        ("monthly", {"automatic_tax": True}, ValueError, "automatic_tax must be a mapping"),
        ("monthly", {"metadata": 5}, ValueError, "metadata must be a mapping"),
        ("monthly", {"customer": "cus_1"}, ValueError, "Leave out customer"),
        ("monthly", {"metadata": {"user_id": "u_2"}}, ValueError, "another user"),
    ],
)
def test_a_wrong_argument_is_named_and_makes_nothing(buy, account, price, params, error, says):
    with pytest.raises(error, match=says):
        buy(price, **params)
    assert [*account.customers, *account.sessions] == []


def test_a_request_that_stripe_refuses_leaves_the_first_tab_alone(buy, account):
    buy("monthly")
    with pytest.raises(stripe.InvalidRequestError, match="colour"):
        buy("yearly", colour="red")
    assert pay_all_that_can_be(account) == 1


def test_a_pack_on_the_plans_own_product_is_still_a_pack(sdk, prices, account):
    product = prices["monthly"].product
    sdk.v1.prices.create(
        {"product": product, "lookup_key": "refill", "unit_amount": 100, "currency": "usd"}
    )
    credits = {"resets": "month", "packs": {"refill": 10}}
    catalog = {"plans": {"pro": [product]}, "allowances": {"credits": credits}}
    seller = Seller(InMemoryBilling(catalog=catalog), sdk)
    for price in ("refill", "refill", "monthly", "refill"):
        account.complete_checkout(seller.checkout("u_1", price, **BACK).id)
    assert len(account.charges) == 4


def test_a_finished_checkout_counts_while_the_buyer_has_yet_to_verify_their_bank(buy, account):
    signup = account.signup_of(account.complete_checkout(buy("monthly").id, "processing"))
    account.update_subscription(signup.subscription, status="incomplete")
    [intent] = account.payment_intents.values()
    intent["status"] = "requires_action"
    with pytest.raises(AlreadyOwned):
        buy("monthly")
    intent["status"] = "requires_payment_method"
    assert buy("monthly").status == "open"
