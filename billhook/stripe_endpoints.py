"""The account's webhook endpoints. Snapshot ones live in Stripe's v1 API, thin ones in its v2."""

from contextlib import suppress

from msgspec import Struct

from billhook.errors import StripeForbidden, StripeNotFound, StripeRequestInvalid
from billhook.stripe_api import PAGE_SIZE, StripeApi
from billhook.stripe_objects import Object, PageV2

SNAPSHOT_ENDPOINTS = "/v1/webhook_endpoints"
THIN_ENDPOINTS = "/v2/core/event_destinations"


class Endpoint(Struct, frozen=True, kw_only=True):
    id: str
    url: str | None
    thin: bool
    connect: bool
    enabled: bool
    livemode: bool
    enabled_events: list[str]


class _Listed(Object, frozen=True, kw_only=True):
    status: str
    livemode: bool
    enabled_events: list[str]

    def endpoint(self, url: str | None, *, thin: bool, connect: bool) -> Endpoint:
        return Endpoint(
            id=self.id,
            url=url,
            thin=thin,
            connect=connect,
            enabled=self.status == "enabled",
            livemode=self.livemode,
            enabled_events=self.enabled_events,
        )


class _Snapshot(_Listed, frozen=True, kw_only=True):
    url: str
    application: str | None = None


class _Target(Struct, frozen=True):
    url: str | None = None


class _Destination(_Listed, frozen=True, kw_only=True):
    event_payload: str
    events_from: list[str] | None = None
    webhook_endpoint: _Target | None = None


def list_endpoints(api: StripeApi) -> list[Endpoint]:
    """One page of each kind is all of them: an account has at most 16."""
    found = [
        each.endpoint(each.url, thin=False, connect=each.application is not None)
        for each in api.page(_Snapshot, SNAPSHOT_ENDPOINTS).data
    ]
    # An account or key without the v2 API has no thin endpoints to find.
    with suppress(StripeForbidden, StripeNotFound, StripeRequestInvalid):
        include = ["webhook_endpoint.url"]
        page = api.get(PageV2[_Destination], THIN_ENDPOINTS, limit=PAGE_SIZE, include=include)
        found += [
            each.endpoint(
                each.webhook_endpoint.url,
                thin=True,
                connect="@accounts" in (each.events_from or []),
            )
            for each in page.data
            if each.event_payload == "thin" and each.webhook_endpoint
        ]
    return found
