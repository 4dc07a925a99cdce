"""One-off invoices, credit notes, previews and the notice of a renewal."""

import pytest
import stripe

DAY = 86_400


def test_a_draft_adds_up_its_items_and_cannot_be_changed_once_it_is_open(shop, sdk):
    customer, invoices, items = shop.customer(), sdk.v1.invoices, sdk.v1.invoice_items
    items.create({"customer": customer, "pricing": {"price": shop.price(500, None)}, "quantity": 3})
    assert invoices.create({"customer": customer}).total == 0
    id = invoices.create({"customer": customer, "pending_invoice_items_behavior": "include"}).id
    wrong = items.create({"customer": customer, "invoice": id, "unit_amount_decimal": "70"})
    items.create({"customer": customer, "invoice": id, "amount": -200})
    items.delete(wrong.id)
    assert (
        invoices.update(id, {"discounts": [{"coupon": shop.coupon(percent_off=10)}]}).total == 1150
    )
    assert invoices.pay(id).amount_paid == 1150
    for late in (
        lambda: items.create({"customer": customer, "invoice": id, "amount": 1}),
        lambda: invoices.update(id, {"discounts": ""}),
        *(
            lambda act=act: act(id)
            for act in (invoices.pay, invoices.delete, invoices.void_invoice)
        ),
    ):
        with pytest.raises(stripe.InvalidRequestError, match=r"draft|is paid"):
            late()


def test_a_pending_item_joins_the_next_renewal(account, shop):
    subscription = shop.subscribe()
    shop.v1.invoice_items.create(
        {"customer": subscription.customer, "amount": 250, "currency": "usd"}
    )
    account.advance(60 * DAY)
    assert [amount for _, amount in shop.billed(subscription)] == [1000, 1250, 1000]


def test_only_an_invoice_that_advances_by_itself_is_charged_unasked(account, shop, sdk):
    left, opened = shop.invoice(), shop.invoice(auto_advance=True)
    draft = sdk.v1.invoices.create({"customer": left.customer})
    sdk.v1.invoice_items.create({"customer": left.customer, "invoice": draft.id, "amount": 100})
    sdk.v1.invoices.update(draft.id, {"auto_advance": True})
    account.advance(3600)
    statuses = [sdk.v1.invoices.retrieve(each.id).status for each in (left, opened, draft)]
    assert statuses == ["open", "paid", "paid"]


def test_a_sent_invoice_is_due_as_asked_and_can_be_paid_out_of_band(account, clock, shop, told):
    invoice = shop.invoice(card=None, collection_method="send_invoice", days_until_due=7)
    assert (invoice.due_date, "invoice.sent" in told()) == (clock.now + 7 * DAY, False)
    shop.v1.invoices.send_invoice(invoice.id)
    with pytest.raises(stripe.InvalidRequestError, match="no attached payment"):
        shop.v1.invoices.pay(invoice.id)
    assert shop.v1.invoices.pay(invoice.id, {"paid_out_of_band": True}).amount_paid == 900
    assert (told(), account.charges) == (["invoice.sent", "invoice.paid"], {})


def test_voiding_gives_back_the_balance_that_an_invoice_used(shop):
    invoice = shop.invoice(customer=shop.customer(balance=-200))
    assert (invoice.amount_due, shop.v1.customers.retrieve(invoice.customer).balance) == (700, 0)
    shop.v1.invoices.void_invoice(invoice.id)
    assert shop.v1.customers.retrieve(invoice.customer).balance == -200


def test_a_credit_note_lowers_what_an_open_invoice_charges(shop, told):
    invoice, notes = shop.invoice(), shop.v1.credit_notes
    notes.void_credit_note(notes.create({"invoice": invoice.id, "amount": 100}).id)
    note = notes.create({"invoice": invoice.id, "amount": 300, "expand": ["invoice"]})
    assert (note.type, note.invoice.amount_remaining, note.invoice.total) == (
        "pre_payment",
        600,
        900,
    )
    assert {"credit_note.created", "credit_note.voided"} < set(told())
    shop.v1.invoices.pay(invoice.id)
    assert [each.amount for each in shop.v1.charges.list()] == [600]
    with pytest.raises(stripe.InvalidRequestError, match="must be open"):
        notes.void_credit_note(note.id)


def test_a_credit_note_for_all_that_is_due_closes_the_invoice(account, shop):
    note = shop.v1.credit_notes.create(
        {"invoice": shop.invoice().id, "amount": 900, "expand": ["invoice"]}
    )
    assert (note.invoice.status, note.invoice.amount_paid, account.charges) == ("paid", 0, {})


def test_a_paid_invoice_is_credited_by_refund_balance_and_out_of_band(shop):
    invoice, notes = shop.v1.invoices.pay(shop.invoice().id), shop.v1.credit_notes
    split = {"refund_amount": 100, "credit_amount": 200, "out_of_band_amount": 300}
    for wrong, why in [({"amount": 500}, "must be 500"), ({"amount": 901}, "Cannot credit")]:
        with pytest.raises(stripe.InvalidRequestError, match=why):
            notes.create({"invoice": invoice.id} | split | wrong)
    note = notes.create(
        {"invoice": invoice.id, "amount": 600, "expand": ["invoice", "customer"]} | split
    )
    assert (note.invoice.post_payment_credit_notes_amount, note.customer.balance) == (600, -200)
    assert [(each.id, each.amount) for each in shop.v1.refunds.list()] == [
        (note.refunds[0].refund, 100)
    ]


def test_a_credited_line_takes_its_share_of_discount_and_tax(account, shop):
    account.set_automatic_tax(20)
    subscription = shop.subscribe(
        items=[{"price": shop.price(), "quantity": 4}],
        automatic_tax={"enabled": True},
        discounts=[{"coupon": shop.coupon(percent_off=50)}],
    )
    invoice = shop.now(subscription).latest_invoice
    line = {
        "type": "invoice_line_item",
        "invoice_line_item": invoice.lines.data[0].id,
        "quantity": 1,
    }
    assert (
        shop.v1.credit_notes.create(
            {"invoice": invoice.id, "lines": [line], "refund_amount": 600}
        ).total
        == 600
    )


def test_a_preview_changes_nothing_and_is_what_is_then_charged(account, shop, told):
    account.set_automatic_tax(20)
    subscription, preview = (
        shop.subscribe(automatic_tax={"enabled": True}),
        shop.v1.invoices.create_preview,
    )
    account.advance(10 * DAY)
    coupon, seats = (
        shop.coupon(percent_off=10, max_redemptions=1),
        {"id": subscription["items"].data[0].id, "quantity": 3},
    )
    told()
    now = {"items": [seats], "proration_behavior": "always_invoice"}
    at_once = preview({"subscription": subscription.id, "subscription_details": now})
    discounted = preview(
        {
            "subscription": subscription.id,
            "discounts": [{"coupon": coupon}],
            "expand": ["discounts"],
        }
    )
    assert (discounted.total, discounted.discounts[0].source.coupon) == (1080, coupon)
    assert (told(), account.invoice_items, shop.v1.coupons.retrieve(coupon).valid) == ([], {}, True)
    shop.v1.subscriptions.update(subscription.id, now)
    renewal = preview({"subscription": subscription.id})
    assert (renewal.id[:11], renewal.status, renewal.amount_paid) == ("upcoming_in", "draft", 0)
    assert renewal.created == subscription["items"].data[0].current_period_end
    account.advance(21 * DAY)
    assert shop.billed(subscription)[1:] == [
        ("paid", at_once.amount_due),
        ("paid", renewal.amount_due),
    ]


def test_a_subscription_that_does_not_exist_yet_has_a_preview(account, shop):
    details = {"items": [{"price": shop.price(), "quantity": 2}]}
    assert shop.v1.invoices.create_preview({"subscription_details": details}).total == 2000
    assert account.customers == account.subscriptions == {}
    with pytest.raises(stripe.InvalidRequestError, match="Give a subscription"):
        shop.v1.invoices.create_preview({"customer": shop.customer()})


def test_a_renewal_is_announced_once_unless_nothing_will_be_charged(account, shop, sdk):
    renews = shop.subscribe()
    cancels = {"end_behavior": {"missing_payment_method": "cancel"}}
    ending = [
        shop.subscribe(cancel_at_period_end=True),
        shop.subscribe(card=None, trial_period_days=28, trial_settings=cancels),
    ]
    shop.subscribe(collection_method="send_invoice", days_until_due=7)
    shop.v1.subscriptions.update(shop.subscribe().id, {"pause_collection": {"behavior": "void"}})
    for subscription in ending:
        with pytest.raises(stripe.InvalidRequestError) as refused:
            shop.v1.invoices.create_preview({"subscription": subscription.id})
        assert refused.value.code == "invoice_upcoming_none"
    for days, notices in [(23, 0), (1, 1), (6, 1)]:
        account.advance(days * DAY)
        found = shop.v1.events.list({"type": "invoice.upcoming"}).data
        assert len(found) == notices
    invoice = found[0].data.object
    assert ("id" in invoice, invoice.billing_reason, invoice.amount_due) == (
        False,
        "upcoming",
        1000,
    )
    assert invoice.parent.subscription_details.subscription == renews.id
    (thin,) = sdk.v2.core.events.list({"types": ["v1.invoice.upcoming"]})
    fetched = sdk.v2.core.events.retrieve(thin.id)
    assert (fetched.data.customer, fetched.data.subscription) == (renews.customer, renews.id)
