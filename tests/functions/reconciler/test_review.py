"""The table is scanned only for a reason, and what cannot wait for one is found by an index."""

import pytest
from msgspec.structs import replace

from billhook import Order
from billhook.formats.rows import Commit, InvoiceRow
from billhook.formats.schema import BY_LIST
from billhook.store.erasure import Erasure
from billhook.store.table import address
from tests.world import HOUR


def scans_in(world, hours):
    """Return how many scans each hourly run made."""
    scans = []
    for _ in range(hours):
        world.network.calls["scan"] = 0
        world.skip(HOUR)
        world.reconcile()
        world.settle()
        scans.append(world.network.calls["scan"])
    return scans


def test_the_table_is_scanned_twice_after_a_deploy_and_then_no_more(world):
    world.older_subscribers(3)
    assert scans_in(world, 50) == [1, 1, *[0] * 48]

    world.redeploy(entitlements=True)
    assert scans_in(world, 4) == [1, 1, 0, 0]


def test_the_table_is_scanned_after_an_erasure_and_on_a_command(world):
    scans_in(world, 2)
    world.skip(HOUR / 2)
    erasure = Erasure(world.store, None, "u_1")
    erasure.erase(erasure.find(), world.clock.now())
    assert scans_in(world, 3) == [1, 0, 0]

    world.skip(1)
    world.reconcile(task="sweep")
    assert world.network.calls["scan"] == 1


def test_what_a_sync_with_the_earlier_settings_stores_late_is_put_right(world):
    world.redeploy(lifetime_prices=("ltd",))
    scans_in(world, 1)
    world.redeploy(lifetime_prices=())
    world.account.checkout(reference="u_1", prices=["ltd"])
    world.play()
    world.redeploy(lifetime_prices=("ltd",))
    assert not world.user("u_1").active

    scans_in(world, 1)
    assert world.user("u_1").has("ltd")


@pytest.mark.parametrize("count", [1, 230])
def test_a_sale_that_a_lagging_index_hid_from_its_customer_gets_its_user(world, count):
    scans_in(world, 2)
    [connected] = world.connect(1)
    sellers = [world.account] * count + [connected]
    customers = {each.id: each.create_customer() for each in (world.account, connected)}
    orders = [(each.id, each.checkout(customer=customers[each.id])) for each in sellers]
    world.play()
    for account, id in orders:
        key = address(f"order#{account or '-'}#{id}")
        item = world.dynamodb.get_item(TableName="state", Key=key, ConsistentRead=True)["Item"]
        unlisted = {name: item[name] for name in item.keys() - set(BY_LIST[1:])}
        world.dynamodb.put_item(TableName="state", Item=unlisted)
    world.skip(5)
    for each in (world.account, connected):
        each.update_customer(customers[each.id], {"user_id": "u_1"})
    world.play()

    def users():
        return {world.store.get(Order, account, id).user_id for account, id in orders}

    assert users() == {None}
    assert scans_in(world, 1) == [0]
    assert users() == {"u_1"}


def test_a_hidden_deal_gets_its_user_though_stripe_fails_to_list_its_refunds(world):
    world.redeploy(lifetime_prices=("ltd",))
    scans_in(world, 2)
    customer = world.account.create_customer()
    key = address(f"order#-#{world.account.checkout(customer=customer, prices=['ltd'])}")
    world.play()
    item = world.dynamodb.get_item(TableName="state", Key=key, ConsistentRead=True)["Item"]
    unlisted = {name: item[name] for name in item.keys() - set(BY_LIST[1:])}
    world.dynamodb.put_item(TableName="state", Item=unlisted)
    world.skip(5)
    world.account.update_customer(customer, {"user_id": "u_1"})
    world.play()
    world.dynamodb.put_item(TableName="state", Item=item)
    assert not world.user("u_1").active

    world.stripe.faults.fail_next(500, times=3, path="/v1/refunds")
    world.an_hour_on()
    assert world.user("u_1").has("ltd")


def test_a_deal_whose_invoice_was_credited_before_the_upgrade_is_taken_back(world):
    world.redeploy(lifetime_prices=("ltd",))
    order = world.account.checkout(reference="u_1", prices=["ltd"], invoice_creation=True)
    world.play()
    invoice = world.store.get(InvoiceRow, None, world.account.sessions[order]["invoice"])
    # 0.3 stored a credit note on the invoice alone.
    credited = replace(invoice, amount_credited=invoice.total, version=invoice.version + 1)
    world.store.commit(None, Commit(credited), publish=False)
    assert world.user("u_1").has("ltd")

    assert scans_in(world, 1) == [1]
    assert not world.user("u_1").active
