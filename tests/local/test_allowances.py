"""Allowances in the `billhook` fixture."""

import json
import os
import subprocess
import sys

import pytest

from billhook import Billing, InvalidSetting, Seller
from billhook.errors import InvalidUse
from tests.local.test_offline import subscribe

CATALOG = {
    "plans": {"pro": ["pro_monthly"]},
    "allowances": {
        "generations": {"resets": "month", "free": 2, "plans": {"pro": 10}, "packs": {"pack": 50}}
    },
}


def buy_pack(billhook, user):
    stripe = billhook.stripe.v1
    price = stripe.prices.create(
        {"currency": "usd", "unit_amount": 900, "product_data": {"name": "P"}, "lookup_key": "pack"}
    )
    session = stripe.checkout.sessions.create(
        {
            "mode": "payment",
            "line_items": [{"price": price.id, "quantity": 2}],
            "metadata": {"user_id": user},
            "success_url": "http://127.0.0.1/done",
        }
    )
    billhook.pay(session)
    return session.id


def test_a_plan_and_a_pack_can_be_spent_and_advance_crosses_a_reset(billhook):
    billhook.configure(catalog=CATALOG)
    billing = billhook.billing
    subscribe(billhook)
    order = buy_pack(billhook, "u_1")

    assert billing.spend("u_1", "generations", 30, key="a").remaining == 80
    billhook.advance(days=32)
    assert billing.balance("u_1", "generations").remaining == 90
    billhook.dispute(order, "lost")
    assert billing.balance("u_1", "generations").remaining == 10


def test_an_app_in_another_process_has_the_catalog_and_the_time_of_the_test(billhook):
    billhook.configure(catalog=CATALOG)
    assert Billing().spend("u_1", "generations", 2, key="a")
    assert not Billing().spend("u_1", "generations", key="b")
    billhook.advance(days=32)

    app = "import billhook; print(billhook.Billing().balance('u_1', 'generations').remaining)"
    assert subprocess.check_output([sys.executable, "-c", app], text=True) == "2\n"


@pytest.fixture
def catalog_in_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "catalog.json").write_text(json.dumps(CATALOG))
    monkeypatch.setenv("BILLHOOK_CATALOG", "catalog.json")


@pytest.mark.parametrize("turn", [1, 2])
def test_each_test_has_the_variables_catalog_and_no_use(catalog_in_environment, billhook, turn):
    assert billhook.billing.spend("u_1", "generations", 2, key=turn)
    buy_pack(billhook, "u_1")
    assert billhook.billing.balance("u_1", "generations").remaining == 100


def test_a_catalog_ends_with_its_test(_billhook_servers):  # noqa: PT019
    with _billhook_servers.isolated():
        _billhook_servers.configure(catalog=CATALOG)
    with _billhook_servers.isolated():
        assert "BILLHOOK_CATALOG" not in os.environ
        with pytest.raises(InvalidUse):
            _billhook_servers.billing.balance("u_1", "generations")


def test_a_seller_forgets_the_prices_of_an_earlier_test(_billhook_servers):  # noqa: PT019
    billhook, seller, shown = _billhook_servers, None, []
    price = {"currency": "usd", "product_data": {"name": "Pack"}, "lookup_key": "pack"}
    for amount in (500, 700):
        with billhook.isolated():
            billhook.configure(catalog=CATALOG)
            billhook.stripe.v1.prices.create(price | {"unit_amount": amount})
            seller = seller or Seller(Billing(), billhook.stripe)
            shown += (each.unit_amount for each in seller.prices())
    assert shown == [500, 700]


def test_later_settings_keep_the_catalog_the_plans_and_use(billhook):
    billhook.configure(plans={"team": ["team_monthly"]})
    billhook.configure(catalog=CATALOG)
    billhook.billing.spend("u_1", "generations", key="a")
    billhook.configure(payment_intents=True)
    with pytest.raises(InvalidSetting, match=r"allowances\.generations\.free is -1"):
        billhook.configure(catalog={"allowances": {"generations": {"free": -1}}})

    assert billhook.billing.plans.keys() == {"pro", "team"}
    assert Billing().balance("u_1", "generations").remaining == 1
