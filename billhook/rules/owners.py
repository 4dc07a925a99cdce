"""Which user a subscription, order or invoice belongs to.

The first of these to name a user decides: its own metadata, its customer's metadata, its own
Checkout, and the customer's link, which is the user of the customer's first Checkout.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from billhook.formats.checkouts import Checkout
from billhook.formats.rows import Link
from billhook.models import Subscription

SESSION_LIFETIME = timedelta(hours=24)
"""Stripe lets a Checkout session stay open for no longer."""
COMPLETION = timedelta(minutes=10)
"""A session that is still open this long after a subscription was paid for did not make it."""
USUAL_COMPLETION = timedelta(seconds=15)


class Bought(NamedTuple):
    """What a subscription or a sale says about its user, and what its row remembers."""

    id: str
    """The id by which its Checkout names it."""
    created_at: datetime
    metadata_user_id: str | None
    checkout_user_id: str | None = None
    was_searched: bool = False
    """An earlier search of the sessions found all that there is."""
    may_wait: bool = False
    """It may still turn out to come from a Checkout that Stripe shows as open."""


class Owner(NamedTuple):
    user_id: str | None
    checkout_user_id: str | None = None
    is_awaited: bool = False
    """The user is unknown until an open Checkout ends, which may name another than the link."""
    is_from_link: bool = False


@dataclass(frozen=True)
class Evidence:
    """What is known of a customer's users."""

    metadata_user_id: str | None
    stored_link: Link | None
    checkouts: tuple[Checkout, ...] = ()
    searched: bool = False
    """The customer's sessions were searched, so a Checkout that is not listed does not exist."""
    may_link: bool = True
    """False if `checkouts` are only some of the sessions, so that none may become the link."""

    @property
    def link(self) -> Link | None:
        """The customer's link. A stored one stays, since any buyer can name a user at Checkout."""
        if self.stored_link or not self.may_link:
            return self.stored_link
        # Stripe lists newest first, which also breaks a tie within one second.
        named = (c for c in reversed(self.checkouts) if c.user_id and c.status == "complete")
        first = min(named, key=lambda each: each.created_at, default=None)
        return first.link() if first else None

    def checkout_of(self, id: str) -> Checkout | None:
        return next(
            (c for c in self.checkouts if id in (c.id, c.subscription_id, c.invoice_id)), None
        )

    def candidates(self, bought: Bought) -> set[str]:
        """Return the users of the open sessions that may have made this subscription.

        Stripe makes a subscription a moment before its session shows it.
        """
        return {
            each.user_id
            for each in (() if self.checkout_of(bought.id) else self.checkouts)
            if (each.mode, each.status, each.subscription_id) == ("subscription", "open", None)
            and each.user_id
            and each.created_at <= bought.created_at
        }


def owner(bought: Bought, evidence: Evidence) -> Owner | None:
    """Return a purchase's owner, or None if the customer's sessions must be read first."""
    if named := bought.metadata_user_id or evidence.metadata_user_id:
        return Owner(named, bought.checkout_user_id)
    own, link = evidence.checkout_of(bought.id), evidence.link
    if named := bought.checkout_user_id or (own.user_id if own else None):
        return Owner(named, named)
    if not (evidence.searched or bought.was_searched or (own and evidence.stored_link)):
        return None
    if link and bought.may_wait and evidence.candidates(bought) - {link.user_id}:
        return Owner(None, is_awaited=True)
    return Owner(link.user_id, is_from_link=True) if link else Owner(None)


def is_recent(link: Link, now: datetime) -> bool:
    """Return whether a link's Checkout may have been completed during the present sync."""
    return now < link.created_at + SESSION_LIFETIME + COMPLETION


def is_search_over(found: Subscription, evidence: Evidence, now: datetime) -> bool:
    """Return whether a subscription's own Checkout was found, or can no longer turn up."""
    own = evidence.checkout_of(found.id)
    # A session that makes its own customer is not listed under it while it is open.
    none_can_come = evidence.link and not any(each.status == "open" for each in evidence.checkouts)
    is_final = evidence.searched and (none_can_come or sessions_have_closed(found, now))
    return bool(is_final or (own and own.status == "complete"))


def sessions_have_closed(subscription: Subscription, now: datetime) -> bool:
    """Return whether a Checkout that made the subscription can no longer be open."""
    return now > subscription.created_at + SESSION_LIFETIME
