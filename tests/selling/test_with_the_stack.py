import re
import subprocess
import sys
from pathlib import Path

import boto3
import pytest

from billhook import AlreadyOwned, Billing, CheckoutUnavailable, Seller

BACK = {"success_url": "http://127.0.0.1:1/thanks"}


@pytest.fixture
def deployed(billhook, make_prices):
    billhook.configure(user_id_key="uid", lifetime_prices=["ltd"], entitlements=True)
    make_prices(billhook.stripe)
    return Seller(Billing(plans={"pro": ["monthly", "reports"]}), billhook.stripe)


def test_the_stacks_own_settings_name_the_user_and_the_lifetime_prices(billhook, deployed):
    session = deployed.checkout("u_1", "ltd", **BACK)
    assert session.metadata["uid"] == "u_1"
    assert "user_id" not in session.metadata
    billhook.pay(session, settle=False)
    with pytest.raises(AlreadyOwned):
        deployed.checkout("u_1", "ltd", **BACK)
    deployed.grant("u_1", "team", days=3)
    billhook.settle()
    access = billhook.billing.user("u_1")
    assert (access.has("ltd"), access.has("team")) == (True, True)
    assert access.customer_ids == (deployed.customer_id("u_1"),)


def test_what_stripe_has_ended_is_free_to_buy_before_the_webhook(billhook, deployed):
    v1 = billhook.stripe.v1
    for price in ("monthly", "ltd"):
        billhook.pay(deployed.checkout("u_1", price, **BACK))
    v1.refunds.create({"payment_intent": billhook.billing.orders("u_1")[0].payment_intent_id})
    old = v1.customers.delete(deployed.customer_id("u_1")).id
    assert billhook.billing.user("u_1").has("monthly")
    for price in ("monthly", "ltd"):
        assert deployed.checkout("u_1", price, **BACK).customer != old


def test_a_guests_lifetime_deal_counts(billhook, deployed):
    v1 = billhook.stripe.v1
    line = {"price": v1.prices.list({"lookup_keys": ["ltd"]}).data[0].id, "quantity": 1}
    sale = {"mode": "payment", "line_items": [line], "client_reference_id": "u_1"}
    billhook.pay(v1.checkout.sessions.create(sale | BACK))
    with pytest.raises(AlreadyOwned):
        deployed.checkout("u_1", "ltd", **BACK)


def test_a_subscriber_on_the_old_price_or_with_the_plans_feature_has_the_plan(billhook, deployed):
    billhook.attach_features("team", "reports")
    billhook.pay(deployed.checkout("u_1", "monthly", **BACK))
    billhook.pay(deployed.checkout("u_2", "team", **BACK))
    dearer = {"unit_amount": 1500, "currency": "usd", "recurring": {"interval": "month"}}
    moved = {"lookup_key": "monthly", "transfer_lookup_key": True, "product_data": {"name": "New"}}
    billhook.stripe.v1.prices.create(dearer | moved)
    for user in ("u_1", "u_2"):
        with pytest.raises(AlreadyOwned):
            deployed.checkout(user, "monthly", **BACK)
    assert deployed.overview("u_1")[0].items[0].lookup_key == "monthly"


def test_settings_that_cannot_be_read_are_remembered_and_never_guessed(billhook, deployed):
    customer = deployed.customer_id("u_1")
    ssm = boto3.client("ssm")
    for each in ssm.describe_parameters()["Parameters"]:
        ssm.delete_parameter(Name=each["Name"])
    assert deployed.customer_id("u_1") == customer
    with pytest.raises(CheckoutUnavailable, match="Check the table's name"):
        Seller(Billing(), billhook.stripe).customer_id("u_1")


def test_the_permissions_in_the_docs_are_enough(billing, sim, client_with, prices, account):
    page = (Path(__file__).parents[2] / "docs/selling.md").read_text()
    names = {"payment disputes": "disputes", "charges and refunds": "charges"}
    granted = [
        names.get(name, name).replace(" ", "_") + (":write" if level == "Write" else "")
        for level, listed in re.findall(r"^\| (Read|Write) \| (.+) \|$", page, re.MULTILINE)
        for name in listed.lower().split(", ")
    ]
    seller = Seller(billing, client_with(sim.restricted_key(*granted)))
    seller.checkout("u_1", "yearly", **BACK)
    account.complete_checkout(seller.checkout("u_1", "ltd", **BACK).id)
    with pytest.raises(AlreadyOwned):
        seller.checkout("u_1", "ltd", **BACK)
    account.complete_checkout(seller.checkout("u_1", "team", **BACK).id)
    seller.grant("u_1", "monthly", days=1)
    assert len(seller.overview("u_1")) == 2
    assert seller.portal("u_1").url
    assert seller.prices("u_1")
    assert seller.preview_change("u_1", "team", 2).total
    assert [seller.change("u_1", "team", seats).state for seats in (2, 1)] == ["done", "scheduled"]
    seller.cancel("u_1"), seller.resume("u_1"), seller.cancel("u_1", now=True)


def test_seller_can_be_imported_without_stripe():
    code = "import sys; sys.modules['stripe'] = None; from billhook import Seller"
    subprocess.run([sys.executable, "-c", code], check=True)
