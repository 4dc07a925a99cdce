"""Payments, and what can follow them: refunds, disputes and unpaid invoices."""

import pytest

from billhook.simulator import Impossible


def told(sim):
    return [event.type for event in sim.take_events()]


def test_checkout_takes_the_payment_before_it_makes_the_subscription(sim, account, sdk):
    account.world.every_event = True
    id = account.begin_signup(session_metadata={"user_id": "u_1"})
    account.complete_checkout(id, stop_after="payment")
    assert told(sim)[-1] == "payment_intent.succeeded"
    (intent,) = sdk.v1.payment_intents.list()
    of_intent = {"payment": {"type": "payment_intent", "payment_intent": intent.id}}
    assert sdk.v1.invoice_payments.list(of_intent).data == sdk.v1.subscriptions.list().data == []
    account.complete_checkout(id, stop_after="subscription")
    (subscription,) = sdk.v1.subscriptions.list()
    assert sdk.v1.checkout.sessions.list({"subscription": subscription.id}).data == []
    signup = account.signup_of(account.complete_checkout(id))
    (session,) = sdk.v1.checkout.sessions.list({"subscription": subscription.id})
    assert (session.metadata.user_id, session.payment_intent) == ("u_1", None)
    assert [each.invoice for each in sdk.v1.invoice_payments.list(of_intent)] == [signup.invoice]
    assert told(sim).count("invoice.paid") == len(account.charges) == 1


def test_a_charge_counts_pending_refunds_and_forgets_failed_ones(sim, account, sdk):
    invoice = account.renew(account.subscribe().subscription)
    sim.take_events()
    done, pending = account.refund(invoice, 500), account.refund(invoice, 700, status="pending")
    assert sdk.v1.refunds.retrieve(done, {"expand": ["charge"]}).charge.amount_refunded == 1200
    account.update_refund(done, "failed")
    assert told(sim) == ["refund.created", "charge.refunded"] * 2 + [
        "refund.updated",
        "refund.failed",
    ]
    of_sale = {"payment_intent": account.intent_of(invoice)}
    (charge,) = sdk.v1.charges.list(of_sale | {"expand": ["data.refunds"]})
    assert charge.amount_refunded == 700
    assert [each.id for each in sdk.v1.refunds.list(of_sale)] == [pending, done]
    assert [each.status for each in charge.refunds] == ["pending", "failed"]


def test_an_inquiry_becomes_a_chargeback_that_is_lost_then_won(sim, account, sdk):
    sale = account.checkout()
    sim.take_events()
    id = account.dispute(sale, status="warning_needs_response")
    for status in ("needs_response", "lost", "won"):
        account.update_dispute(id, status)
    account.dispute(sale, 9000, status="lost")
    assert [type.removeprefix("charge.dispute.") for type in told(sim)] == [
        *("created", "updated", "funds_withdrawn", "closed", "closed", "funds_reinstated"),
        *("created", "funds_withdrawn", "closed"),
    ]
    found = sdk.v1.disputes.list({"payment_intent": account.intent_of(sale)})
    assert [(each.status, each.amount) for each in found] == [("lost", 9000), ("won", 2500)]


def test_manual_capture_is_told_only_by_the_intent(sim, account, sdk):
    kept, dropped = (account.checkout(manual_capture=True) for _ in range(2))
    assert told(sim)[:2] == [
        "payment_intent.amount_capturable_updated",
        "checkout.session.completed",
    ]
    with pytest.raises(Impossible, match="requires_capture"):
        account.refund(kept)
    account.capture(kept, 2000)
    account.cancel_intent(dropped)
    assert told(sim) == ["payment_intent.succeeded", "payment_intent.canceled"]
    found = sdk.v1.checkout.sessions.list({"expand": ["data.payment_intent"]})
    assert [(s.payment_status, s.payment_intent.amount_received) for s in found] == [
        ("unpaid", 0),
        ("paid", 2000),
    ]


def test_a_bare_intent_has_no_session(sim, account, sdk):
    id = account.settle_intent(account.create_payment_intent(outcome="declined"), "paid")
    assert told(sim) == ["payment_intent.payment_failed", "payment_intent.succeeded"]
    assert sdk.v1.checkout.sessions.list({"payment_intent": id}).data == []


def test_an_orders_invoice_comes_with_the_money_and_shares_its_payment(account, sdk):
    id = account.checkout(invoice_creation=True, payment_status="unpaid", prices=["deal"])
    assert sdk.v1.invoices.list().data == []
    session = sdk.v1.checkout.sessions.retrieve(account.settle_checkout(id, paid=True))
    invoice = sdk.v1.invoices.retrieve(session.invoice, {"expand": ["payments"]})
    assert (invoice.status, invoice.parent, invoice.customer) == ("paid", None, session.customer)
    assert [each.payment.payment_intent for each in invoice.payments] == [session.payment_intent]
    with pytest.raises(Impossible, match="not a recurring price"):
        account.subscribe(prices=["deal"])


def test_a_sent_invoice_is_written_off_and_then_paid_with_new_links_on_each_read(sim, account, sdk):
    id = account.create_invoice(account.create_customer(), draft=True)
    assert sdk.v1.invoices.retrieve(id).invoice_pdf is None
    account.retry_invoice(account.mark_uncollectible(account.finalize_invoice(id)), paid=True)
    verbs = ["finalized", "sent", "marked_uncollectible", "paid"]
    assert told(sim)[1:] == [f"invoice.{verb}" for verb in verbs]
    first = sdk.v1.invoices.retrieve(id)
    (second,) = sdk.v1.invoices.list({"due_date": {"gt": first.created}})
    assert first.status_transitions.marked_uncollectible_at
    assert first.hosted_invoice_url != second.hosted_invoice_url


def test_a_renewal_that_needs_action_has_no_attempt(sim, account, sdk):
    id = account.subscribe().subscription
    invoice = sdk.v1.invoices.retrieve(account.renew(id, outcome="action_required"))
    assert (invoice.status, invoice.attempt_count) == ("open", 0)
    assert told(sim)[-1] == "invoice.payment_action_required"


def test_a_first_payment_that_fails(account, sdk):
    declined, debit = account.subscribe(outcome="declined"), account.subscribe(outcome="processing")
    account.settle_checkout(debit.session, paid=False)
    found = sdk.v1.subscriptions.list({"expand": ["data.latest_invoice"]})
    assert [(each.status, each.latest_invoice.status) for each in found] == [
        ("active", "void"),
        ("incomplete", "open"),
    ]
    assert account.sessions[declined.session]["status"] == "open"


@pytest.mark.parametrize(
    ("behavior", "status"),
    [("void", "void"), ("keep_as_draft", "draft"), ("mark_uncollectible", "uncollectible")],
)
def test_paused_collection_leaves_the_subscription_active(account, behavior, status):
    id = account.pause_collection(account.subscribe().subscription, behavior)
    assert account.invoices[account.renew(id)]["status"] == status
    assert account.subscriptions[id]["status"] == "active"
