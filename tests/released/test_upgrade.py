"""Today's functions take over the tables and the queue that each release left."""

from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import msgspec
import pytest

from tests.released import commands, stored, stories
from tests.released.recorded import LAST, recorded

pytestmark = pytest.mark.xdist_group("upgrade")

LOCKED_OUT = {"sub_bysession1": "u_session", "sub_early1": "u_renewed_before_the_backfill"}
"""Payers whose user 0.1.0 failed to find."""
DERIVED = ("known", "customer_id", "customer_ids")
"""The fields of `Access` that are worked out from its row, and not copied."""


def read_back(hook, rows):
    """Each of the rows that an app can ask for, and what `Billing` gives for it."""
    return [
        (row, getattr(hook.billing, row["kind"])(row["id"], account=row["account"]))
        for row in rows
        if row["kind"] in ("user", "customer", "subscription", "order", "invoice")
    ]


@contextmanager
def stage(hook, rows):
    seen, outcome = len(hook.changes()), SimpleNamespace()
    hook.clock.skip(hours=2)
    yield outcome
    hook.drain()
    outcome.changes = hook.changes()[seen:]
    outcome.left = hook.queue.depth().total + hook.dlq.depth().total
    outcome.read = read_back(hook, rows)


def drift(hook, rows):
    report = hook.reconcile(task="sweep")
    assert report["finished"]
    assert report["subscriptions_listed"] >= len(rows) / 10
    return report["drift"]


def under_new_ids(events):
    # A forwarded event is announced once per id, so its twin would rightly be news.
    handled = (event for event in events if event.type != stories.FORWARDED)
    return [replace(event, id=f"evt_again{number}") for number, event in enumerate(handled)]


@pytest.fixture(scope="module", params=stories.RECORDED_SHOPS)
def upgrade(emulator, request):
    release, shop = request.param
    released = recorded(f"stored{shop.suffix}", release)
    rows = [stored.plain(item) for item in released["state_table"]]
    with stories.deployed(emulator, shop) as hook:
        stories.before_the_upgrade(hook, shop)
        stories.during_the_upgrade(hook)
        events = hook.stripe.take_events()
        stories.set_clock(hook, stories.UPGRADED)
        for table in stored.TABLES:
            stored.load(hook, table, released[table])
        found = SimpleNamespace(release=release, shop=shop, opened=read_back(hook, rows))
        # To the emulator's stream, loading a change looks like making one.
        hook.drain_stream()

        with stage(hook, rows) as found.queue:
            for body in released["queue"]:
                hook.queue.send_body(body)
        with stage(hook, rows) as found.sweep:
            found.sweep.drift = drift(hook, rows)
            hook.reconcile(task="catch_up")
        # The events too must meet the rows as they were left, not as the sweep has filled them in.
        stored.load(hook, "state_table", released["state_table"])
        with stage(hook, rows) as found.events:
            hook.deliver(under_new_ids(events))
        with stage(hook, rows) as found.second_sweep:
            found.second_sweep.drift = drift(hook, rows)

        found.answers = commands.answers(hook)
    return found


def test_the_released_rows_open_whole(upgrade):
    for row, read in upgrade.opened:
        shown = msgspec.to_builtins(read)
        model = type(read).__name__
        fields = recorded("names", upgrade.release)[f"billhook.{model}"]["members"]["()"]["takes"]
        # Since 0.3.0 a row leaves out the fields that have their defaults.
        copied = fields.keys() & row.keys() - set(DERIVED if model == "Access" else ())
        was = {name: row[name] for name in copied}
        if "features" in was:
            was["features"] = was["features"] or []
        if row.get("erased") and "line_items" in was:
            was["line_items"] = [each | {"description": None} for each in was["line_items"]]
        assert stored.holds(shown, was), row["pk"]
        if row.get("customers") is not None:
            assert (read.customer_id, {*read.customer_ids}) == (
                row["customer_id"],
                {*row["customers"]},
            )


def test_what_was_on_the_queue_is_applied_once(upgrade):
    changes = [(change.type, change.user_id) for change in upgrade.queue.changes]
    assert (changes, upgrade.queue.left) == ([("order.paid", "u_queued")], 0)


STAGES = pytest.mark.parametrize("name", ["sweep", "events", "second_sweep"])


@STAGES
def test_nothing_is_announced_again(upgrade, name):
    outcome = getattr(upgrade, name)
    # That a payer who was locked out now has access is news, unless they are older than billhook.
    types = ("user.access.granted", "user.changed", "subscription.changed")
    let_in = [(type, "u_session") for type in types]
    if upgrade.release != "0.1.0":
        let_in = []
    changes = [(change.type, change.user_id) for change in outcome.changes]
    assert [change for change in changes if change not in let_in] == []
    assert len(changes) == len(set(changes))
    assert outcome.left == 0


def test_no_drift_is_counted(upgrade):
    assert (upgrade.sweep.drift, upgrade.second_sweep.drift) == (0, 0)


@STAGES
def test_nothing_changes_its_user_and_nobody_loses_access(upgrade, name):
    for row, read in getattr(upgrade, name).read:
        if row["kind"] in ("user", "customer"):
            assert read.active == row["active"], row["pk"]
            assert list(read.features) == (row.get("features") or []), row["pk"]
            assert stored.holds(msgspec.to_builtins(read.purchases), row.get("purchases", [])), row[
                "pk"
            ]
        elif row.get("user_id") or row["kind"] == "subscription":
            assert read.user_id in (row.get("user_id"), LOCKED_OUT.get(row["id"], "")), row["pk"]


def test_the_commands_work_on_the_rows_and_keep_their_json_keys(upgrade):
    assert upgrade.answers.keys() == commands.COMMANDS.keys()
    # A stored change is printed as it was stored, so an older one lacks the last release's keys.
    for command, answer in upgrade.answers.items() if upgrade.release == LAST else ():
        assert commands.lost_keys(command, answer, upgrade.shop) == []
