"""The checks of Stripe's webhook endpoints: their state, event types and signing secrets."""

from collections.abc import Iterator

from billhook.cli.doctor.findings import Finding
from billhook.cli.event_types import unsendable_types, wanted_types
from billhook.cli.keyring import Keyring
from billhook.cli.output import counted
from billhook.cli.target import Target
from billhook.stripe.api import StripeApi
from billhook.stripe.endpoints import Endpoint, list_endpoints


def check_endpoints(target: Target, api: StripeApi) -> Iterator[Finding]:
    url, reconnect = target.deployment.webhook_url, f"Run {target.command('connect')}."
    endpoints = list_endpoints(api)
    ours = [each for each in endpoints if each.url in target.deployment.webhook_urls]
    enabled = [each for each in ours if each.enabled]
    scopes = [each.connect for each in enabled]
    if all(each.connect for each in ours):
        fix = f"{reconnect} If Stripe sends to a domain of your own, first deploy with public_url."
        yield Finding("endpoint", "problem", f"Stripe has no endpoint for {url}.", fix)
    if len(scopes) > len(set(scopes)) or len({each.thin for each in enabled}) > 1:
        detail = f"These overlap or differ in style: {', '.join(each.id for each in enabled)}."
        yield Finding("endpoint", "problem", detail, reconnect)
    if not any(each.connect for each in ours) and any(target.store.accounts.covered()):
        detail = "Connected accounts have sent events, but have no endpoint now."
        yield Finding("endpoint", "warning", detail, f"Run {target.command('connect --connect')}.")
    keyring = Keyring(target, endpoints)
    for each in ours:
        # A disabled one does no harm while another does its job.
        if each.enabled or each.connect not in scopes:
            yield _state(target, each)
            yield _types(target, each)
            yield _secret(target, keyring, each)


def _state(target: Target, endpoint: Endpoint) -> Finding:
    mode, connect = target.deployment.mode, target.command("connect")
    if endpoint.livemode != (mode == "live"):
        detail = f"{endpoint.id} is not in {mode} mode, so its events are ignored."
        return Finding("endpoint", "problem", detail, f"Run {connect} with a {mode} key.")
    if not endpoint.enabled:
        fix = f"Run {connect}, then {target.command('reconcile')}."
        return Finding("endpoint", "problem", f"{endpoint.id} is disabled.", fix)
    if endpoint.url != target.deployment.webhook_url:
        detail = f"{endpoint.id} sends to {endpoint.url}, and not to public_url."
        return Finding("endpoint", "warning", detail, f"Run {connect}, which moves it.")
    style = "thin" if endpoint.thin else "snapshot"
    whose = " of connected accounts" if endpoint.connect else ""
    return Finding("endpoint", "ok", f"{endpoint.id} sends {style} events{whose}.")


def _types(target: Target, endpoint: Endpoint) -> Finding:
    wanted = set(wanted_types(target.deployment, thin=endpoint.thin))
    sent, fix = set(endpoint.enabled_events), f"Run {target.command('connect')}."
    if "*" not in sent and (missing := sorted(wanted - sent)):
        detail = f"{endpoint.id} lacks {', '.join(missing)}."
        return Finding("event_types", "problem", detail, fix)
    if left_out := unsendable_types(target.deployment, thin=endpoint.thin):
        detail = f"Only a thin endpoint can send {', '.join(left_out)}."
        return Finding("event_types", "warning", detail, f"Run {target.command('connect --thin')}.")
    if extra := sorted(sent - wanted):
        detail = f"{endpoint.id} also sends {', '.join(extra)}, which billhook ignores."
        return Finding("event_types", "warning", detail, fix)
    return Finding("event_types", "ok", f"{endpoint.id} has the {len(wanted)} types it needs.")


def _secret(target: Target, keyring: Keyring, endpoint: Endpoint) -> Finding:
    rotate = f"rotate-secret --endpoint {endpoint.id}"
    store = f"Reveal its secret in Stripe's Dashboard, and give it to {target.command(rotate)}."
    if keyring.lacks(endpoint):
        detail = f"No stored signing secret is that of {endpoint.id}."
        return Finding("signing_secret", "problem", detail, store)
    if not keyring.fingerprinted(endpoint):
        detail = f"{endpoint.id} has no fingerprint to compare the stored secret with."
        return Finding("signing_secret", "warning", detail, store)
    if old := len(keyring.of(endpoint)) - 1:
        detail = f"{endpoint.id} still has {counted(old, 'old secret')} stored."
        fix = f"Once Stripe has expired it, run {target.command(f'{rotate} --retire')}."
        return Finding("signing_secret", "warning", detail, fix)
    return Finding("signing_secret", "ok", f"The stored secret is that of {endpoint.id}.")
