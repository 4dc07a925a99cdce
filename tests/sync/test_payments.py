import pytest


def in_either_order(world, act):
    """Play the two events of what `act` makes, each twice and with its thin twin."""
    subjects = []
    for direction in (1, -1):
        subjects.append(act())
        first, second = [e for e in world.stripe.take_events() if e.object_id == subjects[-1]]
        for event in [first, second][::direction]:
            world.deliver([event], thin=True)
            world.play([event], twice=True)
    return subjects


def test_a_guests_order_has_all_its_lines(world):
    items = [(f"book{n}", 2, 100) for n in range(12)]
    session = world.account.checkout(items=items, metadata={"cart": "7"})
    world.play()
    order = world.app.order(session)
    assert (order.status, order.amount_total, order.metadata) == ("paid", 2400, {"cart": "7"})
    assert (order.customer_id, order.user_id, order.payment_intent_id[:3]) == (None, None, "pi_")
    assert [(line.lookup_key, line.quantity) for line in order.line_items] == [
        (name, 2) for name, _, _ in items
    ]
    assert [change.order for change in world.changes("order.paid")] == [order]


def test_a_free_order_is_paid(world):
    world.account.checkout(items=[("sample", 1, 0)], payment_status="no_payment_required")
    world.play()
    assert world.announced() == ["order.paid"]


@pytest.mark.parametrize(
    "session",
    [{"mode": "setup", "payment_status": "no_payment_required"}, {"status": "open"}],
)
def test_a_setup_or_an_unfinished_session_is_no_order(world, session):
    id = world.account.checkout(**session)
    claim = world.account.emit("checkout.session.completed", world.account.sessions[id])
    world.play([claim])
    assert (world.app.order(id), world.announced()) == (None, [])
    assert world.event_row(claim).outcome == "unchanged"


def test_a_delayed_payment_is_announced_only_once_stripe_says_paid(world):
    session = world.account.checkout(payment_status="unpaid")
    claim = world.account.sessions[session] | {"payment_status": "paid"}
    world.account.emit("checkout.session.async_payment_succeeded", claim)
    world.play()
    assert (world.app.order(session).status, world.announced()) == ("pending", [])
    world.account.settle_checkout(session, paid=True)
    world.play()
    assert (world.app.order(session).status, world.announced()) == ("paid", ["order.paid"])


@pytest.mark.parametrize("status", ["paid", "failed"])
def test_one_change_per_session_in_either_order(world, status):
    def buy():
        session = world.account.checkout(payment_status="unpaid", reference="u_1")
        return world.account.settle_checkout(session, paid=status == "paid")

    sessions = in_either_order(world, buy)
    assert [(c.type, c.order.id, c.user_id) for c in world.changes()] == [
        (f"order.{status}", session, "u_1") for session in sessions
    ]


def test_a_backlog_reads_an_order_and_an_invoice_once(world):
    signup = world.account.subscribe(metadata={"user_id": "u_1"})
    session = world.account.checkout()
    events = [e for e in world.stripe.take_events() if e.object_id in (signup.invoice, session)]
    world.deliver(events)
    world.deliver(events, thin=True)
    world.skip(5)
    world.settle()
    assert len(world.stripe.reads) == 2


def test_a_paid_invoice_is_announced_once_with_what_a_credit_needs(world):
    signup = world.account.subscribe(
        reference="u_1", prices=[f"p{n}" for n in range(11)], quantity=3
    )
    paid = next(event for event in world.stripe.take_events() if event.type == "invoice.paid")
    twin = world.account.emit("invoice.paid", world.account.invoices[signup.invoice])
    world.play([paid])
    world.play([paid, twin])
    [change] = world.changes()
    invoice = change.invoice
    assert (change.type, change.user_id) == ("invoice.paid", "u_1")
    assert (invoice.subscription_id, invoice.amount_paid) == (signup.subscription, 66_000)
    assert [(line.price_id, line.quantity) for line in invoice.lines] == [
        (f"price_p{n}", 3) for n in range(11)
    ]
    assert invoice.lines[0].period_start < invoice.lines[0].period_end
    assert world.app.invoice(signup.invoice).billing_reason == "subscription_create"


def test_each_failed_attempt_is_announced_once_with_what_dunning_needs(world):
    signup = world.account.subscribe(reference="u_1")
    world.play()
    invoice = world.account.renew(signup.subscription, paid=False)
    world.play(twice=True)
    world.play(world.stripe.events[-1:], thin=True)
    world.account.retry_invoice(invoice, paid=False)
    world.play()
    failures = world.changes("invoice.payment_failed")
    assert [(c.invoice.attempt_count, c.user_id) for c in failures] == [(1, "u_1"), (2, "u_1")]
    assert failures[0].change_id != failures[1].change_id
    assert all(c.invoice.hosted_invoice_url and c.invoice.next_payment_attempt for c in failures)


def test_an_invoice_has_no_next_attempt_once_its_subscription_is_canceled(world):
    signup = world.account.subscribe(reference="u_1")
    invoice = world.account.renew(signup.subscription, paid=False)
    world.play()
    assert world.app.invoice(invoice).next_payment_attempt

    world.skip(60)
    world.account.cancel_subscription(signup.subscription)
    world.play()
    assert world.app.invoice(invoice).next_payment_attempt is None
    assert [each.next_payment_attempt for each in world.app.invoices("u_1")] == [None, None]


def test_no_dunning_for_an_invoice_since_paid_in_either_order(world):
    signup = world.account.subscribe()

    def fail_then_pay():
        invoice = world.account.renew(signup.subscription, paid=False)
        world.account.retry_invoice(invoice, paid=True)
        return invoice

    invoices = in_either_order(world, fail_then_pay)
    assert [(change.type, change.invoice.id) for change in world.changes()] == [
        ("invoice.paid", invoice) for invoice in invoices
    ]


def test_no_dunning_for_a_voided_invoice(world):
    signup = world.account.subscribe()
    world.account.void_invoice(world.account.renew(signup.subscription, paid=False))
    world.play()
    assert world.announced("invoice.payment_failed") == []


def test_a_deleted_customers_invoice_is_still_announced(world):
    signup = world.account.subscribe()
    world.stripe.faults.missing.add(signup.customer)
    world.play([event for event in world.stripe.take_events() if event.type == "invoice.paid"])
    assert [(c.type, c.user_id) for c in world.changes()] == [("invoice.paid", None)]


def test_a_checkout_announces_the_order_that_an_import_stored_by_its_intent(simulate):
    world = simulate(payment_intents=True)
    session = world.account.checkout(intent_metadata={"user_id": "u_1"}, status="open")
    world.account.complete_checkout(session, stop_after="payment")
    world.ask("history")
    world.account.complete_checkout(session)
    world.play([e for e in world.stripe.take_events() if e.type.startswith("checkout.")])
    assert world.announced("order.") == ["order.paid"]
