"""Which plan a price is in, and which plans a user holds. Nothing else decides either."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from billhook.models import Access


class Priced(Protocol):
    """Anything that is of a price: an `Item`, a `Purchase`, a `LineItem` or a `PriceNames`."""

    @property
    def product_id(self) -> str | None: ...
    @property
    def names(self) -> frozenset[str]: ...


class PriceNames(NamedTuple):
    """The names of a price that comes straight from Stripe."""

    price_id: str
    product_id: str | None = None
    lookup_key: str | None = None

    @property
    def names(self) -> frozenset[str]:
        return frozenset(filter(None, self))


@dataclass(frozen=True, kw_only=True)
class Plans:
    """What the catalog and the `lifetime_prices` setting say of prices."""

    prices: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Each plan with its price ids, lookup keys, product ids and features, in catalog order."""
    add_ons: Collection[str] = ()
    lifetime_prices: Collection[str] = ()
    packs: Collection[str] = ()

    def of(self, priced: Priced) -> list[str]:
        """Return the plans that a price is in. Ask `is_lifetime_deal` first of a one-time price."""
        return self._named_by(priced.names)

    def is_lifetime_deal(self, one_time: Priced) -> bool:
        """Return whether buying a one-time price gives access for good.

        A plan's product id does not make it one, since packs and fees are sold on that product too.
        """
        is_listed = not one_time.names.isdisjoint(self.lifetime_prices)
        return is_listed or bool(self._named_by(one_time.names - {one_time.product_id}))

    def is_pack(self, one_time: Priced) -> bool:
        return not one_time.names.isdisjoint(self.packs)

    def gives_something(self, one_time: Priced) -> bool:
        """Return whether a one-time price gives access or credits, which a refund takes back."""
        return self.is_lifetime_deal(one_time) or self.is_pack(one_time)

    @property
    def lifetime_names(self) -> tuple[str, ...]:
        """Every name by which a one-time price can be a lifetime deal."""
        of_plans = (name for plan, prices in self.prices.items() for name in (plan, *prices))
        return tuple(dict.fromkeys((*self.lifetime_prices, *of_plans)))

    @property
    def counts_sales(self) -> bool:
        """Whether any one-time price can give something."""
        return bool(self.prices or self.lifetime_prices or self.packs)

    def of_features(self, features: Iterable[str]) -> list[str]:
        """Return the plans that these entitlements give."""
        return self._named_by(frozenset(features))

    def held(self, access: Access) -> dict[str, int]:
        """Return each plan that is held, with its seats. A metered price or feature has none."""
        seats = dict.fromkeys(self.of_features(access.features), 0)
        for each in access.held:
            for plan in self.of(each):
                seats[plan] = seats.get(plan, 0) + (each.quantity or 0)
        return {plan: seats[plan] for plan in self.prices if plan in seats}

    def base_plan(self, plans: Collection[str]) -> str | None:
        """Return the one of `plans` that is no add-on. Of several, the catalog's last wins."""
        bases = [plan for plan in self.prices if plan in plans and plan not in self.add_ons]
        return bases[-1] if bases else None

    def applied_to(self, access: Access) -> Access:
        """Return the access with its `plans` and `plan` filled in."""
        held = self.held(access)
        return replace(access, plans=held, plan=self.base_plan(held))

    def _named_by(self, names: frozenset[str]) -> list[str]:
        return [plan for plan, own in self.prices.items() if not names.isdisjoint((plan, *own))]
