"""Saying why a balance is what it is."""

from datetime import datetime

from billhook.balances import Balance, Reason

SOURCES: dict[Reason, str] = {
    "free": "the free amount",
    "trial": "a trial",
    "grant": "a grant",
    "lifetime": "a lifetime plan",
    "plan": "their plan",
    "unpaid": "what is left while a payment is overdue",
    "custom": "a limit that was set for them",
}


def balance_reason(allowance: str, balance: Balance) -> str:
    """Return a few sentences about the window, what was paid for, and what waits or is owed."""
    facts = {
        "Paid invoices buy {:,} in it.": balance.paid,
        "{:,} more wait for an invoice to be paid.": balance.pending,
        "{:,} were used and then credited back, and come off the next increase.": balance.owed,
        "{:,} are on hold.": balance.held,
    }
    source = f"{allowance} comes from {SOURCES[balance.reason]}{_window(balance)}."
    return " ".join((source, *(text.format(amount) for text, amount in facts.items() if amount)))


def _window(balance: Balance) -> str:
    if not balance.starts_at:
        return ""
    until = f" to {_time(balance.resets_at)}" if balance.resets_at else ""
    return f", in the window from {_time(balance.starts_at)}{until} UTC"


def _time(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M}"
