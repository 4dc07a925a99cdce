"""Finding everything that may give a user access, without waiting for Stripe's events."""

from collections.abc import Collection, Iterable, Iterator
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

FEW_CUSTOMERS = 5
MOST_SYNCS = 25
"""These bound the reads, since a user can have hundreds of customers and a customer of users."""


def current_customers(user: UserRow) -> list[str]:
    """Return the customers that still bill a user, and the user's newest few."""
    billing = (each.customer_id for each in user.subscriptions)
    return list(dict.fromkeys((*billing, *user.access().customer_ids[:FEW_CUSTOMERS])))


def sources_of(
    request: Request, user_ids: list[str], skipping: Collection[str]
) -> Iterator[Subject[Any, Any]]:
    """Yield the users' lifetime sales and customers: those stored, and the newest in Stripe."""

    def to_sync(ids: Iterable[str], prefix: str = "") -> list[str]:
        wanted = (id for id in dict.fromkeys(ids) if id.startswith(prefix) and id not in skipping)
        return list(wanted)[:MOST_SYNCS]

    users = request.store.get_many(UserRow, request.account, user_ids).values()
    current = list(dict.fromkeys(id for user in users for id in current_customers(user)))
    known = {id for user in users for id in user.customers}
    new_customers, new_orders = _unsynced(request, user_ids, known, current[:FEW_CUSTOMERS])
    uncounted = [sale.id for user in users for sale in _uncounted_sales(request, user)]
    deals = [id for user in users for id in user.order_ids]
    for id in to_sync(new_orders + uncounted + deals, "cs_"):
        yield CheckoutSubject(request, id, reads_refunds=True)
    for id in to_sync(uncounted + _unsynced_invoices(request, current[:FEW_CUSTOMERS]), "in_"):
        yield InvoiceSubject(request, id)
    for id in to_sync(deals, "in_"):
        for intent_id in request.stripe.intent_ids_of(id):
            yield InvoiceSubject(request, id, intent_id)
    for id in to_sync(new_customers + current):
        yield CustomerSubject(request, id, coverable=False)


def _uncounted_sales(request: Request, user: UserRow) -> list[SaleRow]:
    """Return the stored sales that new settings may have made lifetime deals."""
    if user.settings == request.policy.access_settings:
        return []
    return list(filter(FormerKeys.of(request).needs_sync, sales_of(request, user)))


def _unsynced_invoices(request: Request, customer_ids: list[str]) -> list[str]:
    """Return the paid invoices with a one-time price, unless stored as paid and with a user."""
    if not request.policy.plans.lifetime_names:
        return []
    paid = (each for id in customer_ids for each in request.stripe.paid_invoices_of(id))
    ids = [each.id for each in paid if any(line.is_one_time for line in each.lines.data)]
    stored = request.store.get_many(InvoiceRow, request.account, ids)
    given = {id for id, each in stored.items() if each.status == "paid" and not each.is_ownerless}
    return [id for id in ids if id not in given]


def _unsynced(
    request: Request, user_ids: list[str], known: set[str], current: list[str]
) -> tuple[list[str], list[str]]:
    """Return the ids of the users' customers and orders among Stripe's newest hundred of each.

    `known` are all the customers that the users' rows name, and `current` are the newest of them.
    """
    stripe, store, policy = request.stripe, request.store, request.policy

    def is_named(holder: object, reference: str | None = None) -> bool:
        return (translate.user_named_by(holder, key=policy.user_id_key) or reference) in user_ids

    page = stripe.newest("session", status="complete")
    sessions: list[Recent | Session] = [*page.data]
    if page.has_more and policy.plans.lifetime_names:
        sessions += (session for id in current for session in stripe.sessions_of(id))
    subscriptions = stripe.newest("subscription").data

    # A session has no news if what it made is already stored with a user.
    made = [*(each.id for each in subscriptions), *(_made_by(each) for each in sessions)]
    rows = store.get_many(SubscriptionRow, request.account, made)
    orders = store.get_many(OrderRow, request.account, (each.id for each in sessions))
    # Any Checkout of theirs, however old, can be the link that gives them what names nobody.
    linked = (e for e in sessions if is_named(e, translate.reference(e)))
    linked_customers = {id for each in linked if (id := translate.id_of(each.customer))}
    since = policy.announce_from.timestamp()
    stored: list[OwnedRow] = [*rows.values(), *orders.values()]
    settled = {each.id for each in stored if each.user_id or each.erased}
    sessions = [
        each
        for each in sessions
        if _made_by(each) not in settled
        and (
            each.subscription
            or each.id in orders
            or (each.mode == "payment" and each.created >= since)
        )
    ]

    # A new purchase can be on an older customer, whose user its row or else Stripe must tell.
    customers = {each.id: is_named(each) for each in stripe.newest("customer").data}
    unstored = (*sessions, *(each for each in subscriptions if each.id not in rows))
    older = [id for e in unstored if (id := translate.id_of(e.customer)) and id not in customers]
    seen = store.get_many(CustomerRow, request.account, older)
    for id in [id for id in dict.fromkeys(older) if id not in seen][:FEW_CUSTOMERS]:
        customers[id] = is_named(stripe.customer(id))
    own_customers = known | {id for id, named in customers.items() if named}
    own_customers |= {each.id for each in seen.values() if each.default_user_id in user_ids}
    may_be_own = own_customers | linked_customers

    sessions = [
        each
        for each in sessions
        if is_named(each, translate.reference(each)) or translate.id_of(each.customer) in may_be_own
    ]
    billed = [e for e in subscriptions if is_named(e) or e.customer in may_be_own]
    customer_ids = (translate.id_of(e.customer) for e in (*billed, *sessions))
    order_ids = [e.id for e in sessions if policy.plans.lifetime_names and not e.subscription]
    return [*filter(None, customer_ids), *sorted(own_customers - known)], order_ids


def _made_by(session: Recent | Session) -> str:
    """Return the id of the subscription or the order that a session made."""
    return translate.id_of(session.subscription) or session.id
