"""Sync at once for `Billing`, so that the app needs no Stripe key and no write access."""

from collections.abc import Callable
from typing import Any

import msgspec

from billhook.aws.telemetry import Telemetry, describe
from billhook.bulk.runner import CopyingRunner
from billhook.errors import CheckoutNotFound, StripeAccountGone, StripeNotFound
from billhook.formats.checkout_call import NOT_FOUND, CheckoutAnswer, CheckoutRequest, SyncRequest
from billhook.formats.settings import StripeReaderSettings
from billhook.functions.checkout.calls import Calls
from billhook.sync import wiring
from billhook.system.clock import Clock


class Checkout:
    def __init__(
        self, settings: StripeReaderSettings, client: Callable[[str], Any], clock: Clock
    ) -> None:
        self._sync = Calls(wiring.parts(settings, client, clock), CopyingRunner())
        self._telemetry = Telemetry(settings.deployment)

    def __call__(self, event: dict[str, Any], context: object = None) -> Any:
        return msgspec.to_builtins(self._answer(event))

    def _answer(self, event: dict[str, Any]) -> CheckoutAnswer:
        try:
            return self._sync_now(event) if "sync" in event else self._return(event)
        except (msgspec.ValidationError, CheckoutNotFound):
            # The id came from a URL, so it stays out of the log too.
            self._telemetry.info("Checkout not found")
            return CheckoutAnswer(error=NOT_FOUND)
        except Exception as error:  # noqa: BLE001 - Lambda would log its text, which may be private.
            cause, detail = describe(error)
            self._telemetry.warn("Checkout failed", cause=cause, detail=detail)
            return CheckoutAnswer(error=cause)

    def _return(self, event: dict[str, Any]) -> CheckoutAnswer:
        request = msgspec.convert(event, CheckoutRequest)
        session_id = request.session_id
        try:
            result = self._sync.return_from_checkout(
                request.account, session_id, request.expected_user
            )
        except (StripeNotFound, StripeAccountGone):
            raise CheckoutNotFound from None
        self._telemetry.info("Checkout synced", object_id=session_id, state=result.state)
        return CheckoutAnswer(result=result)

    def _sync_now(self, event: dict[str, Any]) -> CheckoutAnswer:
        request = msgspec.convert(event, SyncRequest)
        if request.sync == "user":
            answer = CheckoutAnswer(access=self._sync.sync_user(request.account, request.id))
        else:
            answer = CheckoutAnswer(invoice=self._sync.sync_invoice(request.account, request.id))
        # A user's id can be an e-mail address, so no id goes into the log.
        self._telemetry.info(f"{request.sync.capitalize()} synced")
        return answer
