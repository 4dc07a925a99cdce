"""What Stripe refuses to do to a subscription, and what a schedule does unasked."""

import pytest
import stripe

DAY = 86_400
WAITS = {"proration_behavior": "always_invoice", "payment_behavior": "pending_if_incomplete"}


def refused(match):
    return pytest.raises(stripe.InvalidRequestError, match=match)


def item(subscription):
    return subscription["items"].data[0]


@pytest.mark.parametrize(
    ("item", "more"),
    [
        ({"metadata": {"a": "b"}}, {}),
        ({"tax_rates": ""}, {}),
        ({"deleted": True}, {}),
        ({}, {"off_session": True}),
        ({}, {"cancel_at_period_end": False}),
    ],
)
def test_a_pending_update_takes_few_parameters(shop, item, more):
    with refused("pending update"):
        shop.change(shop.subscribe(), {"quantity": 2} | item, **WAITS | more)


def test_an_items_own_update_can_be_pending(shop):
    subscription = shop.subscribe()
    shop.use_card(subscription.customer, "chargeCustomerFail")
    shop.v1.subscription_items.update(item(subscription).id, {"quantity": 2} | WAITS)
    assert shop.now(subscription).pending_update.subscription_items[0].quantity == 2


def test_a_pending_update_needs_a_card_that_is_charged(account, shop):
    with refused("charge_automatically"):
        sent = shop.subscribe(collection_method="send_invoice", days_until_due=30)
        shop.change(sent, {"quantity": 2}, **WAITS)
    debited = shop.subscribe()
    account.use_debit(debited.customer)
    with refused("sepa_debit"):
        shop.change(debited, {"quantity": 2}, **WAITS)


def test_a_pending_update_holds_back_the_end_of_a_trial_and_expires_with_it(account, clock, shop):
    trials = [shop.subscribe(card="chargeCustomerFail", trial_end=clock.now + 3600) for _ in "ab"]
    paid, left = (shop.change(each, {"quantity": 2}, trial_end="now", **WAITS) for each in trials)
    assert (left.status, left.pending_update.expires_at) == ("trialing", clock.now + 3600)
    shop.use_card(paid.customer, "visa")
    shop.v1.invoices.pay(paid.latest_invoice)
    assert (shop.now(paid).status, item(shop.now(paid)).quantity) == ("active", 2)
    account.advance(3600)
    assert shop.billed(left) == [("paid", 0), ("void", 2000), ("open", 1000)]


def test_an_incomplete_subscription_takes_only_metadata_and_a_payment_method(shop):
    subscription = shop.subscribe(card="chargeCustomerFail")
    assert shop.v1.subscriptions.update(subscription.id, {"metadata": {"a": "b"}}).metadata.a
    with refused("incomplete"):
        shop.v1.subscriptions.update(subscription.id, {"cancel_at_period_end": True})
    shop.v1.invoices.void_invoice(subscription.latest_invoice)
    assert shop.now(subscription).status == "incomplete_expired"


def test_managed_payments_takes_no_payment_behavior(account, shop):
    subscription = shop.subscribe()
    account.update_subscription(subscription.id, managed_payments={"enabled": True})
    with refused("Managed Payments"):
        shop.change(subscription, {"quantity": 2}, payment_behavior="allow_incomplete")
    extra = {"customer": subscription.customer, "subscription": subscription.id, "amount": 100}
    with refused("Managed Payments"):
        shop.v1.invoice_items.create(extra)
    assert item(shop.change(subscription, {"quantity": 2})).quantity == 2


def test_a_subscription_fixes_its_customers_currency_until_it_ends(shop):
    first = shop.subscribe()
    second = {"customer": first.customer, "items": [{"price": shop.price(currency="eur")}]}
    with refused("billed in usd"):
        shop.v1.subscriptions.create(second)
    shop.v1.subscriptions.cancel(first.id)
    assert shop.v1.subscriptions.create(second).currency == "eur"


def test_a_metered_price_takes_no_quantity(account, shop):
    with refused("metered"):
        shop.change(shop.subscribe(), {"price": account.price("metered")["id"], "quantity": 1})


def test_a_subscription_gets_ten_invoices_a_minute_and_twenty_a_day(account, shop):
    subscription, seats = shop.subscribe(), iter(range(2, 99))

    def upgrade():
        shop.change(subscription, {"quantity": next(seats)}, proration_behavior="always_invoice")

    for more, limit in ((9, "a minute"), (10, "a minute"), (0, "a day")):
        for _ in range(more):
            upgrade()
        with pytest.raises(stripe.RateLimitError, match=limit):
            upgrade()
        account.advance(60)
    account.advance(DAY)
    upgrade()
    assert len(shop.billed(subscription)) == 21


def test_a_subscriptions_quantity_changes_two_hundred_times_an_hour(account, shop):
    subscription = shop.subscribe()
    for seats in range(2, 202):
        account.portal_change(subscription.id, quantity=seats, proration="none")
    with pytest.raises(stripe.RateLimitError, match="an hour"):
        shop.change(subscription, {"quantity": 1})
    account.advance(3600)
    assert item(shop.change(subscription, {"quantity": 1})).quantity == 1


def test_a_locked_object_is_left_as_it_was(sim, shop):
    subscription = shop.subscribe()
    sim.faults.lock_next("/v1/subscriptions/")
    with pytest.raises(stripe.RateLimitError) as raised:
        shop.change(subscription, {"quantity": 2})
    assert (raised.value.error.code, item(shop.now(subscription)).quantity) == ("lock_timeout", 1)


@pytest.mark.parametrize("with_items", [False, True])
def test_a_preview_takes_a_proration_date_only_for_prorations(clock, shop, with_items):
    subscription, details = shop.subscribe(), {"proration_date": clock.now}
    if with_items:
        items = [{"id": item(subscription).id, "quantity": 2}]
        details |= {"items": items, "proration_behavior": "none"}
    with refused("proration_date"):
        shop.v1.invoices.create_preview(
            {"subscription": subscription.id, "subscription_details": details}
        )


def schedule(shop, subscription, *later, **present):
    """Attach a schedule, with a present phase that repeats only the price and the dates."""
    made = shop.v1.subscription_schedules.create({"from_subscription": subscription.id})
    bare = made.current_phase.to_dict() | {"items": [{"price": item(subscription).price.id}]}
    return shop.v1.subscription_schedules.update(made.id, {"phases": [bare | present, *later]})


def test_a_phase_unsets_what_it_leaves_out(shop):
    rate = shop.v1.tax_rates.create({"display_name": "VAT", "inclusive": False, "percentage": 20})
    subscription = shop.subscribe(
        items=[{"price": shop.price(), "quantity": 3, "metadata": {"a": "b"}}],
        default_tax_rates=[rate.id],
        discounts=[{"coupon": shop.coupon(percent_off=10, duration="forever")}],
        trial_period_days=7,
    )
    schedule(shop, subscription)
    left = shop.now(subscription)
    assert (left.status, left.discounts, left.default_tax_rates) == ("active", [], [])
    assert (item(left).quantity, item(left).metadata.to_dict()) == (1, {})
    assert shop.billed(subscription) == [("paid", 0), ("paid", 1000)]


def test_a_phase_keeps_what_it_repeats(account, shop):
    rate = shop.v1.tax_rates.create({"display_name": "VAT", "inclusive": False, "percentage": 20})
    coupon = shop.coupon(percent_off=10, duration="forever")
    taxed = {"default_tax_rates": [rate.id]}
    subscription = shop.subscribe(discounts=[{"coupon": coupon}], trial_period_days=7, **taxed)
    kept = taxed | {"discounts": [{"discount": subscription.discounts[0]}]}
    terms = {"collection_method": "send_invoice", "invoice_settings": {"days_until_due": 9}}
    later = kept | terms | {"items": [{"price": shop.price(500)}]}
    schedule(shop, subscription, later, trial=True, **kept)
    account.advance(7 * DAY)
    invoice = shop.now(subscription).latest_invoice
    assert (invoice.total, invoice.due_date) == (540, account.now() + 9 * DAY)


@pytest.mark.parametrize(
    ("present", "message"),
    [
        ({"trial": True, "billing_cycle_anchor": "phase_start"}, "phase_start"),
        ({"trial_end": 2_000_000_000}, "within the phase"),
        ({"trial_end": 1_800_000_005}, "not simulated"),
        ({"duration": {"interval": "month"}}, "either"),
        ({"iterations": 1}, "unknown parameter"),
    ],
)
def test_a_phase_must_agree_with_itself(shop, present, message):
    with refused(message):
        schedule(shop, shop.subscribe(trial_period_days=7), **present)


def test_a_schedule_has_ten_phases_at_most(shop):
    later = {"items": [{"price": shop.price()}], "duration": {"interval": "month"}}
    assert len(schedule(shop, shop.subscribe(), *[later] * 9).phases) == 10
    with refused("1 to 10"):
        schedule(shop, shop.subscribe(), *[later] * 10)


@pytest.mark.parametrize(
    ("mode", "anchor", "billed"),
    [
        ("flexible", "automatic", [1000]),
        ("flexible", "phase_start", [1000, 9000]),
        ("classic", "automatic", [1000, 9000]),
    ],
)
def test_a_yearly_phase_collects_nothing_unless_it_moves_the_anchor(
    account, shop, mode, anchor, billed
):
    subscription, yearly = shop.subscribe(billing_mode={"type": mode}), shop.price(9000, "year")
    later = {"items": [{"price": yearly}], "proration_behavior": "none"}
    schedule(shop, subscription, later | {"billing_cycle_anchor": anchor})
    account.advance(60 * DAY)
    assert item(shop.now(subscription)).price.id == yearly
    assert [amount for _, amount in shop.billed(subscription)] == billed


def test_a_direct_change_splits_a_phase_and_the_next_overwrites_it(account, clock, shop):
    subscription, schedules = shop.subscribe(), shop.v1.subscription_schedules
    made = schedule(shop, subscription, {"items": [{"price": shop.price(500)}]})
    account.advance(DAY)
    shop.change(subscription, {"quantity": 4}, **WAITS)
    split = schedules.retrieve(made.id)
    assert [phase["items"][0].quantity for phase in split.phases] == [1, 4, 1]
    assert split.current_phase.start_date == clock.now + DAY
    stale = made.current_phase.to_dict() | {"items": [{"price": item(subscription).price.id}]}
    with refused("present phase"):
        schedules.update(made.id, {"phases": [stale]})
    account.advance(30 * DAY)
    assert shop.billed(subscription)[-1] == ("paid", 500)


def test_other_phases_are_previewed_and_not_kept(shop):
    subscription, previews = shop.subscribe(), shop.v1.invoices
    made = schedule(shop, subscription, {"items": [{"price": shop.price(500)}]})
    present = made.current_phase.to_dict() | {"items": [{"price": item(subscription).price.id}]}
    other = {"schedule_details": {"phases": [present, {"items": [{"price": shop.price(700)}]}]}}
    assert previews.create_preview({"schedule": made.id} | other).total == 700
    assert previews.create_preview({"schedule": made.id}).total == 500
    with refused("not simulated"):
        previews.create_preview({"customer": subscription.customer} | other)


def test_the_next_phase_drops_a_pending_update(account, clock, shop):
    subscription = shop.subscribe()
    same = {"items": [{"price": item(subscription).price.id}]}
    schedule(shop, subscription, same, end_date=clock.now + 3600)
    shop.use_card(subscription.customer, "chargeCustomerFail")
    shop.change(subscription, {"quantity": 2}, **WAITS)
    account.advance(3600)
    assert (shop.now(subscription).pending_update, shop.billed(subscription)[-1][0]) == (
        None,
        "void",
    )


@pytest.mark.parametrize("preserve", [False, True])
def test_a_release_drops_the_schedules_end_unless_it_is_preserved(shop, preserve):
    subscription, schedules = shop.subscribe(), shop.v1.subscription_schedules
    id = schedules.update(schedule(shop, subscription).id, {"end_behavior": "cancel"}).id
    schedules.release(id, {"preserve_cancel_date": preserve})
    assert bool(shop.now(subscription).cancel_at) is preserve
    with refused("released"):
        schedules.release(id)
