"""What a command asks of a person. A script answers with --yes and environment variables."""

import getpass
import os
import sys

from billhook.aws.secrets import api_key
from billhook.cli.exits import Misuse, wrong_mode
from billhook.cli.output import errors, plain
from billhook.errors import BillhookError, SecretNotSet, StripeKeyRefused
from billhook.formats.settings import Mode

KEY_VARIABLE = "STRIPE_SECRET_KEY"


def confirm(what: str, *, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise Misuse(f"{what} Pass --yes to go ahead.")
    errors.print(plain(f"{what} Go ahead? [y/N] "), end="", soft_wrap=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise BillhookError("Nothing was changed.")


def ask_api_key(mode: Mode, stored: str | None = None, variable: str = KEY_VARIABLE) -> str:
    """Take a Stripe key of this mode from the environment or a prompt, or else keep `stored`."""
    prompt = f"Stripe {mode} API key" + (" (Enter keeps the stored one)" if stored else "")
    try:
        return api_key(secret_from(variable, prompt) or stored or "", mode)
    except SecretNotSet:
        raise Misuse(
            f"Give a Stripe API key that starts with sk_{mode}_ or rk_{mode}_, "
            f"in {variable} or at the prompt."
        ) from None
    except StripeKeyRefused:
        raise StripeKeyRefused(f"{wrong_mode(mode)} Give a {mode} key.") from None


def secret_from(variable: str, prompt: str) -> str:
    """Read a secret from the environment, or else at a hidden prompt. It may be empty."""
    given = os.environ.get(variable, "").strip()
    if given or not sys.stdin.isatty():
        return given
    try:
        return getpass.getpass(f"{prompt}: ").strip()
    except EOFError:
        return ""
