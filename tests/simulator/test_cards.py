"""Test cards, saved or used once, and the payments made with them."""

import pytest
import stripe

DAY = 86_400


def charge(sdk, method, **more):
    params = {"amount": 900, "currency": "eur", "payment_method": method, "confirm": True}
    return sdk.v1.payment_intents.create(params | more)


def debit(sdk, iban):
    return sdk.v1.payment_methods.create({"type": "sepa_debit", "sepa_debit": {"iban": iban}}).id


def test_a_saved_card_pays_until_it_is_detached(account, shop, sdk):
    subscription = shop.subscribe(card="mastercard")
    path = "customer.invoice_settings.default_payment_method"
    payer = sdk.v1.subscriptions.retrieve(subscription.id, {"expand": [path]}).customer
    method = payer.invoice_settings.default_payment_method
    assert (subscription.status, method.card.brand, method.card.last4) == (
        "active",
        "mastercard",
        "4444",
    )
    assert [each.id for each in sdk.v1.customers.payment_methods.list(payer.id)] == [method.id]
    sdk.v1.payment_methods.detach(method.id)
    assert sdk.v1.payment_methods.list({"customer": payer.id}).data == []
    with pytest.raises(stripe.InvalidRequestError, match="cannot be used again"):
        sdk.v1.payment_methods.attach(method.id, {"customer": payer.id})
    account.advance(31 * DAY)
    assert shop.now(subscription).status == "past_due"
    shop.use_card(payer.id, "visa")
    account.advance(3 * DAY)
    assert shop.billed(subscription) == [("paid", 1000)] * 2


def test_the_card_from_checkout_comes_before_the_customers_default(account, shop):
    subscription = shop.pay(shop.session()).subscription
    shop.use_card(subscription.customer, "chargeCustomerFail")
    account.advance(31 * DAY)
    assert shop.now(subscription).status == "active"
    shop.v1.subscriptions.update(subscription.id, {"default_payment_method": ""})
    account.advance(28 * DAY)
    assert shop.now(subscription).status == "past_due"


def test_a_token_becomes_a_customers_source(shop, sdk):
    customer = sdk.v1.customers.create({"source": "tok_visa", "expand": ["default_source"]})
    assert customer.default_source.last4 == "4242"
    assert shop.subscribe(customer=customer.id).status == "active"


def test_a_card_is_one_customers_and_a_declined_one_cannot_be_saved(account, shop, sdk):
    first, second = shop.customer(None), shop.customer(None)
    card = {"number": "4242 4242 4242 4242", "exp_month": 2, "exp_year": 2031}
    method = sdk.v1.payment_methods.create({"type": "card", "card": card})
    assert (method.card.exp_month, method.card.exp_year) == (2, 2031)
    sdk.v1.payment_methods.attach(method.id, {"customer": first})
    for call in (
        lambda: sdk.v1.payment_methods.attach(method.id, {"customer": second}),
        lambda: charge(sdk, method.id, customer=second),
        lambda: shop.subscribe(customer=second, default_payment_method=method.id),
    ):
        with pytest.raises(stripe.InvalidRequestError, match="customer"):
            call()
    with pytest.raises(stripe.CardError):
        shop.customer("chargeDeclined")
    assert len(account.customers) == 3


@pytest.mark.parametrize(
    ("card", "more", "code", "decline"),
    [
        ("visa_chargeDeclined", {}, "card_declined", "generic_decline"),
        ("chargeDeclinedInsufficientFunds", {}, "card_declined", "insufficient_funds"),
        ("chargeDeclinedExpiredCard", {}, "expired_card", "expired_card"),
        ("authenticationRequired", {"off_session": True}, *["authentication_required"] * 2),
    ],
)
def test_a_declined_card_says_why_and_another_can_be_tried(sdk, card, more, code, decline):
    with pytest.raises(stripe.CardError) as raised:
        charge(sdk, f"pm_card_{card}", **more)
    error = raised.value.error
    assert (error.code, error.decline_code) == (code, decline)
    again = sdk.v1.payment_intents.confirm(
        error.payment_intent.id, {"payment_method": "pm_card_visa"}
    )
    assert (again.status, again.amount_received) == ("succeeded", 900)


def test_a_part_is_captured_and_refunded_in_full(sdk):
    intent = charge(sdk, "pm_card_visa", capture_method="manual")
    with pytest.raises(stripe.InvalidRequestError, match="amount_to_capture"):
        sdk.v1.payment_intents.capture(intent.id, {"amount_to_capture": 901})
    assert (
        sdk.v1.payment_intents.capture(intent.id, {"amount_to_capture": 600}).amount_received == 600
    )
    refund = sdk.v1.refunds.create({"payment_intent": intent.id, "expand": ["charge"]})
    assert (refund.amount, refund.charge.amount, refund.charge.refunded) == (600, 900, True)
    with pytest.raises(stripe.InvalidRequestError, match="succeeded"):
        sdk.v1.payment_intents.cancel(intent.id)


def test_an_intent_is_changed_and_confirmed_later_and_can_save_its_card(shop, sdk):
    customer = shop.customer(None)
    intent = sdk.v1.payment_intents.create({"amount": 1, "currency": "usd"})
    changes = {"amount": 700, "customer": customer, "setup_future_usage": "off_session"}
    sdk.v1.payment_intents.update(intent.id, changes | {"payment_method": "pm_card_visa"})
    paid = sdk.v1.payment_intents.confirm(intent.id)
    assert paid.amount_received == 700
    assert sdk.v1.payment_methods.retrieve(paid.payment_method).customer == customer


def test_a_debit_is_processed_until_its_bank_answers(account, sdk):
    ibans = ("AT611904300234573201", "AT861904300235473202", "AT321904300235473204")
    intents = [charge(sdk, debit(sdk, iban)) for iban in ibans]
    assert {each.status for each in intents} == {"processing"}

    def statuses():
        return [sdk.v1.payment_intents.retrieve(each.id).status for each in intents]

    assert statuses() == ["succeeded", "requires_payment_method", "processing"]
    account.advance(180)
    assert statuses()[2] == "succeeded"


def test_a_dispute_card_is_charged_back_and_evidence_decides(sdk):
    intent = charge(sdk, "pm_card_createDispute")
    (dispute,) = sdk.v1.disputes.list({"payment_intent": intent.id})
    with pytest.raises(stripe.InvalidRequestError, match="charged back"):
        sdk.v1.refunds.create({"payment_intent": intent.id})
    evidence = {"evidence": {"uncategorized_text": "winning_evidence"}}
    assert (
        sdk.v1.disputes.update(dispute.id, evidence | {"submit": False}).status == "needs_response"
    )
    assert sdk.v1.disputes.update(dispute.id, {"submit": True}).status == "won"
    with pytest.raises(stripe.InvalidRequestError, match="takes no response"):
        sdk.v1.disputes.close(dispute.id)


def test_a_failed_debit_voids_a_first_invoice_and_is_retried_for_a_renewal(account, shop, sdk):
    customer, method = shop.customer(None), debit(sdk, "AT861904300235473202")
    sdk.v1.payment_methods.attach(method, {"customer": customer})
    subscription = shop.subscribe(customer=customer, default_payment_method=method)
    assert (shop.now(subscription).status, shop.billed(subscription)) == (
        "active",
        [("void", 1000)],
    )
    account.advance(31 * DAY)
    assert shop.now(subscription).status == "past_due"
    account.advance(9 * DAY)
    assert shop.now(subscription).cancellation_details.reason == "payment_failed"


def test_a_setup_intent_saves_a_card_that_is_not_declined(account, shop, sdk):
    customer, intents = shop.customer(None), sdk.v1.setup_intents
    id = intents.create({"customer": customer}).id
    with pytest.raises(stripe.CardError):
        intents.confirm(id, {"payment_method": "pm_card_chargeDeclined"})
    assert intents.retrieve(id).last_setup_error.code == "card_declined"
    saved = intents.confirm(id, {"payment_method": "pm_card_visa"}).payment_method
    needs_buyer = {"payment_method": "pm_card_authenticationRequired", "confirm": True}
    waiting = intents.create(needs_buyer | {"customer": customer})
    assert (waiting.status, intents.cancel(waiting.id).status) == ("requires_action", "canceled")
    assert [each.id for each in sdk.v1.customers.payment_methods.list(customer)] == [saved]
    assert account.charges == {}
    with pytest.raises(stripe.InvalidRequestError, match="succeeded"):
        intents.cancel(id)


def test_a_checkout_in_setup_mode_saves_a_card_and_sets_no_default(shop, sdk):
    customer, data = shop.customer(None), {"metadata": {"for": "renewals"}}
    session = shop.session(
        mode="setup", line_items=None, currency="usd", customer=customer, setup_intent_data=data
    )
    assert shop.press(session.url, outcome="declined").status_code == 402
    intent = sdk.v1.setup_intents.retrieve(shop.pay(session).setup_intent)
    assert (intent.status, intent.metadata["for"]) == ("succeeded", "renewals")
    with pytest.raises(stripe.InvalidRequestError, match="no attached payment"):
        shop.subscribe(customer=customer)
    assert (
        shop.subscribe(customer=customer, default_payment_method=intent.payment_method).status
        == "active"
    )


def test_only_checkout_puts_its_card_on_the_subscription(account):
    bought, made = account.subscribe(), account.create_subscription(account.create_customer())
    assert account.subscriptions[bought.subscription]["default_payment_method"]
    assert account.subscriptions[made]["default_payment_method"] is None
    assert account.invoices[account.renew(made)]["status"] == "paid"
