"""Reading expanded lists, which are slow and can hit a limit of Stripe's, in pages that adapt."""

from typing import Any

from msgspec.structs import replace

from billhook.errors import StripeRateLimited, StripeUnavailable
from billhook.formats.cursors import SweepPosition
from billhook.functions.reconciler.run import Run
from billhook.stripe import api
from billhook.stripe.api import Listed, Scope
from billhook.stripe.objects import Listing

PAUSE_SECONDS = 0.5


def read_page(
    run: Run, scope: Scope, position: SweepPosition, kind: type[Listed], path: str, **params: Any
) -> tuple[Listing[Listed] | None, SweepPosition]:
    """Read the position's page. Return it, and the position with the size for the next read.

    If Stripe fails there is no page, and the size is halved. At the smallest size this raises.
    """
    size = position.page_size or api.PAGE_SIZE
    try:
        page = run.stripe.page(
            kind, path, scope, limit=size, starting_after=position.starting_after, **params
        )
    except (StripeUnavailable, StripeRateLimited):
        if size <= api.SMALLEST_PAGE:
            raise
        run.clock.sleep(PAUSE_SECONDS)
        return None, replace(position, page_size=api.smaller_page(size))
    return page, replace(position, page_size=api.larger_page(size))
