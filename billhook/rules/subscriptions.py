"""One subscription's row: what to store, what it gives its user, and what to announce."""

from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from billhook.changes import CHANGE_TYPES, Change, SubscriptionChange
from billhook.formats import revisions
from billhook.formats.rows import LONG_AGO, CustomerRow, SubscriptionRow, UserRow, recast
from billhook.models import Item, Purchase, Subscription, SubscriptionSummary
from billhook.plans import Plans
from billhook.rules import access, lifecycle
from billhook.rules.context import Context
from billhook.rules.lifecycle import News
from billhook.rules.steps import Write

TRIAL_NOTICE = timedelta(days=3, hours=1)
"""Stripe announces a trial's end three days ahead."""
END_NOTICES = ("subscription.trial_ending", "subscription.ended")
COMPARED_FIELDS = (*SubscriptionSummary.__struct_fields__, "metadata")
NOT_FROM_STRIPE = (
    *("story", "standing_told", "trial_notice_for", "in_arrears_since", "collection_resumed_at"),
    *("withheld", "given_up", "granted", "granted_quantity", "grant_ends_at"),
)


def row_for(found: Subscription, before: SubscriptionRow | None, **fields: Any) -> SubscriptionRow:
    """Return the row for what Stripe says, keeping what only the stored row knows."""
    known = {item.price_id: item for item in before.items} if before else {}
    return recast(
        found,
        SubscriptionRow,
        items=tuple(_keeping_known(item, known.get(item.price_id)) for item in found.items),
        version=before.version if before else 0,
        revision=revisions.REVISION,
        trial_extended=bool(before and (before.trial_extended or _extends_trial(before, found))),
        **{name: getattr(before, name) for name in NOT_FROM_STRIPE if before},
        **fields,
    )


def given_to(
    user: UserRow, customer: CustomerRow, own: list[SubscriptionRow], *, had_customer: bool
) -> UserRow:
    """Return a user's row in which `own` replaces their subscriptions with this customer."""
    elsewhere = [each for each in user.subscriptions if each.customer_id != customer.id]
    live = access.in_order([*elsewhere, *(each.summary() for each in own if each.live)])
    user = replace(user, subscriptions=live)
    has_customer = bool(own) or customer.metadata_user_id == user.id
    if has_customer:
        bought_at = max((each.created_at for each in own), default=LONG_AGO)
        user = access.derived(access.with_customer(user, customer.id, bought_at))
    if customer.deleted or (had_customer and not has_customer):
        # A user must not be sent to the portal of a customer that has become another's.
        others = {id: at for id, at in user.customers.items() if id != customer.id}
        user = replace(user, customers=others)
    return user


def changed_fields(before: SubscriptionRow | None, after: SubscriptionRow) -> tuple[str, ...]:
    """Return the public fields that differ, except those that are newer than the stored row."""
    if before is None:
        return COMPARED_FIELDS
    if before.revision < revisions.REVISION:
        before = _with_keys_of(after, before)
    was, now = (_without_amounts(revisions.as_of(before.revision, e)) for e in (before, after))
    return tuple(name for name in COMPARED_FIELDS if getattr(was, name) != getattr(now, name))


def _with_keys_of(after: SubscriptionRow, before: SubscriptionRow) -> SubscriptionRow:
    """Fill in the lookup keys that an earlier release could not find, since that is no change."""
    keys = {each.price_id: each.lookup_key for each in after.items}
    items = (replace(e, lookup_key=e.lookup_key or keys.get(e.price_id)) for e in before.items)
    return replace(before, items=tuple(items))


def _without_amounts(row: SubscriptionRow) -> SubscriptionRow:
    """Blank the amounts. A price's amount never changes, so a difference is only a correction."""
    return replace(row, items=tuple(replace(e, unit_amount=None, currency=None) for e in row.items))


def is_older(subscription: Subscription, announce_from: datetime) -> bool:
    """Return whether a subscription predates billhook. A test clock's dates do not tell."""
    return subscription.created_at < announce_from and not subscription.test_clock_id


def is_spare_grant(row: SubscriptionSummary, user: UserRow, plans: Plans) -> bool:
    """Return whether the subscription is a grant of plans that its user also pays for."""
    if not row.granted:
        return False
    bought = (item for each in user.subscriptions if not each.granted for item in each.held_items)
    paid: list[Item | Purchase] = [*bought, *user.purchases]
    owned = {plan for each in paid for plan in plans.of(each) or [each.product_id]}
    return all(owned.issuperset(plans.of(e) or [e.product_id]) for e in row.items)


def is_ending_due(row: SubscriptionRow, user: UserRow, plans: Plans) -> bool:
    """Return whether a grant's deferred `ending` is due, as its user has stopped paying."""
    return row.story.ending_deferred and not is_spare_grant(row, user, plans)


def is_due_to_renew(subscription: Subscription, at: datetime) -> bool:
    """Return whether a subscription gives access and has come to the end of a period."""
    ends = (each.current_period_end for each in subscription.items if each.current_period_end)
    return subscription.active and any(end <= at for end in ends)


def written(
    before: SubscriptionRow | None,
    row: SubscriptionRow,
    user: UserRow | None,
    context: Context,
    *,
    awaits_user: bool,
) -> list[Write]:
    """Return the write of a row with its changes, unless the stored row is right.

    `user` holds all of that user's subscriptions as they now are. While a subscription
    `awaits_user`, its start is not announced.
    """
    announce_from, news = context.policy.announce_from, list[News]()
    announced = lifecycle.already_announced(before, row, is_older(row, announce_from))
    is_spare = bool(user and is_spare_grant(row, user, context.policy.plans))
    if announced.started or not (awaits_user and row.live):
        announced, news = lifecycle.news(before, row, announced, context, defers_ending=is_spare)
    row, news = replace(row, story=announced), [] if row.erased else news
    if row.trial_end and _trial_notice_is_due(row, row.trial_end, context):
        news.insert(0, News("subscription.trial_ending", lifecycle.fact_of(row.trial_end)))
        row = replace(row, trial_notice_for=row.trial_end)
    if before and row == replace(before, synced_at=row.synced_at):
        return []
    row, changed = replace(row, version=row.version + 1), changed_fields(before, row)
    if changed and not _is_silent(before, row, changed, user, context):
        row = replace(row, standing_told=True)
        fields = {"before": before and before.summary(), "after": row.summary(), "changed": changed}
        news.insert(0, News("subscription.changed", str(row.version), fields))
    if is_spare:
        news = [each for each in news if each.type not in END_NOTICES]
    return [Write(row, tuple(_change(each, row, context) for each in news))]


def _change(news: News, row: SubscriptionRow, context: Context) -> Change:
    kind = CHANGE_TYPES[news.type]
    summary = {} if kind is SubscriptionChange else {"subscription": row.summary()}
    return context.change(
        kind,
        news.type,
        subject=f"subscription:{row.id}",
        fact=news.fact,
        version=row.version,
        customer_id=row.customer_id,
        user_id=row.user_id,
        **summary,
        **news.fields,
    )


def _keeping_known(item: Item, known: Item | None) -> Item:
    """Keep an item's lookup key, which Stripe takes away when it moves to a newer price.

    Keep whether it is withheld too, and its amount if that could not be read this time.
    """
    item = replace(item, withheld=bool(known and known.withheld))
    if known and item.unit_amount is None and item.currency == known.currency:
        item = replace(item, unit_amount=known.unit_amount)
    if not (known and known.lookup_key) or item.lookup_key == known.lookup_key:
        return item
    new_key = item.lookup_key or known.new_lookup_key
    return replace(item, lookup_key=known.lookup_key, new_lookup_key=new_key)


def _is_silent(
    before: SubscriptionRow | None,
    row: SubscriptionRow,
    changed: tuple[str, ...],
    user: UserRow | None,
    context: Context,
) -> bool:
    """Return whether a difference is stored without a `subscription.changed`."""
    if row.erased or (before and before.presumed and "status" not in changed):
        return True
    if context.is_import and not row.standing_told and set(changed) <= set(NOT_FROM_STRIPE):
        # It has been judged for the first time. Any loss of access has its own change.
        return True
    only_found_its_user = before is not None and not before.user_id and changed == ("user_id",)
    if only_found_its_user and not row.live:
        return True
    is_followed = user is not None and user.announced and row.live
    is_from_before = is_older(row, context.policy.announce_from) and not is_followed
    return is_from_before and (before is None or only_found_its_user)


def _trial_notice_is_due(row: SubscriptionRow, trial_end: datetime, context: Context) -> bool:
    """Return whether the event announces this trial's end, which can be moved or cut short."""
    is_notice = context.is_about(row.id, "trial_ending") and row.status == "trialing"
    if not is_notice or trial_end == row.trial_notice_for:
        return False
    if context.claim and context.claim.trial_end:
        return trial_end.timestamp() <= context.claim.trial_end
    # A thin event does not say which end it means, so it may be from before an extension.
    is_far_off = trial_end > context.now + TRIAL_NOTICE and not row.test_clock_id
    return not (row.trial_extended and is_far_off)


def _extends_trial(before: Subscription, found: Subscription) -> bool:
    return bool(before.trial_end and found.trial_end and found.trial_end > before.trial_end)
