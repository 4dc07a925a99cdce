"""What the stack's Stripe key must be allowed to read, and finding out what it may not.

docs/cli.md gives the same list, which a test checks.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from billhook.errors import StripeForbidden, StripeNotFound
from billhook.formats.routes import COLLECTIONS
from billhook.stripe import reader
from billhook.stripe.api import StripeApi
from billhook.stripe.endpoints import SNAPSHOT_ENDPOINTS, THIN_ENDPOINTS
from billhook.stripe.prices import PRICES
from billhook.stripe.reader import in_list

HOW_TO_ALLOW = "Allow it that in Stripe's Dashboard, under API keys."


class Probe(NamedTuple):
    """A list read that needs the same permissions as one of the functions' reads."""

    permission: str
    path: str
    params: dict[str, Any] = {}  # noqa: RUF012 - it is never changed


ALWAYS = (
    Probe("Customers", reader.CUSTOMERS),
    Probe("Subscriptions", reader.SUBSCRIPTIONS, {"expand": ["data.customer"]}),
    Probe("Checkout Sessions", reader.SESSIONS, {"expand": in_list(reader.SESSION_EXPANSIONS)}),
    Probe("Payment Intents", reader.PAYMENT_INTENTS),
    Probe("Invoices", reader.INVOICES, {"expand": in_list(reader.INVOICE_EXPANSIONS)}),
    Probe("Invoices", reader.INVOICE_PAYMENTS),
    Probe("Credit Notes", COLLECTIONS["credit_note"]),
    Probe("Charges and Refunds", reader.CHARGES),
    Probe("Charges and Refunds", reader.REFUNDS),
    Probe("Payment Disputes", reader.DISPUTES),
    Probe("Prices", PRICES),
    Probe("Events", "/v1/events"),
    Probe("Webhook Endpoints", SNAPSHOT_ENDPOINTS),
)
# Stripe checks the permission before it looks for the customer.
FOR_ENTITLEMENTS = (Probe("Entitlements", reader.ENTITLEMENTS, {"customer": "cus_billhook_probe"}),)
FOR_THIN_EVENTS = (
    Probe("Events (v2)", "/v2/core/events"),
    Probe("Event Destinations", THIN_ENDPOINTS),
)


def lacking_permissions(api: StripeApi, *, entitlements: bool, thin: bool) -> str:
    """Name what the stack's own key may not read. It is empty if there is nothing."""
    return _lacking(api, ALWAYS + FOR_ENTITLEMENTS * entitlements + FOR_THIN_EVENTS * thin)


def lacking_for_selling(api: StripeApi) -> str:
    """Name what the HTTP API's selling key may not read, of the objects that the stack reads."""
    unneeded = ("Credit Notes", "Events", "Webhook Endpoints")
    return _lacking(api, (each for each in ALWAYS if each.permission not in unneeded))


def _lacking(api: StripeApi, probes: Iterable[Probe]) -> str:
    """Name the reads that Stripe refuses, and then the expansions."""
    reads, expansions = [], []
    for probe in probes:
        if _may_read(api, probe):
            continue
        expand = probe.params.get("expand")
        if not (expand and _may_read(api, probe, expand=None)):
            reads.append(probe.permission)
            continue
        refused = [each for each in expand if not _may_read(api, probe, expand=[each])] or expand
        expansions += [
            f"the {each.removeprefix('data.')} of {probe.permission}" for each in refused
        ]
    return ", ".join(dict.fromkeys(reads + expansions))


def _may_read(api: StripeApi, probe: Probe, **changes: Any) -> bool:
    try:
        # A probe may name a customer that does not exist.
        with suppress(StripeNotFound):
            api.get(object, probe.path, limit=1, **probe.params | changes)
    except StripeForbidden:
        return False
    return True
