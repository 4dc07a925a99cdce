"""Refunds, disputes, intents, unpaid invoices and ending trials."""

import itertools

import pytest

from billhook import Order
from rigs.simulation.scheduler import START

DAY = 86_400


def types(world, *prefixes):
    return [name for name in world.announced() if name.startswith(prefixes)]


@pytest.mark.parametrize("thin", [False, True])
def test_two_equal_partial_refunds_doubled_and_reversed_are_two(world, thin):
    session = world.account.checkout(reference="u_1")
    refunds = [world.account.refund(session, amount=500) for _ in range(2)]
    world.play(world.stripe.take_events()[::-1], twice=True, thin=thin)
    order = world.app.order(session)
    assert (order.status, order.amount_refunded) == ("paid", 1000)
    assert world.announced() == ["order.paid", "refund.succeeded", "refund.succeeded"]
    assert [(c.refund.id, c.order.id, c.user_id) for c in world.changes("refund.")] == [
        (id, session, "u_1") for id in refunds
    ]


def test_a_refund_that_fails_after_it_succeeded_is_taken_back(world):
    session = world.account.checkout()
    refund = world.account.refund(session)
    events = world.stripe.take_events()
    late = [event for event in events if event.type == "charge.refunded"]
    world.play([event for event in events if event not in late])
    world.account.update_refund(refund, "failed")
    world.play()
    world.play(late)
    assert world.announced() == ["order.paid", "refund.succeeded", "refund.failed"]
    assert world.app.order(session).amount_refunded == 0


@pytest.mark.parametrize(
    ("statuses", "announced"),
    [
        (("pending", "succeeded"), ["refund.succeeded"]),
        (("pending", "canceled"), []),
        (("pending", "failed"), ["refund.failed"]),
        (("succeeded", "canceled"), ["refund.succeeded", "refund.failed"]),
        (("succeeded", "requires_action", "succeeded"), ["refund.succeeded"]),
    ],
)
def test_each_outcome_of_a_refund_is_announced_once(world, statuses, announced):
    refund = world.account.refund(world.account.checkout(), status=statuses[0])
    for status in statuses[1:]:
        world.play()
        world.account.update_refund(refund, status)
    world.play()
    assert world.announced("refund.") == announced


def test_a_refunded_renewal_is_on_its_invoice_and_access_stays(world):
    signup = world.account.subscribe(reference="u_1")
    invoice = world.account.renew(signup.subscription)
    world.play()
    world.account.refund(invoice)
    world.play()
    [change] = world.changes("refund.")
    assert (change.invoice.id, change.order, change.user_id) == (invoice, None, "u_1")
    assert world.app.user("u_1").active
    world.account.emit("invoice.paid", world.account.invoices[invoice])
    world.play()
    assert world.app.invoice(invoice).amount_refunded == 2000


def test_a_dispute_lost_and_then_won_opens_once_and_closes_twice(world):
    account = world.stripe.connected("acct_1")
    session = account.checkout(reference="u_1")
    dispute = account.dispute(session)
    statuses = []
    for status in ("under_review", "lost", "won"):
        account.update_dispute(dispute, status)
        world.play(twice=True)
        statuses.append(world.app.order(session, account="acct_1").dispute_status)
    assert statuses == ["open", "lost", "won"]
    assert [(c.type, c.dispute.outcome, c.user_id) for c in world.changes("dispute.")] == [
        ("dispute.opened", "open", "u_1"),
        ("dispute.closed", "lost", "u_1"),
        ("dispute.closed", "won", "u_1"),
    ]


def test_an_older_sale_is_adopted_in_silence_and_only_its_new_refund_is_news(world):
    with world.account.dated(int(START.timestamp()) - 60 * DAY):
        sales = world.account.checkout(), world.account.subscribe().invoice
        for sale in sales:
            world.account.refund(sale, amount=100)
    world.stripe.take_events()
    refunds = [world.account.refund(sale, amount=200) for sale in sales]
    world.play()
    assert world.announced() == ["refund.succeeded"] * 2
    assert {change.refund.id for change in world.changes()} == set(refunds)
    assert world.store.get(Order, None, sales[0]).amount_refunded == 300


@pytest.mark.parametrize("thin", [False, True])
def test_an_older_refund_that_gets_a_note_is_not_announced_again(world, thin):
    with world.account.dated(int(START.timestamp()) - 3 * DAY):
        id = world.account.refund(world.account.checkout())
    world.stripe.take_events()
    world.account.emit("refund.updated", world.account.refunds[id], {"metadata": {}})
    world.play(thin=thin)
    assert world.announced() == []
    world.account.update_refund(id, "failed")
    world.play(thin=thin)
    assert world.announced() == ["refund.failed"]


def test_a_note_on_an_older_dispute_or_failed_refund_announces_no_outcome(world):
    account = world.account
    with account.dated(int(START.timestamp()) - 3 * DAY):
        dispute = account.dispute(account.checkout(), status="lost")
        refund = account.refund(account.checkout(), status="failed")
    world.stripe.take_events()
    account.emit("charge.dispute.updated", account.disputes[dispute], {"metadata": {}})
    account.emit("refund.updated", account.refunds[refund], {"metadata": {}})
    world.play()
    assert world.announced() == []


def test_an_older_refund_that_succeeds_only_now_is_announced(world):
    with world.account.dated(int(START.timestamp()) - 3 * DAY):
        id = world.account.refund(world.account.checkout(), status="pending")
    world.stripe.take_events()
    world.account.update_refund(id, "succeeded")
    world.play()
    assert world.announced() == ["refund.succeeded"]


@pytest.mark.parametrize("direction", [1, -1])
def test_an_order_and_its_invoice_name_each_other_and_its_refund_is_told_once(world, direction):
    session = world.account.checkout(reference="u_1", invoice_creation=True)
    world.account.refund(session)
    world.play(world.stripe.take_events()[::direction])
    [paid], [invoiced] = world.changes("order."), world.changes("invoice.")
    assert (paid.order.invoice_id, invoiced.invoice.order_id) == (invoiced.invoice.id, session)
    assert invoiced.user_id == "u_1"
    assert [change.subject for change in world.changes("refund.")] == [f"order:{session}"]


def test_an_order_learns_of_an_invoice_that_is_made_later(world):
    session = world.account.checkout(invoice_creation=True, payment_status="unpaid")
    world.account.settle_checkout(session, paid=True)
    stored, events = world.account.sessions[session], world.stripe.take_events()
    invoice, stored["invoice"] = stored["invoice"], None
    world.play([event for event in events if event.type.startswith("checkout.")])
    stored["invoice"] = invoice
    world.play([event for event in events if event.type.startswith("invoice.")])
    assert world.store.get(Order, None, session).invoice_id == invoice


def test_an_intent_is_an_order_only_without_a_checkout_or_an_invoice(simulate):
    world = simulate(payment_intents=True)
    world.account.world.every_event = True
    named = {"user_id": "u_1"}
    bare = world.account.create_payment_intent(900, metadata=named)
    world.account.create_payment_intent(900)
    world.account.create_payment_intent(900, metadata=named, outcome="declined")
    session = world.account.checkout(intent_metadata=named, metadata=named)
    renewal = world.account.renew(world.account.subscribe(metadata=named).subscription)
    world.account.payment_intents[world.account.intent_of(renewal)]["metadata"] = named
    events = world.stripe.take_events()
    world.play([event for event in events if event.type.startswith("payment_intent.")])
    world.play(events, thin=True)
    assert [(c.type, c.order.id, c.user_id) for c in world.changes("order.")] == [
        ("order.paid", bare, "u_1"),
        ("order.paid", session, "u_1"),
    ]
    world.account.refund(bare)
    world.play()
    assert world.app.order(bare).amount_refunded == 900


def test_an_intent_whose_session_is_not_listed_yet_is_still_one_order(simulate):
    world = simulate(payment_intents=True, lifetime_prices=("ltd",))
    world.account.world.every_event = True
    named = {"user_id": "u_1"}
    session = world.account.checkout(
        items=[("ltd", 1, 900)], intent_metadata=named, metadata=named, status="open"
    )
    world.account.complete_checkout(session, stop_after="payment")
    [intent] = world.account.payment_intents
    world.play()
    world.account.complete_checkout(session)
    world.play()
    assert [change.order.id for change in world.changes("order.")] == [intent]
    assert world.app.sync_checkout(session).order.id == intent
    assert world.app.user("u_1").has("ltd")


@pytest.mark.parametrize(("outcome", "status"), [("paid", "paid"), ("declined", "failed")])
def test_a_bare_intents_bank_debit_is_pending_until_it_settles(simulate, outcome, status):
    world = simulate(payment_intents=True)
    intent = world.account.create_payment_intent(metadata={"user_id": "u_1"}, outcome="processing")
    world.play()
    assert (world.store.get(Order, None, intent).status, world.announced()) == ("pending", [])
    world.account.settle_intent(intent, outcome)
    world.play()
    assert world.announced() == [f"order.{status}"]


@pytest.mark.parametrize(("end", "status"), [("capture", "paid"), ("cancel_intent", "failed")])
def test_a_manual_capture_is_paid_or_failed_when_its_intent_is(simulate, end, status):
    world = simulate(payment_intents=True)
    world.account.world.every_event = True
    session = world.account.checkout(manual_capture=True)
    world.play()
    assert (world.app.order(session).status, world.announced()) == ("pending", [])
    getattr(world.account, end)(session)
    world.play()
    assert world.announced() == [f"order.{status}"]


def test_a_renewal_that_needs_3d_secure_is_announced_once(world):
    signup = world.account.subscribe(reference="u_1")
    world.play()
    invoice = world.account.renew(signup.subscription, outcome="action_required")
    events = world.stripe.take_events()
    world.deliver(events)
    world.skip(5)
    world.settle()
    world.play(events, thin=True)
    [change] = world.changes("invoice.")[1:]
    assert (change.type, change.invoice.id) == ("invoice.action_required", invoice)
    assert (change.invoice.attempt_count, change.subscription_status) == (0, "past_due")


def test_an_invoice_written_off_at_its_last_attempt_is_uncollectible_and_can_be_paid(world):
    signup = world.account.subscribe(reference="u_1")
    invoice = world.account.renew(signup.subscription, paid=False)
    world.play()
    world.account.retry_invoice(invoice, paid=False, last=True)
    world.account.mark_uncollectible(invoice)
    world.play()
    world.account.retry_invoice(invoice, paid=True)
    world.play()
    assert [c.type for c in world.changes("invoice.") if c.invoice.id == invoice] == [
        "invoice.payment_failed",
        "invoice.uncollectible",
        "invoice.paid",
    ]


def test_a_failed_first_bank_debit_voids_the_invoice_and_fails_the_success_page(world):
    signup = world.account.subscribe(reference="u_1", outcome="processing")
    assert world.app.sync_checkout(signup.session).state == "pending"
    world.account.settle_checkout(signup.session, paid=False)
    world.play()
    [change] = world.changes("invoice.")
    assert (change.type, change.subscription_status) == ("invoice.voided", "active")
    assert world.app.sync_checkout(signup.session).state == "failed"


def test_an_invoice_sent_by_email_is_stored_with_its_due_date_and_announces_nothing(world):
    id = world.account.create_invoice(world.account.create_customer({"user_id": "u_1"}))
    world.play()
    invoice = world.app.invoice(id)
    assert (invoice.status, invoice.user_id, world.announced()) == ("open", "u_1", [])
    assert invoice.due_at > invoice.created_at
    assert invoice.number == world.account.invoices[id]["number"]
    assert world.app.sync_invoice(id).hosted_invoice_url != invoice.hosted_invoice_url


def test_a_trials_end_is_announced_once_and_not_if_it_was_ended_or_extended(world):
    due, ended, extended = (world.account.subscribe(trial_days=3).subscription for _ in range(3))
    world.play([e for e in world.stripe.take_events() if e.type.endswith("subscription.created")])
    for subscription in (due, due, extended):
        world.account.trial_will_end(subscription)
    world.account.end_trial(ended, paid=True)
    later = world.account.subscriptions[extended]["trial_end"] + 30 * DAY
    world.account.update_subscription(extended, trial_end=later)
    world.play()
    assert [c.subscription.id for c in world.changes("subscription.trial_ending")] == [due]
    world.account.trial_will_end(extended)
    world.play()
    assert (
        world.changes("subscription.trial_ending")[-1].subscription.trial_end.timestamp() == later
    )


def test_the_row_and_the_change_say_why_it_was_paused_and_canceled(world):
    signup = world.account.subscribe()
    world.play()
    until = int(world.clock.now().timestamp()) + DAY
    world.account.pause_collection(signup.subscription, "void", resumes_at=until)
    world.play()
    world.account.cancel_subscription(signup.subscription, reason="payment_failed")
    world.play()
    _, paused, canceled = world.changes("subscription.changed")
    assert (paused.after.pause_behavior, paused.after.resumes_at.timestamp()) == ("void", until)
    assert "cancellation_reason" in canceled.changed
    assert world.app.subscription(signup.subscription).cancellation_reason == "payment_failed"


def test_a_handled_type_in_forward_events_is_still_forwarded_once(simulate):
    world = simulate(forward_events=("charge.refunded",))
    world.account.refund(world.account.checkout())
    world.stripe.faults.fail_next(500, path="/v1/charges")
    world.play(twice=True)
    assert sorted(world.announced()) == ["order.paid", "refund.succeeded", "stripe.charge.refunded"]


def test_a_type_that_this_release_does_not_know_is_kept_unmarked(world):
    event = world.account.emit("payout.paid", {"id": "po_1"})
    body = world.message(event.snapshot()).encode()
    world.queue.send(body)
    world.play()
    row = world.store.log.event(None, event.id)
    assert (row.processed_at, row.errors[-1].cause) == (None, "unknown_event_type")
    assert world.dlq.bodies == [body]


def test_a_sale_and_its_refunds_give_the_same_changes_in_any_order(simulate):
    for order in itertools.permutations(range(3)):
        world = simulate()
        session = world.account.checkout()
        world.account.refund(session, amount=100)
        world.account.dispute(session, status="lost")
        first_of_each = {e.type.rpartition(".")[0]: e for e in world.stripe.take_events()[::-1]}
        events = [first_of_each[kind] for kind in ("checkout.session", "refund", "charge.dispute")]
        for place in order:
            world.play([events[place]])
        assert sorted(world.announced()) == [
            "dispute.closed",
            "dispute.opened",
            "order.paid",
            "refund.succeeded",
        ]


def test_more_refunds_than_a_transaction_holds_are_all_announced(world):
    session = world.account.checkout()
    refunds = {world.account.refund(session, amount=1) for _ in range(25)}
    world.play([event for event in world.stripe.take_events() if event.type == "refund.created"])
    assert {change.refund.id for change in world.changes("refund.")} == refunds


def test_a_thin_trial_notice_from_before_an_extension_is_not_announced(world):
    subscription = world.account.subscribe(trial_days=14).subscription
    world.play()
    world.account.trial_will_end(subscription)
    [notice] = world.stripe.take_events()
    later = world.account.subscriptions[subscription]["trial_end"] + 30 * DAY
    world.account.update_subscription(subscription, trial_end=later)
    world.play()
    world.queue.send(world.message(notice.thin()).encode())
    world.play()
    assert world.announced("subscription.trial_ending") == []


def test_a_slow_read_of_a_debit_cannot_leave_it_pending_after_it_has_failed(simulate):
    world = simulate(payment_intents=True)
    intent = world.account.create_payment_intent(metadata={"user_id": "u_1"}, outcome="processing")
    processing = world.stripe.take_events()
    stale = world.account.lag(matching="later", reads=1)
    world.account.settle_intent(intent, "declined")
    world.deliver()
    world.scheduler.run(world.workers, until=lambda: world.scheduler.elapsed > 10)
    stale.matching = "/v1/payment_intents/"
    world.play(processing)
    assert (stale.reads, world.announced()) == (0, ["order.failed"])


def test_an_import_leaves_the_outcome_of_an_older_dispute_to_its_event(world):
    with world.account.dated(int(START.timestamp()) - 60 * DAY):
        dispute = world.account.dispute(world.account.checkout())
    world.stripe.take_events()
    world.account.update_dispute(dispute, "lost")
    late = world.stripe.take_events()
    world.ask("history")
    world.play(late)
    assert world.announced() == ["dispute.closed"]
