"""A user's access. Customers and sales supply the facts; only `settle` derives and announces."""

from collections.abc import Iterable
from datetime import datetime
from fractions import Fraction
from typing import NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from billhook.changes import AccessChange, Change
from billhook.formats.rows import (
    ROW_KINDS,
    CustomerRow,
    ErasureRow,
    InvoiceRow,
    OrderRow,
    SaleRow,
    UserRow,
    gives_access,
)
from billhook.models import Purchase, SubscriptionSummary
from billhook.plans import Plans
from billhook.rules import erasures
from billhook.rules.context import Context, Policy
from billhook.rules.steps import Write

MAX_ACCESS_BYTES = 200_000
TRUNCATED_LENGTH = 25
"""An access change that would be too large for EventBridge lists only this many of each thing."""
USER_CHANGED = "user.changed"

Holder = TypeVar("Holder", UserRow, CustomerRow)


class User(NamedTuple):
    """A user's row and erasure, from which a decision about their access starts."""

    row: UserRow
    """The stored row, rebuilt if it is out of date. A new user gets an empty row."""
    stored: UserRow | None = None
    erasure: ErasureRow | None = None

    @property
    def erasures(self) -> erasures.Erasures:
        return {self.row.id: self.erasure} if self.erasure else {}

    @property
    def predates_erasure(self) -> bool:
        """Whether the stored row was written without knowing of the user's erasure."""
        stored, erasure = self.stored, self.erasure
        return bool(stored and erasure and stored.erased_at != erasure.erased_at)


def user(id: str, stored: UserRow | None = None, erasure: ErasureRow | None = None) -> User:
    """Return a user. A new row's versions begin above those of an erased user with the same id."""
    floor = erasure.version_floor if erasure else 0
    new = UserRow(
        id=id,
        version=floor,
        first_version=floor + 1,
        active=False,
        subscriptions=(),
        customer_ids=(),
        plans={},
    )
    return User(stored or new, stored, erasure)


def rebuilt(
    user: User, sales: Iterable[SaleRow], customers: Iterable[CustomerRow], policy: Policy
) -> User:
    """Return the user with what all their sales and customers give under the present settings."""
    row, erasure = user.row, user.erasure
    held, dates = {each.order_id for each in row.purchases}, dict(row.customers)
    if user.predates_erasure:
        paying = {each.customer_id for each in row.subscriptions}
        live = {id: each for id, each in row.funding.items() if each.ended_at is None}
        dates = {c: at for c, at in dates.items() if c in paying or at >= erasures.since(erasure)}
        row = replace(row, customer_ids=tuple(dates), order_ids=(), funding=live)
    # `order_ids` stay, since they keep the row alive and later settings find the sales by it.
    row = replace(row, purchases=(), order_customers={}, features_by_customer={})
    # Orders last, since each displaces its own invoice.
    for sale in sorted(sales, key=lambda each: isinstance(each, OrderRow)):
        if sale.user_id == row.id and sale.bought_at >= erasures.since(erasure):
            is_counted = sale.is_counted or sale.id in held
            row = with_sale(row, replace(sale, is_counted=is_counted), policy.plans)
    for customer in customers:
        if customer.deleted:
            dates.pop(customer.id, None)
        row = with_features(row, customer) if policy.entitlements else row
    # An erasure announces no revoke.
    was_active = row.active and (not user.predates_erasure or derived(row).active)
    row = replace(row, customers=dates, active=was_active)
    if user.predates_erasure:
        row = with_plans(replace(row, features=derived(row).features), policy.plans)
    return user._replace(row=row)


def with_customer(row: UserRow, customer_id: str, bought_at: datetime) -> UserRow:
    dates = row.customers
    latest = max(bought_at, dates.get(customer_id, bought_at))
    return replace(row, customers={**dates, customer_id: latest})


def with_features(row: UserRow, customer: CustomerRow) -> UserRow:
    others = {id: keys for id, keys in row.features_by_customer.items() if id != customer.id}
    own = {customer.id: customer.features or ()} if row.id in feature_holders(customer) else {}
    return replace(row, features_by_customer=others | own)


def feature_holders(customer: CustomerRow) -> set[str]:
    """Return who has a customer's features. Stripe does not say which subscription gave one."""
    if not customer.features or customer.is_withheld:
        return set()
    active = [each.user_id for each in customer.subscriptions if each.active]
    return set(filter(None, active or [customer.default_user_id]))


def with_sale(row: UserRow, sale: SaleRow, plans: Plans) -> UserRow:
    """Return the row with the purchases that one of the user's sales gives now."""
    lines = lifetime_lines(sale, plans)
    others = [each for each in row.purchases if each.order_id not in ids_of(sale)]
    purchases = [*others, *(lines if sale.is_counted and is_kept(sale) else ())]
    customer = {sale.id: sale.customer_id} if lines and sale.customer_id else {}
    return replace(
        row,
        purchases=tuple(sorted(purchases, key=lambda each: (each.created_at, each.order_id))),
        order_ids=tuple(sorted({*row.order_ids, *(line.order_id for line in lines)})),
        order_customers=row.order_customers | customer,
    )


def ids_of(sale: SaleRow) -> list[str]:
    """Return a sale's id, and that of an order's invoice, whose place the order takes."""
    return (
        [sale.id, sale.invoice_id] if isinstance(sale, OrderRow) and sale.invoice_id else [sale.id]
    )


def lifetime_lines(sale: SaleRow, plans: Plans) -> tuple[Purchase, ...]:
    """Return the sale's lines that are of a lifetime price, whether or not it is paid."""
    lines = (
        Purchase(
            order_id=sale.id,
            price_id=line.price_id,
            product_id=line.product_id,
            lookup_key=line.lookup_key,
            quantity=line.quantity,
            created_at=sale.created_at,
        )
        for line in sale.line_items
        if line.price_id and line.product_id and line.quantity != 0
    )
    return tuple(filter(plans.is_lifetime_deal, lines))


def is_kept(sale: SaleRow) -> bool:
    """Return whether a sale is paid, and neither given back in full nor lost in a dispute."""
    return sale.status == "paid" and share_returned(sale) < 1 and not is_lost(sale)


def share_returned(sale: SaleRow) -> Fraction:
    """Return how much of a sale went back, by refunds and credit notes together."""
    if isinstance(sale, InvoiceRow):
        total, credited = sale.total, sale.amount_credited or 0
    else:
        total, credited = sale.amount_total, sale.invoice_credited
    # A credit note's own refund is in both what was credited and what was refunded.
    credited = max(credited, sale.credited_apart + sale.amount_refunded)
    refunded = Fraction(sale.amount_refunded, max(sale.amount_received, 1))
    return max(refunded, Fraction(credited, max(total, 1)))


def is_lost(sale: SaleRow) -> bool:
    """Return whether a dispute has taken a sale's payment."""
    # During an appeal the dispute is open again, but the money has not come back.
    return any(e.outcome == "lost" or e.status.startswith("appeal_") for e in sale.disputes)


def in_order(subscriptions: Iterable[SubscriptionSummary]) -> tuple[SubscriptionSummary, ...]:
    return tuple(sorted(subscriptions, key=lambda each: (each.created_at, each.id)))


def derived(row: UserRow) -> UserRow:
    """Return the row with all that follows from its subscriptions, purchases and features."""
    return replace(
        row,
        active=gives_access(row.subscriptions, row.purchases),
        features=tuple(sorted({key for keys in row.features_by_customer.values() for key in keys})),
        customer_id=row.access().customer_id,
        customer_ids=tuple(sorted({*row.customer_ids, *row.customers})),
    )


def with_plans(row: Holder, plans: Plans) -> Holder:
    """Return the row with the plans that its subscriptions, purchases and features give."""
    access = plans.applied_to(row.access())
    return replace(row, plans=access.plans, plan=access.plan)


def settle(
    user: User,
    facts: UserRow,
    context: Context,
    customer_id: str | None,
    *,
    had_access: bool = False,
) -> list[Write]:
    """Return the write, if any, that stores a user's access and announces a flip of it.

    `facts` is the user's row with its new subscriptions and purchases. `had_access` says that a
    purchase from before billhook, now seen for the first time, had already given access. That is
    not announced as a grant, unless other changes about the user have been announced.
    """
    stored, erased_at = user.stored, user.erasure.erased_at if user.erasure else None
    plans, settings = context.policy.plans, context.policy.access_settings
    row = replace(with_plans(derived(facts), plans), erased_at=erased_at, settings=settings)
    is_empty = not (row.customer_ids or row.order_ids)
    never_flipped = not user.row.announced or user.row.only_features_announced
    is_silent = had_access and (not user.row.announced if row.active else never_flipped)
    owes_revoke = is_silent and not row.active
    if (is_empty and not stored) or (row == stored and not owes_revoke):
        return []
    row = replace(row, version=row.version + 1)
    about = {"customer_id": customer_id, "user_id": row.id}
    changes = flip(row, context, was_active=user.row.active or is_silent, **about)
    has_flipped = bool(changes)
    if has_flipped or (not is_silent and _plans_or_features_differ(user.row, row, plans)):
        changes += (_change(USER_CHANGED, row, context, **about),)
    if stored and is_empty and user.erasure:
        # Everything in the row belonged to the erased user, so the row is deleted.
        is_owed = user.row.announced and not user.predates_erasure
        return [Write(stored, changes if is_owed else (), removes=True)]
    if changes:
        only_features = never_flipped and not (has_flipped or row.active)
        row = replace(row, announced=True, only_features_announced=only_features)
    return [Write(row, changes)]


def _plans_or_features_differ(before: UserRow, after: UserRow, plans: Plans) -> bool:
    # Filling in the plans of a row that had none stored is no change.
    before = with_plans(before, plans) if before.plans is None else before
    was, now = ((e.plans, e.plan, e.features or ()) for e in (before, after))
    return was != now


def flip(
    row: UserRow | CustomerRow, context: Context, *, was_active: bool, **about: str | None
) -> tuple[Change, ...]:
    """Return the change that grants or revokes a row's access, if `active` has flipped."""
    if row.active == was_active:
        return ()
    type = f"{ROW_KINDS[row.__class__]}.access.{'granted' if row.active else 'revoked'}"
    return (_change(type, row, context, **about),)


def _change(type: str, row: UserRow | CustomerRow, context: Context, **about: str | None) -> Change:
    access = row.access()
    truncated = len(msgspec.json.encode(access)) > MAX_ACCESS_BYTES
    if truncated:
        lists = ("subscriptions", "purchases", "customer_ids")
        access = replace(access, **{n: getattr(access, n)[:TRUNCATED_LENGTH] for n in lists})
    fact = str(row.version)
    if isinstance(row, UserRow) and row.erased_at:
        # Version 0.2 began an erased id's versions again.
        fact += f" after {row.erased_at.timestamp()}"
    return context.change(
        AccessChange,
        type,
        subject=f"{ROW_KINDS[row.__class__]}:{row.id}",
        fact=fact,
        version=row.version,
        access=access,
        truncated=truncated,
        **about,
    )
