"""What each function is told through its environment."""

import ipaddress
import os
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from billhook.errors import InvalidSetting

Mode = Literal["live", "test"]
Text = Annotated[str, Meta(min_length=1)]
Positive = Annotated[float, Meta(gt=0)]

WEBHOOK_PATH = "/webhooks/stripe"
QUEUE_DELAY_SECONDS = 2
"""Lets a burst of events for one customer land before the first is read: one fetch covers all."""
MAX_RECEIVES = 40
"""With the consumer's backoff, this many outlast a six-hour outage."""
LIVE_CONSUMERS = 4
BULK_CONSUMERS = 8
"""How many copies of the consumer may work on each queue at once."""


class Settings(Struct, frozen=True, kw_only=True):
    """A field `some_name` travels as `BILLHOOK_SOME_NAME`.

    A list has commas between its items, or is a JSON array, whose items may hold commas.
    """


class SyncSettings(Settings, frozen=True, kw_only=True):
    """The settings that decide what is read, stored and announced.

    A new one is declared here and as a keyword of `StripeWebhooks`. That takes it to the functions
    and to the deployment's description.
    """

    user_id_key: Text = "user_id"
    forward_events: tuple[str, ...] = ()
    announce_from: Annotated[datetime, Meta(tz=True)] | None = None
    payment_intents: bool = False
    entitlements: bool = False
    lifetime_prices: tuple[str, ...] = ()
    """Price ids, lookup keys and product ids."""


class ReceiverSettings(SyncSettings, frozen=True, kw_only=True):
    deployment: Text
    mode: Mode
    signing_secret_id: Text
    queue_url: Text
    allowed_ips: tuple[str, ...] = ()
    keep_payloads: bool = False

    def __post_init__(self) -> None:
        networks(self.allowed_ips)


class StripeReaderSettings(SyncSettings, frozen=True, kw_only=True):
    """What the functions that read Stripe share. The checkout function needs no more."""

    deployment: Text
    mode: Mode
    api_key_secret_id: Text
    state_table: Text
    log_table: Text
    reads_per_second: Positive
    """For one running copy of the function."""
    stripe_api: Text = "https://api.stripe.com"
    catalog_digest: str | None = None
    """Set if the stack has a catalog. It changes with the catalog, so the functions start anew."""


class ConsumerSettings(StripeReaderSettings, frozen=True, kw_only=True):
    queue_url: Text
    dlq_url: Text
    bulk_queue_url: Text


class ReconcilerSettings(StripeReaderSettings, frozen=True, kw_only=True):
    queue_url: Text
    bulk_queue_url: Text
    webhook_url: Text
    """The URL that Stripe is given."""
    direct_webhook_url: Text | None = None
    """The same route at the API's own address, if `public_url` stands in front of it."""


class ApiSettings(Settings, frozen=True, kw_only=True):
    deployment: Text
    mode: Mode
    state_table: Text
    selling_key_secret_id: Text | None = None
    """Without it, only `Billing` is served."""
    stripe_api: Text = "https://api.stripe.com"


class PublisherSettings(Settings, frozen=True, kw_only=True):
    deployment: Text
    mode: Mode
    log_table: Text
    bus_name: Text


def sync_settings(source: SyncSettings) -> dict[str, Any]:
    """Return the fields of `SyncSettings`, as keywords for another of its subclasses."""
    return {name: getattr(source, name) for name in SyncSettings.__struct_fields__}


def networks(addresses: tuple[str, ...]) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
    try:
        return [ipaddress.ip_network(address.strip(), strict=False) for address in addresses]
    except ValueError as error:
        raise InvalidSetting(f"allowed_ips: {error}.") from None


AnySettings = TypeVar("AnySettings", bound=Settings)


def from_environment(
    kind: type[AnySettings], environment: Mapping[str, str] = os.environ
) -> AnySettings:
    values: dict[str, object] = {}
    for field in msgspec.structs.fields(kind):
        variable = _variable(field.name)
        text = environment.get(variable, "").strip()
        if not text:
            if field.required:
                raise InvalidSetting(f"{variable} is not set.")
            continue
        try:
            value: object = _split(text) if field.default == () else text
            values[field.name] = msgspec.convert(value, field.type, strict=False)
        except msgspec.DecodeError as error:
            raise InvalidSetting(f"{variable}: {error}.") from None
    return kind(**values)


def to_environment(settings: Settings) -> dict[str, str]:
    return {
        _variable(name): _text(value)
        for name, value in msgspec.to_builtins(settings).items()
        if value not in (None, ())
    }


def _text(value: object) -> str:
    return _join(value) if isinstance(value, tuple) else str(value)


def _split(text: str) -> list[str]:
    items = msgspec.json.decode(text, type=list[str]) if text.startswith("[") else text.split(",")
    return [item.strip() for item in items if item.strip()]


def _join(items: tuple[str, ...]) -> str:
    if any("," in item or item.startswith("[") for item in items):
        return msgspec.json.encode(items).decode()
    return ",".join(items)


def _variable(field: str) -> str:
    return f"BILLHOOK_{field.upper()}"
