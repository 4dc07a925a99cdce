"""What the commands say of who holds which plan, and of prices that give none."""

import json

import pytest

from tests.cli.commands.test_export import rows
from tests.cli.doctor.test_doctor import found, only_warnings

CATALOG = {
    "plans": {
        "pro": ["pro", "ltd", "team"],
        "team": ["team"],
        "storage": ["storage"],
        "legacy": ["price_legacy"],
    },
    "add_ons": ["storage"],
    "allowances": {"credits": {"packs": {"pack": 50, "big": 500}}},
}


@pytest.fixture
def hook(deploy, tmp_path):
    (tmp_path / "catalog.json").write_text(json.dumps(CATALOG))
    return deploy(catalog=tmp_path / "catalog.json")


def move_key(account, key, *, product, interval="month"):
    account.create_price(f"new_{len(account.prices)}", product=product, interval=interval)
    account.transfer_lookup_key(key, to=f"new_{len(account.prices) - 1}")


def test_export_gives_each_user_what_billing_gives(hook, local):
    account = hook.account
    account.subscribe(reference="u_team", prices=["team", "storage"], quantity=3)
    left = account.subscribe(reference="=u_left")
    hook.stripe.connected("acct_1").subscribe(reference="u_team")
    hook.play()
    account.cancel_subscription(left.subscription)
    hook.play()

    lines = [json.loads(line) for line in local("export", "users", "--json").out.splitlines()]

    assert {(e["user_id"], e["account"]): (e["active"], e["plan"], e["plans"]) for e in lines} == {
        ("u_team", None): (True, "team", {"pro": 3, "team": 3, "storage": 3}),
        ("=u_left", None): (False, None, {}),
        ("u_team", "acct_1"): (True, "pro", {"pro": 1}),
    }
    for each in lines:
        access = hook.billing.user(each["user_id"], account=each["account"])
        assert each["version"] == access.version > 0
    [row] = rows(local("export", "users", "--account", "acct_1"))
    assert list(row.items())[:4] == [
        ("user_id", "u_team"),
        ("active", "true"),
        ("plan", "pro"),
        ("plans", '{"pro": 1}'),
    ]
    assert "'=u_left" in {each["user_id"] for each in rows(local("export", "users"))}
    assert local("export", "users", "--without-user").code == 2


def test_doctor_counts_the_users_who_pay_for_two_plans_that_are_no_add_ons(hook, local):
    account = hook.account
    for user, price in [("u_both", "team"), ("u_add_on", "team"), ("u_add_on", "storage")]:
        account.subscribe(reference=user, prices=[price])
    older = account.subscribe(reference="u_both", prices=["pro"]).subscription
    hook.play()

    warning = only_warnings(local)["two_plans"]
    assert warning.startswith("1 user paying for two plans that are no add-ons: u_both.")

    account.cancel_at_period_end(older)
    hook.play()
    assert only_warnings(local) == {}


@pytest.mark.parametrize("user", ["u_1", None])
def test_a_subscribers_price_that_lost_its_key_to_another_product_fails_and_is_named(
    hook, local, user
):
    signup = hook.account.subscribe(reference=user, prices=["pro"])
    move_key(hook.account, "pro", product="prod_pro_2")
    hook.play()

    ran = local("backfill")

    assert ran.code == 3
    assert "price_pro (1 payer)" in ran.err
    assert "Reads are right" not in ran.out
    assert "price_pro (1 payer)" in found(local)["lookup_keys"]

    hook.account.cancel_subscription(signup.subscription)
    hook.play()
    assert (local("backfill").code, found(local)) == (0, {})


def test_a_price_without_a_key_is_no_fault_if_a_plan_names_its_id(hook, local):
    hook.account.subscribe(reference="u_1", prices=["legacy"])
    move_key(hook.account, "legacy", product="prod_other")
    hook.play()
    assert only_warnings(local) == {}


@pytest.mark.parametrize("key", ["ltd", "pack"])
def test_a_one_time_price_that_could_have_had_either_of_two_keys_fails_and_is_named(
    hook, local, key
):
    account = hook.account
    account.checkout(reference="u_1", prices=[key])
    account.checkout(reference="u_reader", prices=["book"])
    account.create_price("big", interval=None, product=f"prod_{key}")
    for moved in (key, "book"):
        move_key(account, moved, product=f"prod_{moved}", interval=None)
    hook.play()

    assert f"lookup key: price_{key} (1 payer)." in found(local)["lookup_keys"]

    account.transfer_lookup_key("a_fee", to=f"price_{key}")
    assert found(local) == {}


@pytest.mark.parametrize("key", ["ltd", "pack"])
@pytest.mark.parametrize("is_archived", [False, True])
def test_a_one_time_price_that_lost_its_key_to_another_product_fails_and_is_named(
    hook, local, key, is_archived
):
    account = hook.account
    account.checkout(reference="u_1", prices=[key])
    move_key(account, key, product="prod_relaunch", interval=None)
    account.prices[f"price_{key}"]["active"] = not is_archived
    hook.play()

    ran = local("backfill")

    assert (ran.code, f"price_{key} (1 payer)" in ran.err) == (3, True)
    assert f"price_{key} (1 payer)" in found(local)["lookup_keys"]


def test_a_one_time_price_that_cannot_have_had_a_deals_key_is_no_fault(hook, local):
    account = hook.account
    deal = account.create_price("ltd", interval=None)
    for name in ("newer_fee", "inline"):
        account.checkout(reference="u_1", prices=[name])
        account.prices[f"price_{name}"]["lookup_key"] = None
    account.prices["price_newer_fee"]["created"] += 60
    account.prices["price_inline"].update(active=False, created=account.prices[deal]["created"])
    account.inline_prices.add("price_inline")
    hook.play()
    assert only_warnings(local) == {}


def test_a_key_that_moved_within_its_product_is_no_fault(hook, local):
    hook.account.subscribe(reference="u_1", prices=["pro"])
    hook.account.checkout(reference="u_2", prices=["ltd"])
    move_key(hook.account, "pro", product="prod_pro")
    move_key(hook.account, "ltd", product="prod_ltd", interval=None)
    hook.play()
    assert only_warnings(local) == {}
