"""The HTTP API on the deployed stack, with IAM enforced on its callers and on its function."""

import json

import pytest
import requests
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest

from rigs.ministack import REGION, eventually

pytestmark = pytest.mark.xdist_group("e2e")


def call(stack, path, *, role="Caller", **keywords):
    # Not through the plain proxy, which changes the host that was signed.
    url = stack.deployment.api_url.replace(stack.aws.plain_url, stack.aws.url)
    request = AWSRequest("POST", f"{url}/v1/{path}", data=json.dumps(keywords))
    if role:
        keys = stack.aws.session(stack.outputs[f"{role}Arn"]).get_credentials()
        SigV4Auth(keys, "execute-api", REGION).add_auth(request)
    answer = requests.post(
        request.url,
        request.data,
        headers=dict(request.headers),
        verify=stack.aws.environment["AWS_CA_BUNDLE"],
        timeout=60,
    )
    return answer.status_code, answer.json()


def test_a_granted_role_sells_checks_access_and_spends(stack):
    shop, user = stack.stripe.platform, {"user_id": "u_typescript"}
    shop.create_price("by_api")
    status, session = call(
        stack, "seller/checkout", **user, price="by_api", success_url="https://example.com"
    )
    assert status == 200, session
    shop.complete_checkout(session["id"])

    assert call(stack, "billing/sync_checkout", session_id=session["id"])[1]["state"] == "paid"
    eventually(lambda: call(stack, "billing/user", **user)[1]["active"])
    spend = call(stack, "billing/spend", **user, allowance="credits", key="a")
    assert (spend[0], spend[1]["remaining"]) == (200, 2)
    assert stack.stripe.api_key not in str(stack.logs())


@pytest.mark.parametrize(
    ("role", "read", "write"), [(None, 403, 403), ("Spender", 403, 403), ("Viewer", 200, 403)]
)
def test_a_caller_gets_only_what_it_was_granted(stack, role, read, write):
    user = {"role": role, "user_id": "u_nobody", "allowance": "credits"}
    assert call(stack, "billing/balance", **user)[0] == read
    assert call(stack, "billing/top_up", **user, amount=1, key="a")[0] == write
