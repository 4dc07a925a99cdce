import json
from itertools import pairwise

import pytest

from billhook import Billing
from billhook.local import scenarios
from billhook.local.scenarios import ScenarioRunner
from billhook.local.triggers import Selection, Trigger


@pytest.fixture
def play(hook, monkeypatch):
    """Plays a scenario, and works the pipeline in this thread where `dev` would wait for it."""
    monkeypatch.setattr(hook.pipeline, "wait_until_settled", lambda _: hook.drain() or True)
    runner = ScenarioRunner(hook.stripe, hook.pipeline, hook.clock)

    def play(scenario, *faults, user="u_1", **selection):
        return runner.play(Trigger(scenario, user, faults, Selection(**selection)))

    return play


def test_a_life_cycle_stores_each_stage_whatever_goes_wrong(hook, play, monkeypatch):
    monkeypatch.setattr(scenarios, "STALL_SECONDS", 0)
    play("lifecycle", "duplicate", "reorder", "stall", "429", price="basic", seats=2)
    stages = [change.after for change in hook.changes("subscription.changed")]
    assert [(s.status, s.items[0].lookup_key, s.items[0].quantity) for s in stages] == [
        ("active", "basic", 2),
        ("active", "team", 5),
        ("past_due", "team", 5),
        ("canceled", "team", 5),
    ]


def test_a_scenario_acts_on_what_the_user_bought_through_an_app(hook, play):
    bought = hook.account.subscribe(reference="u_1", trial_days=7)
    assert play("upgrade", seats=9).subscription_id == bought.subscription
    assert hook.billing.user("u_1").quantity("pro") == 9
    assert hook.billing.invoice(play("end-trial").invoice_id).amount_paid == 9 * 2000
    play("pause")
    assert hook.billing.subscription(bought.subscription).pause_behavior == "void"
    assert hook.billing.invoice(play("renew").invoice_id).status == "paid"
    with pytest.raises(ValueError, match="has no trial"):
        play("end-trial")


def test_a_subscription_that_is_set_to_cancel_ends_at_its_renewal_and_is_not_charged(hook, play):
    id = play("subscribe").subscription_id
    hook.account.update_subscription(id, cancel_at_period_end=True)
    for scenario in ("fail-payment", "require-action", "write-off", "void"):
        with pytest.raises(ValueError, match="will not be charged again"):
            play(scenario)
    play("renew")
    assert hook.billing.subscription(id).status == "canceled"
    assert len(hook.account.invoices) == 1


def test_an_order_whose_events_are_dropped_is_found_by_the_success_page(hook, play):
    session = play("order", "drop", price="poster", seats=3).session_id
    assert hook.billing.order(session) is None
    [line] = hook.billing.sync_checkout(session, expected_user="u_1").order.line_items
    assert (line.lookup_key, line.quantity) == ("poster", 3)
    with pytest.raises(ValueError, match="is a one-time price"):
        play("subscribe", price="poster")
    with pytest.raises(ValueError, match="no trial"):
        play("order", trial_days=3)


@pytest.mark.parametrize(
    ("scenario", "change"),
    [
        ("trial-ending", "subscription.trial_ending"),
        ("require-action", "invoice.action_required"),
        ("write-off", "invoice.uncollectible"),
        ("void", "invoice.voided"),
        ("bounce", "invoice.voided"),
        ("lose-dispute", "dispute.closed"),
    ],
)
def test_a_user_who_has_nothing_first_buys_what_the_scenario_needs(hook, play, scenario, change):
    play(scenario)
    assert [each.user_id for each in hook.changes(change)] == ["u_1"]


def test_refunds_and_disputes_take_the_users_newest_payment_that_is_left(hook, play):
    invoice, order = play("subscribe").invoice_id, play("order").session_id
    play("order", user="u_2")
    assert play("refund").session_id == order
    assert hook.billing.order(order).amount_refunded == 2500

    opened = play("dispute")
    assert opened.invoice_id == invoice
    assert {play(each).dispute_id for each in ("lose-dispute", "win-dispute")} == {
        opened.dispute_id
    }
    assert hook.billing.invoice(invoice).dispute_status == "won"


def test_the_settings_of_dev_bring_intents_lifetime_prices_and_features_to_life(hook, play):
    on = {"BILLHOOK_PAYMENT_INTENTS": "true", "BILLHOOK_ENTITLEMENTS": "1"}
    hook.pipeline.configure(on | {"BILLHOOK_LIFETIME_PRICES": "founder, ltd"})
    play("order", price="ltd")
    play("subscribe", features=("sso",))
    access = hook.billing.user("u_1")
    assert (access.has("ltd"), access.has("sso")) == (True, True)

    intent = play("payment-intent").payment_intent_id
    assert play("refund").payment_intent_id == intent
    assert hook.billing.order(intent).amount_refunded == 2500

    sent = hook.billing.invoice(play("send-invoice", user="u_2").invoice_id)
    assert (sent.status, sent.user_id) == ("open", "u_2")


def test_each_renewal_comes_a_period_after_the_one_before(hook, play):
    played = [play(each) for each in ("end-trial", "renew", "fail-payment")]
    invoices = [hook.billing.invoice(each.invoice_id) for each in played]
    assert [each.status for each in invoices] == ["paid", "paid", "open"]
    assert all(28 <= (b.created_at - a.created_at).days <= 31 for a, b in pairwise(invoices))
    assert (hook.clock.now() - invoices[-1].created_at).total_seconds() < 60


@pytest.mark.parametrize("scenarios", [["bounce"], ["subscribe", "lose-dispute"]])
def test_a_subscriptions_money_can_be_played_away(hook, play, scenarios):
    for scenario in scenarios:
        play(scenario)
    assert hook.announced("user.access.") == ["user.access.granted", "user.access.revoked"]


def test_use_in_a_played_month_stays_in_that_month(hook, play, tmp_path):
    catalog = {
        "plans": {"pro": ["pro"]},
        "allowances": {"runs": {"resets": "month", "plans": {"pro": 50}}},
    }
    (path := tmp_path / "catalog.json").write_text(json.dumps(catalog))
    hook.pipeline.configure({"BILLHOOK_CATALOG": str(path)})
    billing = Billing(hook.deployment.state_table, session=hook.pipeline.emulator.session)
    for scenario in ("end-trial", "renew"):
        play(scenario)
        assert billing.spend("u_1", "runs", 30, key=scenario).remaining == 20
    play("fail-payment")
    assert billing.balance("u_1", "runs").remaining == 20
    play("recover")
    assert billing.balance("u_1", "runs").remaining == 50


def test_a_trial_that_is_set_to_cancel_ends_without_a_charge(hook, play):
    id = play("subscribe", trial_days=7).subscription_id
    play("cancel-later")
    play("end-trial")
    assert (hook.billing.subscription(id).status, hook.account.charges) == ("canceled", {})


def test_a_change_for_the_trials_end_is_charged_once(hook, play):
    id = play("subscribe", trial_days=7).subscription_id
    hook.account.portal_change(id, quantity=3, at_period_end=True)
    play("end-trial")
    assert [each["amount"] for each in hook.account.charges.values()] == [3 * 2000]


def test_a_renewal_whose_events_are_dropped_stays_missing(hook, play):
    play("subscribe")
    assert hook.billing.invoice(play("renew", "drop").invoice_id) is None


def test_a_subscription_on_a_test_clock_renews_by_that_clock(hook, play):
    customer = hook.account.create_customer(test_clock=hook.account.create_test_clock())
    hook.account.subscribe(customer, reference="u_1")
    assert hook.billing.invoice(play("renew").invoice_id).billing_reason == "subscription_cycle"
    assert hook.clock.skipped.days == 0


def test_what_would_never_come_is_refused(hook, play):
    with pytest.raises(ValueError, match="no first payment"):
        play("bounce", trial_days=3)
    hook.account.update_subscription(play("subscribe").subscription_id, status="paused")
    with pytest.raises(ValueError, match="does not renew"):
        play("renew")
