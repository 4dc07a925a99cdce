"""Which user each of a customer's subscriptions belongs to."""

from billhook.formats.rows import (
    CustomerRow,
    SubscriptionRow,
)
from billhook.models import Subscription
from billhook.rules import (
    owners,
)
from billhook.rules.context import Context
from billhook.rules.fresh_customer import FreshCustomer, Known
from billhook.rules.owners import Bought, Owner


def owners_of(known: Known, fresh: FreshCustomer, context: Context) -> dict[str, Owner | None]:
    """Return each fetched subscription's owner, or None if the sessions must be read first."""
    return {
        each.id: owners.owner(_bought(each, known.get(each.id), fresh, context), fresh.evidence)
        for each in fresh.subscriptions
    }


def _bought(
    found: Subscription, before: SubscriptionRow | None, fresh: FreshCustomer, context: Context
) -> Bought:
    evidence = fresh.evidence
    is_young = fresh.can_retry and fresh.span.began_at < found.created_at + owners.COMPLETION
    may_wait = (is_young or found.status == "incomplete") and not (before and before.user_id)
    bought = Bought(found.id, found.created_at, found.user_id, may_wait=may_wait)
    if before is None:
        return bought
    # An ended subscription's Checkout matters only if it has a user, or would get the link's.
    is_needless = before.erased or not (found.live or before.user_id or evidence.link)
    # Work that a person or the sweep asked for looks once more for a missing user.
    is_over = before.search_over and (context.is_from_stripe or evidence.link is not None)
    was_searched = is_needless or is_over
    return bought._replace(checkout_user_id=before.checkout_user_id, was_searched=was_searched)


def trial_awaits_user(known: Known, fresh: FreshCustomer, context: Context) -> bool:
    """Return whether a trial's notice, which comes only once, would lack a user who may turn up.

    Stripe announces the end of a short trial as it begins, before its Checkout is complete.
    """
    found, now = owners_of(known, fresh, context), fresh.span.began_at
    return any(
        context.is_about(each.id, "trial_ending")
        and not getattr(found[each.id], "user_id", None)
        and now < each.created_at + owners.COMPLETION
        and not owners.is_search_over(each, fresh.evidence, now)
        for each in fresh.subscriptions
    )


def users_named(
    stored: CustomerRow, known: Known, fresh: FreshCustomer, context: Context
) -> list[str]:
    """Return every user who has or had something of the customer's."""
    evidence, found = fresh.evidence, filter(None, owners_of(known, fresh, context).values())
    named = {
        *(each.user_id for each in (*stored.subscriptions, *known.values())),
        *(id for each in found for id in (each.user_id, each.checkout_user_id)),
        *(stored.unsettled_user_ids or ()),
        *(stored.metadata_user_id, evidence.metadata_user_id),
        evidence.link.user_id if evidence.link else None,
    }
    return sorted(filter(None, named))


def may_yet_be_named(row: SubscriptionRow, fresh: FreshCustomer) -> bool:
    """Return whether a subscription's start, announced only once, should wait for its Checkout."""
    if row.user_id or row.search_over or not row.active or row.story.started:
        return False
    age, evidence = fresh.span.began_at - row.created_at, fresh.evidence
    if evidence.candidates(Bought(row.id, row.created_at, None)):
        return fresh.can_retry and age < owners.COMPLETION
    # A session that makes its own customer is not listed under it while it is open.
    return fresh.retries < 2 and abs(age) < owners.USUAL_COMPLETION
