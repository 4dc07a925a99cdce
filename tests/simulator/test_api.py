import pytest
import stripe
from werkzeug.test import Client

from billhook.simulator import SimulatedStripe
from billhook.simulator.events import rfc3339

DAY = 86_400


def ids(page):
    return [each.id for each in page.auto_paging_iter()]


def test_lists_page_newest_first_by_time_then_insertion(account, sdk, clock):
    customer = account.create_customer()
    made = [account.create_subscription(customer) for _ in range(5)]
    older = account.create_subscription(customer, created=clock.now - 1)
    account.subscribe()
    page = sdk.v1.subscriptions.list({"customer": customer, "limit": 2})
    assert ids(page) == [*reversed(made), older]
    assert page.last_response.request_id.startswith("req_")
    assert ids(sdk.v1.subscriptions.list({"created": {"lt": clock.now}})) == [older]


def test_canceled_and_test_clock_subscriptions_are_hidden_unless_asked_for(account, sdk):
    customer = account.create_customer()
    live = account.create_subscription(customer)
    canceled = account.create_subscription(customer, status="canceled")
    on_clock = account.create_subscription(customer, test_clock="clock_1")
    listed = sdk.v1.subscriptions.list
    assert ids(listed()) == [live]
    assert ids(listed({"status": "all"})) == [canceled, live]
    assert ids(listed({"status": "canceled"})) == [canceled]
    assert ids(listed({"customer": customer})) == [on_clock, live]


def test_a_cursor_outlives_its_subscription(account, sdk):
    first, second = (account.subscribe().subscription for _ in range(2))
    account.cancel_subscription(second)
    assert ids(sdk.v1.subscriptions.list({"starting_after": second})) == [first]


def test_embedded_lists_hold_ten_and_the_rest_is_paged(sim, account, sdk):
    signup = account.subscribe(prices=[f"plan{n}" for n in range(12)])
    sessions = sdk.v1.checkout.sessions
    embedded = [
        sdk.v1.subscriptions.retrieve(signup.subscription)["items"],
        sdk.v1.invoices.retrieve(signup.invoice).lines,
        sessions.retrieve(signup.session, {"expand": ["line_items"]}).line_items,
    ]
    assert [(len(each.data), each.has_more) for each in embedded] == [(10, True)] * 3
    assert [len(set(ids(each))) for each in embedded] == [12] * 3
    assert "line_items" not in sessions.retrieve(signup.session)
    assert "line_items" not in sim.events[-1].snapshot()["data"]["object"]


def test_sessions_and_invoices_are_filtered_and_expanded(account, sdk):
    signup = account.subscribe()
    account.checkout(customer=signup.customer, status="open")
    account.checkout()
    wanted = {"customer": signup.customer, "status": "complete"}
    assert ids(sdk.v1.checkout.sessions.list(wanted)) == [signup.session]
    (invoice,) = sdk.v1.invoices.list({"expand": ["data.customer"]})
    assert invoice.customer.email == invoice.customer_email
    assert invoice.customer.email.endswith("@example.com")


def test_events_are_filtered_by_type_time_and_thirty_days(account, sdk, clock):
    now, made = clock.now, {}
    for age in (31 * DAY, 0, 20, 10):
        clock.now = now - age
        made[age] = [account.emit("invoice.paid", {"id": "in_1"}) for _ in range(2)][::-1]
        account.create_customer()
    clock.now = now
    for bounds, ages in [
        ({}, [0, 10, 20]),
        ({"gte": now - 10}, [0, 10]),
        ({"gt": now - 20, "lte": now - 10}, [10]),
        ({"lt": now - 10}, [20]),
    ]:
        expected = [event for age in ages for event in made[age]]
        page = sdk.v1.events.list({"types": ["invoice.paid"], "created": bounds, "limit": 1})
        assert ids(page) == [event.id for event in expected]
        times = {name: rfc3339(at) for name, at in bounds.items()}
        page = sdk.v2.core.events.list({"types": ["v1.invoice.paid"], "created": times, "limit": 1})
        assert ids(page) == [event.thin()["id"] for event in expected]


@pytest.mark.parametrize("option", ["stripe_account", "stripe_context"])
def test_a_connected_account_is_a_world_apart(sim, sdk, option):
    customer = sim.connected("acct_1").create_customer()
    assert sdk.v1.customers.retrieve(customer, options={option: "acct_1"}).id == customer
    assert [e.account for e in sdk.v1.events.list(options={option: "acct_1"})] == ["acct_1"]
    assert sdk.v1.events.list().data == []
    with pytest.raises(stripe.InvalidRequestError):
        sdk.v1.customers.retrieve(customer)
    with pytest.raises(stripe.PermissionError) as refusal:
        sdk.v1.customers.list(options={option: "acct_2"})
    assert refusal.value.error.code == "account_invalid"


def test_only_its_own_keys_are_accepted(sim, sdk):
    assert sdk.v1.customers.list(options={"api_key": sim.api_key.replace("sk", "rk", 1)}).is_empty
    with pytest.raises(stripe.AuthenticationError, match=r"sk_test_\*+wxyz$"):
        sdk.v1.customers.list(options={"api_key": "sk_test_not_this_wxyz"})
    assert sim.reads == ["/v1/customers"] * 2


def test_live_mode_shows_in_keys_ids_and_events():
    live = SimulatedStripe(livemode=True)
    assert live.api_key.startswith("sk_live_")
    assert live.platform.checkout().startswith("cs_live_")
    assert live.events[0].snapshot()["livemode"] is live.events[0].thin()["livemode"] is True


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("/v1/invoices/in_1", 404, "No such invoice"),
        ("/v1/subscriptions?customer=cus_1", 400, "No such customer"),
        ("/v1/subscriptions?starting_after=sub_1", 400, "No such object"),
        ("/v1/subscriptions?customer[id]=cus_1", 400, "Invalid string"),
        ("/v1/subscriptions?created=1&created[gt]=1", 400, "Invalid object"),
        ("/v1/subscriptions?expand=data.customer", 400, "Invalid array"),
        ("/v1/invoice_payments?payment[payment_intent]=pi_1", 400, "payment[type]"),
        ("/v1/subscriptions?limit=101", 400, "limit"),
        ("/v1/subscriptions?colour=red", 400, "unknown parameter: colour"),
        ("/v1/subscriptions?expand[]=customer", 400, "cannot be expanded"),
        ("/v1/subscriptions?expand[]=data.status", 400, "cannot be expanded"),
        ("/v1/subscription_items", 400, "Missing required param"),
        ("/v1/events?" + "&".join(f"types[]=t{n}" for n in range(21)), 400, "at most 20"),
        ("/v2/core/events?created[gte]=1800000000", 400, "Invalid time"),
        ("/v2/core/events?created[gte]=2027-01-01T00:00:00", 400, "Invalid time"),
        ("/v1/nothing", 404, "Unrecognized request URL"),
    ],
)
def test_a_bad_request_is_refused_in_stripes_format(sim, account, path, status, message):
    account.subscribe()
    response = Client(sim).get(path, headers={"Authorization": f"Bearer {sim.api_key}"})
    assert response.status_code == status
    assert response.json["error"]["type"] == "invalid_request_error"
    assert message in response.json["error"]["message"]


def test_a_customers_expanded_subscriptions_are_ten_at_most_and_none_canceled(account, sdk):
    signup = account.subscribe()
    others = [account.create_subscription(signup.customer) for _ in range(11)]
    account.cancel_subscription(others.pop())
    expand = ["data.customer.subscriptions", "data.parent.subscription_details.subscription"]
    (invoice,) = sdk.v1.invoices.list({"expand": expand})
    held = invoice.customer.subscriptions
    assert ([each.id for each in held.data], held.has_more) == (others[::-1], True)
    assert invoice.parent.subscription_details.subscription.id == signup.subscription
    assert "subscriptions" not in sdk.v1.customers.retrieve(signup.customer)
    product = "items.data.price.product"
    one = sdk.v1.subscriptions.retrieve(signup.subscription, {"expand": [product]})
    assert one["items"].data[0].price.product.name == "pro"
    with pytest.raises(stripe.InvalidRequestError, match="more than 4 levels"):
        sdk.v1.subscriptions.list({"expand": [f"data.{product}"]})


def test_subscriptions_and_invoices_are_filtered(account, sdk, clock):
    renewed, other = account.subscribe(), account.subscribe(prices=["team"])
    account.renew(renewed.subscription)
    for params, found in [
        ({"price": "price_team"}, other),
        ({"current_period_start": {"gt": clock.now}}, renewed),
        ({"current_period_end": clock.now + 31 * DAY}, other),
    ]:
        assert ids(sdk.v1.subscriptions.list(params)) == [found.subscription]
    assert ids(sdk.v1.subscriptions.list({"status": "ended"})) == []
    mismatched = {"customer": other.customer, "subscription": renewed.subscription}
    assert ids(sdk.v1.invoices.list(mismatched)) == []


def test_a_restricted_key_needs_a_permission_for_each_expansion_and_write(sim, account, sdk):
    key = sim.restricted_key("subscriptions", prefix="rkcs")
    options, expand = {"api_key": key}, {"expand": ["data.customer"]}
    assert key.startswith("rkcs_test_")
    assert sdk.v1.subscriptions.list(options=options).is_empty
    with pytest.raises(stripe.PermissionError, match="customers_read"):
        sdk.v1.subscriptions.list(expand, options)
    sim.keys[key].add("customers")
    assert sdk.v1.subscriptions.list(expand, options).is_empty
    with pytest.raises(stripe.PermissionError, match="customers_write"):
        sdk.v1.customers.create(options=options)


def test_a_disconnected_account_is_announced_and_then_refused(sim, sdk):
    event = sim.disconnect("acct_1")
    assert (event.snapshot()["account"], "related_object" in event.thin()) == ("acct_1", False)
    with pytest.raises(stripe.PermissionError, match="does not have access"):
        sdk.v1.customers.list(options={"stripe_account": "acct_1"})
    sim.reconnect("acct_1")
    assert sdk.v1.customers.list(options={"stripe_account": "acct_1"}).is_empty


def test_a_thin_event_can_name_its_own_account_and_when_fetched_its_twin(sim, account, sdk):
    account.context = sdk.v1.accounts.retrieve_current().id
    customer = account.create_customer()
    (event,) = sim.events
    notice = sdk.parse_event_notification(*sim.signed(event, thin=True), sim.signing_secret)
    assert str(notice.context) == sim.account_id
    assert notice.fetch_related_object().id == customer
    assert sdk.v1.events.retrieve(notice.fetch_event().snapshot_event).id == event.id
    with pytest.raises(stripe.InvalidRequestError, match="No such event"):
        sdk.v1.events.retrieve(notice.id)
