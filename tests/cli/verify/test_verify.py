"""`verify` against a stack on moto, which moves whenever the command looks into its log."""

import json
import os
import signal

import pytest
from msgspec.structs import replace

from billhook.local import resources
from billhook.simulator.api.keys import PERMISSIONS
from tests.cli.stacks import documented
from tests.privacy import assert_private

READS = {each for each in PERMISSIONS if not each.endswith(":write")}
STEPS = [
    *("key", "endpoint", "subscribe", "seats", "invoice", "refund"),
    *("upgrade", "downgrade", "cancel", "checkout", "cleanup"),
]


@pytest.fixture
def verify(hook, prod, connect, before_aws, monkeypatch):
    """Runs the command on a connected stack, and returns its report with the exit code."""
    assert connect().code == 0

    def move():
        hook.stripe.deliver_to_endpoints()
        hook.drain()

    before_aws["Query"] = move
    monkeypatch.setenv("STRIPE_SECRET_KEY", hook.stripe.api_key)

    def verify(*flags):
        ran = prod("verify", "--yes", "--timeout", "1", "--json", *flags)
        assert_private(ran.out)
        assert "http" not in ran.out
        return ran.json | {"code": ran.code}

    return verify


@pytest.fixture
def endpoint(hook, verify):
    [endpoint] = hook.stripe.endpoints.values()
    return endpoint


@pytest.fixture
def on_request(hook, monkeypatch):
    """Has `action` called once Stripe has carried out a request. It may give another answer."""

    def on_request(method, path_end, action):
        usual = hook.stripe.answer

        def answer(*request):
            response = usual(*request)
            is_it = request[0] == method and request[1].endswith(path_end)
            return (is_it and action(response)) or response

        monkeypatch.setattr(hook.stripe, "answer", answer)

    return on_request


def failure(report):
    """The one step that failed, as a line."""
    assert (report["code"], report["passed"]) == (3, False)
    [step] = [each for each in report["steps"] if not each["passed"]]
    return f"{step['step']}: {step['detail']} {step['fix']}"


def assert_nothing_is_left(hook, report):
    shop = hook.account
    assert report["steps"][-1]["passed"]
    assert all(each.get("deleted") for each in shop.customers.values())
    assert not any(each["active"] for each in (*shop.prices.values(), *shop.products.values()))
    assert all(each["status"] == "canceled" for each in shop.subscriptions.values())
    assert not [each for each in shop.invoices.values() if each["status"] in ("draft", "open")]
    assert all(each["status"] == "expired" for each in shop.sessions.values())
    hook.stripe.deliver_to_endpoints()
    hook.drain()
    for table in (hook.deployment.state_table, hook.deployment.log_table):
        assert report["user_id"] not in str(hook.client("dynamodb").scan(TableName=table))


def test_a_sound_stack_passes_every_step_and_nothing_is_left(hook, verify):
    stored_key = hook.stripe.restricted_key(*documented("Always"))
    hook.set_secret(hook.deployment.api_key_secret_id, stored_key)

    report = verify()

    assert (report["code"], report["passed"]) == (0, True)
    assert [(each["step"], each["passed"]) for each in report["steps"]] == [
        (s, True) for s in STEPS
    ]
    assert [each["outcome"] for each in report["assumptions"]] == ["holds"] * 6
    told = {each.type for each in hook.changes() if each.user_id == report["user_id"]}
    assert {"user.access.granted", "invoice.paid", "refund.succeeded", "user.access.revoked"} < told
    assert_nothing_is_left(hook, report)
    secret = hook.client("secretsmanager").get_secret_value
    assert secret(SecretId=hook.deployment.api_key_secret_id)["SecretString"] == stored_key


def test_a_thin_endpoint_and_the_stacks_own_user_key_pass_too(hook, connect, verify):
    hook.pipeline.configure({"BILLHOOK_USER_ID_KEY": "team", "BILLHOOK_LIFETIME_PRICES": "ltd"})
    assert connect("--thin", "--yes").code == 0
    report = verify()
    assert report["passed"]
    assert "sends thin events" in report["steps"][1]["detail"]


def test_a_person_is_warned_asked_for_the_key_and_shown_each_step(
    hook, prod, verify, at_terminal, monkeypatch
):
    monkeypatch.delenv("STRIPE_SECRET_KEY")
    at_terminal("y\n", hidden=hook.stripe.api_key)
    ran = prod("verify")
    assert "your app's handlers will run" in ran.err
    lines = [line.split() for line in ran.out.splitlines()]
    assert [(line[0], line[1], line[3]) for line in lines[:11]] == [("ok", s, "s") for s in STEPS]
    assert ran.out.endswith("verify passed.\n")


def test_nothing_is_made_without_a_yes(hook, prod, verify, at_terminal):
    assert "Pass --yes" in prod("verify").err
    at_terminal("n\n")
    assert prod("verify").code == 1
    assert not hook.account.customers


def test_a_live_stack_is_refused(hook, prod, verify):
    resources.describe(hook.client, replace(hook.deployment, mode="live"))
    ran = prod("verify", "--yes")
    assert (ran.code, "is a live deployment" in ran.err) == (2, True)
    assert not hook.account.customers


@pytest.mark.parametrize(
    ("key", "error"),
    [
        ("sk_live_0123456789", "The API key is for live mode"),
        ("rk_live_0123456789", "The API key is for live mode"),
        ("pk_test_0123456789", "starts with sk_test_"),
        ("", "starts with sk_test_"),
    ],
)
def test_a_live_key_or_no_key_is_refused_before_it_is_sent(
    hook, prod, verify, monkeypatch, key, error
):
    monkeypatch.setenv("STRIPE_SECRET_KEY", key)
    hook.stripe.reads.clear()
    ran = prod("verify", "--yes")
    assert ran.code in (1, 2)
    assert error in ran.err
    assert not hook.stripe.reads


def test_a_stored_secret_that_is_not_the_endpoints_is_found_before_anything_is_made(hook, verify):
    hook.set_secret(hook.deployment.signing_secret_id, "whsec_another")
    told = failure(verify())
    assert told.startswith("endpoint: The stored signing secret is not that of")
    assert "`billhook rotate-secret --env prod`" in told
    assert not hook.account.customers


def test_a_secret_that_was_rolled_in_stripe_is_named_as_the_cause(hook, verify, endpoint):
    endpoint.secret = "whsec_rolled"
    report = verify()
    assert failure(report).startswith("subscribe: No webhook was accepted in 1 s. Most likely the")
    assert "`billhook rotate-secret --env prod`" in failure(report)
    assert_nothing_is_left(hook, report)


def test_a_result_that_only_the_catch_up_brings_does_not_pass(hook, verify, endpoint, before_aws):
    def catch_up():
        hook.clock.skip(minutes=10)
        hook.reconcile(task="catch_up")
        hook.drain()

    before_aws["Query"] = catch_up
    assert "No webhook was accepted" in failure(verify())
    assert "user.access.granted" in hook.announced()


@pytest.mark.parametrize(
    "missing", ["invoice.paid", "checkout.session.completed", "refund.created"]
)
def test_a_missing_event_type_is_named(verify, endpoint, missing):
    endpoint.enabled_events.remove(missing)
    assert failure(verify()) == (
        f"endpoint: {endpoint.id} does not send {missing}. Run `billhook connect --env prod`."
    )


def test_a_disabled_endpoint_is_named(verify, endpoint):
    endpoint.enabled = False
    assert "no enabled endpoint for this stack. Run `billhook connect" in failure(verify())


@pytest.mark.parametrize(
    ("lacking", "name"),
    [("charges", "Charges and Refunds"), ("customers", "Customers"), ("events", "Events")],
)
def test_a_permission_that_the_stacks_key_lacks_is_named(hook, verify, lacking, name):
    key = hook.stripe.restricted_key(*READS - {lacking})
    hook.set_secret(hook.deployment.api_key_secret_id, key)
    assert failure(verify()).startswith(f"key: The stack's key may not read {name}")


@pytest.mark.parametrize("stored", ["unset", "sk_test_revoked", "sk_live_0123456789"])
def test_a_stack_without_a_working_key_is_told_to_connect(hook, verify, stored):
    hook.set_secret(hook.deployment.api_key_secret_id, stored)
    assert "Run `billhook connect --env prod` with a test key" in failure(verify())


@pytest.mark.parametrize(
    ("lacking", "told"),
    [
        ("customers", "subscribe: The sandbox key that you gave may not write Customers"),
        ("prices", "subscribe: The sandbox key that you gave may not write Prices"),
        ("charges", "refund: The sandbox key that you gave may not write Charges and Refunds"),
    ],
)
def test_a_permission_that_the_given_key_lacks_is_named(hook, verify, monkeypatch, lacking, told):
    key = hook.stripe.restricted_key(*PERMISSIONS - {f"{lacking}:write"})
    monkeypatch.setenv("STRIPE_SECRET_KEY", key)
    report = verify()
    assert failure(report).startswith(told)
    assert_nothing_is_left(hook, report)


def test_a_given_key_that_stripe_refuses_is_not_taken_for_the_stacks(verify, monkeypatch):
    monkeypatch.setenv("STRIPE_SECRET_KEY", "sk_test_revoked")
    told = failure(verify())
    assert "Stripe refuses the sandbox key that you gave" in told
    assert "connect" not in told


def test_a_key_of_another_sandbox_is_named(hook, verify, on_request):
    on_request(
        "POST", "/customers", lambda a: hook.stripe.faults.missing.add(json.loads(a[2])["id"])
    )
    assert "is of another sandbox" in failure(verify())


def test_an_event_that_fails_in_the_consumer_is_shown_with_its_cause(hook, verify, on_request):
    on_request("POST", "/refunds", lambda _: hook.stripe.faults.forbidden.add("/v1/disputes"))
    told = failure(verify())
    assert told.startswith("refund: refund.created arrived, and then failed: GET /v1/disputes gave")
    assert "the permission that `billhook doctor --env prod` names" in told


def test_a_queue_that_is_not_worked_is_not_taken_for_a_wrong_secret(hook, verify, before_aws):
    def deliver_only():
        hook.stripe.deliver_to_endpoints()

    before_aws["Query"] = deliver_only
    report = verify()
    assert "events are waiting in the queue" in failure(report)
    assert_nothing_is_left(hook, report)


@pytest.mark.parametrize(
    ("after", "sent"),
    [
        ("/customers", signal.SIGINT),
        ("/prices", signal.SIGTERM),
        ("/subscriptions", signal.SIGINT),
        ("/invoices", signal.SIGINT),
        ("/refunds", signal.SIGHUP),
    ],
)
def test_an_interrupt_in_the_midst_of_a_request_leaves_nothing(
    hook, verify, on_request, after, sent
):
    usual = signal.signal(sent, signal.default_int_handler)
    try:
        on_request("POST", after, lambda _: os.kill(os.getpid(), sent))
        report = verify()
        assert signal.getsignal(sent) is signal.default_int_handler
    finally:
        signal.signal(sent, usual)
    assert (report["code"], report["interrupted"], report["passed"]) == (130, True, False)
    assert "cancel" not in [each["step"] for each in report["steps"]]
    assert_nothing_is_left(hook, report)


def test_an_answer_that_is_lost_makes_no_second_object(hook, verify, on_request):
    losses = [(500, {}, b"{}")]
    on_request("POST", "/customers", lambda _: losses and losses.pop())
    assert verify()["passed"]
    assert (losses, len(hook.account.customers)) == ([], 1)


def test_an_invoice_that_could_not_be_paid_is_removed(hook, verify, on_request):
    def refuse(answer):
        hook.stripe.faults.fail_next(500, 3, path=f"/v1/invoices/{json.loads(answer[2])['id']}/pay")

    on_request("POST", "/invoices", refuse)
    report = verify()
    assert failure(report).startswith("invoice: POST /v1/invoices/")
    assert_nothing_is_left(hook, report)


def test_what_cannot_be_removed_is_named_and_the_rest_is_still_removed(hook, verify, on_request):
    on_request("POST", "/expire", lambda _: hook.stripe.faults.forbidden.add("/v1/prices/"))
    [told, [price, _], [product]] = (
        failure(verify()),
        hook.account.prices,
        hook.account.products.values(),
    )
    assert told.startswith(f"cleanup: {price} is left in Stripe")
    assert not product["active"]


@pytest.mark.parametrize(
    ("status", "path", "told"),
    [
        (400, "/v1/subscription_schedules", "downgrade: A request of Seller's failed: A simulated"),
        (403, "/v1/invoices/create_preview", "upgrade: The sandbox key that you gave may not do"),
    ],
)
def test_a_request_of_sellers_that_stripe_refuses_is_named(hook, verify, status, path, told):
    hook.stripe.faults.fail_next(status, path=path)
    report = verify()
    assert failure(report).startswith(told)
    assert_nothing_is_left(hook, report)


def test_an_upgrade_that_is_not_paid_fails_its_step(hook, verify, on_request):
    on_request("POST", "/refunds", lambda _: hook.account.declining.update(hook.account.customers))
    assert failure(verify()).startswith("upgrade: An upgrade came out as needs_payment")


def test_an_assumption_that_differs_is_reported_and_fails_nothing(hook, verify, monkeypatch):
    usual = hook.stripe.answer

    def answer(method, path, *rest):
        if method == "POST" and path.startswith("/v1/subscriptions/"):
            hook.account.lag("status=all")
        return usual(method, path, *rest)

    monkeypatch.setattr(hook.stripe, "answer", answer)
    report = verify()
    assert report["passed"]
    differing = [e["assumption"] for e in report["assumptions"] if e["outcome"] == "differs"]
    assert differing == ["lists_are_current"]
