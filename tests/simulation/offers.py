"""The seller's plans, in the editions that a catalog goes through.

What is on offer is known by its product. A catalog names the same by any of Stripe's names.
"""

from collections import Counter
from typing import NamedTuple

from tests.simulation.customers import LIFETIME
from tests.simulation.standing import EXTRA
from tests.simulation.subscribers import YEARLY


class Edition(NamedTuple):
    catalog: dict
    """As the stack gets it."""
    meaning: dict[str, str]
    """The plan that each product is meant to give, from the least to the greatest."""

    def plans_of(self, items):
        """The seats in each plan that these pairs of a product and a quantity give."""
        seats = Counter()
        for product, quantity in items:
            if quantity and product in self.meaning:
                seats[self.meaning[product]] += quantity
        return seats

    def main_plan(self, plans):
        ranked = [e for e in self.meaning.values() if e not in self.catalog.get("add_ons", ())]
        return next((each for each in reversed(ranked) if each in plans), None)


PRO, TEAM, FOR_LIFE = (f"prod_{each}" for each in ("pro", "team", LIFETIME))
_USUAL = {"basic": ["pro", YEARLY], "business": ["price_team"], "storage": [EXTRA]}
_MEANING = {PRO: "basic", TEAM: "business", EXTRA: "storage"}

NO_CATALOG = Edition({}, {})
EDITIONS = (
    Edition({"plans": _USUAL, "add_ons": ["storage"]}, _MEANING),
    Edition(
        {"plans": _USUAL | {"founder": [LIFETIME]}, "add_ons": ["storage"]},
        _MEANING | {FOR_LIFE: "founder"},
    ),
    Edition({"plans": {"business": [PRO, "team"]}}, {PRO: "business", TEAM: "business"}),
)
MEANING_WITH_ALLOWANCES = {PRO: "pro", TEAM: "team", FOR_LIFE: "life"}
