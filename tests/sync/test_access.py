"""Lifetime purchases, features, and an app's own syncs."""

import copy
import pickle

import pytest

from billhook.formats.messages import Message
from billhook.formats.rows import ErasureRow, InvoiceRow, OrderRow, SubscriptionRow
from billhook.formats.schema import Key, digest
from rigs.simulation.scheduler import Worker

LTD = [("ltd", 2, 9900)]


def flips(world):
    return [name.rpartition(".")[2] for name in world.announced("user.access.")]


@pytest.mark.parametrize("name", ["ltd", "price_ltd", "prod_ltd"])
def test_a_guests_lifetime_order_gives_access_and_other_orders_do_not(simulate, name):
    world = simulate(lifetime_prices=(name,))
    world.account.checkout(items=[*LTD, ("book", 1, 100)], reference="u_1")
    world.account.checkout(reference="u_2")
    world.account.checkout(items=LTD, reference="u_3", payment_status="unpaid")
    world.play()
    access = world.user("u_1")
    assert (access.active, access.quantity("ltd"), access.has("book")) == (True, 2, False)
    assert [change.user_id for change in world.changes("user.access.")] == ["u_1"]


def test_lifetime_access_ends_with_a_full_refund_or_lost_dispute_and_comes_back(simulate):
    world = simulate(lifetime_prices=("ltd",))
    account = world.account
    session = account.checkout(items=LTD, reference="u_1")
    made = {}
    steps = [
        (lambda: None, True),
        (lambda: account.transfer_lookup_key("ltd", to="ltd_v2"), True),
        (lambda: account.refund(session, amount=100), True),
        (lambda: made.update(rest=account.refund(session)), False),
        (lambda: account.update_refund(made["rest"], "failed"), True),
        (lambda: made.update(dispute=account.dispute(session)), True),
        (lambda: account.update_dispute(made["dispute"], "lost"), False),
        (lambda: account.update_dispute(made["dispute"], "won"), True),
    ]
    for step, has in steps:
        step()
        world.play()
        assert world.app.user("u_1").has("ltd") is has
    assert flips(world) == ["granted", "revoked", "granted", "revoked", "granted"]


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("as_guest", [False, True])
def test_buying_a_lifetime_and_then_cancelling_is_no_revoke(simulate, direction, as_guest):
    world = simulate(lifetime_prices=("ltd",))
    signup = world.account.subscribe(reference="u_1")
    world.play()
    world.account.checkout(
        items=LTD, reference="u_1", customer=None if as_guest else signup.customer
    )
    world.account.cancel_subscription(signup.subscription)
    for event in world.stripe.take_events()[::direction]:
        world.play([event])
    access = world.app.user("u_1")
    assert (access.has("ltd"), access.has("pro"), flips(world)) == (True, False, ["granted"])
    assert world.announced("order.") == ["order.paid"]


def test_subscribing_and_then_refunding_the_lifetime_is_no_revoke(simulate):
    world = simulate(lifetime_prices=("ltd",))
    session = world.account.checkout(items=LTD, reference="u_1")
    world.play()
    world.account.create_subscription(world.account.create_customer({"user_id": "u_1"}))
    world.stripe.take_events()
    world.account.refund(session)
    world.play()
    assert (world.user("u_1").has("pro"), flips(world)) == (True, ["granted"])


def test_an_import_ahead_of_an_orders_event_swallows_neither_the_sale_nor_the_grant(simulate):
    world = simulate(lifetime_prices=("ltd",))
    session = world.account.checkout(items=LTD, reference="u_1")
    [event] = world.stripe.take_events()
    message = world.message(event.snapshot())
    world.queue.send(Message.history(None, "order", session, message.received_at).encode())
    world.play()
    assert world.user("u_1").active
    assert sorted(world.announced()) == ["user.access.granted", "user.changed"]
    world.queue.send(message.encode())
    world.play()
    assert sorted(world.announced()) == ["order.paid", "user.access.granted", "user.changed"]


@pytest.mark.parametrize("thin", [False, True])
def test_all_features_are_held_also_one_that_comes_with_no_event(simulate, monkeypatch, thin):
    monkeypatch.setattr("billhook.stripe.api.PAGE_SIZE", 10)
    world = simulate(entitlements=True)
    keys = [f"feature_{n:02}" for n in range(13)]
    world.account.attach_features("pro", *keys[:12])
    signup = world.account.subscribe(reference="u_1")
    world.play(thin=thin)
    assert world.app.user("u_1").features == tuple(keys[:12])
    world.account.attach_features("pro", keys[12])
    world.account.renew(signup.subscription)
    world.play(thin=thin)
    assert world.app.user("u_1").has(keys[12])
    world.account.set_entitlements(signup.customer, keys[:1])
    world.play(thin=thin)
    assert world.app.customer(signup.customer).features == (keys[0],)
    assert world.app.user("u_1").features == (keys[0],)


def test_a_customers_features_without_a_subscription_go_to_its_user(simulate):
    world = simulate(entitlements=True)
    customer = world.account.create_customer({"user_id": "u_1"})
    for keys in (["sso"], []):
        world.account.set_entitlements(customer, keys)
        world.play()
        assert (world.user("u_1").has("sso"), world.user("u_1").active) == (bool(keys), False)


def test_sync_user_gives_an_app_its_own_write_back_at_once(world):
    subscription = world.account.create_subscription(
        world.account.create_customer({"user_id": "u_1"})
    )
    assert world.app.sync_user("u_1").quantity("pro") == 1
    world.account.update_subscription(subscription, quantity=7)
    assert world.app.sync_user("u_1").quantity("pro") == 7
    assert not world.app.sync_user("u_2").known
    assert world.app.sync_invoice("in_unknown") is None


def test_plans_survive_a_cache(simulate):
    world = simulate(catalog={"plans": {"pro": ["pro_monthly", "price_pro_monthly"]}})
    world.account.subscribe(reference="u_1", prices=("pro_monthly",), quantity=3)
    world.play()
    access = world.user("u_1")
    for each in (
        access,
        copy.copy(access),
        copy.deepcopy(access),
        pickle.loads(pickle.dumps(access)),
    ):
        assert (each.quantity("pro"), each) == (3, world.user("u_1"))


def test_what_an_erased_user_had_before_is_stored_without_them_and_they_can_come_back(world):
    signup = world.account.subscribe(reference="u_1", metadata={"note": "private"})
    session = world.account.checkout(customer=signup.customer, metadata={"user_id": "u_1"})
    world.account.cancel_subscription(signup.subscription)
    world.scheduler.now += 60
    erasure = ErasureRow(id=digest("u_1"), erased_at=Worker(world.scheduler).now(), last_version=0)
    world.store.state.put(Key("erasure", None, erasure.id), erasure)
    world.play()
    rows = {SubscriptionRow: signup.subscription, OrderRow: session, InvoiceRow: signup.invoice}
    assert all(world.store.get(kind, None, id).erased for kind, id in rows.items())
    assert "u_1" not in str(world.dynamodb.tables)

    world.account.subscribe(signup.customer, reference="u_1")
    world.play()
    assert world.user("u_1").has("pro")


def test_refunding_all_that_was_captured_or_appealing_a_loss_leaves_no_access(simulate):
    world = simulate(lifetime_prices=("ltd",), payment_intents=True)
    named = {"user_id": "u_1"}
    captured = world.account.checkout(items=LTD, intent_metadata=named, manual_capture=True)
    world.account.capture(captured, amount=1500)
    dispute = world.account.dispute(
        world.account.checkout(items=LTD, reference="u_2"), status="lost"
    )
    world.play()
    assert world.user("u_1").active
    world.account.refund(captured, amount=1500)
    world.account.update_dispute(dispute, "appeal_under_review")
    world.play()
    assert (world.user("u_1").active, world.user("u_2").active) == (False, False)


def test_the_invoice_of_a_debit_that_settles_after_an_erasure_does_not_name_the_user(world):
    session = world.account.checkout(
        reference="u_1", invoice_creation=True, payment_status="unpaid"
    )
    world.scheduler.now += 60
    erasure = ErasureRow(id=digest("u_1"), erased_at=Worker(world.scheduler).now(), last_version=0)
    world.store.state.put(Key("erasure", None, erasure.id), erasure)
    world.play()
    world.scheduler.now += 60
    world.account.settle_checkout(session, paid=True)
    world.play()
    assert sorted(world.announced()) == ["invoice.paid", "order.paid"]
    assert "u_1" not in str(world.dynamodb.tables)
