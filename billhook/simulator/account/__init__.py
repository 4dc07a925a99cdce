"""What can happen in a Stripe account. Each change appends the events that Stripe would send.

Each module adds one subject to the one before it: records, catalog, tax_rates, coupons,
payment_methods, setup_intents, payments, invoices, subscriptions, dunning, prorations,
pending_updates, changes, schedules, customers, checkouts, credit_notes, previews, portal, clock.
"""

from collections.abc import Callable
from typing import Literal

from billhook.simulator.account.cards import Outcome
from billhook.simulator.account.checkouts import Signup
from billhook.simulator.account.clock import Clock
from billhook.simulator.account.records import TABLES, Impossible, atomic

__all__ = ["Account", "Impossible", "Outcome", "Signup"]


class Account(Clock):
    @atomic
    def garble(
        self, id: str, how: Literal["null_status", "null_product", "lone_surrogate"]
    ) -> Callable[[], None]:
        """Make one object hard to decode, in reads and later events. Returns what mends it."""
        obj = next(table[id] for table in map(self.table, TABLES) if id in table)
        if how == "null_product":
            obj = (obj.get("items") or obj["line_items"])["data"][0]
            odd = {"price": obj["price"] | {"product": None}}
        elif how == "null_status":
            odd = {"status": None}
        else:
            odd = {"metadata": obj["metadata"] | {"note": "\ud83d"}}
        sound = {name: obj[name] for name in odd}
        obj.update(odd)
        return lambda: obj.update(sound)
