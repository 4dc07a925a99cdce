"""Announcing a grant's end once its user has ceased to pay for the same plan elsewhere.

This only makes the notice prompt. The sweep finds any that a crash, a copy or a new catalog left.
"""

from collections.abc import Iterable, Iterator

from billhook.formats.rows import Commit, SubscriptionRow, UserRow
from billhook.rules.subscriptions import is_spare_grant
from billhook.sync.customer import CustomerSubject
from billhook.sync.request import Request


def with_ending_due(request: Request, commits: Iterable[Commit]) -> Iterator[CustomerSubject]:
    """Yield the customers to sync, because these commits have left a user with only their grant."""
    users = (row for commit in commits for row in commit.rows if isinstance(row, UserRow))
    for user in users:
        for each in user.subscriptions:
            if each.granted and not is_spare_grant(each, user, request.policy.plans):
                row = request.stored(SubscriptionRow, each.id)
                if row and row.story.ending_deferred:
                    yield CustomerSubject(request.without_event(), row.customer_id, coverable=False)
