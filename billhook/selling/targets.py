"""What a change means: which item it replaces, with what, and when."""

from dataclasses import dataclass
from functools import partial

from billhook.errors import AlreadyOwned, CannotChange
from billhook.selling import previews
from billhook.selling.api import Params, together
from billhook.selling.buyer import Buyer
from billhook.selling.holdings import Holdings
from billhook.selling.objects import PhaseItem, Price, Subscription, SubscriptionItem
from billhook.selling.subscriptions import is_live, line
from billhook.stripe.translate import id_of

DAYS = {"day": 1, "week": 7, "month": 365 / 12, "year": 365}


@dataclass(frozen=True)
class Target:
    """An item, and what it is to become."""

    item: SubscriptionItem
    price: Price
    quantity: int | None

    @property
    def items(self) -> list[Params]:
        """As an update takes it. Without the quantity, Stripe would go back to one seat."""
        return [{"id": self.item.id, **line(self.price, self.quantity)}]

    @property
    def has_other_interval(self) -> bool:
        return self.price.every != self.item.price.every

    def is_met_by(self, item: SubscriptionItem | PhaseItem) -> bool:
        return (id_of(item.price), item.quantity) == (self.price.id, self.quantity)


@dataclass(frozen=True)
class Wish:
    """The arguments of a change. `name` is how the caller named the `price`."""

    buyer: Buyer
    name: str
    price: Price
    quantity: int | None
    now: bool | None

    def subscription_among(self, held: Holdings) -> Subscription:
        """Return the subscription to change."""
        if deal := held.owned_for_life(self.buyer.prices.good(self.price)):
            raise AlreadyOwned(self.buyer.id, self.name, deal.plan)
        items = ((self._item_in(each), each) for each in held.paying())
        ranked = [(self._fit(item, e), e) for item, e in items if item in held.items_of(e)]
        best = max((fit for fit, _ in ranked), default=())
        chosen = [each for fit, each in ranked if fit == best]
        # Nothing but a plan tells which of several items is meant.
        if not any(best) or (len(chosen) > 1 and not best[0]):
            raise self._not_subscribed()
        if own := [each for each in chosen if held.payer_of(each).role() == "own"]:
            return own[0]
        raise CannotChange(
            "The subscription is billed to a customer that is not the user's own, such as one from "
            "a Payment Link. It can be cancelled, but not changed.",
            reason="other_payer",
        )

    def target_in(self, full: Subscription) -> Target:
        if not is_live(full):
            raise self._not_subscribed()
        item = self._item_in(full)
        # Whoever holds an older price of this lookup key stays on it.
        is_held = self.name in self.buyer.prices.good(item.price, full.metadata).names
        price = item.price if is_held else self.price
        return Target(
            item, price, None if price.is_metered else self.quantity or item.quantity or 1
        )

    def is_for_today(self, target: Target, full: Subscription) -> bool:
        held, wanted = target.item, target.price
        if target.is_met_by(held):
            return False
        if self.now is not None:
            return self.now
        if _days(wanted) > _days(held.price):
            return True
        if wanted.id == held.price.id:
            return (target.quantity or 0) > (held.quantity or 0)
        new, old = together(
            partial(self._cost, wanted, target.quantity, full.currency),
            partial(self._cost, held.price, held.quantity, full.currency),
        )
        return bool(new > old)

    def _item_in(self, subscription: Subscription) -> SubscriptionItem:
        """Return the item that the change would replace."""
        return max(subscription.items.data, key=lambda each: self._fit(each, subscription))

    def _fit(self, item: SubscriptionItem, subscription: Subscription) -> tuple[bool, ...]:
        """Rank an item as the one to replace. It cannot be if all are false."""
        prices = self.buyer.prices
        held, wanted = prices.good(item.price, subscription.metadata), prices.good(self.price)
        is_alike = item.price.is_metered == self.price.is_metered
        if not prices.are_rivals(held, wanted):
            return False, is_alike and prices.may_replace(wanted, held)
        is_same = self.name in held.names
        return True, is_same, is_alike, held.product_id == wanted.product_id, item.quantity != 0

    def _cost(self, price: Price, quantity: int | None, currency: str | None) -> int:
        """Return what a period costs at list price. Stripe is asked about tiers and the like."""
        is_plain = price.currency == currency and not price.transform_quantity
        if price.is_metered or (is_plain and price.unit_amount is not None):
            return (price.unit_amount or 0) * (quantity or 0)
        details = {"items": [line(price, quantity)]}
        return previews.invoice(
            self.buyer.api, currency=currency, subscription_details=details
        ).subtotal

    def _not_subscribed(self) -> CannotChange:
        message = f"The user pays for no subscription that {self.name!r} can replace. Use checkout."
        return CannotChange(message, reason="not_subscribed")


def _days(price: Price) -> float:
    return float(DAYS.get(price.every["interval"], 0) * price.every["interval_count"])
