"""The checks of Stripe's side: the API key, its permissions, and then the endpoints."""

from collections.abc import Iterator

from billhook.aws.secrets import api_key
from billhook.cli.doctor.endpoint_checks import check_endpoints
from billhook.cli.doctor.findings import Finding, guarded
from billhook.cli.exits import wrong_mode
from billhook.cli.permissions import HOW_TO_ALLOW, lacking_permissions
from billhook.cli.selling_key import fault_of
from billhook.cli.target import Target
from billhook.errors import SecretNotSet, StripeKeyRefused
from billhook.formats.cursors import EndpointCursor


def check_stripe(target: Target) -> Iterator[Finding]:
    mode = target.deployment.mode
    try:
        api = target.stripe()
    except SecretNotSet:
        yield _bad_key(target, "No Stripe API key is stored yet.")
        return
    except StripeKeyRefused:
        yield _bad_key(target, wrong_mode(mode))
        return
    thin = target.cursors.get(EndpointCursor).thin
    try:
        lacking = lacking_permissions(api, entitlements=target.deployment.entitlements, thin=thin)
    except StripeKeyRefused:
        yield _bad_key(target, "Stripe gave 401: the API key is wrong, expired or revoked.")
        return
    yield Finding("api_key", "ok", f"Stripe accepts the {mode} key.")
    if lacking:
        yield Finding("permissions", "problem", f"The key may not read {lacking}.", HOW_TO_ALLOW)
    else:
        yield Finding("permissions", "ok", "The key may read all that billhook needs.")
    # `billhook dev` has no endpoint: events come from the simulated Stripe or `stripe listen`.
    if not target.is_local:
        yield from guarded("endpoint", check_endpoints(target, api))


def check_selling_key(target: Target) -> Iterator[Finding]:
    secret_id, mode = target.deployment.selling_key_secret_id, target.deployment.mode
    if not secret_id:
        return
    try:
        fault = fault_of(target, api_key(target.secret(secret_id), mode))
    except (SecretNotSet, StripeKeyRefused):
        fault = f"No selling key is stored that Stripe accepts for {mode} mode."
    if fault:
        fix = f"Give a key that may sell to {target.command('connect --selling-key')}."
        yield Finding("selling_key", "problem", fault, fix)
    else:
        yield Finding("selling_key", "ok", f"Stripe accepts the {mode} selling key.")


def _bad_key(target: Target, detail: str) -> Finding:
    fix = f"Run {target.command('connect')} with a {target.deployment.mode} key."
    if target.is_local:
        fix = "Start `billhook dev` again with the right STRIPE_SECRET_KEY."
    return Finding("api_key", "problem", detail, fix)
