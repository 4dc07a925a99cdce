"""How long a failed message waits, and when it has waited enough."""

import random

from billhook.errors import BillhookError, ReadLags, StripeRateLimited
from billhook.formats.settings import MAX_RECEIVES

FIRST_SECONDS = 60
LONGEST_SECONDS = 15 * 60
PERMANENT_RECEIVES = 5
QUICK_RECEIVES = 4


def seconds(receives: int, error: Exception | None = None) -> int:
    """Return how long a message waits after it has been received so often."""
    if isinstance(error, ReadLags) and error.retry_after:
        return round(error.retry_after)
    if isinstance(error, StripeRateLimited):
        if receives <= QUICK_RECEIVES:
            # Stripe counts by the second, and a new payer may be waiting.
            return random.randint(1, 2)
        receives -= QUICK_RECEIVES
    longest: int = min(FIRST_SECONDS * 2 ** (receives - 1), LONGEST_SECONDS)
    return round(longest * random.uniform(0.8, 1))


def is_exhausted(error: Exception, receives: int) -> bool:
    permanent = isinstance(error, BillhookError) and error.permanent
    return receives >= (PERMANENT_RECEIVES if permanent else MAX_RECEIVES)
