"""Reading what `rules/owners.py` needs to decide which user a purchase belongs to."""

from collections.abc import Iterable
from dataclasses import replace

from billhook.formats.checkouts import Checkout
from billhook.formats.rows import CustomerRow
from billhook.rules import owners
from billhook.rules.owners import Bought, Evidence, Owner
from billhook.stripe import objects, translate
from billhook.sync.request import Request


def find_owner(
    request: Request,
    bought: Bought,
    customer: str | objects.Customer | None,
    checkouts: Iterable[Checkout] = (),
) -> tuple[Owner, Evidence]:
    """Return a sale's owner. Its customer's row and sessions are read only if they are needed."""
    customer_id = translate.id_of(customer)
    named = translate.user_named_by(customer, key=request.policy.user_id_key)
    evidence = Evidence(named, None, tuple(checkouts), searched=not customer_id)
    row = None
    if customer_id and not (named or bought.metadata_user_id or bought.checkout_user_id):
        row = request.stored(CustomerRow, customer_id)
        evidence = replace(evidence, stored_link=row.link if row else None)
    if customer_id and not owners.owner(bought, evidence):
        evidence = search_checkouts(request, customer_id, evidence, {bought.id})
    owner = owners.owner(bought, replace(evidence, may_link=bool(customer_id)))
    assert owner
    # A row leaves out an erased id that the metadata names.
    row_agrees = row and row.link and not (row.metadata_user_id or row.erased)
    if customer_id and owner.is_from_link and not row_agrees:
        named = user_outranking_link(request, customer_id, evidence)
        owner = Owner(named) if named else owner
    return owner, evidence


def user_outranking_link(request: Request, customer_id: str, evidence: Evidence) -> str | None:
    """Return the user that a customer's metadata has come to name since it was read.

    The sessions are read after the metadata. If the customer gained both in between, the link's
    user would get what was never theirs.
    """
    if not (evidence.link and owners.is_recent(evidence.link, request.clock.now())):
        return None
    customer = request.stripe.customer(customer_id)
    return translate.user_named_by(customer, key=request.policy.user_id_key)


def search_checkouts(
    request: Request, customer_id: str, evidence: Evidence, made: set[str]
) -> Evidence:
    """Add a customer's sessions to the evidence, as far back as those that `made` these ids."""
    wanted, found = set(made), {each.id: each for each in evidence.checkouts}
    listed = []
    for session in request.stripe.sessions_of(customer_id):
        checkout = translate.checkout(session, request.policy.user_id_key)
        known = found.pop(checkout.id, checkout)
        # A session never reopens, so of two reads the complete one is the newer.
        listed.append(known if known.status == "complete" else checkout)
        wanted.discard(checkout.subscription_id or "")
        if evidence.stored_link and not wanted:
            break
    return replace(evidence, checkouts=(*found.values(), *listed), searched=True, may_link=True)
