"""A bad catalog fails at once, naming the place and the cause."""

import json
import re

import pytest

from billhook import Billing, InvalidSetting, InvalidUse
from billhook.formats import catalog as catalogs
from billhook.testing import InMemoryBilling, sample_subscription


def with_allowance(**fields):
    return {"plans": {"pro": ["pro_monthly"]}, "allowances": {"images": fields}}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([], "the top level is []. Use an object"),
        (
            {"allowance": {}},
            "unknown name 'allowance'. Use one of 'plans', 'add_ons', 'all",
        ),
        ({"plans": {"pro": []}}, "plans.pro is empty"),
        ({"plans": {"pro": [1]}}, "plans.pro is [1]. Use a list of prices"),
        ({"plans": {"pro": "a", "pro ": "b"}}, "plans has 'pro' twice"),
        ({"plans": {"a\x1b[2J": "a"}}, "plans has the name 'a\\x1b[2J'"),
        (with_allowance(reset="month"), "allowances.images has the unknown name 'reset'"),
        (with_allowance(resets="monthly"), 'images.resets is \'monthly\'. Use "day", "month"'),
        (with_allowance(free=-1), "images.free is -1. Use a whole number from 0"),
        (with_allowance(free=True), "images.free is True"),
        (with_allowance(free=None), "images.free is None"),
        (
            with_allowance(plans={"Pro": 1}),
            "images.plans has the unknown name 'Pro'. Use one of 'p",
        ),
        (with_allowance(plans={"pro": 1.5}), "images.plans.pro is 1.5"),
        (with_allowance(plans={"pro": {"per_user": 1}}), '{"per_seat": 500}'),
        (with_allowance(packs={"big": 0}), "images.packs.big is 0. Use a whole number from 1"),
        (with_allowance(packs_since="2027-01-31"), "packs_since is '2027-01-31'. Use a time with"),
    ],
)
def test_a_bad_catalog_names_the_place_and_the_cause(given, message):
    with pytest.raises(InvalidSetting, match=re.escape(message)):
        Billing("table", catalog=given)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot be read from"),
        ('{"plans": {},\n}', "is not JSON: .* line 2"),
        ('{"plans": {"pro": "a", "pro": "b"}}', "has 'pro' twice"),
        (" " * 100_001, "over the limit of 100,000 bytes"),
        ("[" * 50_000, "is not JSON"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_named(tmp_path, content, message):
    if content:
        (tmp_path / "catalog.json").write_text(content)
    with pytest.raises(InvalidSetting, match=f"catalog.json': .*{message}"):
        Billing("table", catalog=tmp_path / "catalog.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_variable_names_a_file_however_it_was_saved(tmp_path, monkeypatch, catalog, encoding):
    text = json.dumps(catalog, indent=2).replace('"pro"', '" pro "')
    (tmp_path / "catalog.json").write_text(text, encoding, newline="\r\n")
    monkeypatch.setenv("BILLHOOK_CATALOG", f"{tmp_path / 'catalog.json'} ")
    assert catalogs.find(None) == catalogs.load(catalog)
    assert InMemoryBilling(sample_subscription("pro_yearly")).user("u_42").has("pro")


def test_plans_go_on_working_beside_a_catalog(catalog):
    billing = InMemoryBilling(plans={"old": "legacy", "team": ["team"]}, catalog=catalog)
    assert (set(billing.plans), billing.packs) == ({"old", "pro", "team"}, {"pack"})
    with pytest.raises(InvalidSetting, match="differ on 'pro'"):
        InMemoryBilling(plans={"pro": "pro"}, catalog=catalog)
    with pytest.raises(InvalidUse, match="Pass `catalog`, or set BILLHOOK_CATALOG"):
        InMemoryBilling(plans={"pro": "pro"}).balance("u_1", "generations")


def test_a_catalog_and_its_packs_come_back_whole_from_text(catalog):
    catalog["allowances"]["generations"]["packs_since"] = "2027-01-31T09:00:00+01:00"
    loaded = catalogs.load(catalog)
    assert catalogs.load(json.loads(loaded.to_json())) == loaded
