"""One answer to which plans a user holds: in changes, in the row and from any `Billing`."""

import itertools
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from billhook import Billing, CatalogUnavailable
from billhook.formats.rows import CustomerRow
from rigs.simulation.scheduler import Worker

PLANS = {"pro": ["pro_monthly", "ltd"], "team": ["team_monthly"], "storage": ["storage_monthly"]}
CATALOG = {"plans": PLANS, "add_ons": ["storage"]}


@pytest.fixture
def world(simulate):
    return simulate(catalog=CATALOG)


def subscribe(world, *prices, quantity=1):
    signup = world.account.subscribe(reference="u_1", prices=prices, quantity=quantity)
    world.play()
    return signup


def told(world):
    changes = sorted(world.changes("user.changed"), key=lambda each: each.version)
    return [each.access.plans for each in changes]


def ask(world, billing, worker):
    return worker.finish(lambda: billing.user("u_1"), world.workers)


def test_the_change_that_grants_access_knows_the_plan(world):
    subscribe(world, "pro_monthly", quantity=3)
    [change] = world.changes("user.access.granted")
    access = change.access
    assert (access.has("pro"), access.quantity("pro"), access.plan) == (True, 3, "pro")
    assert (access.to_dict()["plans"], access.version) == ({"pro": 3}, change.version)


def test_the_plan_is_the_catalogs_last_that_is_no_add_on(world):
    subscribe(world, "storage_monthly")
    assert world.user("u_1").plan is None
    subscribe(world, "team_monthly")
    subscribe(world, "pro_monthly")
    assert (world.user("u_1").plan, len(world.user("u_1").plans)) == ("team", 3)


def test_a_one_time_price_that_a_plan_names_gives_that_plan(world):
    session = world.account.checkout(reference="u_1", items=[("ltd", 1, 9900)])
    world.play()
    assert world.user("u_1").plan == "pro"
    world.account.refund(session)
    world.play()
    assert told(world) == [{"pro": 1}, {}]


def test_a_one_time_price_on_a_plans_product_gives_no_plan(simulate):
    world = simulate(catalog={"plans": {"pro": ["prod_setup"]}})
    world.account.checkout(reference="u_1", items=[("setup", 1, 500)])
    world.play()
    assert not world.user("u_1").active


def test_an_add_on_with_a_quantity_of_0_is_not_held(world):
    subscribe(world, "pro_monthly")
    add_on = subscribe(world, "storage_monthly")
    world.account.update_subscription(add_on.subscription, quantity=0)
    world.play()
    access = world.user("u_1")
    assert (access.has("storage"), access.has("storage_monthly")) == (False, False)
    assert told(world) == [{"pro": 1}, {"pro": 1, "storage": 1}, {"pro": 1}]


def test_user_changed_comes_for_seats_and_plans_and_not_for_a_renewal(world):
    id, account = subscribe(world, "pro_monthly").subscription, world.account
    for step in (
        lambda: account.renew(id),
        lambda: account.update_subscription(id, quantity=2),
        lambda: account.update_subscription(id, prices=("team_monthly",), quantity=2),
        lambda: account.cancel_subscription(id),
    ):
        step()
        world.play()
    assert told(world) == [{"pro": 1}, {"pro": 2}, {"team": 2}, {}]


def test_an_edit_of_the_catalog_reaches_stored_rows_and_is_announced(world):
    signup = subscribe(world, "legacy_monthly")
    world.redeploy(catalog={"plans": {"pro": ["legacy_monthly"]}})
    world.an_hour_on()
    assert told(world) == [{}, {"pro": 1}]
    assert world.store.get(CustomerRow, None, signup.customer).plan == "pro"


def test_a_billing_without_a_catalog_follows_the_stacks_within_minutes(world):
    subscribe(world, "legacy_monthly")
    worker = Worker(world.scheduler)
    billing = world.billing(worker)
    assert ask(world, billing, worker).plans == {}
    world.redeploy(catalog={"plans": {"pro": ["legacy_monthly"]}})
    world.scheduler.now += 300
    assert ask(world, billing, worker).plans == {"pro": 1}


def test_an_apps_own_catalog_overrides_the_stacks(world):
    subscribe(world, "pro_monthly")
    worker = Worker(world.scheduler)
    billing = world.billing(worker, {"plans": {"paid": ["pro_monthly"]}})
    assert ask(world, billing, worker).plans == {"paid": 1}


@pytest.fixture
def stack(deploy, tmp_path):
    (path := tmp_path / "catalog.json").write_text('{"plans": {"pro": ["pro_monthly"]}}')
    hook = deploy(catalog=path)
    hook.account.subscribe(reference="u_1", prices=("pro_monthly",))
    hook.play()
    return hook


def counting(hook, refused=()):
    """A `Billing` as a deployed handler makes it, and the list of its calls to AWS."""
    calls, session = [], hook.pipeline.emulator.session

    class Watched:
        def client(self, service, **options):
            def note(model, **_):
                calls.append(model.name)
                if service in refused:
                    denied = {"Error": {"Code": "AccessDeniedException"}}
                    return type("Answer", (), {"status_code": 400}), denied
                return None

            client = session.client(service, **options)
            client.meta.events.register("before-call", note)
            return client

    return Billing(hook.deployment.state_table, session=Watched()), calls


def test_an_access_check_is_one_read_and_the_catalog_is_kept(stack):
    billing, calls = counting(stack)
    assert all(billing.user("u_1").has("pro") for _ in range(3))
    assert calls == ["GetItem", "GetParameter", "GetItem", "GetItem"]


def test_an_app_that_may_not_read_the_catalog_goes_by_the_rows_plans(stack):
    billing, calls = counting(stack, refused=["ssm"])
    assert all(billing.user("u_1").plan == "pro" for _ in range(3))
    assert calls.count("GetParameter") == 1
    with pytest.raises(CatalogUnavailable, match="grant_read"):
        _ = billing.plans


def test_the_manuals_plan_column_ends_right_in_any_order_of_deliveries(world):
    page = (Path(__file__).parents[2] / "docs" / "app.md").read_text()
    recipe = re.search(r"### Your own plan column.*?```python\n(.*?)```", page, re.DOTALL)[1]
    id = subscribe(world, "pro_monthly").subscription
    for price in ("storage_monthly", "team_monthly"):
        world.account.update_subscription(id, prices=(price,))
        world.play()
    events = [{"detail-type": e.type, "detail": e.to_dict()} for e in world.changes("user.changed")]

    for order in itertools.permutations(events + events[:1]):
        with closing(sqlite3.connect(":memory:")) as db:
            db.execute("CREATE TABLE users (id TEXT, plan TEXT, plan_version INTEGER DEFAULT 0)")
            db.execute("INSERT INTO users (id) VALUES ('u_1')")
            exec(recipe, app := {"db": db})
            for event in order:
                app["handler"](event, None)
            assert db.execute("SELECT plan FROM users").fetchall() == [("team",)]


def test_a_catalog_that_is_undone_within_the_hour_leaves_no_plan_behind(simulate):
    first = {"plans": {"basic": ["pro"]}}
    world = simulate(catalog=first)
    for _ in range(3):
        world.an_hour_on()
    world.redeploy(catalog={"plans": {"renamed": ["pro"]}})
    world.account.subscribe(reference="u_1")
    world.play()
    assert world.user("u_1").plans == {"renamed": 1}

    world.redeploy(catalog=first)
    world.an_hour_on()
    assert world.user("u_1").plans == {"basic": 1}
