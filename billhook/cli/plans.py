"""Comparing a catalog with what a user pays for, and with another catalog."""

from billhook.formats.catalog import Catalog
from billhook.models import Access, Item, Purchase
from billhook.plans import Plans


def in_no_plan(access: Access, plans: Plans) -> list[Item | Purchase]:
    """List what a user pays for that is in no plan and is no pack, if there are plans."""
    if not plans.prices:
        return []
    # Stripe does not say which subscription gave a feature, so any of them may be its plan's.
    held = access.purchases if plans.of_features(access.features) else access.held
    paid = (each for each in held if isinstance(each, Purchase) or each.unit_amount != 0)
    return [each for each in paid if not (plans.of(each) or plans.is_pack(each))]


def prices_in_no_plan(access: Access, plans: Plans) -> list[str]:
    return sorted({each.lookup_key or each.price_id for each in in_no_plan(access, plans)})


def differences(one: Catalog, other: Catalog) -> list[str]:
    """Name the plans, add-ons and allowances that differ in more than their order."""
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
    return [
        *(f"plans.{name}" for name in plans),
        *(["add_ons"] if set(one.add_ons) != set(other.add_ons) else []),
        *(f"allowances.{name}" for name in allowances),
    ]
