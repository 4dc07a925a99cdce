import itertools
import threading
from datetime import UTC, datetime

import pytest

from billhook.store import state


def race(hook):
    """A reads "active" and stalls. The subscription goes unpaid, and B commits that. A goes on."""
    signup = hook.account.subscribe(reference="u_1")
    hook.play()
    hook.account.update_subscription(signup.subscription, quantity=2)
    hook.deliver()
    stall = hook.stripe.faults.stall_next("/v1/subscriptions")
    slow = threading.Thread(target=hook.work)
    slow.start()
    assert stall.reached.wait(10)
    hook.account.update_subscription(signup.subscription, status="unpaid")
    hook.play()
    assert hook.billing.subscription(signup.subscription).status == "unpaid"
    stall.release()
    slow.join()
    hook.drain()
    return signup


def test_slow_fetch_cannot_overwrite_a_newer_one(hook):
    signup = race(hook)
    assert hook.billing.subscription(signup.subscription).status == "unpaid"
    assert hook.announced("customer.") == ["customer.access.granted", "customer.access.revoked"]


def test_without_the_version_check_the_slow_fetch_would_win(hook, monkeypatch):
    monkeypatch.setattr(state, "unchanged_since", lambda version: {})
    assert hook.billing.subscription(race(hook).subscription).status == "active"


def test_a_new_customers_subscription_is_stored_whole(world):
    signup = world.account.subscribe(prices=("pro", "metered_api"), quantity=3, metadata={"a": "é"})
    world.play()
    subscription = world.app.subscription(signup.subscription)
    seats, metered = subscription.items
    theirs = world.account.subscriptions[signup.subscription]["items"]["data"][0]
    assert (subscription.status, subscription.customer_id) == ("active", signup.customer)
    assert (subscription.metadata, subscription.ends_at) == ({"a": "é"}, None)
    assert (seats.price_id, seats.product_id, seats.lookup_key) == ("price_pro", "prod_pro", "pro")
    assert (seats.quantity, metered.quantity) == (3, None)
    assert seats.current_period_end == datetime.fromtimestamp(theirs["current_period_end"], UTC)
    with pytest.raises(AttributeError):
        subscription.status = "canceled"


def test_what_was_never_seen_reads_as_nothing(world):
    access = world.app.customer("cus_none")
    assert (access.known, access.active, bool(access)) == (False, False, False)
    assert world.app.subscription("sub_none") is None


def test_updated_before_created_ends_active(world):
    signup = world.account.subscribe()
    created, updated, *_ = world.stripe.take_events()
    world.play([updated])
    world.play([created])
    assert world.app.subscription(signup.subscription).status == "active"
    assert world.announced("subscription.") == ["subscription.changed", "subscription.started"]


def test_pausing_and_resuming_flip_access(world):
    signup = world.account.subscribe()
    world.play()
    for status, name in (("paused", "paused"), ("active", "resumed")):
        world.account.update_subscription(signup.subscription, status=status)
        world.play([event for event in world.stripe.take_events() if event.type.endswith(name)])
        assert world.app.customer(signup.customer).active is (status == "active")


@pytest.mark.parametrize("how", ["cancel_at", "cancel_at_period_end"])
def test_a_scheduled_cancellation_sets_ends_at_and_keeps_access(world, how):
    signup = world.account.subscribe()
    end = world.account.subscriptions[signup.subscription]["items"]["data"][0]["current_period_end"]
    world.account.update_subscription(signup.subscription, **{how: how != "cancel_at" or end})
    world.play()
    [subscription] = world.app.customer(signup.customer).subscriptions
    assert (subscription.ends_at.timestamp(), subscription.active) == (end, True)


def test_paused_collection_is_noted_and_keeps_access(world):
    signup = world.account.subscribe()
    world.account.update_subscription(signup.subscription, pause_collection={"behavior": "void"})
    world.play()
    assert world.app.subscription(signup.subscription).collection_paused
    assert world.app.customer(signup.customer).active


def test_create_b_cancel_a_never_revokes_in_any_order(world):
    for number, order in enumerate(itertools.permutations(range(3))):
        customer = world.account.create_customer({"user_id": f"u_{number}"})
        old = world.account.create_subscription(customer)
        abandoned = world.account.create_subscription(customer, status="incomplete")
        world.play()
        new = world.account.create_subscription(customer, prices=("team",))
        world.account.cancel_subscription(old)
        world.account.update_subscription(abandoned, status="incomplete_expired")
        events = world.stripe.take_events()
        for place in order:
            world.deliver([events[place]], thin=True)
            world.play([events[place]], twice=True)
        assert [each.id for each in world.app.user(f"u_{number}").subscriptions] == [new]
        assert world.app.subscription(old).status == "canceled"
    assert not [name for name in world.announced() if name.endswith("revoked")]


def test_a_swap_between_two_pages_of_the_list_is_no_revoke(hook, monkeypatch):
    monkeypatch.setattr("billhook.stripe.api.PAGE_SIZE", 1)
    customer = hook.account.create_customer()
    old = hook.account.create_subscription(customer)
    new = hook.account.create_subscription(customer, status="incomplete")
    hook.play()
    hook.account.update_customer(customer, {})
    hook.deliver()
    stall = hook.stripe.faults.stall_next("/v1/subscriptions")
    worker = threading.Thread(target=hook.work)
    worker.start()
    assert stall.reached.wait(10)
    hook.account.update_subscription(new, status="active")
    hook.account.cancel_subscription(old)
    stall.release()
    worker.join()
    assert hook.billing.subscription(new).status == "active"
    assert hook.announced("customer.") == ["customer.access.granted"]


def test_a_backlog_costs_one_read_per_customer(world):
    for _ in range(3):
        subscription = world.account.create_subscription(
            world.account.create_customer(), metadata={"user_id": "u_1"}
        )
        for seats in range(2, 6):
            world.account.update_subscription(subscription, quantity=seats)
    world.deliver(world.stripe.take_events()[::-1])
    world.skip(600)
    world.settle()
    assert world.stripe.reads == ["/v1/subscriptions"] * 3
    assert world.app.subscription(subscription).items[0].quantity == 5
    rows = (world.event_row(e) for e in world.stripe.events if "subscription" in e.type)
    assert sorted(row.outcome for row in rows) == ["applied"] * 3 + ["covered"] * 12


def test_a_duplicate_is_counted_and_reads_nothing(world):
    world.account.create_subscription(world.account.create_customer(), metadata={"user_id": "u_1"})
    event = world.stripe.take_events()[-1]
    world.play([event] * 3)
    assert (world.event_row(event).duplicates, len(world.stripe.reads)) == (2, 1)


def test_a_thin_event_finds_its_customer_by_one_read_and_then_by_the_row(world):
    customer = world.account.create_customer({"user_id": "u_1"})
    world.stripe.take_events()
    subscription = world.account.create_subscription(customer)
    world.play(thin=True)
    world.account.cancel_subscription(subscription)
    world.play(thin=True)
    own = [f"/v1/subscriptions/{subscription}", *["/v1/subscriptions"] * 2]
    before_a_revoke = ["/v1/checkout/sessions", "/v1/subscriptions", "/v1/customers"]
    assert world.stripe.reads == own + before_a_revoke
    assert world.app.subscription(subscription).status == "canceled"
    row = world.store.log.event(None, world.stripe.events[-1].thin()["id"])
    assert row.message.customer_id == customer


@pytest.mark.parametrize("thin", [False, True])
def test_a_connected_account_is_read_and_stored_apart(world, thin):
    world.stripe.connected("acct_1").subscribe(reference="u_1")
    world.play(thin=thin)
    assert world.app.user("u_1", account="acct_1").active
    assert not world.app.user("u_1").known
    assert {change.account for change in world.changes()} == {"acct_1"}


@pytest.mark.parametrize("listing", ["canceled", "empty", "error"])
def test_a_deleted_customer_loses_access_whatever_its_list_answers(world, listing):
    customer = world.account.create_customer({"user_id": "u_1"})
    known = world.account.create_subscription(customer)
    world.play()
    unseen = [world.account.create_subscription(customer) for _ in range(2)]
    world.account.delete_customer(customer, listing)
    world.deliver()
    world.skip(5)
    world.settle()
    assert {world.app.subscription(id).status for id in (known, *unseen)} == {"canceled"}
    assert world.announced("user.access.") == ["user.access.granted", "user.access.revoked"]


def test_every_item_and_every_page_is_read(world):
    customer = world.account.create_customer()
    for _ in range(101):
        world.account.create_subscription(customer, metadata={"user_id": "u_1"})
    many = world.account.create_subscription(customer, prices=[f"p{n}" for n in range(12)])
    world.play(world.stripe.take_events()[-1:])
    assert len(world.app.subscription(many).items) == 12
    assert world.app.user("u_1").quantity("pro") == 101
    assert len(world.app.customer(customer).subscriptions) == 102


def test_a_long_commit_cut_short_is_finished_by_the_retry(hook):
    customer = hook.account.create_customer()
    for number in range(30):
        hook.account.create_subscription(customer, metadata={"user_id": f"u_{number}"})
    event = hook.stripe.take_events()[-1]
    commits = []

    def fail_the_second(params):
        commits.append(params)
        if len(commits) == 2:
            hook.fail_next("dynamodb.TransactWriteItems")

    hook.before("dynamodb.TransactWriteItems", fail_the_second)
    hook.deliver([event])
    hook.work()
    assert 0 < sum(hook.billing.user(f"u_{number}").active for number in range(30)) < 30
    assert hook.event_row(event).processed_at is None
    hook.drain()
    assert len(hook.billing.customer(customer).subscriptions) == 30
    assert len(hook.announced("user.access.")) == len(hook.announced("subscription.changed")) == 30
