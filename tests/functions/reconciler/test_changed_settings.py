"""A change of settings starts a sweep of every account, whatever the last sweep was doing."""

from billhook.formats.cursors import SweepCursor
from billhook.store.cursors import Cursors
from billhook.store.table import address
from tests.world import HOUR


def hourly(world, **request):
    world.skip(HOUR)
    report = world.reconcile(**request)
    world.settle()
    return report


def begin_a_long_sweep(world):
    """Store one page of 250 subscribers, with the review done."""
    world.older_subscribers(250)
    while not Cursors(world.store.state).get(SweepCursor).unfinished:
        hourly(world, seconds=0)


def test_a_sweep_finishes_though_a_setting_changes_while_it_is_under_way(world):
    begin_a_long_sweep(world)

    world.redeploy(lifetime_prices=("ltd",))
    hourly(world, seconds=0)

    assert hourly(world)["finished"]
    assert world.refused(250) == []


def test_a_sweep_that_0_3_left_stuck_recovers(world):
    begin_a_long_sweep(world)
    key = address("cursor#-#sweep")
    stuck = world.dynamodb.get_item(TableName="state", Key=key, ConsistentRead=True)["Item"]
    stuck = {name: value for name, value in stuck.items() if name != "settings"}
    world.dynamodb.put_item(TableName="state", Item=stuck | {"started_at": {"NULL": True}})

    assert hourly(world)["finished"]
    assert world.refused(250) == []


def test_another_user_id_key_reaches_every_account_within_the_hour(world):
    [connected] = world.connect(1)
    for account in (world.account, connected):
        account.subscribe(metadata={"user_id": "u_1", "team": "t_1"})
    world.play()
    hourly(world)

    world.redeploy(user_id_key="team")
    hourly(world)

    assert world.user("t_1").active
    assert world.user("t_1", connected.id).active
