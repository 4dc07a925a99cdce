import pytest

from billhook.errors import ReconcileFailed
from billhook.formats.cursors import CatchUpCursor, SweepCursor
from billhook.models import Order
from billhook.store.cursors import Cursors
from tests.functions.reconciler.world import World
from tests.world import DAY, HOUR


@pytest.mark.parametrize("task", ["catch_up", "sweep"])
def test_a_task_takes_calls_and_time_linear_in_the_connected_accounts(task):
    def cost(accounts):
        world = World()
        world.connect(accounts)
        world.in_steps(task)
        return world.network.calls.total(), world.scheduler.elapsed

    few, many = cost(40), cost(240)
    assert many[0] / few[0] < 6.3
    assert many[1] / few[1] < 6.6


def test_each_job_reaches_every_account_though_no_run_has_time_for_all(world, small_pages):
    accounts = world.connect(12)
    cursors, ids = Cursors(world.store.state), [each.id for each in accounts]
    for hour in range(12):
        # Your own account alone has more events than a run can list.
        for _ in range(9):
            world.account.checkout()
        world.skip(HOUR)
        assert not world.reconcile(seconds=0)["finished"]
        assert len(cursors.get_many(SweepCursor, ids)) == hour + 1
    assert cursors.get(SweepCursor).finished_at
    for kind in (CatchUpCursor, SweepCursor):
        assert [bool(each.finished_at) for each in cursors.get_many(kind, ids)] == [True] * 12


def test_a_scheduled_run_does_not_carry_a_requested_sweep_past_any_account(world):
    accounts = world.connect(4)
    world.reconcile()
    for account in accounts:
        world.older_subscribers(1, account)
    first = world.reconcile(task="sweep", seconds=0)
    world.reconcile()
    assert world.reconcile(task="sweep", began_at=first["began_at"])["finished"]
    world.settle()
    assert all(world.user("u_0", each.id).active for each in accounts)


def test_a_disconnected_account_is_retired_with_its_rows_and_returns_with_an_event(world):
    staying, leaving = world.connect(2)
    first = leaving.checkout()
    world.play()
    world.stripe.disconnect(leaving.id)
    missed = staying.checkout()
    world.stripe.take_events()

    report = world.reconcile()
    world.settle()
    assert report["accounts_refused"] == report["accounts_retired"] == [leaving.id]
    assert world.store.get(Order, staying.id, missed)
    assert world.store.get(Order, leaving.id, first)
    world.skip(DAY)
    assert world.reconcile()["accounts_refused"] == []

    world.stripe.reconnect(leaving.id)
    missed = leaving.checkout()
    world.stripe.take_events()
    leaving.checkout()
    world.play()
    world.reconcile()
    world.settle()
    assert world.store.get(Order, leaving.id, missed)


def test_a_key_that_lacks_a_permission_retires_nobody(world):
    world.connect(2)
    world.stripe.faults.forbidden.add("/v1/events")
    with pytest.raises(ReconcileFailed, match="403"):
        world.reconcile()
    assert len(list(world.store.accounts.covered())) == 2


def test_messages_that_back_off_for_a_refused_account_hold_up_nobody(world):
    [refused] = world.connect(1)
    for _ in range(101):
        refused.checkout()
    missed = world.account.checkout()
    world.deliver(each for each in world.stripe.take_events() if each.account)
    world.stripe.disconnect(refused.id)
    world.skip(HOUR)
    world.work(30)
    assert len(world.queue.waiting) == 101
    assert world.reconcile()["skipped"] is None
    world.work(10)
    assert world.store.get(Order, None, missed)


def test_an_account_that_fails_is_named_and_a_requested_task_goes_on(world):
    world.connect(3)
    reads = iter(range(100))
    world.network.weather = lambda path: (
        "stripe 500" if path == "/v1/events" and next(reads) == 1 else None
    )
    report = world.reconcile(task="catch_up")
    assert (report["finished"], report["accounts_failed"]) == (True, ["acct_00002"])
    assert world.stripe.reads.count("/v1/events") == 4
