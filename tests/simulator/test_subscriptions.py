"""How a subscription starts, changes and ends. The clock stands at 15 January 2027."""

from datetime import UTC, datetime

import pytest
import stripe

from billhook.simulator import Impossible

DAY = 86_400
HALF_OF_JANUARY = 31 * DAY // 2
UPGRADE = {"proration_behavior": "always_invoice", "payment_behavior": "pending_if_incomplete"}


def item(subscription):
    return subscription["items"].data[0]


def days(invoices):
    return [
        str(datetime.fromtimestamp(each.created, UTC).date()) for each in reversed(invoices.data)
    ]


@pytest.mark.parametrize(
    ("interval", "start", "renewals"),
    [
        ("month", "2028-01-31", ["2028-02-29", "2028-03-31", "2028-04-30"]),
        ("year", "2028-02-29", ["2029-02-28", "2030-02-28", "2031-02-28", "2032-02-29"]),
    ],
)
def test_periods_follow_the_calendar_from_their_anchor(
    account, clock, shop, interval, start, renewals
):
    clock.now = int(datetime.fromisoformat(f"{start}T12:00Z").timestamp())
    shop.subscribe(items=[{"price": shop.price(interval=interval)}])
    account.advance(datetime.fromisoformat(f"{renewals[-1]}T12:00Z").timestamp() - clock.now)
    assert days(shop.v1.invoices.list()) == [start, *renewals]


@pytest.mark.parametrize(
    ("behavior", "status", "billed"),
    [
        (None, "past_due", [("paid", 0), ("open", 1000)]),
        ("create_invoice", "past_due", [("paid", 0), ("open", 1000)]),
        ("cancel", "canceled", [("paid", 0)]),
        ("pause", "paused", [("paid", 0)]),
    ],
)
@pytest.mark.parametrize("way", ["time", "api", "checkout"])
def test_a_trial_without_a_card_ends_as_its_settings_say(
    account, shop, way, behavior, status, billed
):
    trial = {"trial_period_days": 7}
    if behavior:
        trial["trial_settings"] = {"end_behavior": {"missing_payment_method": behavior}}
    if way == "checkout":
        session = shop.session(subscription_data=trial, payment_method_collection="if_required")
        subscription = shop.pay(session).subscription
    else:
        subscription = shop.subscribe(card=None, **trial)
    if way == "api":
        shop.v1.subscriptions.update(subscription.id, {"trial_end": "now"})
    else:
        account.advance(8 * DAY)
    assert (shop.now(subscription).status, shop.billed(subscription)) == (status, billed)
    assert account.charges == {}


def test_a_paused_trial_resumes_once_there_is_a_card(account, shop, told):
    pauses = {"end_behavior": {"missing_payment_method": "pause"}}
    subscription = shop.subscribe(card=None, trial_period_days=7, trial_settings=pauses)
    account.advance(50 * DAY)
    with pytest.raises(stripe.InvalidRequestError, match="no attached payment"):
        shop.v1.subscriptions.resume(subscription.id)
    shop.use_card(subscription.customer, "visa")
    resumed = shop.v1.subscriptions.resume(subscription.id)
    assert (resumed.status, resumed.billing_cycle_anchor) == ("active", account.now())
    assert "customer.subscription.resumed" in told()


def test_a_trial_is_extended_and_changed_for_nothing(account, clock, shop):
    subscription = shop.subscribe(trial_period_days=7)
    shop.change(subscription, {"quantity": 3}, trial_end=clock.now + 20 * DAY, **UPGRADE)
    account.advance(19 * DAY)
    assert shop.billed(subscription) == [("paid", 0)]
    account.advance(DAY)
    assert shop.billed(subscription) == [("paid", 0), ("paid", 3000)]


def test_an_unpaid_first_invoice_is_paid_or_expires(account, shop, sdk):
    declined = shop.subscribe(card="chargeCustomerFail")
    waiting = shop.subscribe(
        card=None,
        payment_behavior="default_incomplete",
        payment_settings={"save_default_payment_method": "on_subscription"},
        expand=["latest_invoice.confirmation_secret"],
    )
    assert (declined.status, waiting.status) == ("incomplete", "incomplete")
    intent = waiting.latest_invoice.confirmation_secret.client_secret.partition("_secret")[0]
    sdk.v1.payment_intents.confirm(intent, {"payment_method": "pm_card_visa"})
    account.advance(31 * DAY)
    assert (shop.now(declined).status, shop.billed(declined)) == (
        "incomplete_expired",
        [("void", 1000)],
    )
    assert shop.billed(waiting) == [("paid", 1000)] * 2


def test_error_if_incomplete_leaves_everything_as_it_was(account, shop, told):
    with pytest.raises(stripe.CardError):
        shop.subscribe(card="chargeCustomerFail", payment_behavior="error_if_incomplete")
    assert account.subscriptions == account.invoices == {}
    subscription = shop.subscribe()
    shop.use_card(subscription.customer, "authenticationRequired")
    told()
    with pytest.raises(stripe.CardError):
        shop.change(
            subscription, {"quantity": 2}, **UPGRADE | {"payment_behavior": "error_if_incomplete"}
        )
    assert (told(), item(shop.now(subscription)).quantity, account.invoice_items) == ([], 1, {})


@pytest.mark.parametrize(
    ("proration", "amounts"),
    [
        ("always_invoice", [1000, 1000, 3000]),
        ("create_prorations", [1000, 4000]),
        ("none", [1000, 3000]),
    ],
)
def test_an_upgrade_halfway_costs_half_the_difference(account, shop, proration, amounts):
    subscription = shop.subscribe()
    account.advance(HALF_OF_JANUARY)
    shop.change(subscription, {"price": shop.price(3000)}, proration_behavior=proration)
    account.advance(HALF_OF_JANUARY)
    assert shop.billed(subscription) == [("paid", amount) for amount in amounts]


def test_an_upgrade_that_is_paid_applies_at_once(account, shop):
    subscription = shop.subscribe()
    account.advance(HALF_OF_JANUARY)
    changed = shop.change(subscription, {"quantity": 3}, **UPGRADE, expand=["latest_invoice"])
    assert (item(changed).quantity, changed.pending_update) == (3, None)
    lines = changed.latest_invoice.lines
    assert [(line.amount, line.parent.subscription_item_details.proration) for line in lines] == [
        (-500, True),
        (1500, True),
    ]


@pytest.mark.parametrize(("ending", "seats"), [("applied", 3), ("expired", 1)])
def test_an_upgrade_that_is_declined_waits_for_its_invoice(account, shop, told, ending, seats):
    subscription = shop.subscribe()
    shop.use_card(subscription.customer, "chargeCustomerFail")
    held = shop.change(subscription, {"quantity": 3}, **UPGRADE)
    assert (held.status, item(held).quantity) == ("active", 1)
    assert held.pending_update.subscription_items[0].quantity == 3
    shop.use_card(subscription.customer, "visa")
    if ending == "applied":
        shop.v1.invoices.pay(held.latest_invoice)
    account.advance(31 * DAY)
    assert f"customer.subscription.pending_update_{ending}" in told()
    assert shop.now(subscription).pending_update is None
    assert shop.billed(subscription)[-1] == ("paid", seats * 1000)


def test_an_upgrade_that_need_not_be_paid_leaves_the_subscription_past_due(shop):
    subscription = shop.subscribe()
    shop.use_card(subscription.customer, "chargeCustomerFail")
    changed = shop.change(subscription, {"quantity": 3}, proration_behavior="always_invoice")
    assert (changed.status, item(changed).quantity) == ("past_due", 3)
    with pytest.raises(stripe.InvalidRequestError, match="pending update"):
        shop.change(subscription, {"quantity": 4}, **UPGRADE, description="More")


def test_a_downgrades_credit_pays_for_later_invoices(account, shop):
    subscription = shop.subscribe(5000)
    account.advance(HALF_OF_JANUARY)
    shop.change(subscription, {"price": shop.price(1400)}, proration_behavior="always_invoice")
    assert shop.v1.customers.retrieve(subscription.customer).balance == -1800
    account.advance(HALF_OF_JANUARY + 28 * DAY)
    assert [amount for _, amount in shop.billed(subscription)] == [5000, 0, 0, 1000]


def test_items_are_added_and_removed_one_at_a_time(account, shop):
    subscription, items = shop.subscribe(), shop.v1.subscription_items
    added = items.create({"subscription": subscription.id, "price": shop.price(200), "quantity": 2})
    assert items.retrieve(added.id).quantity == 2
    account.advance(HALF_OF_JANUARY)
    assert items.delete(added.id).deleted
    account.advance(HALF_OF_JANUARY)
    assert shop.billed(subscription)[-1] == ("paid", 1000 + 400 - 200)
    with pytest.raises(stripe.InvalidRequestError, match="at least one price"):
        items.delete(item(subscription).id)


def downgrade(shop, subscription, price, **more):
    schedule = shop.v1.subscription_schedules.create({"from_subscription": subscription.id})
    (now,) = schedule.phases
    stays = {
        "items": [{"price": now["items"][0].price}],
        "start_date": now.start_date,
        "end_date": now.end_date,
    }
    then = {"items": [{"price": price}], "metadata": {"tier": "low"}}
    then["billing_cycle_anchor"] = "phase_start"
    return shop.v1.subscription_schedules.update(schedule.id, {"phases": [stays, then], **more})


@pytest.mark.parametrize("interval", ["month", "year"])
def test_a_scheduled_downgrade_waits_for_the_periods_end(account, shop, interval):
    subscription, cheap = shop.subscribe(3000), shop.price(1000, interval)
    schedule = downgrade(shop, subscription, cheap)
    account.advance(30 * DAY)
    assert item(shop.now(subscription)).price.unit_amount == 3000
    assert shop.v1.invoices.create_preview({"schedule": schedule.id}).total == 1000
    account.advance(DAY)
    assert (item(shop.now(subscription)).price.id, shop.now(subscription).metadata.tier) == (
        cheap,
        "low",
    )
    assert shop.billed(subscription) == [("paid", 3000), ("paid", 1000)]
    account.advance((28 if interval == "month" else 365) * DAY)
    assert (
        shop.v1.subscription_schedules.retrieve(schedule.id).released_subscription
        == subscription.id
    )
    assert (shop.now(subscription).schedule, len(shop.billed(subscription))) == (None, 3)


def test_a_released_schedule_changes_nothing_and_a_kept_one_can_end_it(account, shop, told):
    kept, ended = shop.subscribe(3000), shop.subscribe(3000)
    schedule = downgrade(shop, kept, shop.price(), end_behavior="cancel")
    with pytest.raises(stripe.InvalidRequestError, match="has a schedule"):
        shop.v1.subscriptions.update(kept.id, {"cancel_at_period_end": True})
    shop.v1.subscription_schedules.release(schedule.id)
    downgrade(shop, ended, shop.price(), end_behavior="cancel")
    account.advance(60 * DAY)
    assert shop.billed(kept) == [("paid", 3000)] * 3
    assert (shop.now(ended).status, shop.billed(ended)) == (
        "canceled",
        [("paid", 3000), ("paid", 1000)],
    )
    assert "subscription_schedule.completed" in told()


def test_a_phase_that_begins_in_mid_period_is_prorated(account, clock, shop):
    subscription, schedules = shop.subscribe(), shop.v1.subscription_schedules
    id, price = (
        schedules.create({"from_subscription": subscription.id}).id,
        item(subscription).price.id,
    )
    first = {
        "items": [{"price": price}],
        "start_date": clock.now,
        "end_date": clock.now + HALF_OF_JANUARY,
    }
    with pytest.raises(stripe.InvalidRequestError, match="present phase"):
        schedules.update(id, {"phases": [first | {"start_date": clock.now + 1}]})
    schedules.update(id, {"phases": [first, {"items": [{"price": price, "quantity": 3}]}]})
    account.advance(31 * DAY)
    assert shop.billed(subscription) == [("paid", 1000), ("paid", 4000)]
    assert schedules.cancel(id).status == shop.now(subscription).status == "canceled"


def test_an_end_in_a_later_period_prorates_that_period(account, clock, shop):
    at = clock.now + (31 + 7) * DAY
    subscription = shop.subscribe(cancel_at=at)
    account.advance(90 * DAY)
    ended = shop.now(subscription)
    assert (ended.status, ended.ended_at, ended.canceled_at) == ("canceled", at, clock.now)
    assert shop.billed(subscription) == [("paid", 1000), ("paid", 250)]


@pytest.mark.parametrize(("proration", "balance"), [("create_prorations", -500), ("none", 0)])
def test_an_end_within_the_period_credits_the_rest(account, clock, shop, proration, balance):
    subscription = shop.subscribe()
    params = {"cancel_at": clock.now + HALF_OF_JANUARY, "proration_behavior": proration}
    shop.v1.subscriptions.update(subscription.id, params)
    account.advance(40 * DAY)
    assert shop.now(subscription).ended_at == params["cancel_at"]
    assert shop.v1.customers.retrieve(subscription.customer).balance == balance


def test_an_end_that_is_taken_back_costs_nothing(account, clock, shop):
    subscription = shop.subscribe()
    for end in ({"cancel_at": clock.now + DAY}, {"cancel_at": "min_period_end"}, {"cancel_at": ""}):
        shop.v1.subscriptions.update(subscription.id, end)
    account.advance(31 * DAY)
    assert shop.billed(subscription) == [("paid", 1000)] * 2


@pytest.mark.parametrize("portal", [False, True])
def test_a_renewal_ends_a_subscription_that_is_set_to_cancel(account, shop, told, portal):
    subscription = shop.subscribe()
    account.cancel_at_period_end(subscription.id, portal=portal)
    told()
    account.renew(subscription.id)
    assert (told(), shop.billed(subscription)) == (
        ["customer.subscription.deleted"],
        [("paid", 1000)],
    )


@pytest.mark.parametrize(
    ("params", "balance", "pending"),
    [({}, 0, 0), ({"prorate": True}, 0, 3), ({"prorate": True, "invoice_now": True}, -500, 0)],
)
def test_cancelling_now_drops_or_settles_prorations(account, shop, params, balance, pending):
    subscription = shop.subscribe()
    account.advance(HALF_OF_JANUARY)
    shop.change(subscription, {"quantity": 2})
    why = {"cancellation_details": {"feedback": "too_expensive"}}
    assert shop.v1.subscriptions.cancel(subscription.id, params | why).cancellation_details.feedback
    assert shop.v1.customers.retrieve(subscription.customer).balance == balance
    assert len(shop.v1.invoice_items.list({"pending": True}).data) == pending


@pytest.mark.parametrize(
    ("proration", "anchored", "backdated"), [("create_prorations", 500, 2000), ("none", 0, 0)]
)
def test_a_start_can_be_anchored_later_or_backdated(clock, shop, proration, anchored, backdated):
    later = shop.subscribe(
        billing_cycle_anchor=clock.now + HALF_OF_JANUARY, proration_behavior=proration
    )
    earlier = shop.subscribe(backdate_start_date=clock.now - 40 * DAY, proration_behavior=proration)
    assert (shop.billed(later), shop.billed(earlier)) == (
        [("paid", anchored)],
        [("paid", backdated)],
    )
    assert item(later).current_period_end == later.billing_cycle_anchor
    assert (earlier.start_date, earlier.created) == (clock.now - 40 * DAY, clock.now)


def test_a_price_is_paid_in_the_subscriptions_currency(account, shop):
    price = shop.price(900, currency="eur", currency_options={"gbp": {"unit_amount": 700}})
    subscription = shop.pay(shop.session(price, currency="gbp")).subscription
    account.advance(31 * DAY)
    assert (subscription.currency, shop.billed(subscription)) == ("gbp", [("paid", 700)] * 2)
    assert (item(subscription).price.currency, "currency_options" in item(subscription).price) == (
        "eur",
        False,
    )
    read = shop.v1.subscriptions.retrieve(
        subscription.id, {"expand": ["items.data.price.currency_options"]}
    )
    assert item(read).price.currency_options["gbp"].unit_amount == 700
    with pytest.raises(stripe.InvalidRequestError, match="one currency"):
        shop.session(price, currency="chf")


@pytest.mark.parametrize(("trial", "first"), [({}, 6000), ({"trial_period_days": 20}, 5000)])
def test_a_one_time_add_on_is_on_the_first_invoice_only(account, shop, trial, first):
    session = shop.pay(shop.session(shop.price(), shop.price(5000, None), subscription_data=trial))
    account.advance(31 * DAY)
    assert (session.amount_total, len(session.subscription["items"].data)) == (first, 1)
    assert shop.billed(session.subscription) == [("paid", first), ("paid", 1000)]


def test_a_test_clock_moves_its_own_subscriptions(clock, shop):
    clocks = shop.v1.test_helpers.test_clocks
    id = clocks.create({"frozen_time": clock.now}).id
    on_it, other = shop.subscribe(customer=shop.customer(test_clock=id)), shop.subscribe()
    clocks.advance(id, {"frozen_time": clock.now + 31 * DAY})
    assert (len(shop.billed(on_it)), len(shop.billed(other))) == (2, 1)
    clocks.delete(id)
    assert shop.now(on_it).status == "canceled"


def test_a_pending_update_keeps_what_has_changed_meanwhile(shop):
    subscription = shop.subscribe(metadata={"old": "1"})
    shop.use_card(subscription.customer, "chargeCustomerFail")
    held = shop.change(subscription, {"quantity": 3}, **UPGRADE, metadata={"old": "", "tier": "3"})
    shop.v1.subscriptions.update(subscription.id, {"metadata": {"user_id": "u_1"}})
    shop.press(shop.v1.invoices.retrieve(held.latest_invoice).hosted_invoice_url, outcome="paid")
    assert shop.now(subscription).metadata.to_dict() == {"tier": "3", "user_id": "u_1"}


def test_a_newer_change_voids_a_pending_update(shop):
    subscription = shop.subscribe()
    shop.use_card(subscription.customer, "chargeCustomerFail")
    shop.change(subscription, {"quantity": 3}, **UPGRADE)
    assert shop.change(subscription, {"quantity": 2}).pending_update is None
    assert shop.billed(subscription) == [("paid", 1000), ("void", 2000)]


def test_a_paid_invoice_cannot_be_voided_or_written_off(account, shop):
    invoice = shop.subscribe().latest_invoice
    for close in (account.void_invoice, account.mark_uncollectible):
        with pytest.raises(Impossible, match="is paid"):
            close(invoice)
