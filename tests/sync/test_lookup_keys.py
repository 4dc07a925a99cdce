"""A price that has lost its lookup key to a newer one stays in its plan, deal or pack."""

import pytest

from billhook.formats.notes import lookup_key_note
from billhook.formats.rows import OrderRow
from rigs.simulation.scheduler import Worker

CATALOG = {
    "plans": {"pro": ["pro_monthly", "pro_eu"], "team": ["team_monthly"], "life": ["ltd"]},
    "allowances": {"runs": {"resets": "month", "packs": {"pack": 100}}},
}
USER = {"user_id": "u_1"}


@pytest.fixture
def world(simulate):
    return simulate(catalog=CATALOG)


def price(world, name, key=None, **terms):
    """A new price of the one product, which takes `key` from whichever has it."""
    world.scheduler.now += 5
    id = world.account.create_price(name, product="prod_app", **terms)
    world.account.prices[id]["lookup_key"] = None
    if key:
        world.account.transfer_lookup_key(key, to=id)
    return id


def subscribe(world, price, **metadata):
    customer = world.account.create_customer()
    return world.account.create_subscription(customer, prices=[price], metadata=USER | metadata)


def price_reads(world):
    return [each for each in world.stripe.reads if each.startswith("/v1/prices")]


@pytest.mark.parametrize("is_archived", [False, True])
def test_a_subscriber_whose_key_moved_before_the_first_read_holds_the_plan(world, is_archived):
    subscribe(world, old := price(world, "old", "pro_monthly"))
    price(world, "new", "pro_monthly")
    price(world, "yearly", "team_monthly", interval="year")
    world.account.prices[old]["active"] = not is_archived
    world.play()
    assert world.user("u_1").plans == {"pro": 1}
    assert [each.access.plans for each in world.changes("user.access.granted")] == [{"pro": 1}]


def test_without_a_catalog_they_have_the_key(simulate):
    world = simulate()
    subscribe(world, price(world, "old", "pro_monthly"))
    price(world, "new", "pro_monthly")
    world.play()
    assert world.user("u_1").has("pro_monthly")


def test_a_price_that_is_newer_than_the_keyed_one_never_had_its_key(world):
    price(world, "old", "pro_monthly")
    subscribe(world, price(world, "custom"))
    world.play()
    assert world.user("u_1").plans == {}


@pytest.mark.parametrize(("other", "plans"), [("pro_eu", {"pro": 1}), ("team_monthly", {})])
def test_of_several_keyed_prices_none_is_chosen_unless_they_agree(world, other, plans):
    subscribe(world, price(world, "old", "pro_monthly"))
    price(world, "new", "pro_monthly")
    price(world, "other", other)
    world.play()
    assert world.user("u_1").plans == plans


def test_a_key_that_was_noted_at_the_sale_needs_no_read(world):
    old = price(world, "old", "team_monthly")
    subscribe(world, old, **lookup_key_note(old, "team_monthly"))
    price(world, "new", "team_monthly")
    price(world, "other", "pro_monthly")
    world.play()
    assert (world.user("u_1").plans, price_reads(world)) == ({"team": 1}, [])


def test_a_price_that_the_catalog_names_by_id_joins_no_second_plan(simulate):
    world = simulate(catalog={"plans": {"legacy": ["price_old"], "pro": ["pro_monthly"]}})
    subscribe(world, price(world, "old", "pro_monthly"))
    price(world, "new", "pro_monthly")
    world.play()
    assert world.user("u_1").plans == {"legacy": 1}


def test_a_renewal_reads_no_price(world):
    id = subscribe(world, price(world, "keyless"))
    world.play()
    world.scheduler.now += 3600
    world.stripe.reads.clear()
    world.account.renew(id)
    world.play()
    assert price_reads(world) == []


def test_a_read_of_prices_that_fails_is_tried_again(world):
    subscribe(world, price(world, "old", "pro_monthly"))
    price(world, "new", "pro_monthly")
    world.stripe.faults.fail_next(500, 3, path="/v1/prices")
    world.play()
    assert [each.access.plans for each in world.changes("user.changed")] == [{"pro": 1}]


def test_without_the_permission_access_is_given_and_the_sweep_brings_the_plan_later(world):
    subscribe(world, price(world, "old", "pro_monthly"))
    price(world, "new", "pro_monthly")
    world.stripe.faults.forbidden.add("/v1/prices")
    world.play()
    assert (world.user("u_1").active, world.user("u_1").plans) == (True, {})

    world.stripe.faults.reset()
    world.scheduler.now += 3600
    world.ask("sweep")
    assert world.user("u_1").plans == {"pro": 1}


def by_checkout(world, old):
    return world.account.checkout(metadata=USER, prices=[old])


def by_invoice(world, old):
    account = world.account
    id = account.create_invoice(account.create_customer(), items=[(old, 1, 2000)], metadata=USER)
    return account.retry_invoice(id, paid=True)


@pytest.mark.parametrize("buy", [by_checkout, by_invoice])
def test_a_lifetime_deal_and_a_pack_outlast_their_keys(world, buy):
    buy(world, price(world, "old", "ltd", interval=None))
    price(world, "new", "ltd", interval=None)
    world.play()
    assert world.user("u_1").plans == {"life": 1}

    buy(world, world.account.create_price("pack", interval=None))
    world.account.create_price("dearer", interval=None, product="prod_pack")
    world.account.transfer_lookup_key("pack", to="dearer")
    world.play()
    worker = Worker(world.scheduler)
    assert worker.finish(lambda: world.billing(worker).balance("u_1", "runs")).remaining == 100


def test_a_fee_takes_no_key_that_gives_nothing(world):
    session = by_checkout(world, price(world, "fee", interval=None))
    price(world, "shirt", "shirt", interval=None)
    world.play()
    assert world.store.get(OrderRow, None, session).line_items[0].lookup_key is None


@pytest.mark.parametrize("buy", [by_checkout, by_invoice])
def test_a_stored_sale_gets_its_key_when_the_catalog_comes_to_name_it(simulate, buy):
    world = simulate()
    buy(world, price(world, "old", "ltd", interval=None))
    price(world, "new", "ltd", interval=None)
    world.play()
    assert not world.user("u_1").active

    world.redeploy(catalog=CATALOG)
    world.an_hour_on()
    assert world.user("u_1").plans == {"life": 1}
