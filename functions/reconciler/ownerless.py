"""Give the sales that were just stored without a user the one that their customer has got since.

A customer's own sync does that too, but it finds them by an index, which can lag.
"""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from billhook.errors import StripeFailure
from billhook.formats.cursors import ListPosition, OwnerlessCursor
from billhook.formats.messages import Message
from billhook.formats.rows import LONG_AGO, CustomerRow, SaleRow
from billhook.functions.reconciler.job import LONGEST_SYNC, Job
from billhook.functions.reconciler.run import Run
from billhook.stripe.api import Scope
from billhook.sync import users


class Ownerless(Job[OwnerlessCursor]):
    cursor_type = OwnerlessCursor
    per_account = False

    def begin(self, scope: Scope, cursor: OwnerlessCursor) -> OwnerlessCursor:
        return cursor if self.run.should_defer() else replace(cursor, unfinished=ListPosition())

    def step(self, scope: Scope, cursor: OwnerlessCursor) -> OwnerlessCursor:
        run, position = self.run, cursor.unfinished
        assert position
        # A row is dated by the start of its fetch.
        since = (cursor.checked_until or LONG_AGO) - LONGEST_SYNC
        page = run.store.ownerless.page(since, after=position.after)
        by_account = defaultdict(list)
        for account, sale in page.sales:
            by_account[account].append(sale)
        for account, sales in by_account.items():
            if own_scope := run.scope_of(account):
                run.queue_repairs(own_scope, assign_users(run, account, sales))
        if page.next_position:
            return replace(cursor, unfinished=ListPosition(after=page.next_position))
        return replace(cursor, unfinished=None, checked_until=cursor.started_at)


def assign_users(run: Run, account: str | None, sales: Iterable[SaleRow]) -> list[Message]:
    """Give sales without a user their customer's. Return the syncs that must come first."""
    ownerless = [each for each in sales if each.is_ownerless]
    customer_ids = filter(None, (each.customer_id for each in ownerless))
    customers = run.store.get_many(CustomerRow, account, customer_ids)
    to_sync = set()
    for sale in ownerless:
        customer = customers.get(sale.customer_id or "")
        if customer and (customer.user_ids or customer.erased):
            try:
                users.follow_sale(run.request(run.scope_of(account) or Scope(account)), sale)
            except StripeFailure:
                # The customer's rows may name a former user, or the sale's refunds are unread.
                to_sync.add(customer.id)
    return [Message.review(account, "customer", id, run.clock.now()) for id in sorted(to_sync)]
