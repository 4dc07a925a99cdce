"""What the commands know of a catalog and of use, with no file unless a test names one."""

import csv
import io
import json
from itertools import cycle

import pytest

from billhook import Billing
from tests.cli.doctor.test_doctor import found, only_warnings
from tests.cli.stacks import AS_TEXT, ESCAPES, denied, refused

CATALOG = {
    "plans": {"pro": ["pro", "ltd"], "team": ["team", "seats_feature"]},
    "allowances": {
        "generations": {"resets": "month", "free": 5, "plans": {"pro": 10}, "packs": {"pack": 50}},
        "=[bold]projects": {"free": 1, "plans": {"pro": "unlimited"}},
    },
}


@pytest.fixture
def saved(tmp_path):
    def saved(catalog, name="catalog.json"):
        (tmp_path / name).write_text(json.dumps(catalog))
        return str(tmp_path / name)

    return saved


@pytest.fixture
def hook(deploy, saved):
    return deploy(catalog=saved(CATALOG), entitlements=True, lifetime_prices="founder")


@pytest.fixture
def billing(hook):
    session = hook.pipeline.emulator.session
    return Billing(hook.deployment.state_table, session=session, catalog=CATALOG)


@pytest.fixture
def spender(hook, billing):
    """u_1 has 10 a month, a pack of 50 and a gift of 7, and has used 12."""
    signup = hook.account.subscribe(reference="u_1")
    hook.account.checkout(reference="u_1", prices=["pack"])
    hook.play()
    billing.spend("u_1", "generations", 15, key="req-1")
    billing.give_back("u_1", "generations", key="req-1", amount=3)
    billing.top_up("u_1", "generations", 7, key="ticket-12")
    return signup


def words(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_explain_shows_plans_balances_and_recent_use(local, spender):
    [story] = local("explain", "u_1", "--json").json
    assert (story["plans"], story["prices_in_no_plan"]) == (["pro"], [])
    balance = story["balances"]["generations"]
    assert balance.pop("resets_at") == story["subscriptions"][0]["items"][0]["current_period_end"]
    assert balance.items() >= {"included": 10, "used": 10, "extra": 55, "remaining": 55}.items()
    assert [(e["kind"], e["key"], e["amount"], e["given_back"]) for e in story["use"]] == [
        ("spend", "req-1", 15, 3),
        ("top_up", "ticket-12", 7, 0),
    ]

    ran = local("explain", "u_1", "--limit", "1")
    assert {"Plans: pro", "=[bold]projects unlimited 0 0 unlimited -"} <= set(words(ran.out))
    assert "top_up generations 7 - ticket-12" in " ".join(words(ran.out))
    assert "req-1" not in ran.out


def test_explain_and_export_show_why_a_balance_is_what_it_is(local, spender, billing):
    billing.reserve("u_1", "generations", 4, key="job")
    said = " ".join(local("explain", "u_1").out.split())
    assert "generations comes from their plan, in the window from 20" in said
    assert "Paid invoices buy 10 in it. 4 are on hold." in said
    assert "hold (until" in said

    billing.set_limit("u_1", "generations", 99)
    assert "a limit that was set for them" in " ".join(local("explain", "u_1").out.split())
    lines = local("export", "use", "--json").out.splitlines()
    rows = {each["kind"]: each for each in map(json.loads, lines)}
    assert (rows["limit"]["amount"], rows["hold"]["amount"], rows["hold"]["user_id"]) == (
        99,
        4,
        "u_1",
    )


def test_explain_knows_a_user_who_never_paid_and_shows_their_keys_as_text(local, billing):
    billing.spend("u_free", "generations", 2, key=f"{ESCAPES}.")
    ran = local("explain", "u_free")
    assert "No access" in ran.out
    assert any(line.startswith("generations 5 2 0 3 ") for line in words(ran.out))
    assert AS_TEXT in ran.out
    assert local("explain", "u_free", "--account", "acct_1").code == 1
    assert local("explain", "u_nobody").code == 1


def test_those_who_pay_for_what_is_in_no_plan_are_named(hook, local):
    account = hook.account
    account.create_price("gratis", amount=0)
    account.attach_features("by_feature", "seats_feature")
    for user in ("pro", "legacy", "gratis", "by_feature"):
        account.subscribe(reference=f"u_{user}", prices=[user])
    account.cancel_subscription(account.subscribe(reference="u_gone", prices=["old"]).subscription)
    account.checkout(reference="u_founder", prices=["founder"])
    account.checkout(reference="u_reader", prices=["book", "pack"])
    hook.play()

    assert "Pays for legacy, which no plan" in local("explain", "u_legacy").out
    assert "Plans: team" in local("explain", "u_by_feature").out
    warnings = only_warnings(local)
    assert warnings["plans"].startswith(
        "2 users paying for what is in no plan: u_founder, u_legacy. The prices: founder, legacy."
    )
    assert warnings.keys().isdisjoint({"catalog"})


def test_a_plans_one_time_price_needs_no_other_setting(hook, local):
    hook.account.checkout(reference="u_1", prices=["ltd"])
    hook.play()
    assert "Plans: pro" in local("explain", "u_1").out
    assert only_warnings(local) == {}


def test_the_apps_copy_counts_and_a_difference_is_told(local, saved, billing, monkeypatch):
    billing.spend("u_free", "generations", key="a")
    reordered = CATALOG | {"plans": {"team": ["seats_feature", "team"], "pro": ["ltd", "pro"]}}
    monkeypatch.setenv("BILLHOOK_CATALOG", saved(reordered, "app.json"))
    assert "catalog" not in only_warnings(local)
    assert "differs" not in local("explain", "u_free").err

    more = CATALOG["allowances"] | {"generations": {"resets": "month", "free": 9}}
    saved(CATALOG | {"allowances": more}, "app.json")
    assert "the stack's in allowances.generations." in only_warnings(local)["catalog"]
    ran = local("explain", "u_free", "--json")
    assert ran.json[0]["balances"]["generations"]["remaining"] == 8
    assert "differs from the stack's" in ran.err

    saved(CATALOG | {"add_ons": ["team"]}, "app.json")
    assert "the stack's in add_ons." in only_warnings(local)["catalog"]

    saved({"plans": 1}, "app.json")
    assert "plans is 1" in found(local)["catalog"]


def test_a_catalog_that_is_half_deployed_is_not_believed(hook, local):
    name = f"/billhook/catalogs/{hook.deployment.state_table}/0"
    ssm = hook.client("ssm")
    value = ssm.get_parameter(Name=name)["Parameter"]["Value"]
    ssm.put_parameter(Name=name, Value=value[:40], Overwrite=True)
    assert "Wait for any deploy" in found(local)["catalog"]


def test_doctor_finds_a_usage_table_without_backups_or_missing(hook, prod, connect, before_aws):
    connect()
    dynamodb, table = hook.client("dynamodb"), {"TableName": "billhook-state-usage"}
    assert "usage_backups" not in only_warnings(prod)
    dynamodb.update_continuous_backups(
        **table, PointInTimeRecoverySpecification={"PointInTimeRecoveryEnabled": False}
    )
    assert found(prod).keys() == {"usage_backups"}
    before_aws["DescribeContinuousBackups"] = denied
    assert only_warnings(prod)["usage_backups"].startswith("Not checked")
    dynamodb.delete_table(**table)
    assert "is missing" in found(prod)["usage"]


def test_export_has_totals_and_every_key_as_text(local, billing, spender):
    billing.spend("u_2", "=[bold]projects", key="=cmd|\x1b[2J", account="acct_1")

    rows = list(csv.DictReader(io.StringIO(local("export", "use").out)))
    assert {(r["user_id"], r["kind"], r["allowance"], r["amount"], r["key"]) for r in rows} == {
        ("u_1", "used", "generations", "10", ""),
        ("u_1", "extra_used", "generations", "2", ""),
        ("u_1", "topped_up", "generations", "7", ""),
        ("u_1", "spend", "generations", "15", "req-1"),
        ("u_1", "top_up", "generations", "7", "ticket-12"),
        ("u_2", "used", "'=[bold]projects", "1", ""),
        ("u_2", "spend", "'=[bold]projects", "1", r"'=cmd|\u001b[2J"),
    }
    lines = local("export", "use", "--json", "--account", "acct_1").out.splitlines()
    assert [(each["key"], each["window_end"]) for each in map(json.loads, lines)] == [
        (None, None),
        ("=cmd|\x1b[2J", None),
    ]
    assert local("export", "use", "--without-user").code == 2


def usage_rows(hook):
    return hook.client("dynamodb").scan(TableName="billhook-state-usage")["Items"]


def test_erase_takes_use_and_credits_but_not_while_the_user_subscribes(
    hook, local, billing, spender
):
    assert local("erase", "u_1", "--yes").code == 1
    hook.account.cancel_subscription(spender.subscription)
    hook.play()
    assert "3 use rows" in local("erase", "u_1", "--dry-run").out
    assert len(usage_rows(hook)) == 3

    assert local("erase", "u_1", "--yes", "--json").json["counts"]["use_rows"] == 3
    assert usage_rows(hook) == []
    assert billing.balance("u_1", "generations").extra == 0


def test_erase_takes_the_use_of_one_who_never_paid_and_nobody_elses(hook, prod, billing):
    billing.spend("u_kept", "generations", key="a")
    billing.spend("u_free", "generations", key="a", account="acct_1")
    others = usage_rows(hook)
    billing.spend("u_free", "generations", key="a")

    assert "Erased u_free from 2 use rows." in prod("erase", "u_free", "--yes").out
    assert usage_rows(hook) == others


@pytest.mark.parametrize("write", ["PutItem", "DeleteItem", "UpdateItem"])
def test_erase_goes_on_when_a_write_meets_a_spends_or_a_syncs_transaction(
    deploy, saved, announce, cli, before_aws, monkeypatch, write
):
    hook = announce(deploy(catalog=saved(CATALOG), keep_payloads=True))
    hook.account.checkout(reference="u_1", prices=["pack"])
    hook.play()
    session = hook.pipeline.emulator.session
    Billing(hook.deployment.state_table, session=session, catalog=CATALOG).spend(
        "u_1", "generations", key="a"
    )
    monkeypatch.setattr("billhook.store.erasure.CONFLICT_PAUSE_SECONDS", 0)
    # Every fourth write is refused, so each step meets a conflict.
    answers = cycle([refused("TransactionConflictException"), None, None, None])
    before_aws[write] = lambda: next(answers)

    assert cli("erase", "u_1", "--yes", "--env", "local").code == 0

    assert usage_rows(hook) == []
    assert "Nothing stored names" in cli("erase", "u_1", "--dry-run", "--env", "local").out
