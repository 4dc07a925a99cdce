"""The status and the body with which each error is answered."""

from typing import Any

from msgspec import Struct

from billhook import errors
from billhook.aws.telemetry import describe

UNAVAILABLE = 503


class InvalidRequest(errors.BillhookError, ValueError):
    """The body is no JSON object with the call's keywords."""


class RequestTooLarge(errors.BillhookError):
    pass


class UnknownCall(errors.BillhookError):
    pass


class MethodNotAllowed(errors.BillhookError):
    pass


STATUSES: dict[type[Exception], int] = {
    errors.AllowanceExceeded: 402,
    errors.CheckoutNotFound: 404,
    UnknownCall: 404,
    MethodNotAllowed: 405,
    errors.AlreadyOwned: 409,
    errors.CannotChange: 409,
    RequestTooLarge: 413,
    errors.TooManyHolds: 429,
    errors.InvalidSetting: UNAVAILABLE,
    # What `Billing` and `Seller` raise for an argument that cannot work.
    ValueError: 400,
    TypeError: 400,
}
"""The first that fits counts. Any other error is no fault of the request's."""
STRIPE_STATUSES = (400, 402, 404)
"""Stripe's own answers that are about the request, and not about the key or Stripe itself."""


class Failure(Struct, omit_defaults=True):
    """Why a call failed. `error` is the name of the class that Python would have raised.

    `plan` comes with AlreadyOwned, `reason` with CannotChange, and `remaining` with
    AllowanceExceeded.
    """

    error: str
    message: str
    plan: str | None = None
    reason: str | None = None
    remaining: int | None = None


def failure_of(error: Exception) -> tuple[int, Failure]:
    """Return the status and the body for an error. Neither holds a secret or a traceback."""
    name = type(error).__name__
    if hasattr(error, "http_status"):
        return _of_stripe(name, error)
    status = next((s for kind, s in STATUSES.items() if isinstance(error, kind)), UNAVAILABLE)
    if isinstance(error, errors.BillhookError):
        details: dict[str, Any] = {n: vars(error).get(n) for n in ("plan", "reason", "remaining")}
        return status, Failure(name, str(error), **details)
    if status != UNAVAILABLE:
        return status, Failure(name, str(error))
    cause, detail = describe(error)
    return status, Failure(name, detail if cause == "aws_error" else "The API's log says why.")


def _of_stripe(name: str, error: Any) -> tuple[int, Failure]:
    if error.http_status in STRIPE_STATUSES:
        return error.http_status, Failure(name, error.user_message or "Stripe refused it.")
    if getattr(error.error, "code", None) == "account_invalid":
        return 404, Failure(name, "No such account is connected.")
    # Stripe's text for a key that it refuses quotes a part of the key.
    if error.http_status in (401, 403):
        return UNAVAILABLE, Failure(name, "Stripe refused the selling key. Run `billhook doctor`.")
    return UNAVAILABLE, Failure(name, "Stripe is busy or cannot be reached. Try again.")
