"""The catalog's prices, as a pricing page shows them."""

from typing import Literal

from msgspec.structs import replace

from billhook.selling import holdings
from billhook.selling.buyer import Buyer
from billhook.selling.customers import Customers
from billhook.selling.holdings import Holdings
from billhook.selling.models import Offer
from billhook.selling.objects import Price
from billhook.selling.prices import Prices
from billhook.stripe.translate import id_of


def for_anybody(prices: Prices) -> list[Offer]:
    return [_offer(prices, each) for each in _for_sale(prices)]


def for_user(buyer: Buyer, customers: Customers) -> list[Offer]:
    prices = buyer.prices
    customers.read(holdings.reads_for(buyer), prices.in_catalog)
    held = Holdings(buyer, customers.payers)
    trial_left = not held.has_had_a_trial()
    offers = []
    for price in _for_sale(prices):
        state = _state(prices, price, held)
        has_trial = trial_left and state == "buy" and price.recurring is not None
        offers.append(replace(_offer(prices, price), state=state, trial_left=has_trial))
    return offers


def _for_sale(prices: Prices) -> list[Price]:
    """Return those that give something: by plan, and then the cheapest first."""
    plans = prices.plans
    order = {plan: place for place, plan in enumerate(plans.prices)}
    goods = ((each, prices.good(each)) for each in prices.in_catalog())
    giving = [
        (order.get(_plan(prices, price) or "", len(order)), price)
        for price, good in goods
        if (plans.of(good) if good.recurs else plans.gives_something(good))
    ]
    return [price for _, price in sorted(giving, key=lambda e: (e[0], e[1].unit_amount or 0))]


def _plan(prices: Prices, price: Price) -> str | None:
    good = prices.good(price)
    return prices.plan_of(good) if prices.is_bought_once(good) and prices.plans.of(good) else None


def _offer(prices: Prices, price: Price) -> Offer:
    plan = _plan(prices, price)
    return Offer(
        price_id=price.id,
        product_id=id_of(price.product),
        lookup_key=price.lookup_key,
        plan=plan,
        add_on=plan in prices.plans.add_ons,
        unit_amount=price.unit_amount,
        currency=price.currency,
        **(price.every if price.recurring else {}),
    )


def _state(prices: Prices, price: Price, held: Holdings) -> Literal["buy", "change", "owned"]:
    found = held.in_the_way_of(prices.good(price))
    if not found:
        return "buy"
    if not (price.recurring and found.subscription):
        return "owned"
    names = {price.id, price.lookup_key}
    has_price = any(good.names & names for good in held.goods_in(found.subscription))
    return "owned" if has_price else "change"
