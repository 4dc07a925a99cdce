"""What only a read of prices tells: their amounts in other currencies, and their lookup keys.

That needs a permission of its own, so it is never part of another read.
"""

from collections.abc import Callable, Hashable, Sequence
from datetime import datetime, timedelta
from typing import Any, TypeVar

from billhook.errors import StripeFailure, StripeForbidden, StripeNotFound
from billhook.stripe.api import Scope, StripeApi, path_of
from billhook.stripe.objects import Price
from billhook.stripe.translate import id_of
from billhook.system.clock import Clock

PRICES = "/v1/prices"
KEPT = timedelta(minutes=10)
MOST_KEPT = 1000
KEYS_PER_LIST = 10
"""Stripe's limit on `lookup_keys`."""

T = TypeVar("T")


class Prices:
    """Many subscribers share a few prices, so each answer is kept for a while.

    A key that may not read prices finds none.
    """

    def __init__(self, api: StripeApi, clock: Clock) -> None:
        self._api, self._clock = api, clock
        self._answers: dict[Hashable, tuple[datetime, Any]] = {}

    def amount(self, scope: Scope, price_id: str, currency: str) -> int | None:
        """Return a price's unit amount in one of its other currencies, if that can be read."""

        def read() -> Price | None:
            try:
                return self._get(scope, price_id, expand=["currency_options"])
            except StripeFailure:
                # Access must not wait for an amount.
                return None

        def lacks_currency(_: datetime, price: Price | None) -> bool:
            return price is not None and currency not in (price.currency_options or {})

        price = self._kept((scope, "amounts", price_id), read, lacks_currency)
        option = (price.currency_options or {}).get(currency) if price else None
        return option.unit_amount if option else None

    def read(self, scope: Scope, price_id: str) -> Price | None:
        return self._kept((scope, "price", price_id), lambda: self._get(scope, price_id))

    def of_product(self, scope: Scope, product_id: str, *, since: int = 0) -> list[Price]:
        """Return a product's active prices, from a read later than the Unix time `since`."""
        return self._kept(
            (scope, "product", product_id),
            lambda: self._list(scope, product=product_id),
            lambda read_at, _: read_at.timestamp() <= since + 1,
        )

    def one_time(self, scope: Scope) -> list[Price]:
        """Return all one-time prices, archived ones too. Stripe lists none made by `price_data`."""
        lists = (self._list(scope, type="one_time", active=active) for active in (True, False))
        return [price for prices in lists for price in prices]

    def products_with_keys(self, scope: Scope, keys: Sequence[str]) -> set[str]:
        """Return the products of the active prices that have these lookup keys."""

        def read() -> set[str]:
            groups = (keys[at : at + KEYS_PER_LIST] for at in range(0, len(keys), KEYS_PER_LIST))
            found = (
                each for group in groups for each in self._list(scope, lookup_keys=list(group))
            )
            return {id_of(each.product) for each in found}

        return self._kept((scope, "keys", *keys), read)

    def _kept(
        self,
        question: Hashable,
        read: Callable[[], T],
        is_outdated: Callable[[datetime, T], bool] = lambda read_at, answer: False,
    ) -> T:
        now = self._clock.now()
        kept: tuple[datetime, T] | None = self._answers.get(question)
        if not kept or now - kept[0] > KEPT or is_outdated(*kept):
            kept = now, read()
            self._answers = self._answers if len(self._answers) < MOST_KEPT else {}
            self._answers[question] = kept
        return kept[1]

    def _get(self, scope: Scope, price_id: str, **params: object) -> Price | None:
        try:
            return self._api.get(Price, path_of(PRICES, price_id), scope, **params)
        except (StripeForbidden, StripeNotFound):
            return None

    def _list(self, scope: Scope, **params: object) -> list[Price]:
        try:
            pages = self._api.pages(Price, PRICES, scope, **params)
            return [each for page in pages for each in page.data]
        except (StripeForbidden, StripeNotFound):
            return []
