"""The lifetime access that an order or an invoice gives its user."""

from billhook.changes import Change
from billhook.formats.rows import Commit, InvoiceRow, OrderRow, SaleRow
from billhook.plans import Plans
from billhook.rules import access, steps
from billhook.rules.access import User
from billhook.rules.context import Context


def is_uncounted(sale: SaleRow, plans: Plans) -> bool:
    """Return whether a sale may give a deal or pack, and its keys or refunds are still unread."""
    lacks_keys = isinstance(sale, InvoiceRow) and bool(sale.line_items) and not sale.has_keys
    gives = any(map(plans.gives_something, sale.line_items))
    return (plans.counts_sales and lacks_keys) or (gives and not sale.is_counted)


def commit(
    stored: SaleRow | None,
    row: SaleRow,
    changes: tuple[Change, ...],
    user: User | None,
    context: Context,
) -> Commit:
    """Return the commit of a sale and its changes, with what it gives its `user`."""
    if user is None:
        return Commit(row, changes=changes)
    # An erased user's sale has lost its user id by now, and gives nothing.
    plans = context.policy.plans if row.user_id == user.row.id else Plans()
    facts = access.with_sale(user.row, row, plans)
    # A customer that was taken from the user comes back only with a new sale.
    is_listed = stored and stored.user_id and row.customer_id in facts.customer_ids
    names_customer = isinstance(row, OrderRow) or row.id in facts.order_ids
    if row.user_id and row.customer_id and names_customer and not is_listed:
        facts = access.with_customer(facts, row.customer_id, row.bought_at)
    is_first_sight = not (stored and stored.is_counted and stored.user_id)
    is_news = any(each.type.endswith(".paid") for each in changes)
    is_older = row.created_at < context.policy.announce_from and not is_news
    gives = any(each.order_id == row.id for each in facts.purchases)
    had_access = gives and is_older and is_first_sight
    writes = access.settle(user, facts, context, row.customer_id, had_access=had_access)
    return steps.commit(row, writes, changes)
