"""Which user each of a customer's subscriptions belongs to."""

from billhook.formats.rows import CustomerRow, SubscriptionRow
from billhook.models import Subscription
from billhook.rules import owners
from billhook.rules.context import Context
from billhook.rules.fresh_customer import FreshCustomer
from billhook.rules.owners import Bought, Owner


def owners_of(fresh: FreshCustomer, context: Context) -> dict[str, Owner | None]:
    """Return each fetched subscription's owner, or None if the sessions must be read first."""
    bought = (_bought(each, fresh, context) for each in fresh.subscriptions)
    return {each.id: owners.owner(each, fresh.evidence) for each in bought}


def _bought(found: Subscription, fresh: FreshCustomer, context: Context) -> Bought:
    """Return what a subscription and its stored row say about its user."""
    before, evidence = fresh.known.get(found.id), fresh.evidence
    is_young = fresh.can_retry and fresh.span.began_at < found.created_at + owners.COMPLETION
    # One that the link's user already has is not taken away from them to wait.
    has_gone_to_link = before and evidence.link and before.user_id == evidence.link.user_id
    may_wait = (is_young or found.status == "incomplete") and not has_gone_to_link
    bought = Bought(found.id, found.created_at, found.user_id, may_wait=may_wait)
    if before is None:
        return bought
    # An ended subscription's Checkout matters only if it has a user, or would get the link's.
    is_needless = before.erased or not (found.live or before.user_id or evidence.link)
    # A sync that an operator or the sweep asked for searches once more for a missing user.
    is_over = before.search_over and (context.is_from_stripe or evidence.link is not None)
    was_searched = is_needless or is_over
    return bought._replace(checkout_user_id=before.checkout_user_id, was_searched=was_searched)


def trial_awaits_user(fresh: FreshCustomer, context: Context) -> bool:
    """Return whether the notice of a trial's end should wait until its user is known.

    The notice is given only once. For a short trial, Stripe sends it before the Checkout that
    names the user is complete.
    """
    found, now = owners_of(fresh, context), fresh.span.began_at
    return any(
        context.is_about(each.id, "trial_ending")
        and not getattr(found[each.id], "user_id", None)
        and now < each.created_at + owners.COMPLETION
        and not owners.is_search_over(each, fresh.evidence, now)
        for each in fresh.subscriptions
    )


def users_named(stored: CustomerRow, fresh: FreshCustomer, context: Context) -> list[str]:
    """Return every user whom the customer or one of its subscriptions names, or named before."""
    evidence, found = fresh.evidence, filter(None, owners_of(fresh, context).values())
    named = {
        *(each.user_id for each in (*stored.subscriptions, *fresh.known.values())),
        *(id for each in found for id in (each.user_id, each.checkout_user_id)),
        *(stored.unsettled_user_ids or ()),
        *(stored.metadata_user_id, evidence.metadata_user_id),
        evidence.link.user_id if evidence.link else None,
    }
    return sorted(filter(None, named))


def may_yet_be_named(row: SubscriptionRow, fresh: FreshCustomer) -> bool:
    """Return whether announcing a subscription's start should wait for its Checkout's user."""
    if row.user_id or row.search_over or not row.active or row.story.started:
        return False
    age, evidence = fresh.span.began_at - row.created_at, fresh.evidence
    if evidence.candidates(Bought(row.id, row.created_at, None)):
        return fresh.can_retry and age < owners.COMPLETION
    # A session that makes its own customer is not listed under it while it is open.
    return fresh.retries < 2 and abs(age) < owners.USUAL_COMPLETION
