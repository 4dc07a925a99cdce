"""Tax: the rates that an app makes, and one flat rate that stands in for Stripe Tax."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from billhook.simulator.account import objects
from billhook.simulator.account.records import Impossible, Records
from billhook.simulator.events import Json


@dataclass
class TaxRates:
    records: Records
    _automatic: dict[bool, str] = field(default_factory=dict)

    def create_tax_rate(self, /, percentage: float, *, inclusive: bool, **fields: Any) -> str:
        if not 0 <= percentage <= 100:
            raise Impossible(f"A tax rate is from 0 to 100 percent, not {percentage}.")
        rate = objects.common(
            self.records.world, "tax_rate", self.records.world.new_id("txr"), self.records.now()
        )
        rate.update(active=True, display_name="Tax", inclusive=inclusive, percentage=percentage)
        return self.records.tax_rates.put(rate | fields)

    def set_automatic_tax(self, percentage: float) -> None:
        """Charge this rate from now on, wherever `automatic_tax` is enabled. It begins at zero."""
        self._automatic = {
            inclusive: self.create_tax_rate(percentage, inclusive=inclusive, active=False)
            for inclusive in (False, True)
        }

    def rates_for(self, sale: Json, own: Sequence[Json], price: str | None) -> Sequence[Json]:
        """The rates for one line of a sale: automatic tax, else its own, else the defaults."""
        if not sale["automatic_tax"]["enabled"]:
            return own or sale["default_tax_rates"]
        inclusive = self.records.prices.get(price or "", {}).get("tax_behavior") == "inclusive"
        return [self.records.tax_rates[self._automatic[inclusive]]] if self._automatic else []
