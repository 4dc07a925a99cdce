"""What a sync that overlaps an erasure writes of the user is gone by the next hourly run."""

import pytest

from billhook.formats.messages import Message
from billhook.formats.rows import EventRow
from billhook.store.state import Store
from rigs.simulation.scheduler import Worker


def play_around_an_erasure(world, monkeypatch):
    """Work Stripe's new events, and erase `u_1` between the first decision and its commit."""
    commit = Store.commit

    def erase_first(store, *arguments, **keywords):
        monkeypatch.setattr(Store, "commit", commit)
        world.scheduler.now += 2
        world.erase("u_1")
        commit(store, *arguments, **keywords)

    monkeypatch.setattr(Store, "commit", erase_first)
    world.play()
    assert any(each.user_id == "u_1" for each in world.changes())


def everything_stored(world):
    tables = (world.dynamodb.tables[name] for name in ("state", "log"))
    return str([table.get(key) for table in tables for key in table])


def order(world):
    world.account.checkout(reference="u_1")


def invoice(world):
    account = world.account
    sale = account.create_invoice(account.create_customer(), metadata={"user_id": "u_1"})
    world.stripe.take_events()
    account.void_invoice(sale)


@pytest.mark.parametrize("sell", [order, invoice])
def test_the_id_is_gone_from_both_tables(world, monkeypatch, sell):
    world.an_hour_on()
    world.account.checkout(reference="u_2")
    world.play()
    sell(world)
    play_around_an_erasure(world, monkeypatch)

    world.an_hour_on()

    assert "u_1" not in everything_stored(world)
    assert [each.user_id for each in world.changes("order.")] == ["u_2"]


def test_a_user_who_is_back_at_once_keeps_their_new_changes(world, monkeypatch):
    order(world)
    play_around_an_erasure(world, monkeypatch)
    world.scheduler.now += 400
    world.account.subscribe(reference="u_1")
    world.play()
    theirs = {each.change_id for each in world.changes() if each.type != "order.paid"}

    world.an_hour_on()

    assert {each.change_id for each in world.changes()} == theirs
    assert world.user("u_1").has("pro")


def test_the_same_id_in_another_account_keeps_its_changes(world):
    world.stripe.connected("acct_1").checkout(reference="u_1")
    world.play()
    world.erase("u_1")
    world.an_hour_on()
    assert world.announced() == ["order.paid"]


def test_a_payload_that_is_kept_after_the_erasure_is_removed(world):
    world.erase("u_1")
    for user_id in ("u_1", "u_2"):
        message = Message.repair(None, "cus_1", "sub_1", Worker(world.scheduler).now())
        body = b'{"metadata": {"user_id": "%s"}}' % user_id.encode()
        mark = EventRow(message=message.with_payload(body), outcome="applied", attempts=1)
        world.dynamodb.put_item(**world.store.log.event_request(mark))

    world.an_hour_on()

    assert ("u_1" in everything_stored(world), "u_2" in everything_stored(world)) == (False, True)


@pytest.mark.parametrize("first", ["u_1", "u_3"])
def test_a_live_subscription_that_moves_back_to_an_erased_payer_is_theirs(world, first):
    account, customer = world.account, world.account.create_customer()
    account.checkout(customer=customer, reference=first)
    world.play()
    signup = account.subscribe(customer=customer, reference="u_1")
    world.play()
    account.update_customer(customer, {"user_id": "u_2"})
    world.play()
    world.erase("u_1")
    account.update_customer(customer, {})
    world.skip(60)
    world.play()
    world.an_hour_on()
    assert world.app.subscription(signup.subscription).user_id == "u_1"
