"""The event types that a deployment's endpoint must send."""

from billhook.formats.deployment import Deployment
from billhook.formats.routes import THIN_PREFIX, subscribed_types


def wanted_types(deployment: Deployment, *, thin: bool) -> list[str]:
    """List the handled and forwarded types, spelled for the endpoint's payload style."""
    return subscribed_types(deployment, thin=thin)


def unsendable_types(deployment: Deployment, *, thin: bool) -> list[str]:
    """List the types in `forward_events` that an endpoint of this style is never asked for."""
    wanted = {name.removeprefix(THIN_PREFIX) for name in wanted_types(deployment, thin=thin)}
    return [name for name in deployment.forward_events if name not in wanted]
