import inspect
import json

import pytest
import requests

from billhook.formats.api_calls import API_CALLS
from billhook.formats.settings import ApiSettings
from billhook.functions.api.api import Api
from billhook.functions.api.operations import CLASSES

SUCCESS = {"success_url": "https://example.com/thanks"}
LEFT_OUT = ["billing.spending"]  # It wraps a block of Python.


def test_every_public_call_is_served_or_listed_as_left_out():
    public = [
        f"{service}.{name}"
        for service, kind in CLASSES.items()
        for name, _ in inspect.getmembers(kind, inspect.isfunction)
        if not name.startswith("_")
    ]
    served = [f"{each.service}.{each.name}" for each in API_CALLS]
    assert sorted(served + LEFT_OUT) == sorted(public), "Add it to formats/api_calls.py."


def test_a_sale_from_checkout_to_spending_gives_what_python_gives(hook, call):
    status, session = call("seller.checkout", user_id="u_1", price="pro", **SUCCESS)
    assert (status, session["success_url"]) == (200, SUCCESS["success_url"])
    hook.account.complete_checkout(session["id"])

    _, result = call("billing.sync_checkout", session_id=session["id"], expected_user="u_1")
    assert (result["state"], result["access"]["plan"]) == ("paid", "pro")
    hook.play()

    billing = hook.billing
    assert call("billing.user", user_id="u_1") == (200, billing.user("u_1").to_dict())
    assert call("billing.invoices", user_id="u_1")[1] == [billing.invoices("u_1")[0].to_dict()]
    assert call("billing.order", session_id="cs_unknown") == (200, None)
    assert call("seller.customer_id", user_id="u_1") == (200, session["customer"])
    status, refusal = call("seller.checkout", user_id="u_1", price="pro", **SUCCESS)
    assert (status, refusal["error"], refusal["plan"]) == (409, "AlreadyOwned", "pro")

    spend = {"user_id": "u_1", "allowance": "generations", "amount": 6}
    first, again, refused = (call("billing.spend", **spend, key=key)[1] for key in "aab")
    assert (first["remaining"], again["repeated"], refused["allowed"]) == (4, True, False)


def test_a_hold_is_reserved_and_settled_by_its_key(call):
    about = {"user_id": "u_1", "allowance": "generations"}
    assert call("billing.set_limit", **about, limit=10)[1]["included"] == 10
    _, hold = call("billing.reserve", **about, amount=8, key="job", ttl=60)
    assert (hold["key"], hold["remaining"]) == ("job", 2)
    assert call("billing.reserve", **about, amount=8, key="other")[0] == 402
    assert call("billing.settle", **about, amount=3, key="job")[1]["remaining"] == 7


@pytest.mark.parametrize(
    ("name", "body", "status", "cause"),
    [
        ("billing.user", "{}", 400, "missing required field `user_id`"),
        ("billing.user", '{"user_id": {}}', 400, "got `object` - at `$.user_id`"),
        ("billing.user", '{"user_id": "u", "userId": "u"}', 400, "unknown field `userId`"),
        ("billing.user", '{"user_id": "u", "account": "a\\r\\nb"}', 400, "`$.account`"),
        ("billing.user", '{"user_id": "\\ud800"}', 400, "JSON"),
        ("billing.user", "[]", 400, "Expected `object`"),
        ("billing.user", b'{"user_id": "\xff"}', 400, "UTF-8"),
        ("billing.user", '{"user_id":' + "[" * 90_000, 400, "recursion"),
        ("billing.user", " " * 100_001, 413, "100,000 bytes"),
        ("billing.orders", '{"user_id": "u", "limit": 0}', 400, "limit must be"),
        ("billing.spend", '{"user_id": "u", "allowance": "generations"}', 400, "field `key`"),
        ("billing.spend", '{"user_id": "u", "allowance": "typo", "key": 1}', 400, "typo"),
        ("billing.sync_checkout", '{"session_id": "cs_test_none"}', 404, "No such Checkout"),
        ("billing.spending", "{}", 404, "no such call"),
        ("billing._get", "{}", 404, "no such call"),
        ("seller.checkout", '{"user_id": "u", "price": "pro", "typo": 1}', 400, "typo"),
        ("seller.checkout", '{"user_id": "u", "price": "pro", "self": 1}', 400, "self"),
        ("seller.portal", '{"user_id": "u", "customer": "cus_other"}', 400, "own customer"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_request_gets_a_4xx_that_names_the_cause(call, name, body, status, cause):
    answered, failure = call(name, body)
    assert (answered, failure.keys()) == (status, {"error", "message"})
    assert cause in failure["message"]


@pytest.mark.parametrize("field", ["metadata", "subscription_data", "line_items", "discounts"])
@pytest.mark.parametrize("value", [5, "text", [5]])
def test_a_field_for_stripe_of_the_wrong_type_is_the_requests_fault(call, field, value):
    status, _ = call("seller.checkout", user_id="u", price="pro", **SUCCESS, **{field: value})
    assert status == 400


def test_an_account_that_is_not_connected_is_no_outage(call):
    unknown = {"account": "acct_typo"}
    assert call("billing.sync_user", user_id="u", **unknown)[1]["known"] is False
    assert call("billing.sync_checkout", session_id="cs_test_1", **unknown)[0] == 404
    assert call("seller.overview", user_id="u", **unknown)[0] == 404


def test_another_method_is_refused(api_url):
    answer = requests.get(f"{api_url}/v1/billing/user", timeout=30)
    assert (answer.status_code, answer.headers["Allow"]) == (405, "POST")


@pytest.mark.parametrize(
    ("key", "advice"),
    [
        ("not set", "connect --selling-key"),
        ("sk_live_0123456789", "connect --selling-key"),
        ("sk_test_0123456789", "Stripe refused the selling key"),
    ],
)
def test_a_wrong_selling_key_is_a_503_that_never_quotes_it(hook, call, logs, key, advice):
    hook.set_secret(hook.deployment.api_key_secret_id, key)
    status, failure = call("seller.checkout", user_id="u_1", price="pro", **SUCCESS)

    assert (status, advice in failure["message"]) == (503, True)
    assert [line["call"] for line in logs] == ["/v1/seller/checkout"]
    assert "6789" not in json.dumps([failure, logs])

    hook.set_secret(hook.deployment.api_key_secret_id, hook.stripe.api_key)
    hook.clock.skip(seconds=61)
    assert call("seller.checkout", user_id="u_1", price="pro", **SUCCESS)[0] == 200


def test_an_outage_of_stripe_is_a_503(hook, call):
    hook.stripe.faults.outage = 500
    status, failure = call("seller.overview", user_id="u_1")
    assert (status, "Try again" in failure["message"]) == (503, True)


def test_a_failure_of_aws_or_of_billhook_itself_is_a_503_without_its_text(hook, call, monkeypatch):
    hook.client("dynamodb").delete_table(TableName=hook.deployment.state_table)
    status, failure = call("billing.user", user_id="u_1")
    assert (status, failure["message"]) == (503, "GetItem failed with ResourceNotFoundException.")

    monkeypatch.setattr("billhook.client.Billing.user", lambda self, user_id, **_: {}[user_id])
    assert call("billing.user", user_id="ada@example.com") == (
        503,
        {"error": "KeyError", "message": "The API's log says why."},
    )


def test_without_a_selling_key_only_billing_is_served(hook):
    api = Api(hook.pipeline.settings(ApiSettings), hook.billing, hook.client, hook.clock)

    def request(method, path):
        return api({"rawPath": path, "requestContext": {"http": {"method": method}}})

    paths = json.loads(request("GET", "/v1/openapi.json")["body"])["paths"]
    assert {path.split("/")[2] for path in paths} == {"billing"}
    assert "selling_key_secret" in request("POST", "/v1/seller/checkout")["body"]


@pytest.mark.parametrize("header", [{"Origin": "https://example.com"}, {"Host": "example.com"}])
def test_a_web_page_cannot_call_the_local_api(api_url, header):
    url = f"{api_url}/v1/billing/user"
    assert requests.post(url, '{"user_id": "u"}', headers=header, timeout=30).status_code == 403
