"""Amounts are right or None, and a lifetime price counts on whichever sale it is paid."""

import pytest
import stripe

from billhook import Invoice, Order, Subscription
from billhook.formats.rows import InvoiceRow
from billhook.local.server import serve

LTD = [("ltd", 1, 9900)]
OLD_KEY = ("/v1/prices", "/v1/credit_notes")


@pytest.fixture
def world(simulate):
    return simulate(lifetime_prices=("ltd",), payment_intents=True)


@pytest.fixture
def sdk(world):
    with serve(world.stripe) as url:
        yield stripe.StripeClient(world.stripe.api_key, base_addresses={"api": url}).v1


def in_pounds(world, sdk):
    price = world.account.create_price(
        "euro", amount=900, currency="eur", currency_options={"gbp": 700}
    )
    customer = world.account.create_customer({"user_id": "u_1"})
    params = {"customer": customer, "currency": "gbp", "items": [{"price": price}]}
    return sdk.subscriptions.create(params | {"trial_period_days": 7}).id


def test_an_item_has_the_amount_of_its_subscriptions_currency(world, sdk):
    id = in_pounds(world, sdk)
    world.play()
    [item] = world.store.get(Subscription, None, id).items
    assert (item.unit_amount, item.currency) == (700, "gbp")
    assert world.an_hour_on()["repairs_queued"] == 0


@pytest.mark.parametrize("fault", ["forbidden", "down"])
def test_an_amount_that_cannot_be_read_is_none_and_learning_it_is_no_change(world, sdk, fault):
    id = in_pounds(world, sdk)
    if fault == "forbidden":
        world.stripe.faults.forbidden = set(OLD_KEY)
    else:
        world.network.weather = lambda path: "stripe 500" if "/prices" in path else None
    world.play()
    [item] = world.user("u_1").subscriptions[0].items
    assert (world.user("u_1").active, item.unit_amount, item.currency) == (True, None, "gbp")
    before = world.announced()
    world.stripe.faults.reset()
    world.network.weather = lambda path: None
    world.scheduler.now += 3600
    assert world.call({"sync": "user", "id": "u_1"})["access"]["active"]
    assert world.store.get(Subscription, None, id).items[0].unit_amount == 700
    assert world.announced() == before


def test_an_order_is_paid_what_was_captured_and_refunded_in_full_by_that(world):
    session = world.account.checkout(
        items=[("ltd", 1, 900)], intent_metadata={"user_id": "u_1"}, manual_capture=True
    )
    world.play()
    assert world.store.get(Order, None, session).amount_paid == 0
    world.account.capture(session, amount=600)
    world.play()
    assert [change.order.amount_paid for change in world.changes("order.paid")] == [600]
    world.account.refund(session, amount=600)
    world.play()
    order = world.store.get(Order, None, session)
    assert (order.amount_total, order.amount_paid, order.amount_refunded) == (900, 600, 600)
    assert world.flips("u_1") == ["granted", "revoked"]


def open_invoice(world):
    customer = world.account.create_customer({"user_id": "u_1"})
    invoice = world.account.create_invoice(customer, items=[("work", 1, 900)])
    world.play()
    return invoice


def credits(world):
    told = sorted(world.changes("invoice.credited"), key=lambda each: each.version)
    return [each.invoice.amount_credited for each in told]


@pytest.mark.parametrize("thin", [False, True])
@pytest.mark.parametrize("lagging", [0, 2])
def test_a_credit_note_lowers_an_open_invoice_and_each_move_is_told_once(simulate, thin, lagging):
    world = simulate(thin=thin)
    invoice = open_invoice(world)
    world.account.lag(matching=invoice, reads=lagging)
    note = world.account.create_credit_note(invoice, 300)
    world.play(world.stripe.take_events() * 2)
    assert world.store.get(Invoice, None, invoice).amount_remaining == 600
    world.account.void_credit_note(note)
    world.play()
    world.account.create_credit_note(invoice, 300)
    world.play()
    assert credits(world) == [300, 0, 300]


def test_an_import_stores_a_credit_in_silence_and_its_event_still_tells_it(world):
    invoice = open_invoice(world)
    world.account.create_credit_note(invoice, 300)
    late = world.stripe.take_events()
    world.ask("history")
    assert (world.store.get(Invoice, None, invoice).amount_remaining, credits(world)) == (600, [])
    world.play(late)
    assert credits(world) == [300]


def test_a_credit_out_of_band_is_told_and_is_no_refund_with_the_old_key(world):
    world.stripe.faults.forbidden = set(OLD_KEY)
    signup = world.account.subscribe(reference="u_1")
    world.play()
    world.account.create_credit_note(signup.invoice, 500, out_of_band=500)
    world.play()
    invoice = world.store.get(Invoice, None, signup.invoice)
    assert (invoice.amount_credited, invoice.amount_refunded, credits(world)) == (500, 0, [500])


@pytest.mark.parametrize("mode", ["payment", "subscription"])
def test_a_sale_has_its_tax_and_its_discount(world, sdk, mode):
    account = world.account
    account.set_automatic_tax(10)
    price = account.create_price("it", amount=1000, interval="month" if mode != "payment" else None)
    session = sdk.checkout.sessions.create(
        {
            "mode": mode,
            "line_items": [{"price": price, "quantity": 1}],
            "automatic_tax": {"enabled": True},
            "discounts": [{"coupon": sdk.coupons.create({"percent_off": 20}).id}],
            "success_url": "https://example.com",
        }
    ).id
    account.complete_checkout(session)
    world.play()
    [change] = world.changes("order.paid") + world.changes("invoice.paid")
    sale = change.order if mode == "payment" else change.invoice
    assert (sale.amount_discount, sale.amount_tax, sale.amount_paid) == (200, 80, 880)
    assert mode == "payment" or sale.lines[0].description


def test_a_backdated_subscription_has_its_start(world, sdk):
    began = int(world.scheduler.now) - 10 * 86_400
    params = {"items": [{"price": world.account.price("pro")["id"]}], "backdate_start_date": began}
    customer = sdk.customers.create({"source": "tok_visa"}).id
    id = sdk.subscriptions.create(params | {"customer": customer}).id
    sdk.subscriptions.cancel(id, {"cancellation_details": {"feedback": "unused", "comment": "Jo"}})
    world.play()
    stored = world.store.get(Subscription, None, id)
    assert stored.started_at.timestamp() == stored.billing_anchor.timestamp() == began
    assert (stored.created_at > stored.started_at, stored.cancellation_feedback) == (True, "unused")
    assert "'Jo'" not in str(world.dynamodb.tables)


def with_an_add_on(world, sdk):
    prices = world.account.price("pro")["id"], world.account.create_price("ltd", interval=None)
    params = {
        "mode": "subscription",
        "line_items": [{"price": each, "quantity": 1} for each in prices],
        "client_reference_id": "u_1",
        "success_url": "https://example.com",
    }
    return world.account.signup_of(
        world.account.complete_checkout(sdk.checkout.sessions.create(params).id)
    )


@pytest.mark.parametrize("forbidden", [(), OLD_KEY])
@pytest.mark.parametrize("invoice_is_late", [False, True])
def test_a_lifetime_add_on_outlasts_its_subscription_until_it_is_refunded(
    world, sdk, forbidden, invoice_is_late
):
    signup = with_an_add_on(world, sdk)
    world.stripe.faults.forbidden = set(forbidden)
    events = world.stripe.take_events()
    late = [each for each in events if invoice_is_late and each.type.startswith("invoice.")]
    world.play(each for each in events if each not in late)
    world.account.cancel_subscription(signup.subscription)
    world.play()
    world.play(late)
    assert (world.user("u_1").quantity("ltd"), world.flips("u_1")) == (1, ["granted"])
    world.account.refund(signup.invoice)
    world.play()
    assert world.flips("u_1") == ["granted", "revoked"]


def test_a_lifetime_price_on_an_order_and_its_invoice_counts_once(world):
    session = world.account.checkout(items=LTD, reference="u_1", invoice_creation=True)
    world.play(world.stripe.take_events()[::-1])
    assert world.user("u_1").quantity("ltd") == 1
    world.account.refund(session)
    world.play()
    assert not world.user("u_1").active


@pytest.mark.parametrize("was_stored", [True, False])
def test_a_one_off_invoice_counts_once_paid_also_when_the_setting_comes_later(simulate, was_stored):
    world = simulate()
    customer = world.account.create_customer({"user_id": "u_1"})
    paid, _ = (world.account.create_invoice(customer, items=LTD) for _ in range(2))
    world.account.pay_out_of_band(paid)
    world.play() if was_stored else world.stripe.take_events()
    world.redeploy(lifetime_prices=("ltd",))
    world.an_hour_on()
    assert [each.order_id for each in world.user("u_1").purchases] == [paid]
    world.account.create_credit_note(paid, 9900, out_of_band=9900)
    world.play()
    assert world.flips("u_1") == ["granted", "revoked"]


def test_a_product_that_is_also_subscribed_to_gives_no_lifetime_by_its_renewals(simulate):
    world = simulate(lifetime_prices=("prod_pro",))
    signup = world.account.subscribe(reference="u_1")
    world.account.cancel_subscription(signup.subscription)
    world.play()
    assert not world.user("u_1").active
    assert world.store.get(InvoiceRow, None, signup.invoice).line_items == ()
