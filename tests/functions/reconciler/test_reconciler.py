"""The reconciler over HTTP, with the real clients."""

import pytest
import stripe

from billhook.errors import ReconcileFailed
from billhook.formats.metrics import METRIC_DIMENSION, METRIC_NAMESPACE, Metric
from billhook.formats.routes import subscribed_types
from billhook.store.table import address


def register(hook, *, thin=False):
    api = stripe.StripeClient(
        hook.stripe.api_key, base_addresses={"api": hook.deployment.stripe_api}
    )
    made = api.v2.core.event_destinations.create(
        {
            "name": "billhook",
            "type": "webhook_endpoint",
            "event_payload": "thin" if thin else "snapshot",
            "enabled_events": subscribed_types(hook.deployment, thin=thin),
            "webhook_endpoint": {"url": hook.url},
        }
    )
    return hook.stripe.endpoints[made.id]


def subscriptions(hook, count, account=None, **fields):
    account = account or hook.account
    return [account.create_subscription(account.create_customer(), **fields) for _ in range(count)]


def unlike_stripe(hook):
    def stored(id):
        found = hook.billing.subscription(id)
        return found and (found.status, found.items[0].quantity)

    return [
        id
        for id, theirs in hook.account.subscriptions.items()
        if stored(id) != (theirs["status"], theirs["items"]["data"][0]["quantity"])
    ]


def emitted(logs, metric):
    return [line[metric][0] for line in logs if metric in line]


@pytest.mark.parametrize("thin", [False, True])
def test_an_endpoint_disabled_for_nine_days_alarms_and_is_caught_up(hook, logs, thin, monkeypatch):
    monkeypatch.setattr("billhook.stripe.api.PAGE_SIZE", 2)
    endpoint = register(hook, thin=thin)
    hook.account.checkout()
    hook.play(thin=thin)
    assert hook.reconcile()["events_queued"] == 0
    endpoint.enabled = False
    for _ in range(3):
        hook.account.checkout()
    hook.clock.skip(days=9)
    assert hook.reconcile()["events_queued"] == 3
    hook.drain()
    assert hook.announced() == ["order.paid"] * 4

    endpoint.enabled = True
    hook.clock.skip(hours=1)
    hook.reconcile()
    del hook.stripe.endpoints[endpoint.id]
    hook.clock.skip(days=1)
    hook.reconcile()
    assert emitted(logs, "EndpointDisabled") == [0, 1, 0, 1]


def test_catch_up_leaves_alone_what_is_waiting_dead_or_discarded(hook):
    dead, discarded = (hook.account.checkout() for _ in range(2))
    hook.stripe.faults.missing.update({dead, discarded})
    hook.play()
    hook.store.log.record_discard(hook.event_row(hook.stripe.events[1]).message)
    hook.clock.skip(minutes=30)
    hook.account.checkout()
    hook.deliver()
    report = hook.reconcile(task="catch_up")
    assert (report["events_listed"], report["events_queued"]) == (2, 0)


def test_the_reconciler_stands_back_during_a_backlog(hook):
    subscriptions(hook, 1)
    hook.clock.skip(hours=1)
    for _ in range(101):
        hook.queue.send_body("waiting")
    report = hook.reconcile()
    assert (report["skipped"], report["events_listed"]) == ("backlog", 0)
    assert report["subscriptions_listed"] == 0


def test_an_event_that_appears_late_is_found_by_the_overlap(hook):
    hook.clock.skip(hours=2)
    hook.reconcile()
    hook.clock.skip(minutes=-30)
    hook.account.checkout()
    hook.clock.skip(minutes=90)
    assert hook.reconcile()["events_queued"] == 1


@pytest.mark.parametrize("announce_from", [None, "2999-01-01T00:00:00Z"])
def test_catch_up_never_reaches_behind_announce_from(deploy, announce_from):
    hook = deploy(announce_from=announce_from or "")
    hook.clock.skip(days=-1)
    hook.account.checkout()
    hook.clock.skip(days=1)
    assert hook.reconcile()["events_listed"] == 0


def test_catch_up_resumes_and_lists_over_twenty_types_some_unknown(deploy, small_pages):
    hook = deploy(forward_events=",".join(f"topup.kind_{n}" for n in range(15)))
    hook.account.emit("topup.kind_9", {"id": "tu_1", "object": "topup"})
    for _ in range(7):
        hook.account.checkout()
    reports = [hook.reconcile(task="catch_up", seconds=0)]
    while not reports[-1]["finished"]:
        reports.append(hook.reconcile(task="catch_up", seconds=0, began_at=reports[0]["began_at"]))
    assert list(filter(None, (report["events_queued"] for report in reports))) == [3, 3, 1, 1]


def test_after_forty_days_the_sweep_heals_both_ways(hook, logs, small_pages):
    changed, canceled, _ = subscriptions(hook, 3)
    hook.play()
    hook.account.update_subscription(changed, quantity=9)
    hook.account.cancel_subscription(canceled)
    hook.account.subscribe(reference="u_new")
    hook.clock.skip(days=40)
    assert hook.reconcile()["events_listed"] == 0
    hook.drain()
    assert unlike_stripe(hook) == []
    assert hook.billing.user("u_new").active
    hook.clock.skip(days=1)
    hook.reconcile()
    assert emitted(logs, "Drift") == [3, 0]


def test_the_first_sweep_imports_older_subscribers_without_drift_or_news(hook, small_pages):
    hook.clock.skip(days=-100)
    for number in range(4):
        hook.account.subscribe(reference=f"u_{number}")
    hook.clock.skip(days=100)
    first = hook.reconcile(task="sweep", seconds=0)
    second = hook.reconcile(task="sweep", seconds=0, began_at=first["began_at"])
    assert [(r["repairs_queued"], r["drift"]) for r in (first, second)] == [(3, 0), (1, 0)]
    assert hook.reconcile(task="sweep", began_at=first["began_at"])["finished"]
    hook.drain()
    assert all(hook.billing.user(f"u_{number}").active for number in range(4))
    assert hook.announced() == []


def test_a_sweep_on_request_finishes_an_old_pass_and_then_makes_its_own(hook, small_pages):
    ids = subscriptions(hook, 4)
    hook.play()
    assert not hook.reconcile(task="sweep", seconds=0)["finished"]
    hook.account.update_subscription(ids[-1], quantity=2)
    assert hook.reconcile(task="sweep")["drift"] == 1


def test_the_sweep_mends_a_lost_user_row_and_ignores_test_clocks(hook):
    hook.account.subscribe(reference="u_1")
    subscriptions(hook, 1, test_clock="clock_1")
    hook.play()
    table = hook.deployment.state_table
    hook.client("dynamodb").delete_item(TableName=table, Key=address("user#-#u_1"))
    assert hook.reconcile()["drift"] == 1
    hook.drain()
    assert hook.billing.user("u_1").active


def test_connected_accounts_seen_are_covered_and_a_lost_one_stops_nothing(hook):
    seller, gone = hook.stripe.connected("acct_1"), hook.stripe.connected("acct_2")
    [subscription] = subscriptions(hook, 1, seller)
    gone.checkout()
    hook.play()
    del hook.stripe._connected["acct_2"]
    seller.cancel_subscription(subscription)
    hook.clock.skip(days=40)
    order = seller.checkout()
    assert set(hook.reconcile()["accounts_refused"]) == {"acct_2"}
    hook.drain()
    assert hook.billing.subscription(subscription, account="acct_1").status == "canceled"
    assert hook.billing.order(order, account="acct_1")


@pytest.mark.parametrize(
    ("task", "path", "listed"), [("catch_up", "/v1/events", 8), ("sweep", "/v1/subs", 4)]
)
def test_a_position_that_stripe_has_forgotten_is_dropped(hook, small_pages, task, path, listed):
    subscriptions(hook, 4)
    first = hook.reconcile(task=task, seconds=0)
    hook.stripe.faults.fail_next(404, path=path)
    with pytest.raises(ReconcileFailed):
        hook.reconcile(task=task, seconds=0, began_at=first["began_at"])
    hook.drain()
    report = hook.reconcile(task=task)
    assert report["events_listed"] + report["subscriptions_listed"] == listed


def test_a_key_that_cannot_list_endpoints_fails_the_run_after_the_healing(hook):
    hook.stripe.faults.forbidden.add("/v1/webhook_endpoints")
    hook.account.checkout()
    with pytest.raises(ReconcileFailed, match="webhook_endpoints"):
        hook.reconcile()
    assert hook.queue.depth().total == 1


def test_it_is_quiet_until_the_key_is_set(hook, logs):
    hook.set_secret(hook.deployment.api_key_secret_id, "placeholder")
    assert hook.reconcile(source="aws.events", detail={})["skipped"] == "secret_not_set"
    assert ([line["level"] for line in logs], hook.stripe.reads) == (["INFO"], [])


def test_every_metric_is_emitted_under_the_deployments_name(hook, logs):
    hook.account.subscribe()
    hook.account.emit("customer.source.created", {"id": "card_1"})
    hook.stripe.deliver(hook.url, hook.stripe.events[:1], secret="whsec_wrong")
    hook.stripe.faults.fail_next(500)
    hook.fail_next("events.PutEvents", times=3)
    hook.play()
    hook.drain()
    hook.account.garble(hook.account.subscribe().subscription, "null_status")
    hook.reconcile()
    found = {
        (group["Namespace"], *group["Dimensions"][0], line[METRIC_DIMENSION], metric["Name"])
        for line in logs
        for group in line.get("_aws", {}).get("CloudWatchMetrics", [])
        for metric in group["Metrics"]
        if metric["Name"] in line
    }
    assert found == {(METRIC_NAMESPACE, METRIC_DIMENSION, "local", each.value) for each in Metric}
