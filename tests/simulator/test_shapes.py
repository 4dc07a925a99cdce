"""The simulator invents no field: each one is in the SDK's annotations."""

import inspect

import stripe

# The SDK leaves these untyped, or gives them no class of their own.
UNTYPED = {"metadata", "previous_attributes"}
RELATED_OBJECT = {"id", "type", "url"}


def invented(value, path=""):
    if isinstance(value, list | stripe.ListObject | stripe.v2.ListObject):
        return {name for each in value for name in invented(each, path)}
    if not isinstance(value, stripe.StripeObject):
        return set()
    known = {name for cls in type(value).__mro__ for name in inspect.get_annotations(cls)}
    if path.endswith(".related_object"):
        known = RELATED_OBJECT
    found = set()
    for name in value.to_dict().keys() - UNTYPED:
        here = f"{path}.{name}"
        found |= invented(value[name], here) if name in known else {here}
    return found


def test_every_field_is_known_to_the_sdk(sim, sdk):
    account, options = sim.connected("acct_1"), {"stripe_context": "acct_1"}
    account.world.every_event = True
    account.attach_features("pro", "sso")
    signup = account.subscribe(prices=("pro", "metered_api"))
    account.update_refund(account.refund(signup.invoice), "failed")
    account.dispute(account.checkout(invoice_creation=True))
    account.pause_collection(account.subscribe(trial_days=2).subscription)
    account.create_test_clock()
    account.void_invoice(account.renew(signup.subscription, paid=False))
    account.settle_checkout(account.checkout(payment_status="unpaid"), paid=False)
    account.checkout(mode="setup", customer=account.create_customer())
    account.delete_customer(signup.customer)
    everything = {"limit": 100}
    expand = ["data.line_items", "data.customer", "data.subscription", "data.payment_intent"]
    endpoint = {"url": "https://example.com/hook", "enabled_events": ["invoice.paid"]}
    answers = [
        sdk.v1.checkout.sessions.list({"expand": expand}, options),
        sdk.v1.invoices.list({"expand": ["data.payments"]}, options),
        sdk.v1.prices.list({"expand": ["data.product"]}, options),
        sdk.v1.entitlements.features.list(options=options),
        sdk.v1.test_helpers.test_clocks.list(options=options),
        sdk.v1.billing_portal.sessions.create({"customer": account.create_customer()}, options),
        sdk.v1.events.list(everything, options),
        sdk.v2.core.events.list(everything, options),
        sdk.v1.webhook_endpoints.create(endpoint),
        sdk.v2.core.event_destinations.list(),
    ]
    assert all(answers)
    assert invented(answers) == set()


def test_every_field_that_an_apps_calls_make_is_known_to_the_sdk(account, sdk, shop):
    account.world.every_event = True
    account.set_automatic_tax(20)
    coupon = shop.coupon(percent_off=10, duration="forever")
    code = sdk.v1.promotion_codes.create({"promotion": {"type": "coupon", "coupon": coupon}})
    session = shop.session(automatic_tax={"enabled": True}, discounts=[{"promotion_code": code.id}])
    subscription = shop.pay(session).subscription
    account.declining.add(subscription.customer)
    waits = {"proration_behavior": "always_invoice", "payment_behavior": "pending_if_incomplete"}
    shop.change(subscription, {"quantity": 2}, **waits)
    sdk.v1.subscription_schedules.create({"from_subscription": subscription.id})
    line = {"type": "custom_line_item", "description": "Sorry", "unit_amount": 100}
    paid = {"invoice": subscription.latest_invoice, "refund_amount": 100}
    sdk.v1.credit_notes.create(paid | {"lines": [line]})
    shop.invoice()
    answers = [
        sdk.v1.invoices.create_preview({"subscription": subscription.id}),
        sdk.v1.customers.create({"source": "tok_visa", "expand": ["default_source"]}),
        sdk.v1.tax_rates.list(),
        sdk.v1.events.list({"limit": 100}),
    ]
    assert invented(answers) == set()


def test_an_invented_field_would_be_noticed(account, sdk):
    id = account.subscribe().subscription
    account.subscriptions[id]["items"]["data"][0]["price"]["colour"] = "red"
    assert invented(sdk.v1.subscriptions.retrieve(id)) == {".items.price.colour"}
