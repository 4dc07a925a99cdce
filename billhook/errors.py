"""Every error that billhook raises. No message holds a payload, a name or a secret."""

from typing import Any, ClassVar


class BillhookError(Exception):
    """The base class of every error that billhook raises."""

    cause: ClassVar[str] = "error"
    """A stable name for logs and for grouping dead letters."""

    permanent: ClassVar[bool] = False
    """Whether waiting is unlikely to help, so that a person should look soon."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Python's default calls the class with `args`, which a subclass's `__init__` may not take.
        return Exception.__new__, (type(self), *self.args), vars(self)


class InvalidSetting(BillhookError, ValueError):
    """A setting is missing or has a value that cannot work. The message names it."""

    cause = "invalid_setting"


class SecretNotSet(BillhookError):
    cause = "secret_not_set"


class Refused(BillhookError):
    """A request that the receiver turns away. The message is the fixed reason."""


class BadSignature(Refused):
    pass


class SignatureMismatch(BadSignature):
    pass


class NotAnEvent(Refused):
    pass


class UnreadableMessage(BillhookError):
    cause = "unreadable_message"
    permanent = True


class UnknownEventType(BillhookError):
    """A queued event is of a type that this deployment neither handles nor forwards."""

    cause = "unknown_event_type"
    permanent = True


class UnknownFormat(BillhookError):
    """A row or change that this release of billhook cannot read."""

    cause = "unknown_format"
    permanent = True


class RowTooLarge(BillhookError):
    cause = "row_too_large"
    permanent = True


class StoreThrottled(BillhookError):
    """DynamoDB kept leaving the rows of a batch unread."""

    cause = "store_throttled"


class IndexNotReady(BillhookError):
    """DynamoDB is still building the index of users' lists, as it does after an upgrade."""

    cause = "index_not_ready"


class Contention(BillhookError):
    """Other workers, or Stripe itself, kept changing the subject."""

    cause = "contention"


class SubjectChanged(Contention):
    """Somebody else committed first, so what was fetched may be old."""


class CommitCollided(Contention):
    """A user's row changed, or DynamoDB was busy. What was fetched still holds."""


class StripeFailure(BillhookError):
    pass


class StripeUnavailable(StripeFailure):
    cause = "stripe_unavailable"


class StripeRateLimited(StripeFailure):
    cause = "stripe_rate_limited"


class StripeKeyRefused(StripeFailure):
    cause = "stripe_key_refused"


class StripeForbidden(StripeFailure):
    cause = "stripe_forbidden"


class StripeAccountGone(StripeForbidden):
    """A connected account has disconnected, or no longer exists."""


class StripeNotFound(StripeFailure):
    cause = "stripe_not_found"
    permanent = True


class StripeRequestInvalid(StripeFailure):
    """Stripe refused the request itself. `param` and `code` are Stripe's, where it gave them."""

    cause = "stripe_request_invalid"
    permanent = True

    def __init__(self, message: str, *, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.param = param
        self.code = code


class StripeUndecodable(StripeFailure):
    """One of Stripe's objects lacks a field that billhook needs, or holds what no text can."""

    cause = "stripe_undecodable"
    permanent = True


class ReadLags(StripeFailure):
    """A read from Stripe contradicts its event or an earlier read, so it may be out of date."""

    cause = "stripe_read_lags"

    def __init__(self, message: str, *, retry_after: float | None = None) -> None:
        """Without `retry_after`, in seconds, lag no longer explains it: it is a failure."""
        super().__init__(message)
        self.retry_after = retry_after


class CheckoutError(BillhookError):
    """The base of what `Billing.sync_checkout`, `sync_user` and `sync_invoice` raise."""


class CheckoutNotFound(CheckoutError):
    """The id is malformed, unknown or another user's. On purpose, these look alike."""

    def __init__(self) -> None:
        super().__init__("No such Checkout session.")


class CheckoutUnavailable(CheckoutError):
    """Stripe cannot be read just now. The webhook still brings the state up to date."""


class CatalogUnavailable(BillhookError):
    """The stack's catalog cannot be read from SSM."""


class InvalidUse(BillhookError, ValueError):
    """A call has an unknown allowance, or a bad amount or key. It has changed nothing."""


class AllowanceExceeded(BillhookError):
    """`spending` or `reserve` was refused, since only `remaining` of `allowance` is left."""

    def __init__(self, allowance: str, amount: int, remaining: int) -> None:
        super().__init__(allowance, amount, remaining)
        self.allowance = allowance
        self.amount = amount
        self.remaining = remaining

    def __str__(self) -> str:
        return f"This takes {self.amount} of {self.allowance}, and {self.remaining} are left."


class TooManyHolds(BillhookError):
    """`Billing.reserve` was refused, since the user has `limit` holds of `allowance` open."""

    def __init__(self, allowance: str, limit: int) -> None:
        super().__init__(allowance, limit)
        self.allowance = allowance
        self.limit = limit

    def __str__(self) -> str:
        return (
            f"This user has {self.limit:,} open holds of {self.allowance}, which is the most. "
            "Settle each hold when its work ends, or give it a shorter ttl."
        )


class AllowanceUnavailable(BillhookError):
    """DynamoDB gave no answer, so the call may or may not have counted. Repeat it with its key."""


class AlreadyOwned(BillhookError):
    """`price` is not sold, since the user has `plan`: its own plan, or an alternative to it.

    `plan` is a catalog's plan or, for a price that is in none, its product's id.
    """

    def __init__(self, user_id: str, price: str, plan: str | None = None) -> None:
        super().__init__(user_id, price)
        self.user_id = user_id
        self.price = price
        self.plan = plan or price

    def __str__(self) -> str:
        return f"{self.price!r} is not sold to a user who already has the plan {self.plan!r}."


class CannotChange(BillhookError, ValueError):
    """There is no subscription that `Seller` may change in this way. Nothing was changed.

    `reason` is `not_subscribed`, or `other_payer` if it is billed to a customer that is not the
    user's own.
    """

    def __init__(self, message: str, *, reason: str) -> None:
        super().__init__(message)
        self.reason = reason


class ReconcileFailed(BillhookError):
    cause = "reconcile_failed"
