"""Cancelling subscriptions, and taking that back."""

from functools import partial

from billhook.errors import AlreadyOwned, CannotChange
from billhook.selling import holdings
from billhook.selling.buyer import Buyer
from billhook.selling.customers import Customers
from billhook.selling.editor import Editor, scheduled
from billhook.selling.holdings import Holdings
from billhook.selling.models import PlanChange
from billhook.selling.objects import Subscription, SubscriptionItem
from billhook.selling.subscriptions import end_now, is_ending, is_live, period_end

WITHOUT_A_PERIOD = ("incomplete", "paused", "unpaid")
"""A subscription with one of these statuses has no paid time left to wait for."""


class Endings:
    """One call of `Seller.cancel` or `Seller.resume`, for one plan or else for all."""

    def __init__(self, buyer: Buyer, customers: Customers, plan: str | None) -> None:
        if not (plan is None or (isinstance(plan, str) and plan.strip())):
            raise ValueError(f"plan must be the name of a plan or of a price, not {plan!r}.")
        self._buyer = buyer
        self._prices = buyer.prices
        self._customers = customers
        self._plan = plan and plan.strip()
        customers.read(holdings.reads_for(buyer), buyer.prices.keyed)
        self._held = Holdings(buyer, customers.payers)
        self._done = PlanChange(state="done", at=buyer.now)

    def cancel(self, *, now: bool) -> PlanChange:
        found = [each for each in self._held.subscriptions if self._items_in(each)]
        # An add-on that was dropped has left no trace.
        if not (found or self._plan in self._prices.plans.add_ons):
            raise self._not_subscribed()
        editors = [Editor(self._buyer, each.id) for each in found if is_live(each)]
        results = [each.run(partial(self._cancel_step, each, now=now)) for each in editors]
        waiting = (each for each in results if each.state == "scheduled")
        return max(waiting, key=lambda each: each.at or self._buyer.now, default=self._done)

    def resume(self) -> PlanChange:
        held = self._held
        found = [each for each in held.paying() if self._items_in(each)]
        if not found:
            raise self._not_subscribed()
        theirs = [each for each in found if held.payer_of(each) in self._customers.visitable()]
        if not theirs:
            message = "The subscription is billed to somebody else, who alone can renew it."
            raise CannotChange(message, reason="other_payer")
        for good in (good for each in theirs if is_ending(each) for good in held.goods_in(each)):
            if deal := held.owned_for_life(good):
                raise AlreadyOwned(self._buyer.id, good.price_id, deal.plan)
        for editor in (Editor(self._buyer, each.id) for each in theirs):
            editor.run(partial(self._resume_step, editor))
        return self._done

    def _cancel_step(self, editor: Editor, *, now: bool) -> PlanChange | None:
        full = editor.full
        if not (is_live(full) and self._items_in(full)):
            return self._done
        if editor.drop_pending_update():
            return None
        if add_ons := self._add_ons_in(full):
            return self._drop(editor, add_ons, now=now)
        if now or full.status in WITHOUT_A_PERIOD:
            # Use and changes that are not billed yet would otherwise be free.
            end_now(self._buyer.api, full.id, invoice_now=full.status != "incomplete")
            return self._done
        if is_ending(full):
            return scheduled(full.cancel_at or period_end(full))
        if full.schedule:
            editor.release()
        else:
            editor.set(cancel_at_period_end=True)
        return None

    def _drop(
        self, editor: Editor, items: list[SubscriptionItem], *, now: bool
    ) -> PlanChange | None:
        """Take an add-on off a subscription that goes on."""
        swaps = [editor.swap(each, None, None) for each in items]
        if now:
            if not any(map(editor.clear_way, swaps)):
                dropped = [{"id": each.id, "deleted": True} for each in items]
                editor.update(items=dropped, proration_behavior="none")
            return None
        left = [each for each in swaps if not each.is_planned()]
        if is_ending(editor.full) or not left:
            return scheduled(swaps[0].at)
        editor.plan(left[0])
        return None

    def _resume_step(self, editor: Editor) -> PlanChange | None:
        if not is_live(editor.full):
            raise self._not_subscribed()
        if editor.take_back_end():
            return None
        for item in self._items_in(editor.full):
            is_dropped = editor.swap(item, None, None).is_planned()
            if is_dropped and editor.clear_way(editor.swap(item, item.price, item.quantity)):
                return None
        return self._done

    def _items_in(self, subscription: Subscription) -> list[SubscriptionItem]:
        """Return the items that the call is about."""
        goods = (
            (e, self._prices.good(e.price, subscription.metadata)) for e in subscription.items.data
        )
        return [
            item
            for item, good in goods
            if self._plan is None or self._plan in (*good.names, *self._prices.plans.of(good))
        ]

    def _add_ons_in(self, full: Subscription) -> list[SubscriptionItem]:
        """Return those items, if the subscription can go on without them."""
        items = self._items_in(full)
        has_base = any(
            self._prices.is_base(self._prices.good(e.price, full.metadata)) for e in items
        )
        return [] if has_base or len(items) == len(full.items.data) else items

    def _not_subscribed(self) -> CannotChange:
        which = f" to {self._plan!r}" if self._plan else ""
        return CannotChange(f"The user has no subscription{which}.", reason="not_subscribed")
