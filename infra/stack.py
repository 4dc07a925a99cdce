"""One stack for each environment in cdk.json."""

import inspect
import json
import os
import re
from difflib import get_close_matches

from aws_cdk import App, Stack

from billhook.errors import InvalidSetting
from billhook.formats import catalog
from billhook.infra.webhooks import StripeWebhooks

SETTINGS = inspect.getfullargspec(StripeWebhooks.__init__).kwonlyargs


def add_stacks(app: App) -> None:
    environments = app.node.try_get_context("environments")
    if not isinstance(environments, dict) or not environments:
        raise InvalidSetting(
            'cdk.json: "context" needs "environments", such as {"dev": {"mode": "test"}}.'
        )
    for name, settings in environments.items():
        try:
            _add_stack(app, name, settings)
        except InvalidSetting as error:
            raise InvalidSetting(f"cdk.json, environment {name!r}: {error}") from None


def _add_stack(app: App, name: str, settings: object) -> None:
    if name == "local":
        raise InvalidSetting("choose another name, since `--env local` means `billhook dev`.")
    if not re.fullmatch(r"[A-Za-z0-9-]+", name):
        raise InvalidSetting("use only letters, digits and hyphens in the name.")
    if not isinstance(settings, dict):
        raise InvalidSetting('give it settings, such as {"mode": "test"}.')
    for setting in settings:
        if setting not in SETTINGS:
            close = get_close_matches(setting.lower(), SETTINGS, n=1)
            advice = f"Did you mean {close[0]!r}?" if close else f"Use {', '.join(SETTINGS)}."
            raise InvalidSetting(f"{setting!r} is no setting. {advice}")
    if "mode" not in settings:
        raise InvalidSetting("mode is missing. Use 'live' or 'test'.")
    if settings.get("catalog") is None and (path := os.environ.get(catalog.VARIABLE, "").strip()):
        # If a deploy went by the variable, one from a shell without it would take away every plan.
        raise InvalidSetting(
            f"{catalog.VARIABLE} is set, but a deploy goes by cdk.json alone. "
            f'Add "catalog": {json.dumps(path)} there, or "catalog": {{}} for a stack without one.'
        )
    stack = Stack(app, f"Billhook-{name}", description="Stripe webhooks, by billhook")
    StripeWebhooks(stack, "Billing", **settings)
