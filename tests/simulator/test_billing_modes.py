"""Where flexible and classic billing differ. The clock stands at 15 January 2027."""

import pytest
import stripe

from billhook.simulator import Impossible
from billhook.simulator.account.cards import CARDS

DAY = 86_400
HALF_OF_JANUARY = 31 * DAY // 2
NOW = {"billing_cycle_anchor": {"type": "now"}}
AT_ONCE = {"proration_behavior": "always_invoice"}


def item(subscription):
    return subscription["items"].data[0]


def totals(shop, subscription):
    found = shop.v1.invoices.list({"subscription": subscription.id, "limit": 100})
    return [each.total for each in reversed(found.data)]


@pytest.fixture
def halfway(account, shop):
    """Returns a monthly subscription of $10 in this mode, half of whose first month is over."""

    def subscribe(mode, amount=1000, **more):
        subscription = shop.subscribe(amount, billing_mode={"type": mode}, **more)
        account.advance(HALF_OF_JANUARY)
        return subscription

    return subscribe


def test_the_mode_is_flexible_unless_the_account_or_the_call_says_otherwise(account, shop):
    assert shop.subscribe().billing_mode.type == "flexible"
    session = shop.session(subscription_data={"billing_mode": {"type": "classic"}})
    assert shop.pay(session).subscription.billing_mode.type == "classic"
    account.billing_mode = "classic"
    assert shop.subscribe().billing_mode.type == "classic"


def test_classic_moves_the_anchor_for_another_interval(account, halfway, shop):
    changed = shop.change(halfway("classic"), {"price": shop.price(36_500, "year")})
    assert (changed.billing_cycle_anchor, totals(shop, changed)) == (account.now(), [1000, 36_000])


def test_flexible_keeps_the_anchor_and_bills_the_rest_of_the_year_later(clock, halfway, shop):
    changed = shop.change(halfway("flexible"), {"price": shop.price(36_500, "year")})
    assert (changed.billing_cycle_anchor, totals(shop, changed)) == (clock.now, [1000])
    assert item(changed).current_period_end == clock.now + 365 * DAY
    pending = shop.v1.invoice_items.list({"pending": True})
    assert sorted(each.amount for each in pending) == [-500, 36_500 - 1550]


def test_flexible_bills_a_whole_new_period_if_the_anchor_is_reset_too(halfway, shop):
    changed = shop.change(halfway("flexible"), {"price": shop.price(36_500, "year")}, **NOW)
    assert totals(shop, changed) == [1000, 36_000]


@pytest.mark.parametrize(
    ("mode", "how", "billed"),
    [("classic", {}, [1000, 500]), ("flexible", {}, [1000]), ("flexible", AT_ONCE, [1000, 466])],
)
def test_flexible_bills_only_the_added_time_for_a_bare_reset(halfway, shop, mode, how, billed):
    """The new period runs from 30 January to 28 February, and adds 13.5 of its 29 days."""
    changed = shop.v1.subscriptions.update(halfway(mode).id, NOW | how)
    assert totals(shop, changed) == billed


@pytest.mark.parametrize(("mode", "billed"), [("classic", [0, 1000]), ("flexible", [0])])
def test_only_classic_bills_at_once_from_free_to_paid(halfway, shop, mode, billed):
    assert totals(shop, shop.change(halfway(mode, 0), {"price": shop.price()})) == billed


@pytest.mark.parametrize(("mode", "total"), [("classic", -4500), ("flexible", 0)])
def test_flexible_credits_what_was_billed_and_classic_the_present_price(halfway, shop, mode, total):
    subscription = halfway(mode)
    shop.change(subscription, {"quantity": 10}, proration_behavior="none")
    shop.change(subscription, {"quantity": 1}, **AT_ONCE)
    assert totals(shop, subscription) == [1000, total]


@pytest.mark.parametrize(("mode", "total"), [("classic", 500), ("flexible", 750)])
def test_flexible_credits_no_more_than_a_used_coupon_left_to_pay(halfway, shop, mode, total):
    subscription = halfway(mode, discounts=[{"coupon": shop.coupon(percent_off=50)}])
    shop.change(subscription, {"quantity": 2}, **AT_ONCE)
    assert totals(shop, subscription) == [500, total]


def test_an_expired_update_leaves_the_old_time_to_be_credited(account, halfway, shop):
    subscription = halfway("flexible")
    account.declining.add(subscription.customer)
    waits = AT_ONCE | {"payment_behavior": "pending_if_incomplete"}
    shop.v1.invoices.void_invoice(
        shop.change(subscription, {"quantity": 9}, **waits).latest_invoice
    )
    shop.v1.subscriptions.cancel(subscription.id, {"prorate": True, "invoice_now": True})
    assert totals(shop, subscription) == [1000, 4000, -500]


@pytest.mark.parametrize(
    ("mode", "payment", "total"),
    [
        ("classic", "allow_incomplete", 500),
        ("flexible", "allow_incomplete", 1000),
        ("flexible", "pending_if_incomplete", 500),
    ],
)
def test_which_updates_bill_earlier_prorations_too(halfway, shop, mode, payment, total):
    subscription = halfway(mode)
    shop.change(subscription, {"quantity": 2})
    shop.change(subscription, {"quantity": 3}, **AT_ONCE, payment_behavior=payment)
    assert totals(shop, subscription) == [1000, total]


@pytest.mark.parametrize(("mode", "follows"), [("classic", True), ("flexible", False)])
def test_the_portals_end_follows_the_period_only_in_classic(account, halfway, shop, mode, follows):
    subscription = halfway(mode)
    account.portal_cancel(subscription.id)
    planned = shop.now(subscription)
    changed = shop.change(subscription, {"price": shop.price(9000, "year")}, **NOW)
    assert planned.cancel_at_period_end is follows
    assert changed.cancel_at == (account.now() + 365 * DAY if follows else planned.cancel_at)


def test_a_reset_anchor_takes_no_proration_date(account, halfway, shop):
    subscription, how = halfway("flexible"), NOW | {"proration_date": account.now()}
    with pytest.raises(stripe.InvalidRequestError, match="proration_date"):
        shop.change(subscription, {"quantity": 2}, **how)


def test_the_portal_changes_seats_now_or_later_and_only_if_it_is_paid(account, halfway, shop):
    subscription = halfway("flexible")
    account.portal_change(subscription.id, quantity=3)
    account.portal_change(subscription.id, shop.price(5000, "year"), 1, at_period_end=True)
    account.replace_card(subscription.customer, CARDS["chargeCustomerFail"])
    with pytest.raises(Impossible, match="declined"):
        account.portal_change(subscription.id, quantity=50)
    account.replace_card(subscription.customer, CARDS["visa"])
    account.advance(HALF_OF_JANUARY)
    assert shop.billed(subscription) == [("paid", 1000), ("paid", 1000), ("paid", 5000)]


def test_the_portal_takes_back_a_planned_end_and_no_end_that_has_come(account, halfway, shop):
    subscription = halfway("flexible")
    account.portal_cancel(subscription.id)
    with pytest.raises(Impossible, match="cannot be changed"):
        account.portal_change(subscription.id, quantity=2)
    account.portal_keep(subscription.id)
    account.advance(HALF_OF_JANUARY)
    account.portal_cancel(subscription.id, now=True)
    assert totals(shop, subscription) == [1000, 1000]
    with pytest.raises(Impossible, match="has ended"):
        account.portal_keep(subscription.id)


@pytest.mark.parametrize(("end_trial", "billed"), [(False, [0]), (True, [0, 2000])])
def test_the_portal_ends_a_trial_on_a_change_if_it_is_set_to(account, shop, end_trial, billed):
    subscription = shop.subscribe(trial_period_days=7)
    account.portal_change(subscription.id, quantity=2, end_trial=end_trial)
    assert totals(shop, subscription) == billed


def test_a_change_that_a_debit_pays_applies_before_the_bank_answers(account, halfway, shop):
    subscription = halfway("flexible")
    account.use_debit(subscription.customer, paid=False)
    account.portal_change(subscription.id, quantity=3)
    assert (shop.now(subscription).status, item(shop.now(subscription)).quantity) == ("active", 3)
    account.advance(5 * DAY)
    assert shop.now(subscription).status == "past_due"
