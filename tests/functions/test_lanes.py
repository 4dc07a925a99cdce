"""A backlog of renewals is read by the page, and keeps no new payer waiting."""

import random

import pytest

from billhook import Invoice, Order, Subscription
from billhook.errors import StripeRateLimited
from billhook.formats.messages import Message
from billhook.functions.consumer import backoff, lanes
from billhook.stripe import api
from rigs.simulation.scheduler import START
from rigs.simulation.sqs import VISIBILITY_SECONDS
from tests.world import World

DAY = 86_400


def renewing(count, *, named=None, outcome="paid", gap=0, **settings):
    """A world in which so many older subscribers have just renewed, and their invoices."""
    world, start = World(**settings), START.timestamp()
    world.scheduler.now = start - 31 * DAY
    account = world.account
    signups = [
        account.subscribe(**named or {"metadata": {"user_id": f"u_{n}"}}) for n in range(count)
    ]
    world.stripe.take_events()
    world.scheduler.now = start
    invoices = {}
    for each in signups:
        invoices[account.renew(each.subscription, outcome=outcome)] = each.subscription
        world.scheduler.now += gap
    return world, invoices


def assert_all_renewed(world, invoices):
    for invoice, subscription in invoices.items():
        assert world.store.get(Invoice, None, invoice).user_id
        [item] = world.store.get(Subscription, None, subscription).items
        assert item.current_period_start == START
    paid = [change.invoice.id for change in world.changes("invoice.paid")]
    assert sorted(id for id in paid if id in invoices) == sorted(invoices)
    assert not world.dlq.bodies


@pytest.mark.parametrize("thin", [False, True])
def test_a_backlog_costs_a_fraction_of_a_read_a_renewal_and_a_new_payer_goes_first(thin):
    world, invoices = renewing(150, thin=thin)
    world.deliver()
    world.account.subscribe(reference="new")
    world.deliver()
    world.scheduler.run(world.workers, until=lambda: world.user("new").active)
    assert world.scheduler.elapsed < 10
    world.play()
    assert_all_renewed(world, invoices)
    assert len(world.stripe.reads) < 0.5 * len(invoices)


@pytest.mark.parametrize("payment_intents", [False, True])
@pytest.mark.parametrize("thin", [False, True])
def test_invoices_that_are_paid_an_hour_later_in_any_order_are_read_by_the_page(
    thin, payment_intents
):
    world, invoices = renewing(
        400, outcome="processing", gap=1 / 25, thin=thin, payment_intents=payment_intents
    )
    world.play(e for e in world.stripe.take_events() if e.type.startswith("customer."))
    world.scheduler.now += 3600
    world.stripe.reads.clear()
    for invoice in random.Random(0).sample(sorted(invoices), len(invoices)):
        world.account.retry_invoice(invoice, paid=True)
    world.play()
    assert_all_renewed(world, invoices)
    singly = len(invoices) * (3 if payment_intents else 1)
    assert len(world.stripe.reads) < singly / 2


def test_a_sparse_backlog_wastes_few_reads_on_pages():
    world, invoices = renewing(150, gap=20)
    world.play()
    assert_all_renewed(world, invoices)
    pages = [each for each in world.stripe.reads if each == "/v1/invoices"]
    assert 0 < len(pages) < 0.15 * len(world.stripe.reads)


@pytest.mark.parametrize("thin", [False, True])
@pytest.mark.parametrize(
    ("before", "deed"),
    [
        (
            {"status": "incomplete"},
            lambda account, id: account.update_subscription(id, status="active"),
        ),
        ({"prices": ["free"]}, lambda account, id: upgrade_with_a_new_period(account, id)),
    ],
    ids=["first payment", "upgrade from a free plan"],
)
def test_a_payer_whose_event_has_a_renewals_type_does_not_wait_with_them(before, deed, thin):
    world, _ = renewing(150, thin=thin)
    crowd = world.stripe.take_events()
    customer = world.account.create_customer({"user_id": "new"})
    subscription = world.account.create_subscription(customer, **before)
    world.play()
    world.scheduler.now += 60
    deed(world.account, subscription)
    began = world.scheduler.now
    world.deliver([*crowd, *world.stripe.take_events()])
    world.scheduler.run(world.workers, until=lambda: world.user("new").has("pro"))
    assert world.bulk_queue.sent > 150
    assert world.scheduler.now - began < 10


def upgrade_with_a_new_period(account, id):
    stored = account.subscriptions[id]
    item = account.new_item(stored, account.price("pro")) | {"current_period_start": account.now()}
    account.update_subscription(id, items=stored["items"] | {"data": [item]})


def test_an_order_does_not_wait_with_the_renewals_payments():
    world, _ = renewing(150, payment_intents=True)
    intent = world.account.create_payment_intent(
        customer=world.account.create_customer(), metadata={"user_id": "new"}
    )
    world.deliver()
    world.scheduler.run(world.workers, until=lambda: world.store.get(Order, None, intent))
    assert world.bulk_queue.sent > 300
    assert world.scheduler.elapsed < 10


def test_renewals_that_are_invoiced_by_mail_keep_no_new_payer_waiting():
    world, invoices = renewing(150)
    world.stripe.take_events()
    for subscription in invoices.values():
        world.account.update_subscription(subscription, collection_method="send_invoice")
        world.account.renew(subscription)
    world.deliver(each for each in world.stripe.take_events() if each.type == "invoice.sent")
    world.account.subscribe(reference="new")
    world.deliver()
    world.scheduler.run(world.workers, until=lambda: world.user("new").active)
    assert world.bulk_queue.sent > 100
    assert world.scheduler.elapsed < 6


def test_a_rate_limit_is_tried_again_within_seconds_and_then_backs_off_from_the_start():
    waits = [backoff.seconds(receives, StripeRateLimited()) for receives in range(1, 7)]
    assert max(waits[:4]) <= 2
    assert 48 <= waits[4] <= 60 < waits[5] <= 120


def test_a_new_payer_goes_first_although_the_queues_counts_lag():
    world, invoices = renewing(300)
    for queue in world.queues:
        queue.attributes = lambda before=queue.attributes(): before  # noqa: B008
    world.deliver()
    world.account.subscribe(reference="new")
    world.deliver()
    world.scheduler.run(world.workers, until=lambda: world.user("new").active)
    assert world.scheduler.elapsed < 10
    world.play()
    assert_all_renewed(world, invoices)


def test_with_entitlements_a_backlog_costs_little_more_than_a_read_a_renewal():
    world, invoices = renewing(200, entitlements=True)
    world.account.attach_features("pro", "sso")
    for customer in world.account.customers:
        world.account.set_entitlements(customer, ["sso"], announce=False)
    world.play()
    assert_all_renewed(world, invoices)
    assert all(world.user(f"u_{n}").has("sso") for n in range(200))
    assert len(world.stripe.reads) < 2 * len(invoices)


def test_a_few_renewals_stay_in_the_live_queue():
    world, invoices = renewing(10)
    world.play()
    assert_all_renewed(world, invoices)
    assert world.bulk_queue.sent == 0


@pytest.mark.parametrize("trouble", ["large pages", "all pages", "no user in the page"])
def test_what_a_page_cannot_settle_is_synced_singly(trouble):
    world, invoices = renewing(50, named={"reference": "u_1"} if trouble.startswith("no") else None)
    if trouble == "large pages":
        world.stripe.faults.expanded_page_limit = 30
    elif trouble == "all pages":
        world.network.weather = lambda path: "stripe 500" if path == "/v1/invoices" else None
    world.play()
    assert world.bulk_queue.sent
    assert_all_renewed(world, invoices)


def test_a_payer_who_pays_up_is_no_renewal_and_is_never_moved():
    world, invoices = renewing(1)
    [subscription] = invoices.values()
    assert [world.message(e.snapshot()).may_be_renewal for e in world.stripe.take_events()] == [
        True
    ] * 2
    for status in ("unpaid", "active"):
        world.account.update_subscription(subscription, status=status)
    assert not any(world.message(e.snapshot()).may_be_renewal for e in world.stripe.take_events())


def test_pages_are_shared_out_through_the_real_clients(deploy, monkeypatch):
    monkeypatch.setattr(lanes, "CROWDED_MESSAGES", 0)
    monkeypatch.setattr(api, "PAGE_SIZE", 4)
    hook = deploy(payment_intents=True)
    signups = [hook.account.subscribe(metadata={"user_id": f"u_{n}"}) for n in range(9)]
    hook.stripe.take_events()
    hook.account.world.every_event = True
    with hook.account.dated(hook.account.now()):
        invoices = [hook.account.renew(each.subscription) for each in signups]
    hook.deliver(hook.pipeline.subscribed(hook.stripe.take_events()))
    hook.clock.skip(seconds=60)
    hook.drain()
    assert sorted(change.invoice.id for change in hook.changes("invoice.paid")) == sorted(invoices)
    assert hook.stripe.reads.count("/v1/invoices") >= 2
    assert sum(path.startswith("/v1/invoices/") for path in hook.stripe.reads) <= 3
    assert hook.stripe.reads.count("/v1/invoice_payments") <= 3
    assert not hook.announced("order")


def test_a_crashed_reader_holds_up_its_window_only_for_a_while():
    world, invoices = renewing(150)
    world.deliver()
    world.scheduler.run(world.workers, until=lambda: "/v1/invoices" in world.stripe.reads)
    for worker in world.workers:
        worker.kill()
    world.workers = world.start_consumers()
    world.play()
    assert_all_renewed(world, invoices)
    assert world.scheduler.elapsed < 45 + VISIBILITY_SECONDS + 60


def test_a_failure_in_the_bulk_lane_backs_off_there(hook):
    signup = hook.account.subscribe(reference="u_1")
    repair = Message.repair(None, signup.customer, signup.subscription, hook.clock.now())
    hook.pipeline.bulk_queue.send(repair)
    hook.stripe.faults.fail_next(500)
    hook.drain()
    assert hook.billing.user("u_1").active
