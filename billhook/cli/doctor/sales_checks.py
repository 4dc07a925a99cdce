"""The checks for people who pay twice, or pay and get no plan for it."""

from collections import Counter
from collections.abc import Iterator

from billhook.cli.doctor.findings import Finding, guarded
from billhook.cli.lost_keys import LOST_KEYS_FIX, lost_keys
from billhook.cli.output import counted, listed
from billhook.cli.plans import prices_in_no_plan
from billhook.cli.sales import Sales, scan_sales
from billhook.cli.target import Target
from billhook.models import Access, Item
from billhook.plans import Plans

MOST_PAGES = 100
"""Of a megabyte each. `doctor` is run when an alarm rings, so it must not take many minutes."""


def check_sales(target: Target) -> Iterator[Finding]:
    sales = scan_sales(target.store.state, most_pages=MOST_PAGES)
    if not sales.is_complete:
        detail = f"The State table is large, so these checks cover {sales.rows_read:,} of its rows."
        yield Finding("sales", "warning", detail, f"{target.command('export')} reads all of them.")
    yield _paying_twice(target, sales)
    if target.policy.plans.counts_sales:
        yield from guarded("lookup_keys", _lookup_keys(target, sales))
    if target.plans.prices:
        yield _in_no_plan(target.plans, sales)
        yield _two_plans(target, sales)


def _paying_twice(target: Target, sales: Sales) -> Finding:
    def pays_twice(access: Access) -> bool:
        bought = {(each.order_id, each.price_id) for each in access.purchases}
        prices = [*(each.price_id for each in _renewing(access)), *(price for _, price in bought)]
        return any(count > 1 for count in Counter(prices).values())

    users = sorted(each.name for each in sales.users if pays_twice(each.access))
    if not users:
        return Finding("paying_twice", "ok", "No user pays twice for one price.")
    detail = f"{counted(len(users), 'user')} paying twice for one price: {listed(users)}."
    fix = f"See {target.command('explain USER')}. Cancel or refund the duplicate in Stripe."
    return Finding("paying_twice", "warning", detail, fix)


def _two_plans(target: Target, sales: Sales) -> Finding:
    def base_plans(access: Access) -> set[str]:
        # Each price counts once, also if it is in several plans.
        plans = target.plans
        return set(filter(None, (plans.base_plan(plans.of(each)) for each in _renewing(access))))

    users = sorted(each.name for each in sales.users if len(base_plans(each.access)) > 1)
    if not users:
        return Finding("two_plans", "ok", "No user pays for two plans that are no add-ons.")
    detail = (
        f"{counted(len(users), 'user')} paying for two plans that are no add-ons: {listed(users)}."
    )
    fix = (
        f"See {target.command('explain USER')}, and cancel one in Stripe. If a plan is meant to be "
        'held beside another, list it under "add_ons" in the catalog.'
    )
    return Finding("two_plans", "warning", detail, fix)


def _renewing(access: Access) -> Iterator[Item]:
    """Yield the items that a user will be charged for again."""
    for subscription in access.subscriptions:
        for item in () if subscription.granted else subscription.held_items:
            ends, renews = subscription.ends_at, item.current_period_end
            if item.unit_amount != 0 and not (ends and renews and ends <= renews):
                yield item


def _lookup_keys(target: Target, sales: Sales) -> Iterator[Finding]:
    if detail := lost_keys(target, sales):
        yield Finding("lookup_keys", "problem", detail, LOST_KEYS_FIX)
    else:
        yield Finding("lookup_keys", "ok", "No paid-for price seems to have lost its lookup key.")


def _in_no_plan(plans: Plans, sales: Sales) -> Finding:
    left_out = {each.name: prices_in_no_plan(each.access, plans) for each in sales.users}
    users = sorted(name for name, prices in left_out.items() if prices)
    if not users:
        return Finding("plans", "ok", "All that users pay for is in a plan.")
    prices = sorted({price for prices in left_out.values() for price in prices})
    detail = (
        f"{counted(len(users), 'user')} paying for what is in no plan: {listed(users)}. "
        f"The prices: {listed(prices)}."
    )
    fix = 'List each price, or its product, under "plans" in the catalog.'
    return Finding("plans", "warning", detail, fix)
