import itertools
from datetime import timedelta

import pytest

from tests.world import LONG_AGO


def test_access_spans_subscriptions_and_customers_in_one_read(hook):
    hook.account.subscribe(reference="u_1", quantity=2)
    hook.account.subscribe(reference="u_1", prices=("pro", "metered_api"), quantity=3)
    lapsed = hook.account.subscribe(reference="u_1", prices=("team",))
    hook.account.update_subscription(lapsed.subscription, status="unpaid")
    hook.play(reorder=True)
    calls = []
    hook.billing._table.client.meta.events.register(
        "provide-client-params", lambda params, **_: calls.append(params["ConsistentRead"])
    )
    access = hook.billing.user("u_1")
    assert calls == [True]
    assert (access.active, access.known, len(access.subscriptions)) == (True, True, 3)
    assert [access.quantity(x) for x in ("pro", "price_pro", "prod_pro", "team")] == [5, 5, 5, 0]
    assert [access.has(x) for x in ("metered_api", "team", None)] == [True, False, False]


def test_a_user_keeps_access_while_any_customer_gives_it(world):
    signups = [world.account.subscribe(reference="u_1") for _ in range(2)]
    world.play()
    for signup, active in zip(signups, (True, False), strict=True):
        world.account.cancel_subscription(signup.subscription)
        world.play()
        assert world.app.user("u_1").active is active
    assert world.app.user("u_1").known
    assert world.announced("user.access.") == ["user.access.granted", "user.access.revoked"]


def test_a_checkout_link_counts_in_any_order_and_is_never_covered(hook):
    for number, order in enumerate(itertools.permutations([0, 1, 3])):
        hook.account.subscribe(reference=f"u_{number}")
        events = hook.stripe.take_events()
        hook.deliver([events[place] for place in order])
        hook.clock.skip(seconds=5)
        for message in hook.queue.receive(hide_seconds=60):
            hook.queue.delete(message["ReceiptHandle"])
            hook.queue.send_body(message["Body"])
            hook.drain()
        assert hook.billing.user(f"u_{number}").active
    assert hook.announced("user.access.") == ["user.access.granted"] * 6


def test_subscription_metadata_beats_customer_metadata_beats_the_reference(world):
    signup = world.account.subscribe(reference="by_checkout")
    edits = {
        "by_checkout": lambda: None,
        "by_customer": lambda: world.account.update_customer(
            signup.customer, {"user_id": " by_customer "}
        ),
        "by_subscription": lambda: world.account.update_subscription(
            signup.subscription, metadata={"user_id": "by_subscription"}
        ),
    }
    for owner, edit in edits.items():
        edit()
        world.play()
        assert [user for user in edits if world.app.user(user).active] == [owner]
        assert world.app.subscription(signup.subscription).user_id == owner
    revoked = [change.user_id for change in world.changes("user.access.revoked")]
    assert revoked == ["by_checkout", "by_customer"]
    assert world.announced("customer.") == ["customer.access.granted"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_later_checkout_cannot_take_the_first_ones_access(world, order):
    signup = world.account.subscribe(reference="owner")
    first = world.stripe.take_events()
    world.skip(60)
    world.account.subscribe(signup.customer, reference="other")
    for events in [first, world.stripe.take_events()][::order]:
        world.play(events)
    assert world.app.user("owner").quantity("pro") == 1
    assert world.app.user("other").quantity("pro") == 1
    assert world.announced("user.access.") == ["user.access.granted"] * 2


@pytest.mark.parametrize("mode", ["payment", "setup"])
def test_any_kind_of_checkout_can_be_the_link(world, mode):
    customer = world.account.create_customer()
    world.account.checkout(mode=mode, customer=customer, reference="u_1")
    world.play()
    world.account.create_subscription(customer)
    world.play()
    assert world.app.user("u_1").active


def test_the_metadata_key_is_a_setting_and_an_id_can_be_any_text(simulate):
    world = simulate(user_id_key="team")
    odd = "auth0|#-#é " + "界" * 480
    world.account.subscribe(metadata={"team": odd, "user_id": "u_1"})
    world.account.subscribe(metadata={"team": "42"})
    world.play()
    assert world.app.user(odd).active
    assert world.app.user(42).active
    assert not any(world.app.user(id).known for id in ("u_1", "", "x" * 5000))
    with pytest.raises(TypeError, match="user's id is None"):
        world.app.user(None)


def test_an_older_subscriber_is_adopted_in_silence_in_any_order(simulate):
    world = simulate()
    for number, order in enumerate(itertools.permutations([0, 1, 3])):
        signup = world.account.subscribe(reference=f"u_{number}", created=LONG_AGO)
        events = world.stripe.take_events()
        for place in order:
            world.deliver([events[place]], thin=True)
            world.play([events[place]], twice=True)
        assert world.app.user(f"u_{number}").active
    assert world.announced() == []

    world.account.cancel_subscription(signup.subscription)
    world.play()
    assert sorted(world.announced()) == [
        "customer.access.revoked",
        "subscription.changed",
        "subscription.ended",
        "user.access.revoked",
        "user.changed",
    ]


def test_on_a_first_sync_only_the_newer_subscription_is_announced(world):
    customer = world.account.create_customer({"user_id": "u_1"})
    last_month = int((world.clock.now() - timedelta(days=30)).timestamp())
    world.account.create_subscription(customer, created=last_month)
    newer = world.account.create_subscription(customer)
    world.play()
    assert [change.subject for change in world.changes()] == [f"subscription:{newer}"] * 2
