"""The faults of a stack's set-up that show at once, before anything is made in Stripe."""

from billhook.cli.event_types import wanted_types
from billhook.cli.keyring import Keyring
from billhook.cli.permissions import HOW_TO_ALLOW, lacking_permissions
from billhook.cli.target import Target
from billhook.cli.verify.report import Stuck
from billhook.errors import SecretNotSet, StripeKeyRefused, StripeNotFound
from billhook.formats.cursors import EndpointCursor
from billhook.stripe.api import path_of
from billhook.stripe.endpoints import Endpoint, list_endpoints
from billhook.stripe.reader import CUSTOMERS


def check_key(target: Target) -> str:
    """Check that Stripe takes the stack's own key, and lets it read what the functions read."""
    entitlements, thin = target.deployment.entitlements, target.cursors.get(EndpointCursor).thin
    try:
        lacking = lacking_permissions(target.stripe(), entitlements=entitlements, thin=thin)
    except (SecretNotSet, StripeKeyRefused):
        raise Stuck(
            "The stack has no test key that Stripe accepts.", how_to_set_key(target)
        ) from None
    if lacking:
        raise Stuck(f"The stack's key may not read {lacking}.", HOW_TO_ALLOW)
    return "The stack's key may read what billhook needs."


def check_endpoint(target: Target) -> str:
    """Check that Stripe has an endpoint for the stack, with all its types and a stored secret."""
    connect = f"Run {target.command('connect')}."
    endpoints = list_endpoints(target.stripe())
    ours = [e for e in endpoints if e.url in target.deployment.webhook_urls and not e.connect]
    endpoint = next((each for each in ours if each.enabled), None)
    if not endpoint:
        raise Stuck("Stripe has no enabled endpoint for this stack.", connect)
    if missing := _missing_types(target, endpoint):
        raise Stuck(f"{endpoint.id} does not send {', '.join(missing)}.", connect)
    if Keyring(target, endpoints).lacks(endpoint):
        raise Stuck(
            f"The stored signing secret is not that of {endpoint.id}.", how_to_set_secret(target)
        )
    style = "thin" if endpoint.thin else "snapshot"
    return f"{endpoint.id} sends {style} events of every type that billhook needs."


def check_same_sandbox(target: Target, customer_id: str) -> None:
    """Check that the stack's key sees a customer that the other key has made."""
    try:
        target.stripe().get(object, path_of(CUSTOMERS, customer_id))
    except StripeNotFound:
        raise Stuck(
            "The key that you gave is of another sandbox than the stack's own key.",
            "Give a key of the sandbox to which the stack is connected.",
        ) from None


def how_to_set_key(target: Target) -> str:
    if target.is_local:
        return "Start `billhook dev` again with the right STRIPE_SECRET_KEY."
    return f"Run {target.command('connect')} with a test key. It can take a minute to be used."


def how_to_set_secret(target: Target) -> str:
    if target.is_local:
        return (
            "Start `billhook dev` again with the signing secret from `stripe listen "
            "--print-secret` in STRIPE_WEBHOOK_SECRET, and run the `stripe listen` that it prints."
        )
    return (
        "Reveal the endpoint's signing secret in Stripe's Dashboard, and give it to "
        f"{target.command('rotate-secret')}."
    )


def _missing_types(target: Target, endpoint: Endpoint) -> list[str]:
    if "*" in endpoint.enabled_events:
        return []
    wanted = wanted_types(target.deployment, thin=endpoint.thin)
    return [name for name in wanted if name not in endpoint.enabled_events]
