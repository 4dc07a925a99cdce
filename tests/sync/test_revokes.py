"""Whatever takes a lifetime deal away first looks for the user's other purchases."""

import pytest

from tests.world import LONG_AGO

USER = {"user_id": "u_1"}


@pytest.fixture
def world(simulate):
    return simulate(lifetime_prices=("ltd", "ltd_2"))


def by_checkout(account, price="ltd"):
    account.checkout(metadata=USER, prices=[price])


def by_invoice(account, price="ltd"):
    items = [(account.create_price(price, interval=None), 1, 2000)]
    id = account.create_invoice(account.create_customer(), items=items, metadata=USER)
    account.retry_invoice(id, paid=True)


def subscribe_unheard(world):
    """Subscribe the user, and return the events, which are yet to arrive."""
    world.account.subscribe(metadata=USER)
    # Nor does the reconciler find them in Stripe's list.
    world.account.timeline.clear()
    return world.stripe.take_events()


def review(world):
    """Deploy without the two deals, and work what the review queues."""
    world.redeploy(lifetime_prices=("new_deal",))
    world.run_hourly()
    world.settle()


@pytest.mark.parametrize("buy", [by_checkout, by_invoice])
@pytest.mark.parametrize("deals", [["ltd"], ["ltd", "ltd_2"]])
def test_a_subscriber_whose_deal_is_withdrawn_is_never_revoked(world, buy, deals):
    for deal in deals:
        buy(world.account, deal)
    world.play()
    world.an_hour_on()
    late = subscribe_unheard(world)

    review(world)
    world.play(late)

    assert (world.flips("u_1"), world.user("u_1").purchases) == (["granted"], ())


@pytest.mark.parametrize("buy", [by_checkout, by_invoice])
def test_a_user_with_nothing_but_a_withdrawn_deal_is_revoked(world, buy):
    buy(world.account)
    world.play()
    review(world)
    assert world.flips("u_1") == ["granted", "revoked"]


@pytest.mark.parametrize("buy", [by_checkout, by_invoice])
@pytest.mark.parametrize("is_event_first", [False, True])
def test_a_deploy_that_swaps_one_of_a_users_deals_for_another_leaves_no_gap(
    world, buy, is_event_first
):
    by_checkout(world.account)
    buy(world.account, "new_deal")
    world.play()
    if is_event_first:
        world.redeploy(lifetime_prices=("new_deal",))
        world.account.checkout(metadata=USER, prices=["book"])
        world.play()

    review(world)

    assert (world.flips("u_1"), world.user("u_1").has("new_deal")) == (["granted"], True)


def test_a_buyer_who_trades_their_deal_for_a_subscription_is_never_revoked(world):
    account = world.account
    order = account.checkout(metadata=USER, items=[("ltd", 1, 900)], invoice_creation=True)
    world.play()
    late = subscribe_unheard(world)

    account.create_credit_note(account.sessions[order]["invoice"], 900, credit=900)
    world.play()
    world.play(late)

    assert (world.flips("u_1"), world.user("u_1").purchases) == (["granted"], ())


@pytest.mark.parametrize("bought", ["deal", "subscription"])
def test_a_purchase_that_only_an_older_checkout_makes_theirs_prevents_a_revoke(world, bought):
    account = world.account
    customer = account.create_customer()
    with account.dated(LONG_AGO):
        account.checkout(customer=customer, reference="u_1")
    world.stripe.take_events()
    signup = account.subscribe(metadata=USER)
    world.play()
    if bought == "deal":
        account.checkout(customer=customer, prices=["ltd"])
    else:
        account.create_subscription(customer)
    late = world.stripe.take_events()

    account.cancel_subscription(signup.subscription)
    world.play()
    world.play(late)

    assert world.flips("u_1") == ["granted"]


def test_a_credited_order_gives_nothing_when_its_price_becomes_a_deal(simulate):
    world = simulate()
    account = world.account
    order = account.checkout(metadata=USER, prices=["ltd"], invoice_creation=True)
    invoice = account.invoices[account.sessions[order]["invoice"]]
    account.create_credit_note(invoice["id"], invoice["total"], out_of_band=invoice["total"])
    world.play()

    world.redeploy(lifetime_prices=("ltd",))
    world.an_hour_on()

    assert world.flips("u_1") == []


@pytest.mark.parametrize("lagging", [1, 2])
def test_a_read_that_does_not_show_its_event_revokes_nobody(world, lagging):
    account = world.account
    by_checkout(account)
    id = account.create_subscription(account.create_customer(USER), status="paused")
    world.play()
    world.skip(5)
    world.redeploy(lifetime_prices=("new_deal",))

    account.lag(matching="/v1/subscriptions?limit=100&customer", reads=lagging)
    account.update_subscription(id, quantity=2, status="active")
    world.play()

    assert (world.flips("u_1"), world.user("u_1").has("pro")) == (["granted"], True)
