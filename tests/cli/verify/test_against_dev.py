"""`verify` in a process of its own, as the command that a real `billhook dev` runs."""

import sys

import pytest

from billhook.cli.app import run
from billhook.local import dev_file
from billhook.local.server import serve
from billhook.simulator import SimulatedStripe
from billhook.simulator.api.keys import PERMISSIONS


@pytest.fixture
def verify(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [*sys.path])

    def verify(*dev_flags, timeout=300):
        command = ["-m", "billhook", "verify", "--env", "local", "--yes", "--timeout", str(timeout)]
        code = run(["dev", "--port", "0", *dev_flags, "--", sys.executable, *command])
        return code, capfd.readouterr().out

    return verify


@pytest.fixture
def sandbox(monkeypatch):
    """A Stripe apart from `dev`, whose events are forwarded as by `stripe listen`."""
    stripe = SimulatedStripe()
    stripe.unsent = set()

    def forward():
        events = [each for each in stripe.take_events() if each.type not in stripe.unsent]
        stripe.deliver(dev_file.find().deployment.webhook_url, events)

    stripe.on_events = forward
    monkeypatch.setenv("STRIPE_SECRET_KEY", stripe.api_key)
    monkeypatch.setenv("STRIPE_WEBHOOK_SECRET", stripe.signing_secret)
    with serve(stripe) as url:
        stripe.flags = ("--stripe-api", url)
        yield stripe


def test_it_passes_against_the_simulated_stripe_with_no_key_given(verify):
    code, told = verify()
    assert code == 0, told
    assert "local: verify passed." in told
    assert [line for line in told.splitlines() if "failed" in line] == []


def test_a_wrong_signing_secret_is_named(verify, sandbox, monkeypatch):
    monkeypatch.setenv("STRIPE_WEBHOOK_SECRET", "whsec_another")
    code, told = verify(*sandbox.flags, timeout=1)
    assert code == 3
    assert "Most likely the signing secret is wrong" in told
    assert "in STRIPE_WEBHOOK_SECRET" in told


def test_a_type_that_is_not_forwarded_is_named(verify, sandbox):
    sandbox.unsent.add("customer.subscription.created")
    code, told = verify(*sandbox.flags, timeout=15)
    assert code == 3
    assert "but customer.subscription.created did not" in told
    assert "Run `stripe listen` with all the event types" in told


def test_a_permission_that_the_key_lacks_is_named(verify, sandbox, monkeypatch):
    key = sandbox.restricted_key(*PERMISSIONS - {"disputes", "disputes:write"})
    monkeypatch.setenv("STRIPE_SECRET_KEY", key)
    code, told = verify(*sandbox.flags)
    assert code == 3
    assert "The stack's key may not read Payment Disputes." in told
