from concurrent.futures import ThreadPoolExecutor

import pytest
import stripe
from werkzeug.test import Client

from billhook.simulator import SimulatedStripe


def statuses(sim, times, path="/v1/customers"):
    headers = {"Authorization": f"Bearer {sim.api_key}"}
    return [Client(sim).get(path, headers=headers).status_code for _ in range(times)]


@pytest.mark.parametrize(
    ("status", "error"), [(429, stripe.RateLimitError), (503, stripe.APIError)]
)
def test_planned_failures_hit_their_path_and_then_end(sim, sdk, status, error):
    sim.faults.fail_next(status, 2, path="/v1/cust")
    assert statuses(sim, 1, "/v1/invoices") == [200]
    with pytest.raises(error):
        sdk.v1.customers.list()
    assert statuses(sim, 2) == [status, 200]


def test_an_outage_lasts_until_it_is_reset(sim):
    sim.faults.outage = 500
    assert statuses(sim, 3) == [500] * 3
    sim.faults.outage = None
    assert statuses(sim, 1) == [200]


def test_random_failures_repeat_with_the_seed():
    first, second = SimulatedStripe(seed=3), SimulatedStripe(seed=3)
    first.faults.failure_rate = second.faults.failure_rate = 0.5
    seen = statuses(first, 40)
    assert seen == statuses(second, 40)
    assert set(seen) == {200, 429, 500}


def test_a_key_can_lack_one_permission(sim):
    sim.faults.forbidden.add("/v1/invoices")
    assert statuses(sim, 1, "/v1/invoices/in_1") + statuses(sim, 1) == [403, 200]


def test_a_missing_id_is_a_404_also_as_a_filter(sim, account):
    customer = account.create_customer()
    sim.faults.missing.add(customer)
    assert statuses(sim, 1, f"/v1/customers/{customer}") == [404]
    assert statuses(sim, 1, f"/v1/subscriptions?customer={customer}") == [404]


def test_the_rate_limit_follows_the_clock(sim, clock):
    sim.faults.rate_limit = 2
    assert statuses(sim, 3) == [200, 200, 429]
    clock.now += 1
    assert statuses(sim, 3) == [200, 200, 429]


def test_a_stalled_read_grows_stale_and_blocks_nobody(sim, account, sdk):
    id = account.subscribe().subscription
    stall = sim.faults.stall_next("/v1/subscriptions")
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(sdk.v1.subscriptions.retrieve, id)
        try:
            assert stall.reached.wait(10)
            account.cancel_subscription(id)
            assert sdk.v1.subscriptions.retrieve(id).status == "canceled"
            assert not slow.done()
        finally:
            stall.release()
        assert slow.result().status == "active"


def test_each_route_has_its_own_rate_limit(sim):
    sim.faults.endpoint_rate_limit = 1
    assert statuses(sim, 1, "/v1/invoices/in_1") + statuses(sim, 1, "/v1/invoices/in_2") == [
        404,
        429,
    ]
    assert statuses(sim, 1, "/v1/invoices") == [200]


def test_expanded_lists_meet_a_concurrency_limit(sim, account, sdk, clock):
    account.subscribe()
    account.subscribe()
    path = "/v1/invoices?expand[]=data.customer"
    sim.faults.expanded_page_limit = sim.faults.concurrency_limit = 1
    with pytest.raises(stripe.RateLimitError) as refusal:
        sdk.v1.invoices.list({"expand": ["data.customer"]})
    assert refusal.value.headers["Stripe-Rate-Limited-Reason"] == "endpoint-concurrency"
    assert statuses(sim, 2, f"{path}&limit=1") + statuses(sim, 1, "/v1/invoices") == [200, 429, 200]
    clock.now += 1
    assert statuses(sim, 1, f"{path}&limit=1") == [200]


def test_a_lagging_read_shows_the_earlier_state_but_events_do_not(account, sdk):
    customer = account.create_customer()
    id = account.begin_signup(customer)
    account.lag(id, reads=2)
    account.lag(customer)
    account.complete_checkout(id)
    assert sdk.v1.events.list().data[0].data.object.status == "complete"
    seen = [sdk.v1.checkout.sessions.retrieve(id).status for _ in range(3)]
    assert seen == ["open", "open", "complete"]
    assert [len(sdk.v1.subscriptions.list({"customer": customer})) for _ in range(2)] == [0, 1]


@pytest.mark.parametrize(
    ("how", "sign"),
    [
        ("null_status", b'"status":null'),
        ("null_product", b'"product":null'),
        ("lone_surrogate", rb"\ud83d"),
    ],
)
def test_one_object_is_garbled_until_it_is_mended(sim, account, how, sign):
    def page():
        key = {"Authorization": f"Bearer {sim.api_key}"}
        return sim.answer("GET", "/v1/subscriptions", "", key).body

    odd, _ = (account.subscribe().subscription for _ in range(2))
    mend = account.garble(odd, how)
    assert page().count(sign) == 1
    account.update_subscription(odd)
    assert sign in sim.signed(sim.events[-1])[0].replace(b" ", b"")
    mend()
    assert sign not in page()
