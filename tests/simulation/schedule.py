"""One schedule: three consumers, the reconciler and three customers, moved step by step."""

import random
from collections import Counter
from contextlib import ExitStack, suppress
from datetime import timedelta
from functools import partial
from unittest.mock import patch

from botocore.exceptions import BotoCoreError, ClientError

from billhook.errors import BillhookError
from billhook.formats.messages import Message
from billhook.functions.consumer import lanes
from billhook.functions.reconciler import sweep
from billhook.rules import steps
from billhook.stripe import api
from billhook.sync import read_ahead
from rigs.simulation.pipeline import Pipeline
from rigs.simulation.scheduler import START, Worker
from rigs.simulation.sqs import Queue
from tests.simulation import deeds, invariants
from tests.simulation.deeds import Customer
from tests.simulation.history import ENDED, History
from tests.simulation.ledger import Ledger
from tests.simulation.logs import watched_logs
from tests.simulation.narrator import Narrator
from tests.simulation.plans import (
    RECONCILER,
    VAGUE_WHEN_THIN,
    WITH_INTENTS,
    WORKERS,
    Happen,
    Reconcile,
    Repair,
    Replay,
    Rest,
    Return,
    Run,
    Wait,
)
from tests.simulation.shortcut import ShortcutApi

LAST_YEAR = START.timestamp() - 365 * 86_400
LAG_SECONDS = 120
"""No read lags for longer, and no paid Checkout stays open for much longer."""
VAGUE_EVENTS = (
    "customer.updated",
    *(f"customer.subscription.{verb}" for verb in ("updated", "paused", "resumed")),
)
"""A read that lags behind one of these looks like a change back. Only the sweep mends that."""


class Schedule(Pipeline):
    """With `only`, no other invariant counts. `tell` is given a line for all that happens."""

    def __init__(self, world, *, only=None, tell=None):
        random.seed(world.chance)
        super().__init__(
            forward_events=("invoice.paid",),
            lifetime_prices=(deeds.LIFETIME,) if world.lifetime_prices else (),
            payment_intents=world.payment_intents,
        )
        if not world.through_the_sdk:
            self.stripe_api = ShortcutApi
        self.world = world
        self.only = only
        self.violations = []
        self.tally = Counter()
        self.account = self.stripe.platform
        self.customers = [self._customer_with_a_past(*each) for each in enumerate(world.pasts)]
        self.stripe.take_events()
        self.history = History(self.account, self.customers)
        self.ledger = Ledger(self.history, self.queues, self.dlq)
        self.dynamodb.on_write = self._check_write
        self.receiver_clock.skew = _skew()
        self.workers = [Worker(self.scheduler, _skew()) for _ in range(WORKERS + 1)]
        self._jobs = [self._consumer_of_both_queues(each) for each in self.workers[:WORKERS]]
        self._sent, self._late = [], []
        self._lag, self._lag_ends_at = None, 0
        self.network.weather = self._end_a_long_lag
        self._needs = set()
        """The reconciler's tasks without which the store may be wrong at rest."""
        self._narrator = tell and Narrator(self, tell)

    def __enter__(self):
        self._cleanup = cleanup = ExitStack()
        cleanup.enter_context(watched_logs(self._note))
        if self.world.small_steps:
            cleanup.enter_context(patch.object(steps, "STEP_ACTIONS", 2))
        if self.world.small_pages:
            cleanup.enter_context(patch.object(api, "PAGE_SIZE", 1))
        if self.world.bulk_sweeps:
            cleanup.enter_context(patch.object(sweep, "FEW", 0))
        if self.world.crowded:
            thresholds = {"CROWDED_MESSAGES": 0, "LATE": timedelta(seconds=-1)}
            cleanup.enter_context(patch.multiple(lanes, **thresholds))
            cleanup.enter_context(patch.object(read_ahead, "WORTH_A_PAGE", 0))
        for worker in self.workers:
            cleanup.callback(worker.kill)
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def play(self, step):
        if self._narrator:
            self._narrator.step(step)
        match step:
            case Run():
                self._run(*step)
            case Happen():
                self._happen(*step)
            case Wait(seconds):
                if seconds > LAG_SECONDS:
                    self._finish_checkouts()
                self.scheduler.now += seconds
                if self._late:
                    self._send(self.message(self._late.pop().snapshot()))
            case Rest():
                self._come_to_rest(*step)
            case Return(customer):
                self._return_from_checkout(self.customers[customer])
            case Repair(customer):
                self._repair(self.customers[customer])
            case Replay():
                self._replay()
            case Reconcile(task):
                self._start_reconciler(task)
        self._check(invariants.AFTER_A_STEP)
        self.tally["steps"] += 1

    # What makes work

    def _customer_with_a_past(self, number, past):
        self.scheduler.now = LAST_YEAR + number
        customer = Customer(self.account)
        getattr(deeds, past)(customer, self._user(number, "a"), self._user(number, "b"))
        self.scheduler.now = START.timestamp() + 10
        return customer

    def _user(self, customer, name):
        return name and (name if self.world.shared_users else f"{name}{customer}")

    def _happen(self, number, deed, user, delivery, variant, lagging_reads):
        if deed in WITH_INTENTS and not self.world.payment_intents:
            return
        if deed == "buy_for_life" and not self.world.lifetime_prices:
            return
        self._end_lag()
        if self.customers[number].is_deleted:
            self.customers[number] = customer = Customer(self.account)
            self.history.customers[customer.id] = customer
        if lagging_reads:
            self._lag = self.account.lag(reads=lagging_reads)
            self._lag_ends_at = self.scheduler.now + LAG_SECONDS
        getattr(self.customers[number], deed)(self._user(number, user), variant)
        events = self.stripe.take_events()
        self.history.record(events)
        self.tally[f"deed: {deed}"] += bool(events)
        events = [each for each in events if self.is_subscribed(each)]
        for event in random.sample(events, len(events)):
            self._deliver(event, delivery)
            if lagging_reads and deed in VAGUE_WHEN_THIN:
                self.ledger.unverifiable.add(event.thin_id)
            if lagging_reads and event.type in VAGUE_EVENTS:
                self.ledger.unverifiable |= {event.id, event.thin_id, event.object_id}
                self._needs.add("sweep")
        self.tally["lags"] += bool(events and lagging_reads)
        self.scheduler.now += self.world.queue_seconds

    def _end_lag(self):
        if self._lag:
            self._lag.reads = 0

    def _end_a_long_lag(self, path):
        if self.scheduler.now > self._lag_ends_at:
            self._end_lag()

    def _finish_checkouts(self):
        for number, customer in enumerate(self.customers):
            while customer.is_at_checkout:
                self._happen(*Happen(number, "finish_checkout"))

    def _deliver(self, event, how):
        self.tally[f"delivery: {how}"] += 1
        match how:
            case "late":
                self._late.append(event)
            case "drop":
                self._needs.add("catch_up")
            case "once" | "duplicate" | "twins":
                self._send(self.message(event.snapshot()))
        if how == "duplicate":
            self._send(self.message(event.snapshot()))
        if how in ("thin", "twins"):
            self._send(self.message(event.thin()))

    def _return_from_checkout(self, customer):
        sessions = customer.owns(self.account.sessions)
        idle = [worker for worker in self.workers[:WORKERS] if not worker.busy]
        if sessions and idle:
            idle[0].start(partial(self.checkout(idle[0]), {"session_id": sessions[-1]["id"]}))
            self.tally["checkout returns"] += 1

    def _repair(self, customer):
        if held := customer.owns(self.account.subscriptions):
            now = self.receiver_clock.now()
            self._send(Message.repair(None, customer.id, random.choice(held)["id"], now))
            self.tally["repairs"] += 1

    def _replay(self):
        if self._sent:
            message = random.choice(self._sent)
            processed = message.event_id in self.ledger.marked
            self._send(message.replayed(self.receiver_clock.now(), processed=processed))
            self.tally["replays"] += 1

    def _send(self, message):
        self.queue.send(message.encode(), delay=0)
        self.ledger.accepted.add(message.event_id)
        self._sent.append(message)

    def _start_reconciler(self, task):
        def invoke():
            with suppress(BillhookError, BotoCoreError, ClientError):
                self._report = reconcile({"task": task})

        if not (worker := self.workers[RECONCILER]).busy:
            reconcile, self._report = self.reconciler(worker), {}
            worker.start(invoke)
            self.tally[f"reconciler: {task or 'scheduled'}"] += 1

    # What does it

    def _consumer_of_both_queues(self, worker):
        invoke, batch_size = self.consumer(worker), random.choice([1, 1, 3])
        return lambda: invoke(batch_size, min(self.queues, key=Queue.next_visible_at))

    def _run(self, number, until="the end", fault=None):
        worker, pauses = self.workers[number], 0
        worker.armed = fault or worker.armed
        worker.runs_on = until == "the end"
        while pauses != until:
            if worker.busy:
                worker.resume()
            elif number != RECONCILER:
                worker.start(self._jobs[number])
            pauses += 1
            if not worker.busy or worker.place == until:
                break
        if worker.busy and worker.meets("crash"):
            worker.kill()
        worker.runs_on = False

    def _come_to_rest(self, order, then_sweep):
        self._finish_checkouts()
        while self._late:
            self._send(self.message(self._late.pop().snapshot()))
        self._drain(order)
        if "catch_up" in self._needs:
            # A page for each event is slow, and `Reconcile` steps have those.
            with patch.object(api, "PAGE_SIZE", 100):
                self._heal("catch_up", order)
        if "sweep" in self._needs or self._is_a_long_commit_abandoned():
            self._sweep(order)
        self._needs.clear()
        self._check(invariants.AT_REST)
        if then_sweep and not self.violations:
            if self._sweep(order).get("drift"):
                self._note("no_drift_without_a_fault: all was right before the sweep")
            self._check(invariants.AT_REST)
        self.tally["rests"] += 1

    def _is_a_long_commit_abandoned(self):
        """No message comes back to finish a return, a bulk write or the check before a revoke."""
        has_no_message = self.tally["checkout returns"] or self.tally["bulk writes"]
        has_no_message = has_no_message or self.world.lifetime_prices
        rows = self.ledger.rows["customer"].values()
        return has_no_message and any(row["unsettled_user_ids"] is not None for row in rows)

    def _sweep(self, order):
        self._end_lag()
        report = self._heal("sweep", order)
        subscriptions = self.history.present.subscriptions.items()
        self.history.told_of |= {id for id, each in subscriptions if each.status not in ENDED}
        return report

    def _heal(self, task, order):
        """An hour later, the reconciler does a task from start to end."""
        self.scheduler.now += 3600
        self.workers[RECONCILER].armed = None
        self._start_reconciler(task)
        self._run(RECONCILER)
        report = self._report
        if not report.get("finished"):
            self._note(f"g6_healing_finishes: {task} gave {report}")
        self._drain(order)
        return report

    def _drain(self, order):
        while True:
            for number in sorted(order, key=lambda number: self.workers[number].busy):
                while self.workers[number].busy or self.next_visible_at() <= self.scheduler.now:
                    self._run(number)
            if self.workers[RECONCILER].busy:
                self._run(RECONCILER)
            if self.is_drained():
                return
            self.scheduler.now = max(self.scheduler.now, self.next_visible_at())

    # What watches

    def _check_write(self, pairs):
        if all(item["kind"]["S"] == "cursor" for _, item in pairs):
            return
        write = self.ledger.note(pairs)
        if self._narrator:
            self._narrator.write(write)
        self._check(invariants.AFTER_A_WRITE, write)
        self.tally["writes"] += 1
        if write.of("customer") and self.workers[RECONCILER].is_running:
            self.tally["bulk writes"] += 1
        for _, row in write.of("customer", "event"):
            self.tally["early steps"] += row.get("unsettled_user_ids") is not None
            self.tally["covered"] += row.get("outcome") == "covered"
        for change in write.changes:
            self.tally[f"change: {change['type']}"] += 1
            self.tally["read ahead"] += change["cause"]["event_type"] == "billhook.read_ahead"

    def _note(self, violation):
        if not self.only:
            self.violations.append(violation)

    def _check(self, checks, *write):
        # Noted and not raised, since the consumer would catch it.
        for check in checks:
            if self.only in (None, check):
                for wrong in check(self.ledger, *write):
                    self.violations.append(f"{check.__name__}: {wrong}")


def _skew():
    """Any two clocks agree within a second."""
    return random.choice([-0.49, 0, 0.49])
