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
from billhook.models import SubscriptionSummary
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
from billhook.rules.fresh_customer import Billed, FreshCustomer, Known
from billhook.rules.owners import Owner
from billhook.rules.steps import Write


def unseen(customer_id: str) -> CustomerRow:
    return CustomerRow(id=customer_id, version=0, active=False, subscriptions=())


def ids_of_bills(known: Known, fresh: FreshCustomer, context: Context) -> set[str]:
    """Return the subscriptions whose bills a decision needs."""
    announce_from = context.policy.announce_from
    unseen = (each for each in fresh.subscriptions if each.id not in known)
    recent = (each for each in unseen if not subscriptions.is_older(each, announce_from))
    live = (each for each in (*fresh.subscriptions, *known.values()) if each.live)
    return {each.id for each in (*live, *recent)}


def unverified(known: Known, billed: Billed, fresh: FreshCustomer, context: Context) -> list[str]:
    """Return the subscriptions that cannot be judged before Stripe has listed their invoices."""
    unlisted = (each for each in fresh.subscriptions if each.live and each.id not in fresh.invoices)
    rows = (subscriptions.row_for(each, known.get(each.id)) for each in unlisted)
    judged = (_judged(each, known, billed, context) for each in rows)
    return [
        each.id
        for each in judged
        if each.withheld or not _is_paid(fresh.latest_invoice_ids.get(each.id), billed[each.id])
        if standing.needs_every_invoice(each, known.get(each.id), context.now)
        or histories.lacks_bills(each, known.get(each.id), billed[each.id], context)
    ]


def _is_paid(invoice_id: str | None, row: BillsRow) -> bool:
    """Return whether the bills show that this invoice has paid for a period."""
    return any(e.id == invoice_id and e.is_for_a_period and e.is_kept for e in row.bills)


def _judged(
    row: SubscriptionRow, known: Known, billed: Billed, context: Context
) -> SubscriptionRow:
    own = billed[row.id].bills if row.id in billed else ()
    return standing.judged(row, known.get(row.id), own, context.now)


def apply(
    stored: CustomerRow,
    known: Known,
    billed: Billed,
    users: Mapping[str, User],
    fresh: FreshCustomer,
    context: Context,
) -> list[Commit]:
    """Return the commits that store what was fetched: one, unless that cannot hold it all."""
    found = subscribers.owners_of(known, fresh, context)
    erased = {id: user.erasure for id, user in users.items() if user.erasure}
    billed = {id: bills.with_invoices(e, fresh.invoices.get(id, ())) for id, e in billed.items()}
    rows = _rows(known, fresh, found)
    rows = [e if e.id in fresh.unread_ids else _judged(e, known, billed, context) for e in rows]
    rows = [erasures.filtered(each, known.get(each.id), erased) for each in rows]
    awaited = [id for id, owner in found.items() if owner and owner.is_awaited]
    awaited += (
        e.id for e in rows if e.id not in awaited and subscribers.may_yet_be_named(e, fresh)
    )
    customer = _without_erased(_customer_row(stored, fresh, rows, awaited), rows, users, fresh)
    customer = access.with_plans(customer, context.policy.plans)

    holders = {id: _holding(user.row, stored, customer, known, rows) for id, user in users.items()}
    writes = [
        _with_bills(write, known, billed, context)
        for row in rows
        for write in subscriptions.written(
            known.get(row.id),
            row,
            holders.get(row.user_id or ""),
            context,
            awaits_user=row.id in awaited,
        )
    ]
    first_seen = FirstSeen.among(stored, known, rows, context)
    customer = replace(customer, silent_lapses=first_seen.silent_lapses)
    settled = [
        write
        for id, user in users.items()
        for write in _settled(user, holders[id], customer.id, rows, writes, first_seen, context)
    ]

    *early, last = steps.commits(stored, customer, [*settled, *writes])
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


class FirstSeen(NamedTuple):
    """What a sync learns of the access that the app gave before billhook came.

    An older subscription that is active when it is first seen with a user is not announced as a
    grant. One that has lost its access before it was ever read is announced as a revoke.
    """

    active: set[str]
    lost: set[str]
    silent_lapses: tuple[str, ...]
    """Stripe does not say when these lapsed, so only an event of their own makes that news."""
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
        announced = {each.id for each in lapsed if lifecycle.announces_lapse(each, context)}
        # These users' access is announced by other means, which a late revoke would only repeat.
        followed = {each.user_id for each in rows if each.active or each.id in announced | lost}
        return cls(
            active=unclaimed & {each.id for each in older},
            lost=lost | announced,
            silent_lapses=tuple(each.id for each in lapsed if each.user_id not in followed),
            has_left=bool(announced or (lost and not stored.synced_at)),
        )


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


def _with_bills(write: Write, known: Known, billed: Billed, context: Context) -> Write:
    """Also write the bills that a subscription was judged by, which fails if they have changed."""
    row = write.row
    if not (isinstance(row, SubscriptionRow) and row.id in billed):
        return write
    own = histories.seen(billed[row.id], known.get(row.id), row, context.policy.announce_from)
    return write._replace(bills=(replace(own, version=own.version + 1),))


def _settled(
    user: User,
    holder: UserRow,
    customer_id: str,
    rows: list[SubscriptionRow],
    writes: list[Write],
    first_seen: FirstSeen,
    context: Context,
) -> list[Write]:
    """Return the write of a user's row that goes with these `writes` of subscriptions."""
    own = {each.id: each for each in rows if each.user_id == holder.id}
    funded: dict[str, Funding | None] = {each.id: None for each in rows if each.id not in own}
    for row in (row for write in writes for row in write.bills if row.id in own):
        funded[row.id] = funding.of(row, own[row.id], context.now)
    holder = funding.given_to(holder, funded, context.now)
    # News of an ended subscription does not tell the app whether the user has access otherwise.
    live = (each for each in writes if isinstance(each.row, SubscriptionRow) and each.row.live)
    if any(change.user_id == holder.id for write in live for change in write.changes):
        holder = replace(holder, announced=True)
    # An older subscription that has stopped meanwhile says nothing about this user's past.
    had_access = any(each.active for id, each in own.items() if id in first_seen.active)
    had_access |= bool(first_seen.lost & own.keys()) and not access.derived(holder).active
    return access.settle(user, holder, context, customer_id, had_access=had_access)


def _rows(
    known: Known, fresh: FreshCustomer, found: Mapping[str, Owner | None]
) -> list[SubscriptionRow]:
    """Return each subscription's row as it should be, still with its stored version."""
    rows = []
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
    """Take out each erased user, unless they have used the customer since."""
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
