"""Comparing a catalog with what a user pays for, and with another catalog."""

from billhook.formats.catalog import Catalog
from billhook.models import Access, Item, LineItem, Purchase

Priced = Item | Purchase | LineItem


def names_of(priced: Priced) -> set[str]:
    """Return each name by which a setting or the catalog can mean this price."""
    return set(filter(None, (priced.price_id, priced.lookup_key, priced.product_id)))


def is_in_a_plan(priced: Priced, catalog: Catalog) -> bool:
    names = names_of(priced)
    return any(names & {plan, *prices} for plan, prices in catalog.plans.items())


def held_plans(access: Access, catalog: Catalog) -> list[str]:
    return sorted(catalog.to_plans().held(access))


def prices_in_no_plan(access: Access, catalog: Catalog) -> list[str]:
    """Name what a user pays for that is in no plan and is no pack, if there are plans."""
    if not catalog.plans:
        return []
    planned = {name for plan, prices in catalog.plans.items() for name in (plan, *prices)}
    packs = {name for each in catalog.allowances.values() for name in each.packs}
    paid: list[Item | Purchase] = [*access.purchases]
    # Stripe does not say which subscription gave a feature, so any of them may be its plan's.
    if planned.isdisjoint(access.features):
        active = (each for each in access.subscriptions if each.active)
        paid += (item for each in active for item in each.items if item.unit_amount != 0)
    left_out = (each for each in paid if names_of(each).isdisjoint(planned | packs))
    return sorted({each.lookup_key or each.price_id for each in left_out})


def differences(one: Catalog, other: Catalog) -> list[str]:
    """Name the plans and allowances that differ in more than their order."""
    plans = (
        name
        for name in one.plans | other.plans
        if set(one.plans.get(name, ())) != set(other.plans.get(name, ()))
    )
    allowances = (
        name
        for name in one.allowances | other.allowances
        if one.allowances.get(name) != other.allowances.get(name)
    )
    return [*(f"plans.{name}" for name in plans), *(f"allowances.{name}" for name in allowances)]
