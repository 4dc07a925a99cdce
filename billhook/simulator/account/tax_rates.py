"""Tax: the rates that an app makes, and one flat rate that stands in for Stripe Tax."""

from collections.abc import Sequence
from typing import Any

from billhook.simulator.account import objects
from billhook.simulator.account.catalog import Catalog
from billhook.simulator.account.records import Impossible, atomic
from billhook.simulator.events import Json
from billhook.simulator.world import World


class TaxRates(Catalog):
    def __init__(self, world: World, id: str | None) -> None:
        super().__init__(world, id)
        self.line_rates: dict[str, list[Json]] = {}
        """The rates of those lines that have their own, which Stripe does not show."""
        self._automatic: dict[bool, str] = {}

    @atomic
    def create_tax_rate(self, /, percentage: float, *, inclusive: bool, **fields: Any) -> str:
        if not 0 <= percentage <= 100:
            raise Impossible(f"A tax rate is from 0 to 100 percent, not {percentage}.")
        rate = objects.common(self.world, "tax_rate", self.world.new_id("txr"), self.now())
        rate.update(active=True, display_name="Tax", inclusive=inclusive, percentage=percentage)
        return self.tax_rates.put(rate | fields)

    @atomic
    def set_automatic_tax(self, percentage: float) -> None:
        """Charge this rate from now on, wherever `automatic_tax` is enabled. It begins at zero."""
        self._automatic = {
            inclusive: self.create_tax_rate(percentage, inclusive=inclusive, active=False)
            for inclusive in (False, True)
        }

    def _rates_for(self, sale: Json, own: Sequence[Json], price: str | None) -> Sequence[Json]:
        """The rates for one line of a sale: automatic tax, else its own, else the defaults."""
        if not sale["automatic_tax"]["enabled"]:
            return own or sale["default_tax_rates"]
        inclusive = self.prices.get(price or "", {}).get("tax_behavior") == "inclusive"
        return [self.tax_rates[self._automatic[inclusive]]] if self._automatic else []
