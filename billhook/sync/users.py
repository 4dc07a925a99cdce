"""Reading users for a decision, and passing on to them what is learned about a customer."""

from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from billhook.errors import Contention
from billhook.formats.rows import (
    Commit,
    CustomerRow,
    InvoiceRow,
    OrderRow,
    SaleRow,
    SubscriptionRow,
    UserRow,
)
from billhook.rules import access, invoices, orders, purchases, steps
from billhook.rules.access import User
from billhook.rules.fences import covers
from billhook.rules.sales import AfterSale
from billhook.rules.staleness import Doubt
from billhook.store.state import Row
from billhook.sync.attempt import Attempt, retrying
from billhook.sync.bills import with_bill
from billhook.sync.packs import with_packs


def load(attempt: Attempt, user_ids: Iterable[str | None]) -> dict[str, User]:
    """Return users by id. A row from other settings, or from before an erasure, is rebuilt."""
    ids, settings = sorted(filter(None, user_ids)), attempt.policy.access_settings
    rows = attempt.store.get_many(UserRow, attempt.account, ids)
    erased = attempt.store.erasures(attempt.account, ids)
    users = {id: access.user(id, rows.get(id), erased.get(id)) for id in ids}
    outdated = (u for u in users.values() if u.stored and u.stored.settings != settings)
    for user in (*outdated, *(each for each in users.values() if each.predates_erasure)):
        users[user.row.id] = _rebuilt(attempt, user, _sales_of(attempt, user.row))
    return users


def refresh(attempt: Attempt, user_id: str) -> None:
    """Derive a user's access anew from their stored sales and customers."""

    def once() -> None:
        user = load(attempt, [user_id])[user_id]
        bought, plans = _sales_of(attempt, user.row), attempt.policy.plans
        user = _rebuilt(attempt, user, bought)
        # The review has queued such an order, and its sync does this without a gap in access.
        awaits_order = any(purchases.is_uncounted(each, plans) for each in bought)
        if access.derived(user.row).active or not (awaits_order and user.row.active):
            writes = access.settle(user, user.row, attempt.context(), None)
            attempt.commit(steps.commit(None, writes))

    retrying(once, Contention, attempt.clock)


def refresh_customer(attempt: Attempt, customer_id: str) -> None:
    """Give a stored customer the plans that the catalog now names."""

    def once() -> None:
        stored = attempt.stored(CustomerRow, customer_id)
        if stored and (row := access.with_plans(stored, attempt.policy.plans)) != stored:
            attempt.commit(Commit(replace(row, version=row.version + 1)))

    retrying(once, Contention, attempt.clock)


def follow(
    attempt: Attempt, customer: CustomerRow, *newest: SaleRow, has_user: bool = False
) -> None:
    """Give a customer's sales the user that they lack, and take a deleted one from its users.

    `newest` are sales that the index may not list yet. `has_user` says that one of its ended
    subscriptions has one, which its row does not show.
    """
    of_customer = partial(attempt.store.of_customer, attempt.account, customer.id)
    if has_user or customer.user_ids or customer.erased:
        for sale in newest or of_customer(owned=False):
            if not (isinstance(sale, SubscriptionRow) or sale.user_id):
                retrying(partial(_assign, attempt, customer, sale), Contention, attempt.clock)
    if customer.deleted:
        named = {each.user_id or "" for each in newest or of_customer(owned=True)} - {""}
        for user in attempt.store.get_many(UserRow, attempt.account, sorted(named)).values():
            if customer.id in user.customers:
                refresh(attempt, user.id)


def follow_sale(attempt: Attempt, sale: SaleRow | None) -> None:
    """Catch a sale up with its customer, whose own sync may have come just too early to see it."""
    if sale and (isinstance(sale, OrderRow) or sale.is_counted or not sale.user_id):
        customer = attempt.stored(CustomerRow, sale.customer_id)
        if customer:
            follow(attempt, customer, sale)


def _assign(attempt: Attempt, customer: CustomerRow, listed: SaleRow) -> None:
    sale = attempt.stored(type(listed), listed.id)
    if not sale or sale.user_id or sale.erased:
        return
    if customer.metadata_user_id and not covers(customer.synced_at, sale.synced_at):
        # The sale's own read found nobody, and may have seen the customer's metadata more recently.
        attempt.retry_if(Doubt(f"{customer.id} may since have ceased to name a user.", retries=2))
        if not customer.synced_at or customer.synced_at < sale.synced_at:
            customer = replace(customer, metadata_user_id=None)
    user_id, is_erased = customer.default_user_id, False
    if isinstance(sale, InvoiceRow) and sale.subscription_id:
        parent = attempt.stored(SubscriptionRow, sale.subscription_id)
        user_id = parent.user_id if parent else customer.metadata_user_id
        is_erased = bool(parent and parent.erased)
    user = load(attempt, [user_id]).get(user_id or "")
    if isinstance(sale, OrderRow) and user:
        order = orders.merged(sale, replace(sale, user_id=user_id))
        attempt.commit(decide_order(attempt.aside(), sale, order))
    elif isinstance(sale, InvoiceRow) and (user or is_erased):
        invoice = replace(sale, user_id=user_id, erased=is_erased)
        fresh = invoices.Fresh(invoices.merged(sale, invoice), sale.created_at)
        attempt.commit(decide_invoice(attempt.aside(), sale, fresh))


def decide_order(
    attempt: Attempt, stored: OrderRow | None, row: OrderRow, after_sale: AfterSale | None = None
) -> Commit:
    """Return the commit for an order, and for what it gives its user."""
    user = load(attempt, [row.user_id]).get(row.user_id or "")
    return with_packs(attempt, orders.apply(stored, row, after_sale, user, attempt.context()))


def decide_invoice(attempt: Attempt, stored: InvoiceRow | None, fresh: invoices.Fresh) -> Commit:
    """Return the commit for an invoice, and for what it gives its user."""
    named = [id for id in [fresh.invoice.user_id] if id]
    is_counted = fresh.invoice.is_counted
    user = load(attempt, named).get(fresh.invoice.user_id or "") if is_counted else None
    erased = user.erasures if user else attempt.store.erasures(attempt.account, named)
    commit = invoices.apply(stored, fresh, erased, user, attempt.context())
    return with_bill(attempt, with_packs(attempt, commit))


def _sales_of(attempt: Attempt, user: UserRow) -> list[SaleRow]:
    if not attempt.policy.plans.lifetime_names:
        return []
    return [*_rows_of(attempt, user, OrderRow), *_rows_of(attempt, user, InvoiceRow)]


def _rows_of(attempt: Attempt, user: UserRow, kind: type[Row]) -> list[Row]:
    """The index can lag, so it is not trusted for those that the row names."""
    named = attempt.store.get_many(kind, attempt.account, user.order_ids)
    return [*attempt.store.of_user(kind, attempt.account, user.id), *named.values()]


def _rebuilt(attempt: Attempt, user: User, bought: list[SaleRow]) -> User:
    customers = attempt.store.get_many(CustomerRow, attempt.account, user.row.customer_ids)
    return access.rebuilt(user, bought, customers.values(), attempt.policy)
