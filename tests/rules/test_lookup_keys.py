import pytest

from billhook.formats.prices import ListedPrice
from billhook.plans import Plans, PriceNames
from billhook.rules.lookup_keys import former_key

MONTHLY, YEARLY = ("month", 1, "licensed"), ("year", 1, "licensed")
PLANS = Plans(prices={"pro": ("pro_usd", "pro_eur"), "team": ("team_usd",)}, packs={"small", "big"})


def price(key, created=2, currency="usd", cadence=MONTHLY):
    return ListedPrice(PriceNames(f"price_{key}", "prod_1", key), created, currency, cadence)


@pytest.mark.parametrize(
    ("others", "key"),
    [
        ([price("pro_usd")], "pro_usd"),
        ([price("unnamed")], "unnamed"),
        ([price("pro_usd", created=0)], None),
        ([price("pro_usd", cadence=YEARLY)], None),
        ([price("pro_usd"), price("team_usd")], None),
        ([price("unnamed"), price("also_unnamed")], None),
        ([price("pro_eur", currency="eur"), price("team_usd")], "team_usd"),
        ([price("pro_eur", created=3), price("pro_usd")], "pro_usd"),
    ],
)
def test_a_recurring_price_takes_a_key_only_from_an_undoubted_successor(others, key):
    assert former_key(price(None, created=1), others, PLANS) == key


@pytest.mark.parametrize(
    ("keys", "key"), [(["small"], "small"), (["small", "big"], None), (["unnamed"], None)]
)
def test_a_one_time_price_takes_only_a_key_that_gives_something(keys, key):
    others = [price(each, cadence=None) for each in keys]
    assert former_key(price(None, created=1, cadence=None), others, PLANS) == key
