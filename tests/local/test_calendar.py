"""Skipped time, and the ways in which the `billhook` fixture lets a payment go wrong."""

import pytest

from billhook import Billing
from tests.local.test_offline import subscribe


def open_signup(billhook):
    price = {"currency": "eur", "unit_amount": 900, "product_data": {"name": "Pro"}}
    line = {"price_data": price | {"recurring": {"interval": "year"}}, "quantity": 1}
    return billhook.stripe.v1.checkout.sessions.create(
        {
            "mode": "subscription",
            "line_items": [line],
            "client_reference_id": "u_1",
            "success_url": "http://127.0.0.1/done",
        }
    )


def test_a_debit_arrives_after_five_days(billhook):
    session = open_signup(billhook)
    assert billhook.pay(session, "processing")
    billhook.advance(days=4)
    assert not billhook.changes("invoice.paid")
    billhook.advance(days=1)
    assert billhook.changes("invoice.paid")
    with pytest.raises(ValueError, match="not processing"):
        billhook.bounce(session.id)


def test_a_first_debit_can_bounce(billhook):
    billhook.pay(session := open_signup(billhook), "processing")
    billhook.bounce(session.id)
    assert [each.status for each in billhook.billing.invoices("u_1")] == ["void"]
    assert [each.status for each in billhook.billing.subscriptions("u_1")] == ["active"]
    assert not billhook.billing.user("u_1").active


def test_the_sweep_ends_access_65_days_after_a_renewal_that_is_written_off(billhook):
    billhook.pay(open_signup(billhook))
    billhook.decline_renewals(billhook.billing.user("u_1").customer_id)
    billhook.advance(days=367)
    billhook.stripe.v1.invoices.mark_uncollectible(billhook.billing.invoices("u_1")[0].id)
    billhook.advance(days=62)
    assert billhook.billing.user("u_1").active
    billhook.advance(days=3)
    assert not billhook.billing.user("u_1").active


def test_retries_can_leave_a_subscription_past_due(billhook):
    subscribe(billhook)
    with pytest.raises(ValueError, match="past_due"):
        billhook.set_status_after_retries("active")
    billhook.set_status_after_retries("past_due")
    billhook.decline_renewals(billhook.billing.user("u_1").customer_id)
    billhook.advance(days=45)
    assert [each.status for each in billhook.billing.subscriptions("u_1")] == ["past_due"]


def test_an_apps_billing_follows_each_new_catalog(billhook):
    billing = Billing()
    subscribe(billhook)
    assert not billing.user("u_1").has("gold")
    billhook.configure(catalog={"plans": {"gold": ["pro_monthly"]}})
    assert billing.user("u_1").has("gold")
