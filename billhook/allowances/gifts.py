"""What a user has without paying for each window: trials, grants, lifetime plans, prices of 0."""

from collections.abc import Iterable, Iterator, Sequence
from math import inf
from typing import Literal, NamedTuple

from billhook.allowances.holdings import Holding
from billhook.allowances.quotas import Level, Quotas, Seats, added, as_level
from billhook.formats.funding import seconds
from billhook.formats.usage import Window
from billhook.models import Purchase, SubscriptionSummary

Kind = Literal["lifetime", "grant", "free", "trial"]


class Gift(NamedTuple):
    kind: Kind
    since: int
    seats: Seats
    holding: Holding | None = None


class Elsewhere(NamedTuple):
    """The use in another window than the present one."""

    window: Window
    used: int
    had_gifts: bool
    """Whether that window is a paid one to which gifts were added, or another that had a trial."""


def gifts_of(
    holdings: Iterable[Holding], purchases: Iterable[Purchase], quotas: Quotas, now: int
) -> list[Gift]:
    """Return the gifts that name the allowance, oldest first."""
    gifts = [
        Gift("lifetime", seconds(e.created_at), quotas.seats([(e.names, e.quantity or 1)]))
        for e in purchases
    ]
    for each in holdings:
        if each.subscription and each.is_active:
            gifts += _gifts_in(each.subscription, each, quotas, now)
    return sorted((each for each in gifts if each.seats), key=lambda each: each.since)


def _gifts_in(
    subscription: SubscriptionSummary, holding: Holding, quotas: Quotas, now: int
) -> Iterator[Gift]:
    items, created_at = subscription.held_items, seconds(subscription.created_at)
    since = max(created_at, holding.funding.free_since)
    if subscription.granted:
        if now < (seconds(subscription.grant_ends_at) or inf):
            seats = subscription.granted_quantity or 1
            yield Gift("grant", created_at, quotas.seats((e.names, seats) for e in items), holding)
        return
    free = [each for each in items if each.unit_amount == 0 and each.quantity]
    yield Gift("free", since, quotas.seats((e.names, e.quantity or 1) for e in free), holding)
    if subscription.status == "trialing":
        tried = quotas.seats((each.names, 1) for each in items if each not in free)
        yield Gift("trial", since, dict.fromkeys(tried, 1), holding)


def worth(
    gifts: Iterable[Gift], paid: Seats, window: Window, others: Sequence[Elsewhere], quotas: Quotas
) -> Level:
    """Return what gifts add to a window, beside the seats that are `paid` for.

    A gift is not given again in a window that opens early.
    """
    total: Level = 0
    seats, trial_amount = paid, quotas.allowance.trial
    for gift in gifts:
        before, seats = quotas.level(seats), added(seats, gift.seats)
        amount = quotas.level(seats) - before if before < inf else 0
        if gift.kind == "trial" and trial_amount is not None:
            amount = as_level(trial_amount)
        total += max(0, amount - sum(each.used for each in others if _had(each, gift, window)))
    return total


def _had(elsewhere: Elsewhere, gift: Gift, present: Window) -> bool:
    """Return whether another window had what a gift gives for the present one's time."""
    other = elsewhere.window
    if other.basis == "trial" and other.start != gift.since:
        return False
    began_after = other.start >= gift.since
    was_open = other.end > gift.since and gift.since < present.start
    if gift.kind == "trial":
        return began_after or was_open or (elsewhere.had_gifts and other.end > gift.since)
    was_added = elsewhere.had_gifts and other.basis == "anchor"
    if was_added and other.start <= present.start == gift.since < other.end:
        return True
    if other.start >= present.start:
        return began_after and other.start < present.end
    return other.end > present.start and was_open and present.basis != "calendar"
