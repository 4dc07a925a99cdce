"""How a deployment describes itself to the CLI and to `Billing`."""

import base64
import json
import zlib
from collections.abc import Sequence

from billhook.formats.catalog import Catalog, load
from billhook.formats.schema import digest
from billhook.formats.settings import Mode, SyncSettings


class Deployment(SyncSettings, frozen=True, kw_only=True):
    """Where everything is, and how the sync is set.

    The stack keeps it as JSON in the `deployment_parameter`.
    """

    name: str
    version: str
    """The version of billhook that deployed it."""
    mode: Mode
    webhook_url: str
    """The URL that Stripe is given."""
    state_table: str
    log_table: str
    queue_url: str
    bulk_queue_url: str
    """The queue for work that must not hold up live events, such as a backfill's."""
    dlq_url: str
    bus_name: str
    signing_secret_id: str
    api_key_secret_id: str
    checkout_function: str
    reconciler_function: str
    stripe_api: str = "https://api.stripe.com"
    alarm_prefix: str | None = None
    """The start of the name of each of its alarms."""
    direct_webhook_url: str | None = None
    """The webhook's route at the API's own address, if `public_url` stands in front of it."""
    api_url: str | None = None
    """Where the HTTP API for apps is, if the stack has it."""
    selling_key_secret_id: str | None = None

    @property
    def webhook_urls(self) -> tuple[str, ...]:
        """Every URL at which an endpoint is this deployment's, the preferred one first."""
        return tuple(filter(None, (self.webhook_url, self.direct_webhook_url)))


DEPLOYMENT_PARAMETER_PREFIX = "/billhook/"


def deployment_parameter(state_table: str) -> str:
    """The SSM parameter's name follows from the table's, the one name that an app knows."""
    return f"{DEPLOYMENT_PARAMETER_PREFIX}{state_table}"


PARAMETER_LENGTH = 4096
"""The most that SSM keeps free of charge."""


def catalog_parameter(state_table: str, part: int) -> str:
    """Name one part of the catalog. Whoever may read the description may read this too."""
    return f"{DEPLOYMENT_PARAMETER_PREFIX}catalogs/{state_table}/{part}"


def to_parts(catalog: Catalog) -> list[str]:
    """Encode a catalog as the values of parameters. An empty one takes none.

    In base64, no name can pass for a reference of SSM's or CloudFormation's, and zlib's checksum
    tells when the parts are of two deploys.
    """
    if catalog == Catalog():
        return []
    text = base64.b64encode(zlib.compress(catalog.to_json().encode())).decode()
    return [text[at : at + PARAMETER_LENGTH] for at in range(0, len(text), PARAMETER_LENGTH)]


def catalog_digest(catalog: Catalog) -> str | None:
    """Return what tells a catalog from any other, or None for an empty one."""
    return None if catalog == Catalog() else digest(catalog.to_json())


def from_parts(parts: Sequence[str]) -> Catalog:
    """Undo `to_parts`. Raises `ValueError` if the parts do not belong together."""
    if not parts:
        return Catalog()
    try:
        return load(json.loads(zlib.decompress(base64.b64decode("".join(parts)))))
    except zlib.error as error:
        raise ValueError(str(error)) from None
