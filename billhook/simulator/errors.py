"""The errors that the simulated API answers with."""

from typing import Any


class ApiError(Exception):
    def __init__(self, status: int, message: str, **details: Any) -> None:
        super().__init__(message)
        self.status = status
        self.headers: dict[str, str] = {}
        kind = "api_error" if status >= 500 else "invalid_request_error"
        self.body = {"error": {"type": kind, "message": message, **details}}


def no_such(kind: str, id: str, status: int = 404, param: str = "id") -> ApiError:
    return ApiError(status, f"No such {kind}: '{id}'", code="resource_missing", param=param)


def missing(param: str) -> ApiError:
    return ApiError(400, f"Missing required param: {param}.", code="parameter_missing", param=param)


def not_simulated(param: str, how: str = "") -> ApiError:
    what = f"{param} {how}".strip()
    message = f"Stripe accepts {what}, but that affects what is paid and is not simulated."
    return ApiError(400, message, param=param)


def too_many(reason: str, message: str = "Request rate limit exceeded.") -> ApiError:
    error = ApiError(429, message, code="rate_limit")
    error.headers["Stripe-Rate-Limited-Reason"] = reason
    return error
