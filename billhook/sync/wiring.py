"""Builds the parts that the consumer, checkout and reconciler functions share."""

from collections.abc import Callable
from typing import Any, NamedTuple

from billhook.aws.secrets import CachedSecret, api_key
from billhook.aws.stack_catalog import read_catalog
from billhook.errors import CatalogUnavailable
from billhook.formats.catalog import Catalog
from billhook.formats.cursors import SettingsCursor
from billhook.formats.rows import recast
from billhook.formats.settings import StripeReaderSettings
from billhook.rules.context import Policy
from billhook.store.cursors import Cursors
from billhook.store.state import Store
from billhook.stripe.api import StripeApi
from billhook.stripe.prices import Prices
from billhook.system.clock import Clock


class Parts(NamedTuple):
    store: Store
    stripe: StripeApi
    prices: Prices
    policy: Policy
    clock: Clock


def parts(settings: StripeReaderSettings, client: Callable[[str], Any], clock: Clock) -> Parts:
    store = Store(client("dynamodb"), settings.state_table, settings.log_table, clock)
    secret = CachedSecret(client("secretsmanager"), settings.api_key_secret_id, clock)
    stripe = StripeApi(
        lambda: api_key(secret.value(), settings.mode),
        settings.stripe_api,
        reads_per_second=settings.reads_per_second,
        clock=clock,
    )
    announce_from = settings.announce_from or store.state.created_at()
    policy = recast(
        settings,
        Policy,
        catalog=_catalog(settings, client),
        livemode=settings.mode == "live",
        # Stripe's times are whole seconds: what is made in that very second counts as new.
        announce_from=announce_from.replace(microsecond=0),
    )
    _note_settings(Cursors(store.state), policy, clock)
    return Parts(store, stripe, Prices(stripe, clock), policy, clock)


def _note_settings(cursors: Cursors, policy: Policy, clock: Clock) -> None:
    """Record a change of settings, so that the review also sees one that is soon undone."""
    if cursors.get(SettingsCursor).settings != policy.row_settings:
        cursors.put(SettingsCursor(settings=policy.row_settings, started_at=clock.now()))


def _catalog(settings: StripeReaderSettings, client: Callable[[str], Any]) -> Catalog:
    if not settings.catalog_digest:
        return Catalog()
    catalog = read_catalog(client("ssm"), settings.state_table)
    if catalog == Catalog():
        # To go on without it would announce that every user has lost their plan.
        raise CatalogUnavailable("The stack's catalog is not in SSM. Deploy the stack again.")
    return catalog
