"""The change that tells of a threshold which an app's spend has recorded."""

from billhook.balances import Balance
from billhook.changes import SCHEMA_VERSION, AllowanceChange, Cause
from billhook.formats.funding import seconds
from billhook.formats.routes import OWN_PREFIX
from billhook.formats.usage import Threshold
from billhook.rules.context import change_id

TYPE = "allowance.threshold"


def change_of(
    threshold: Threshold, account: str | None, *, deployment: str, livemode: bool
) -> AllowanceChange:
    subject = f"user:{threshold.user_id}"
    fact = fact_of(threshold.allowance, threshold.percent, threshold.balance)
    id = change_id(account, TYPE, subject, fact)
    return AllowanceChange(
        schema_version=SCHEMA_VERSION,
        type=TYPE,
        change_id=id,
        subject=subject,
        version=threshold.version,
        occurred_at=threshold.at,
        cause=Cause(source="spend", event_id=id, event_type=f"{OWN_PREFIX}spend"),
        livemode=livemode,
        account=account,
        customer_id=None,
        user_id=threshold.user_id,
        deployment=deployment,
        allowance=threshold.allowance,
        percent=threshold.percent,
        balance=threshold.balance,
    )


def fact_of(allowance: str, percent: int, balance: Balance) -> str:
    """Return what tells a user's thresholds apart. A window is known by its start."""
    return f"{percent} {seconds(balance.starts_at)} {allowance}"
