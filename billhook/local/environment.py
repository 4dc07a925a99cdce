"""The variables that the local pipeline reads, and those that point an app at it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from dotenv import dotenv_values

from billhook.aws import secrets
from billhook.errors import InvalidSetting, SecretNotSet
from billhook.formats import catalog
from billhook.formats.settings import Mode
from billhook.formats.urls import is_safe_for_a_key
from billhook.local.loopback import REGION
from billhook.local.pipeline import Pipeline, StripeAccess
from billhook.local.server import HOST

STRIPE_API = "https://api.stripe.com"
SANDBOX_READS_PER_SECOND = 10
LOOPBACK = f"{HOST},localhost"
KEY, SECRET = "STRIPE_SECRET_KEY", "STRIPE_WEBHOOK_SECRET"


def variables() -> dict[str, str]:
    """The environment wins over `.env`, and a blank value counts as none."""
    try:
        saved = dotenv_values(".env", encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidSetting(".env is not UTF-8. Save it as UTF-8.") from None
    pairs = [*saved.items(), *os.environ.items()]
    return {name: value for name, value in pairs if value and value.strip()}


def stripe_access(given: Mapping[str, str], api_url: str | None) -> StripeAccess | None:
    """The Stripe that the user has named, or None for the simulated one."""
    missing = [name for name in (KEY, SECRET) if name not in given]
    if len(missing) == 2 and not api_url:
        return None
    if missing:
        raise InvalidSetting(
            f"{' and '.join(missing)} must be set too, in the environment or in .env. "
            f"For the simulated Stripe, leave out {KEY}, {SECRET} and --stripe-api."
        )
    if api_url and not is_safe_for_a_key(api_url):
        raise InvalidSetting(
            f"--stripe-api needs a whole URL, such as http://{HOST}:12111. It is sent the API key. "
            "Use https, or http on loopback."
        )
    mode: Mode = "live" if "_live_" in given[KEY] else "test"
    try:
        api_key = secrets.api_key(given[KEY], mode)
    except SecretNotSet:
        raise InvalidSetting(
            f"{KEY} must start with sk_test_, rk_test_, rkcs_test_, sk_live_ or rk_live_."
        ) from None
    try:
        signing_secret = " ".join(secrets.signing_secrets(given[SECRET]))
    except SecretNotSet:
        raise InvalidSetting(
            f"{SECRET} must start with whsec_, as `stripe listen` prints it."
        ) from None
    access = StripeAccess(
        api_url=(api_url or STRIPE_API).rstrip("/"),
        api_key=api_key,
        signing_secret=signing_secret,
        mode=mode,
    )
    return access if api_url else replace(access, reads_per_second=SANDBOX_READS_PER_SECOND)


def for_app(pipeline: Pipeline) -> dict[str, str]:
    """The variables with which an app's boto3, `Billing` and Stripe client use this pipeline."""
    return {
        "AWS_ENDPOINT_URL": pipeline.emulator.url,
        "AWS_REGION": REGION,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_ACCESS_KEY_ID": "local",
        "AWS_SECRET_ACCESS_KEY": "local",
        "BILLHOOK_TABLE": pipeline.deployment.state_table,
        "STRIPE_API": pipeline.stripe.api_url,
        KEY: pipeline.stripe.api_key,
        **catalog_variable(pipeline.options),
    }


def catalog_variable(given: Mapping[str, str]) -> dict[str, str]:
    """The catalog's variable, if it is set, with a path that holds in any folder."""
    path = given.get(catalog.VARIABLE, "").strip()
    return {catalog.VARIABLE: str(Path(path).expanduser().absolute())} if path else {}


def without_aws(given: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in given.items() if not name.startswith("AWS_")}


@contextmanager
def sealed() -> Iterator[None]:
    """Hide the user's AWS set-up from moto's own sessions, and keep loopback away from proxies."""
    kept = without_aws(os.environ)
    unproxied = ",".join(filter(None, (kept.get("no_proxy"), kept.get("NO_PROXY"), LOOPBACK)))
    local = {
        "AWS_ACCESS_KEY_ID": "local",
        "AWS_SECRET_ACCESS_KEY": "local",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": unproxied,
    }
    with patch.dict(os.environ, kept | local, clear=True):
        yield
