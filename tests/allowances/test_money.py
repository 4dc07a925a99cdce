"""Credits follow the money. Pro is $20 for 1,000 a month, Team $10 a seat for 500, and free 20."""

import contextlib
import random
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import pytest
from msgspec import json

import billhook
from billhook.formats import notes
from billhook.formats.rows import UserRow
from billhook.formats.sizes import attributes
from billhook.simulator.account.cards import CARDS
from tests.simulation.credits import actions
from tests.simulation.credits.shop import DAY, FREE, HOUR, USER, Shop

APRIL = datetime(2027, 4, 1, tzinfo=UTC)
"""It has 30 days."""


class Customer(Shop):
    """Each step is taken through Stripe's API, and its events are worked."""

    def __init__(self, *arguments, **allowance):
        super().__init__(*arguments)
        self.scheduler.now = APRIL.timestamp()
        if allowance:
            self.edit_catalog(**allowance)

    def edit_catalog(self, **allowance):
        edited = json.decode(self.catalog.to_json())
        edited["allowances"]["credits"] |= allowance
        self.redeploy(catalog=edited)
        self.app = self.billing(self.app._clock, self.catalog)

    def subscribe(self, price="pro", seats=1, **terms):
        item = {"price": f"price_{price}", "quantity": seats}
        self.latest = self.post("subscriptions", customer=self.customer, items=[item], **terms)[
            "id"
        ]
        self.work()
        return self.latest

    def subscribe_unseen(self, price, seats=1, *, until, **terms):
        """billhook first reads the subscription on a later day, and none of its earlier events."""
        item = {"price": f"price_{price}", "quantity": seats}
        created = self.post("subscriptions", customer=self.customer, items=[item], **terms)
        self.latest = created["id"]
        self.go_to(until, work=False)
        self.take_events()
        self.redeploy(announce_from=datetime.fromtimestamp(self.now, UTC))
        self.update(metadata={"seen": "at last"})

    def grant(self, price, seats, days):
        product = f"prod_{price}"
        free = {"percent_off": 100, "duration": "forever", "applies_to": {"products": [product]}}
        return self.subscribe(
            price,
            seats,
            metadata={notes.GRANT: product, notes.GRANT_DAYS: days, notes.GRANT_QUANTITY: seats},
            discounts=[{"coupon": self.post("coupons", **free)["id"]}],
            trial_period_days=days,
            cancel_at_period_end=True,
        )

    def update(self, **change):
        self.post(f"subscriptions/{self.latest}", **change)
        self.work()

    def change(self, price, seats=1, proration="always_invoice", **how):
        item = self.account.subscriptions[self.latest]["items"]["data"][0]
        items = [{"id": item["id"], "price": f"price_{price}", "quantity": seats}]
        self.update(items=items, proration_behavior=proration, **how)

    def cancel(self, id=None, **money):
        self.post(f"subscriptions/{id or self.latest}", "DELETE", **money)
        self.work()

    def card(self, name):
        self.pay_with(self.account.create_card(CARDS[name], customer=self.customer))

    def pay_open_invoices(self):
        self.card("visa")
        for each in self.invoices("open"):
            self.post(f"invoices/{each['id']}/pay")
        self.work()

    def go_to(self, day, *, work=True):
        """To a day since the first of April."""
        self.pass_time(APRIL.timestamp() + day * DAY - self.scheduler.now)
        if work:
            self.work()

    def work_all_but_invoices(self):
        events = self.take_events()
        self.undelivered = [each for each in events if each.type.startswith("invoice.")]
        self.work([each for each in events if each not in self.undelivered])

    @property
    def left(self):
        return self.balance().remaining

    @property
    def dollars(self):
        return sum(each["amount_paid"] for each in self.invoices("paid")) / 100


@pytest.fixture(params=["flexible", "classic"])
def customers(request):
    return lambda resets="month", **allowance: Customer(resets, request.param, **allowance)


@pytest.fixture
def user(customers):
    return customers()


about = partial(pytest.approx, abs=3)
"""Events take a few seconds, and Stripe prorates to the second."""


# More and fewer


@pytest.mark.parametrize("proration", ["create_prorations", "none"])
def test_seats_that_no_invoice_has_paid_for_give_nothing(user, proration):
    user.subscribe("team")
    user.change("team", 100, proration)
    assert user.balance().pending == about(49_500)
    spent = user.spend_all()
    user.change("team", 1, proration)
    assert (spent + user.spend_all(), user.dollars) == (500, 10)


def test_seats_that_waited_count_from_the_invoice_that_pays_for_them(user):
    user.subscribe("team")
    user.change("team", 5, "create_prorations")
    user.go_to(30)
    assert (user.left, user.balance().pending) == (2500, 0)


def test_seats_for_the_last_hour_give_an_hours_credits(user):
    user.subscribe("team")
    user.go_to(30 - 1 / 24)
    user.account.portal_change(user.latest, "team", 100)
    user.work()
    assert user.spend_all() == 569
    user.cancel()
    assert user.balance().reason == "free"


def test_seats_for_the_last_hour_do_not_open_the_next_window_on_trust(user):
    user.subscribe("team")
    user.go_to(30 - 1 / 24)
    user.change("team", 100)
    user.go_to(30, work=False)
    assert user.left == 500
    user.work()
    assert user.left == 50_000


def test_seats_for_a_period_of_three_days_are_not_trusted_for_a_window():
    user = Customer("month", "flexible")
    user.subscribe()
    user.go_to(27)
    user.change("pro_yearly")
    user.change("team", 100)
    user.go_to(30.5, work=False)
    assert user.left == 1000


def test_more_seats_at_half_time_give_half_of_their_credits(user):
    user.subscribe("team")
    user.go_to(15)
    user.change("team", 5)
    assert (user.left, user.balance().paid) == (1500, 1500)
    user.go_to(30, work=False)
    assert user.left == 2500
    user.work()
    assert user.left == 2500


@pytest.mark.parametrize("proration", ["always_invoice", "create_prorations"])
def test_fewer_seats_at_half_time_take_the_same_share_off(user, proration):
    user.subscribe("team", 5)
    user.go_to(15)
    user.change("team", 1, proration)
    assert user.left == about(1500)


@pytest.mark.parametrize("proration", ["always_invoice", "create_prorations"])
def test_use_that_was_credited_back_comes_off_the_next_increase(user, proration):
    user.subscribe("team", 100)
    spent = []
    for day in (0, 30, 61, 91):
        if day:
            user.go_to(day)
            user.change("team", 100)
        spent.append(user.spend_all())
        user.change("team", 1, proration)
    assert spent == [50_000, about(500), about(500), about(500)]
    assert user.balance().owed == pytest.approx(49_500, abs=10)


def test_what_is_owed_never_comes_off_the_plan_that_they_stay_on(user):
    user.subscribe("team", 100)
    user.spend_all()
    user.change("team", 2)
    for month in range(1, 12):
        user.go_to(31 * month)
        assert user.spend_all() == 1000
    # The counter has forgotten that window by now, and carries its debt.
    user.change("team", 50)
    assert (user.left, user.balance().owed) == (0, about(49_000))


def test_the_plan_that_they_stay_on_is_the_one_after_the_decrease(user):
    user.subscribe()
    user.go_to(10)
    user.change("team", 100)
    user.spend_all()
    user.go_to(15)
    user.change("team", 50)
    user.go_to(30)
    assert user.left == 25_000


def test_what_is_owed_is_paid_off_by_the_increase(user):
    user.subscribe("team", 3)
    user.spend_all()
    user.change("team", 1)
    user.go_to(30)
    user.change("team", 5)
    assert user.spend_all() == about(1500)
    user.go_to(61)
    assert (user.spend_all(), user.balance().owed) == (2500, 0)


def test_a_yearly_plan_cannot_be_raised_for_each_reset_and_lowered_after_it(user):
    user.subscribe("team_yearly", 100)
    spent = 0
    for day in (0, 30, 61, 91):
        if day:
            user.go_to(day - 1 / 24)
            user.change("team_yearly", 100, "create_prorations")
            user.go_to(day)
        spent += user.spend_all()
        user.change("team_yearly", 1, "create_prorations")
    assert spent == pytest.approx(51_500, abs=300)


def test_a_seat_that_is_dropped_and_taken_again_stays_paid_for(user):
    user.subscribe("team_yearly", 10)
    user.change("team_yearly", 9, "create_prorations")
    user.change("team_yearly", 10, "create_prorations")
    user.go_to(30)
    assert user.left == 5000


@pytest.mark.parametrize("payment", ["allow_incomplete", "pending_if_incomplete"])
def test_a_declined_upgrade_leaves_the_old_quota_until_it_is_paid(user, payment):
    user.subscribe()
    user.card("chargeCustomerFail")
    user.change("team", 10, payment_behavior=payment)
    assert (user.left, user.balance().reason) == (1000, "plan")
    user.pay_open_invoices()
    assert user.left == about(5000)


def test_a_credit_for_seats_that_were_never_paid_for_buys_no_credits(user):
    user.subscribe("team")
    user.card("chargeCustomerFail")
    user.change("team", 100)
    user.change("team", 1)
    assert user.spend_all() == 500
    user.change("team", 99)
    assert (user.invoices("paid")[-1]["total"], user.left) == (about(98_000), 0)


def test_a_credit_for_a_year_that_proves_unpaid_buys_no_other_subscription(user):
    user.subscribe("team_yearly", 10, collection_method="send_invoice", days_until_due=7)
    user.change("starter")
    user.go_to(8)
    user.subscribe("team", 99)
    assert (user.dollars, user.left <= 50) == (0, True)


def test_a_credit_that_is_invoiced_before_its_charge_leaves_no_debt():
    user = Customer("month", "classic")
    user.subscribe("team")
    user.change("team", 100, "create_prorations")
    user.change("team", 1)
    user.go_to(30.1)
    assert (user.left, user.balance().owed, user.dollars) == (500, 0, about(20))


@pytest.mark.parametrize("resets", ["day", "month"])
def test_a_credit_from_a_payment_that_is_then_disputed_buys_no_more(customers, resets):
    user = customers(resets)
    user.subscribe("pro_yearly")
    user.spend_all()
    user.go_to(31.5)
    user.spend_all()
    user.post(f"subscriptions/{user.latest}", "DELETE", prorate=True, invoice_now=True)
    user.subscribe()
    user.account.update_dispute(user.account.dispute(user.invoices("paid")[0]["id"]), "lost")
    user.work()
    assert user.left <= FREE


def test_going_back_up_by_debit_is_not_trusted_like_a_renewal(user):
    user.subscribe("team", 100)
    user.change("pro", proration="none")
    user.go_to(31)
    actions.use_a_debit(user, random.Random(0))
    user.change("team", 100)
    assert user.left == 1000


def test_a_credit_for_an_invoice_that_falls_overdue_buys_no_more_daily_credits(customers):
    user = customers("day")
    user.subscribe("team", 100, collection_method="send_invoice", days_until_due=29)
    user.go_to(19)
    user.spend_all()
    user.change("team", 1, billing_cycle_anchor={"type": "now"})
    user.subscribe("team", 34)
    for day in range(20, 29):
        user.go_to(day + 0.5)
        user.spend_all()
    user.go_to(30.5, work=False)
    assert user.left == FREE


def test_a_credit_for_an_overdue_invoice_is_owed_though_its_days_are_forgotten():
    user = Customer("day", "classic")
    user.subscribe("team", 100, collection_method="send_invoice", days_until_due=29)
    user.change("starter", billing_cycle_anchor={"type": "now"})
    user.go_to(18)
    user.change("team", 100, "none", billing_cycle_anchor={"type": "now"})
    for day in range(19, 29):
        user.go_to(day)
        assert user.spend_all() == 50_000
    user.go_to(32)
    assert (user.dollars, user.left) == (0, FREE)


def test_a_false_credit_for_a_short_month_buys_no_days_of_a_long_one():
    user = Customer("day", "flexible")
    user.subscribe("team", 2, collection_method="send_invoice", days_until_due=29)
    user.change("team", 1)
    spent = 0
    for day in range(29, 63):
        user.go_to(day + 0.5)
        spent += user.spend_all() if user.left > FREE else 0
    assert user.dollars == 0
    assert spent <= 1000, "one window of grace, for the two seats that were billed"


@pytest.mark.parametrize("resets", ["day", "month"])
@pytest.mark.parametrize("is_seen_active", [False, True])
def test_a_credit_for_a_first_invoice_that_stays_a_draft_buys_nothing(resets, is_seen_active):
    user = Customer(resets, "classic")
    user.account.draft_seconds = HOUR
    trial = user.subscribe("team", 100, trial_period_days=14)
    user.go_to(14.01, work=is_seen_active)
    user.post(f"subscriptions/{trial}", "DELETE", prorate=True, invoice_now=True)
    user.subscribe("team", 90)
    assert user.dollars == 0
    assert user.left <= FREE


def test_a_switch_of_interval_before_the_first_read_gives_the_grace_only_once():
    user = Customer("month", "flexible")
    user.account.draft_seconds = HOUR
    items = [{"price": "price_team", "quantity": 100}]
    made = user.post("subscriptions", customer=user.customer, items=items)
    user.latest = made["id"]
    user.change("team_yearly", 100, "none")
    spent = user.spend_all()
    user.go_to(30.01)
    spent += user.spend_all()
    user.change("team", 100, "none")
    user.go_to(61.01)
    assert (user.dollars, spent) == (1000, 100_000)
    assert user.left <= FREE


def test_the_voided_invoice_of_a_declined_change_makes_no_credit_real():
    user = Customer("month", "flexible")
    user.subscribe("team")
    user.change("team", 100, "create_prorations")
    user.card("chargeCustomerFail")
    user.change("team_yearly", 100, payment_behavior="pending_if_incomplete")
    user.change("team_yearly", 100, "create_prorations")
    user.change("team", 100, payment_behavior="pending_if_incomplete")
    user.subscribe("team", 500)
    assert user.dollars == 10
    assert user.left <= 500


def test_an_item_that_comes_back_after_a_free_month_waits_for_its_invoice():
    user = Customer("month", "flexible")
    user.subscribe("starter")
    user.update(items=[{"price": "price_boost"}], proration_behavior="always_invoice")
    user.spend_all()
    user.go_to(29)
    boost = user.subscriptions[0]["items"]["data"][1]["id"]
    user.update(items=[{"id": boost, "deleted": True}], proration_behavior="none")
    user.go_to(50)
    user.update(items=[{"price": "price_boost"}], proration_behavior="none")
    assert user.dollars == 5
    assert user.left <= 50


def test_an_upgrade_on_terms_counts_until_it_is_overdue(user):
    user.subscribe("team", collection_method="send_invoice", days_until_due=7)
    user.pay_open_invoices()
    user.change("team", 5)
    assert user.left == about(2500)
    user.go_to(8)
    assert user.left == 500


def test_an_upgrade_on_terms_counts_from_its_invoice_however_late_it_is_read(user):
    user.subscribe("team", collection_method="send_invoice", days_until_due=20)
    user.pay_open_invoices()
    user.go_to(1)
    user.change("team", 2)
    user.go_to(15)
    [item] = user.account.subscriptions[user.latest]["items"]["data"]
    upgrade = {"items": [{"id": item["id"], "quantity": 100}]}
    user.post(f"subscriptions/{user.latest}", proration_behavior="always_invoice", **upgrade)
    user.go_to(16)
    assert user.left >= (500 + 1000 * 14 + 50_000 * 15) // 30


def test_a_credit_is_no_debt_once_its_charge_is_on_a_renewal_on_terms():
    user = Customer("month", "classic")
    user.subscribe("team", 2, collection_method="send_invoice", days_until_due=7)
    user.pay_open_invoices()
    user.change("pro", 1, "create_prorations")
    user.go_to(3)
    user.change("team", 1)
    user.go_to(32)
    assert user.left == 500


# Resets


@pytest.mark.parametrize("proration", ["always_invoice", "create_prorations"])
def test_switching_to_yearly_and_back_opens_no_window(user, proration):
    user.subscribe()
    spent = user.spend_all()
    for price in ("pro_yearly", "pro") * 3:
        user.change(price, 1, proration)
        spent += user.spend_all()
    assert spent == 1000


def test_a_later_payment_gives_no_grace_back_that_was_used_in_unbilled_months():
    user = Customer("month", "flexible")
    team = user.subscribe("team")
    spent = user.spend_all()
    user.go_to(1)
    user.change("team_yearly", 1, "none")
    user.go_to(30.01)
    user.subscribe("boost")
    spent += user.spend_all()
    user.go_to(61.02)
    user.latest = team
    user.change("team", 1, "none")
    spent += user.spend_all()
    user.go_to(91.005)
    spent += user.spend_all()
    grace, rounded_up = 500 + 250, user.spends
    assert spent <= user.dollars * 50 + grace + rounded_up


def test_a_renewal_that_is_skipped_by_switching_to_yearly_and_back_is_the_one_grace():
    user = Customer("month", "flexible")
    user.subscribe()
    skipped = []
    for day in (30, 91, 153):
        user.spend_all()
        user.change("pro_yearly", proration="none")
        user.go_to(day + 1)
        skipped.append(user.spend_all())
        user.change("pro", proration="none")
        user.go_to(day + 32)
    assert (skipped, user.dollars) == ([1000, FREE, FREE], 80)


@pytest.mark.parametrize("cancels", [False, True])
def test_a_period_that_is_restarted_just_as_the_paid_time_ends_is_no_renewal(cancels):
    user, spent = Customer("month", "flexible"), 0
    restart = {"billing_cycle_anchor": {"type": "now"}, "proration_behavior": "none"}
    user.subscribe()
    for spends_on, restarts_on in ((0, 20), (31, 60), (62, 81)):
        user.go_to(spends_on)
        spent += user.spend_all()
        user.go_to(restarts_on)
        user.update(**restart)
    user.update(cancel_at_period_end=cancels)
    user.go_to(92)
    spent += user.spend_all()
    assert user.dollars == 40
    assert spent <= 3000 + 2 * FREE


def test_a_month_that_a_restart_skipped_is_not_taken_for_one_whose_invoice_is_late():
    user = Customer("month", "flexible")
    user.account.draft_seconds = HOUR
    user.subscribe()
    spent = user.spend_all()
    for day in (15, 30):
        user.go_to(day)
        user.update(billing_cycle_anchor={"type": "now"}, proration_behavior="none")
    user.go_to(31)
    spent += user.spend_all()
    user.go_to(61.01)
    spent += user.spend_all()
    assert user.dollars == 20
    assert spent <= 2000 + FREE


@pytest.mark.parametrize("anchor", [None, {"type": "now"}])
def test_switching_to_yearly_leaves_the_reset_where_it_was(user, anchor):
    user.subscribe()
    user.spend_all()
    user.go_to(20)
    user.change("pro_yearly", billing_cycle_anchor=anchor)
    assert (user.left, user.balance().resets_at) == (0, APRIL + timedelta(days=30))
    for day in (30, 61, 91):
        user.go_to(day)
        assert user.spend_all() == 1000


@pytest.mark.parametrize("trial_days", [None, 30])
def test_a_change_while_the_renewal_is_a_draft_moves_no_window(user, trial_days):
    user.account.draft_seconds = HOUR
    user.subscribe("team", trial_period_days=trial_days)
    user.go_to(30.01)
    user.change("team", 5)
    assert user.balance().starts_at == APRIL + timedelta(days=30)


def test_cancelling_a_plan_whose_renewal_is_a_draft_moves_no_window(user):
    user.account.draft_seconds = HOUR
    older = user.subscribe()
    user.go_to(30.01)
    user.subscribe("boost")
    user.cancel(older)
    assert user.balance().starts_at == APRIL + timedelta(days=30)


def test_cancelling_the_older_of_two_plans_opens_no_window(user):
    older = user.subscribe()
    user.go_to(15)
    user.subscribe("team", 2)
    assert user.spend_all() == 1500
    user.cancel(older)
    assert (user.left, user.balance().resets_at) == (0, APRIL + timedelta(days=30))
    user.go_to(30)
    assert user.left == 1000


def test_a_window_that_was_credited_back_goes_on_with_its_use(user):
    user.subscribe()
    user.spend(600)
    user.cancel(prorate=True, invoice_now=True)
    user.subscribe()
    assert (user.left, user.balance().resets_at) == (400, APRIL + timedelta(days=30))


def test_a_credit_for_a_used_window_does_not_buy_the_next(user):
    user.subscribe()
    user.spend_all()
    user.cancel(prorate=True, invoice_now=True)
    user.go_to(35)
    user.subscribe()
    assert (user.dollars, user.left) == (20, FREE)


def test_whoever_pays_in_full_again_gets_a_window_at_once(user):
    user.subscribe()
    user.spend_all()
    user.go_to(10)
    user.cancel()
    user.subscribe()
    assert (user.dollars, user.left) == (40, 1000)


def test_a_plan_that_is_paid_for_again_after_a_price_of_0_keeps_an_add_ons_reset(user):
    plan = user.subscribe()
    user.go_to(10)
    user.change("starter", billing_cycle_anchor=None)
    user.go_to(35)
    user.subscribe("boost")
    user.latest = plan
    user.go_to(61)
    resets_at = user.balance().resets_at
    user.change("pro")
    assert user.balance().resets_at == resets_at


def test_going_to_a_price_of_0_during_the_grace_keeps_an_add_ons_reset():
    user = Customer("month", "flexible")
    plan = user.subscribe()
    user.change("pro_yearly", proration="none")
    user.go_to(40)
    user.subscribe("boost")
    user.latest = plan
    user.change("starter", proration="none")
    assert user.balance().resets_at == datetime(2027, 6, 1, tzinfo=UTC)


def test_a_price_of_0_is_not_trusted_with_the_windows_of_the_plan_before_it(user):
    user.subscribe()
    user.change("starter", proration="none")
    user.go_to(45)
    user.subscribe("boost")
    assert user.left == 250 + 50


@pytest.mark.parametrize("is_billed_again", [False, True])
@pytest.mark.parametrize("canceled_on", [50, 62])
def test_canceling_a_plan_that_went_to_a_price_of_0_keeps_an_add_ons_reset(
    user, canceled_on, is_billed_again
):
    plan = user.subscribe()
    user.change("starter", proration="none")
    user.go_to(45)
    user.subscribe("boost")
    user.latest = plan
    user.go_to(canceled_on)
    if is_billed_again:
        user.change("pro", proration="none")
    resets_at = user.balance().resets_at
    user.cancel()
    assert user.balance().resets_at == resets_at
    assert (resets_at.month, resets_at.day) == (6, 16)


def test_going_to_a_price_of_0_moves_no_window_that_an_earlier_gap_held():
    user = Customer("month", "flexible")
    plan = user.subscribe()
    user.change("pro_yearly", proration="none")
    user.go_to(40)
    user.subscribe("boost")
    user.latest = plan
    user.change("team", billing_cycle_anchor={"type": "now"}, proration="none")
    user.go_to(45)
    user.change("starter", proration="none")
    assert user.balance().resets_at == datetime(2027, 6, 1, tzinfo=UTC)


def test_paying_an_invoice_on_terms_after_a_price_of_0_moves_no_reset():
    user = Customer("month", "classic")
    user.subscribe(collection_method="send_invoice", days_until_due=7)
    user.pay_open_invoices()
    user.account.draft_seconds = HOUR
    user.go_to(20)
    user.change("starter")
    user.go_to(30.01)
    user.change("pro", proration="create_prorations")
    resets_at = user.balance().resets_at
    user.pay_open_invoices()
    assert user.balance().resets_at == resets_at


@pytest.mark.parametrize("is_on_terms", [True, False])
def test_a_failed_renewal_after_unbilled_time_moves_no_reset_of_an_add_on(is_on_terms):
    user = Customer("month", "flexible")
    terms = {"collection_method": "send_invoice", "days_until_due": 7} if is_on_terms else {}
    user.subscribe(**terms)
    user.pay_open_invoices()
    user.go_to(20)
    user.update(billing_cycle_anchor={"type": "now"}, proration_behavior="none")
    user.go_to(35)
    user.subscribe("boost")
    user.card("chargeCustomerFail")
    resets_at = user.balance().resets_at
    user.go_to(58)
    assert user.invoices("open")
    assert user.balance().resets_at == resets_at


def test_paying_after_a_price_of_0_opens_a_window(user):
    user.subscribe("starter")
    assert user.spend_all() == 50
    user.cancel()
    user.subscribe("starter")
    assert user.left == 0
    user.go_to(20)
    user.change("pro")
    assert (user.left, user.balance().starts_at) == (1000, APRIL + timedelta(days=20))


# Trials and grants


def test_a_trial_has_one_seats_credits_however_many_it_holds(user):
    user.subscribe("team", trial_period_days=14)
    user.change("team", 999)
    assert (user.spend_all(), user.balance().reason) == (500, "trial")


def test_a_trials_seats_count_only_once_they_are_paid_for(user):
    user.subscribe("team", 999, trial_period_days=14)
    user.go_to(14, work=False)
    user.work_all_but_invoices()
    assert user.left == 500
    user.work()
    assert user.left == 499_500


def test_a_bigger_plan_that_is_taken_as_the_trial_ends_waits_for_its_invoice(user):
    user.account.draft_seconds = HOUR
    user.subscribe("team", trial_period_days=14)
    user.go_to(14.001, work=False)
    user.change("pro", proration="create_prorations")
    assert (user.dollars, user.left) == (0, 500)


def test_going_back_to_a_trials_plan_after_its_scheduled_downgrade_waits_for_its_invoice(user):
    user.account.draft_seconds = HOUR
    trial = user.subscribe("pro", trial_period_days=14)
    user.account.portal_change(trial, "price_team", 1, at_period_end=True)
    user.go_to(14.001)
    user.change("pro", proration="create_prorations")
    assert (user.dollars, user.left) == (0, 500)


@pytest.mark.parametrize("days", [1, 60])
def test_a_trial_that_is_extended_stays_one_window(user, days):
    user.subscribe(trial_period_days=14)
    user.spend_all()
    user.update(trial_end=int(APRIL.timestamp()) + (14 + days) * DAY)
    user.go_to(13.5 + days)
    assert (user.left, user.balance().resets_at) == (0, APRIL + timedelta(days=14 + days))
    user.go_to(14 + days)
    assert user.left == 1000


@pytest.mark.parametrize(("amount", "left"), [(50, 50), (0, 0), ("unlimited", None)])
def test_the_catalog_can_give_trials_an_amount_of_their_own(customers, amount, left):
    user = customers(trial=amount)
    user.subscribe(trial_period_days=14)
    assert user.left == left


def test_a_trial_of_daily_credits_never_leaves_less_than_a_strangers(customers):
    user = customers("day")
    user.subscribe(trial_period_days=14)
    assert user.spend_all() == 1000
    user.go_to(3)
    assert user.spend_all() == 20


def test_a_trial_beside_a_paid_plan_is_given_once(user):
    user.subscribe()
    user.subscribe("boost", trial_period_days=60)
    assert user.spend_all() == 1250
    user.go_to(30)
    assert user.spend_all() == 1000


def test_a_trial_is_not_given_again_when_the_plan_beside_it_ends(user):
    paid = user.subscribe("boost")
    user.subscribe(trial_period_days=14)
    assert user.spend_all() == 1250
    user.cancel(paid)
    assert user.left == 0


@pytest.mark.parametrize("beside", ["a price of 0", "a grant"])
def test_a_trial_is_not_given_again_when_the_gift_beside_it_ends(user, beside):
    gift = user.grant("team", 1, 45) if beside == "a grant" else user.subscribe("starter")
    user.go_to(1)
    user.subscribe(trial_period_days=14)
    assert user.spend_all() > 1000
    user.cancel(gift)
    assert user.left == 0


def test_whoever_buys_the_plan_of_a_used_grant_can_spend_at_once(user):
    user.grant("pro", 1, days=90)
    assert (user.spend_all(), user.balance().reason) == (1000, "grant")
    user.go_to(5)
    user.subscribe()
    assert (user.dollars, user.left) == (20, 1000)


def test_a_grant_resets_as_if_paid_for_the_seats_that_were_granted(user):
    user.grant("team", 3, days=45)
    user.change("team", 100)
    assert user.spend_all() == 1500
    user.go_to(30)
    assert user.spend_all() == 1500


def test_the_end_of_one_grant_does_not_give_another_again(user):
    user.grant("pro", 1, days=7)
    user.go_to(1)
    user.grant("team", 2, days=20)
    assert user.spend_all() == 2000
    user.go_to(8)
    assert user.left == 0


def test_what_was_used_of_a_grant_is_no_debt_once_it_has_ended(user):
    paid = user.subscribe("team", 2)
    user.grant("team", 10, days=7)
    user.spend(5500)
    user.latest = paid
    user.change("team", 1)
    user.go_to(30)
    user.change("team", 3)
    assert (user.left, user.balance().owed) == (about(1500), 0)


def test_paid_time_stays_in_its_window_when_the_user_goes_back_to_an_ended_grant(user):
    grant = user.grant("team", 1, days=7)
    user.update(cancel_at_period_end=False)
    user.go_to(30)
    user.subscribe("boost")
    user.latest = grant
    user.change("pro", billing_cycle_anchor={"type": "now"})
    user.go_to(30 + 31 / 2)
    user.change("team", proration="none", billing_cycle_anchor={"type": "now"})
    assert user.left == about(250 + 500)


def test_a_change_from_a_grant_that_the_credit_balance_pays_for_is_paid():
    user = Customer("month", "flexible")
    user.subscribe("pro_yearly")
    user.cancel(prorate=True, invoice_now=True)
    user.grant("pro", 1, days=7)
    user.update(trial_end="now")
    user.change("team")
    user.go_to(10)
    user.update(metadata={"read": "again"})
    assert (user.app.user(USER).plan, user.dollars) == ("team", 200)


def test_a_grant_is_not_given_again_by_each_window_that_a_payment_opens(user):
    user.grant("team", 10, days=30)
    spent = user.spend_all()
    for _ in range(3):
        user.subscribe()
        spent += user.spend_all()
        user.cancel()
        spent += user.spend_all()
    assert spent == 5000 + 3 * 1000


# Renewals


def test_a_renewal_is_trusted_though_an_earlier_yearly_price_is_still_paid_for():
    user = Customer("month", "classic")
    user.subscribe("pro_yearly")
    user.change("team", 10, "none")
    user.go_to(30.5, work=False)
    assert user.left == 5000


def test_a_renewal_is_trusted_though_an_earlier_seat_is_paid_for_beyond_it():
    user = Customer("month", "classic")
    user.go_to(60)
    user.subscribe("team")
    # From the 30th of June, one seat is paid until the 31st of July and the hundred until the 30th.
    user.go_to(90.001)
    user.change("team", 100, "none", billing_cycle_anchor={"type": "now"})
    user.go_to(91)
    user.go_to(120.5, work=False)
    user.work_all_but_invoices()
    assert user.left == pytest.approx(50_000, abs=10)


def test_an_unpaid_renewal_leaves_the_rest_of_the_last_paid_window(user):
    user.subscribe()
    user.spend(900)
    user.card("chargeCustomerFail")
    user.go_to(30, work=False)
    assert user.spend(30).remaining == 970
    user.work()
    balance = user.balance()
    assert (balance.remaining, balance.reason, balance.resets_at) == (70, "unpaid", None)
    user.pay_open_invoices()
    assert (user.left, user.balance().reason) == (970, "plan")


@pytest.mark.parametrize("resets", ["day", "month"])
def test_a_payer_in_arrears_never_has_less_than_a_stranger(customers, resets):
    user = customers(resets)
    user.subscribe()
    user.card("chargeCustomerFail")
    user.go_to(29.5)
    user.spend_all()
    user.go_to(31)
    assert (user.left, user.balance().reason) == (20, "unpaid")


def test_a_write_off_opens_no_window(user):
    user.subscribe()
    user.spend_all()
    user.card("chargeCustomerFail")
    user.go_to(30)
    user.post(f"invoices/{user.invoices('open')[0]['id']}/mark_uncollectible")
    user.work()
    assert (user.subscriptions[0]["status"], user.left) == ("active", 20)


def test_a_write_off_of_a_debit_under_way_ends_the_trust(customers):
    user = customers("day")
    user.subscribe("pro_yearly", trial_period_days=7)
    actions.use_a_debit_that_bounces(user, random.Random(0))
    user.go_to(7.1)
    user.post(f"invoices/{user.invoices('open')[0]['id']}/mark_uncollectible")
    user.go_to(8.5)
    assert user.left == FREE


def test_use_in_a_window_that_a_late_payment_moves_is_not_forgotten():
    user = Customer("month", "flexible")
    user.subscribe("starter", collection_method="send_invoice", days_until_due=7)
    user.go_to(15)
    user.change("pro")
    spent = user.spend_all()
    user.go_to(30.1)
    spent += user.spend_all()
    user.pay_open_invoices()
    user.go_to(46)
    assert (spent + user.spend_all(), user.dollars) == (about(1500 + 1000), about(30))


def test_the_grace_of_a_period_without_an_invoice_comes_off_no_plan():
    user = Customer("month", "flexible")
    user.subscribe("team_yearly")
    user.change("team", 2, billing_cycle_anchor={"type": "now"})
    user.go_to(15)
    user.update(billing_cycle_anchor={"type": "now"}, proration_behavior="none")
    user.go_to(31)
    assert user.spend_all() == 1000
    user.go_to(80)
    assert (user.left, user.balance().owed) == (1000, 0)


def test_a_paid_change_does_not_open_the_window_of_an_unpaid_renewal(user):
    user.subscribe("team", 100)
    user.spend_all()
    user.card("chargeCustomerFail")
    user.go_to(30)
    user.change("team", 99)
    assert user.left == 20


def test_an_unpaid_add_on_stops_only_itself(user):
    user.subscribe()
    user.subscribe("boost")
    user.update(
        default_payment_method=user.account.create_card(CARDS["chargeCustomerFail"], user.customer)
    )
    user.go_to(31)
    assert user.left == about(1000)


def test_the_grace_of_a_renewal_is_given_once_and_costs_a_payer_nothing(user):
    paid, on_trust = [], []
    for day in (0, 40, 80):
        user.go_to(day)
        user.card("visa")
        user.subscribe()
        paid.append(user.spend_all())
        user.card("chargeCustomerFail")
        user.go_to(day + 31, work=False)
        on_trust.append(user.spend_all())
        user.cancel()
    assert (paid, on_trust) == ([1000] * 3, [1000, FREE, FREE])


def test_a_downgrade_at_the_periods_end_does_not_repeat_the_grace(user):
    user.subscribe("team", 100)
    on_trust = []
    for day in (30, 91):
        user.account.portal_change(user.latest, "team", 1, at_period_end=True)
        user.spend_all()
        user.go_to(day, work=False)
        on_trust.append(user.spend_all())
        user.go_to(day + 31)
        user.account.portal_change(user.latest, "team", 100)
        user.work()
    assert on_trust == [50_000, about(500)]


def test_a_debit_under_way_can_be_spent_and_one_that_bounces_is_trusted_once(user):
    spent = []
    for day in (0, 10, 20):
        user.account.use_debit(user.customer, paid=False, seconds=5 * DAY)
        user.subscribe("team", 10)
        spent.append(user.spend_all())
        user.go_to(day + 6)
        assert user.balance().reason == "free"
        user.cancel()
    user.card("visa")
    user.subscribe()
    assert (spent, user.left) == ([5000, FREE, 0], 1000)


def test_a_lost_dispute_stops_a_yearly_plans_credits_until_it_is_won(user):
    user.subscribe("pro_yearly")
    dispute = user.account.dispute(user.invoices("paid")[0]["id"])
    user.go_to(40)
    assert user.left == 1000
    for status, left in (("lost", 20), ("won", 1000)):
        user.account.update_dispute(dispute, status)
        user.work()
        assert user.left == left


def test_news_of_a_period_long_past_still_counts(user):
    user.subscribe()
    user.spend_all()
    user.go_to(30)
    user.spend_all()
    dispute = user.account.dispute(user.invoices("paid")[0]["id"])
    user.account.update_dispute(dispute, "lost")
    user.work()
    user.go_to(61, work=False)
    assert user.left == FREE
    user.account.update_dispute(dispute, "won")
    user.work_all_but_invoices()
    assert user.left == 1000


@pytest.mark.parametrize("behavior", ["void", "mark_uncollectible", "keep_as_draft"])
def test_paused_collection_is_the_merchants_gift(user, behavior):
    user.subscribe()
    for month in range(12):
        user.go_to(1 + 31 * month)
        assert user.spend_all() == 1000
        user.update(pause_collection={"behavior": behavior} if month % 3 < 2 else "")


@pytest.mark.parametrize("behavior", ["void", "mark_uncollectible", "keep_as_draft", "by hand"])
def test_months_that_the_merchant_waives_never_become_a_debt(user, behavior):
    user.subscribe()
    user.account.draft_seconds = HOUR
    for day in (30, 91, 153):
        user.spend_all()
        if behavior == "by hand":
            user.card("chargeCustomerFail")
            user.go_to(day + 1)
            user.post(f"invoices/{user.invoices('open')[0]['id']}/void")
            user.card("visa")
        else:
            user.update(pause_collection={"behavior": behavior})
            user.go_to(day + 1)
            user.update(pause_collection="")
        user.work()
        user.spend_all()
        user.go_to(day + 32)
        assert user.left == 1000


def test_a_discount_takes_no_credits_away(user):
    coupon = user.post("coupons", percent_off=100, duration="forever")["id"]
    user.subscribe("team", 2, discounts=[{"coupon": coupon}])
    user.go_to(15)
    user.change("team", 4)
    assert user.spend_all() == about(1500)
    user.go_to(30)
    assert user.left == 2000


def test_a_smaller_quota_in_the_catalog_makes_no_debt(user):
    user.subscribe()
    for day in (1, 31, 62):
        user.go_to(day)
        user.spend_all()
    user.edit_catalog(plans={"pro": 100})
    user.go_to(92, work=False)
    assert (user.left, user.balance().owed) == (100, 0)


def test_an_unlimited_plan_is_unlimited_while_it_is_paid_for(customers):
    user = customers(plans={"pro": 1000, "team": "unlimited"})
    user.subscribe()
    user.change("team", 5, "create_prorations")
    assert user.left == 1000
    user.change("team", 6)
    assert user.spend(10**6).remaining is None
    user.change("pro")
    user.go_to(30)
    assert (user.left, user.balance().owed) == (1000, 0)


# What billhook sees late, or never


def test_a_subscriber_whose_invoices_are_late_is_not_short(user):
    user.post(
        "subscriptions", customer=user.customer, items=[{"price": "price_team", "quantity": 5}]
    )
    for day in (0, 31, 62, 92):
        user.go_to(day, work=False)
        user.work_all_but_invoices()
        assert user.spend_all() == 2500


def test_seats_that_are_added_before_billhook_first_looks_are_not_taken_as_paid(user):
    made = user.post("subscriptions", customer=user.customer, items=[{"price": "price_team"}])
    item = {"id": made["items"]["data"][0]["id"], "quantity": 100}
    user.post(f"subscriptions/{made['id']}", items=[item])
    user.work_all_but_invoices()
    assert user.left == 500


def test_what_was_used_of_a_backfilled_free_plan_is_no_debt(user):
    user.subscribe_unseen("starter", until=10)
    assert user.spend_all() == 50
    user.change("pro", billing_cycle_anchor={"type": "now"})
    user.change("team", 2)
    assert user.spend_all() == about(1000)
    user.go_to(40.01, work=False)
    assert (user.left, user.balance().paid) == (1000, 0)


@pytest.mark.parametrize("trial_days", [None, 3])
def test_a_backfilled_subscriber_who_has_never_paid_has_the_free_amount(user, trial_days):
    terms = {
        "collection_method": "send_invoice",
        "days_until_due": 7,
        "trial_period_days": trial_days,
    }
    user.subscribe_unseen("pro", until=15, **terms)
    assert user.left == FREE


def test_paying_late_after_a_backfilled_price_of_0_opens_a_window(user):
    user.subscribe_unseen("starter", until=45)
    user.card("chargeCustomerFail")
    user.go_to(46)
    item = {"id": user.subscriptions[0]["items"]["data"][0]["id"], "price": "price_pro"}
    user.post(f"subscriptions/{user.latest}", items=[item], billing_cycle_anchor={"type": "now"})
    user.work(sorted(user.take_events(), key=lambda each: each.type, reverse=True))
    user.pay_open_invoices()
    assert user.left == 1000


def test_a_backfilled_subscriber_has_what_they_hold_and_pays_for_more(user):
    user.subscribe_unseen("team_yearly", 3, until=100)
    assert (user.left, user.balance().resets_at) == (1500, datetime(2027, 8, 1, tzinfo=UTC))
    user.change("team_yearly", 100, "create_prorations", billing_cycle_anchor=None)
    assert user.left == 1500


@pytest.mark.parametrize("order", [1, -1])
def test_the_order_of_events_changes_nothing(user, order):
    user.subscribe("team")
    for day, seats in ((10, 4), (20, 2)):
        user.go_to(day, work=False)
        user.account.portal_change(user.latest, "team", seats)
    for event in user.take_events()[::order]:
        user.work([event])
    assert user.left == about((500 + 2000 + 1000) / 3)


@pytest.mark.parametrize("ids_to_skip", range(6))
def test_changes_within_one_second_count_in_the_order_in_which_they_were_made(user, ids_to_skip):
    user.subscribe("starter")
    for _ in range(ids_to_skip):
        user.account.create_card()
    for price, seats in (("team_yearly", 100), ("pro_yearly", 1), ("team", 1)):
        user.account.portal_change(user.latest, price, seats)
    user.work()
    user.go_to(31)
    assert (user.left, user.balance().owed) == (500, 0)


def test_a_steady_subscribers_facts_stay_small_and_a_spend_reads_once(user):
    user.subscribe()
    for month in range(1, 16):
        user.go_to(31 * month)
    user.card("chargeCustomerFail")
    [facts] = attributes(user.store.get(UserRow, None, USER))["funding"].values()
    assert len(str(facts)) < 90
    user.go_to(490)
    user.network.calls.clear()
    assert user.spend(1)
    assert user.network.calls == {"batch_get_item": 1, "transact_write_items": 1}


@pytest.mark.parametrize(("used", "left"), [(1200, 300), (700, 600), (0, 1300)])
def test_the_manuals_recipe_for_moving_in_can_run_twice(user, used, left):
    page = (Path(__file__).parents[2] / "docs" / "allowances.md").read_text()
    recipe = page.partition("## Moving in")[2].partition("```python")[2].partition("```")[0]
    names = {"billing": user.app, "old_balances": [(USER, 300, used)], "billhook": billhook}
    user.subscribe()
    for _ in range(2):
        exec(recipe.replace("generations", "credits"), names | {"contextlib": contextlib})
        assert user.left == left
