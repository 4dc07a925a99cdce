"""The lookup key that a price had before Stripe moved it to a newer price.

Stripe keeps no record of the move, but the newer price is of the same product and interval.
"""

from collections.abc import Iterable

from billhook.formats.prices import ListedPrice
from billhook.plans import Plans


def former_key(price: ListedPrice, of_product: Iterable[ListedPrice], plans: Plans) -> str | None:
    """Return the key that a price has lost to another of its product, if that is beyond doubt.

    A key is not returned if it would add to what the catalog gives for the price's id or product.
    """
    successors = [
        each
        for each in sorted(of_product, key=lambda each: each.created)
        if each.names.lookup_key and each.cadence == price.cadence and each.created >= price.created
    ]
    successors = [each for each in successors if each.currency == price.currency] or successors
    keys = [each.names.lookup_key for each in successors]
    gifts = {gift_of(price, key, plans) for key in keys}
    if len(gifts) != 1:
        return None
    gift, without_key = gifts.pop(), gift_of(price, None, plans)
    is_arbitrary = len(keys) > 1 and gift == without_key
    is_needed = price.cadence is not None or bool(gift)
    is_compatible = not without_key or gift == without_key
    return keys[0] if is_needed and is_compatible and not is_arbitrary else None


def gift_of(price: ListedPrice, key: str | None, plans: Plans) -> frozenset[str]:
    """Return the plans, and the names of the deals and packs, that a price gives with this key."""
    names = price.names._replace(lookup_key=key)
    if price.cadence is not None:
        return frozenset(plans.of(names))
    listed = names.names & {*plans.lifetime_prices, *plans.packs}
    return listed.union(plans.of(names) if plans.is_lifetime_deal(names) else ())
