"""`billhook verify` on the deployed stack, under exactly the policy that docs/cli.md states."""

import json

import pytest

from billhook.cli.app import run
from billhook.formats.cursors import EndpointCursor
from billhook.simulator.api.keys import PERMISSIONS
from billhook.store.cursors import Cursors
from billhook.store.table import Table

pytestmark = pytest.mark.xdist_group("e2e")


@pytest.fixture
def endpoint(stack, monkeypatch, capsys):
    """The one that `connect` makes, to which Stripe then sends its events by itself."""
    stripe = stack.stripe
    for name, value in (stack.operator | {"STRIPE_SECRET_KEY": stripe.api_key}).items():
        monkeypatch.setenv(name, value)
    stripe.take_events()  # Whatever an earlier test left unsent.
    monkeypatch.setattr(stripe, "on_events", stripe.deliver_to_endpoints)
    try:
        assert run(["connect", "--env", "e2e"]) == 0
        capsys.readouterr()
        [endpoint] = stripe.endpoints.values()
        yield endpoint
    finally:
        stripe.endpoints.clear()
        stack.store_secrets()
        Cursors(Table(stack.client("dynamodb"), stack.deployment.state_table)).put(EndpointCursor())


@pytest.fixture
def verify(endpoint, capsys):
    def verify(timeout=300):
        code = run(["verify", "--env", "e2e", "--yes", "--json", "--timeout", str(timeout)])
        report = json.loads(capsys.readouterr().out)
        failures = [f"{e['detail']} {e['fix']}" for e in report["steps"] if not e["passed"]]
        assert code == (3 if failures else 0)
        return report, failures

    return verify


def test_the_deployed_stack_passes(stack, verify, endpoint):
    # After another test's bad signature, the receiver would not look for a new secret for 10 s.
    endpoint.secret = stack.stripe.signing_secret
    report, failures = verify()
    assert (failures, len(report["steps"])) == ([], 11)
    assert {each["outcome"] for each in report["assumptions"]} == {"holds"}


def test_a_wrong_signing_secret_gets_its_advice(verify, endpoint):
    endpoint.secret = "whsec_rolled"
    _, [failure] = verify(timeout=5)
    assert "the signing secret is wrong" in failure
    assert "`billhook rotate-secret --env e2e " in failure


def test_a_missing_event_type_gets_its_advice(verify, endpoint):
    endpoint.enabled_events.remove("customer.subscription.updated")
    _, [failure] = verify()
    assert "not send customer.subscription.updated. Run `billhook connect --env e2e " in failure


def test_a_key_without_a_permission_gets_its_advice(stack, verify):
    key = stack.stripe.restricted_key(*PERMISSIONS - {"invoices", "invoices:write"})
    put = stack.client("secretsmanager").put_secret_value
    put(SecretId=stack.deployment.api_key_secret_id, SecretString=key)
    try:
        _, [failure] = verify()
    finally:
        stack.stripe.keys[key] = None  # A function may have cached it, for the tests that follow.
    assert failure.startswith(
        "The stack's key may not read Invoices, the invoice of Checkout Sessions. Allow it that"
    )
