"""The Stripe key with which the HTTP API sells."""

from billhook.cli.permissions import HOW_TO_ALLOW, lacking_for_selling
from billhook.cli.target import Target
from billhook.errors import SecretNotSet, StripeFailure, StripeNotFound
from billhook.stripe.api import StripeApi, path_of
from billhook.stripe.objects import Object
from billhook.stripe.reader import CUSTOMERS

SELLING_KEY_VARIABLE = "STRIPE_SELLING_KEY"


def fault_of(target: Target, key: str) -> str | None:
    """Say why a key cannot sell for this stack. What it may write shows only when it writes.

    Raises `StripeKeyRefused` if Stripe does not accept it.
    """
    selling = target.stripe(key)
    if lacking := lacking_for_selling(selling):
        return f"The selling key may not read {lacking}. {HOW_TO_ALLOW}"
    if _is_of_another_account(target, selling):
        return "The selling key is of another Stripe account than the stack's own key."
    return None


def _is_of_another_account(target: Target, selling: StripeApi) -> bool:
    try:
        newest = target.stripe().page(Object, CUSTOMERS, limit=1).data
    except (SecretNotSet, StripeFailure):
        return False  # That is the fault of the stack's own key, which has its own check.
    try:
        for customer in newest:
            selling.get(object, path_of(CUSTOMERS, customer.id))
    except StripeNotFound:
        return True
    return False
