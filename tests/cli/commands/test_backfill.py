"""`billhook backfill` against the reconciler and the consumers, all on a simulated clock."""

import io
import json
from collections import defaultdict
from datetime import timedelta
from types import SimpleNamespace

import pytest

from billhook.aws.queue import Queue
from billhook.cli.commands import reconcile
from billhook.cli.sales import Sales
from billhook.models import Order
from rigs.simulation.scheduler import START, Worker
from tests.functions.reconciler.world import World
from tests.world import LONG_AGO


@pytest.fixture
def backfill(cli, monkeypatch):
    """Runs the command in a world, whose consumers work meanwhile, as do any `others`."""

    def backfill(world, *flags, others=()):
        workers = [*world.workers, *others]

        def invoke(**request):
            report = world.reconcile(workers, **json.loads(request["Payload"]))
            return {"Payload": io.StringIO(json.dumps(report))}

        lifetime_prices = world.settings.get("lifetime_prices", ())
        target = SimpleNamespace(
            deployment=SimpleNamespace(reconciler_function="reconciler"),
            policy=SimpleNamespace(plans=world.catalog.to_plans(lifetime_prices)),
            store=world.store,
            is_local=False,
            client=lambda *_: SimpleNamespace(invoke=invoke),
            bulk_queue=Queue(world.sqs, world.bulk_queue.url),
            dlq=Queue(world.sqs, world.dlq.url),
            command=lambda words: f"`billhook {words}`",
        )
        clock = SimpleNamespace(now=world.clock.now, sleep=lambda s: world.work(s, others))
        monkeypatch.setattr(reconcile, "find", lambda common: target)
        monkeypatch.setattr(reconcile, "Clock", lambda: clock)
        # This world's DynamoDB has no filters. test_plans.py covers the check for lost keys.
        monkeypatch.setattr(reconcile, "scan_sales", lambda _: Sales())
        return cli("backfill", *flags)

    return backfill


def test_by_the_migration_guide_no_older_subscriber_is_refused_while_renewals_arrive(backfill):
    world = World(announce_from=START + timedelta(hours=3))
    signups = world.older_subscribers(200)
    stripe = Worker(world.scheduler)

    def renewals():
        for number in range(0, 90 * 37, 37):
            world.account.renew(signups[number % 200].subscription)
            world.deliver()
            stripe.sleep(1)

    stripe.start(renewals)
    world.work(10, [stripe])
    ran = backfill(world, others=[stripe])

    assert (ran.code, stripe.busy) == (0, True)
    while stripe.busy or world.queue.waiting:
        assert world.refused(200) == []
        world.work(10, [stripe])
    assert set(world.announced()) <= {"invoice.paid", "subscription.changed"}


def test_backfill_waits_for_its_repairs_and_counts_subscribers_without_a_user(backfill):
    world = World()
    world.older_subscribers(6)
    world.account.subscribe(created=LONG_AGO)
    ran = backfill(world)
    assert (ran.code, world.refused(6), "Reads are right." in ran.out) == (0, [], True)
    assert "1 subscription. To list them, run `billhook export subscriptions --w" in ran.err


@pytest.mark.parametrize("fault", ["forbidden", "missing"])
def test_backfill_does_not_exit_0_while_a_subscriber_cannot_be_synced(backfill, fault, monkeypatch):
    world = World()
    customer = world.older_subscribers(2)[1].customer
    if fault == "forbidden":
        world.stripe.faults.forbidden.add("/v1/checkout")
    else:
        world.stripe.faults.missing.add(customer)
        monkeypatch.setattr("billhook.functions.consumer.backoff.PERMANENT_RECEIVES", 1)
    ran = backfill(world)
    assert (ran.code, world.refused(2), "Reads are not right yet" in ran.err) == (3, [1], True)


def test_thirty_accounts_that_answer_403_are_retired_and_your_own_is_imported(backfill):
    world = World()
    world.older_subscribers(2)
    for account in world.connect(30):
        world.stripe.disconnect(account.id)
    ran = backfill(world, "--json")
    assert (ran.code, world.refused(2), len(ran.json["sweep"]["accounts_retired"])) == (3, [], 30)
    assert backfill(world).code == 0


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        (["--history"], {}),
        ([], {"lifetime_prices": ("book",)}),
        ([], {"catalog": {"allowances": {"credits": {"packs": {"book": 5}}}}}),
        ([], {"catalog": {"plans": {"pro": ["book"]}}}),
    ],
)
def test_backfill_waits_for_earlier_orders_if_asked_or_if_they_give_access(
    backfill, flags, settings
):
    world = World(**settings)
    order = world.account.checkout(reference="u_1", created=LONG_AGO)
    assert backfill(world, *flags).code == 0
    assert world.store.get(Order, None, order)


def lag_counts(world, monkeypatch):
    """Has SQS count each queue as it was a minute ago, as AWS says that it may."""
    exact, history = world.sqs.get_queue_attributes, defaultdict(list)

    def lagging(**request):
        now, counts = world.scheduler.now, history[request["QueueUrl"]]
        counts.append((now, exact(**request)))
        old = [answer for at, answer in counts if at <= now - 60]
        return old[-1] if old else {"Attributes": dict.fromkeys(counts[0][1]["Attributes"], "0")}

    monkeypatch.setattr(world.sqs, "get_queue_attributes", lagging)


def test_backfill_does_not_take_a_lagging_count_for_an_empty_queue(backfill, monkeypatch):
    world = World()
    orders = [world.account.checkout(created=LONG_AGO) for _ in range(400)]
    lag_counts(world, monkeypatch)

    assert backfill(world, "--history").code == 0
    assert len(world.store.get_many(Order, None, orders)) == 400


def test_backfill_does_not_give_up_on_repairs_that_a_lagging_count_hides(backfill, monkeypatch):
    world = World(entitlements=True)  # Each customer then takes a repair.
    world.older_subscribers(300)
    lag_counts(world, monkeypatch)

    assert (backfill(world).code, world.refused(300)) == (0, [])


def test_a_sale_that_cannot_be_imported_is_reported(backfill, monkeypatch):
    monkeypatch.setattr("billhook.functions.consumer.backoff.PERMANENT_RECEIVES", 1)
    world = World()
    world.stripe.faults.missing.add(world.account.checkout(created=LONG_AGO))
    ran = backfill(world, "--history")
    assert (ran.code, "`billhook dlq list`" in ran.err) == (3, True)
