"""Reads that lag or cannot be decoded."""

import socket
import threading

import pytest
from msgspec.structs import replace

from billhook import Invoice, Order, Subscription
from billhook.errors import StripeUnavailable
from billhook.stripe.api import StripeApi
from billhook.system.clock import Clock


@pytest.mark.parametrize("reads", [1, 5])
def test_a_session_that_still_reads_as_open_is_paid_once(hook, logs, reads):
    session = hook.account.checkout(status="open", reference="u_1")
    hook.account.lag(matching=session, reads=reads)
    hook.account.complete_checkout(session)
    hook.play()
    assert hook.announced() == ["order.paid"]
    assert not any("EventsFailed" in line for line in logs)


def test_a_read_that_keeps_contradicting_its_event_is_believed_in_the_end(world):
    session = world.account.checkout(status="open")
    world.play([world.account.emit("checkout.session.completed", world.account.sessions[session])])
    assert (len(world.stripe.reads), world.dlq.bodies, world.announced()) == (6, [], [])


@pytest.mark.parametrize(("source", "reads"), [("catch_up", 0), ("replay", 1), ("repair", 1)])
def test_only_stripes_own_events_are_covered_by_another_fetch(world, source, reads):
    world.account.create_subscription(world.account.create_customer({"user_id": "u_1"}))
    *_, event = world.stripe.take_events()
    early = replace(world.message(event.snapshot(), source), event_id="evt_other")
    world.play([event])
    world.stripe.reads.clear()
    world.queue.send(early.encode())
    world.play()
    assert len(world.stripe.reads) == reads


def test_a_read_that_goes_back_is_never_believed_and_ends_under_the_alarm(world):
    signup = world.account.subscribe(reference="u_1")
    late = [each for each in world.stripe.take_events() if each.type.endswith("tion.updated")]
    lag = world.account.lag(matching="later", reads=1000)
    world.account.cancel_subscription(signup.subscription)
    world.play()
    lag.matching = "/v1/subscriptions"
    world.play(late)
    assert (world.user("u_1").active, len(world.dlq.bodies)) == (False, 1)


def unpaid_renewal(account, signup):
    return account.renew(signup.subscription, paid=False)


def paid_late(account, signup, lag):
    invoice = unpaid_renewal(account, signup)
    lag(invoice)
    account.retry_invoice(invoice, paid=True)
    return "invoice.paid"


def failed_again(account, signup, lag):
    invoice = unpaid_renewal(account, signup)
    lag(invoice)
    account.retry_invoice(invoice, paid=False)
    return "invoice.payment_failed"


def voided(account, signup, lag):
    unpaid_renewal(account, signup)  # It keeps the status, so that the void is the last event.
    invoice = unpaid_renewal(account, signup)
    lag(invoice)
    account.void_invoice(invoice)
    return "invoice.voided"


def canceled(account, signup, lag):
    lag("/v1/subscriptions")
    account.cancel_subscription(signup.subscription)
    return "user.access.revoked"


def paused(account, signup, lag):
    lag("/v1/subscriptions")
    account.update_subscription(signup.subscription, status="paused")
    return "user.access.revoked"


def upgraded(account, signup, lag):
    lag("/v1/subscriptions")
    account.update_subscription(signup.subscription, prices=("team",))
    return "subscription.changed"


def debited(account, signup, lag):
    session = account.checkout(payment_status="unpaid")
    lag(session)
    account.settle_checkout(session, paid=True)
    return "order.paid"


def refunded(account, signup, lag):
    lag("/v1/refunds?")
    account.refund(signup.invoice)
    return "refund.succeeded"


def refund_failed(account, signup, lag):
    refund = account.refund(signup.invoice)
    lag("/v1/refunds?")
    account.update_refund(refund, "failed")
    return "refund.failed"


def dispute_lost(account, signup, lag):
    dispute = account.dispute(signup.invoice)
    lag("/v1/disputes?")
    account.update_dispute(dispute, "lost")
    return "dispute.closed"


@pytest.mark.parametrize("thin", [False, True])
@pytest.mark.parametrize(
    "happen",
    [
        paid_late,
        failed_again,
        voided,
        canceled,
        paused,
        upgraded,
        debited,
        refunded,
        refund_failed,
        dispute_lost,
    ],
)
def test_news_that_a_read_does_not_show_yet_is_still_announced(world, happen, thin):
    signup = world.account.subscribe(metadata={"user_id": "u_1"})
    world.play([e for e in world.stripe.take_events() if not e.type.startswith("checkout.")])
    known = []

    def lag(matching):
        world.play()
        known.extend(world.announced())
        world.account.lag(matching=matching, reads=2)

    expected = happen(world.account, signup, lag)
    event = list(filter(world.is_subscribed, world.stripe.take_events()))[-1]
    world.scheduler.now += 1
    world.queue.send(world.message(event.thin() if thin else event.snapshot()).encode())
    world.play()
    assert world.announced().count(expected) == known.count(expected) + 1


def test_a_move_or_a_feature_that_a_read_does_not_show_yet_is_still_stored(simulate):
    world = simulate(entitlements=True)
    signup = world.account.subscribe(reference="u_1")
    world.play()
    world.scheduler.now += 1
    world.account.lag(matching="/v1/subscriptions", reads=1)
    world.account.update_customer(signup.customer, {"user_id": "u_2"})
    world.play()
    world.scheduler.now += 1
    world.account.lag(matching="/v1/entitlements", reads=1)
    world.account.set_entitlements(signup.customer, ["sso"])
    world.play()
    assert [world.user("u_2").has(name) for name in ("pro", "sso")] == [True, True]


def test_broken_text_beside_the_user_in_a_customers_metadata_does_no_harm(world):
    customer = world.account.create_customer({"user_id": "u_1"})
    world.account.create_subscription(customer)
    world.account.customers[customer]["metadata"]["note"] = "half \ud83d"
    world.play()
    assert world.user("u_1").active


def test_a_lagging_read_does_not_undo_a_cancellation_or_a_payment(world):
    signup = world.account.subscribe(reference="u_1")
    invoice = unpaid_renewal(world.account, signup)
    late = world.stripe.take_events()
    lags = {each: world.account.lag(matching="later", reads=4) for each in ("/v1/subs", invoice)}
    world.account.retry_invoice(invoice, paid=True)
    world.account.cancel_subscription(signup.subscription)
    world.play()
    for matching, lag in lags.items():
        lag.matching = matching
    world.play(late)
    assert all(lag.reads < 4 for lag in lags.values())
    assert world.store.get(Subscription, None, signup.subscription).status == "canceled"
    assert world.store.get(Invoice, None, invoice).status == "paid"
    assert world.announced("user.access.") + world.announced("invoice.payment_failed") == []


@pytest.mark.parametrize("how", ["null_product", "null_status", "lone_surrogate"])
def test_one_odd_subscription_spoils_neither_its_own_access_nor_the_others(hook, logs, how):
    customer = hook.account.create_customer({"user_id": "u_1"})
    odd = hook.account.create_subscription(customer)
    hook.play()
    hook.account.garble(odd, how)
    hook.account.create_subscription(customer, prices=("team",))
    hook.play()
    assert [hook.billing.user("u_1").has(plan) for plan in ("pro", "team")] == [True, True]
    assert [line["skipped"] for line in logs if "skipped" in line] == [[odd]]

    hook.clock.skip(seconds=-5)
    event = hook.account.emit("customer.subscription.updated", hook.account.subscriptions[odd])
    hook.play([event])
    row = hook.event_row(event)
    assert (row.outcome, row.errors[-1].cause) == ("dead", "stripe_undecodable")
    assert odd in row.errors[-1].detail


def test_an_order_with_an_odd_line_is_kept_for_a_person_and_not_stored_wrong(world):
    session = world.account.checkout(items=[(f"book{n}", 1, 100) for n in range(12)])
    world.account.sessions[session]["line_items"]["data"][11]["amount_total"] = None
    world.play()
    assert (world.store.get(Order, None, session), len(world.dlq.bodies)) == (None, 1)


@pytest.mark.parametrize(("hang_ups", "succeeds"), [(1, True), (2, False)])
def test_a_read_on_a_connection_that_went_stale_is_sent_again_once(hang_ups, succeeds):
    def answer(listener):
        for number in range(2):
            with listener.accept()[0] as connection:
                connection.recv(65536)
                if number >= hang_ups:
                    connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = threading.Thread(target=answer, args=(listener,), daemon=True)
        server.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        api = StripeApi(lambda: "sk_test_1", url, reads_per_second=100, clock=Clock())
        if succeeds:
            assert api.get(dict, "/v1/customers") == {}
        else:
            with pytest.raises(StripeUnavailable):
                api.get(dict, "/v1/customers")
        server.join()


@pytest.mark.parametrize(("paid", "status"), [(True, "active"), (False, "past_due")])
def test_reads_that_still_show_a_trial_after_its_end_are_waited_out(world, paid, status):
    signup = world.account.subscribe(reference="u_1", trial_days=14)
    world.play()
    world.account.lag("/v1/subscriptions", 5)
    world.account.end_trial(signup.subscription, paid=paid)
    world.play(e for e in world.stripe.take_events() if e.type == "customer.subscription.updated")
    assert [each.status for each in world.user("u_1").subscriptions] == [status]
