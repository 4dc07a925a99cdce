"""Access follows the money, and not Stripe's status."""

import pytest

from billhook import AlreadyOwned, CannotChange, Seller
from billhook.formats import notes
from billhook.formats.rows import CustomerRow
from billhook.models import Subscription
from billhook.simulator.account.subscriptions import Start
from rigs.simulation.scheduler import START
from tests.world import lose_the_reply_to_commit

DAY = 86_400
CATALOG = {"plans": {"pro": ["pro", "pro_yearly"], "team": ["team"]}}
either_way = pytest.mark.parametrize("direction", [1, -1])


@pytest.fixture
def world(simulate):
    world = simulate(catalog=CATALOG)
    world.account.create_price("pro_yearly", amount=20_000, interval="year", product="prod_pro")
    return world


def play(world, direction=1):
    world.play(world.stripe.take_events()[::direction])


def days_pass(world, days):
    for _ in range(days):
        world.scheduler.now += DAY - 3600
        world.account.advance(0)
        world.play()
        world.an_hour_on()


def withheld(world, signup):
    """The reason, on which the user's row, the customer's and the subscription's must agree."""
    user, customer = world.user("u_1"), world.store.get(CustomerRow, None, signup.customer).access()
    stored = world.store.get(Subscription, None, signup.subscription)
    [reason] = {each.withheld for each in (stored, *user.subscriptions, *customer.subscriptions)}
    assert (
        user.active == customer.active == stored.active == user.has("pro") == ("pro" in user.plans)
    )
    return reason


def yearly(world, **more):
    signup = world.account.subscribe(reference="u_1", prices=("pro_yearly",), **more)
    world.play()
    return signup


def monthly(world):
    signup = world.account.subscribe(reference="u_1")
    world.play()
    return signup


def lose(world, invoice):
    return world.account.update_dispute(world.account.dispute(invoice), "lost")


@either_way
def test_a_first_debit_that_bounces_ends_access_until_a_period_is_paid(world, direction):
    signup = yearly(world, outcome="processing")
    assert world.user("u_1").active
    world.account.settle_debit(signup.invoice, paid=False)
    play(world, direction)
    assert withheld(world, signup) == "first_payment_failed"
    assert world.user("u_1").subscriptions[0].status == "active"

    world.account.renew(signup.subscription, outcome="paid")
    play(world, direction)
    assert withheld(world, signup) is None
    assert world.flips("u_1") == ["granted", "revoked", "granted"]


def test_a_bounce_that_is_read_before_its_subscription_grants_nothing(world):
    signup = world.account.subscribe(reference="u_1", outcome="processing")
    world.account.settle_debit(signup.invoice, paid=False)
    events = world.stripe.take_events()
    world.play([each for each in events if each.type == "invoice.voided"])
    world.play(events)
    assert (withheld(world, signup), world.flips("u_1")) == ("first_payment_failed", [])


@pytest.mark.parametrize("mode", ["classic", "flexible"])
def test_credit_for_a_year_that_was_never_paid_buys_no_months(world, mode):
    world.account.billing_mode = mode
    signup = yearly(world)
    lose(world, signup.invoice)
    world.account.portal_change(signup.subscription, "pro", reset_anchor=True)
    days_pass(world, 40)
    assert withheld(world, signup) == "dispute_lost"


@either_way
def test_a_lost_dispute_ends_access_until_it_is_won(world, direction):
    signup = yearly(world)
    dispute = world.account.dispute(signup.invoice)
    play(world, direction)
    assert withheld(world, signup) is None
    world.account.update_dispute(dispute, "lost")
    play(world, direction)
    assert withheld(world, signup) == "dispute_lost"
    world.account.update_dispute(dispute, "won")
    play(world, direction)
    assert world.flips("u_1") == ["granted", "revoked", "granted"]


def test_after_a_lost_dispute_only_a_paid_renewal_gives_access_back(world):
    signup = monthly(world)
    lose(world, signup.invoice)
    world.play()
    renewal = world.account.renew(signup.subscription, outcome="processing")
    world.play()
    assert withheld(world, signup) == "dispute_lost"
    world.account.settle_debit(renewal, paid=True)
    world.play()
    assert withheld(world, signup) is None


def test_a_loss_that_an_import_finds_before_its_event_is_still_a_change(world):
    signup = monthly(world)
    lose(world, signup.invoice)
    late = world.stripe.take_events()
    world.ask("history")
    assert withheld(world, signup) == "dispute_lost"
    world.play(late)
    told = [(e.changed, e.after.withheld) for e in world.changes("subscription.changed")[1:]]
    assert told == [(("withheld",), "dispute_lost")]


def test_a_lost_dispute_ends_access_if_the_renewal_is_written_off_before_it_is_read(world):
    account, signup = world.account, monthly(world)
    world.skip(31 * DAY)
    account.mark_uncollectible(account.renew(signup.subscription, paid=False))
    world.play()
    lose(world, signup.invoice)
    world.play()
    assert withheld(world, signup) == "dispute_lost"


def test_a_late_invoice_does_not_lock_out_a_payer_who_lost_an_earlier_dispute(world):
    signup = monthly(world)
    world.account.renew(signup.subscription)
    late = world.stripe.take_events()
    lose(world, signup.invoice)
    world.play()
    world.play(late)
    assert (withheld(world, signup), world.flips("u_1")) == (None, ["granted"])


@pytest.mark.parametrize(("seats", "reason"), [(2, None), (100, "dispute_lost")])
def test_a_lost_payment_for_more_seats_ends_access_if_it_was_most_of_the_money(
    world, seats, reason
):
    signup = monthly(world)
    days_pass(world, 10)
    world.account.portal_change(signup.subscription, quantity=seats)
    lose(world, world.account.subscriptions[signup.subscription]["latest_invoice"])
    world.play()
    assert withheld(world, signup) == reason


def test_a_subscription_left_past_due_loses_access_after_65_days(world):
    world.account.after_retries = "past_due"
    signup = yearly(world)
    world.account.declining.add(signup.customer)
    world.scheduler.now += 364 * DAY
    days_pass(world, 65)
    assert (world.user("u_1").subscriptions[0].status, withheld(world, signup)) == (
        "past_due",
        None,
    )
    days_pass(world, 3)
    assert withheld(world, signup) == "unpaid"

    unpaid = world.account.subscriptions[signup.subscription]["latest_invoice"]
    world.account.retry_invoice(unpaid, paid=True)
    world.play()
    assert world.flips("u_1") == ["granted", "revoked", "granted"]
    assert world.announced("subscription.recovered") == ["subscription.recovered"]


@either_way
@pytest.mark.parametrize(("status", "reason"), [("past_due", None), ("unpaid", "unpaid")])
def test_a_write_off_is_no_recovery_and_gives_no_lost_access_back(world, direction, status, reason):
    world.account.after_retries = status
    signup = monthly(world)
    renewal = world.account.exhaust_retries(world.account.renew(signup.subscription, paid=False))
    world.play()
    flips = world.flips("u_1")
    world.account.mark_uncollectible(renewal)
    play(world, direction)
    assert (world.user("u_1").subscriptions[0].status, withheld(world, signup)) == (
        "active",
        reason,
    )
    assert (world.announced("subscription.recovered"), world.flips("u_1")) == ([], flips)

    world.account.retry_invoice(renewal, paid=True)
    play(world, direction)
    assert withheld(world, signup) is None
    assert world.announced("subscription.recovered") == ["subscription.recovered"]


@either_way
@pytest.mark.parametrize("is_debit_older", [True, False])
def test_voiding_what_stripe_gave_up_on_gives_access_while_a_debit_is_under_way(
    world, direction, is_debit_older
):
    account, signup = world.account, monthly(world)
    account.after_retries = "unpaid"
    if is_debit_older:
        account.renew(signup.subscription, outcome="processing")
    given_up = account.exhaust_retries(account.renew(signup.subscription, paid=False))
    world.play()
    account.void_invoice(given_up)
    if not is_debit_older:
        account.renew(signup.subscription, outcome="processing")
    play(world, direction)
    assert withheld(world, signup) is None
    assert world.flips("u_1") == ["granted", "revoked", "granted"]


@either_way
@pytest.mark.parametrize("days_between", [31, 70])
def test_paying_an_older_debt_does_not_undo_the_one_that_stripe_gave_up_on(
    world, direction, days_between
):
    account, signup = world.account, monthly(world)
    account.after_retries = "unpaid"
    older = account.renew(signup.subscription, paid=False)
    world.scheduler.now += days_between * DAY
    newer = account.exhaust_retries(account.renew(signup.subscription, paid=False))
    world.play()
    account.mark_uncollectible(newer)
    play(world, direction)
    account.pay_invoice(older, None, "paid")
    play(world, direction)
    assert withheld(world, signup) == "unpaid"
    account.pay_invoice(newer, None, "paid")
    play(world, direction)
    assert world.flips("u_1") == ["granted", "revoked", "granted"]


@either_way
@pytest.mark.parametrize("older_is", ["retried", "written off", "given up"])
def test_a_void_gives_access_back_unless_stripe_has_given_up_on_an_older_invoice_too(
    world, direction, older_is
):
    account, signup = world.account, monthly(world)
    account.after_retries = "unpaid"
    older = account.renew(signup.subscription, paid=False)
    if older_is == "written off":
        account.mark_uncollectible(older)
    newer = account.exhaust_retries(account.renew(signup.subscription, paid=False))
    if older_is == "given up":
        account.exhaust_retries(older)
    play(world, direction)
    account.void_invoice(newer)
    play(world, direction)
    if older_is == "given up":
        account.mark_uncollectible(older)
        play(world, direction)
    assert withheld(world, signup) == ("unpaid" if older_is == "given up" else None)


def test_writing_off_every_renewal_ends_access_after_65_days(world):
    world.account.after_retries = "past_due"
    signup = monthly(world)
    world.account.declining.add(signup.customer)
    for _ in range(100):
        days_pass(world, 1)
        latest = world.account.subscriptions[signup.subscription]["latest_invoice"]
        if world.account.invoices[latest]["status"] == "open":
            world.account.mark_uncollectible(latest)
    assert withheld(world, signup) == "unpaid"


@pytest.mark.parametrize("act", ["refund", "void", "pause"])
def test_access_goes_on_after_the_merchants_own_acts(world, act):
    signup, account = yearly(world), world.account
    if act == "refund":
        account.refund(signup.invoice)
    elif act == "void":
        account.void_invoice(account.renew(signup.subscription, paid=False))
    else:
        account.pause_collection(signup.subscription, "mark_uncollectible")
        account.renew(signup.subscription)
    world.play()
    world.scheduler.now += 500 * DAY
    world.an_hour_on()
    assert (withheld(world, signup), world.flips("u_1")) == (None, ["granted"])


def test_a_withheld_user_has_no_features(simulate):
    world = simulate(entitlements=True)
    signup = world.account.subscribe(reference="u_1")
    world.account.set_entitlements(signup.customer, ["sso"])
    world.play()
    assert world.user("u_1").has("sso")
    lose(world, signup.invoice)
    world.play()
    customer = world.store.get(CustomerRow, None, signup.customer).access()
    assert world.user("u_1").features == customer.features == ()


@pytest.mark.parametrize("loss", ["bounce", "dispute", "write-off"])
def test_a_loss_from_before_billhook_is_found_without_a_command(world, loss):
    account, long_ago = world.account, int(START.timestamp()) - 470 * DAY
    outcome = "processing" if loss == "bounce" else "paid"
    signup = account.subscribe(
        reference="u_1", prices=("pro_yearly",), outcome=outcome, created=long_ago
    )
    with account.dated(long_ago + 365 * DAY):
        if loss == "bounce":
            account.settle_debit(signup.invoice, paid=False)
        elif loss == "dispute":
            lose(world, signup.invoice)
        else:
            account.mark_uncollectible(account.renew(signup.subscription, paid=False))
    world.stripe.take_events()
    world.an_hour_on()
    assert withheld(world, signup)


def grant(world, days=7, price="pro", customer=None):
    """As `Seller.grant` makes one."""
    account = world.account
    customer = customer or account.create_customer(metadata={"user_id": "u_1"})
    terms = {notes.GRANT: f"prod_{price}", notes.GRANT_DAYS: str(days), notes.GRANT_QUANTITY: "1"}
    id = account.create_subscription(customer, prices=(price,), metadata=terms, trial_days=days)
    account.cancel_at_period_end(id)
    world.play()
    return customer, id


@pytest.mark.parametrize(("bought", "is_told"), [("pro_yearly", False), ("team", True)])
def test_the_end_of_a_grant_is_no_news_to_one_who_pays_for_its_plan(world, bought, is_told):
    grant(world)
    world.account.subscribe(reference="u_1", prices=(bought,))
    world.play()
    before = len(world.announced())
    days_pass(world, 8)
    told = {"subscription.trial_ending", "subscription.ended"} & {*world.announced()[before:]}
    assert len(told) == (2 if is_told else 0)
    assert world.flips("u_1") == ["granted"]


def endings(world):
    return [each.subscription.id for each in world.changes("subscription.ending")]


@pytest.mark.parametrize("shares_customer", [False, True])
def test_the_end_of_a_grant_is_announced_once_its_user_stops_paying(world, shares_customer):
    paid = world.account.subscribe(metadata={"user_id": "u_1"}, prices=("pro",))
    world.account.update_customer(paid.customer, {"user_id": "u_1"})
    world.play()
    _, id = grant(world, customer=paid.customer if shares_customer else None)
    assert endings(world) == []
    world.account.cancel_subscription(paid.subscription)
    world.play()
    assert endings(world) == [id]
    world.account.update_subscription(id, metadata={"note": "read again"})
    world.play()
    assert endings(world) == [id]


def test_the_end_of_a_grant_is_announced_if_its_user_had_just_stopped_paying(world):
    paid = world.account.subscribe(reference="u_1", prices=("pro",))
    world.play()
    world.account.cancel_subscription(paid.subscription)
    _, id = grant(world)
    assert endings(world) == [id]


def test_the_end_of_a_grant_is_announced_once_a_lifetime_deal_is_refunded(simulate):
    world = simulate(catalog={"plans": {"pro": ["pro", "ltd"]}})
    deal = world.account.checkout(items=[("ltd", 1, 9900)], reference="u_1")
    world.play()
    _, id = grant(world)
    assert endings(world) == []
    world.account.refund(deal)
    world.play()
    assert endings(world) == [id]


def grant_beside_a_payment(world, others=0):
    for n in range(others):
        world.account.subscribe(reference=f"other_{n}")
    paid = yearly(world)
    _, id = grant(world, days=30)
    days_pass(world, 1)
    assert endings(world) == []
    return paid.subscription, id


@pytest.mark.parametrize("lost", range(3))
def test_the_end_of_a_grant_is_announced_whichever_commit_a_cancellation_dies_after(
    world, monkeypatch, lost
):
    paid, id = grant_beside_a_payment(world)
    world.account.cancel_subscription(paid)
    lose_the_reply_to_commit(lost, monkeypatch)
    world.play()
    days_pass(world, 1)
    assert endings(world) == [id]


@pytest.mark.parametrize("others", [0, 12])
def test_the_end_of_a_grant_is_announced_once_the_catalog_moves_the_paid_price(world, others):
    _, id = grant_beside_a_payment(world, others)
    world.redeploy(catalog={"plans": {"pro": ["pro"], "legacy": ["pro_yearly"]}})
    days_pass(world, 1)
    assert endings(world) == [id]
    days_pass(world, 2)
    assert endings(world) == [id]


def test_the_end_of_a_grant_is_announced_if_an_invoice_is_first_to_show_a_switch(world):
    paid, id = grant_beside_a_payment(world)
    world.account.renew(paid)
    world.account.update_subscription(paid, prices=("team",))
    events = world.stripe.take_events()
    world.play([each for each in events if each.type == "invoice.paid"])
    world.play(events)
    days_pass(world, 1)
    assert endings(world) == [id]


@pytest.mark.parametrize("ends_trial", [False, True])
def test_a_grant_is_over_after_its_days_whatever_the_portal_did(billhook, ends_trial):
    v1 = billhook.stripe.v1
    seat = {"currency": "usd", "unit_amount": 1000, "recurring": {"interval": "month"}}
    v1.prices.create(seat | {"lookup_key": "team", "product_data": {"name": "Team"}})
    made = Seller(billhook.billing, billhook.stripe).grant("u_1", "team", days=7)
    card = v1.payment_methods.attach("pm_card_visa", {"customer": made.customer})
    seats = [{"id": made["items"].data[0].id, "quantity": 100}]
    undone = {"cancel_at_period_end": False, "default_payment_method": card.id, "items": seats}
    v1.subscriptions.update(made.id, undone | ({"trial_end": "now"} if ends_trial else {}))

    billhook.advance(days=6)
    [running] = billhook.billing.user("u_1").subscriptions
    assert (running.active, running.granted, running.granted_quantity) == (True, True, 1)
    billhook.advance(days=2)
    access = billhook.billing.user("u_1")
    assert (access.has("team"), access.subscriptions[0].withheld) == (False, "grant_ended")

    v1.subscriptions.update(made.id, {"discounts": ""})
    billhook.advance(days=31)
    [bought] = billhook.billing.user("u_1").subscriptions
    assert (bought.active, bought.granted) == (True, False)


def grant_with_an_add_on(billhook, **changes):
    """A grant of `team` for a week, which the app keeps running with a paid item beside it."""
    v1, monthly = billhook.stripe.v1, {"currency": "usd", "recurring": {"interval": "month"}}
    _, extra = (
        v1.prices.create(
            monthly | {"lookup_key": key, "unit_amount": amount, "product_data": {"name": key}}
        )
        for key, amount in (("team", 1000), ("storage", 5000))
    )
    seller = Seller(billhook.billing, billhook.stripe)
    made = seller.grant("u_1", "team", days=7)
    card = v1.payment_methods.attach("pm_card_visa", {"customer": made.customer})
    kept = {"cancel_at_period_end": False, "default_payment_method": card.id}
    v1.subscriptions.update(made.id, kept | {"items": [{"price": extra.id}]} | changes)
    return seller, made.id


def held(billhook):
    return {each.lookup_key for each in billhook.billing.user("u_1").held}


@pytest.mark.parametrize("changes", [{}, {"trial_end": "now"}], ids=["trial", "cut short"])
def test_a_grant_with_a_paid_add_on_keeps_only_the_add_on_after_its_days(billhook, changes):
    _, id = grant_with_an_add_on(billhook, **changes)
    billhook.advance(days=6)
    assert held(billhook) == {"team", "storage"}
    billhook.advance(days=2)
    assert held(billhook) == {"storage"}

    billhook.stripe.v1.subscriptions.update(id, {"discounts": ""})
    billhook.advance(days=31)
    assert held(billhook) == {"team", "storage"}


def test_dropping_the_add_on_does_not_bring_an_ended_grant_back(billhook):
    _, id = grant_with_an_add_on(billhook)
    billhook.advance(days=8)
    subscriptions = billhook.stripe.v1.subscriptions
    [extra] = (e for e in subscriptions.retrieve(id)["items"].data if e.price.unit_amount == 5000)
    subscriptions.update(id, {"items": [{"id": extra.id, "deleted": True}]})
    billhook.advance(hours=1)
    assert not billhook.billing.user("u_1").active


def test_a_large_discount_on_an_add_on_does_not_make_a_paid_plan_look_granted(billhook):
    half = billhook.stripe.v1.coupons.create({"percent_off": 50, "duration": "forever"})
    grant_with_an_add_on(billhook, discounts=[{"coupon": half.id}])
    billhook.advance(days=8)
    assert held(billhook) == {"team", "storage"}


def test_the_plan_of_an_ended_grant_can_be_bought_beside_its_add_on(billhook):
    seller, id = grant_with_an_add_on(billhook)
    billhook.advance(days=8)
    with pytest.raises(CannotChange, match="Use checkout"):
        seller.change("u_1", "team")
    assert seller.checkout("u_1", "team", success_url="https://example.com/").url
    with pytest.raises(AlreadyOwned):
        seller.checkout("u_1", "storage", success_url="https://example.com/")
    assert billhook.stripe.v1.subscriptions.retrieve(id).status == "active"


def undone_grant(world):
    """One whose end was undone, and that has renewed for nothing under its coupon."""
    account = world.account
    customer, id = grant(world)
    free = {"applies_to": {"products": ["prod_pro"]}, "duration": "forever", "percent_off": 100}
    offer = {"coupon": account.create_coupon(**free), "promotion_code": None}
    account.update_subscription(id, discounts=account.redeem([offer], customer, subscription=id))
    account.keep_subscription(id)
    days_pass(world, 8)
    assert not world.user("u_1").active
    return id


def test_switching_an_ended_grant_to_another_plan_gives_nothing_until_it_is_paid(world):
    id = undone_grant(world)
    world.account.portal_change(id, "team", proration="none")
    world.play()
    assert not world.user("u_1").active

    days_pass(world, 31)
    assert world.user("u_1").plans == {"team": 1}


def test_an_ended_grant_that_renewed_without_seats_buys_no_other_plan(world):
    _, id = grant(world)
    subscription = world.account.subscriptions[id]
    undone = world.account.plan_to_end(subscription, None)
    world.account.update_subscription(id, quantity=0, **undone)
    days_pass(world, 8)
    world.account.portal_change(id, "team", quantity=100, proration="none")
    world.play()
    assert [each.withheld for each in world.user("u_1").subscriptions] == ["grant_ended"]


def test_a_period_that_was_paid_for_outlasts_a_switch_back_to_the_granted_plan(world):
    id = undone_grant(world)
    world.account.portal_change(id, "team", proration="none")
    days_pass(world, 31)
    world.account.portal_change(id, "pro", proration="none")
    world.play()
    assert world.user("u_1").plans == {"pro": 1}

    days_pass(world, 31)
    assert not world.user("u_1").active


def test_a_declined_sign_up_that_is_written_off_is_never_granted(world):
    signup = world.account.subscribe(metadata={"user_id": "u_1"}, outcome="declined")
    world.play()
    world.account.mark_uncollectible(signup.invoice)
    for event in sorted(world.stripe.take_events(), key=lambda each: each.type):
        world.play([event])
    assert (withheld(world, signup), world.flips("u_1")) == ("first_payment_failed", [])


def test_a_write_off_is_no_recovery_if_the_trial_ended_in_the_second_that_it_began(world):
    # Their invoices' ids come in either order.
    ids = [world.account.subscribe(trial_days=2).subscription for _ in range(6)]
    invoices = [world.account.end_trial(each, paid=False) for each in ids]
    world.play()
    for each in invoices:
        world.account.mark_uncollectible(each)
    world.play()
    assert world.announced("subscription.recovered") == []


def test_writing_off_a_payment_that_was_never_confirmed_is_no_recovery(world):
    invoice = world.account.renew(monthly(world).subscription, outcome="action_required")
    world.play()
    world.account.mark_uncollectible(invoice)
    world.play()
    assert world.announced("subscription.recovered") == []


@either_way
@pytest.mark.parametrize("is_paid", [False, True])
def test_a_debt_from_before_a_pause_is_recovered_only_by_paying(world, direction, is_paid):
    signup, account = monthly(world), world.account
    invoice = account.renew(signup.subscription, paid=False)
    for behavior in ("void", None):
        world.play()
        world.skip(60)
        account.pause_collection(signup.subscription, behavior)
    world.play()
    if is_paid:
        account.retry_invoice(invoice, paid=True)
    else:
        account.mark_uncollectible(invoice)
    play(world, direction)
    assert len(world.announced("subscription.recovered")) == is_paid
    assert world.flips("u_1") == ["granted"]


@either_way
def test_writing_off_an_invoice_on_terms_from_before_a_pause_is_no_recovery(world, direction):
    account, customer = world.account, world.account.create_customer()
    terms = {"collection_method": "send_invoice", "start": Start({"days_until_due": 14})}
    subscription = account.create_subscription(customer, metadata={"user_id": "u_1"}, **terms)
    account.send_first_invoice(subscription)
    account.pause_collection(subscription, "void")
    days_pass(world, 16)
    account.pause_collection(subscription, None)
    world.play()
    assert world.store.get(Subscription, None, subscription).status == "past_due"
    account.mark_uncollectible(account.subscriptions[subscription]["latest_invoice"])
    play(world, direction)
    assert not world.announced("subscription.recovered")


def test_paying_an_old_debt_is_no_recovery_while_a_newer_one_is_unheard_of(world):
    account, signup = world.account, monthly(world)
    older = account.renew(signup.subscription, paid=False)
    account.mark_uncollectible(older)
    world.play()
    account.mark_uncollectible(account.renew(signup.subscription, paid=False))
    late = world.stripe.take_events()
    account.pay_invoice(older, None, "paid")
    world.play()
    world.play(late)
    assert not world.announced("subscription.recovered")


@either_way
def test_a_dispute_won_on_appeal_does_not_pay_for_a_renewal_that_went_unpaid(world, direction):
    account, signup = world.account, monthly(world)
    dispute = account.dispute(signup.invoice)
    account.update_dispute(dispute, "lost")
    account.after_retries = "unpaid"
    renewal = account.renew(signup.subscription, paid=False)
    account.exhaust_retries(renewal)
    play(world, direction)
    account.mark_uncollectible(renewal)
    play(world, direction)
    assert withheld(world, signup) == "dispute_lost"
    account.update_dispute(dispute, "won")
    play(world, direction)
    assert withheld(world, signup) == "unpaid"
    assert world.flips("u_1") == ["granted", "revoked"]


def test_a_withheld_subscriber_who_has_renewed_is_not_revoked_with_their_deal(simulate):
    world = simulate(catalog=CATALOG, lifetime_prices=["ltd"])
    signup = monthly(world)
    deal = world.account.checkout(customer=signup.customer, reference="u_1", prices=["ltd"])
    lose(world, signup.invoice)
    world.play()
    world.account.renew(signup.subscription)
    late = world.stripe.take_events()
    world.account.refund(deal)
    world.play()
    world.play(late)
    assert world.flips("u_1") == ["granted"]


def test_a_renewal_takes_two_reads_at_most(world):
    signup = monthly(world)
    for direction in (1, -1):
        world.scheduler.now += 31 * DAY
        world.account.advance(0)
        world.stripe.reads.clear()
        events = [each for each in world.stripe.take_events() if each.type != "invoice.upcoming"]
        world.play(events[::direction])
        assert 1 <= len(world.stripe.reads) <= 2
    assert withheld(world, signup) is None
