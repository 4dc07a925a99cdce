"""The settings that change between deploys, and since when the rows must have followed them."""

from tests.simulation import catalogs, offers
from tests.simulation.customers import LIFETIME

SWITCHES = ("lifetime_prices", "entitlements", "payment_intents")


class Settings:
    def __init__(self, world):
        self.on = {name for name in SWITCHES if getattr(world, name)}
        self.editions = [0] if world.allowances else []
        """The editions of a catalog with allowances since the last rest, ending with today's."""
        self._edition = world.edition
        self.offers, self.sells_for_life = [], []
        """For each deploy since the last rest: its plans, and whether it has a lifetime deal."""
        self._note_deploy()

    def switch(self, name):
        """Return the value that it now has."""
        if name != "catalog":
            self.on ^= {name}
        elif self.editions:
            self.editions.append((self.editions[-1] + 1) % len(catalogs.EDITIONS))
        else:
            self._edition = 0 if self._edition is None else self._edition + 1
        self._note_deploy()
        return "edited" if name == "catalog" else "on" if name in self.on else "off"

    def note_rest(self):
        del self.offers[:-1], self.sells_for_life[:-1]

    def as_deployed(self):
        values = {name: name in self.on for name in SWITCHES}
        values["catalog"] = self.offers[-1].catalog
        return values | {"lifetime_prices": (LIFETIME,) if values["lifetime_prices"] else ()}

    def _note_deploy(self):
        edition = offers.NO_CATALOG
        if self.editions:
            catalog = catalogs.EDITIONS[self.editions[-1]]
            edition = offers.Edition(catalog, offers.MEANING_WITH_ALLOWANCES)
        elif self._edition is not None:
            edition = offers.EDITIONS[self._edition % len(offers.EDITIONS)]
        self.offers.append(edition)
        self.sells_for_life.append(
            "lifetime_prices" in self.on or offers.FOR_LIFE in edition.meaning
        )
