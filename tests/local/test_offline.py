import os
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import boto3
import pytest

from billhook import BillhookError, Billing, InvalidSetting
from billhook.formats.settings import SyncSettings


def subscribe(billhook, user="u_1", **subscription):
    stripe = billhook.stripe.v1
    price = stripe.prices.create(
        {
            "currency": "usd",
            "unit_amount": 900,
            "product_data": {"name": "Pro"},
            "recurring": {"interval": "month"},
            "lookup_key": "pro_monthly",
        }
    )
    session = stripe.checkout.sessions.create(
        {
            "mode": "subscription",
            "line_items": [{"price": price.id, "quantity": 1}],
            "subscription_data": {"metadata": {"user_id": user}, **subscription},
            "success_url": "http://127.0.0.1/done",
        }
    )
    billhook.pay(session)


def open_order(billhook, params=None, **metadata):
    stripe = billhook.stripe.v1
    price = stripe.prices.create(
        {"currency": "usd", "unit_amount": 900, "product_data": {"name": "Book"}}
    )
    return stripe.checkout.sessions.create(
        {
            "mode": "payment",
            "line_items": [{"price": price.id, "quantity": 1}],
            "metadata": metadata,
            "success_url": "http://127.0.0.1/done/{CHECKOUT_SESSION_ID}",
            **(params or {}),
        }
    )


@pytest.mark.parametrize("turn", [1, 2])
def test_each_test_starts_empty_with_the_environment_pointed_at_the_pipeline(billhook, turn):
    assert billhook.stripe.v1.prices.list().data == []
    assert billhook.changes() == []
    assert len(boto3.client("events").list_rules(EventBusName="billhook")["Rules"]) == 1
    assert os.environ["STRIPE_API"].startswith("http://127.0.0.1:")

    # Left over, the first turn's setting would name the second turn's user.
    if turn == 1:
        billhook.configure(user_id_key="team", forward_events=["payout.paid"])
    events = []
    billhook.on("order.paid", handler := lambda event, context: events.append(event))
    billhook.on(["order.paid", "order.failed"], handler)
    session = open_order(billhook, team="t_1", user_id="u_1")
    assert billhook.pay(session, "declined") is None
    assert billhook.pay(session.url) == f"http://127.0.0.1/done/{session.id}"

    assert Billing().order(session.id).user_id == ("t_1" if turn == 1 else "u_1")
    [event] = events
    assert set(event) == {
        *("version", "id", "detail-type", "source", "account", "time", "region", "resources"),
        "detail",
    }
    assert re.fullmatch(r"[\d-]{10}T[\d:]{8}Z", event["time"])
    assert [change.change_id for change in billhook.changes()] == [event["detail"]["change_id"]]


def test_a_handler_is_tried_three_times_and_then_fails_the_test(billhook):
    tries = []

    def fulfil(event, context):
        tries.append(context.aws_request_id)
        if len(tries) != 3:
            raise LookupError("out of stock")

    billhook.on("order.paid", fulfil)
    billhook.pay(open_order(billhook))
    with pytest.raises(LookupError, match="out of stock"):
        billhook.pay(open_order(billhook))
    assert len(set(tries)) == 6


def test_a_result_that_lambda_could_not_return_is_a_failure(billhook):
    billhook.on("order.paid", lambda event, context: object())
    with pytest.raises(TypeError):
        billhook.pay(open_order(billhook))


def test_an_event_that_cannot_be_applied_fails_the_test(billhook):
    session = open_order(billhook)
    boto3.client("secretsmanager").put_secret_value(
        SecretId="billhook-api-key", SecretString="sk_test_revoked"
    )
    with pytest.raises(BillhookError, match=r"could not be applied: .* the API key is wrong"):
        billhook.pay(session)


def test_a_price_entitles_to_its_features(billhook):
    billhook.configure(entitlements=True)
    stripe, monthly = billhook.stripe.v1, {"recurring": {"interval": "month"}}
    price = stripe.prices.create(
        {"currency": "usd", "unit_amount": 0, "product_data": {"name": "Free"}, **monthly}
    )
    billhook.attach_features(price.id, "sso")
    customer = stripe.customers.create({"metadata": {"user_id": "u_1"}})
    stripe.subscriptions.create({"customer": customer.id, "items": [{"price": price.id}]})
    billhook.settle()
    assert billhook.billing.user("u_1").has("sso")


@pytest.mark.parametrize("turn", [1, 2])
def test_stripe_billhook_and_handlers_follow_one_clock_that_each_test_resets(billhook, turn):
    earliest, began, latest = datetime.now(UTC), billhook.now, datetime.now(UTC)
    assert earliest <= began <= latest
    events = []
    billhook.on("order.paid", lambda event, context: events.append(event))

    billhook.advance(days=100)
    earliest = billhook.now.replace(microsecond=0)
    session = open_order(billhook)
    billhook.pay(session)

    assert earliest + timedelta(seconds=1) > began + timedelta(days=100)
    [change], order = billhook.changes(), billhook.billing.order(session.id)
    sent_at = datetime.fromisoformat(events[0]["time"])
    for time in (order.created_at, order.synced_at, change.occurred_at, sent_at):
        assert earliest <= time <= billhook.now


def test_a_change_that_time_brings_is_dated_when_it_came(billhook):
    subscribe(billhook, trial_period_days=10)
    [subscription] = billhook.billing.user("u_1").subscriptions
    billhook.advance(days=20)
    [notice] = billhook.changes("subscription.trial_ending")
    assert (subscription.trial_end - notice.occurred_at).days in (2, 3)
    [item] = billhook.billing.user("u_1").subscriptions[0].items
    assert item.current_period_start < billhook.now < item.current_period_end


def test_a_change_can_be_delivered_twice_and_is_still_announced_once(billhook):
    got, others = [], []
    billhook.on("order.paid", lambda event, context: got.append(event["detail"]))
    billhook.on("order.failed", lambda event, context: others.append(event))
    billhook.pay(open_order(billhook))
    billhook.pay(open_order(billhook))
    first, second = billhook.changes()

    billhook.redeliver(first)

    assert got == [got[0], got[1], got[0]]
    assert (billhook.changes(), others) == ([first, second], [])


def test_a_second_delivery_that_would_reach_nobody_is_refused(billhook):
    billhook.pay(open_order(billhook))
    with pytest.raises(ValueError, match=r"No handler takes order\.paid"):
        billhook.redeliver(billhook.changes()[0])
    with pytest.raises(ValueError, match="no change of this test"):
        billhook.redeliver("order.paid")


@pytest.mark.parametrize("turn", [1, 2])
def test_billing_knows_the_apps_plans_in_the_test_that_gives_them(billhook, turn):
    subscribe(billhook)
    assert not billhook.billing.user("u_1").has("pro")
    billhook.configure(plans={"pro": ["pro_monthly", "ltd"]})
    billhook.configure(lifetime_prices=["ltd"])
    assert billhook.billing.user("u_1").has("pro")


@pytest.mark.parametrize(("percent", "total"), [(20, 1080), (None, 900)])
def test_automatic_tax_is_zero_unless_this_test_sets_a_rate(billhook, percent, total):
    if percent:
        billhook.set_tax_rate(percent)
    session = open_order(billhook, {"automatic_tax": {"enabled": True}})
    billhook.pay(session)
    assert billhook.billing.order(session.id).amount_total == total


def test_a_buyer_can_type_a_promotion_code(billhook):
    stripe = billhook.stripe.v1
    coupon = stripe.coupons.create({"percent_off": 50, "duration": "once"})
    promotion = {"type": "coupon", "coupon": coupon.id}
    stripe.promotion_codes.create({"promotion": promotion, "code": "HALF"})
    session = open_order(billhook, {"allow_promotion_codes": True})
    with pytest.raises(ValueError, match="code is invalid"):
        billhook.pay(session, promotion_code="WHOLE")
    billhook.pay(session, promotion_code="HALF")
    assert billhook.billing.order(session.id).amount_total == 450


def test_every_setting_of_the_sync_can_be_configured(billhook):
    with pytest.raises(InvalidSetting) as refused:
        billhook.configure(unknown=True)
    names = {*SyncSettings.__struct_fields__, "catalog"}
    assert all(name in str(refused.value) for name in names)


def test_a_refused_setting_changes_nothing(billhook):
    with pytest.raises(InvalidSetting):
        billhook.configure(payment_intents="perhaps")
    with pytest.raises(InvalidSetting):
        billhook.configure(user_id_key="team", forward_events=["no type"])
    with pytest.raises(InvalidSetting, match="Use an object"):
        billhook.configure(user_id_key="team", plans=["pro"])
    billhook.configure(entitlements=True)
    subscribe(billhook)
    assert billhook.billing.user("u_1")


FAILING_TEST = """
import logging

def test_shop(billhook):
    customer = billhook.stripe.v1.customers.create({})
    billhook.stripe.v1.customers.update(customer.id, {"metadata": {"user_id": "u_1"}})
    billhook.settle()
    logging.getLogger("shop").warning("The shop's own line")
    assert False
"""


def test_a_failing_test_shows_the_apps_log_and_not_billhooks(tmp_path):
    (tmp_path / "test_shop.py").write_text(FAILING_TEST)
    command = [sys.executable, "-m", "pytest", "--tb=line", "-rA"]
    told = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert "1 failed" in told.stdout
    assert "WARNING  shop" in told.stdout
    assert "Event " not in told.stdout + told.stderr


def test_misuse_is_named(billhook):
    with pytest.raises(InvalidSetting, match="'lifetime_price' cannot be set"):
        billhook.configure(lifetime_price=["ltd"])
    with pytest.raises(InvalidSetting, match="PAYMENT_INTENTS"):
        billhook.configure(payment_intents="perhaps")
    with pytest.raises(InvalidSetting, match="no change type"):
        billhook.on("stripe.payout.paid", print)
    with pytest.raises(InvalidSetting, match="is async"):
        billhook.on("order.paid", "asyncio:sleep")
    with pytest.raises(ValueError, match="no Checkout session"):
        billhook.pay("/pricing")
    with pytest.raises(ValueError, match="no customer"):
        billhook.decline_renewals(None)
    with pytest.raises(ValueError, match="no price"):
        billhook.attach_features("absent", "sso")
    with pytest.raises(ValueError, match="from 0 to 100"):
        billhook.set_tax_rate(-1)
    with pytest.raises(ValueError, match="forwards"):
        billhook.advance(days=-1)
