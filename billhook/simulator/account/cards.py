"""Stripe's test cards and bank accounts, and what each does when it is charged."""

from typing import Literal, NamedTuple

from billhook.simulator.account.periods import DAY

Outcome = Literal["paid", "declined", "processing", "action_required", "authorized", "no_card"]
"""How an attempt to pay ends. A bank debit is `processing`; manual capture is `authorized`."""

UNPAID: tuple[Outcome, ...] = ("declined", "action_required", "no_card")


class Card(NamedTuple):
    number: str
    brand: str = "visa"
    outcome: Outcome = "paid"
    decline: str = "generic_decline"
    attaches: bool = True
    """Most cards that are declined cannot even be saved."""
    dispute: tuple[str, str] | None = None
    """The status and reason of the dispute that follows each payment."""


class Debit(NamedTuple):
    paid: bool
    seconds: int = 0
    """How long the bank takes to answer."""


def _declined(number: str, decline: str) -> Card:
    return Card(number, outcome="declined", decline=decline, attaches=False)


CARDS = {
    "visa": Card("4242424242424242"),
    "visa_debit": Card("4000056655665556"),
    "mastercard": Card("5555555555554444", "mastercard"),
    "amex": Card("378282246310005", "amex"),
    "discover": Card("6011111111111117", "discover"),
    "bypassPending": Card("4000000000000077"),
    "chargeCustomerFail": Card("4000000000000341", outcome="declined"),
    "chargeDeclined": _declined("4000000000000002", "generic_decline"),
    "chargeDeclinedInsufficientFunds": _declined("4000000000009995", "insufficient_funds"),
    "chargeDeclinedLostCard": _declined("4000000000009987", "lost_card"),
    "chargeDeclinedStolenCard": _declined("4000000000009979", "stolen_card"),
    "chargeDeclinedExpiredCard": _declined("4000000000000069", "expired_card"),
    "chargeDeclinedIncorrectCvc": _declined("4000000000000127", "incorrect_cvc"),
    "chargeDeclinedProcessingError": _declined("4000000000000119", "processing_error"),
    "authenticationRequired": Card("4000002760003184", outcome="action_required"),
    "threeDSecure2Required": Card("4000000000003220", outcome="action_required"),
    "createDispute": Card("4000000000000259", dispute=("needs_response", "fraudulent")),
    "createDisputeProductNotReceived": Card(
        "4000000000002685", dispute=("needs_response", "product_not_received")
    ),
    "createDisputeInquiry": Card(
        "4000000000001976", dispute=("warning_needs_response", "fraudulent")
    ),
}
"""By the name that follows `pm_card_` or `tok_`."""

NEEDS_BUYER = _declined("", "authentication_required")
"""How a card that needs 3-D Secure is declined when its owner is not there."""

SLOW_DEBIT = Debit(paid=True, seconds=5 * DAY)
"""One that takes about as long as a real one."""

DEBITS = {
    "AT611904300234573201": Debit(paid=True),
    "AT321904300235473204": Debit(paid=True, seconds=180),
    "AT861904300235473202": Debit(paid=False),
    "AT051904300235473205": Debit(paid=False, seconds=180),
    "DE89370400440532013000": Debit(paid=True),
    "DE62370400440532013001": Debit(paid=False),
    # Stripe CLI's fixture for a failed debit uses this one.
    "IT60X0542811101000000123456": Debit(paid=False),
}
"""By IBAN."""


def named(token: str, prefix: Literal["pm_card_", "tok_"]) -> Card | None:
    """The card that a test token stands for. Some tokens also name the brand."""
    if not token.startswith(prefix):
        return None
    name = token.removeprefix(prefix)
    return CARDS.get(name) or CARDS.get(name.removeprefix("visa_"))


def numbered(number: str) -> Card | None:
    return next((card for card in CARDS.values() if card.number == number), None)
