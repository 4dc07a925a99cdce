import pytest

from billhook import Subscription
from billhook.stripe import holdings
from tests.functions.reconciler.world import World
from tests.world import DAY, HOUR, LONG_AGO


def total(reports, name):
    return sum(report[name] for report in reports)


def test_a_backfill_takes_a_few_reads_for_each_hundred_customers_and_announces_nothing(world):
    world.older_subscribers(300)
    reports = world.in_steps("sweep")
    assert (world.refused(300), world.announced()) == ([], [])
    assert (total(reports, "repairs_queued"), total(reports, "drift")) == (0, 0)
    assert total(reports, "subscriptions_listed") == total(reports, "customers_synced") == 300
    assert len(world.stripe.reads) <= 0.05 * 300


def test_what_a_page_cannot_settle_gets_one_repair(world):
    signups = world.older_subscribers(14)
    account = world.account
    for _ in range(11):
        account.create_subscription(signups[0].customer, created=LONG_AGO)
    linked_by_a_purchase = account.create_customer()
    account.checkout(customer=linked_by_a_purchase, reference="u_14", created=LONG_AGO)
    account.create_subscription(linked_by_a_purchase, created=LONG_AGO)
    account.create_subscription(account.create_customer(), created=LONG_AGO)
    world.in_steps("sweep", seconds=0)
    assert len(world.repairs()) == 3
    world.settle()
    assert world.refused(15) == []
    report = world.reconcile(task="sweep")
    assert (report["repairs_queued"], report["without_user"]) == (0, 12)


@pytest.mark.parametrize(("limit", "repairs"), [(25, 0), (5, 30)])
def test_pages_shrink_when_stripe_cannot_expand_them_and_then_repairs_do_it(world, limit, repairs):
    world.older_subscribers(30)
    world.network.on_answer = lambda worker, url, status: setattr(
        worker, "armed", "stripe timeout" if expanded_size(url) > limit else None
    )
    assert world.reconcile(task="sweep")["repairs_queued"] == repairs
    world.settle()
    assert world.refused(30) == []


def test_the_ordinary_pages_shrink_too(world):
    world.older_subscribers(30)
    world.stripe.faults.expanded_page_limit = 12
    assert world.reconcile(task="sweep")["subscriptions_listed"] == 30
    world.settle()
    assert world.refused(30) == []


@pytest.mark.parametrize("copy_holds_it", [False, True])
def test_an_expired_subscription_is_stored_whether_or_not_a_copy_holds_it(
    world, monkeypatch, copy_holds_it
):
    signups = world.older_subscribers(14)
    expired = world.account.create_subscription(signups[0].customer, status="incomplete_expired")
    world.stripe.take_events()
    embedded = holdings.embedded_holdings

    def as_stripe_may(customer):
        data = customer.subscriptions.json["data"]
        data[:] = [each for each in data if each["id"] != expired]
        if copy_holds_it and customer.id == signups[0].customer:
            data.append(world.account.subscriptions[expired])
        return embedded(customer)

    monkeypatch.setattr("billhook.bulk.copies.embedded_holdings", as_stripe_may)
    world.reconcile(task="sweep")
    world.settle()
    assert world.store.get(Subscription, None, expired).status == "incomplete_expired"
    report = world.reconcile(task="sweep")
    assert (report["drift"], report["repairs_queued"]) == (0, 0)


def expanded_size(url):
    return int(url.partition("limit=")[2].partition("&")[0]) if "r.subscriptions" in url else 0


@pytest.mark.parametrize("steps", [1, 3])
def test_an_interrupted_backfill_that_is_run_again_queues_each_repair_once(small_pages, steps):
    world = World()
    signups = world.older_subscribers(8)
    began_at = world.reconcile(task="sweep", seconds=0)["began_at"]
    for _ in range(steps - 1):
        world.reconcile(task="sweep", seconds=0, began_at=began_at)
    for _ in range(2):
        assert world.in_steps("sweep", seconds=0)[-1]["repairs_waiting"]
    assert sorted(world.repairs()) == sorted(each.subscription for each in signups)


def test_sessions_are_not_searched_for_longer_than_repairs_would_take(world, monkeypatch):
    monkeypatch.setattr("billhook.stripe.api.PAGE_SIZE", 12)
    world.older_subscribers(12)
    for _ in range(120):
        world.account.checkout(created=LONG_AGO + HOUR)
    assert world.reconcile(task="sweep")["repairs_queued"] == 6
    assert world.stripe.reads.count("/v1/checkout/sessions") == 6


def test_rows_of_the_first_release_are_filled_in_in_bulk_and_in_silence(world):
    world.older_subscribers(30)
    world.reconcile()
    for item in world.dynamodb.scan(TableName="state")["Items"]:
        if item["kind"]["S"] == "subscription":
            for name in ("revision", "checkout_user_id", "search_over"):
                item.pop(name, None)
            for name in ("id", "unit_amount", "currency", "interval", "interval_count"):
                del item["items"]["L"][0]["M"][name]
            world.dynamodb.put_item(TableName="state", Item=item)
    reports = []
    for _ in range(2):
        world.skip(DAY)
        reports.append(world.reconcile())
    assert [report["customers_synced"] for report in reports] == [30, 0]
    assert (total(reports, "drift"), total(reports, "repairs_queued")) == (0, 0)
    assert (world.refused(30), world.announced()) == ([], [])
