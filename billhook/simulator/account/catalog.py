"""What is for sale: products, their prices, and the features to which they entitle."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from billhook.simulator.account import objects
from billhook.simulator.account.objects import Metadata
from billhook.simulator.account.records import Impossible, Records
from billhook.simulator.events import Json

PLAN_AMOUNT = 2000
_ENTITLED = ("trialing", "active", "past_due")
_SUMMARY = "entitlements.active_entitlement_summary"


@dataclass
class Catalog:
    records: Records
    _attached: dict[str, list[str]] = field(default_factory=dict)

    def create_price(
        self,
        name: str,
        *,
        amount: int = PLAN_AMOUNT,
        interval: str | None = "month",
        interval_count: int = 1,
        product: str | None = None,
        currency: str = "usd",
        currency_options: Mapping[str, int] | None = None,
    ) -> str:
        """The name "pro" makes price_pro of prod_pro, with the lookup key "pro".

        Without an interval it is a one-time price. A name that starts "metered" has no quantity.
        """
        product = product or f"prod_{name}"
        if product not in self.records.products:
            self.create_product(product.removeprefix("prod_"), id=product)
        price = objects.price(
            self.records.world, f"price_{name}", self.records.now(), product, amount
        )
        price.update(lookup_key=name, currency=currency)
        if interval:
            usage = "metered" if name.startswith("metered") else "licensed"
            every = {"interval": interval, "interval_count": interval_count, "usage_type": usage}
            price.update(type="recurring", recurring=every)
        if currency_options:
            options = {key: {"unit_amount": each} for key, each in currency_options.items()}
            self.records.currency_options[price["id"]] = options
        return self.records.prices.put(price)

    def create_product(self, name: str, metadata: Metadata = None, *, id: str | None = None) -> str:
        id = id or self.records.world.new_id("prod", 14)
        product = objects.common(self.records.world, "product", id, self.records.now(), metadata)
        unset = {"default_price": None, "description": None}
        return self.records.products.put(product | unset | {"active": True, "name": name})

    def price(self, name: str, *, recurring: bool = True) -> Json:
        """The price with this id, name or lookup key, which must be of the kind asked for.

        An unknown name makes a price of that kind.
        """
        if not (price := self.known_price(name)):
            interval = "month" if recurring else None
            price = self.records.prices[
                self.create_price(name.removeprefix("price_"), interval=interval)
            ]
        if bool(price["recurring"]) != recurring:
            raise Impossible(f"{name} is not a {'recurring' if recurring else 'one-time'} price.")
        return price

    def known_price(self, name: str) -> Json | None:
        """The price with this id, name or lookup key, if there is one."""
        prices = self.records.prices
        return prices.get(name) or prices.get(f"price_{name}") or self.price_with_key(name)

    def price_with_key(self, key: str) -> Json | None:
        return next(
            (each for each in self.records.prices.values() if each["lookup_key"] == key), None
        )

    def transfer_lookup_key(self, key: str, *, to: str) -> str:
        """Move a key to the price called `to`, which is made in the same product if it is new."""
        old = self.price_with_key(key)
        product = old["product"] if old else None
        new = self.known_price(to) or self.records.prices[self.create_price(to, product=product)]
        if old:
            self.records.change("price.updated", old, lookup_key=None)
        self.records.change("price.updated", new, lookup_key=key)
        return str(new["id"])

    def attach_features(self, price: str, *keys: str) -> None:
        """Add features to a price's product. Its subscribers get them when they renew."""
        self._attached.setdefault(self.price(price)["product"], []).extend(keys)

    def set_entitlements(
        self, customer: str, keys: Iterable[str], *, announce: bool = True
    ) -> None:
        """Replace a customer's active entitlements, by their features' lookup keys."""
        held = {each["lookup_key"]: each for each in self.records.entitlements.get(customer, ())}
        wanted = {key: held.get(key) or self._new_entitlement(key) for key in keys}
        self.records.entitlements[customer] = list(wanted.values())
        if not announce or held.keys() == wanted.keys():
            return
        url = f"/v1/customer/{customer}/entitlements"
        summary = {
            "object": _SUMMARY,
            "customer": customer,
            "entitlements": objects.listing(url, wanted.values()),
            "livemode": self.records.world.livemode,
        }
        self.records.emit(
            f"{_SUMMARY}.updated", summary, {"entitlements": objects.listing(url, held.values())}
        )
        for key in sorted(held.keys() ^ wanted.keys()):
            verb = "added" if key in wanted else "removed"
            self.records.emit(
                f"{_SUMMARY}.entitlement_{verb}", self.records.customers[customer], thin_only=True
            )

    def entitle(self, customer: str, *, announce: bool = True) -> None:
        """Give a customer the features of the products to which it subscribes."""
        if self._attached:
            keys = [
                key
                for subscription in self.records.subscriptions.naming(customer)
                if subscription["status"] in _ENTITLED
                for item in subscription["items"]["data"]
                for key in self._attached.get(item["price"]["product"], ())
            ]
            self.set_entitlements(customer, keys, announce=announce)

    def _new_entitlement(self, key: str) -> Json:
        both = {"livemode": self.records.world.livemode, "lookup_key": key}
        feature = {"id": f"feat_{key}", "object": "entitlements.feature", "active": True}
        return both | {
            "id": self.records.world.new_id("ent"),
            "object": "entitlements.active_entitlement",
            "feature": self.records.features.put(feature | both | {"metadata": {}, "name": key}),
        }

    def unit_amount(self, price: Json, currency: str) -> int:
        """What one of a price costs in a currency, which is its own or one of its options."""
        options = self.records.currency_options.get(price["id"], {})
        cost = price if currency == price["currency"] else options.get(currency)
        if cost is None:
            raise Impossible(f"The price {price['id']} has no amount in the currency {currency}.")
        return int(cost["unit_amount"])

    def line_item(self, price: Json, quantity: int | None, currency: str | None = None) -> Json:
        name, currency = (
            self.records.products[price["product"]]["name"],
            currency or price["currency"],
        )
        cost = {"currency": currency, "unit_amount": self.unit_amount(price, currency)}
        return objects.line_item(self.records.world, price, quantity, name, cost)

    def one_time_lines(self, items: Iterable[tuple[str, int, int]]) -> list[Json]:
        """The line items for (price name, quantity, unit amount) triples."""
        lines = []
        for name, quantity, amount in items:
            price = self.known_price(name)
            price = (
                price or self.records.prices[self.create_price(name, amount=amount, interval=None)]
            )
            if price["unit_amount"] != amount:
                price = price | {"unit_amount": amount, "unit_amount_decimal": str(amount)}
            lines.append(self.line_item(price, quantity))
        return lines
