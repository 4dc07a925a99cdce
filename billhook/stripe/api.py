"""Requests to Stripe through its SDK: pinned, paced, and with errors that are safe to log."""

import logging
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

import requests
import stripe

from billhook import errors
from billhook.stripe.objects import Listing, Object, Page, decode, decode_listing
from billhook.system.clock import Clock

API_VERSION = "2026-12-16.endive"
TIMEOUT_SECONDS = (3, 8)
"""To connect, and to read."""
PAGE_SIZE = 100
SMALLEST_PAGE = 10

T = TypeVar("T")
Listed = TypeVar("Listed", bound=Object)

stripe.enable_telemetry = False
# Below this level the SDK logs responses, and error texts that quote the key.
logging.getLogger("stripe").setLevel(logging.WARNING)


class Scope(NamedTuple):
    """Whose objects to read: the platform's own, or a connected account's."""

    account: str | None = None
    context: str | None = None


PLATFORM = Scope()


class StripeApi:
    def __init__(
        self,
        api_key: Callable[[], str],
        base_url: str,
        *,
        reads_per_second: float,
        clock: Clock,
        transport: stripe.HTTPClient | None = None,
    ) -> None:
        self.api_key = api_key
        self._client = stripe.StripeClient(
            "",  # Each request brings the current one.
            stripe_version=API_VERSION,
            base_addresses={"api": base_url},
            # The queue retries, with a backoff that the SDK's would only hold up.
            max_network_retries=0,
            http_client=transport or stripe.RequestsClient(timeout=TIMEOUT_SECONDS),
        )
        self.reads_per_second = reads_per_second
        self.requests_sent = 0
        self._clock = clock
        self._free_at = clock.now()

    def get(self, kind: type[T], path: str, scope: Scope = PLATFORM, **params: Any) -> T:
        return self.request(kind, "get", path, scope, **params)

    def page(self, kind: type[T], path: str, scope: Scope = PLATFORM, **params: Any) -> Listing[T]:
        """Read one page of a list. An object that cannot be decoded is skipped and named."""
        try:
            page = self.get(Page[Any], path, scope, **{"limit": PAGE_SIZE} | params)
        except errors.StripeUndecodable:
            raise errors.StripeUnavailable(f"GET {path} gave no list.") from None
        return decode_listing(page, kind)

    def pages(
        self, kind: type[T], path: str, scope: Scope = PLATFORM, **params: Any
    ) -> Iterator[Listing[T]]:
        while True:
            page = self.page(kind, path, scope, **params)
            yield page
            if not (page.has_more and page.last_id):
                return
            params["starting_after"] = page.last_id

    def request(
        self, kind: type[T], method: str, path: str, scope: Scope = PLATFORM, **params: Any
    ) -> T:
        """Send one request. Raises a `StripeFailure` whose text is safe to log."""
        params = {name: value for name, value in params.items() if value is not None}
        if scope.context:
            params["stripe_context"] = scope.context
        elif scope.account:
            params["stripe_context" if path.startswith("/v2/") else "stripe_account"] = (
                scope.account
            )
        params["api_key"] = self.api_key()
        what = f"{method.upper()} {path.partition('?')[0]}"
        self._pace()
        self.requests_sent += 1
        try:
            return decode(self._send(method, path, params), kind)
        except stripe.StripeError as error:
            raise _classify_error(error, what, scope) from None
        except errors.StripeUndecodable as error:
            raise errors.StripeUndecodable(f"{what} gave an odd object: {error}.") from None

    def _send(self, method: str, path: str, params: dict[str, Any]) -> Any:
        try:
            return self._client.raw_request(method, path, **params).data
        except stripe.APIConnectionError as error:
            # A pooled connection goes stale while Lambda keeps the function frozen.
            cause = error.__cause__
            broken = isinstance(cause, requests.ConnectionError)
            if method != "get" or not broken or isinstance(cause, requests.Timeout):
                raise
        return self._client.raw_request(method, path, **params).data

    def _pace(self) -> None:
        now = self._clock.now()
        start = max(now, self._free_at)
        self._free_at = start + timedelta(seconds=1 / self.reads_per_second)
        if start > now:
            self._clock.sleep((start - now).total_seconds())


def smaller_page(size: int) -> int:
    """Return the size to try after a failure. Expanded lists are slow, and Stripe limits them."""
    return min(size, max(size // 2, SMALLEST_PAGE))


def larger_page(size: int) -> int:
    return min(size + SMALLEST_PAGE, PAGE_SIZE)


def path_of(collection: str, id: str, *more: str) -> str:
    return "/".join((collection, quote(id, safe=""), *more))


def _classify_error(error: stripe.StripeError, what: str, scope: Scope) -> errors.StripeFailure:
    """Name the failure without Stripe's own text, which can quote the key or a customer's data."""
    status, code = error.http_status, getattr(error.error, "code", None)
    if status is None:
        return errors.StripeUnavailable(f"{what} timed out or could not connect.")
    answer = f"{what} gave {status}" + (
        f" (request {error.request_id})" if error.request_id else ""
    )
    if isinstance(error, stripe.RateLimitError):
        return errors.StripeRateLimited(f"{answer}: Stripe's rate limit.")
    if scope.account and status in (401, 403) and code == "account_invalid":
        return errors.StripeAccountGone(f"{answer}: the account is no longer connected.")
    if status == 401:
        return errors.StripeKeyRefused(f"{answer}: the API key is wrong. Run `billhook connect`.")
    if status == 403:
        return errors.StripeForbidden(f"{answer}: the API key lacks a permission or the account.")
    if status == 404 or error.code == "resource_missing":
        return errors.StripeNotFound(f"{answer}: no such object. Is the key another account's?")
    if status == 400:
        return errors.StripeRequestInvalid(
            f"{answer}: {error.code or 'invalid request'}.",
            param=getattr(error.error, "param", None),
            code=error.code,
        )
    return errors.StripeUnavailable(f"{answer}.")
