"""Reading prices, and telling which of them stand in each other's way."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import TypeVar

from billhook.formats import notes
from billhook.models import Access, Item, Purchase
from billhook.plans import Plans, PriceNames
from billhook.rules.lookup_keys import former_key
from billhook.selling.api import Api, together
from billhook.selling.memory import Memory
from billhook.selling.objects import Price
from billhook.stripe import objects as stripe
from billhook.stripe.translate import id_of, listed_price

KEYS_PER_LIST = 10
"""Stripe's limit on `lookup_keys`."""

T = TypeVar("T")


@dataclass(frozen=True)
class Good:
    """A price as the plans see it: by every name that it has or once had."""

    price_id: str
    product_id: str
    names: frozenset[str]
    recurs: bool


class Prices:
    """The account's prices, for one call. What is read is kept in `memory` for later ones."""

    def __init__(self, api: Api, plans: Plans, memory: Memory, stored: Access) -> None:
        self.plans = plans
        self._api = api
        self._memory = memory
        items = (item for each in stored.subscriptions for item in each.items)
        self._stored: list[Item | Purchase] = [*items, *stored.purchases]
        self._listed = sorted({*plans.lifetime_names, *plans.packs})
        self.keyed = cache(self._keyed)
        self.has_recalled = False
        """Whether an answer has come from `memory`, and so may be out of date."""

    def find(self, name: str) -> Price:
        """Return the price with this lookup key or id. Either can have any form."""
        if not (isinstance(name, str) and name.strip()):
            raise ValueError(f"price must be a price's id or lookup key, not {name!r}.")
        name = name.strip()
        keyed, unlisted, by_id = together(
            self.keyed,
            lambda: [] if name in self._listed else self._with_keys(name),
            lambda: self._with_id(name) if name.startswith("price_") else None,
        )
        found: Price | None = next((e for e in (*keyed, *unlisted) if e.lookup_key == name), by_id)
        return found or self._api.get(self._api.v1.prices, name, Price)

    def in_catalog(self) -> list[Price]:
        """Return the active prices that the catalog and `lifetime_prices` name."""
        others = set(self._listed) - {each.lookup_key for each in self.keyed()}
        ids = sorted(others.intersection(_own_names(self.plans)))
        by_id = [partial(self._with_id, id) for id in ids if not id.startswith("prod_")]
        by_product = [partial(self._of_product, id) for id in ids if not id.startswith("price_")]
        found = together(*by_id, *by_product)
        prices = [*self.keyed(), *filter(None, found[: len(by_id)])]
        prices += (each for page in found[len(by_id) :] for each in page)
        return list({each.id: each for each in prices if each.active}.values())

    def good(self, price: stripe.Price, metadata: Mapping[str, str] | None = None) -> Good:
        """Return a price that was sold with this metadata, or is for sale."""
        product = id_of(price.product)
        names = PriceNames(price.id, product, self.lookup_key(price, metadata)).names
        stored = (each.names for each in self._stored if each.price_id == price.id)
        return Good(price.id, product, names.union(*stored), price.recurring is not None)

    def lookup_key(self, price: stripe.Price, metadata: Mapping[str, str] | None) -> str | None:
        """Return a price's lookup key, even if Stripe has moved that to a newer price."""
        stored = (each.lookup_key for each in self._stored if each.price_id == price.id)
        known = (price.lookup_key, *stored, notes.noted_lookup_key(metadata, price.id))
        return next(filter(None, known), None) or self._former_key(price)

    def is_bought_once(self, good: Good) -> bool:
        return good.recurs or self.plans.is_lifetime_deal(good)

    def is_base(self, good: Good) -> bool:
        """Return whether it is a subscription to a plan that is no add-on."""
        return good.recurs and self.plans.base_plan(self.plans.of(good)) is not None

    def is_add_on(self, good: Good) -> bool:
        return bool(self.plans.of(good)) and not self.is_base(good)

    def are_one_plan(self, one: Good, other: Good) -> bool:
        ours, theirs = set(self.plans.of(one)), set(self.plans.of(other))
        if ours and theirs:
            return not ours.isdisjoint(theirs)
        shared = one.names & other.names
        if not (one.recurs or other.recurs or one.product_id in self.plans.lifetime_prices):
            # A product can have several lifetime deals, such as tiers.
            shared -= {one.product_id}
        return bool(shared)

    def are_rivals(self, one: Good, other: Good) -> bool:
        """Return whether nobody should pay for both."""
        if not (self.is_bought_once(one) and self.is_bought_once(other)):
            return False
        return self.are_one_plan(one, other) or (self.is_base(one) and self.is_base(other))

    def may_replace(self, new: Good, old: Good) -> bool:
        """Return whether a change from one to the other makes sense, though no plan says so."""
        is_listed = self.plans.of(new) and self.plans.of(old)
        return not (is_listed or self.is_add_on(new) or self.is_add_on(old))

    def plan_of(self, good: Good) -> str:
        plans = self.plans.of(good)
        return self.plans.base_plan(plans) or next(iter(plans), good.product_id)

    def _former_key(self, price: stripe.Price) -> str | None:
        product, cadence = id_of(price.product), listed_price(price).cadence
        if not any(
            (id_of(e.product), listed_price(e).cadence) == (product, cadence) for e in self.keyed()
        ):
            return None
        siblings = self._of_product(product)
        if not price.created:
            # An invoice gives only its id.
            every = (each for active in (True, False) for each in self._of_product(product, active))
            if not (whole := next((each for each in every if each.id == price.id), None)):
                return None
            price = whole
        return price.lookup_key or former_key(
            listed_price(price), map(listed_price, siblings), self.plans
        )

    def _keyed(self) -> list[Price]:
        """Return the active prices whose lookup keys the catalog or `lifetime_prices` names."""
        starts = range(0, len(self._listed), KEYS_PER_LIST)
        batches = (self._listed[start : start + KEYS_PER_LIST] for start in starts)
        pages = together(*(partial(self._with_keys, *keys) for keys in batches))
        return [price for page in pages for price in page]

    def _with_keys(self, *keys: str) -> list[Price]:
        listing = partial(self._api.all, self._api.v1.prices.list, Price, lookup_keys=list(keys))
        return self._remembered(("keys", keys), listing)

    def _with_id(self, id: str) -> Price | None:
        return self._remembered(("id", id), partial(self._api.find, self._api.v1.prices, id, Price))

    def _of_product(self, id: str, active: bool = True) -> list[Price]:
        listing = partial(self._api.all, self._api.v1.prices.list, Price, product=id, active=active)
        return self._remembered(("product", id, active), listing)

    def _remembered(self, question: object, ask: Callable[[], T]) -> T:
        key = (self._api.account, question)
        kept = self._memory.get(key)
        self.has_recalled |= kept is not None
        if kept is None:
            self._memory.put(key, kept := [ask()])
        answer: T = kept[0]
        return answer


def stored_good(held: Item | Purchase) -> Good:
    return Good(held.price_id, held.product_id, held.names, isinstance(held, Item))


def _own_names(plans: Plans) -> set[str]:
    """Return the names that may be ids: all but the plans' own."""
    return {*plans.lifetime_prices, *plans.packs}.union(*plans.prices.values())
