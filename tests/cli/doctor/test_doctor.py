from datetime import UTC, datetime, timedelta

import pytest
from werkzeug import Response

from billhook import __version__
from billhook.cli.target import Target
from billhook.formats.cursors import (
    CatchUpCursor,
    HistoryCursor,
    HistoryPosition,
    OrdersCursor,
    SweepCursor,
)
from billhook.formats.messages import Message
from billhook.local.server import serve
from billhook.store.cursors import Cursors
from tests.cli.stacks import (
    answer,
    dead_order,
    delivered,
    denied,
    describe,
    documented,
    endpoint_by_hand,
    endpoints,
    refused,
)


@pytest.fixture
def endpoint(hook, connect):
    """That of a healthy deployment."""
    connect()
    hook.reconcile()
    return endpoints(hook)[0]


def found(run, level="problem"):
    """What doctor says at this level, by check. Each such finding comes with its fix."""
    ran = run("doctor", "--json")
    assert ran.code == (0 if ran.json["healthy"] else 3)
    assert ran.json["healthy"] == all(each["level"] != "problem" for each in ran.json["findings"])
    at_level = [each for each in ran.json["findings"] if each["level"] == level]
    assert all(each["fix"] for each in at_level)
    return {each["check"]: f"{each['detail']} {each['fix']}" for each in at_level}


def only_warnings(run):
    """What doctor warns of, given that it finds no problem."""
    ran = run("doctor", "--json")
    assert ran.code == 0, ran.out
    return found(lambda *_: ran, "warning")


def test_a_healthy_deployment_passes_every_check_and_nothing_is_queued(hook, prod, endpoint):
    describe(hook, alarm_prefix="local: ")
    ran = prod("doctor", "--json")

    assert ran.code == 0
    assert {each["level"] for each in ran.json["findings"]} == {"ok"}
    assert [each["check"] for each in ran.json["findings"]] == [
        "version",
        *("api_key", "permissions", "endpoint", "event_types", "signing_secret", "signatures"),
        *("ping", "backlog", "bulk_backlog", "dlq", "alarms", "concurrency", "catch_up", "sweep"),
        *(
            "review",
            "index",
            "undecodable",
            "users",
            "usage",
            "usage_backups",
            "paying_twice",
        ),
    ]
    assert hook.sent == []


def test_a_new_stack_is_told_to_connect(prod):
    problems = found(prod)
    assert problems.keys() == {"api_key", "ping"}
    assert "`billhook connect --env prod`" in problems["api_key"]
    assert found(prod, "warning").keys() == {"catch_up", "sweep"}


def test_doctor_catches_a_wrong_secret_although_its_ping_passes(hook, prod, endpoint):
    hook.set_secret(hook.deployment.signing_secret_id, "whsec_fromStripeListen")
    problems = found(prod)
    assert problems.keys() == {"signing_secret"}
    assert f"rotate-secret --endpoint {endpoint.id}" in problems["signing_secret"]


def test_doctor_catches_a_disabled_endpoint(prod, endpoint):
    endpoint.enabled = False
    assert "is disabled" in found(prod)["endpoint"]


@pytest.mark.parametrize("type", ["invoice.paid", "invoice.voided"])
def test_doctor_catches_a_missing_event_type(prod, endpoint, type):
    endpoint.enabled_events.remove(type)
    assert f"lacks {type}." in found(prod)["event_types"]


@pytest.mark.parametrize(
    ("key", "detail"), [("sk_live_0123456789", "for live mode"), ("sk_test_0123456789", "gave 401")]
)
def test_doctor_catches_a_wrong_key(hook, prod, endpoint, key, detail):
    hook.set_secret(hook.deployment.api_key_secret_id, key)
    assert detail in found(prod)["api_key"]


def test_doctor_catches_an_endpoint_of_the_other_mode(hook, prod, endpoint):
    hook.account.world.livemode = True
    assert "not in test mode" in found(prod)["endpoint"]


def test_doctor_names_each_permission_that_the_key_lacks(hook, prod, connect):
    connect("--thin")
    hook.stripe.faults.forbidden |= {"/v1/payment_intents", "/v2/core/events", "/v1/webhook"}
    problems = found(prod)
    assert "Payment Intents, Webhook Endpoints, Events (v2)." in problems["permissions"]
    assert "Not checked" in problems["endpoint"]


def test_doctor_catches_an_endpoint_that_points_elsewhere(prod, endpoint):
    endpoint.url = "https://example.com/old"
    assert "no endpoint for" in found(prod)["endpoint"]


def test_a_second_endpoint_is_a_problem_only_while_enabled(hook, prod, endpoint):
    second = endpoint_by_hand(hook, thin=True)
    assert second.id in found(prod)["endpoint"]
    second.enabled = False
    assert found(prod) == {}


def test_what_doctor_cannot_be_sure_of_is_a_warning(hook, prod):
    hook.set_secret(hook.deployment.api_key_secret_id, hook.stripe.api_key)
    hook.set_secret(hook.deployment.signing_secret_id, endpoint_by_hand(hook).secret)
    hook.store.accounts.note("acct_1", None)

    assert {"signing_secret", "event_types", "endpoint"} <= only_warnings(prod).keys()


@pytest.mark.parametrize(("count", "level"), [(1, "warning"), (5, "problem")])
def test_a_secret_rolled_only_in_stripe_shows_as_rejections(hook, prod, endpoint, count, level):
    datum = {
        "MetricName": "SignaturesRejected",
        "Dimensions": [{"Name": "service", "Value": hook.deployment.name}],
        "Timestamp": datetime.now(UTC) - timedelta(minutes=5),
        "Value": count,
    }
    hook.client("cloudwatch").put_metric_data(Namespace="Billhook", MetricData=[datum])
    assert "rotate-secret" in found(prod, level)["signatures"]


def test_a_ping_just_after_connect_waits_for_the_receivers_cache(hook, prod, connect):
    hook.account.checkout()
    assert hook.stripe.deliver(hook.url) == [503]
    connect()
    assert found(prod) == {}


def test_a_receiver_that_refuses_the_ping_is_a_problem(hook, prod, endpoint):
    assert delivered(hook) == [200]
    hook.clock.skip(hours=1)
    assert "this machine's clock" in found(prod)["ping"]


def test_a_receiver_that_does_not_answer_is_a_problem(hook, prod, endpoint):
    with serve(hook.stripe) as closed:
        describe(hook, webhook_url=closed)
    assert "did not answer" in found(prod)["ping"]


def test_a_ping_that_allowed_ips_turns_away_is_only_a_warning(deploy, announce, cli):
    announce(deploy(allowed_ips="192.0.2.1"))
    assert found(lambda *words: cli(*words, "--env", "local"), "warning").keys() == {"ping"}


def test_doctor_shows_dead_letters_a_backlog_alarms_and_a_stale_reconciler(hook, prod, endpoint):
    hook.stripe.signing_secret = endpoint.secret
    dead_order(hook)
    for _ in range(101):
        hook.queue.send(Message.repair(None, "cus_1", "sub_1", hook.clock.now()))
    Cursors(hook.store.state).put(CatchUpCursor(finished_at=hook.clock.now() - timedelta(hours=4)))
    describe(hook, alarm_prefix="local: ")
    cloudwatch = hook.client("cloudwatch")
    for name in ("local: drift", "another: drift"):
        cloudwatch.put_metric_alarm(
            AlarmName=name,
            AlarmDescription=f"What to do about {name}",
            EvaluationPeriods=1,
            ComparisonOperator="GreaterThanThreshold",
        )
        cloudwatch.set_alarm_state(AlarmName=name, StateValue="ALARM", StateReason="test")

    problems = found(prod)

    assert problems.keys() == {"dlq", "alarms", "catch_up"}
    assert problems["alarms"] == "drift is ringing. What to do about local: drift"
    assert "101 waiting" in found(prod, "warning")["backlog"]


def test_a_check_that_aws_refuses_does_not_stop_the_others(prod, endpoint, before_aws):
    before_aws["GetQueueAttributes"] = denied
    ran = prod("doctor")
    assert ran.code == 3
    assert "Not checked. AWS refused GetQueueAttributes" in ran.out
    assert "Last finished" in ran.out


def test_a_local_pipeline_is_healthy_without_an_endpoint_or_a_schedule(hook, local):
    assert only_warnings(local) == {}
    hook.set_secret(hook.deployment.api_key_secret_id, "sk_test_0123456789")
    assert "billhook dev" in found(local)["api_key"]


def test_an_endpoint_under_public_url_is_found_and_pinged_there(hook, prod, endpoint):
    describe(hook, direct_webhook_url="https://abc.execute-api.example.com/webhooks/stripe")
    assert only_warnings(prod) == {}

    with serve(Response("Welcome to our shop.")) as website:
        describe(hook, webhook_url=website, direct_webhook_url=hook.url)
        assert "not the receiver's" in found(prod)["ping"]
        assert "not to public_url" in found(prod, "warning")["endpoint"]


def test_alarms_that_nobody_gets_and_a_new_accounts_concurrency_are_warnings(
    hook, prod, endpoint, before_aws
):
    topic = "arn:aws:sns:us-east-1:123456789012:alarms"
    alarm = {"AlarmName": "local: drift", "StateValue": "OK", "AlarmActions": [topic]}
    before_aws["DescribeAlarms"] = answer(MetricAlarms=[alarm])

    def subscribed(arn):
        email = {"SubscriptionArn": arn, "Protocol": "email", "Endpoint": "ops@example.com"}
        before_aws["ListSubscriptionsByTopic"] = answer(Subscriptions=[email])

    describe(hook, alarm_prefix="local: ")
    subscribed(f"{topic}:1")
    assert found(prod, "warning") == {}

    subscribed("PendingConfirmation")
    before_aws["GetAccountSettings"] = answer(AccountLimit={"ConcurrentExecutions": 10})
    warnings = found(prod, "warning")
    assert "ops@example.com has not confirmed" in warnings["alarm_topic"]
    assert "region is 10." in warnings["concurrency"]

    before_aws["GetAccountSettings"] = before_aws["ListSubscriptionsByTopic"] = denied
    assert only_warnings(prod).keys() == {"alarm_topic", "concurrency"}

    subscribed("Deleted")
    describe(hook, alarm_prefix="local: ", mode="live")
    assert "Nobody gets the alarms" in found(prod, "warning")["alarm_topic"]


def test_a_setting_adds_to_what_the_key_and_the_endpoint_need(hook, prod, endpoint):
    key = hook.stripe.restricted_key(*documented("Always"), "webhook_endpoints:write")
    hook.set_secret(hook.deployment.api_key_secret_id, key)
    assert only_warnings(prod) == {}

    describe(hook, entitlements=True)
    problems = found(prod)
    assert "may not read Entitlements." in problems["permissions"]
    assert "active_entitlement_summary.updated" in problems["event_types"]

    hook.stripe.keys[key] |= {"entitlements"}
    assert prod("connect").code == 0
    assert list(only_warnings(prod)) == ["review"]


def test_a_refused_expansion_is_named_with_the_read_that_makes_it(hook, local):
    key = hook.stripe.restricted_key("subscriptions", "checkout_sessions", "invoices")
    hook.set_secret(hook.deployment.api_key_secret_id, key)
    lacking = found(local)["permissions"]
    assert "the customer of Subscriptions" in lacking
    assert "the payment_intent of Checkout Sessions" in lacking
    assert "line_items" not in lacking


def test_subscribers_without_a_user_and_skipped_objects_are_shown(hook, local, monkeypatch):
    hook.account.subscribe(metadata={"user_id": "u_1"})
    hook.account.create_subscription(hook.account.create_customer())
    odd = hook.stripe.connected("acct_1").subscribe().subscription
    hook.play()
    counted = found(local, "warning")["users"]
    assert "2 live subscriptions without a user." in counted
    assert "`billhook export subscriptions --without-user --env local`" in counted

    cursors = Cursors(hook.store.state)
    cursors.put(SweepCursor(without_user=7, skipped=(odd,)), "acct_1")
    cursors.put(CatchUpCursor(skipped=("evt_odd",)))
    monkeypatch.setattr("billhook.cli.doctor.state_checks.MOST_COUNTED", 2)
    warnings = found(local, "warning")
    assert "7 live subscriptions without a user at the last sweep" in warnings["users"]
    assert f"2 objects that could not be decoded: evt_odd, {odd}." in warnings["undecodable"]


def test_a_stack_with_a_later_patch_is_a_warning(hook, prod, endpoint):
    later = f"{__version__.rpartition('.')[0]}.99"
    describe(hook, version=later)
    assert f"is {__version__}, but the stack is {later}. Install" in only_warnings(prod)["version"]


@pytest.mark.parametrize(("kind", "flags"), [(OrdersCursor, ""), (HistoryCursor, " --history")])
def test_an_import_is_shown_with_what_it_skipped(hook, local, kind, flags):
    cursors = Cursors(hook.store.state)
    hook.store.accounts.note("acct_1", None)
    position = HistoryPosition(lists_left=("sessions",))
    cursors.put(kind(unfinished=position, skipped=("cs_odd",)), "acct_1")

    warnings = only_warnings(local)
    assert f"`billhook backfill{flags} --env local`" in warnings[kind.name]
    assert "cs_odd" in warnings["undecodable"]

    cursors.put(kind(finished_at=hook.clock.now()), "acct_1")
    assert only_warnings(local) == {}
    assert "import last finished" in local("doctor").out


@pytest.mark.parametrize(("hours", "warned"), [(23, False), (30, True)])
def test_a_sweep_that_is_no_longer_daily_is_a_warning(hook, local, hours, warned):
    now = hook.clock.now()
    swept = SweepCursor(started_at=now - timedelta(hours=hours), finished_at=now)
    Cursors(hook.store.state).put(swept)
    assert ("no longer daily" in only_warnings(local).get("sweep", "")) is warned


def test_the_review_is_shown_until_the_rows_have_followed_a_setting(
    hook, local, announce, monkeypatch
):
    monkeypatch.setattr("billhook.functions.reconciler.review.SCANNED_ROWS", 2)
    hook.reconcile()
    hook.pipeline.configure({"BILLHOOK_USER_ID_KEY": "team"})
    hook.deployment = hook.pipeline.deployment
    announce(hook)
    assert "yet to follow" in only_warnings(local)["review"]
    hook.reconcile(seconds=0)
    assert "2 of about" in only_warnings(local)["review"]
    hook.reconcile()
    assert only_warnings(local) == {}


def test_an_index_that_is_still_being_built_is_a_warning(hook, local, monkeypatch):
    def while_building(params, **_):
        return refused("ValidationException") if b"by_user" in params["body"] else None

    def client(self, *arguments, make=Target.client):
        made = make(self, *arguments)
        made.meta.events.register("before-call.dynamodb.Query", while_building)
        return made

    monkeypatch.setattr(Target, "client", client)
    [(check, warning)] = only_warnings(local).items()
    assert (check, "by_user is still being built" in warning) == ("index", True)


def test_users_who_pay_twice_for_one_price_are_counted(hook, local):
    account = hook.account
    account.create_price("free", amount=0)
    for user, price in [("u_two_plans", "pro"), ("u_two_plans", "team"), *[("u_free", "free")] * 2]:
        account.subscribe(reference=user, prices=[price])
    _, duplicate = (account.subscribe(reference="u_twice").subscription for _ in range(2))
    hook.stripe.connected("acct_1").subscribe(reference="u_two_plans")
    account.cancel_subscription(account.subscribe(reference="u_two_plans").subscription)
    hook.play()
    assert "1 user paying twice for one price: u_twice." in only_warnings(local)["paying_twice"]

    account.cancel_at_period_end(duplicate)
    hook.play()
    assert only_warnings(local) == {}


@pytest.fixture
def for_life(deploy, announce, cli):
    hook = announce(deploy(lifetime_prices="ltd"))
    return hook, lambda *words: cli(*words, "--env", "local")


def test_a_lifetime_deal_that_was_bought_twice_counts_until_it_is_refunded(for_life):
    hook, local = for_life
    for price in ("book", "book", "ltd", "ltd"):
        order = hook.account.checkout(reference="u_1", prices=[price])
    hook.play()
    assert "u_1" in only_warnings(local)["paying_twice"]

    hook.account.refund(order)
    hook.play()
    assert only_warnings(local) == {}


def test_a_table_too_large_to_read_whole_is_said_to_be(hook, local, before_aws, monkeypatch):
    monkeypatch.setattr("billhook.cli.doctor.sales_checks.MOST_PAGES", 1)
    before_aws["Scan"] = answer(Items=[], ScannedCount=1500, LastEvaluatedKey={"pk": {"S": "a"}})
    assert "cover 1,500 of its rows" in only_warnings(local)["sales"]
