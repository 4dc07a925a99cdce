import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import stripe

from billhook import Seller
from billhook.testing import sample_subscription


def living(account):
    return [id for id, each in account.customers.items() if "deleted" not in each]


def test_requests_at_once_get_one_customer(seller, account, at_once):
    ids = at_once("/v1/customers", *[lambda: seller.customer_id("u_1")] * 4)
    assert living(account) == list(set(ids))
    assert account.customers[ids[0]]["metadata"] == {"user_id": "u_1"}


def test_a_request_that_meets_one_in_flight_waits_for_it(seller, sim, wire, account):
    stalls = []
    first_is_stalled = lambda: stalls.append(sim.faults.stall_next("/v1/customers"))  # noqa: E731
    wire.before["/v1/customers"] = [lambda: stalls[0].release(), lambda: None, first_is_stalled]
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(seller.customer_id, "u_1")
        while not (stalls and stalls[0].reached.wait(30)):
            assert not first.done()
        for _ in range(100):  # So that the list of the newest does not show it.
            account.create_customer()
        assert seller.customer_id("u_1") == first.result()
    assert not wire.before["/v1/customers"]
    assert len(living(account)) == 101


@pytest.mark.parametrize("user", ["u_1", "O'Neil \\ \"x\" OR name:'a'", "ünï 😀", "x" * 500, 42])
def test_the_customer_is_found_long_after_its_idempotency_key_has_gone(
    seller, account, pass_days, user
):
    first = seller.customer_id(user)
    pass_days(3)
    account.create_customer()
    assert seller.customer_id(f" {user} ") == first


def test_users_who_differ_only_in_case_do_not_share_a_customer(seller, pass_days):
    first = seller.customer_id("Ann")
    pass_days(2)
    assert seller.customer_id("ann") != first


def test_a_customer_that_the_app_has_just_made_is_used(seller, account):
    made = account.create_customer({"user_id": "u_1"})
    assert seller.customer_id("u_1") == made


def test_a_deleted_customer_is_replaced_once_each_time(seller, account, at_once):
    seen = [seller.customer_id("u_1")]
    for _ in range(2):
        account.delete_customer(seen[-1])
        [new] = set(at_once("/v1/customers", *[lambda: seller.customer_id("u_1")] * 2))
        assert living(account) == [new]
        seen.append(new)


def test_a_replacement_is_found_when_the_first_key_lapses_before_search_shows_it(
    seller, account, clock
):
    account.delete_customer(seller.customer_id("u_1"))
    clock.now += 86_400 - 5
    second = seller.customer_id("u_1")
    clock.now += 10
    assert seller.customer_id("u_1") == second


def test_the_customer_that_billhook_knows_is_used_unless_it_names_somebody_else(
    seller, billing, account
):
    linked, payers = account.create_customer(), account.create_customer({"user_id": "boss"})
    billing.add(sample_subscription(user_id="u_1", customer_id=linked))
    billing.add(sample_subscription(user_id="u_2", customer_id=payers))
    assert seller.customer_id("u_1") == linked
    assert seller.customer_id("u_2") not in (linked, payers)


def test_other_details_on_a_second_request_go_to_the_same_customer(seller, account, at_once):
    calls = [lambda n=n: seller.customer_id("u_1", name=n, metadata={"a": "b"}) for n in "AB"]
    [id] = set(at_once("/v1/customers", *calls))
    assert account.customers[id]["name"] in "AB"
    assert account.customers[id]["metadata"] == {"user_id": "u_1", "a": "b"}


def test_it_works_where_stripe_has_no_search(seller, sim):
    sim.faults.fail_next(400, times=2, path="/v1/customers/search")
    assert seller.customer_id("u_1") == seller.customer_id("u_1")


def test_a_search_that_fails_makes_no_second_customer(seller, sim, account):
    sim.faults.fail_next(403, path="/v1/customers/search")
    with pytest.raises(stripe.PermissionError):
        seller.customer_id("u_1")
    assert living(account) == []


def test_a_failure_that_stripe_repeats_for_a_day_does_not_keep_a_user_out(seller, wire, account):
    simulated, failed = wire.sim, []

    def with_a_kept_failure(environ, start_response):
        key = environ.get("HTTP_IDEMPOTENCY_KEY")
        if environ["REQUEST_METHOD"] != "POST" or (failed and key != failed[0]):
            return simulated(environ, start_response)
        environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))
        body = json.dumps({"error": {"type": "api_error", "message": "Sorry."}}).encode()
        replayed = [("Idempotent-Replayed", "true")] if failed else []
        headers = [("Content-Length", str(len(body))), ("Stripe-Should-Retry", "false")]
        start_response("500 Error", headers + replayed)
        failed.append(key)
        return [body]

    wire.sim = with_a_kept_failure
    with pytest.raises(stripe.APIError, match="Sorry"):
        seller.customer_id("u_1")
    assert [seller.customer_id("u_1")] == living(account)


def test_the_portal_opens_for_the_users_customer_before_any_purchase(seller):
    visit = seller.portal("u_1", return_url="http://127.0.0.1:1/back")
    assert visit.customer == seller.customer_id("u_1")
    assert visit.return_url == "http://127.0.0.1:1/back"


@pytest.mark.parametrize(
    ("user", "error"), [(None, TypeError), (" ", ValueError), ("x" * 501, ValueError)]
)
def test_a_user_that_cannot_be_makes_no_customer(seller, account, user, error):
    with pytest.raises(error):
        seller.customer_id(user)
    assert living(account) == []


def test_a_key_in_place_of_a_client_is_refused(billing):
    with pytest.raises(TypeError, match="StripeClient"):
        Seller(billing, "sk_test_123")


def test_a_user_object_in_place_of_its_id_is_refused(seller, account):
    with pytest.raises(TypeError):
        seller.customer_id(object())
    assert living(account) == []
