"""Prices and entitlements."""

import pytest
import stripe


def test_a_transferred_lookup_key_leaves_the_old_subscribers(account, sdk):
    id = account.subscribe().subscription
    new = sdk.v1.prices.retrieve(account.transfer_lookup_key("pro", to="pro_v2"))
    old = sdk.v1.subscriptions.retrieve(id)["items"].data[0].price
    assert (old.lookup_key, new.lookup_key, new.product) == (None, "pro", old.product)


def test_entitlements_follow_the_subscription_and_can_come_with_no_event(sim, account, sdk):
    def held():
        page = sdk.v1.entitlements.active_entitlements.list({"customer": signup.customer})
        return len({each.lookup_key for each in page.auto_paging_iter()})

    account.attach_features("pro", *(f"feature_{n}" for n in range(12)))
    signup = account.subscribe()
    (summary,) = sdk.v1.events.list({"type": "entitlements.*"})
    assert len(summary.data.object.entitlements.data) == 10
    added = sdk.v2.core.events.list({"object_id": signup.customer, "limit": 100})
    assert [each.snapshot_event for each in added] == [None] * 12
    account.attach_features("pro", "late")
    assert held() == 12
    sim.take_events()
    account.renew(signup.subscription)
    assert (held(), len(sim.take_events())) == (13, 2)
    account.cancel_subscription(signup.subscription)
    assert held() == 0


def test_an_archived_price_keeps_its_subscribers_and_gets_no_new_ones(shop):
    subscription = shop.subscribe()
    price = subscription["items"].data[0].price
    shop.v1.prices.update(price.id, {"active": False})
    assert shop.change(subscription, {"price": price.id, "quantity": 2}).status == "active"
    with pytest.raises(stripe.InvalidRequestError, match="inactive"):
        shop.session(price.id)
    with pytest.raises(stripe.InvalidRequestError, match="Archive it"):
        shop.v1.products.delete(price.product)
    shop.v1.products.update(price.product, {"active": False})
    assert shop.v1.products.list({"active": True}).data == []
    assert shop.v1.products.delete(shop.v1.products.create({"name": "Unsold"}).id).deleted


def test_a_plan_and_a_products_default_price_can_be_subscribed_to(shop):
    plans, monthly = shop.v1.plans, {"currency": "usd", "interval": "month"}
    plan = plans.create(monthly | {"amount": 700, "product": {"name": "Old"}})
    data = {"currency": "usd", "unit_amount": 200, "recurring": {"interval": "month"}}
    product = shop.v1.products.create({"name": "New", "default_price_data": data})
    subscription = shop.subscribe(items=[{"plan": plan.id}, {"price": product.default_price}])
    assert shop.billed(subscription) == [("paid", 900)]
    assert plans.update(plan.id, {"nickname": "A"}).nickname == plans.retrieve(plan.id).nickname
    assert plans.delete(plan.id).deleted
