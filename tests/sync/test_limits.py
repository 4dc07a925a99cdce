"""The limits that docs/guarantees.md states, at their edges."""

import pytest

from benchmarks.capacity import item_bytes
from billhook import Subscription
from billhook.formats.rows import CustomerRow

pytestmark = pytest.mark.no_cover

LONGEST_NAME = 64
"""Of a lookup key and of a user's id, in a row with 500 subscriptions of three items."""


@pytest.fixture
def world(simulate):
    """A world that holds each write to DynamoDB's limits on a row and on a transaction."""
    world, sizes = simulate(), []
    world.dynamodb.on_write = lambda write: sizes.append([item_bytes(item) for _, item in write])
    yield world
    assert max(map(max, sizes)) <= 400 * 1024
    assert max(map(sum, sizes)) <= 4 * 1024 * 1024


def fill(world, count):
    """A customer whose ids are as long as Stripe's, and whose every optional field is set."""
    account, user = world.account, "u" * LONGEST_NAME
    names = [f"{n}".rjust(24, "p") for n in range(3)]
    customer = account.create_customer({"user_id": user})
    for _ in range(count):
        id = account.create_subscription(customer, prices=names, quantity=1000, trial_days=30)
        account.pause_collection(id, "mark_uncollectible", resumes_at=2_000_000_000)
        account.cancel_at_period_end(id)
    for number, name in enumerate(names):
        account.prices[f"price_{name}"]["lookup_key"] = f"{number}".rjust(LONGEST_NAME, "k")
    return customer, user, world.stripe.take_events()[-1]


def test_500_subscriptions_of_three_items_with_long_names_fit(world):
    customer, user, event = fill(world, 500)
    world.play([event])
    assert world.user(user).quantity("0".rjust(LONGEST_NAME, "k")) == 500_000
    assert len(world.store.get(CustomerRow, None, customer).subscriptions) == 500
    assert world.store.get(Subscription, None, event.object_id).items[0].unit_amount == 2000


def test_the_largest_metadata_on_60_subscriptions_is_stored(world):
    customer = world.account.create_customer({"user_id": "u_1"})
    metadata = {f"key_{n}": "界" * 500 for n in range(50)}
    ids = [world.account.create_subscription(customer, metadata=metadata) for _ in range(60)]
    world.play(world.stripe.take_events()[-1:])
    assert world.user("u_1").quantity("pro") == 60
    assert world.store.get(Subscription, None, ids[0]).metadata == metadata


@pytest.mark.parametrize("listing", ["canceled", "empty", "error"])
def test_a_deleted_customer_with_150_subscriptions_is_revoked_by_one_event(world, listing):
    customer = world.account.create_customer({"user_id": "u_1"})
    ids = [world.account.create_subscription(customer) for _ in range(150)]
    world.play(world.stripe.take_events()[-1:])
    world.account.delete_customer(customer, listing)
    first, *rest = filter(world.is_subscribed, world.stripe.take_events())
    reads = len(world.stripe.reads)
    world.play([first])
    assert world.store.log.event(None, first.id).attempts == 1
    assert len(world.stripe.reads) - reads <= 12 + 3  # Three lists are read before a revoke.
    assert {world.store.get(Subscription, None, id).status for id in ids} == {"canceled"}
    world.play(rest[-5:])
    assert (
        len(world.announced("subscription.changed"))
        == len(world.announced("subscription.")) / 2
        == 300
    )
    assert world.announced("user.access.") == ["user.access.granted", "user.access.revoked"]


@pytest.mark.parametrize(("lagging", "announced"), [(5, ["order.paid"]), (6, [])])
def test_a_read_that_cannot_follow_from_its_event_is_made_six_times(world, lagging, announced):
    session = world.account.checkout(status="open")
    world.account.lag(matching=session, reads=lagging)
    world.account.complete_checkout(session)
    world.play()
    assert world.announced() == announced
    assert 330 < world.scheduler.elapsed < 430


@pytest.mark.parametrize(("lagging", "seats"), [(2, 5), (3, 1)])
def test_a_read_that_shows_no_news_is_made_three_times(world, lagging, seats):
    signup = world.account.subscribe(reference="u_1")
    world.play()
    world.scheduler.now += 1
    world.account.lag(matching="/v1/subscriptions", reads=lagging)
    world.account.update_subscription(signup.subscription, quantity=5)
    world.play()
    assert world.user("u_1").quantity("pro") == seats


@pytest.mark.parametrize(
    ("lifetime_prices", "newer_sessions", "revokes"),
    [(("ltd",), 99, 0), (("ltd",), 100, 1), ((), 99, 0), ((), 100, 1)],
)
def test_a_new_customer_prevents_a_revoke_if_it_is_among_the_newest_100(
    simulate, lifetime_prices, newer_sessions, revokes
):
    world = simulate(lifetime_prices=lifetime_prices)
    old = world.account.subscribe(reference="u_1")
    world.play()
    world.account.subscribe(reference="u_1")
    late = world.stripe.take_events()
    for _ in range(newer_sessions):
        world.account.checkout()
    world.stripe.take_events()
    world.account.cancel_subscription(old.subscription)
    world.play()
    world.play(late)
    assert (len(world.announced("user.access.revoked")), world.user("u_1").active) == (
        revokes,
        True,
    )


def test_all_of_a_customers_active_users_get_all_its_features(simulate):
    world = simulate(entitlements=True)
    world.account.attach_features("team", "sso")
    first = world.account.subscribe(reference="team_a")
    world.account.subscribe(first.customer, reference="team_b", prices=("team",))
    world.play()
    assert world.user("team_a").features == world.user("team_b").features == ("sso",)


def test_a_paid_order_stays_with_its_user(world):
    customer = world.account.create_customer({"user_id": "u_1"})
    session = world.account.checkout(customer=customer)
    world.play()
    world.account.update_customer(customer, {"user_id": "u_2"})
    world.account.refund(session)
    world.play()
    assert [change.user_id for change in world.changes("refund.")] == ["u_1"]


def test_a_refund_without_an_intent_is_ignored_and_one_of_two_invoices_is_told_once(world):
    account = world.account
    refund = account.refund(account.checkout())
    for each in (account.refunds[refund], account.charges[account.refunds[refund]["charge"]]):
        each["payment_intent"] = None
    signup = account.subscribe()
    world.scheduler.now += 60
    second = account.renew(signup.subscription)
    [payment] = (each for each in account.invoice_payments.values() if each["invoice"] == second)
    shared = {"type": "payment_intent", "payment_intent": account.intent_of(signup.invoice)}
    account.add(payment | {"id": "inpay_shared", "payment": shared})
    account.refund(signup.invoice)
    world.play()
    assert [change.subject for change in world.changes("refund.")] == [f"invoice:{signup.invoice}"]
    assert world.dlq.bodies == []
