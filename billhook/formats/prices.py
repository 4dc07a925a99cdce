"""What the rules need to know of one of Stripe's prices."""

from typing import NamedTuple

from billhook.plans import PriceNames


class ListedPrice(NamedTuple):
    """A price as Stripe has it now."""

    names: PriceNames
    created: int
    currency: str | None = None
    cadence: tuple[object, ...] | None = None
    """Its interval, interval count and usage type. None for a one-time price."""
