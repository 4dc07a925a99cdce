"""Choosing the customer whose portal a user gets."""

from billhook.selling import holdings
from billhook.selling.buyer import Buyer
from billhook.selling.customers import Customers
from billhook.selling.holdings import Holdings
from billhook.selling.payers import Payer


def customer_to_visit(buyer: Buyer, customers: Customers) -> Payer:
    """Return, of those that the user may see, the one with their plan."""
    customers.read(lambda payer: [payer.role])
    visitable = customers.visitable() or [customers.make()]
    if len(visitable) == 1:
        return visitable[0]
    customers.read(holdings.reads_for(buyer))
    held = Holdings(buyer, visitable)

    def rank(payer: Payer) -> tuple[bool, ...]:
        paid = [each for each in held.paying() if held.payer_of(each) is payer]
        has_base = any(buyer.prices.is_base(good) for each in paid for good in held.goods_in(each))
        has_deal = Holdings(buyer, [payer]).has_sold_a_lifetime_deal()
        return has_base, bool(paid), has_deal, bool(payer.live_subscriptions())

    return max(visitable, key=rank)
