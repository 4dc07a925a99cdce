"""Syncing customers straight from a list's page, in which Stripe expands their subscriptions."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from billhook.bulk.copies import Copy, apply_copy
from billhook.errors import (
    BillhookError,
    StripeFailure,
)
from billhook.formats.checkouts import Checkout
from billhook.formats.cursors import SweepPosition
from billhook.functions.reconciler import expanded
from billhook.functions.reconciler.run import Run
from billhook.rules.fences import Span
from billhook.stripe import objects
from billhook.stripe.api import Listed, Scope


def is_possible(run: Run, position: SweepPosition) -> bool:
    # Entitlements cannot be expanded: repairs share out the read for each customer.
    return not (run.policy.entitlements or position.bulk_failed)


def read_page(
    run: Run, scope: Scope, position: SweepPosition, kind: type[Listed], path: str, **params: Any
) -> tuple[objects.Listing[Listed] | None, SweepPosition]:
    """Read as `expanded.read_page` does. Where that raises, leave the rest to repairs."""
    expand = ["data.customer.subscriptions"]
    try:
        return expanded.read_page(run, scope, position, kind, path, expand=expand, **params)
    except StripeFailure:
        # If the cause is more than the expansion, the next ordinary read raises it.
        return None, replace(position, bulk_failed=True)


def sync_customer(
    run: Run,
    scope: Scope,
    customer: objects.Customer | None,
    span: Span,
    checkouts: Sequence[Checkout],
) -> bool:
    """Commit a page's copy of a customer. Return whether that has settled it."""
    try:
        verdict = customer and apply_copy(run.request(scope), Copy(customer, span), checkouts)
    except BillhookError:
        # As a repair it is retried, and if need be dead-lettered, without holding up the others.
        return False
    run.report.customers_synced += verdict == "applied"
    return verdict in ("applied", "unchanged")
