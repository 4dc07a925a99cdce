"""Bringing one subscription to a wanted state, one write at a time.

Each write is decided from a fresh read alone. So a call that is repeated, or cut off and made
again, does only what is left to do, and calls that race take turns.
"""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from billhook.errors import Contention
from billhook.selling import schedules
from billhook.selling.api import Method, read, sdk
from billhook.selling.buyer import Buyer
from billhook.selling.models import PlanChange
from billhook.selling.objects import Price, Subscription, SubscriptionItem
from billhook.selling.schedules import Swap
from billhook.selling.subscriptions import in_full, is_ending, open_invoice, renewing
from billhook.selling.turns import Overtaken, Turns
from billhook.stripe.translate import id_of

MAX_WRITES = 20


class Editor:
    def __init__(self, buyer: Buyer, subscription_id: str) -> None:
        self._api = buyer.api
        self._prices = buyer.prices
        self._turns = Turns(buyer.api)
        self.full = in_full(buyer.api, subscription_id)
        """The subscription as it was last read."""

    def run(self, step: Callable[[], PlanChange | None]) -> PlanChange:
        """Repeat a step, which makes one write or gives the result, until it gives the result."""
        tries = 0
        while tries < MAX_WRITES:
            seen, refusal = self.full, None
            try:
                if result := step():
                    return result
            except Overtaken:
                tries -= 1
            except sdk().InvalidRequestError as error:
                refusal = error
            tries += 1
            self.full = in_full(self._api, seen.id)
            # The portal or Stripe itself may have changed it in between.
            if refusal and _state(self.full) == _state(seen):
                raise refusal
        raise Contention("Other requests keep changing the subscription. Try again.")

    def update(self, **params: Any) -> Subscription:
        """Change the subscription's items today, and return it with its latest invoice."""
        update = self._api.v1.subscriptions.update
        answer = self._write(update, self.full.id, **params, expand=["latest_invoice"])
        return read(answer, Subscription)

    def set(self, **params: Any) -> None:
        """Set something that bills nothing, and that any number of calls may set."""
        self._api.send(self._api.v1.subscriptions.update, self.full.id, params=params)

    def swap(self, item: SubscriptionItem, price: Price | None, quantity: int | None) -> Swap:
        """Describe what is to follow an item."""
        prices, metadata = self._prices, self.full.metadata
        held = prices.good(item.price, metadata)

        def is_successor(planned: Price) -> bool:
            good = prices.good(planned, metadata)
            return prices.are_rivals(good, held) or prices.may_replace(good, held)

        return Swap(self.full, item, is_successor, price, quantity)

    def plan(self, swap: Swap) -> None:
        """Make the next write that schedules a swap."""
        service = self._api.v1.subscription_schedules
        if schedule_id := id_of(self.full.schedule):
            self._write(service.update, schedule_id, **swap.request())
        else:
            self._write(service.create, from_subscription=self.full.id)

    def release(self) -> None:
        """Detach the schedule. The subscription stays as it is, and so does its end."""
        release = self._api.v1.subscription_schedules.release
        self._write(release, id_of(self.full.schedule) or "", preserve_cancel_date=True)

    def clear_way(self, swap: Swap) -> bool:
        """Make the next write, if one is needed, so that no schedule undoes a swap made today."""
        if self.full.schedule and swap.leaves_nothing_planned():
            self.release()
        elif self.full.schedule and not swap.is_planned():
            self.plan(swap)
        else:
            return False
        return True

    def drop_pending_update(self) -> bool:
        """Void the invoice of an earlier change that was not paid, if there is one."""
        invoice = open_invoice(self.full) if self.full.pending_update else None
        if invoice:
            self._write(self._api.v1.invoices.void_invoice, invoice.id)
        return invoice is not None

    def take_back_end(self) -> bool:
        """Make the next write, if one is needed, that lets the subscription renew."""
        if not is_ending(self.full):
            return False
        if self.full.schedule:
            self.release()
        else:
            self.set(**renewing(self.full))
        return True

    def _write(self, method: Method, *ids: str, **params: Any) -> Any:
        """Change what is billed, unless another call has done so since the last read."""
        return self._turns.write(_what_is_billed(self.full), method, *ids, params=params)


def scheduled(at: int) -> PlanChange:
    return PlanChange(state="scheduled", at=datetime.fromtimestamp(at, UTC))


def _what_is_billed(full: Subscription) -> object:
    items = sorted((each.price.id, each.quantity) for each in full.items.data)
    planned = [
        (phase.start_date, sorted((id_of(each.price), each.quantity) for each in phase.items))
        for phase in schedules.phases(full)
    ]
    return full.id, items, id_of(full.latest_invoice), id_of(full.schedule), planned


def _state(full: Subscription) -> object:
    invoice_status = getattr(full.latest_invoice, "status", None)
    return _what_is_billed(full), full.status, full.cancel_at, invoice_status
