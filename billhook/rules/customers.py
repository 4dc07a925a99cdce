"""A customer with all its subscriptions, and what they give their users."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from msgspec.structs import replace

from billhook.formats.bills import BillsRow
from billhook.formats.claims import LAPSED_STATUSES
from billhook.formats.funding import Funding
from billhook.formats.rows import (
    LONG_AGO,
    Commit,
    CustomerRow,
    SubscriptionRow,
    UserRow,
    gives_access,
)
from billhook.formats.schema import short_digest
from billhook.models import Subscription, SubscriptionSummary
from billhook.rules import (
    access,
    bills,
    erasures,
    funding,
    histories,
    lifecycle,
    owners,
    standing,
    steps,
    subscribers,
    subscriptions,
)
from billhook.rules.access import User
from billhook.rules.context import Context
from billhook.rules.fresh_customer import FreshCustomer, Known
from billhook.rules.owners import Owner
from billhook.rules.steps import Write


def unseen(customer_id: str) -> CustomerRow:
    """Return the row that stands for a customer who is not stored yet."""
    return CustomerRow(id=customer_id, version=0, active=False, subscriptions=())


def apply(
    stored: CustomerRow, fresh: FreshCustomer, users: Mapping[str, User], context: Context
) -> list[Commit]:
    """Return the commits that store a fetched customer: one, unless that cannot hold it all."""
    found = subscribers.owners_of(fresh, context)
    erased = {id: user.erasure for id, user in users.items() if user.erasure}
    rows = _subscription_rows(fresh, found)
    rows = [each if each.id in fresh.unread_ids else _judged(each, fresh, context) for each in rows]
    rows = [erasures.filtered(each, fresh.known.get(each.id), erased) for each in rows]
    awaited = [id for id, owner in found.items() if owner and owner.is_awaited]
    awaited += (
        e.id for e in rows if e.id not in awaited and subscribers.may_yet_be_named(e, fresh)
    )
    first_seen = FirstSeen.among(stored, fresh.known, rows, context)
    customer = _without_erased(_customer_row(stored, fresh, rows, awaited), rows, users, fresh)
    never_active = _was_never_active(stored) and not (customer.active or first_seen.has_left)
    customer = replace(customer, silent_lapses=first_seen.silent_lapses, never_active=never_active)
    customer = access.with_plans(customer, context.policy.plans)

    holders = {id: _holding(e.row, stored, customer, fresh.known, rows) for id, e in users.items()}
    writes = [
        _with_bills(write, fresh, context)
        for row in rows
        for write in subscriptions.written(
            fresh.known.get(row.id),
            row,
            holders.get(row.user_id or ""),
            context,
            awaits_user=row.id in awaited,
        )
    ]
    user_writes = []
    for id, user in users.items():
        holder = _after_writes(holders[id], rows, writes, context)
        had_access = first_seen.gave_access_to(holder, rows)
        user_writes += access.settle(user, holder, context, customer.id, had_access=had_access)

    *early, last = steps.commits(stored, customer, [*user_writes, *writes])
    assert isinstance(last.subject, CustomerRow)
    payers = {each.user_id for each in customer.subscriptions or stored.subscriptions or rows}
    has_left = first_seen.has_left and not customer.active
    flip = access.flip(
        last.subject,
        context,
        was_active=stored.active or bool(first_seen.active) or has_left,
        customer_id=customer.id,
        user_id=payers.pop() if len(payers) == 1 else None,
    )
    return [*early, last._replace(changes=(*last.changes, *flip))]


def ids_of_bills(fresh: FreshCustomer, context: Context) -> list[str]:
    """Return the subscriptions whose bills a decision needs."""
    unseen = (each for each in fresh.subscriptions if each.id not in fresh.known)
    recent = (e for e in unseen if not subscriptions.is_older(e, context.policy.announce_from))
    live = (each for each in (*fresh.subscriptions, *fresh.known.values()) if each.live)
    return sorted({each.id for each in (*live, *recent)})


def unverified(fresh: FreshCustomer, context: Context) -> list[str]:
    """Return the subscriptions that cannot be judged before Stripe has listed their invoices."""

    def needs_invoices(found: Subscription) -> bool:
        before, billed = fresh.known.get(found.id), fresh.bills[found.id]
        row = _judged(subscriptions.row_for(found, before), fresh, context)
        paid_ids = {each.id for each in billed.bills if each.is_for_a_period and each.is_kept}
        if not row.withheld and fresh.latest_invoice_ids.get(row.id) in paid_ids:
            return False
        lacks_bills = histories.lacks_bills(row, before, billed, context)
        return lacks_bills or standing.needs_every_invoice(row, before, context.now)

    unlisted = (each for each in fresh.subscriptions if each.live and each.id not in fresh.invoices)
    return [each.id for each in unlisted if needs_invoices(each)]


def _bills_of(id: str, fresh: FreshCustomer) -> BillsRow:
    """Return a subscription's stored bills, with the invoices that Stripe has just listed."""
    return bills.with_invoices(fresh.bills.get(id, BillsRow(id=id)), fresh.invoices.get(id, ()))


def _judged(row: SubscriptionRow, fresh: FreshCustomer, context: Context) -> SubscriptionRow:
    return standing.judged(
        row, fresh.known.get(row.id), _bills_of(row.id, fresh).bills, context.now
    )


class FirstSeen(NamedTuple):
    """What a sync learns of the access that the app gave before billhook came.

    An older subscription that is active when it is first seen with a user is not announced as a
    grant. One that has lost its access before it was ever read is announced as a revoke.
    """

    active: set[str]
    lost: set[str]
    silent_lapses: tuple[str, ...]
    """Stripe does not say when these lapsed, so only their own event or end makes that news."""
    has_left: bool
    """The customer too has lost access that its row never showed."""

    @classmethod
    def among(
        cls, stored: CustomerRow, known: Known, rows: list[SubscriptionRow], context: Context
    ) -> Self:
        older = [e for e in rows if subscriptions.is_older(e, context.policy.announce_from)]
        seen: list[SubscriptionSummary] = list(stored.subscriptions if stored.synced_at else older)
        unclaimed = {e.id for e in seen if e.active and not (stored.synced_at and e.user_id)}
        unseen = (each for each in older if each.id not in known and not each.erased)
        lost = {e.id for e in unseen if e.withheld or lifecycle.has_just_ended(None, e, context)}
        lapsed = [e for e in older if e.id in stored.silent_lapses and not e.active]
        lapsed += (e for e in older if e.status in LAPSED_STATUSES and not stored.synced_at)
        announced = {e.id for e in lapsed if not e.live or lifecycle.announces_lapse(e, context)}
        # These users' access is announced by other means, which a late revoke would only repeat.
        followed = {each.user_id for each in rows if each.active or each.id in announced | lost}
        return cls(
            active=unclaimed & {each.id for each in older},
            lost=lost | announced,
            silent_lapses=tuple(each.id for each in lapsed if each.user_id not in followed),
            has_left=bool(announced or lost) and _was_never_active(stored),
        )

    def gave_access_to(self, user: UserRow, rows: list[SubscriptionRow]) -> bool:
        """Return whether the app gave this user access before billhook came."""
        own = [each for each in rows if each.user_id == user.id]
        has_lost = any(each.id in self.lost for each in own) and not access.derived(user).active
        # A subscription that stopped before it became this user's says nothing about their past.
        return has_lost or any(each.active and each.id in self.active for each in own)


def _was_never_active(stored: CustomerRow) -> bool:
    return stored.never_active or not stored.synced_at


def _holding(
    user: UserRow,
    stored: CustomerRow,
    customer: CustomerRow,
    known: Known,
    rows: list[SubscriptionRow],
) -> UserRow:
    """Return a user's row with the subscriptions and features that the customer now gives them."""
    own = [each for each in rows if each.user_id == user.id]
    earlier = {id for id, each in known.items() if each.user_id == user.id}
    had_customer = bool(earlier) or stored.metadata_user_id == user.id
    user = subscriptions.given_to(user, customer, own, had_customer=had_customer)
    user = access.with_features(user, customer)
    if not own and any(each.erased and each.id in earlier for each in rows):
        user = replace(user, customer_ids=tuple({*user.customer_ids} - {customer.id}))
    return user


def _with_bills(write: Write, fresh: FreshCustomer, context: Context) -> Write:
    """Add the bills that a subscription was judged by, so that the commit fails if they change."""
    row, announce_from = write.row, context.policy.announce_from
    if not (isinstance(row, SubscriptionRow) and row.id in fresh.bills):
        return write
    own = histories.seen(_bills_of(row.id, fresh), fresh.known.get(row.id), row, announce_from)
    return write._replace(bills=(replace(own, version=own.version + 1),))


def _after_writes(
    user: UserRow, rows: list[SubscriptionRow], writes: list[Write], context: Context
) -> UserRow:
    """Return a user's row with the funding and the announcements of these subscriptions' writes."""
    own = {each.id: each for each in rows if each.user_id == user.id}
    funded: dict[str, Funding | None] = {each.id: None for each in rows if each.id not in own}
    for row in (row for write in writes for row in write.bills if row.id in own):
        funded[row.id] = funding.of(row, own[row.id], context.now)
    # News of a subscription without access does not tell the app whether the user has it otherwise.
    active = (each for each in writes if isinstance(each.row, SubscriptionRow) and each.row.active)
    if any(change.user_id == user.id for write in active for change in write.changes):
        user = replace(user, announced=True)
    return funding.given_to(user, funded, context.now)


def _subscription_rows(
    fresh: FreshCustomer, found: Mapping[str, Owner | None]
) -> list[SubscriptionRow]:
    """Return each subscription's row as it should be, still with its stored version."""
    rows, known = [], fresh.known
    for each in fresh.subscriptions:
        before, owner = known.get(each.id), found[each.id]
        # The sessions have been searched, so every subscription has an answer.
        assert owner
        is_over = bool(before and before.search_over)
        if not (each.user_id or fresh.evidence.metadata_user_id or owner.is_awaited):
            is_over |= owners.is_search_over(each, fresh.evidence, fresh.span.began_at)
        row = subscriptions.row_for(each, before, user_id=owner.user_id, search_over=is_over)
        rows.append(replace(row, checkout_user_id=owner.checkout_user_id))
    ended_at = max((each.ends_at for each in rows if each.ends_at), default=None)
    presumed = (known[id] for id in fresh.deleted_ids if id in known)
    return [
        *rows,
        *(known[id] for id in fresh.unread_ids if id in known),
        *(replace(each, status="canceled", ends_at=ended_at, presumed=True) for each in presumed),
    ]


def _customer_row(
    stored: CustomerRow, fresh: FreshCustomer, rows: list[SubscriptionRow], awaited: list[str]
) -> CustomerRow:
    live = access.in_order(each.summary() for each in rows if each.live)
    active = {each.id for each in live if each.active}
    complete = (each for each in fresh.evidence.checkouts if each.status == "complete")
    signups = tuple(short_digest(each.id) for each in complete if each.subscription_id in active)
    return CustomerRow(
        id=stored.id,
        version=stored.version,
        active=gives_access(live),
        subscriptions=live,
        features=fresh.features,
        customer_id=None if fresh.deleted else stored.id,
        synced_at=fresh.span.began_at,
        fetch_ended_at=fresh.span.ended_at,
        live_only=fresh.live_only,
        unread_ids=(*fresh.unread_ids, *awaited),
        metadata_user_id=fresh.evidence.metadata_user_id,
        metadata_checksum=fresh.metadata_checksum,
        deleted=fresh.deleted,
        link=fresh.evidence.link,
        signups=signups[:5] if fresh.evidence.may_link and signups else stored.signups,
        erased=stored.erased or any(each.erased for each in rows),
    )


def _without_erased(
    row: CustomerRow, rows: list[SubscriptionRow], users: Mapping[str, User], fresh: FreshCustomer
) -> CustomerRow:
    """Remove each erased user from the row, unless they have used the customer since."""
    link, paying = row.link, {each.user_id for each in rows}
    for id, user in users.items():
        used_at = max(
            fresh.created_at,
            user.row.customers.get(row.id, LONG_AGO),
            link.created_at if link and link.user_id == id else LONG_AGO,
        )
        if id not in paying and used_at < erasures.since(user.erasure):
            row = row.without_user(id)
    return row
