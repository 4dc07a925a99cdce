"""An app's own calls through the SDK, and the pages to which they send a buyer."""

import pytest
import requests
import stripe

NASTY = '<script>alert("x")</script> {title} é'
SUCCESS = "http://127.0.0.1:1/thanks?session={CHECKOUT_SESSION_ID}"


def new_price(sdk, amount=900, interval="month", **more):
    recurring = {"recurring": {"interval": interval}} if interval else {}
    params = {"currency": "usd", "unit_amount": amount, "product_data": {"name": NASTY}}
    return sdk.v1.prices.create(params | recurring | more).id


def new_session(sdk, price, mode="subscription", **more):
    lines = [{"price": price, "quantity": 3}]
    params = {"mode": mode, "line_items": lines, "success_url": SUCCESS}
    return sdk.v1.checkout.sessions.create(params | more)


def press(url, **form):
    return requests.post(url, form, allow_redirects=False, timeout=5)


def test_a_buyer_is_declined_then_pays_then_cancels_in_the_portal(sim, sdk):
    told = []
    sim.on_events = lambda: told.extend(event.type for event in sim.take_events())
    session = new_session(
        sdk,
        new_price(sdk),
        customer_email="a@example.com",
        cancel_url='http://127.0.0.1:1/"><b>',
        subscription_data={"metadata": {"user_id": "u_1"}},
    )
    page = requests.get(session.url, timeout=5).text
    assert "Simulated by billhook" in page
    assert "27.00 USD" in page
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert '"><b>' not in page
    assert "declined" in press(session.url, outcome="declined").text
    assert (told, sdk.v1.subscriptions.list().data) == ([], [])
    for _ in range(2):
        target = press(session.url, outcome="paid").headers["Location"]
        assert target == f"http://127.0.0.1:1/thanks?session={session.id}"
    assert told == ["customer.subscription.created", "invoice.paid", "checkout.session.completed"]
    (bought,) = sdk.v1.subscriptions.list({"expand": ["data.customer"]})
    assert (bought.metadata.user_id, bought.customer.email) == ("u_1", "a@example.com")

    portal = sdk.v1.billing_portal.sessions.create({"customer": bought.customer.id}).url
    for action, shown, status, planned in [
        ("cancel_at_period_end", "Ends on", "active", True),
        ("keep", "Renews on", "active", False),
        ("cancel", "no subscription", "canceled", False),
    ]:
        page = requests.post(portal, {bought.id: action}, timeout=5).text
        assert shown in page
        assert "<script>" not in page
        now = sdk.v1.subscriptions.retrieve(bought.id)
        assert (now.status, bool(now.cancel_at), now.cancel_at_period_end) == (
            status,
            planned,
            False,
        )


def test_an_expired_or_unknown_session_cannot_be_paid(sim, sdk):
    session = new_session(sdk, new_price(sdk))
    assert sdk.v1.checkout.sessions.expire(session.id).status == "expired"
    assert press(session.url, outcome="paid").status_code == 410
    sim.reset()
    assert press(session.url, outcome="paid").status_code == 404
    assert (sim.events, sdk.v1.prices.list().data) == ([], [])


def test_an_order_is_refunded_once_for_one_idempotency_key(account, sdk):
    inline = {"currency": "JPY", "unit_amount": 500, "product_data": {"name": "Credits"}}
    lines = [{"price_data": inline, "quantity": 2}]
    session = new_session(sdk, None, "payment", line_items=lines, customer_creation="always")
    assert "1,000 JPY" in requests.get(session.url, timeout=5).text
    assert sdk.v1.prices.list().data == []
    assert sdk.v1.prices.list({"active": False}).data == []
    paid = sdk.v1.checkout.sessions.retrieve(account.complete_checkout(session.id))
    assert paid.customer
    part, once = {"payment_intent": paid.payment_intent, "amount": 300}, {"idempotency_key": "k"}
    first, again = (sdk.v1.refunds.create(part, once) for _ in range(2))
    assert first.id == again.id
    with pytest.raises(stripe.IdempotencyError):
        sdk.v1.refunds.create(part | {"amount": 1}, once)
    rest = sdk.v1.refunds.create({"charge": first.charge, "expand": ["charge"]})
    assert (rest.amount, rest.currency, rest.charge.refunded) == (700, "jpy", True)
    with pytest.raises(stripe.InvalidRequestError, match="Cannot refund 300"):
        sdk.v1.refunds.create(part)


def test_a_lookup_key_moves_only_when_asked(sdk):
    old = new_price(sdk, lookup_key="pro")
    with pytest.raises(stripe.InvalidRequestError, match="already uses"):
        new_price(sdk, lookup_key="pro")
    product = sdk.v1.products.create({"name": "Pro"}).id
    new = new_price(sdk, lookup_key="pro", transfer_lookup_key=True, product=product)
    assert [each.id for each in sdk.v1.prices.list({"lookup_keys": ["pro"]})] == [new]
    assert sdk.v1.prices.retrieve(old).lookup_key is None


def test_seats_and_prices_change_and_classic_bills_a_new_interval_at_once(account, sdk):
    monthly, extra, yearly = new_price(sdk), new_price(sdk, 100), new_price(sdk, 9000, "year")
    account.billing_mode = "classic"
    id = account.subscribe(prices=[monthly], quantity=2).subscription
    subscriptions = sdk.v1.subscriptions
    item = subscriptions.retrieve(id)["items"].data[0].id

    def after(*items):
        changed = subscriptions.update(id, {"items": list(items)})
        return [(each.id == item, each.price.id, each.quantity) for each in changed["items"]]

    assert sdk.v1.subscription_items.update(item, {"quantity": 5}).quantity == 5
    assert after({"price": extra}) == [(True, monthly, 5), (False, extra, 1)]
    added = subscriptions.retrieve(id)["items"].data[1].id
    assert after({"id": added, "deleted": True}, {"id": item, "price": yearly}) == [
        (True, yearly, 1)
    ]
    invoice = sdk.v1.invoices.list().data[0]
    # The month that was paid for is credited whole, since no time has passed.
    assert (invoice.billing_reason, invoice.amount_paid) == ("subscription_update", 9000 - 2 * 900)
    assert subscriptions.update(id, {"cancel_at_period_end": True}).cancel_at_period_end
    assert subscriptions.cancel(id).status == "canceled"
    for call in (subscriptions.cancel, subscriptions.update):
        with pytest.raises(stripe.InvalidRequestError):
            call(id)


def test_a_subscription_without_a_card_is_free_or_a_trial(sdk):
    customer = sdk.v1.customers.create({"metadata": {"a": "1", "b": "2"}}).id
    changed = sdk.v1.customers.update(customer, {"metadata": {"a": "", "0": "3"}})
    assert (changed.metadata.to_dict(), changed.email) == ({"b": "2", "0": "3"}, None)

    def subscribe(amount, **more):
        items = [{"price": new_price(sdk, amount)}]
        params = {"customer": customer, "items": items, "expand": ["latest_invoice"]}
        return sdk.v1.subscriptions.create(params | more)

    free, trial = subscribe(0, metadata={"a": "1"}), subscribe(900, trial_period_days=7)
    assert (free.status, free.latest_invoice.status, trial.status) == ("active", "paid", "trialing")
    assert sdk.v1.subscriptions.update(free.id, {"metadata": ""}).metadata.to_dict() == {}
    assert sdk.v1.subscriptions.update(trial.id, {"trial_end": "now"}).status == "past_due"
    with pytest.raises(stripe.InvalidRequestError, match="no attached payment source"):
        subscribe(900)
    assert sdk.v1.customers.delete(customer).deleted
    with pytest.raises(stripe.InvalidRequestError, match="No such customer"):
        subscribe(0)


def test_a_session_that_stripe_would_refuse_or_that_is_not_simulated_says_so(account, sdk):
    monthly, once, yearly = new_price(sdk), new_price(sdk, interval=None), new_price(sdk, 1, "year")

    def lines(*prices, quantity=1):
        return {"line_items": [{"price": price, "quantity": quantity} for price in prices]}

    for params, param, message in [
        ({"subscription_data": {"trial_end": 1}}, "subscription_data[trial_end]", "Unix time"),
        ({"subscription_data": "x"}, "subscription_data", "named parameters"),
        ({"mode": "setup"}, "line_items", "in setup mode"),
        ({"mode": "payment"}, "line_items[0][price]", "needs subscription mode"),
        (lines(once), "line_items", "one recurring price"),
        (lines("pro"), "line_items[0][price]", "No such price"),
        (lines(monthly, monthly), "line_items", "only once"),
        (lines(monthly, yearly), "line_items", "not simulated"),
        (lines(monthly, new_price(sdk, currency="eur")), "line_items", "one currency"),
        (lines(monthly, quantity=-1), "line_items[0][quantity]", "integer"),
        (lines(monthly, quantity=None), "line_items[0][quantity]", "Missing"),
        ({"invoice_creation": {"enabled": True}}, "invoice_creation", "subscription mode"),
        ({"success_url": "javascript:alert(1)"}, "success_url", "valid URL"),
        ({"client_reference_id": "x" * 201}, "client_reference_id", "200 characters"),
        ({"metadata": {"a": "x" * 501}}, "metadata", "500"),
        ({"metadata": {"a": {"b": "c"}}}, "metadata[a]", "string"),
        (
            {"customer": account.create_customer(), "customer_email": "a"},
            "customer_email",
            "either",
        ),
        ({"expand": ["colour"]}, "expand", "cannot be expanded"),
    ]:
        with pytest.raises(stripe.InvalidRequestError, match=message) as refusal:
            new_session(sdk, monthly, **params)
        assert refusal.value.param == param
    assert account.sessions == {}
    with pytest.raises(stripe.InvalidRequestError, match="not simulated"):
        sdk.v1.payouts.create({"amount": 10, "currency": "usd"})
