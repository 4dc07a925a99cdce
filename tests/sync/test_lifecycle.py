"""Each moment of a subscriber's life is announced once."""

import dataclasses

import pytest
from msgspec.structs import replace

from billhook import LifecycleChange
from billhook.formats.rows import Commit, SubscriptionRow
from rigs.simulation.scheduler import START, Worker

DAY = 86_400


@pytest.fixture(params=[False, True], ids=["snapshot", "thin"])
def world(simulate, request):
    return simulate(thin=request.param)


def story(world):
    told = (each for each in world.changes("subscription.") if isinstance(each, LifecycleChange))
    return [
        each.type.removeprefix("subscription.") for each in sorted(told, key=lambda e: e.version)
    ]


def play_twice(world):
    """Each event, and then each again in reverse and under a new id."""
    events = world.stripe.take_events()
    world.play(events)
    if not world.thin:
        world.play(dataclasses.replace(each, id=f"{each.id}again") for each in events[::-1])
    world.scheduler.now += 60


def test_a_whole_life_is_told_in_order(world):
    account = world.account
    id = account.subscribe(reference="u_1").subscription
    unpaid = []
    steps = [
        lambda: None,
        lambda: account.update_subscription(id, quantity=3),
        lambda: account.announce_renewal(id),
        lambda: account.renew(id),
        lambda: unpaid.append(account.renew(id, paid=False)),
        lambda: account.retry_invoice(unpaid[0], paid=True),
        lambda: account.cancel_at_period_end(id),
        lambda: account.update_subscription(
            id, **account.plan_to_end(account.subscriptions[id], None)
        ),
        lambda: account.cancel_at_period_end(id),
        lambda: account.cancel_subscription(id),
    ]
    for step in steps:
        step()
        play_twice(world)
    assert story(world) == [
        *("started", "plan_changed", "renewing", "recovered"),
        *("ending", "ending", "ended"),
    ]
    assert {each.user_id for each in world.changes("subscription.")} == {"u_1"}
    [changed] = world.changes("subscription.plan_changed")
    assert [each.items[0].quantity for each in (changed.before, changed.after)] == [1, 3]
    [notice] = world.changes("subscription.renewing")
    assert notice.renews_at == notice.subscription.items[0].current_period_end


@pytest.mark.parametrize(("by_checkout", "reads"), [(True, 2), (False, 1)])
def test_a_sign_up_shares_its_checkouts_read_only_where_checkouts_are_used(
    simulate, by_checkout, reads
):
    world = simulate()
    for n in range(12):
        world.stripe.reads.clear()
        named = {"user_id": f"u_{n}"}
        if by_checkout:
            session = world.account.begin_signup(metadata=named, session_metadata=named)
            world.account.complete_checkout(session)
        else:
            world.account.create_subscription(world.account.create_customer(), metadata=named)
        for event in world.stripe.take_events():
            world.play([event])
    assert len(world.stripe.reads) == reads


def test_one_that_is_never_paid_neither_starts_nor_ends(world):
    id = world.account.create_subscription(world.account.create_customer(), status="incomplete")
    world.play()
    world.account.advance(DAY)
    world.play()
    assert world.store.get(SubscriptionRow, None, id).status == "incomplete_expired"
    assert story(world) == []


def test_one_that_ends_before_its_first_read_is_announced_as_ended(world):
    id = world.account.subscribe(reference="u_1").subscription
    world.account.cancel_subscription(id)
    play_twice(world)
    assert story(world) == ["ended"]
    assert [each.user_id for each in world.changes("subscription.ended")] == ["u_1"]
    assert world.announced("user.") == []


def older_subscriber(world):
    signup = world.account.subscribe(reference="u_1", created=int(START.timestamp()) - 10 * DAY)
    world.stripe.take_events()
    return signup


def test_an_older_subscriber_who_cancels_before_any_sweep_is_revoked(world):
    world.account.cancel_subscription(older_subscriber(world).subscription)
    play_twice(world)
    assert story(world) == ["ended"]
    assert revokes(world) == BOTH_REVOKES
    assert [each.access.active for each in world.changes("user.changed")] == [False]


def revokes(world):
    return sorted((e.type, e.user_id) for e in world.changes() if ".access." in e.type)


BOTH_REVOKES = [("customer.access.revoked", "u_1"), ("user.access.revoked", "u_1")]


@pytest.mark.parametrize("status", ["unpaid", "paused"])
@pytest.mark.parametrize("sweeps_first", [False, True])
def test_an_older_subscriber_who_lapses_before_any_read_is_revoked(world, status, sweeps_first):
    world.account.update_subscription(older_subscriber(world).subscription, status=status)
    if sweeps_first:
        world.ask("sweep")
    play_twice(world)
    assert revokes(world) == BOTH_REVOKES


def test_an_older_subscribers_lapse_is_revoked_though_another_event_has_read_it(world):
    older = older_subscriber(world)
    world.account.update_customer(older.customer, {"team": "a"})
    world.account.update_subscription(older.subscription, status="unpaid")
    world.deliver()
    world.skip(5)
    world.settle()
    assert revokes(world) == BOTH_REVOKES


@pytest.mark.parametrize("status", ["unpaid", "paused"])
def test_an_older_subscriber_whose_lapse_is_unheard_of_is_revoked_at_the_end(world, status):
    older = older_subscriber(world)
    world.account.update_customer(older.customer, {"team": "a"})
    first = world.stripe.take_events()
    world.account.update_subscription(older.subscription, status=status)
    lapse = world.stripe.take_events()
    world.play(first)
    world.account.cancel_subscription(older.subscription)
    world.play()
    world.play(lapse)
    assert revokes(world) == BOTH_REVOKES


@pytest.mark.parametrize("status", ["unpaid", "paused"])
def test_a_lapse_from_before_billhook_is_not_announced(simulate, status):
    world = simulate()
    older = older_subscriber(world)
    with world.account.dated(int(START.timestamp()) - DAY):
        world.account.update_subscription(older.subscription, status=status)
    world.stripe.take_events()
    world.ask("sweep")
    world.account.update_subscription(older.subscription, metadata={"note": "call them"})
    world.play()
    assert revokes(world) == []


def test_an_older_subscriber_who_loses_a_dispute_before_any_read_is_revoked(world):
    older = older_subscriber(world)
    world.account.update_dispute(world.account.dispute(older.invoice), "lost")
    world.play()
    world.an_hour_on()
    assert revokes(world) == BOTH_REVOKES


def test_an_older_subscriber_is_revoked_though_a_newer_subscription_was_announced_as_ended(world):
    older = older_subscriber(world)
    world.account.cancel_subscription(world.account.subscribe(reference="u_1").subscription)
    newer_events = world.stripe.take_events()
    world.account.cancel_subscription(older.subscription)
    world.play(newer_events)
    world.play()
    assert world.flips("u_1") == ["revoked"]


@pytest.mark.parametrize("status", ["incomplete", "paused"])
def test_an_older_subscriber_is_revoked_though_a_newer_subscription_never_gave_access(
    world, status
):
    older = older_subscriber(world)
    customer = world.account.create_customer({"user_id": "u_1"})
    world.account.create_subscription(customer, status=status)
    world.play()
    world.account.cancel_subscription(older.subscription)
    world.play()
    assert world.flips("u_1") == ["revoked"]


def test_an_older_subscriber_is_revoked_though_only_their_features_were_announced(simulate):
    world = simulate(entitlements=True)
    older = older_subscriber(world)
    world.account.set_entitlements(world.account.create_customer({"user_id": "u_1"}), ["sso"])
    world.play()
    assert world.announced("user.") == ["user.changed"]
    world.account.cancel_subscription(older.subscription)
    world.play()
    assert world.flips("u_1") == ["revoked"]


def test_a_customer_is_revoked_once_though_a_users_lapse_is_heard_of_last(world):
    older = older_subscriber(world)
    other = world.account.create_subscription(older.customer, metadata={"user_id": "u_2"})
    first = world.stripe.take_events()
    world.account.update_subscription(older.subscription, status="paused")
    lapse = world.stripe.take_events()
    world.play(first)
    world.account.cancel_subscription(other)
    world.play()
    world.play(lapse)
    assert world.flips("u_1") == ["revoked"]
    assert world.announced("customer.access.revoked") == ["customer.access.revoked"]


def test_an_older_subscriber_is_revoked_though_an_order_has_already_made_their_row(world):
    older = older_subscriber(world)
    world.account.checkout(customer=older.customer, metadata={"user_id": "u_1"})
    order_events = world.stripe.take_events()
    world.account.cancel_subscription(older.subscription)
    world.play(order_events)
    world.play()
    assert world.flips("u_1") == ["revoked"]


def test_an_older_subscriber_who_cancels_one_of_two_is_not_revoked(world):
    older_subscriber(world)
    world.account.cancel_subscription(older_subscriber(world).subscription)
    play_twice(world)
    assert (story(world), world.announced("user.access.")) == (["ended"], [])
    assert world.user("u_1").active


def test_an_older_subscriber_who_sets_an_end_before_any_sweep_is_announced_as_ending(world):
    world.account.cancel_at_period_end(older_subscriber(world).subscription)
    play_twice(world)
    assert story(world) == ["ending"]


def test_an_end_from_before_billhook_is_not_announced(world):
    signup = older_subscriber(world)
    world.account.cancel_subscription(signup.subscription, ended_at=int(START.timestamp()) - DAY)
    world.play()
    assert world.announced() == []


@pytest.mark.parametrize(("makes_customer", "seconds"), [(False, 100), (True, 8)])
def test_a_start_waits_for_the_checkout_that_names_its_user(world, makes_customer, seconds):
    customer = None if makes_customer else world.account.create_customer()
    session = world.account.begin_signup(customer, reference="u_1")
    world.account.complete_checkout(session, stop_after="subscription")
    world.deliver()
    later = world.scheduler.now + seconds
    clock = Worker(world.scheduler)
    clock.finish(lambda: clock.sleep(later - world.scheduler.now), world.workers)
    world.account.complete_checkout(session)
    world.play()
    assert [change.user_id for change in world.changes("subscription.started")] == ["u_1"]


def test_one_that_nobody_names_still_starts(world):
    world.account.create_subscription(world.account.create_customer())
    world.play()
    assert (story(world), world.scheduler.elapsed < 30) == (["started"], True)


@pytest.mark.parametrize(
    "meanwhile", ["cancel_at_period_end", "cancel_subscription", "pause_collection"]
)
def test_no_renewal_is_announced_for_one_that_is_no_longer_set_to_renew(world, meanwhile):
    id = world.account.subscribe(reference="u_1").subscription
    world.play()
    world.account.announce_renewal(id)
    getattr(world.account, meanwhile)(id)
    world.play()
    assert "renewing" not in story(world)


def test_each_period_has_its_notice_and_a_late_one_is_none_for_the_next(world):
    id = world.account.subscribe(reference="u_1").subscription
    world.play()
    world.account.announce_renewal(id)
    late = world.stripe.take_events()
    world.scheduler.now += 31 * DAY
    world.account.renew(id)
    world.play()
    world.play(late)
    assert story(world) == ["started"]
    for _ in range(2):
        world.account.announce_renewal(id)
        world.play()
        world.account.renew(id)
        world.play()
    assert len({each.renews_at for each in world.changes("subscription.renewing")}) == 2


def test_an_older_subscriber_is_not_welcomed_and_their_end_is_told(world):
    long_ago = int(START.timestamp()) - 10 * DAY
    id = world.account.subscribe(reference="u_1", created=long_ago).subscription
    world.account.cancel_at_period_end(id)
    world.play()
    world.account.cancel_subscription(id)
    world.play()
    assert story(world) == ["ended"]


STATUSES = "trialing active past_due unpaid paused incomplete incomplete_expired canceled"


def test_an_upgrade_tells_nothing_of_subscribers_in_any_status(simulate):
    world = simulate()
    account = world.account
    for status in STATUSES.split():
        customer = account.create_customer({"user_id": status})
        account.create_subscription(customer, status=status)
    leaver, payer = (account.subscribe(reference=id) for id in ("leaver", "payer"))
    account.cancel_at_period_end(leaver.subscription)
    world.play()
    world.an_hour_on()
    # As version 0.2 stores them, with the amount of another currency.
    for row in world.store.get_many(SubscriptionRow, None, account.subscriptions).values():
        items = tuple(replace(each, unit_amount=900, currency="eur") for each in row.items)
        blank = dict.fromkeys(("story", "started_at", "billing_anchor"))
        older = replace(row, revision=1, items=items, version=row.version + 1, **blank)
        world.store.commit(None, Commit(rows=(older,)), publish=False)
    before = world.announced()
    world.scheduler.now += 600

    world.an_hour_on()
    world.ask("sweep")
    assert world.announced() == before
    stored = world.store.get(SubscriptionRow, None, payer.subscription)
    assert (stored.items[0].currency, stored.started_at) == ("usd", stored.created_at)
