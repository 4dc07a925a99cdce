"""Stripe's own CLI, a client that we did not write, against a running `billhook dev`."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from billhook import Billing
from billhook.formats.routes import ROUTES
from billhook.local.loopback import LoopbackSession

pytestmark = pytest.mark.xdist_group("stripe-cli")

STRIPE = Path(__file__).parents[2] / "node_modules/.bin/stripe"
# The CLI asks for its newest release on each run. Nothing listens here.
CLOSED_PORT = "http://127.0.0.1:9"


def subscriptions(billing, user):
    return [each.status for each in billing.subscriptions(user)]


def invoices(billing, user):
    return [(each.status, each.amount_due) for each in billing.invoices(user)]


def credited(billing, user):
    return [each.amount_credited for each in billing.invoices(user)]


def orders(billing, user):
    return [(each.status, each.amount_total) for each in billing.orders(user)]


def refunded(billing, user):
    return [each.amount_refunded for each in billing.orders(user)]


def disputes(billing, user):
    return [dispute.status for each in billing.orders(user) for dispute in each.disputes]


# For each event: the fixture's step that is to name the user, and what billhook then knows of them.
RESULTS = {
    "charge.dispute.closed": ("payment_intent", disputes, ["lost"]),
    "charge.dispute.created": ("payment_intent", disputes, ["warning_needs_response"]),
    "charge.dispute.updated": ("payment_intent", disputes, ["warning_needs_response"]),
    "charge.refunded": ("payment_intent", refunded, [100]),
    "checkout.session.async_payment_failed": ("checkout_session", orders, [("failed", 3000)]),
    "checkout.session.async_payment_succeeded": ("checkout_session", orders, [("paid", 3000)]),
    "checkout.session.completed": ("checkout_session", orders, [("paid", 3000)]),
    "credit_note.created": ("customer", credited, [1000]),
    "credit_note.voided": ("customer", credited, [0]),
    "customer.created": ("customer", subscriptions, []),
    "customer.deleted": ("customer", subscriptions, []),
    "customer.subscription.created": ("customer", subscriptions, ["active"]),
    "customer.subscription.deleted": ("customer", subscriptions, ["canceled"]),
    "customer.subscription.paused": ("customer", subscriptions, ["paused"]),
    "customer.subscription.trial_will_end": ("customer", subscriptions, ["trialing"]),
    "customer.subscription.updated": ("customer", subscriptions, ["active"]),
    "customer.updated": ("customer", subscriptions, []),
    "invoice.marked_uncollectible": ("customer", invoices, [("uncollectible", 2000)]),
    "invoice.paid": ("customer", invoices, [("paid", 2000)]),
    "invoice.payment_action_required": ("customer", invoices, [("open", 2000)]),
    "invoice.payment_failed": ("customer", invoices, [("open", 2000)]),
    "invoice.sent": ("customer", invoices, [("open", 2000)]),
    "invoice.voided": ("customer", invoices, [("void", 2000)]),
    "payment_intent.amount_capturable_updated": ("payment_intent", orders, [("pending", 2000)]),
    "payment_intent.canceled": ("payment_intent", orders, []),
    "payment_intent.payment_failed": ("payment_intent", orders, []),
    "payment_intent.processing": ("payment_intent", orders, [("pending", 1000)]),
    "payment_intent.succeeded": ("payment_intent", orders, [("paid", 2000)]),
}


def eventually(look, expected):
    deadline = time.monotonic() + 90
    while look() != expected and time.monotonic() < deadline:
        time.sleep(0.05)
    assert look() == expected


@pytest.fixture(scope="module")
def cli(tmp_path_factory):
    home = str(tmp_path_factory.mktemp("stripe-home"))
    env = {"PATH": os.environ["PATH"], "HOME": home, "XDG_CONFIG_HOME": home}
    env |= {"HTTPS_PROXY": CLOSED_PORT, "STRIPE_CLI_TELEMETRY_OPTOUT": "1"}

    def run(*arguments):
        command = [STRIPE, *arguments]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    """Runs `billhook dev`, and gives a function that returns the objects that it has printed."""
    folder = tmp_path_factory.mktemp("dev")
    output = folder / "output"
    command = [sys.executable, "-m", "billhook", "dev", "--port", "0", "--json"]
    env = os.environ | {"BILLHOOK_PAYMENT_INTENTS": "true"}

    def lines():
        return [json.loads(line) for line in output.read_text().split("\n")[:-1]]

    with (
        output.open("w") as file,
        subprocess.Popen(command, cwd=folder, env=env, stdout=file) as dev,
    ):
        try:
            eventually(lambda: bool(lines()) or dev.poll() is not None, True)
            yield lines
        finally:
            dev.terminate()


def test_every_handled_event_that_the_cli_can_trigger_is_tried(cli):
    assert ROUTES.keys() & set(cli("trigger", "--help").split()) <= RESULTS.keys()


@pytest.mark.parametrize("event", RESULTS)
def test_a_trigger_of_stripes_cli_reaches_billhook(cli, printed, event):
    (dev, *earlier), (step, look, expected) = printed(), RESULTS[event]
    user = f"u_{event.replace('.', '_')}"
    cli(
        *("trigger", event, "--api-base", dev["stripe_api"], "--api-key", dev["stripe_key"]),
        *("--add", f"{step}:metadata.user_id={user}"),
    )

    def is_settled():
        new = printed()[1 + len(earlier) :]
        outcomes = {line.get("outcome") for line in new if line.get("event_type") == event}
        return bool(outcomes & {"applied", "unchanged", "covered"})

    if event in ROUTES:
        eventually(is_settled, True)
    billing = Billing(dev["state_table"], session=LoopbackSession(dev["aws_endpoint_url"]))
    eventually(lambda: look(billing, user), expected)
