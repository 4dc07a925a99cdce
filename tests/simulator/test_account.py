"""What each change announces, and what the SDK reads afterwards."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import stripe

from billhook.simulator import SimulatedStripe


def announced(sim):
    return [(e.type, e.snapshot()["data"]["object"].get("status")) for e in sim.take_events()]


def test_a_signup_sends_four_events_frozen_as_they_were(sim, account, sdk):
    signup = account.subscribe(reference="u_1", metadata={"team": "a"}, quantity=3)
    account.cancel_subscription(signup.subscription)
    assert announced(sim) == [
        ("customer.subscription.created", "incomplete"),
        ("customer.subscription.updated", "active"),
        ("invoice.paid", "paid"),
        ("checkout.session.completed", "complete"),
        ("customer.subscription.deleted", "canceled"),
    ]
    assert sim.take_events() == []
    session = sdk.v1.checkout.sessions.retrieve(signup.session, {"expand": ["subscription"]})
    assert (session.client_reference_id, session.amount_total) == ("u_1", 6000)
    assert session.subscription.metadata.to_dict() == {"team": "a"}
    assert session.subscription.ended_at
    invoice = sdk.v1.invoices.retrieve(signup.invoice)
    assert invoice.parent.subscription_details.subscription == signup.subscription
    assert invoice.lines.data[0].pricing.price_details.product == "prod_pro"


def test_a_seed_fixes_ids_of_realistic_length():
    first, second = (SimulatedStripe(seed=7).platform.subscribe() for _ in range(2))
    assert first == second != SimulatedStripe(seed=8).platform.subscribe()
    assert [len(id) for id in first] == [18, 28, 66, 27]


def test_a_failed_renewal_is_retried_until_paid(sim, account, sdk):
    id = account.subscribe().subscription
    period_end = sdk.v1.subscriptions.retrieve(id)["items"].data[0].current_period_end
    sim.take_events()
    invoice = account.renew(id, paid=False)
    previous = sim.events[-2].snapshot()["data"]["previous_attributes"]
    assert previous.keys() == {"items", "latest_invoice", "status"}
    failed = sdk.v1.invoices.retrieve(invoice)
    assert (failed.attempt_count, failed.lines.data[0].period.start) == (1, period_end)
    assert failed.next_payment_attempt > failed.created
    account.retry_invoice(invoice, paid=False)
    account.retry_invoice(invoice, paid=True)
    assert announced(sim) == [
        ("customer.subscription.updated", "past_due"),
        ("invoice.payment_failed", "open"),
        ("invoice.payment_failed", "open"),
        ("customer.subscription.updated", "active"),
        ("invoice.paid", "paid"),
    ]
    paid = sdk.v1.invoices.retrieve(invoice)
    assert (paid.attempt_count, paid.amount_paid, paid.next_payment_attempt) == (3, 2000, None)


def test_a_void_invoice_has_no_next_attempt(account, sdk):
    id = account.void_invoice(account.renew(account.subscribe().subscription, paid=False))
    invoice = sdk.v1.invoices.retrieve(id)
    assert (invoice.status, invoice.next_payment_attempt) == ("void", None)


def test_entering_and_leaving_paused_is_announced(sim, account):
    id = account.subscribe().subscription
    sim.take_events()
    account.update_subscription(id, status="paused")
    account.update_subscription(id, status="active")
    verbs = [event.type.rpartition(".")[2] for event in sim.take_events()]
    assert verbs == ["updated", "paused", "updated", "resumed"]


def test_an_item_survives_changes_around_it(sim, account, sdk):
    id = account.subscribe(quantity=2).subscription
    original = sdk.v1.subscriptions.retrieve(id)["items"].data[0].id
    account.update_subscription(id, prices=("pro", "extra", "metered_api"))
    items = sdk.v1.subscriptions.retrieve(id)["items"].data
    assert [getattr(item, "quantity", None) for item in items] == [2, 2, None]
    account.update_subscription(id, quantity=5)
    items = sdk.v1.subscriptions.retrieve(id)["items"].data
    assert [getattr(item, "quantity", None) for item in items] == [5, 5, None]
    assert items[0].id == original
    previous = sim.events[-1].snapshot()["data"]["previous_attributes"]
    assert previous["items"]["data"][0]["quantity"] == 2


def test_updates_replace_metadata_and_record_an_end(account, sdk, clock):
    customer = account.create_customer({"old": "1"})
    id = account.create_subscription(customer, status="incomplete", metadata={"old": "1"})
    account.update_customer(customer, {"new": "2"})
    account.update_subscription(id, status="incomplete_expired", metadata=None)
    found = sdk.v1.subscriptions.retrieve(id, {"expand": ["customer"]})
    assert (found.metadata.to_dict(), found.customer.metadata.to_dict()) == ({}, {"new": "2"})
    assert found.ended_at == clock.now


def test_a_misspelt_field_is_refused(account):
    with pytest.raises(TypeError, match="staus"):
        account.update_subscription(account.subscribe().subscription, staus="active")


@pytest.mark.parametrize(("listing", "statuses"), [("canceled", ["canceled"] * 2), ("empty", [])])
def test_deleting_a_customer_cancels_and_leaves_a_stub(sim, account, sdk, listing, statuses):
    customer = account.subscribe().customer
    account.create_subscription(customer, status="canceled")
    sim.take_events()
    account.delete_customer(customer, listing)
    assert [type for type, _ in announced(sim)] == [
        "customer.subscription.deleted",
        "customer.deleted",
    ]
    assert sdk.v1.customers.retrieve(customer).deleted
    assert sdk.v1.customers.list().data == []
    found = sdk.v1.subscriptions.list({"customer": customer, "status": "all"})
    assert [subscription.status for subscription in found] == statuses


def test_a_deleted_customers_list_can_fail(account, sdk):
    signup = account.subscribe()
    account.delete_customer(signup.customer, "error")
    with pytest.raises(stripe.InvalidRequestError, match="No such customer"):
        sdk.v1.subscriptions.list({"customer": signup.customer})
    assert sdk.v1.subscriptions.retrieve(signup.subscription).status == "canceled"


@pytest.mark.parametrize(
    ("options", "payment_status", "intent", "events"),
    [
        ({}, "paid", "succeeded", ["completed"]),
        ({"payment_status": "unpaid"}, "unpaid", "processing", ["completed"]),
        ({"items": [("gift", 1, 0)]}, "no_payment_required", None, ["completed"]),
        ({"mode": "setup", "status": "open"}, "no_payment_required", None, []),
        ({"status": "open"}, "unpaid", None, []),
        ({"status": "expired"}, "unpaid", None, ["expired"]),
    ],
)
def test_each_kind_of_checkout(sim, account, sdk, options, payment_status, intent, events):
    id = account.checkout(**options)
    session = sdk.v1.checkout.sessions.retrieve(id, {"expand": ["payment_intent", "customer"]})
    assert (session.payment_status, session.customer) == (payment_status, None)
    assert getattr(session.payment_intent, "status", None) == intent
    assert [event.type.removeprefix("checkout.session.") for event in sim.events] == events


@pytest.mark.parametrize(
    ("paid", "verb", "payment_status", "intent"),
    [
        (True, "succeeded", "paid", "succeeded"),
        (False, "failed", "unpaid", "requires_payment_method"),
    ],
)
def test_a_delayed_payment_settles(sim, account, sdk, paid, verb, payment_status, intent):
    id = account.settle_checkout(account.checkout(payment_status="unpaid"), paid=paid)
    assert sim.events[-1].type == f"checkout.session.async_payment_{verb}"
    assert sdk.v1.checkout.sessions.retrieve(id).payment_status == payment_status
    assert [each.status for each in sdk.v1.payment_intents.list()] == [intent]


def test_an_object_without_an_id_has_no_related_object(account):
    event = account.emit("invoice.upcoming", {"object": "invoice"})
    assert event.object_id is None
    assert "related_object" not in event.thin()


def test_no_reader_sees_half_a_signup(sim, account):
    def sign_up_and_take(_):
        account.subscribe()
        return len(sim.take_events())

    with ThreadPoolExecutor(8) as pool:
        taken = list(pool.map(sign_up_and_take, range(400)))
    assert sum(taken) == 1600
    assert {count % 4 for count in taken} == {0}
