"""The construct's settings, checked at synth, so that a slip never reaches a deployment."""

import re
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec
from aws_cdk import Token
from msgspec import Meta

from billhook.errors import InvalidSetting
from billhook.formats.catalog import MAX_BYTES, Catalog, load
from billhook.formats.events import forwardable
from billhook.formats.settings import WEBHOOK_PATH, Mode, Positive, SyncSettings, networks
from billhook.formats.urls import is_safe_for_a_key
from billhook.infra.bundle import Architecture, Runtime

RetentionDays = Literal[
    1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922,
    3288, 3653,
]  # fmt: skip
"""CloudWatch Logs takes no others."""

MetadataKey = Annotated[str, Meta(pattern=r"\A[^\[\]]{1,40}\Z")]
PUBLIC_URL = re.compile(
    r"(?P<origin>https://[a-z0-9-]+(\.[a-z0-9-]+)+(:\d+)?)(?P<path>(/[\w.~%$-]+)*)/*",
    re.IGNORECASE | re.ASCII,
)
LOOKUP_KEY_LENGTH = 200
LISTS_BYTES = 2000
"""Lambda's variables and an SSM parameter each hold 4 KB, and names and ARNs take the rest."""

EXAMPLES = {
    "announce_from": 'a time with its zone, such as "2027-01-31T09:00:00Z"',
    "user_id_key": 'a Stripe metadata key, such as "user_id"',
    "forward_events": 'a list, such as ["charge.refunded"]',
    "allowed_ips": 'a list, such as ["192.0.2.1", "198.51.100.0/24"]',
    "lifetime_prices": 'a list of price ids, lookup keys or product ids, such as ["lifetime"]',
    "public_url": 'an address, such as "https://billing.example.com"',
}


class Options(SyncSettings, frozen=True, kw_only=True):
    mode: Mode
    alarm_email: str | None
    user_id_key: MetadataKey
    keep_payloads: bool
    api: bool
    allowed_ips: tuple[str, ...]
    architecture: Architecture
    runtime: Runtime
    stripe_reads_per_second: Positive | None
    log_retention_days: RetentionDays
    api_requests_per_second: Annotated[int, Meta(gt=0)]
    stripe_api: str
    public_url: str | None
    catalog: Catalog
    """Empty if there is none."""


def checked(**values: object) -> Options:
    """Check the values that `Options` has fields for, and bring them into their usual form."""
    for name in ("architecture", "runtime"):
        values[name] = getattr(values[name], "name", values[name])  # It may be the CDK's object.
    values["catalog"] = _catalog(values["catalog"])
    fields = msgspec.structs.fields(Options)
    given = Options(**{f.name: _convert(f.name, values[f.name], f.type) for f in fields})
    forward_events = forwardable(given.forward_events)
    options = msgspec.structs.replace(
        given,
        alarm_email=_email(given.alarm_email) if given.alarm_email else None,
        forward_events=forward_events,
        allowed_ips=tuple(map(str, networks(given.allowed_ips))),
        stripe_api=_safe_for_a_key(given.stripe_api),
        lifetime_prices=_prices(given.lifetime_prices),
        public_url=_webhook_url(given.public_url) if given.public_url else None,
    )
    _check_room(options)
    return options


def _convert(name: str, value: object, kind: Any) -> Any:
    try:
        return msgspec.convert(value.strip() if isinstance(value, str) else value, kind)
    except msgspec.ValidationError as error:
        if get_origin(kind) is Literal:
            advice = "Use one of " + ", ".join(map(repr, get_args(kind)))
        elif kind is bool:
            advice = "Use true or false"
        else:
            advice = f"Use {EXAMPLES[name]}" if name in EXAMPLES else str(error)
        raise InvalidSetting(f"{name}: {value!r} is not valid. {advice}.") from None


def _email(address: str) -> str:
    if Token.is_unresolved(address) or re.fullmatch(r"[^\s@,;<>]+@[^\s@,;<>]+\.\w+", address):
        return address
    raise InvalidSetting(f"alarm_email: {address!r} is not one address, such as 'ops@example.com'.")


def _prices(given: tuple[str, ...]) -> tuple[str, ...]:
    prices = tuple(dict.fromkeys(price.strip() for price in given))
    for price in prices:
        if re.fullmatch(r"(price|prod)_\w+([,;\s]+(price|prod)_\w+)+", price):
            raise InvalidSetting(
                f"lifetime_prices: {price!r} is several ids. Give each on its own."
            )
        # SSM and CloudFormation would both take double braces for a reference.
        if not 0 < len(price) <= LOOKUP_KEY_LENGTH or "{{" in price:
            raise InvalidSetting(
                f"lifetime_prices: {price!r} is no price id or product id, nor a lookup key of "
                f"up to {LOOKUP_KEY_LENGTH} characters without double braces."
            )
    return prices


def _catalog(given: Any) -> Catalog:
    if given is None:
        return Catalog()
    if isinstance(given, str) and not given.strip():
        # An unset variable leaves a blank, and no catalog would take away every plan.
        raise InvalidSetting("catalog: it is blank. Name its file, or use {} for none.")
    catalog = load(given)
    if Token.is_unresolved(catalog.to_json()):
        raise InvalidSetting(
            "catalog: it holds a value that is not known until the deploy. Write each one out."
        )
    if len(catalog.to_json().encode()) > MAX_BYTES:
        raise InvalidSetting(f"catalog: it is over the limit of {MAX_BYTES:,} bytes.")
    return catalog


def _check_room(options: Options) -> None:
    size = len(msgspec.json.encode(options.lifetime_prices + options.forward_events))
    if options.lifetime_prices and size > LISTS_BYTES:
        raise InvalidSetting(
            f"lifetime_prices: with forward_events, it is over the limit of {LISTS_BYTES:,} bytes. "
            "Name a product in place of its prices."
        )


def _webhook_url(url: str) -> str:
    """The URL for Stripe, from a domain with or without a base path and the webhook's own path."""
    if not Token.is_unresolved(url):
        parts = PUBLIC_URL.fullmatch(url)
        if not parts:
            raise InvalidSetting(
                f"public_url: {url!r} is not valid. Use {EXAMPLES['public_url']}, "
                "with https and without a query."
            )
        url = parts["origin"].lower() + parts["path"]
    return url.rstrip("/").removesuffix(WEBHOOK_PATH) + WEBHOOK_PATH


def _safe_for_a_key(url: str) -> str:
    if not is_safe_for_a_key(url):
        raise InvalidSetting(
            f"stripe_api: {url!r} would be sent the API key. Use https, or http on loopback."
        )
    return url.rstrip("/")
