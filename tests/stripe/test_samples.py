"""Real payloads and API answers, recorded by other projects over many API versions."""

import json
from datetime import UTC, datetime

import pytest

from billhook.formats import routes
from billhook.simulator import delivery
from billhook.stripe import objects as stripe_objects
from billhook.stripe import translate

NOW = datetime(2026, 1, 1, tzinfo=UTC)


def read(samples, name):
    return json.loads((samples / name).read_bytes())


def recorded(samples, name):
    """The object in a recording, which may be an event or only an event's data."""
    body = read(samples, name)
    body = body.get("data", body) if body.get("object") == "event" else body
    return body["object"] if isinstance(body["object"], dict) else body


def send(hook, payload):
    return delivery.post(hook.url, *hook.stripe.signed(payload))


def test_every_recorded_event_is_accepted_and_the_handled_ones_are_queued(hook, samples):
    files = [json.loads(path.read_bytes()) for path in sorted(samples.glob("*/*.json"))]
    recorded = [each for each in files if each.get("object") == "event"]
    recorded += read(samples, "stripe+stripe-python/thin_events.json").values()
    assert {send(hook, event | {"livemode": False}) for event in recorded} == {200}
    handled = [
        e["id"]
        for e in recorded
        if e["type"].removeprefix("v1.") in routes.subscribed_types(hook.deployment)
    ]
    assert [json.loads(body)["event_id"] for body in hook.sent] == handled != []


def test_an_upcoming_invoice_has_no_id_and_is_queued_under_its_subscription(hook, samples):
    data = read(samples, "pay-rails+pay/invoice.upcoming.json")
    event = {"id": "evt_1", "object": "event", "type": "invoice.upcoming", "livemode": False}
    assert send(hook, event | {"data": data}) == 200
    [message] = map(json.loads, hook.sent)
    assert ("object_id" in message, message["parent_id"][:4]) == (False, "sub_")
    assert message["claim"]["renews_at"] >= data["object"]["period_end"]


def test_payloads_of_2020_and_of_today_store_the_same(hook, samples):
    old = read(samples, "stripe+sync-engine/subscription_updated.json")
    customer = hook.account.create_customer()
    subscription = hook.account.create_subscription(customer)
    old["data"]["object"] |= {"id": subscription, "customer": customer}
    send(hook, old)
    hook.drain()
    stored = hook.billing.subscription(subscription)
    hook.play()
    assert (stored.status, stored) == ("active", hook.billing.subscription(subscription))


@pytest.mark.parametrize(
    ("name", "status", "paused"),
    [
        ("active", "active", False),
        ("canceled", "canceled", False),
        ("pause_collection", "active", True),
    ],
)
def test_real_subscriptions_translate(samples, name, status, paused):
    body = read(samples, f"onetimesecret+onetimesecret/subscription_flexible_{name}.json")
    found = translate.subscription(
        stripe_objects.decode(body, stripe_objects.Subscription), "k", NOW
    )
    item = body["items"]["data"][0]
    assert (found.status, found.collection_paused) == (status, paused)
    assert found.items[0].price_id == item["price"]["id"]
    assert found.items[0].current_period_end.timestamp() == item["current_period_end"]


@pytest.mark.parametrize(
    "name",
    [
        "onetimesecret+onetimesecret/invoice_paid.json",
        "pay-rails+pay/invoice.json",
        "pay-rails+pay/invoice.payment_failed.json",
        "pay-rails+pay/invoice.payment_action_required.json",
        "stripe+sync-engine/invoice_finalized.json",
        "stripe+sync-engine/invoice_paid.json",
    ],
)
def test_real_invoices_translate(samples, name):
    body = recorded(samples, name)
    invoice = translate.invoice(stripe_objects.decode(body, stripe_objects.Invoice), NOW)
    assert (invoice.status, invoice.total) == (body["status"], body["total"])
    assert [line.amount for line in invoice.lines] == [x["amount"] for x in body["lines"]["data"]]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("checkout.session", stripe_objects.Session),
        ("item", stripe_objects.LineItem),
        ("deleted_customer", stripe_objects.Customer),
        ("invoice", stripe_objects.Invoice),
        ("subscription", stripe_objects.Subscription),
    ],
)
def test_stripes_own_fixtures_decode(samples, name, kind):
    body = read(samples, "stripe+openapi/billing_fixtures.json")[name]
    assert stripe_objects.decode(body, kind).id == body["id"]


@pytest.mark.parametrize(
    ("name", "kind", "translated"),
    [
        ("onetimesecret+onetimesecret/refund.json", stripe_objects.Refund, translate.refund),
        ("stripe+sync-engine/refund_created.json", stripe_objects.Refund, translate.refund),
        (
            "stripe+sync-engine/charge_dispute_created.json",
            stripe_objects.Dispute,
            translate.dispute,
        ),
    ],
)
def test_real_refunds_and_disputes_translate(samples, name, kind, translated):
    body = recorded(samples, name)
    found = translated(stripe_objects.decode(body, kind), "pi_1")
    assert (found.id, found.status, found.amount) == (body["id"], body["status"], body["amount"])


@pytest.mark.parametrize(
    "name", ["onetimesecret+onetimesecret/charge.json", "stripe+sync-engine/charge_refunded.json"]
)
def test_real_charges_name_their_intent(samples, name):
    body = recorded(samples, name)
    charge = stripe_objects.decode(body, stripe_objects.OfPayment)
    assert charge.payment_intent == body["payment_intent"]
