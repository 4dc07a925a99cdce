"""Things that happen to a user in the simulated Stripe, on request over HTTP."""

import threading
from datetime import timedelta
from functools import partial
from wsgiref.types import WSGIApplication

import msgspec
from werkzeug import Request, Response

from billhook.errors import BillhookError
from billhook.local.actions import UserActions
from billhook.local.calendar import Calendar
from billhook.local.handlers import Call
from billhook.local.pipeline import Pipeline
from billhook.local.triggers import Action, Fault, HandlerResult, Selection, Trigger, TriggerResult
from billhook.simulator import Event, SimulatedStripe
from billhook.system.clock import MovableClock

LIFECYCLE: tuple[Action, ...] = ("subscribe", "upgrade", "fail-payment", "cancel")
STALL_SECONDS = 3
SETTLE_SECONDS = 60
"""How long each stage of a scenario may take to be applied and handled."""


class _Unsettled(Exception):
    """A stage took too long, so the scenario stops there."""


class ScenarioRunner:
    """Plays scenarios, and delivers the events of an app's own calls to the simulated Stripe."""

    def __init__(self, stripe: SimulatedStripe, pipeline: Pipeline, clock: MovableClock) -> None:
        """`clock` is the one that the simulated Stripe and the pipeline share."""
        self._stripe = stripe
        self._clock = clock
        self._one_at_a_time = threading.Lock()
        self._pipeline = pipeline
        stripe.on_events = lambda: self._deliver(pipeline.subscribed(stripe.take_events()))
        self._handled: list[HandlerResult] = []
        pipeline.call_listeners.append(self._record_call)

    def app(self) -> WSGIApplication:
        @Request.application
        def answer(request: Request) -> Response:
            try:
                result = self.play(msgspec.json.decode(request.data, type=Trigger))
            except (BillhookError, ValueError, msgspec.DecodeError) as error:
                return Response(str(error), 400)
            return Response(msgspec.json.encode(result), mimetype="application/json")

        return answer

    def play(self, trigger: Trigger) -> TriggerResult:
        """Return once all is applied and handled. Raises `ValueError` if it cannot be played."""
        pipeline, result = self._pipeline, TriggerResult(user_id=trigger.user_id)
        # One scenario's time would pass in the middle of another.
        with self._one_at_a_time:
            handled_before, dead_before = len(self._handled), pipeline.dlq.depth().total
            selection = trigger.selection
            try:
                for action in LIFECYCLE if trigger.scenario == "lifecycle" else (trigger.scenario,):
                    self._play_action(action, selection, trigger.faults, result)
                    selection = Selection()  # It describes the purchase, and not the upgrade.
            except _Unsettled:
                result.settled = False
            result.handlers = self._handled[handled_before:]
            result.dead_letters = max(pipeline.dlq.depth().total - dead_before, 0)
        return result

    def _play_action(
        self, action: Action, selection: Selection, faults: tuple[Fault, ...], result: TriggerResult
    ) -> None:
        stripe, pipeline = self._stripe, self._pipeline
        user = UserActions(
            stripe.platform, pipeline.deployment.user_id_key or "", result, selection
        )
        settle = partial(self._settle, faults, result)
        calendar = Calendar(stripe, pipeline, self._clock, settle)
        with stripe.platform.world.lock:
            seconds = user.prepare(action)
        settle()
        calendar.advance(timedelta(seconds=seconds))
        # The hourly run would find the dropped events before anyone could see them missing.
        if seconds and "drop" not in faults:
            calendar.run_schedule()
        with stripe.platform.world.lock:
            user.do(action)
        settle()

    def _settle(self, faults: tuple[Fault, ...], result: TriggerResult) -> None:
        if events := self._pipeline.subscribed(self._stripe.take_events()):
            self._deliver(events, faults)
            result.events += [event.type for event in events]
        if not self._pipeline.wait_until_settled(SETTLE_SECONDS):
            raise _Unsettled

    def _deliver(self, events: list[Event], faults: tuple[Fault, ...] = ()) -> None:
        stripe = self._stripe
        for status in {"429", "500"} & {*faults}:
            stripe.faults.fail_next(int(status))
        if "stall" in faults:
            threading.Timer(STALL_SECONDS, stripe.faults.stall_next().release).start()
        stripe.deliver(
            self._pipeline.deployment.webhook_url,
            events,
            duplicate="duplicate" in faults,
            reorder="reorder" in faults,
            drop="drop" in faults,
        )

    def _record_call(self, call: Call) -> None:
        if call.outcome != "failed":
            self._handled.append(HandlerResult(call.handler, call.change_type, call.outcome))
