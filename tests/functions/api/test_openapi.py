"""The API against its own document, with requests that schemathesis makes from that."""

import hypothesis
import pytest
import schemathesis
from hypothesis import strategies
from schemathesis.checks import not_a_server_error
from schemathesis.generation import GenerationMode
from schemathesis.specs.openapi import checks

from billhook.formats.api_calls import API_CALLS

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


@pytest.fixture
def known(hook):
    """Values that exist, without which a random request would seldom get a full answer."""
    signup = hook.account.subscribe(reference="u_1")
    order = hook.account.checkout(reference="u_1")
    hook.account.refund(order, amount=1)
    hook.play()
    return {
        "user_id": "u_1",
        "customer_id": signup.customer,
        "subscription_id": signup.subscription,
        "session_id": order,
        "invoice_id": signup.invoice,
        "allowance": "generations",
        "price": "team",
        "key": "a",
        "amount": 1,
        "limit": 5,
        "days": 7,
    }


def fuzz(operation, plain):
    @hypothesis.settings(
        max_examples=15,
        derandomize=True,
        phases=[hypothesis.Phase.generate],
        deadline=None,
        database=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(
        strategies.one_of(operation.as_strategy(generation_mode=each) for each in GenerationMode),
        strategies.booleans(),
    )
    def check(case, is_known):
        if is_known and isinstance(case.body, dict):
            case.body |= {name: value for name, value in plain.items() if isinstance(value, str)}
        case.call_and_validate(checks=CHECKS)

    check()


def test_no_request_gets_a_5xx_or_an_answer_that_differs_from_the_document(api_url, known):
    schema = schemathesis.openapi.from_url(f"{api_url}/v1/openapi.json")
    answered = set()
    for path in (each.path for each in API_CALLS):
        operation = schema[path]["POST"]
        request = operation.body[0].definition["schema"]
        plain = {name: known[name] for name in request.get("required", ())}
        if operation.Case(body=plain).call_and_validate(checks=CHECKS).status_code == 200:
            answered.add(path)
        fuzz(operation, plain)
    # The user has a plan, and so cannot check another out.
    assert {each.path for each in API_CALLS} - answered == {"/v1/seller/checkout"}
