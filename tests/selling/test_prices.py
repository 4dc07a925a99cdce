import json

from billhook.selling import seller as seller_module
from tests.selling.shop import PRICES, USER, Shop


def states(shop):
    return {each.lookup_key: each.state for each in shop.seller.prices(USER)}


def test_a_pricing_page_gets_the_catalogs_prices_in_its_order(shop):
    shop.account.create_price("unlisted")
    offers = shop.seller.prices()
    assert [each.lookup_key for each in offers] == list(PRICES)
    by_key = {each.lookup_key: json.loads(json.dumps(each.to_dict())) for each in offers}
    assert by_key["pro_yearly"] == {
        **{"price_id": "price_pro_yearly", "product_id": "prod_pro", "lookup_key": "pro_yearly"},
        **{"plan": "pro", "add_on": False, "unit_amount": 20_000, "currency": "usd"},
        **{"interval": "year", "interval_count": 1, "state": None, "trial_left": None},
    }
    assert (by_key["extra"]["add_on"], by_key["pack"]["plan"]) == (True, None)


def test_a_catalog_may_name_prices_products_and_features():
    shop = Shop(catalog={"plans": {"a": ["prod_pro", "reports"], "b": ["price_team", "price_no"]}})
    shop.v1.prices.update("price_pro", {"active": False})
    assert [each.price_id for each in shop.seller.prices()] == ["price_pro_yearly", "price_team"]


def test_a_stranger_can_buy_everything_and_gets_no_customer(shop):
    assert set(states(shop).values()) == {"buy"}
    assert [e.lookup_key for e in shop.seller.prices(USER) if not e.trial_left] == [
        "pro_for_life",
        "pack",
    ]
    assert not shop.account.customers


def test_a_subscriber_is_told_what_checkout_and_change_would_do(shop):
    shop.subscribe("pro", subscription_data={"trial_period_days": 3})
    assert states(shop) == {
        **dict.fromkeys(["free", "basic", "pro_yearly", "team"], "change"),
        **dict.fromkeys(["pro", "pro_for_life"], "owned"),
        **dict.fromkeys(["extra", "extra_large", "pack"], "buy"),
    }
    assert not any(each.trial_left for each in shop.seller.prices(USER))


def test_an_owner_for_life_owns_every_price_of_the_plan(shop):
    shop.account.complete_checkout(shop.checkout("pro_for_life").id)
    owned = [key for key, state in states(shop).items() if state == "owned"]
    assert owned == ["pro", "pro_yearly", "pro_for_life"]


def test_prices_are_read_once_in_a_while(shop, monkeypatch):
    shop.seller.prices()
    shop.line.sent.clear()
    shop.seller.prices(), shop.checkout("pro")
    assert "GET /v1/prices" not in shop.line.sent

    monkeypatch.setattr(seller_module, "PRICES_KEPT_SECONDS", 0)
    later = Shop()
    later.seller.prices()
    later.v1.prices.update("price_team", {"active": False})
    assert "team" not in [each.lookup_key for each in later.seller.prices()]


def test_a_price_that_was_replaced_a_moment_ago_is_not_sold(shop):
    shop.seller.prices()
    terms = {"unit_amount": 3000, "currency": "usd", "recurring": {"interval": "month"}}
    moved = {"lookup_key": "pro", "transfer_lookup_key": True, "product": "prod_pro"}
    shop.v1.prices.create(terms | moved)
    shop.v1.prices.update("price_pro", {"active": False})
    assert shop.checkout("pro").amount_total == 3000
