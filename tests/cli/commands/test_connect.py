import json

import pytest

from billhook.formats.cursors import EndpointCursor
from billhook.formats.routes import subscribed_types
from billhook.store.cursors import Cursors
from billhook.stripe.api import API_VERSION
from tests.cli.stacks import (
    delivered,
    denied,
    describe,
    documented,
    endpoint_by_hand,
    endpoints,
    killed,
    stored,
    stored_secrets,
)


def actions(ran):
    assert ran.code == 0, ran.err
    return [each["action"] for each in ran.json["endpoints"]]


@pytest.mark.parametrize("thin", [False, True])
def test_connect_makes_stripe_deliver_exactly_the_handled_events(hook, connect, thin):
    describe(hook, forward_events=("payout.paid",))

    ran = connect("--thin") if thin else connect()

    [endpoint] = endpoints(hook)
    assert ran.code == 0
    assert endpoint.id in ran.out
    assert (endpoint.url, endpoint.thin, endpoint.connect) == (hook.url, thin, False)
    assert set(endpoint.enabled_events) == {
        *subscribed_types(hook.deployment, thin=thin),
        "v1.payout.paid" if thin else "payout.paid",
    }
    assert endpoint.api_version == (None if thin else API_VERSION)
    assert endpoint.secret not in json.dumps(endpoint.metadata)
    assert Cursors(hook.store.state).get(EndpointCursor) == EndpointCursor(seen=True, thin=thin)
    assert delivered(hook) == [200]
    hook.drain()
    assert hook.announced() == ["order.paid"]


def test_a_repeat_without_flags_or_key_changes_nothing(hook, connect, prod):
    connect("--thin", "--connect")
    before = repr(endpoints(hook)), stored_secrets(hook)

    assert actions(prod("connect", "--json")) == ["unchanged", "unchanged"]

    assert (repr(endpoints(hook)), stored_secrets(hook)) == before
    assert delivered(hook) == delivered(hook, hook.stripe.connected("acct_1")) == [200]


@pytest.mark.parametrize("style", ["--thin", "--no-thin"])
def test_a_repeat_mends_a_disabled_endpoint_and_its_types(hook, connect, style):
    connect(style)
    [endpoint] = endpoints(hook)
    wanted, endpoint.enabled, endpoint.enabled_events = endpoint.enabled_events, False, ["*"]

    assert actions(connect("--json")) == ["updated"]

    assert (endpoint.enabled, endpoint.enabled_events) == (True, wanted)


def test_switching_style_asks_first_and_leaves_one_endpoint_for_each_scope(hook, connect):
    connect("--connect")
    old = stored_secrets(hook)
    assert connect("--thin").code == 2
    assert [each.thin for each in endpoints(hook)] == [False, False]

    ran = connect("--thin", "--yes", "--json")

    assert actions(ran) == ["created", "created", "deleted", "deleted"]
    assert [(each.thin, each.connect) for each in endpoints(hook)] == [(True, False), (True, True)]
    assert old < stored_secrets(hook)
    assert delivered(hook) == [200]


def test_a_switch_that_stops_half_way_leaves_no_gap_and_is_not_guessed_at(hook, connect):
    connect()
    [old] = endpoints(hook)
    hook.stripe.faults.fail_next(500, path=f"/v1/webhook_endpoints/{old.id}")

    assert connect("--thin", "--yes").code == 1
    assert delivered(hook) == [200, 200]

    assert "--thin or --no-thin" in connect("--yes").err
    assert actions(connect("--thin", "--yes", "--json")) == ["unchanged", "deleted"]


def test_a_key_that_cannot_see_the_thin_endpoint_adds_none_beside_it(hook, connect):
    connect("--thin")
    hook.stripe.faults.forbidden.add("/v2/")
    assert connect("--no-thin", "--yes").code == 1
    assert len(endpoints(hook)) == 1


def test_only_no_connect_drops_the_connect_endpoint(hook, connect):
    connect("--connect")
    assert actions(connect("--no-connect", "--yes", "--json")) == ["unchanged", "deleted"]
    assert [each.connect for each in endpoints(hook)] == [False]


def test_other_endpoints_and_what_was_stored_by_hand_are_kept(hook, connect):
    other = endpoint_by_hand(hook, url="https://example.com/old")
    by_hand = {"OLD_HANDLER": other.secret, "PORT": 80}
    hook.set_secret(hook.deployment.signing_secret_id, json.dumps(by_hand))

    assert actions(connect("--json")) == ["created"]

    assert other in endpoints(hook)
    assert other.enabled_events == ["*"]
    assert json.loads(stored(hook, hook.deployment.signing_secret_id)).items() > by_hand.items()


def test_an_endpoint_and_secret_set_up_by_hand_are_adopted(hook, connect):
    endpoint = endpoint_by_hand(hook)
    hook.set_secret(hook.deployment.signing_secret_id, f'"{endpoint.secret}"\n')

    assert actions(connect("--json")) == ["updated"]
    assert delivered(hook) == [200]


def test_an_endpoint_whose_secret_is_not_stored_is_replaced_after_asking(hook, connect):
    endpoint_by_hand(hook)
    assert "its signing secret is not stored" in connect().err

    assert actions(connect("--yes", "--json")) == ["created", "deleted"]
    assert delivered(hook) == [200]


def test_of_two_like_endpoints_the_one_with_a_known_secret_stays(hook, connect):
    connect()
    ours = endpoints(hook)
    endpoint_by_hand(hook)
    connect("--yes")
    assert endpoints(hook) == ours


def test_an_endpoint_whose_secret_cannot_be_stored_is_taken_back(hook, connect, before_aws):
    connect()
    before = endpoints(hook), stored_secrets(hook)
    before_aws["PutSecretValue"] = denied

    ran = connect("--thin", "--yes")

    assert ran.code == 1
    assert "could not be stored" in ran.err
    assert (endpoints(hook), stored_secrets(hook)) == before


def test_a_death_before_the_secret_is_stored_is_mended_by_a_repeat(hook, connect, before_aws):
    hook.set_secret(hook.deployment.api_key_secret_id, hook.stripe.api_key)
    hook.set_secret(hook.deployment.signing_secret_id, "whsec_unrelated")
    before_aws["PutSecretValue"] = killed
    with pytest.raises(SystemExit):
        connect()
    before_aws.clear()
    assert delivered(hook) == [400]

    assert actions(connect("--yes", "--json")) == ["created", "deleted"]
    assert delivered(hook) == [200]


def test_a_failure_after_the_secret_is_stored_keeps_the_endpoint(hook, connect, prod):
    hook.stripe.faults.fail_next(500, path="/v1/webhook_endpoints/we_")
    assert connect().code == 1

    assert actions(connect("--json")) == ["updated"]
    assert delivered(hook) == [200]


@pytest.mark.parametrize("form", ["{}", ' "{}"\n', "STRIPE_SECRET_KEY='{}'"])
def test_a_key_pasted_at_the_prompt_is_stored_clean(hook, prod, at_terminal, form):
    at_terminal(hidden=form.format(hook.stripe.api_key))
    assert prod("connect").code == 0
    assert stored(hook, hook.deployment.api_key_secret_id) == hook.stripe.api_key


@pytest.mark.parametrize(
    ("key", "code", "advice"),
    [
        ("", 2, "STRIPE_SECRET_KEY"),
        ("pk_test_publishable", 2, "sk_test_ or rk_test_"),
        ("sk_live_0123456789", 1, "is for live mode"),
        ("sk_test_0123456789", 1, "the API key is wrong"),
    ],
)
def test_a_key_that_cannot_work_is_not_stored(hook, prod, monkeypatch, key, code, advice):
    monkeypatch.setenv("STRIPE_SECRET_KEY", key)
    ran = prod("connect")
    assert ran.code == code
    assert advice in ran.err
    assert "placeholder" in stored(hook, hook.deployment.api_key_secret_id)
    assert not endpoints(hook)


@pytest.mark.parametrize(("typed", "replaced"), [("y\n", True), ("\n", False), ("", False)])
def test_replacing_the_stored_key_asks_first(hook, connect, prod, at_terminal, typed, replaced):
    connect()
    restricted = f"r{hook.stripe.api_key[1:]}"
    at_terminal(typed, hidden=restricted)

    ran = prod("connect")

    assert "replaces the stored API key" in ran.err
    assert ran.code == (0 if replaced else 1)
    assert (stored(hook, hook.deployment.api_key_secret_id) == restricted) == replaced


def test_a_new_key_that_sees_no_endpoint_is_suspected_of_being_another_accounts(hook, connect):
    connect()
    hook.set_secret(hook.deployment.api_key_secret_id, "sk_test_earlier")
    hook.stripe.endpoints.clear()
    assert "another account's" in connect().err


@pytest.mark.parametrize("style", ["--thin", "--no-thin"])
def test_an_endpoint_moves_to_public_url_after_asking_and_keeps_its_secret(hook, connect, style):
    connect(style)
    before = stored_secrets(hook)
    public = "https://pay.example.com/webhooks/stripe"
    describe(hook, webhook_url=public, direct_webhook_url=hook.url)

    assert f"to {public}, which must already work" in connect().err
    assert actions(connect("--yes", "--json")) == ["updated"]
    assert actions(connect("--json")) == ["unchanged"]

    assert [each.url for each in endpoints(hook)] == [public]
    assert stored_secrets(hook) == before


def test_an_account_that_may_pin_no_more_versions_gets_an_unpinned_endpoint(hook, connect):
    for version in ("2024-09-30.acacia", "2025-03-31.basil", "2025-09-30.clover"):
        endpoint_by_hand(hook, url="https://example.com/old").api_version = version

    ran = connect()

    assert ran.code == 0
    assert "would not pin" in ran.err
    assert (endpoints(hook)[-1].url, endpoints(hook)[-1].api_version) == (hook.url, None)


def test_a_forwarded_type_that_the_style_lacks_is_named(hook, connect):
    describe(hook, forward_events=("billing.meter.error_report_triggered", "payout.paid"))
    ran = connect()
    assert (ran.code, endpoints(hook)) == (1, [])
    assert "know billing.meter.error_report_triggered as a snapshot event" in ran.err

    describe(hook, forward_events=("v2.core.account.updated",))
    assert "Only a thin endpoint can send v2.core.account.updated" in connect().err

    describe(hook, forward_events=("payout.paid", "payout.piad"))
    assert "know payout.piad as a snapshot event" in connect().err
    assert "know payout.piad as a thin event" in connect("--thin", "--yes").err


def test_a_refusal_that_names_no_type_points_at_the_forwarded_ones(hook, connect):
    connect()
    [endpoint] = endpoints(hook)
    endpoint.enabled_events = ["*"]
    hook.stripe.faults.fail_next(400, 2, path=f"/v1/webhook_endpoints/{endpoint.id}")
    assert "forward_events" not in connect().err
    describe(hook, forward_events=("payout.paid",))
    assert "may not know one of payout.paid" in connect().err


def test_a_key_of_a_sandbox_made_by_stripes_cli_is_accepted(hook, prod, at_terminal):
    reads = documented("Always")
    key = hook.stripe.restricted_key(*reads, "webhook_endpoints:write", prefix="rkcs")
    at_terminal(hidden=key)
    assert prod("connect").code == 0
    assert stored(hook, hook.deployment.api_key_secret_id) == key
