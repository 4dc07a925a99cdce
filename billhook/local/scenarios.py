"""Things that happen to a user in the simulated Stripe, on request over HTTP."""

import threading
import time
from typing import Literal
from wsgiref.types import WSGIApplication

import msgspec
from msgspec import Struct
from werkzeug import Request, Response

from billhook.local.simulator import SimulatedStripe
from billhook.local.simulator.account import Signup
from billhook.models import ENDED_STATUSES

Scenario = Literal["lifecycle", "subscribe", "upgrade", "fail-payment", "cancel", "order"]
Fault = Literal["duplicate", "reorder", "drop", "stall", "429", "500"]

LIFECYCLE: tuple[Scenario, ...] = ("subscribe", "upgrade", "fail-payment", "cancel")
STAGE_SECONDS = 1
"""Between the stages of a life cycle, so that each state is stored before the next replaces it."""
STALL_SECONDS = 3


class Trigger(Struct, frozen=True):
    scenario: Scenario
    user_id: str
    faults: tuple[Fault, ...] = ()


class Played(Struct, kw_only=True):
    user_id: str
    customer_id: str | None = None
    subscription_id: str | None = None
    session_id: str | None = None
    events: list[str] = []


class Stage:
    def __init__(self, stripe: SimulatedStripe, webhook_url: str) -> None:
        self._stripe = stripe
        self._webhook_url = webhook_url
        self._subscribers: dict[str, Signup] = {}

    def app(self) -> WSGIApplication:
        @Request.application
        def answer(request: Request) -> Response:
            played = self.play(msgspec.json.decode(request.data, type=Trigger))
            return Response(msgspec.json.encode(played), mimetype="application/json")

        return answer

    def play(self, trigger: Trigger) -> Played:
        played = Played(user_id=trigger.user_id)
        scenarios = LIFECYCLE if trigger.scenario == "lifecycle" else (trigger.scenario,)
        for place, scenario in enumerate(scenarios):
            time.sleep(STAGE_SECONDS if place else 0)
            self._act(scenario, played)
            played.events += self._deliver(trigger.faults)
        return played

    def _act(self, scenario: Scenario, played: Played) -> None:
        account = self._stripe.platform
        if scenario == "order":
            played.session_id = account.checkout(reference=played.user_id)
            return
        subscription = self._subscription(played, anew=scenario == "subscribe")
        if scenario == "upgrade":
            account.update_subscription(subscription, prices=("team",), quantity=5)
        elif scenario == "fail-payment":
            account.renew(subscription, paid=False)
        elif scenario == "cancel":
            account.cancel_subscription(subscription)

    def _subscription(self, played: Played, *, anew: bool) -> str:
        """The user's live subscription, bought now if there is none."""
        account = self._stripe.platform
        held = self._subscribers.get(played.user_id)
        if anew or not held or account.subscriptions[held.subscription]["status"] in ENDED_STATUSES:
            held = account.subscribe(held.customer if held else None, reference=played.user_id)
            self._subscribers[played.user_id] = held
        played.customer_id, played.subscription_id = held.customer, held.subscription
        played.session_id = held.session
        return held.subscription

    def _deliver(self, faults: tuple[Fault, ...]) -> list[str]:
        stripe = self._stripe
        for status in {"429", "500"} & {*faults}:
            stripe.faults.fail_next(int(status))
        if "stall" in faults:
            threading.Timer(STALL_SECONDS, stripe.faults.stall_next().release).start()
        events = stripe.take_events()
        stripe.deliver(
            self._webhook_url,
            events,
            duplicate="duplicate" in faults,
            reorder="reorder" in faults,
            drop="drop" in faults,
        )
        return [event.type for event in events]
