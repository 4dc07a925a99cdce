"""Registering endpoints, and what then arrives at them."""

import json

import pytest
import stripe
from werkzeug import Request, Response

from billhook.local.server import serve


@pytest.fixture
def inbox():
    return []


@pytest.fixture
def hook(inbox):
    @Request.application
    def receive(request):
        inbox.append((request.path, request.get_data(), request.headers["Stripe-Signature"]))
        return Response(status=202)

    with serve(receive) as url:
        yield url


def snapshot_endpoint(sdk, url="https://example.com/hook", **params):
    return sdk.v1.webhook_endpoints.create(
        {"url": url, "enabled_events": ["invoice.paid"], **params}
    )


def thin_endpoint(sdk, url="https://example.com/hook", **params):
    return sdk.v2.core.event_destinations.create(
        {
            "name": "billing",
            "type": "webhook_endpoint",
            "event_payload": "thin",
            "enabled_events": ["v1.invoice.paid"],
            "webhook_endpoint": {"url": url},
            "include": ["webhook_endpoint.signing_secret"],
            **params,
        }
    )


def test_the_sdk_verifies_both_styles_and_follows_a_thin_event(sim, sdk):
    sim.connected("acct_1").subscribe()
    for event in sim.events:
        snapshot = sdk.construct_event(*sim.signed(event), sim.signing_secret)
        thin = sdk.parse_event_notification(*sim.signed(event, thin=True), sim.signing_secret)
        assert (snapshot.id, snapshot.account) == (event.id, "acct_1")
        assert thin.id != event.id
        assert thin.type == f"v1.{event.type}"
        assert thin.fetch_related_object().id == event.object_id


def test_another_secret_does_not_verify(sim, sdk):
    body, header = sim.signed({"id": "evt_1", "object": "event"}, secret="whsec_other")
    assert sdk.construct_event(body, header, "whsec_other").id == "evt_1"
    with pytest.raises(stripe.SignatureVerificationError):
        sdk.construct_event(body, header, sim.signing_secret)


def test_delivery_can_duplicate_reorder_and_drop(sim, account, hook, inbox):
    def delivered(**options):
        inbox.clear()
        assert sim.deliver(hook, **options) == [202] * len(inbox)
        return [json.loads(body)["id"] for _, body, _ in inbox]

    account.subscribe()
    account.subscribe()
    made = [event.id for event in sim.events]
    assert delivered() == made
    assert delivered() == []
    assert delivered(events=sim.events, drop=1) == []
    assert sorted(delivered(events=sim.events, duplicate=1)) == sorted(made * 2)
    shuffled = delivered(events=sim.events, reorder=True)
    assert shuffled != made
    assert sorted(shuffled) == sorted(made)


def test_delivery_ignores_proxies(sim, account, hook, monkeypatch):
    account.create_customer()
    with serve(Response(status=502)) as proxy:
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "example.com")
        assert sim.deliver(hook) == [202]


def test_each_endpoint_gets_its_own_events_style_and_secret(sim, account, sdk, hook, inbox):
    own = snapshot_endpoint(sdk, f"{hook}/own")
    thin = thin_endpoint(sdk, f"{hook}/thin", events_from=["@accounts"])
    sim.endpoints[snapshot_endpoint(sdk, f"{hook}/off").id].enabled = False
    ours, theirs = account.subscribe(), sim.connected("acct_1").subscribe()
    assert sim.deliver_to_endpoints() == [202, 202]
    assert [path for path, _, _ in inbox] == ["/own", "/thin"]
    assert sdk.construct_event(*inbox[0][1:], own.secret).data.object.id == ours.invoice
    notice = sdk.parse_event_notification(*inbox[1][1:], thin.webhook_endpoint.signing_secret)
    assert notice.related_object.id == theirs.invoice


def test_a_snapshot_endpoint_shows_its_secret_only_once(sim, sdk):
    endpoints = sdk.v1.webhook_endpoints
    made = snapshot_endpoint(sdk, connect=True, api_version="2020-08-27", metadata={"a": "1"})
    assert made.secret == sim.endpoints[made.id].secret
    assert made.application.startswith("ca_")
    endpoints.update(made.id, {"disabled": True})
    endpoints.update(made.id, {"enabled_events": ["*"], "description": "All"})
    found = endpoints.retrieve(made.id)
    assert "secret" not in found
    assert (found.status, found.enabled_events, found.description) == ("disabled", ["*"], "All")
    assert (found.api_version, found.metadata.a) == ("2020-08-27", "1")
    with pytest.raises(stripe.InvalidRequestError, match="api_version"):
        endpoints.update(made.id, {"api_version": "2024-06-20"})
    assert endpoints.delete(made.id).deleted
    assert sim.endpoints == {}


def test_a_thin_destination_hides_what_is_not_included(sim, sdk):
    destinations = sdk.v2.core.event_destinations
    id = thin_endpoint(sdk).id
    assert thin_endpoint(sdk, include=[]).webhook_endpoint.signing_secret is None
    destinations.update(id, {"webhook_endpoint": {"url": "https://example.com/new"}})
    assert destinations.retrieve(id).webhook_endpoint.url is None
    included = destinations.retrieve(id, {"include": ["webhook_endpoint.url"]}).webhook_endpoint
    assert (included.url, included.signing_secret) == ("https://example.com/new", None)
    assert destinations.disable(id).status == "disabled"
    assert destinations.enable(id).status == "enabled"
    destinations.delete(id)
    assert id not in sim.endpoints
    with pytest.raises(stripe.InvalidRequestError, match="events_from"):
        thin_endpoint(sdk, events_from=["self"])


def test_only_version_two_sees_both_styles(sdk):
    snapshot, thin = snapshot_endpoint(sdk).id, thin_endpoint(sdk).id
    assert [each.id for each in sdk.v1.webhook_endpoints.list()] == [snapshot]
    both = sdk.v2.core.event_destinations.list({"limit": 1}).auto_paging_iter()
    assert [each.id for each in both] == [thin, snapshot]
    with pytest.raises(stripe.InvalidRequestError, match="No such"):
        sdk.v1.webhook_endpoints.retrieve(thin)


def test_the_seventeenth_endpoint_is_refused(sdk):
    for _ in range(16):
        snapshot_endpoint(sdk)
    with pytest.raises(stripe.InvalidRequestError, match="maximum of 16"):
        thin_endpoint(sdk)


def test_an_event_name_of_the_other_style_is_refused_by_its_position(sdk):
    snapshot_only = ["v1.invoice.paid", "v1.customer.source.created"]
    thin_only = ["invoice.paid", "refund.succeeded"]
    for call, param in [
        (lambda: thin_endpoint(sdk, enabled_events=snapshot_only), "enabled_events[1]"),
        (lambda: snapshot_endpoint(sdk, enabled_events=thin_only), "enabled_events[1]"),
        (lambda: sdk.v2.core.events.list({"types": snapshot_only}), "types[1]"),
        (lambda: sdk.v1.events.list({"types": thin_only}), "types[1]"),
    ]:
        with pytest.raises(stripe.InvalidRequestError) as refusal:
            call()
        assert refusal.value.param == param


def test_an_api_version_can_be_refused(sim, sdk):
    for year in (2020, 2021, 2022):
        snapshot_endpoint(sdk, api_version=f"{year}-08-01")
    with pytest.raises(stripe.InvalidRequestError, match="at most 3"):
        snapshot_endpoint(sdk, api_version="2023-08-01")
    sim.faults.only_api_version = "2020-08-01"
    with pytest.raises(stripe.InvalidRequestError, match="only 2020"):
        snapshot_endpoint(sdk, api_version="2021-08-01")
    assert snapshot_endpoint(sdk).api_version is None
