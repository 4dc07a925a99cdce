"""Where lifetime deals, features, imports, links, trials and changes of setting meet."""

import pytest
from msgspec.structs import replace

from billhook import Invoice, Order
from billhook.formats.rows import Commit, CustomerRow, OrderRow, SubscriptionRow
from rigs.simulation.scheduler import START

LTD = [("ltd", 1, 9900)]
LONG_AGO = int(START.timestamp()) - 100 * 86_400


@pytest.fixture
def world(simulate):
    return simulate(lifetime_prices=("ltd",))


@pytest.mark.parametrize("task", ["orders", "history"])
def test_a_refund_that_an_import_finds_first_is_revoked_aloud_once(world, task):
    session = world.account.checkout(items=LTD, reference="u_1")
    world.play()
    world.account.refund(session)
    late = world.stripe.take_events()
    world.ask(task)
    assert not world.user("u_1").active
    world.play(late)
    assert world.flips("u_1") == ["granted", "revoked"]
    assert world.announced("refund.") == ["refund.succeeded"]


@pytest.mark.parametrize("thin", [False, True])
@pytest.mark.parametrize("stale_reads", [1, 2])
def test_a_feature_goes_although_the_cancellations_read_still_showed_it(
    simulate, thin, stale_reads
):
    world = simulate(entitlements=True, thin=thin)
    world.account.attach_features("pro", "sso")
    signup = world.account.subscribe(reference="u_1")
    world.play()
    world.account.lag(matching="/v1/entitlements", reads=stale_reads)
    world.account.cancel_subscription(signup.subscription)
    events = world.stripe.take_events()
    if thin:
        events += [each for each in events if each.thin_only]
    messages = [
        world.message(each.thin() if thin else each.snapshot())
        for each in events
        if each.thin_only == (thin and "entitlements" in each.type)
    ]
    for message in sorted(messages, key=lambda each: "entitlements" in each.type):
        world.queue.send(message.encode())
        world.play()
    assert world.user("u_1").features == ()


def test_a_leavers_feature_goes_although_a_late_read_for_its_thin_event_still_showed_it(simulate):
    world = simulate(entitlements=True, thin=True)
    world.account.attach_features("pro", "sso")
    signup = world.account.subscribe(metadata={"user_id": "u_1"})
    world.account.update_customer(signup.customer, {"user_id": "u_1"})
    world.play()
    world.account.lag(matching="/v1/entitlements", reads=1)
    world.account.cancel_subscription(signup.subscription)
    for event in world.stripe.take_events():
        if event.thin_only or "entitlements" not in event.type:
            world.queue.send(world.message(event.thin()).encode())
    world.scheduler.now += 60
    world.play()
    assert world.user("u_1").features == ()


def test_access_and_features_follow_their_settings_with_no_command(simulate):
    world = simulate(lifetime_prices=("ltd",), entitlements=True)
    world.account.attach_features("pro", "sso")
    signup = world.account.subscribe(reference="subscriber")
    world.account.checkout(items=LTD, reference="buyer")
    world.play()
    for on in (False, True):
        world.redeploy(lifetime_prices=("ltd",) if on else (), entitlements=on)
        world.an_hour_on()
        customer = world.store.get(CustomerRow, None, signup.customer).access()
        assert world.user("buyer").active is on
        assert (world.user("subscriber").has("sso"), customer.has("sso")) == (on, on)
    assert world.flips("buyer") == ["granted", "revoked", "granted"]
    assert world.flips("subscriber") == ["granted"]


def test_a_row_written_under_a_setting_that_lasted_under_an_hour_follows_too(world):
    signup = world.account.subscribe(reference="u_1")
    world.account.checkout(items=LTD, reference="u_1")
    world.play()
    world.an_hour_on()
    world.redeploy(lifetime_prices=())
    world.account.cancel_subscription(signup.subscription)
    world.play()
    world.redeploy(lifetime_prices=("ltd",))
    world.an_hour_on()
    assert world.user("u_1").has("ltd")


def test_swapping_one_lifetime_price_for_another_that_a_user_owns_is_no_revoke(world):
    world.account.checkout(items=LTD, reference="u_1")
    world.account.checkout(items=[("forever", 1, 100)], reference="u_1")
    world.play()
    world.redeploy(lifetime_prices=("forever",))
    world.an_hour_on()
    assert [world.user("u_1").has(each) for each in ("ltd", "forever")] == [False, True]
    assert world.flips("u_1") == ["granted"]


def test_every_payer_has_their_features_an_hour_after_they_are_switched_on(simulate):
    world = simulate()
    world.account.attach_features("pro", "sso")
    for n in range(30):
        world.account.subscribe(reference=f"u_{n}")
    world.play()
    world.an_hour_on()
    world.redeploy(entitlements=True)
    world.an_hour_on()
    assert all(world.user(f"u_{n}").has("sso") for n in range(30))


def test_buyers_from_before_billhook_get_a_new_lifetime_price_in_silence(simulate):
    world = simulate()
    world.scheduler.now = LONG_AGO
    world.account.checkout(items=LTD, reference="kept")
    world.account.refund(world.account.checkout(items=LTD, reference="refunded"))
    world.stripe.take_events()
    world.scheduler.now = START.timestamp()
    world.redeploy(lifetime_prices=("ltd",))
    world.an_hour_on()
    assert (world.user("kept").active, world.user("refunded").active) == (True, False)
    assert world.announced() == []


def test_a_customers_past_sales_follow_when_it_is_given_a_user(world):
    buyer = world.account.create_customer()
    order = world.account.checkout(customer=buyer, items=LTD, invoice_creation=True)
    signup = world.account.subscribe()
    renewal = world.account.renew(signup.subscription)
    world.play()
    world.account.update_customer(buyer, {"user_id": "buyer"})
    world.account.update_customer(signup.customer, {"user_id": "subscriber"})
    world.play()
    assert (world.user("buyer").has("ltd"), world.flips("buyer")) == (True, ["granted"])
    invoices = (world.store.get(Order, None, order).invoice_id, signup.invoice, renewal)
    users = [world.store.get(Invoice, None, id).user_id for id in invoices]
    assert users == ["buyer", "subscriber", "subscriber"]
    assert len(world.announced("invoice.paid")) == 3


@pytest.mark.parametrize("then_ends", [False, True])
def test_past_invoices_follow_a_user_that_their_subscription_is_given(world, then_ends):
    signup = world.account.subscribe()
    world.play()
    world.account.update_subscription(signup.subscription, metadata={"user_id": "u_1"})
    if then_ends:
        world.account.cancel_subscription(signup.subscription)
    world.play()
    assert world.store.get(Invoice, None, signup.invoice).user_id == "u_1"


@pytest.mark.parametrize("link_is_stored", [True, False])
def test_a_checkout_that_names_nobody_is_the_links(world, link_is_stored):
    customer = world.account.create_customer()
    world.account.checkout(customer=customer, reference="u_1", mode="setup")
    world.play() if link_is_stored else world.stripe.take_events()
    world.account.checkout(customer=customer, items=LTD)
    world.play()
    assert world.user("u_1").has("ltd")
    assert [change.user_id for change in world.changes("order.")] == ["u_1"]


def test_a_sale_does_not_go_to_a_user_whom_its_customer_has_just_ceased_to_name(world):
    customer = world.account.create_customer({"user_id": "former"})
    world.play()
    world.account.update_customer(customer, {})
    late = world.stripe.take_events()
    world.account.checkout(customer=customer, items=LTD)
    world.play()
    world.play(late)
    world.an_hour_on()
    assert not world.user("former").active


def test_an_order_under_its_intents_id_stays_one_when_payment_intents_is_switched_off(simulate):
    world = simulate(payment_intents=True)
    session = world.account.checkout(intent_metadata={"user_id": "u_1"})
    hidden = world.account.sessions.pop(session)
    events = world.stripe.take_events()
    world.play(each for each in events if each.type.startswith("payment_intent."))
    world.account.sessions[session] = hidden
    world.redeploy(payment_intents=False)
    world.account.refund(session)
    world.play()
    assert world.store.get(Order, None, session) is None
    assert world.announced("order.") == ["order.paid"]
    assert [change.subject for change in world.changes("refund.")] == [
        f"order:{hidden['payment_intent']}"
    ]


@pytest.mark.parametrize("is_stored", [True, False])
def test_a_success_url_gives_no_access_for_a_refund_that_was_never_seen(simulate, is_stored):
    world = simulate()
    session = world.account.checkout(items=LTD, reference="u_1")
    if is_stored:
        world.play()
        row = world.store.get(OrderRow, None, session)
        world.store.commit(None, Commit(replace(row, announced=None, version=2)), publish=False)
    world.account.refund(session)
    world.stripe.take_events()
    world.redeploy(lifetime_prices=("ltd",))
    result = world.call({"session_id": session, "expected_user": "u_1"})["result"]
    assert (result["access"]["active"], result["order"]["amount_refunded"]) == (False, 9900)
    assert world.flips("u_1") == []


def test_a_key_that_may_not_read_refunds_still_gives_a_buyer_their_access(world):
    world.stripe.faults.forbidden = {"/v1/refunds"}
    world.account.checkout(items=LTD, reference="u_1")
    world.play()
    assert world.user("u_1").has("ltd")


def test_a_leaver_is_revoked_although_the_accounts_lists_time_out(world):
    signups = [world.account.subscribe(reference=f"u_{n}") for n in range(20)]
    world.play()
    world.network.weather = {"/v1/checkout/sessions": "stripe timeout"}.get
    for each in signups:
        world.account.cancel_subscription(each.subscription)
    began = world.scheduler.now
    world.play()
    assert world.scheduler.now - began < 120
    assert all(world.flips(f"u_{n}") == ["granted", "revoked"] for n in range(20))
    assert world.dlq.bodies == []


@pytest.mark.no_cover
def test_sixty_leavers_keep_neither_a_new_payer_nor_sync_user_waiting(world):
    signups = [world.account.subscribe(reference=f"u_{n}") for n in range(60)]
    world.play()
    for each in signups:
        world.account.cancel_subscription(each.subscription)
    world.account.subscribe(reference="new")
    began = world.scheduler.now
    world.deliver()
    world.scheduler.run(world.workers, until=lambda: world.user("new").active)
    assert world.scheduler.now - began <= 10
    world.play()
    began = world.scheduler.now
    assert not world.call({"sync": "user", "id": "u_0"})["access"]["active"]
    assert world.scheduler.now - began <= 2


def one_payer_for_500_users(account):
    customer = account.create_customer()
    for n in range(500):
        account.create_subscription(customer, metadata={"user_id": f"u_{n}"})
    yield
    for id in list(account.subscriptions):
        account.cancel_subscription(id)


def a_user_with_150_past_customers(account):
    for _ in range(150):
        account.cancel_subscription(account.subscribe(reference="u_0").subscription)
    last = account.subscribe(reference="u_0")
    yield
    account.cancel_subscription(last.subscription)


def a_customer_with_800_ended_subscriptions(account):
    customer = account.create_customer({"user_id": "u_0"})
    for _ in range(800):
        account.cancel_subscription(account.create_subscription(customer))
    last = account.create_subscription(customer)
    yield
    account.cancel_subscription(last)


@pytest.mark.no_cover
@pytest.mark.parametrize(
    ("story", "events"),
    [
        (one_payer_for_500_users, 1),
        (a_user_with_150_past_customers, 1000),
        (a_customer_with_800_ended_subscriptions, 1),
    ],
)
def test_a_very_large_payer_is_synced_at_the_first_try(world, story, events):
    steps = story(world.account)
    for active in (True, False):
        next(steps, None)
        sent = [each for each in world.stripe.take_events() if ".subscription." in each.type]
        began = world.scheduler.now
        world.play(sent[-events:])
        assert world.user("u_0").active is active
    assert world.scheduler.now - began < 60
    assert all(
        world.store.get_many(SubscriptionRow, None, [id]) for id in world.account.subscriptions
    )


@pytest.mark.parametrize(("seconds_apart", "most"), [(0, 80), (0.1, 80), (0.3, 80 + 6)])
def test_a_storm_without_revokes_reads_a_customer_at_most_once_an_event(
    simulate, seconds_apart, most
):
    """Where each event needs a read of its own, each customer's last doubt takes one more."""
    world = simulate()
    ids = [world.account.subscribe(reference=f"u_{n}").subscription for n in range(6)]
    world.play()
    world.stripe.reads.clear()
    for n in range(80):
        status = ("past_due", "active")[n // 6 % 2]
        world.account.update_subscription(ids[n % 6], status=status)
        world.deliver()
        next_at = world.scheduler.now + seconds_apart
        world.scheduler.run(world.workers, until=lambda at=next_at: world.scheduler.now >= at)
    world.play()
    # The end of arrears is also checked against the subscription's invoices.
    assert world.stripe.reads.count("/v1/subscriptions") <= most
    assert world.stripe.reads.count("/v1/invoices") <= 40
    for id in ids:
        assert (
            world.store.get(SubscriptionRow, None, id).status
            == (world.account.subscriptions[id]["status"])
        )


@pytest.mark.parametrize("makes_customer", [False, True])
def test_a_short_trials_notice_waits_for_the_checkout_that_names_its_user(world, makes_customer):
    customer = None if makes_customer else world.account.create_customer()
    session = world.account.begin_signup(customer, reference="u_1", trial_days=2)
    world.account.complete_checkout(session, stop_after="subscription")
    [id] = world.account.subscriptions
    world.account.trial_will_end(id)
    world.deliver()
    later = world.scheduler.now + 30
    world.scheduler.run(world.workers, until=lambda: world.scheduler.now > later)
    world.account.complete_checkout(session)
    world.play()
    assert [change.user_id for change in world.changes("subscription.trial_ending")] == ["u_1"]


def test_an_event_that_was_queued_before_its_setting_was_switched_off_is_no_dead_letter(simulate):
    world = simulate(entitlements=True)
    world.account.set_entitlements(world.account.create_customer({"user_id": "u_1"}), ["sso"])
    world.deliver()
    world.redeploy(entitlements=False)
    world.play()
    assert (world.dlq.bodies, world.user("u_1").features) == ([], ())
