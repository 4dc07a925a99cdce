"""The CDK construct. It needs the `cdk` extra."""

import shlex
from importlib import metadata

try:
    from billhook.infra.webhooks import StripeWebhooks
except ModuleNotFoundError as error:
    # By their own names: on a package index, "billhook" may be somebody else's.
    _packages = [
        requirement.partition(";")[0].strip()
        for requirement in metadata.requires("billhook") or ()
        if requirement.endswith('extra == "cdk"')
    ]
    raise ModuleNotFoundError(
        f"billhook.infra needs the cdk extra ({error}). Run: pip install {shlex.join(_packages)}",
        name=error.name,
    ) from None

__all__ = ["StripeWebhooks"]
