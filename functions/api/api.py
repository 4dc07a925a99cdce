"""Serve `Billing` and `Seller` over HTTP. API Gateway has already checked the caller with IAM."""

import base64
from collections.abc import Callable
from typing import Any

import msgspec

from billhook.aws.secrets import CachedSecret, api_key
from billhook.aws.telemetry import Telemetry, describe
from billhook.client import Billing
from billhook.errors import SecretNotSet, StripeKeyRefused
from billhook.formats.api_calls import DOCUMENT_PATH, served
from billhook.formats.settings import ApiSettings
from billhook.functions.api import openapi
from billhook.functions.api.failures import (
    UNAVAILABLE,
    MethodNotAllowed,
    RequestTooLarge,
    UnknownCall,
    failure_of,
)
from billhook.functions.api.operations import Operation
from billhook.selling import Seller
from billhook.selling.api import sdk
from billhook.system.clock import Clock

MAX_BODY_BYTES = 100_000
STRIPE_TIMEOUT_SECONDS = 10
"""The SDK would wait 80 s, and API Gateway gives up after 30."""

# Stripe's objects are the only results that msgspec does not know.
_ENCODER = msgspec.json.Encoder(enc_hook=lambda result: result.to_dict())


class Api:
    def __init__(
        self, settings: ApiSettings, billing: Billing, client: Callable[[str], Any], clock: Clock
    ) -> None:
        self._settings, self._billing = settings, billing
        self._telemetry = Telemetry(settings.deployment)
        secret_id = settings.selling_key_secret_id
        self._key = CachedSecret(client("secretsmanager"), secret_id, clock) if secret_id else None
        self._sellers: dict[str, Seller] = {}
        self._operations = {e.path: Operation.of(e) for e in served(selling=bool(secret_id))}

    def __call__(self, event: dict[str, Any], context: object = None) -> dict[str, Any]:
        path = event["rawPath"]
        try:
            return _response(200, self._answer(path, event))
        except Exception as error:  # noqa: BLE001 - Lambda would log its text, which may be private.
            status, failure = failure_of(error)
            if status == UNAVAILABLE:
                cause, detail = describe(error)
                self._telemetry.warn("Call failed", call=path, cause=cause, detail=detail)
            allow = {"allow": _method_of(path)} if isinstance(error, MethodNotAllowed) else {}
            return _response(status, failure, **allow)

    def _answer(self, path: str, event: dict[str, Any]) -> object:
        if path != DOCUMENT_PATH and path not in self._operations:
            raise UnknownCall(
                f"There is no such call. {DOCUMENT_PATH} lists them, and has Seller's only if the "
                "stack has a selling_key_secret."
            )
        if event["requestContext"]["http"]["method"] != _method_of(path):
            raise MethodNotAllowed(f"Use {_method_of(path)}.")
        if path == DOCUMENT_PATH:
            return openapi.document(list(self._operations.values()))
        operation = self._operations[path]
        keywords = operation.keywords(_body(event))
        service = self._billing if operation.call.service == "billing" else self._seller()
        return getattr(service, operation.call.name)(**keywords)

    def _seller(self) -> Seller:
        """Return the seller for the key that is stored now. It keeps what it has read of Stripe."""
        assert self._key
        mode = self._settings.mode
        try:
            key = api_key(self._key.value(), mode)
        except (SecretNotSet, StripeKeyRefused):
            raise SecretNotSet(
                f"No selling key for {mode} mode is stored. Run `billhook connect --selling-key`."
            ) from None
        if not (seller := self._sellers.get(key)):
            stripe = sdk().StripeClient(
                key,
                base_addresses={"api": self._settings.stripe_api},
                http_client=sdk().RequestsClient(timeout=STRIPE_TIMEOUT_SECONDS),
                max_network_retries=1,
            )
            seller = Seller(self._billing, stripe)
            self._sellers = {key: seller}
        return seller


def _method_of(path: str) -> str:
    return "GET" if path == DOCUMENT_PATH else "POST"


def _body(event: dict[str, Any]) -> bytes:
    text: str = event.get("body") or ""
    body = base64.b64decode(text) if event.get("isBase64Encoded") else text.encode()
    if len(body) > MAX_BODY_BYTES:
        raise RequestTooLarge(f"The body is over the limit of {MAX_BODY_BYTES:,} bytes.")
    return body


def _response(status: int, body: object, **headers: str) -> dict[str, Any]:
    return {
        "statusCode": status,
        "headers": {"content-type": "application/json", "cache-control": "no-store", **headers},
        "body": _ENCODER.encode(body).decode(),
    }
