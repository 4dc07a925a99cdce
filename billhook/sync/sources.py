"""Finding all that may give a user access, without waiting for its events."""

from collections.abc import Collection, Iterator
from typing import Any

from billhook.formats.rows import (
    CustomerRow,
    InvoiceRow,
    OrderRow,
    OwnedRow,
    SaleRow,
    SubscriptionRow,
    UserRow,
)
from billhook.stripe import translate
from billhook.stripe.objects import Recent, Session
from billhook.sync.customer import CustomerSubject
from billhook.sync.invoice import InvoiceSubject
from billhook.sync.lookup_keys import FormerKeys
from billhook.sync.order import CheckoutSubject
from billhook.sync.request import Request
from billhook.sync.sequence import Subject
from billhook.sync.users import sales_of

FEW = 5
MOST = 25
"""Bounds on the reads, since a user can have hundreds of customers and a customer of users."""


def current_customers(user: UserRow) -> list[str]:
    """Return the customers that still bill a user, and their newest few."""
    billing = (each.customer_id for each in user.subscriptions)
    return list(dict.fromkeys((*billing, *user.access().customer_ids[:FEW])))


def sources_of(
    request: Request, user_ids: list[str], skipping: Collection[str]
) -> Iterator[Subject[Any, Any]]:
    """Yield the users' lifetime sales and customers: those stored, and the newest in Stripe."""
    users = request.store.get_many(UserRow, request.account, user_ids).values()
    current = list(dict.fromkeys(id for user in users for id in current_customers(user)))
    known = {id for user in users for id in user.customers}
    customer_ids, order_ids = _unsynced(request, user_ids, known, current)
    uncounted = [sale.id for user in users for sale in _uncounted_sales(request, user)]
    sale_ids = [*uncounted, *(id for user in users for id in user.order_ids)]
    order_ids += (id for id in sale_ids if id.startswith("cs_"))
    invoice_ids = [id for id in uncounted if id.startswith("in_") and id not in skipping]
    for id in [id for id in dict.fromkeys(order_ids) if id not in skipping][:MOST]:
        yield CheckoutSubject(request, id, reads_refunds=True)
    for id in (invoice_ids + _unsynced_invoices(request, current))[:MOST]:
        yield InvoiceSubject(request, id)
    for id in [id for user in users for id in user.order_ids if id.startswith("in_")][:MOST]:
        for intent_id in () if id in skipping else request.stripe.intent_ids_of(id):
            yield InvoiceSubject(request, id, intent_id)
    for id in [id for id in dict.fromkeys(customer_ids + current) if id not in skipping][:MOST]:
        yield CustomerSubject(request, id, coverable=False)


def _uncounted_sales(request: Request, user: UserRow) -> list[SaleRow]:
    """Return the stored sales that new settings may have made lifetime deals."""
    if user.settings == request.policy.access_settings:
        return []
    return list(filter(FormerKeys.of(request).needs_sync, sales_of(request, user)))


def _unsynced_invoices(request: Request, current: list[str]) -> list[str]:
    """Return the paid invoices with a one-time price that may not count for the users yet."""
    if not request.policy.plans.lifetime_names:
        return []
    paid = (each for id in current[:FEW] for each in request.stripe.paid_invoices_of(id))
    ids = [each.id for each in paid if any(line.is_one_time for line in each.lines.data)]
    stored = request.store.get_many(InvoiceRow, request.account, ids)
    return [id for id in ids if id not in stored or stored[id].status != "paid"]


def _unsynced(
    request: Request, user_ids: list[str], known: set[str], current: list[str]
) -> tuple[list[str], list[str]]:
    """Return the customers and orders that are the users', by Stripe's newest hundred of each."""
    stripe, store, policy = request.stripe, request.store, request.policy

    def is_named(holder: object, reference: str | None = None) -> bool:
        return (translate.user_named_by(holder, key=policy.user_id_key) or reference) in user_ids

    page = stripe.newest("session", status="complete")
    sessions: list[Recent | Session] = [*page.data]
    if page.has_more and policy.plans.lifetime_names:
        sessions += (s for id in current[:FEW] for s in stripe.sessions_of(id))
    subscriptions = stripe.newest("subscription").data
    made = [*(each.id for each in subscriptions), *(_made_by(each) for each in sessions)]
    rows = store.get_many(SubscriptionRow, request.account, made)
    orders = store.get_many(OrderRow, request.account, (each.id for each in sessions))
    since = policy.announce_from.timestamp()
    stored: list[OwnedRow] = [*rows.values(), *orders.values()]
    settled = {each.id for each in stored if each.user_id or each.erased}
    sessions = [
        each
        for each in sessions
        if _made_by(each) not in settled
        and (each.subscription or (each.mode == "payment" and each.created >= since))
    ]

    customers = {each.id: is_named(each) for each in stripe.newest("customer").data}
    unstored = (*sessions, *(each for each in subscriptions if each.id not in rows))
    older = [id for e in unstored if (id := translate.id_of(e.customer)) and id not in customers]
    seen = store.get_many(CustomerRow, request.account, older)
    for id in [id for id in dict.fromkeys(older) if id not in seen][:FEW]:
        customers[id] = is_named(stripe.customer(id))
    own_customers = known | {id for id, named in customers.items() if named}
    own_customers |= {each.id for each in seen.values() if each.default_user_id in user_ids}

    sessions = [
        each
        for each in sessions
        if is_named(each, translate.reference(each))
        or translate.id_of(each.customer) in own_customers
    ]
    billed = [e for e in subscriptions if is_named(e) or e.customer in own_customers]
    customer_ids = (translate.id_of(e.customer) for e in (*billed, *sessions))
    order_ids = [e.id for e in sessions if policy.plans.lifetime_names and not e.subscription]
    return [*filter(None, customer_ids), *sorted(own_customers - known)], order_ids


def _made_by(session: Recent | Session) -> str:
    return translate.id_of(session.subscription) or session.id
