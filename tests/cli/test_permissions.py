"""The one list of what the stack's key must read, as the manual and the commands use it."""

import pytest

from billhook.cli import permissions
from tests.cli.doctor.test_doctor import found
from tests.cli.stacks import documented, documented_reads, stored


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
