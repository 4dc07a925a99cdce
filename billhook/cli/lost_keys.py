"""Finding prices that were paid for, and give nothing because they have lost their lookup key.

Stripe keeps no record of a key that was moved. The stack works most of them out, from `Seller`'s
note or the product's other prices, and these are the rest.
"""

from collections import Counter
from collections.abc import Iterable

from billhook.cli.output import counted, listed
from billhook.cli.plans import in_no_plan
from billhook.cli.sales import Sales
from billhook.cli.target import Target
from billhook.formats.rows import SaleRow
from billhook.models import Item
from billhook.plans import Plans
from billhook.stripe.api import Scope
from billhook.stripe.objects import Price
from billhook.stripe.prices import Prices
from billhook.stripe.translate import id_of
from billhook.system.clock import Clock

LOST_KEYS_FIX = (
    "Name each by its price id or product id, in its plan, its pack or lifetime_prices, and "
    "deploy. If one is meant to give nothing, give it a lookup key of its own in Stripe."
)


def lost_keys(target: Target, sales: Sales) -> str | None:
    """Name such prices in a sentence, each with how often it was bought. None if there is none."""
    prices = Counter(_subscribed(sales, target.policy.plans))
    for account, theirs in sales.one_time.items():
        prices.update(_bought(target, account, theirs))
    if not prices:
        return None
    named = [f"{id} ({counted(count, 'payer')})" for id, count in sorted(prices.items())]
    return f"These prices give nothing, and seem to have lost their lookup key: {listed(named)}."


def _subscribed(sales: Sales, plans: Plans) -> list[str]:
    """Any recurring price without a key may have had one, if the plans go by keys at all."""
    if not _lookup_keys(name for plan, own in plans.prices.items() for name in own or [plan]):
        return []
    return [
        each.price_id
        for payer in (*sales.users, *sales.customers_without_user)
        for each in in_no_plan(payer.access, plans)
        if isinstance(each, Item) and not each.lookup_key
    ]


def _bought(target: Target, account: str | None, sales: list[SaleRow]) -> list[str]:
    """Return the price of each line that gives nothing, and may have had a deal's or pack's key."""
    plans = target.policy.plans
    left_out = [
        (sale, line)
        for sale in sales
        # A pack that has left the catalog is still counted.
        if not sale.is_counted or any(map(plans.gives_something, sale.line_items))
        for line in sale.line_items
        if not plans.gives_something(line)
    ]
    keys = _lookup_keys((*plans.lifetime_names, *plans.packs))
    if not (left_out and keys):
        return []
    prices = Prices(target.stripe(), Clock()).one_time(Scope(account))
    sold, keyed = (
        {line.price_id for _, line in left_out},
        [each for each in prices if each.lookup_key],
    )
    lost = {each.id: _possible_keys(each, keyed) for each in prices if each.id in sold}
    return [
        line.price_id
        for sale, line in left_out
        if line.price_id
        and any(
            # The older price is often given a key such as "ltd_2025".
            _would_count(target, sale, key) and key in (line.lookup_key or key)
            for key in lost.get(line.price_id, ())
        )
    ]


def _possible_keys(price: Price, keyed: list[Price]) -> list[str]:
    """Return the keys that a price may have lost to one of the `keyed` prices.

    Much is sold once that is meant to give nothing. So a key of another product is suspected only
    if it is on a newer price, and no newer price of the same product explains the missing key.
    """
    own = [each for each in keyed if id_of(each.product) == id_of(price.product) and each != price]
    has_successor = any(each.created >= price.created for each in own)
    newer = [] if has_successor else [each for each in keyed if each.created >= price.created]
    keys = [each.lookup_key for each in (*own, *newer) if each.lookup_key]
    return [key for key in keys if key in (price.lookup_key or key)]


def _would_count(target: Target, sale: SaleRow, key: str) -> bool:
    """Return whether a sale would count under this key. A pack counts only from some time on."""
    policy, paid_at = target.policy, sale.paid_at or sale.bought_at
    return key in policy.plans.lifetime_names or any(
        key in packs.credits and paid_at >= (packs.since or policy.announce_from)
        for packs in policy.catalog.packs.values()
    )


def _lookup_keys(names: Iterable[str]) -> list[str]:
    return sorted({name for name in names if not name.startswith(("price_", "prod_"))})
