import pytest
from botocore.exceptions import ClientError

from billhook.errors import ReconcileFailed
from billhook.formats.cursors import SweepCursor
from billhook.store.cursors import Cursors
from billhook.store.table import address
from tests.functions.reconciler.world import World
from tests.world import DAY, HOUR, LONG_AGO


def signups(world, count):
    made = [world.account.subscribe(reference=f"u_{n}").subscription for n in range(count)]
    world.play()
    world.skip(2 * HOUR)
    world.reconcile()
    world.settle()
    return made


def test_an_event_that_is_still_queued_is_no_drift_but_a_missed_one_beside_it_is(world):
    changed, canceled, missed = signups(world, 3)
    world.account.update_subscription(missed, quantity=2)
    world.stripe.take_events()
    world.skip(40 * DAY)
    world.account.update_subscription(changed, quantity=2)
    world.account.cancel_subscription(canceled)
    world.account.subscribe(reference="u_new")
    world.deliver()
    assert world.reconcile(task="sweep")["drift"] == 1


def test_queued_events_on_several_pages_are_no_drift_however_many_there_are(world, small_pages):
    made = signups(world, 7)
    for seats in (2, 6):
        for subscription in made:
            for quantity in range(seats):
                world.account.update_subscription(subscription, quantity=seats * 10 + quantity)
        world.deliver()
        assert world.reconcile(task="sweep")["drift"] == 0
        world.settle()


@pytest.mark.parametrize("cancel", [False, True])
def test_an_event_that_is_applied_while_the_sweep_reads_is_no_drift(world, cancel):
    [subscription] = signups(world, 1)
    if cancel:
        world.account.cancel_subscription(subscription)
    else:
        world.account.update_subscription(subscription, quantity=2)

    def stripe_delivers_late(worker, url, status):
        if "/v1/subscriptions" in url:
            world.deliver()

    world.network.on_answer = stripe_delivers_late
    assert world.reconcile(world.workers, task="sweep")["drift"] == 0


@pytest.mark.parametrize("how", ["null_product", "null_status"])
@pytest.mark.parametrize("odd", [[3], [3, 4, 5], [0]])
def test_undecodable_subscriptions_are_named_and_not_taken_for_ended(world, small_pages, how, odd):
    made = []
    for number in range(7):
        made.append(world.account.subscribe(reference=f"u_{number}").subscription)
        world.skip(2)
    world.play()
    world.account.cancel_subscription(made[6])
    world.account.update_subscription(made[1], quantity=2)
    for place in odd:
        world.account.garble(made[place], how)
    world.skip(40 * DAY)
    report = world.reconcile()
    named = {made[place] for place in odd}
    assert set(report["undecodable"]) == named
    assert set(Cursors(world.store.state).get(SweepCursor).skipped) == named
    assert (report["drift"], set(world.repairs())) == (2, {made[1], made[6]})


def test_a_missing_user_is_looked_for_again_once_the_session_cannot_be_open(world):
    session = world.account.begin_signup(reference="u_1")
    world.account.complete_checkout(session, stop_after="subscription")
    world.account.create_subscription(world.account.create_customer())
    world.play()
    assert world.reconcile()["without_user"] == 2
    world.settle()
    world.account.complete_checkout(session)
    world.skip(40 * DAY)
    assert world.reconcile()["drift"] == 0
    world.settle()
    assert world.user("u_1").active
    world.skip(DAY)
    report = world.reconcile()
    assert (report["without_user"], report["repairs_queued"]) == (1, 0)
    assert Cursors(world.store.state).get(SweepCursor).without_user == 1


def test_the_daily_sweep_reads_one_row_a_subscription_and_finds_damage_within_a_week(world):
    world.older_subscribers(70)
    for _ in range(2):
        # The second run's review still looks at the rows that the first has stored.
        world.reconcile()
        world.skip(DAY)
    world.dynamodb.delete_item(TableName="state", Key=address("user#-#u_8"))
    keys, read = [], world.dynamodb.batch_get_item

    def counting(**request):
        keys.extend(request["RequestItems"].get("state", {}).get("Keys", []))
        return read(**request)

    world.dynamodb.batch_get_item = counting
    drift = 0
    for _ in range(7):
        world.skip(DAY)
        drift += world.reconcile()["drift"]
        world.settle()
    assert (drift, world.refused(70)) == (1, [])
    assert len(keys) / 7 / 70 < 1.5


def test_a_feature_that_changes_with_no_event_is_found_and_is_no_drift():
    world = World(entitlements=True)
    world.account.attach_features("pro", "sso")
    customer = world.account.subscribe(reference="u_1").customer
    world.play()
    assert world.reconcile()["repairs_queued"] == 0
    world.account.set_entitlements(customer, ["audit"], announce=False)
    world.skip(DAY)
    assert world.reconcile()["drift"] == 0
    world.settle()
    assert world.user("u_1").features == ("audit",)


@pytest.mark.parametrize("seconds_apart", [0, 1, 5])
@pytest.mark.parametrize("cut_at", [1, 3])
def test_a_sweep_cut_off_in_mid_page_resumes_and_misses_nothing(
    world, small_pages, seconds_apart, cut_at
):
    account, start = world.account, int(world.scheduler.now)
    ids = [
        account.create_subscription(
            account.create_customer({"user_id": f"u_{n}"}), created=start + n // 2 * seconds_apart
        )
        for n in range(10)
    ]
    world.play()
    for id in ids[::3]:
        account.cancel_subscription(id)
    for id in ids[1::3]:
        account.update_subscription(id, quantity=2)
    world.skip(40 * DAY)
    sent, send = [], world.sqs.send_message

    def cut(**request):
        sent.append(request["MessageBody"])
        if len(sent) == cut_at + 1:
            raise ClientError({"Error": {"Code": "InternalError"}}, "SendMessage")
        send(**request)

    world.sqs.send_message = cut
    with pytest.raises(ReconcileFailed, match="SendMessage"):
        world.reconcile()
    world.settle()
    assert world.unlike_stripe()
    world.skip(HOUR)
    world.reconcile()
    world.settle()
    assert world.unlike_stripe() == []
    assert not [body for body in sent for id in ids[2::3] if id in body]


def test_an_odd_item_beyond_the_embedded_ones_skips_only_its_subscription(world):
    account = world.account
    odd = account.create_subscription(account.create_customer(), prices=[*"abcdefghijkl"])
    item = account.subscriptions[odd]["items"]["data"][-1]
    item["price"] = item["price"] | {"product": None}
    sound = account.subscribe().subscription
    assert world.reconcile(task="sweep")["undecodable"] == [odd]
    assert world.repairs() == [sound]


def test_an_idle_account_of_1000_subscriptions_stays_within_1500_reads_a_month(world):
    for number in range(1000):
        customer = world.account.create_customer({"user_id": f"u_{number}"})
        world.account.create_subscription(customer, created=LONG_AGO)
    world.skip(40 * DAY)
    world.reconcile()
    world.stripe.reads.clear()
    start = world.scheduler.now
    for hour in range(1, 49):
        world.scheduler.now = start + hour * HOUR
        world.reconcile()
    assert world.stripe.reads.count("/v1/subscriptions") == 20
    assert len(world.stripe.reads) / 2 * 31 <= 1500
