"""Whose a subscription is, and that whoever paid has its access."""

import itertools

import pytest

from billhook import Invoice, Subscription
from rigs.simulation.scheduler import START
from tests.world import lose_the_reply_to_commit

DAY = 86_400
LONG_AGO = int(START.timestamp()) - 100 * DAY


def only(world, type):
    return [event for event in world.stripe.take_events() if event.type == type]


def test_two_teams_of_one_payer_each_get_their_own_plan(world):
    first = world.account.subscribe(reference="team_a", prices=("pro",))
    world.play()
    second = world.account.subscribe(first.customer, reference="team_b", prices=("team",))
    result = world.app.sync_checkout(second.session, expected_user="team_b")
    assert (result.state, result.access.has("team"), result.access.has("pro")) == (
        "paid",
        True,
        False,
    )
    world.play()
    assert not world.app.user("team_a").has("team")
    assert [(c.invoice.id, c.user_id) for c in world.changes("invoice.")] == [
        (first.invoice, "team_a"),
        (second.invoice, "team_b"),
    ]


def deal_without_a_user(account, customer, sold_by):
    if sold_by == "checkout":
        return account.checkout(customer=customer, prices=["ltd"])
    items = [(account.create_price("ltd", interval=None), 1, 900)]
    account.retry_invoice(invoice := account.create_invoice(customer, items=items), paid=True)
    return invoice


@pytest.mark.parametrize("lost", range(6))
@pytest.mark.parametrize("sold_by", ["checkout", "invoice"])
def test_a_user_is_not_revoked_whom_a_new_link_gives_a_deal(simulate, monkeypatch, sold_by, lost):
    world = simulate(lifetime_prices=["ltd"])
    account, customer = world.account, world.account.create_customer()
    deal_without_a_user(account, customer, sold_by)
    subscription = account.create_subscription(customer, metadata={"user_id": "u_1"})
    world.play()
    account.checkout(customer=customer, reference="u_1")
    account.cancel_subscription(subscription)
    lose_the_reply_to_commit(lost, monkeypatch)
    for event in sorted(world.stripe.take_events(), key=lambda each: each.type):
        world.play([event])
    assert (world.flips("u_1"), len(world.user("u_1").purchases)) == (["granted"], 1)
    assert not world.user("u_1").subscriptions


@pytest.mark.parametrize("lost", range(4))
@pytest.mark.parametrize("sold_by", ["checkout", "invoice"])
@pytest.mark.parametrize("linked_by", ["checkout", "subscribe"])
def test_a_new_link_gives_an_earlier_deal_whichever_commit_its_worker_dies_after(
    simulate, monkeypatch, linked_by, sold_by, lost
):
    world = simulate(lifetime_prices=["ltd"])
    account, customer = world.account, world.account.create_customer()
    deal_without_a_user(account, customer, sold_by)
    world.play()
    getattr(account, linked_by)(customer=customer, reference="u_1")
    lose_the_reply_to_commit(lost, monkeypatch)
    world.play(only(world, "checkout.session.completed"))
    assert len(world.user("u_1").purchases) == 1


@pytest.mark.parametrize("taken_by", ["refund", "dispute"])
@pytest.mark.parametrize("sold_by", ["checkout", "invoice"])
def test_a_new_link_gives_no_deal_whose_money_has_gone_back_unheard(simulate, sold_by, taken_by):
    world = simulate(lifetime_prices=["ltd"])
    account, customer = world.account, world.account.create_customer()
    deal = deal_without_a_user(account, customer, sold_by)
    world.play()
    if taken_by == "refund":
        account.refund(deal)
    else:
        account.update_dispute(account.dispute(deal), "lost")
    late = world.stripe.take_events()
    account.checkout(customer=customer, reference="u_1")
    world.play()
    world.play(late)
    assert world.flips("u_1") == []
    assert [each.user_id for each in world.changes(taken_by)][-1:] == ["u_1"]


def test_a_payment_that_an_import_stored_first_still_waits_for_its_user(world):
    account = world.account
    session = account.begin_signup(account.create_customer(), reference="u_1")
    account.complete_checkout(session, stop_after="subscription")
    paid = only(world, "invoice.paid")
    world.skip(1)
    world.ask("history")
    assert world.app.invoice(next(iter(account.invoices))).user_id is None
    world.deliver(paid)
    world.work(5)
    account.complete_checkout(session)
    world.play()
    assert [each.user_id for each in world.changes("invoice.paid")] == ["u_1"]


def test_the_first_team_never_has_the_second_ones_plan_in_any_order(world):
    for number, order in enumerate(itertools.permutations(range(4))):
        first = world.account.subscribe(reference=f"a_{number}")
        world.play()
        world.account.subscribe(first.customer, reference=f"b_{number}", prices=("team",))
        events = world.stripe.take_events()
        for place in order:
            world.play([events[place]])
            assert not world.user(f"a_{number}").has("team")
        assert world.user(f"b_{number}").has("team")
    assert "user.access.revoked" not in world.announced()


def test_a_subscription_made_before_its_session_shows_it_waits_for_its_own_user(world):
    first = world.account.subscribe(reference="team_a")
    world.play()
    session = world.account.begin_signup(first.customer, reference="team_b", prices=("team",))
    world.account.complete_checkout(session, stop_after="subscription")
    world.deliver()
    world.work(5)
    assert not world.app.user("team_a").has("team")
    world.account.complete_checkout(session)
    world.play()
    assert world.app.user("team_b").has("team")
    assert [change.user_id for change in world.changes("invoice.")] == ["team_a", "team_b"]


@pytest.mark.parametrize("holder", ["subscription", "customer"])
def test_a_subscription_whose_metadata_stops_naming_a_user_waits_for_its_checkout(world, holder):
    first = world.account.subscribe(reference="team_a")
    world.play()
    session = world.account.begin_signup(first.customer, reference="team_b", prices=("team",))
    world.account.complete_checkout(session, stop_after="subscription")
    *_, second = world.account.subscriptions
    update = getattr(world.account, f"update_{holder}")
    for user in ("team_b", ""):
        update(second if holder == "subscription" else first.customer, metadata={"user_id": user})
        world.deliver()
        world.work(5)
        assert not world.app.user("team_a").has("team")
    world.account.complete_checkout(session)
    world.play()
    assert world.app.user("team_b").has("team")


def test_an_abandoned_checkout_for_another_user_only_delays_the_link(world):
    first = world.account.subscribe(reference="team_a")
    world.play()
    world.account.begin_signup(first.customer, reference="team_b")
    world.account.create_subscription(first.customer, prices=("team",))
    world.play()
    assert world.user("team_a").has("team")


def test_a_user_named_only_in_the_sessions_metadata_has_access(world):
    world.account.subscribe(session_metadata={"user_id": "u_1"}, reference="cart_7")
    world.play(only(world, "customer.subscription.created"))
    assert (world.app.user("u_1").active, world.app.user("cart_7").known) == (True, False)


def test_an_older_subscriber_who_renews_before_the_backfill_has_access(simulate):
    world = simulate()
    signup = world.account.subscribe(
        reference="u_1", created=int(world.clock.now().timestamp()) - DAY
    )
    world.stripe.take_events()
    world.account.renew(signup.subscription)
    world.play(only(world, "customer.subscription.updated"))
    assert (world.app.user("u_1").has("pro"), world.announced()) == (True, [])


@pytest.mark.parametrize("named", [{"reference": "u_1"}, {"metadata": {"user_id": "u_1"}}, {}])
def test_a_renewal_costs_two_reads_whatever_names_its_user(world, named):
    signup = world.account.subscribe(**named)
    world.play()
    before = len(world.stripe.reads)
    world.account.renew(signup.subscription)
    for event in world.stripe.take_events():
        world.play([event])
    assert len(world.stripe.reads) - before == 2


def test_a_renewal_that_outruns_its_customers_first_named_checkout_gets_that_user(world):
    signup = world.account.subscribe()
    world.play()
    world.account.checkout(customer=signup.customer, reference="u_1")
    late = world.stripe.take_events()
    invoice = world.account.renew(signup.subscription)
    world.play()
    world.play(late)
    assert world.store.get(Invoice, None, invoice).user_id == "u_1"


def test_a_stored_link_is_never_displaced_by_an_earlier_session(world):
    customer = world.account.create_customer()
    earlier = world.account.checkout(customer=customer, reference="late", status="open")
    world.scheduler.now += 60
    world.account.checkout(customer=customer, reference="first")
    world.play()
    world.account.complete_checkout(earlier)
    world.account.create_subscription(customer)
    world.play()
    assert (world.user("first").active, world.user("late").active) == (True, False)


def test_an_item_keeps_its_lookup_key_while_its_price_is_the_same(world):
    signup = world.account.subscribe(reference="u_1")
    world.play()
    world.account.transfer_lookup_key("pro", to="pro_v2")
    world.account.renew(signup.subscription)
    world.play()
    assert world.app.user("u_1").has("pro")
    world.account.prices["price_pro"]["lookup_key"] = "pro_2025"
    assert world.reconcile(task="sweep")["drift"] == 0
    world.settle()
    assert [world.app.user("u_1").has(key) for key in ("pro", "pro_2025")] == [True, True]
    world.account.update_subscription(signup.subscription, prices=("team",))
    world.play()
    assert not world.app.user("u_1").has("pro")


@pytest.mark.parametrize("holder", ["subscription", "customer"])
def test_an_invoice_that_outruns_a_move_is_announced_for_the_new_user(world, holder):
    signup = world.account.subscribe(reference="u_a")
    world.play()
    getattr(world.account, f"update_{holder}")(getattr(signup, holder), metadata={"user_id": "u_b"})
    world.account.renew(signup.subscription)
    events = world.stripe.take_events()
    world.play(events[::-1][:1])
    world.play(events, thin=True)
    assert [change.user_id for change in world.changes("invoice.paid")] == ["u_a", "u_b"]
    assert world.app.user("u_a").customer_id is None
    assert world.app.user("u_b").customer_id == signup.customer


def test_a_revoked_user_who_is_given_an_older_subscription_is_granted_aloud(world):
    own = world.account.subscribe(reference="u_1")
    older = world.account.create_subscription(world.account.create_customer(), created=LONG_AGO)
    world.play()
    world.account.cancel_subscription(own.subscription)
    world.play()
    world.account.update_subscription(older, metadata={"user_id": "u_1"})
    world.play()
    flips = [name.rpartition(".")[2] for name in world.announced("user.access.")]
    assert flips == ["granted", "revoked", "granted"]


def test_a_test_clocks_subscription_is_announced_whatever_its_date(world):
    clock = world.account.create_test_clock(int(world.clock.now().timestamp()) - 400 * DAY)
    world.account.create_subscription(
        world.account.create_customer({"user_id": "u_1"}, test_clock=clock)
    )
    world.play()
    assert sorted(world.announced("user.access.") + world.announced("subscription.")) == [
        "subscription.changed",
        "subscription.started",
        "user.access.granted",
    ]


def test_the_customer_that_gives_access_comes_first_and_else_the_newest(world):
    first = world.account.subscribe(reference="u_1")
    world.scheduler.now += 60
    second = world.account.subscribe(reference="u_1")
    world.account.cancel_subscription(second.subscription)
    world.play(world.stripe.take_events()[::-1])
    access = world.user("u_1")
    assert access.customer_ids == (second.customer, first.customer)
    assert access.customer_id == first.customer
    world.account.cancel_subscription(first.subscription)
    world.play()
    assert world.user("u_1").customer_id == second.customer


@pytest.mark.parametrize("restricted", [False, True])
def test_the_accounts_own_id_in_a_context_is_no_connected_account(hook, restricted):
    if restricted:
        needed = "subscriptions", "customers", "checkout_sessions", "payment_intents", "invoices"
        hook.set_secret(hook.deployment.api_key_secret_id, hook.stripe.restricted_key(*needed))
    hook.account.context = hook.stripe.account_id
    hook.stripe.connected("acct_1").subscribe(reference="u_2")
    hook.account.subscribe(reference="u_1")
    hook.play(thin=True)
    assert hook.billing.user("u_1").active
    assert hook.billing.user("u_2", account="acct_1").active
    assert [account.id for account in hook.store.accounts.covered()] == ["acct_1"]


def test_of_two_open_checkouts_the_first_to_finish_does_not_take_the_others_plan(world):
    customer = world.account.create_customer()
    a = world.account.begin_signup(customer, reference="team_a")
    b = world.account.begin_signup(customer, reference="team_b", prices=("team",))
    world.account.complete_checkout(b, stop_after="subscription")
    world.play([event for event in world.stripe.take_events() if "subscription" in event.type])
    world.account.complete_checkout(a)
    world.deliver()
    five_minutes_on = world.scheduler.now + 300
    world.scheduler.run(world.workers, until=lambda: world.scheduler.now > five_minutes_on)
    assert [world.user("team_a").has(plan) for plan in ("pro", "team")] == [True, False]
    world.account.complete_checkout(b)
    world.play()
    assert world.user("team_b").has("team")


def test_a_link_that_arrives_beside_an_abandoned_checkout_reaches_a_waiting_subscription(world):
    customer = world.account.create_customer()
    world.account.begin_signup(customer, reference="abandoned")
    world.account.create_subscription(customer)
    world.play()
    world.account.checkout(customer=customer, reference="u_1")
    world.play()
    assert (world.user("u_1").has("pro"), world.announced("order.")) == (True, ["order.paid"])


def test_an_order_that_its_refund_stored_first_still_links_its_customer(world):
    customer = world.account.create_customer()
    world.account.create_subscription(customer)
    world.play()
    session = world.account.checkout(customer=customer, reference="u_1")
    [completed] = (world.message(event.snapshot()) for event in world.stripe.take_events())
    world.account.refund(session, amount=1)
    world.play()
    world.queue.send(completed.encode())
    world.play()
    assert world.user("u_1").has("pro")


def test_a_user_who_is_given_a_paused_older_subscription_is_not_revoked(world):
    older = world.account.create_subscription(world.account.create_customer(), created=LONG_AGO)
    world.play()
    world.account.update_subscription(older, status="paused", metadata={"user_id": "u_1"})
    world.play()
    assert world.announced("user.access.") == []


def test_a_subscription_that_ends_before_its_session_shows_it_is_not_given_to_the_link(world):
    first = world.account.subscribe(reference="team_a")
    world.play()
    session = world.account.begin_signup(first.customer, reference="team_b")
    world.account.complete_checkout(session, stop_after="subscription")
    *_, id = world.account.subscriptions
    world.account.cancel_subscription(id)
    for _ in range(2):
        world.account.update_customer(first.customer, {})
        world.play(
            [event for event in world.stripe.take_events() if event.type == "customer.updated"]
        )
    assert world.store.get(Subscription, None, id).user_id is None


def test_a_paused_subscription_also_stops_waiting_for_an_abandoned_checkout(world):
    first = world.account.subscribe(reference="u_1")
    world.account.begin_signup(first.customer, reference="abandoned")
    world.account.create_subscription(first.customer, status="paused")
    world.play()
    assert len(world.user("u_1").subscriptions) == 2


def test_a_declined_subscription_waits_for_another_users_checkout_only_until_it_is_paid(world):
    first = world.account.subscribe(reference="u_1")
    world.account.begin_signup(first.customer, reference="abandoned")
    id = world.account.create_subscription(first.customer, prices=("team",), status="incomplete")
    invoice = world.account.send_first_invoice(id, outcome="declined")
    world.play()
    assert world.store.get(Subscription, None, id).user_id is None
    world.account.pay_invoice(invoice, None, "paid")
    world.play()
    assert world.user("u_1").has("team")
    assert world.app.invoice(invoice).user_id == "u_1"


def test_a_user_who_gets_a_new_subscription_as_an_older_one_ends_is_granted_aloud(world):
    customer = world.account.create_customer()
    older = world.account.create_subscription(customer, created=LONG_AGO)
    world.play()
    world.account.cancel_subscription(older)
    world.account.create_subscription(customer)
    world.account.update_customer(customer, {"user_id": "u_1"})
    world.play()
    assert world.announced("user.access.") == ["user.access.granted"]


def test_a_first_invoice_waits_for_the_open_checkout_that_names_its_user(world):
    session = world.account.begin_signup(world.account.create_customer(), reference="u_1")
    world.account.complete_checkout(session, stop_after="subscription")
    world.deliver()
    half_a_minute_on = world.scheduler.now + 30
    world.scheduler.run(world.workers, until=lambda: world.scheduler.now > half_a_minute_on)
    world.account.complete_checkout(session)
    world.play()
    assert [change.user_id for change in world.changes("invoice.")] == ["u_1"]


def test_an_invoice_stays_its_payers_when_the_subscriptions_next_user_is_erased(world):
    signup = world.account.subscribe(metadata={"user_id": "ada"})
    late = world.stripe.take_events()
    world.account.update_subscription(signup.subscription, metadata={"user_id": "bob"})
    world.account.cancel_subscription(signup.subscription)
    world.play()
    world.skip(5)
    world.erase("bob")
    world.play(late)
    assert world.app.invoice(signup.invoice).user_id == "ada"


def test_an_invoice_does_not_go_to_a_user_whom_its_customer_no_longer_names(world):
    customer = world.account.create_customer({"user_id": "ada"})
    subscription = world.account.create_subscription(customer)
    world.play()
    world.account.update_customer(customer, {})
    late = world.stripe.take_events()
    invoice = world.account.renew(subscription)
    world.play([each for each in world.stripe.take_events() if each.type == "invoice.paid"])
    world.play(late)
    assert world.app.invoice(invoice).user_id is None


def test_an_invoice_does_not_go_to_a_user_whom_its_subscription_no_longer_names(world):
    customer = world.account.create_customer()
    subscription = world.account.create_subscription(customer, metadata={"user_id": "ada"})
    other = world.account.create_subscription(customer, metadata={"user_id": "bob"})
    world.play()
    world.account.update_subscription(subscription, metadata={})
    late = world.stripe.take_events()
    invoices = [world.account.renew(each) for each in (subscription, other)]
    world.play([each for each in world.stripe.take_events() if each.type == "invoice.paid"])
    world.play(late)
    assert [world.app.invoice(each).user_id for each in invoices] == [None, "bob"]


def test_the_reconciler_syncs_a_customer_whose_rows_are_older_than_its_ownerless_invoice(world):
    customer = world.account.create_customer()
    subscription = world.account.create_subscription(customer, metadata={"user_id": "ada"})
    world.play()
    world.an_hour_on()
    world.account.update_subscription(subscription, metadata={})
    invoice = world.account.renew(subscription)
    world.account.timeline.clear()
    world.app.sync_invoice(invoice)

    world.an_hour_on()

    assert (world.app.invoice(invoice).user_id, world.user("ada").active) == (None, False)


def test_an_orders_invoice_gets_its_user_from_a_read_that_follows_the_customers(world):
    account = world.account
    customer = account.create_customer()
    invoice = account.sessions[account.checkout(customer=customer, invoice_creation=True)][
        "invoice"
    ]
    world.play()
    account.update_customer(customer, {"user_id": "ada"})
    world.stripe.take_events()
    account.create_credit_note(invoice, 100, out_of_band=100)
    world.play()
    assert world.app.invoice(invoice).user_id == "ada"
