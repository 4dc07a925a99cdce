"""Reading users for a decision, and passing on to them what is learned about a customer."""

from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from billhook.formats.rows import (
    Commit,
    CustomerRow,
    InvoiceRow,
    OrderRow,
    SaleRow,
    SubscriptionRow,
    UserRow,
)
from billhook.rules import access, invoices, orders, steps
from billhook.rules.access import User
from billhook.rules.fences import covers
from billhook.rules.sales import RefundsAndDisputes
from billhook.rules.staleness import RetryLater
from billhook.store.state import Row
from billhook.sync.bills import with_bill
from billhook.sync.packs import with_packs
from billhook.sync.request import Request


def load(request: Request, user_ids: Iterable[str | None]) -> dict[str, User]:
    """Return users by id. A row from other settings, or from before an erasure, is rebuilt."""
    ids, settings = sorted(filter(None, user_ids)), request.policy.access_settings
    rows = request.store.get_many(UserRow, request.account, ids)
    erased = request.store.erasures(request.account, ids)
    users = {id: access.user(id, rows.get(id), erased.get(id)) for id in ids}
    outdated = (u for u in users.values() if u.stored and u.stored.settings != settings)
    for user in (*outdated, *(each for each in users.values() if each.predates_erasure)):
        users[user.row.id] = _rebuilt(request, user)
    return users


def refresh(request: Request, user_id: str, *, may_revoke: bool = False) -> list[Commit]:
    """Derive a user's access anew from their stored sales and customers.

    If that would revoke it, nothing is committed: a sync must first look for their other purchases.
    """

    def once() -> list[Commit]:
        user = _rebuilt(request, load(request, [user_id])[user_id])
        if user.row.active and not (may_revoke or access.derived(user.row).active):
            return []
        writes = access.settle(user, user.row, request.context(), None)
        return [request.commit(steps.commit(None, writes))]

    return request.retrying(once)


def refresh_customer(request: Request, customer_id: str) -> None:
    """Give a stored customer the plans that the catalog now names."""

    def once() -> None:
        stored = request.stored(CustomerRow, customer_id)
        if stored and (row := access.with_plans(stored, request.policy.plans)) != stored:
            request.commit(Commit(replace(row, version=row.version + 1)))

    request.retrying(once)


def follow(
    request: Request, customer: CustomerRow, *newest: SaleRow, has_user: bool = False
) -> list[Commit]:
    """Give a customer's sales the user that they lack, and take a deleted one from its users.

    `newest` are sales that the index may not list yet. `has_user` says that one of its ended
    subscriptions has one, which its row does not show.
    """
    of_customer = partial(request.store.of_customer, request.account, customer.id)
    commits: list[Commit] = []
    if has_user or customer.user_ids or customer.erased:
        for sale in newest or of_customer(owned=False):
            if not (isinstance(sale, SubscriptionRow) or sale.user_id):
                commits += request.retrying(partial(_assign, request, customer, sale))
    if customer.deleted:
        named = {each.user_id or "" for each in newest or of_customer(owned=True)} - {""}
        for user in request.store.get_many(UserRow, request.account, sorted(named)).values():
            if customer.id in user.customers:
                commits += refresh(request, user.id)
    return commits


def follow_sale(request: Request, sale: SaleRow | None) -> list[Commit]:
    """Catch a sale up with its customer, whose own sync may have come just too early to see it."""
    commits: list[Commit] = []
    if sale and (isinstance(sale, OrderRow) or sale.is_counted or not sale.user_id):
        customer = request.stored(CustomerRow, sale.customer_id)
        commits += follow(request, customer, sale) if customer else ()
    return commits


def _assign(request: Request, customer: CustomerRow, listed: SaleRow) -> list[Commit]:
    sale = request.stored(type(listed), listed.id)
    if not sale or sale.user_id or sale.erased:
        return []
    if customer.metadata_user_id and not covers(customer.synced_at, sale.synced_at):
        # The sale's own read found nobody, and may have seen the customer's metadata more recently.
        request.retry_if(
            RetryLater(f"{customer.id} may since have ceased to name a user.", retries=2)
        )
        if not customer.synced_at or customer.synced_at < sale.synced_at:
            if isinstance(sale, InvoiceRow) and sale.subscription_id:
                # Its subscription's row is as old. The customer's next sync gives it a user.
                return []
            customer = replace(customer, metadata_user_id=None)
    user_id, is_erased = customer.default_user_id, False
    if isinstance(sale, InvoiceRow) and sale.subscription_id:
        parent = request.stored(SubscriptionRow, sale.subscription_id)
        user_id = parent.user_id if parent else customer.metadata_user_id
        is_erased = bool(parent and parent.erased)
    user = load(request, [user_id]).get(user_id or "")
    if isinstance(sale, OrderRow) and user:
        order = orders.merged(sale, replace(sale, user_id=user_id))
        return [request.commit(decide_order(request.without_event(), sale, order))]
    if isinstance(sale, InvoiceRow) and (user or is_erased):
        invoice = replace(sale, user_id=user_id, erased=is_erased)
        fresh = invoices.Fresh(invoices.merged(sale, invoice), sale.created_at)
        return [request.commit(decide_invoice(request.without_event(), sale, fresh))]
    return []


def decide_order(
    request: Request,
    stored: OrderRow | None,
    row: OrderRow,
    reversals: RefundsAndDisputes | None = None,
) -> Commit:
    """Return the commit for an order, and for what it gives its user."""
    user = load(request, [row.user_id]).get(row.user_id or "")
    return with_packs(request, orders.apply(stored, row, reversals, user, request.context()))


def decide_invoice(request: Request, stored: InvoiceRow | None, fresh: invoices.Fresh) -> Commit:
    """Return the commit for an invoice, and for what it gives its user."""
    named = [id for id in [fresh.invoice.user_id] if id]
    is_counted = fresh.invoice.is_counted
    user = load(request, named).get(fresh.invoice.user_id or "") if is_counted else None
    erased = user.erasures if user else request.store.erasures(request.account, named)
    commit = invoices.apply(stored, fresh, erased, user, request.context())
    return with_bill(request, with_packs(request, commit))


def sales_of(request: Request, user: UserRow) -> list[SaleRow]:
    """Return a user's stored orders and invoices, if any price is a lifetime deal."""
    if not request.policy.plans.lifetime_names:
        return []
    return [*_rows_of(request, user, OrderRow), *_rows_of(request, user, InvoiceRow)]


def _rows_of(request: Request, user: UserRow, kind: type[Row]) -> list[Row]:
    """The index can lag, so it is not trusted for those that the row names."""
    named = request.store.get_many(kind, request.account, user.order_ids)
    return [*request.store.of_user(kind, request.account, user.id), *named.values()]


def _rebuilt(request: Request, user: User) -> User:
    customers = request.store.get_many(CustomerRow, request.account, user.row.customer_ids)
    return access.rebuilt(user, sales_of(request, user.row), customers.values(), request.policy)
