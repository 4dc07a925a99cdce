"""The one list of what the stack's key must read, as the manual and the commands use it."""

import pytest

from billhook.cli import permissions
from billhook.simulator.api.keys import PERMISSIONS
from tests.cli.doctor.test_doctor import found
from tests.cli.stacks import describe, documented, documented_reads, stored


@pytest.mark.parametrize(
    ("need", "probes"),
    [
        ("Always", permissions.ALWAYS),
        ("With `entitlements`", permissions.FOR_ENTITLEMENTS),
        ("With thin events", permissions.FOR_THIN_EVENTS),
    ],
)
def test_the_manual_lists_what_the_commands_check(need, probes):
    assert documented_reads(need) == list(dict.fromkeys(each.permission for each in probes))


def test_connect_and_doctor_name_what_a_key_lacks(hook, prod, at_terminal):
    reads = documented("Always") - {"prices", "credit_notes"}
    at_terminal(hidden=(key := hook.stripe.restricted_key(*reads, "webhook_endpoints:write")))

    ran = prod("connect")

    assert (ran.code, "may not read Credit Notes, Prices." in ran.err) == (3, True)
    assert "may not read Credit Notes, Prices." in found(prod)["permissions"]
    hook.stripe.keys[key] |= documented("Always")
    assert prod("connect").code == 0
    assert found(prod) == {}


def test_connect_asks_before_a_weaker_key_replaces_the_stored_one(hook, prod, connect, at_terminal):
    connect()
    at_terminal("n", hidden=hook.stripe.restricted_key("webhook_endpoints:write"))
    assert "The new key may not read Customers" in prod("connect").err
    assert stored(hook, hook.deployment.api_key_secret_id) == hook.stripe.api_key


@pytest.fixture
def store_selling_key(hook, prod, connect, monkeypatch):
    connect()
    hook.client("secretsmanager").create_secret(Name="selling", SecretString="not set")
    describe(hook, selling_key_secret_id="selling")

    def store(key, *flags):
        monkeypatch.setenv("STRIPE_SELLING_KEY", key)
        return prod("connect", "--selling-key", *flags)

    return store


def test_a_selling_key_is_stored_apart_and_doctor_checks_it(hook, prod, store_selling_key):
    assert "connect --selling-key" in found(prod)["selling_key"]
    hook.account.create_customer()
    key = hook.stripe.restricted_key(*PERMISSIONS - {"events", "events:write"})

    assert store_selling_key(key).code == 0

    assert stored(hook, "selling") == key
    assert stored(hook, hook.deployment.api_key_secret_id) == hook.stripe.api_key
    assert found(prod) == {}
    assert store_selling_key(hook.stripe.api_key).code == 2
    assert store_selling_key(key, "--json").json == {"key_changed": False}
    hook.stripe.keys[key] -= {"prices", "prices:write"}
    assert "may not read Prices" in found(prod)["selling_key"]


def test_a_key_that_cannot_sell_is_not_stored(hook, prod, store_selling_key):
    assert "for live mode" in store_selling_key("sk_live_0123456789").err
    assert store_selling_key("sk_test_0123456789").code == 1
    assert "may not read Customers" in store_selling_key(hook.stripe.restricted_key("prices")).err
    assert store_selling_key(hook.stripe.api_key, "--thin").code == 2
    # As to a key of another account, Stripe says that the stack's customer does not exist.
    customer = hook.account.create_customer()
    hook.stripe.faults.fail_next(404, path=f"/v1/customers/{customer}")
    assert "another Stripe account" in store_selling_key(hook.stripe.api_key).err
    assert stored(hook, "selling") == "not set"

    describe(hook)
    assert "does not sell" in store_selling_key(hook.stripe.api_key).err


def test_the_selling_key_is_not_blamed_for_the_stacks_own(hook, prod, store_selling_key):
    store_selling_key(hook.stripe.api_key)
    hook.set_secret(hook.deployment.api_key_secret_id, "sk_test_0123456789")
    assert found(prod).keys() == {"api_key"}
