import itertools
from datetime import timedelta

import pytest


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


def test_a_user_keeps_access_while_any_customer_gives_it(hook):
    signups = [hook.account.subscribe(reference="u_1") for _ in range(2)]
    hook.play()
    for signup, active in zip(signups, (True, False), strict=True):
        hook.account.cancel_subscription(signup.subscription)
        hook.play()
        assert hook.billing.user("u_1").active is active
    assert hook.billing.user("u_1").known
    assert hook.announced("user.access.") == ["user.access.granted", "user.access.revoked"]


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


def test_subscription_metadata_beats_customer_metadata_beats_the_reference(hook):
    signup = hook.account.subscribe(reference="by_checkout")
    edits = {
        "by_checkout": lambda: None,
        "by_customer": lambda: hook.account.update_customer(
            signup.customer, {"user_id": " by_customer "}
        ),
        "by_subscription": lambda: hook.account.update_subscription(
            signup.subscription, metadata={"user_id": "by_subscription"}
        ),
    }
    for owner, edit in edits.items():
        edit()
        hook.play()
        assert [user for user in edits if hook.billing.user(user).active] == [owner]
        assert hook.billing.subscription(signup.subscription).user_id == owner
    revoked = [change.user_id for change in hook.changes("user.access.revoked")]
    assert revoked == ["by_checkout", "by_customer"]
    assert hook.announced("customer.") == ["customer.access.granted"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_later_checkout_cannot_take_the_first_ones_access(hook, order):
    signup = hook.account.subscribe(reference="owner")
    first = hook.stripe.take_events()
    hook.clock.skip(minutes=1)
    hook.account.subscribe(signup.customer, reference="other")
    for events in [first, hook.stripe.take_events()][::order]:
        hook.play(events)
    assert hook.billing.user("owner").quantity("pro") == 1
    assert hook.billing.user("other").quantity("pro") == 1
    assert hook.announced("user.access.") == ["user.access.granted"] * 2


@pytest.mark.parametrize("mode", ["payment", "setup"])
def test_any_kind_of_checkout_can_be_the_link(hook, mode):
    customer = hook.account.create_customer()
    hook.account.checkout(mode=mode, customer=customer, reference="u_1")
    hook.play()
    hook.account.create_subscription(customer)
    hook.play()
    assert hook.billing.user("u_1").active


def test_the_metadata_key_is_a_setting_and_an_id_can_be_any_text(deploy):
    hook = deploy(user_id_key="team")
    odd = "auth0|#-#é " + "界" * 480
    hook.account.subscribe(metadata={"team": odd, "user_id": "u_1"})
    hook.account.subscribe(metadata={"team": "42"})
    hook.play()
    assert hook.billing.user(odd).active
    assert hook.billing.user(42).active
    assert not any(hook.billing.user(id).known for id in ("u_1", "", "x" * 5000))
    with pytest.raises(TypeError, match="user's id is None"):
        hook.billing.user(None)


def test_an_older_subscriber_is_adopted_in_silence_in_any_order(deploy):
    hook = deploy()
    for number, order in enumerate(itertools.permutations([0, 1, 3])):
        hook.clock.skip(days=-30)
        signup = hook.account.subscribe(reference=f"u_{number}")
        hook.clock.skip(days=30)
        events = hook.stripe.take_events()
        for place in order:
            hook.deliver([events[place]], thin=True)
            hook.play([events[place]], duplicate=1)
        assert hook.billing.user(f"u_{number}").active
    assert hook.announced() == []

    hook.account.cancel_subscription(signup.subscription)
    hook.play()
    assert sorted(hook.announced()) == [
        "customer.access.revoked",
        "subscription.changed",
        "subscription.ended",
        "user.access.revoked",
        "user.changed",
    ]


def test_on_a_first_sync_only_the_newer_subscription_is_announced(hook):
    customer = hook.account.create_customer({"user_id": "u_1"})
    last_month = int((hook.clock.now() - timedelta(days=30)).timestamp())
    hook.account.create_subscription(customer, created=last_month)
    newer = hook.account.create_subscription(customer)
    hook.play()
    assert [change.subject for change in hook.changes()] == [f"subscription:{newer}"] * 2
