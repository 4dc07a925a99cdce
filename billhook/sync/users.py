"""Reading users for a decision, and keeping them and their sales in step with their customers."""

from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from billhook.formats.rows import (
    Commit,
    CustomerRow,
    InvoiceRow,
    OrderRow,
    PaymentRow,
    SaleRow,
    SubscriptionRow,
    UserRow,
)
from billhook.rules import access, invoices, orders, staleness, steps
from billhook.rules.access import User
from billhook.rules.fences import covers
from billhook.rules.sales import RefundsAndDisputes
from billhook.rules.staleness import RetryLater
from billhook.store.state import Row
from billhook.sync.bills import with_bill
from billhook.sync.packs import recount_packs
from billhook.sync.refunds import fetch_before_giving
from billhook.sync.request import Request


def load(request: Request, user_ids: Iterable[str | None]) -> dict[str, User]:
    """Return users by id. A row from other settings, or from before an erasure, is rebuilt."""
    ids, settings = sorted(filter(None, user_ids)), request.policy.access_settings
    rows = request.store.get_many(UserRow, request.account, ids)
    erased = request.store.erasures(request.account, ids)
    users = {id: access.user(id, rows.get(id), erased.get(id)) for id in ids}
    for id, row in rows.items():
        if row.settings != settings or users[id].predates_erasure:
            users[id] = _rebuilt(request, users[id])
    return users


def refresh(request: Request, user_id: str, *, may_revoke: bool = False) -> list[Commit]:
    """Derive a user's access anew from their stored sales and customers, and commit it.

    A revoke is not committed, because a sync must first look for the user's other purchases.
    """
    user = _rebuilt(request, load(request, [user_id])[user_id])
    if user.row.active and not (may_revoke or access.derived(user.row).active):
        return []
    writes = access.settle(user, user.row, request.context(), None)
    return [request.commit(steps.commit(None, writes))]


def sales_of(request: Request, user: UserRow) -> list[SaleRow]:
    """Return a user's stored orders and invoices, if any price is a lifetime deal."""
    if not request.policy.plans.lifetime_names:
        return []
    return [*_rows_of(request, user, OrderRow), *_rows_of(request, user, InvoiceRow)]


def _rows_of(request: Request, user: UserRow, kind: type[Row]) -> list[Row]:
    # The index can lag, so the sales that the user's row names are also read by id.
    named = request.store.get_many(kind, request.account, user.order_ids)
    return [*request.store.of_user(kind, request.account, user.id), *named.values()]


def _rebuilt(request: Request, user: User) -> User:
    sales = sales_of(request, user.row)
    customers = request.store.get_many(CustomerRow, request.account, user.row.customer_ids)
    return access.rebuilt(user, sales, customers.values(), request.policy)


def decide_order(
    request: Request,
    stored: OrderRow | None,
    row: OrderRow,
    reversals: RefundsAndDisputes | None = None,
) -> Commit:
    """Return the commit for an order and what it gives. A new order claims its PaymentIntent."""
    user = load(request, [row.user_id]).get(row.user_id or "")
    commit = orders.apply(stored, row, reversals, user, request.context())
    if row.payment_intent_id and not stored:
        commit = commit._replace(payment=PaymentRow(id=row.payment_intent_id, order_id=row.id))
    return _with_packs(request, commit)


def decide_invoice(request: Request, stored: InvoiceRow | None, fresh: invoices.Fresh) -> Commit:
    """Return the commit for an invoice, and for what it gives its user."""
    named = [fresh.invoice.user_id] if fresh.invoice.user_id else []
    user = load(request, named)[named[0]] if named and fresh.invoice.is_counted else None
    erased = user.erasures if user else request.store.erasures(request.account, named)
    commit = invoices.apply(stored, fresh, erased, user, request.context())
    return with_bill(request, _with_packs(request, commit))


def _with_packs(request: Request, commit: Commit) -> Commit:
    assert isinstance(commit.subject, SaleRow)
    return commit._replace(packs=recount_packs(request, commit.subject))


def follow(
    request: Request, customer: CustomerRow, *newest: SaleRow, has_user: bool = False
) -> list[Commit]:
    """Give a customer's ownerless sales their user, and take a deleted customer from its users.

    `newest` are sales that the index may not list yet. `has_user` says that an ended subscription
    of the customer has a user, which the customer's row does not show.
    """
    of_customer = partial(request.store.of_customer, request.account, customer.id)
    commits: list[Commit] = []
    if has_user or customer.user_ids or customer.erased:
        for sale in newest or of_customer(owned=False):
            if not (isinstance(sale, SubscriptionRow) or sale.user_id):
                commits += request.retrying(partial(_assign, request, customer, sale))
    if customer.deleted:
        named = {each.user_id for each in newest or of_customer(owned=True) if each.user_id}
        for user in request.store.get_many(UserRow, request.account, sorted(named)).values():
            if customer.id in user.customers:
                commits += request.retrying(partial(refresh, request, user.id))
    return commits


def follow_sale(request: Request, sale: SaleRow | None) -> list[Commit]:
    """Catch a sale up with its customer, whose own sync may have come just too early to see it."""
    if not sale or (isinstance(sale, InvoiceRow) and sale.user_id and not sale.is_counted):
        return []
    customer = request.stored(CustomerRow, sale.customer_id)
    return follow(request, customer, sale) if customer else []


def customer_with_hidden_user(request: Request, sale: SaleRow) -> str | None:
    """Return the customer to sync for an ownerless sale, if its row leaves an erased id out.

    That id may have come back with this very sale, which only a new read of the customer shows.
    """
    customer = request.stored(CustomerRow, sale.customer_id) if sale.is_ownerless else None
    return customer.id if customer and customer.erased else None


def _assign(request: Request, customer: CustomerRow, listed: SaleRow) -> list[Commit]:
    """Give an ownerless sale the user of its subscription, or else of its customer."""
    sale = request.stored(type(listed), listed.id)
    if not (sale and sale.is_ownerless):
        return []
    subscription_id = sale.subscription_id if isinstance(sale, InvoiceRow) else None
    subscription, key = request.stored(SubscriptionRow, subscription_id), request.policy.user_id_key
    is_in_metadata = customer.metadata_user_id or (subscription and subscription.metadata.get(key))
    if is_in_metadata and not covers(customer.synced_at, sale.synced_at):
        # The sale's own read found nobody, and may have seen that metadata more recently.
        reason = f"{customer.id} may since have ceased to name a user."
        request.retry_if(RetryLater(reason, retries=2))
        if not customer.synced_at or customer.synced_at < sale.synced_at:
            if subscription_id:
                # The subscription's row is just as old. The customer's next sync assigns the sale.
                return []
            customer = replace(customer, metadata_user_id=None)
    user_id = customer.metadata_user_id if subscription_id else customer.default_user_id
    is_erased = False
    if subscription:
        user_id, is_erased = subscription.user_id, subscription.erased
    if not (user_id or is_erased):
        return []
    return [_commit_with_user(request.without_event(), sale, user_id, is_erased=is_erased)]


def _commit_with_user(
    request: Request, sale: SaleRow, user_id: str | None, *, is_erased: bool
) -> Commit:
    # Its money may have gone back since it was stored, with the event still on its way.
    reversals = fetch_before_giving(request, sale) if sale.is_counted and user_id else None
    request.retry_if(staleness.of_refunds_and_disputes(sale, reversals, request.context()))
    if isinstance(sale, OrderRow):
        order = orders.merged(sale, replace(sale, user_id=user_id))
        return request.commit(decide_order(request, sale, order, reversals))
    invoice = invoices.merged(sale, replace(sale, user_id=user_id, erased=is_erased))
    fresh = invoices.Fresh(invoice, sale.created_at, reversals=reversals)
    return request.commit(decide_invoice(request, sale, fresh))
