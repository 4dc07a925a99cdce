"""What `billhook trigger` asks of a running `dev`, and what it is told."""

from typing import Literal

from msgspec import Struct

Action = Literal[
    "subscribe",
    "upgrade",
    "upcoming",
    "renew",
    "trial-ending",
    "end-trial",
    "fail-payment",
    "recover",
    "require-action",
    "bounce",
    "write-off",
    "void",
    "pause",
    "cancel-later",
    "cancel",
    "order",
    "payment-intent",
    "send-invoice",
    "credit",
    "refund",
    "dispute",
    "win-dispute",
    "lose-dispute",
]
Scenario = Literal["lifecycle"] | Action
Fault = Literal["duplicate", "reorder", "drop", "stall", "429", "500"]


class Selection(Struct, frozen=True):
    """What the user buys, or upgrades to. None leaves the choice to the action."""

    price: str | None = None
    seats: int | None = None
    trial_days: int | None = None
    features: tuple[str, ...] = ()
    """The entitlements that come with the price, by their lookup keys."""


class Ids(Struct, kw_only=True):
    user_id: str
    customer_id: str | None = None
    subscription_id: str | None = None
    session_id: str | None = None
    payment_intent_id: str | None = None
    invoice_id: str | None = None
    refund_id: str | None = None
    dispute_id: str | None = None


class Trigger(Struct, frozen=True):
    scenario: Scenario
    user_id: str
    faults: tuple[Fault, ...] = ()
    selection: Selection = Selection()


class HandlerResult(Struct):
    """A handler's last call with one change."""

    handler: str
    change_type: str
    outcome: str


class TriggerResult(Ids, kw_only=True):
    events: list[str] = []
    handlers: list[HandlerResult] = []
    dead_letters: int = 0
    settled: bool = True
