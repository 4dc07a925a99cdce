import pytest

from billhook.formats.cursors import CatchUpCursor
from billhook.models import Order
from billhook.store.cursors import Cursors
from tests.functions.reconciler.world import World
from tests.world import DAY, HOUR


def hourly(world, hours):
    queued = 0
    for _ in range(hours):
        world.skip(HOUR)
        queued += world.reconcile(task="catch_up")["events_queued"]
    return queued


def deliver(world, *, thin):
    for event in world.stripe.take_events():
        if world.is_subscribed(event):
            payload = event.thin() if thin else event.snapshot()
            world.queue.send(world.message(payload).encode())


def test_one_run_heals_300_missed_events(world):
    signups = [world.account.subscribe(reference=f"u_{n}") for n in range(10)]
    orders = [world.account.checkout() for _ in range(20)]
    for seats in range(2, 26):
        for signup in signups:
            world.account.update_subscription(signup.subscription, quantity=seats)
    assert world.reconcile()["events_queued"] == len(world.stripe.events) == 300
    world.settle()
    assert world.unlike_stripe() == []
    assert all(world.user(f"u_{n}").quantity("pro") == 25 for n in range(10))
    assert list(world.store.get_many(Order, None, orders)) == orders
    assert world.announced().count("order.paid") == 20
    assert world.reconcile()["events_queued"] == 0


def test_events_that_wait_in_the_bulk_queue_are_not_taken_for_missed(world):
    for _ in range(101):
        world.account.checkout()
    for event in world.stripe.take_events():
        world.bulk_queue.send(world.message(event.snapshot()).encode())
    assert hourly(world, 1) == 0


def test_an_event_that_fails_for_hours_and_then_expires_is_applied(world):
    order = world.account.checkout()
    world.stripe.faults.forbidden.add("/v1/checkout")
    world.deliver()
    for _ in range(4):
        world.work(HOUR)
        assert world.reconcile(task="catch_up")["events_queued"] == 0
    world.stripe.faults.reset()
    world.queue.waiting.clear()
    assert hourly(world, 1) == 1
    world.settle()
    assert world.store.get(Order, None, order)
    assert hourly(world, 1) == 0
    assert world.reconcile(task="catch_up")["events_listed"] == 0


def test_a_recovered_event_whose_message_is_lost_too_is_recovered_again(world):
    world.account.checkout()
    world.skip(5 * DAY)
    assert hourly(world, 1) == 1
    world.queue.waiting.clear()
    assert hourly(world, 1) == 1
    world.settle()
    assert world.announced() == ["order.paid"]


def test_a_dead_event_is_left_in_the_dlq_and_queued_once_the_dlq_has_dropped_it(world):
    dead, discarded = world.account.checkout(), world.account.checkout()
    world.stripe.faults.missing.update({dead, discarded})
    world.play()
    world.stripe.faults.reset()
    assert (len(world.dlq.waiting), hourly(world, 3)) == (2, 0)
    log = world.store.log
    log.record_discard(log.event(None, world.stripe.events[-1].id).message)
    world.skip(14 * DAY)
    assert hourly(world, 1) == 1
    world.settle()
    assert world.store.get(Order, None, dead)
    assert Cursors(world.store.state).get(CatchUpCursor).dead == ()


@pytest.mark.parametrize("thin", [False, True])
def test_an_event_that_came_in_the_other_style_is_not_forwarded_again(thin):
    world = World(forward_events=("checkout.session.completed",))
    world.register_endpoint("https://pay.example.com/hooks", thin=not thin)
    world.account.checkout()
    deliver(world, thin=thin)
    world.settle()
    world.account.checkout()
    assert hourly(world, 1) == 1
    world.settle()
    assert world.announced().count("stripe.checkout.session.completed") == 2


@pytest.mark.parametrize("styles", [[True], [False], [True, False]])
@pytest.mark.parametrize("lost", [0, 1])
def test_of_two_events_that_look_alike_the_lost_one_is_caught_up_once(styles, lost):
    world = World()
    subscription = world.account.subscribe(reference="u_1").subscription
    world.play()
    for seats in (2, 3):
        world.account.update_subscription(subscription, quantity=seats)
    events = world.stripe.take_events()
    assert [each.type for each in events] == ["customer.subscription.updated"] * 2
    for thin in styles:
        world.play([events[1 - lost]], thin=thin)
    assert [world.an_hour_on()["events_queued"] for _ in range(2)] == [1, 0]


def test_a_missed_event_of_a_thin_endpoint_under_another_domain_keeps_its_thin_id():
    world = World(forward_events=("checkout.session.completed",))
    world.register_endpoint("https://pay.example.com/hooks", thin=True)
    world.account.checkout()
    assert hourly(world, 1) == 1
    deliver(world, thin=True)
    world.settle()
    assert world.announced() == ["order.paid", "stripe.checkout.session.completed"]


@pytest.mark.parametrize("thin", [False, True])
@pytest.mark.parametrize("connected", [False, True])
def test_more_types_than_one_call_takes_are_all_caught_up(small_pages, thin, connected):
    world = World(payment_intents=True, entitlements=True)
    world.register_endpoint(world.settings["webhook_url"], thin=thin)
    account = world.connect(1)[0] if connected else world.account
    order = account.checkout()
    account.refund(order, 500)
    account.update_dispute(account.dispute(order), "lost")
    account.void_invoice(account.create_invoice(account.create_customer()))
    account.create_payment_intent(900, metadata={"user_id": "u_1"})
    account.trial_will_end(account.subscribe(reference="u_2", trial_days=3).subscription)
    world.skip(HOUR)
    world.in_steps("catch_up", seconds=0)
    world.settle()
    assert {
        "refund.succeeded",
        "dispute.closed",
        "invoice.voided",
        "subscription.trial_ending",
    } < set(world.announced())
    assert world.announced().count("order.paid") == 2


def test_an_event_that_the_key_may_not_read_is_dead_lettered_and_counted(world, logs):
    order = world.account.checkout()
    world.play()
    world.stripe.faults.forbidden = {"/v1/refunds"}
    world.account.refund(order)
    queued = hourly(world, 1)
    world.settle()

    assert len(world.dlq.bodies) == queued > 0
    assert [line for line in logs if "EventsFailed" in line]


def test_an_event_that_cannot_be_decoded_is_named_and_the_rest_are_queued(world, small_pages, logs):
    world.account.checkout()
    odd = world.account.emit("invoice.paid", {"object": "invoice", "id": None})
    for _ in range(2):
        world.account.checkout()
    world.skip(HOUR)
    report = world.reconcile(task="catch_up")
    assert (report["undecodable"], report["events_queued"]) == ([odd.id], 3)
    assert [line["object_id"] for line in logs if "ObjectsSkipped" in line] == [odd.id]
    assert Cursors(world.store.state).get(CatchUpCursor).skipped == (odd.id,)


def test_an_event_with_broken_text_is_still_recovered(world):
    subscription = world.account.subscribe(reference="u_1").subscription
    world.play()
    mend = world.account.garble(subscription, "lone_surrogate")
    world.account.cancel_subscription(subscription)
    mend()
    assert hourly(world, 1) == 1
