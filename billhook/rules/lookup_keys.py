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
    outcomes = {_given_by(price, key, plans) for key in keys}
    if len(outcomes) != 1:
        return None
    with_key, without_key = outcomes.pop(), _given_by(price, None, plans)
    is_arbitrary = len(keys) > 1 and with_key == without_key
    is_needed = price.cadence is not None or bool(with_key)
    is_compatible = not without_key or with_key == without_key
    return keys[0] if is_needed and is_compatible and not is_arbitrary else None


def _given_by(price: ListedPrice, key: str | None, plans: Plans) -> frozenset[str]:
    """Return the plans, and the names of the deals and packs, that a price gives with this key."""
    names = price.names._replace(lookup_key=key)
    if price.cadence is not None:
        return frozenset(plans.of(names))
    listed = names.names & {*plans.lifetime_prices, *plans.packs}
    return listed.union(plans.of(names) if plans.is_lifetime_deal(names) else ())
