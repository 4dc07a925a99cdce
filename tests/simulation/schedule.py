"""One schedule: three consumers, the reconciler, an operator and three customers, step by step."""

import random
from collections import Counter
from contextlib import ExitStack, suppress
from datetime import timedelta
from functools import partial
from unittest.mock import patch

from botocore.exceptions import BotoCoreError, ClientError

from billhook.bulk import read_ahead
from billhook.errors import BillhookError
from billhook.formats.messages import Message
from billhook.functions.consumer import lanes
from billhook.functions.reconciler import sweep
from billhook.rules import steps
from billhook.stripe import api, holdings
from rigs.simulation.pipeline import Pipeline
from rigs.simulation.scheduler import START, Worker
from rigs.simulation.sqs import Queue
from tests.simulation import invariants, pasts
from tests.simulation.app import App
from tests.simulation.customers import ENDED
from tests.simulation.eraser import GAP_SECONDS, Eraser
from tests.simulation.history import History
from tests.simulation.lag import LAG_SECONDS, Lag
from tests.simulation.ledger import Ledger
from tests.simulation.logs import watched_logs
from tests.simulation.narrator import Narrator
from tests.simulation.oracle import Oracle
from tests.simulation.plans import (
    CAPTURES,
    OPERATOR,
    RECONCILER,
    WITHOUT_CHECKOUT,
    WORKERS,
    Deploy,
    Erase,
    Happen,
    Pass,
    Race,
    Reconcile,
    Repair,
    Replay,
    Rest,
    Return,
    Run,
    Use,
    Wait,
)
from tests.simulation.post import Post
from tests.simulation.settings import Settings
from tests.simulation.shortcut import ShortcutApi
from tests.simulation.standing import DAY
from tests.simulation.subscribers import Subscriber

LAST_YEAR = START.timestamp() - 365 * 86_400
LAST_MONTH = START.timestamp() - 31 * 86_400
TRANSACTION_SECONDS = 0.01
ACCOUNT_WIDE_LISTS = ("/v1/subscriptions?", "/v1/checkout/sessions?", "/v1/customers?")


class Schedule(Pipeline):
    """With `only`, no other invariant counts. `tell` is given a line for all that happens."""

    def __init__(self, world, *, only=None, tell=None):
        random.seed(world.chance)
        self.switches = Settings(world)
        super().__init__(forward_events=("invoice.paid",), **self.switches.as_deployed())
        if not world.through_the_sdk:
            self.stripe_api = ShortcutApi
        self.world = world
        self.tally = Counter()
        self.customers = [self._customer_with_a_past(*each) for each in enumerate(world.pasts)]
        self.stripe.take_events()
        self.oracle = Oracle(map(self._ledger_for, dict.fromkeys(world.accounts)), only)
        self.violations = self.oracle.violations
        self.post, self._lag = Post(self), Lag(self.scheduler)
        self.dynamodb.on_write = self._see_write
        self.network.on_answer = self._see_answer
        self.network.weather = self._lag.end_if_long
        self.receiver_clock.skew = _skew()
        self.workers = [Worker(self.scheduler, _skew()) for _ in range(OPERATOR + 1)]
        self._jobs = [self._consumer_of_both_queues(each) for each in self.workers[:WORKERS]]
        self.needs = set()
        """The reconciler's tasks without which the store may be wrong at rest."""
        self._eraser = None
        self._narrator = tell and Narrator(self, tell)
        self.app = None
        if world.allowances:
            self.network.transaction_seconds = TRANSACTION_SECONDS
            self.app = App(self, self._narrator.line if tell else lambda _: None)

    def __enter__(self):
        self._cleanup = cleanup = ExitStack()
        cleanup.enter_context(watched_logs(self.oracle.report))
        if self.world.small_steps:
            cleanup.enter_context(patch.object(steps, "STEP_ACTIONS", 2))
        if self.world.small_pages:
            cleanup.enter_context(patch.object(api, "PAGE_SIZE", 1))
            # A sync still reads a thousand ended subscriptions.
            cleanup.enter_context(patch.object(holdings, "HISTORY_PAGES", 999))
        if self.world.bulk_sweeps:
            cleanup.enter_context(patch.object(sweep, "FEW", 0))
        if self.world.crowded:
            thresholds = {"CROWDED_MESSAGES": 0, "LATE": timedelta(seconds=-1)}
            cleanup.enter_context(patch.multiple(lanes, **thresholds))
            cleanup.enter_context(patch.object(read_ahead, "WORTH_A_PAGE", 0))
        for worker in (*self.workers, *(self.app.spenders if self.app else ())):
            cleanup.callback(worker.kill)
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    @property
    def ledgers(self):
        return self.oracle.ledgers.values()

    def ledger_of(self, customer):
        return self.oracle.ledgers[self.world.accounts[customer]]

    def play(self, step):
        if self._narrator:
            self._narrator.step(step)
        match step:
            case Run():
                self._run(*step)
            case Happen():
                self._finish_erasure()
                self._happen(step)
            case Wait(seconds):
                if seconds > LAG_SECONDS:
                    self._finish_checkouts()
                self.scheduler.now += seconds
                self.post.send_late(1)
            case Pass(days):
                self._let_days_pass(days)
            case Rest():
                self._come_to_rest(*step)
            case Return(customer):
                self._return_from_checkout(self.customers[customer])
            case Repair(customer):
                self._repair(self.customers[customer])
            case Replay():
                self.post.replay()
            case Reconcile(task):
                self._start_reconciler(task)
            case Deploy(setting):
                self._deploy(setting)
            case Erase():
                self._start_erasure(*step)
            case Use(customer=customer, user=user) if self.app:
                self.app.use(step, self.world.accounts[customer], self._user(customer, user))
            case Race() if self.app:
                self.app.race()
        self.oracle.check(invariants.AFTER_A_STEP)
        self.tally["steps"] += 1

    # The world as billhook finds it

    def _account(self, id):
        account = self.stripe.connected(id) if id else self.stripe.platform
        if self.world.features and not account.prices:
            account.attach_features("pro", "sso")
        return account

    def _customer_with_a_past(self, number, past):
        # Nothing has renewed since, which a user's windows would show.
        self.scheduler.now = (LAST_MONTH if self.world.allowances else LAST_YEAR) + number
        customer = Subscriber(self._account(self.world.accounts[number]))
        getattr(pasts, past)(customer, self._user(number, "a"), self._user(number, "b"))
        self.scheduler.now = START.timestamp() + 10
        return customer

    def _ledger_for(self, id):
        customers = [each for each in self.customers if each.account.id == id]
        ledger = Ledger(History(self._account(id), customers, self.switches), self.queues, self.dlq)
        ledger.sees_all_sources = not self.world.small_pages
        return ledger

    def _user(self, customer, name):
        return name and (name if self.world.shared_users else f"{name}{customer}")

    # What makes work

    def _happen(self, step):
        if "payment_intents" not in self.switches.on:
            if step.action == WITHOUT_CHECKOUT:
                return
            self.needs |= {"scheduled"} if step.action in CAPTURES else set()
        customer, history = self.customers[step.customer], self.ledger_of(step.customer).history
        user = self._user(step.customer, step.user)
        if customer.is_deleted:
            customer = Subscriber(customer.account, user if step.variant % 2 else None)
            self.customers[step.customer] = history.customers[customer.id] = customer
            history.record()
        for named in (user, *(buyer for _, buyer, _ in customer.unfinished)):
            history.named_at[named] = len(history.moments)
        self._lag.begin(customer.account, step.lagging_reads, step.lagging_path)
        getattr(customer, step.action)(user, step.variant)
        events = self.stripe.take_events()
        history.record(events)
        self.post.deliver(events, step)
        self.tally[f"action: {step.action}"] += bool(events or customer.unfinished)
        self.tally["actions in a connected account"] += bool(events and customer.account.id)
        self.scheduler.now += self.world.queue_seconds

    def _let_days_pass(self, days):
        self._come_to_rest(*Rest())
        self.scheduler.now += days * DAY
        for ledger in self.ledgers:
            ledger.history.record()
        self.needs.add("scheduled")

    def _finish_checkouts(self):
        for number, customer in enumerate(self.customers):
            while customer.unfinished:
                self._finish_erasure()
                self._happen(Happen(number, "finish_checkout"))

    def _return_from_checkout(self, customer):
        sessions = customer.owns(customer.account.sessions)
        idle = [worker for worker in self.workers[:WORKERS] if not worker.busy]
        if sessions and idle:
            request = {"session_id": sessions[-1]["id"], "account": customer.account.id}
            self._note_a_sync()
            idle[0].start(partial(self.checkout(idle[0]), request))
            self.tally["checkout returns"] += 1

    def _repair(self, customer):
        if held := customer.owns(customer.account.subscriptions):
            id, now = random.choice(held)["id"], self.receiver_clock.now()
            self.post.send(Message.repair(customer.account.id, customer.id, id, now))
            self.tally["repairs"] += 1

    def _start_reconciler(self, task):
        def invoke():
            with suppress(BillhookError, BotoCoreError, ClientError):
                self._report = reconcile({"task": task} if task else {})

        if not (worker := self.workers[RECONCILER]).busy:
            reconcile, self._report = self.reconciler(worker), {}
            self._note_a_sync()
            worker.start(invoke)
            self.tally[f"reconciler: {task or 'scheduled'}"] += 1

    def _deploy(self, setting):
        value = self.switches.switch(setting)
        self.redeploy(**self.switches.as_deployed())
        for ledger in self.ledgers:
            ledger.history.note_deploy()
        self.needs.add("scheduled")
        self.tally[f"deploy: {setting} {value}"] += 1

    # Erasure

    def _start_erasure(self, customer, user):
        self._finish_erasure()
        *others, operator = self.workers
        history = self.ledger_of(customer).history
        self._eraser = Eraser(self, operator, others, history, self._user(customer, user))
        self._eraser.start()

    def _note_a_sync(self):
        if self._eraser:
            self._eraser.met_a_sync = True

    def _finish_erasure(self):
        """The operator sees it through, before anything else happens in Stripe."""
        if not (eraser := self._eraser):
            return
        self._run(OPERATOR)
        while not eraser.is_done and (eraser.has_begun or not eraser.is_refused):
            if eraser.is_refused:
                self._cancel_what_is_live(eraser.history, eraser.user)
            self.workers[OPERATOR].armed = None
            eraser.start()
            self._run(OPERATOR)
            self.tally["erasures run again"] += 1
            if self.tally["erasures run again"] > 20:
                self.oracle.report(f"an_erasure_finishes: that of {eraser.user} does not")
                break
        self._eraser = None
        if self.app and eraser.is_done:
            self.app.end_erasure(eraser.history.account.id, eraser.user)
        self.scheduler.now += GAP_SECONDS
        self.tally["erasures" if eraser.is_done else "erasures refused"] += 1
        if eraser.is_done:
            eraser.history.note_erased(eraser.user, met_a_sync=eraser.met_a_sync)
            self.needs |= {"scheduled"} if eraser.met_a_sync else set()

    def _cancel_what_is_live(self, history, user):
        """What the refusal asks for. A subscription was stored after the erasure had begun."""
        for id, each in history.present.subscriptions.items():
            if each.status not in ENDED and user in history.ever_held(id):
                number = [customer.id for customer in self.customers].index(each.customer)
                self._happen(Happen(number, "cancel_all"))
        self._work_off(range(WORKERS))

    # What does it

    def _consumer_of_both_queues(self, worker):
        invoke, batch_size = self.consumer(worker), random.choice([1, 1, 3])
        return lambda: invoke(batch_size, min(self.queues, key=Queue.next_visible_at))

    def _run(self, number, until="the end", fault=None):
        worker, pauses = self.workers[number], 0
        worker.armed = fault or worker.armed
        worker.runs_on = until == "the end"
        if number != OPERATOR:
            self._note_a_sync()
        while pauses != until:
            if worker.busy:
                worker.resume()
            elif number < WORKERS:
                worker.start(self._jobs[number])
            pauses += 1
            if not worker.busy or worker.place == until:
                break
        if worker.busy and worker.meets("crash"):
            worker.kill()
        worker.runs_on = False

    def _come_to_rest(self, order, then_sweep, then_import):
        self._finish_erasure()
        self._finish_checkouts()
        self._work_off(order)
        if "scheduled" in self.needs:
            covered = self._covered_ledgers()
            self._heal(None, order)
            for ledger in covered:
                ledger.history.has_had_an_hourly_run = True
        self.needs.clear()
        self._check_at_rest()
        if then_sweep and not self.violations:
            if self._sweep(order).get("drift"):
                self.oracle.report("no_drift_without_a_fault: all was right before the sweep")
            self._check_at_rest()
            self.oracle.check(invariants.AFTER_A_SWEEP)
        if then_import and not self.violations:
            self._heal(then_import, order)
            for ledger in self._covered_ledgers():
                ledger.history.note_import(with_invoices=then_import == "history")
            self._check_at_rest()
        self.tally["rests"] += 1

    def _work_off(self, order):
        """Deliver and work all that is on its way, and heal what never will be."""
        self.post.send_late()
        self._drain(order)
        for customer in filter(self._is_abandoned_beyond_the_sweep, self.customers):
            # The buyer got an error, and loads the page again.
            self._return_from_checkout(customer)
            self._drain(order)
        if "catch_up" in self.needs:
            # A page for each event is slow, and `Reconcile` steps have those.
            with patch.object(api, "PAGE_SIZE", 100):
                self._heal("catch_up", order)
        if "sweep" in self.needs or self._is_a_long_commit_abandoned():
            self._sweep(order)
        self.needs -= {"catch_up", "sweep"}

    def _check_at_rest(self):
        self._lag.end()
        if self.app:
            self.app.race()
        self.switches.note_rest()
        for ledger in self.ledgers:
            ledger.note_rest()
            ledger.sees_all_sources = not self.world.small_pages
        self.oracle.check(invariants.AT_REST)
        if self.app and not self.violations:
            self.app.note_rest()
            del self.switches.editions[:-1]
            self.app.ask_for_balances()

    def _is_a_long_commit_abandoned(self):
        """No message comes back to finish a return, a bulk write or the check before a revoke."""
        without_one = ("checkout returns", "bulk writes", "reads before a revoke")
        has_no_message = any(self.tally[each] for each in without_one)
        rows = (row for ledger in self.ledgers for row in ledger.rows["customer"].values())
        return has_no_message and any(row["unsettled_user_ids"] is not None for row in rows)

    def _is_abandoned_beyond_the_sweep(self, customer):
        """Whether a return left a long commit in an account that has sent no event yet."""
        if self.post.has_heard_from(customer.account.id):
            return False
        rows = self.oracle.ledgers[customer.account.id].rows["customer"].values()
        return any(e["id"] == customer.id and e["unsettled_user_ids"] is not None for e in rows)

    def _covered_ledgers(self):
        """The reconciler covers a connected account from its first event on."""
        return [each for each in self.ledgers if self.post.has_heard_from(each.history.account.id)]

    def _sweep(self, order):
        self._lag.end()
        report = self._heal("sweep", order)
        for ledger in self._covered_ledgers():
            ledger.history.note_sweep()
        return report

    def _heal(self, task, order):
        """An hour later, the reconciler does a task, or else its scheduled run, to the end."""
        self.scheduler.now += 3600
        self.workers[RECONCILER].armed = None
        self._start_reconciler(task)
        self._run(RECONCILER)
        report = self._report
        if not report.get("finished"):
            self.oracle.report(f"g6_healing_finishes: {task} gave {report}")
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

    def _see_answer(self, worker, url, status):
        if self._narrator:
            self._narrator.answer(worker, url, status)
        if "customer=" in url or not any(each in url for each in ACCOUNT_WIDE_LISTS):
            return
        self.tally["reads before a revoke"] += "/v1/customers?" in url
        if status != 200 or worker.armed == "stripe timeout":
            for ledger in self.ledgers:
                ledger.sees_all_sources = False

    def _see_write(self, pairs):
        if not (write := self.oracle.see(pairs)):
            return
        if self._narrator:
            self._narrator.write(write)
        self.tally["writes"] += 1
        if write.of("customer") and self.workers[RECONCILER].is_running:
            self.tally["bulk writes"] += 1
        for _, row in write.of("customer", "event"):
            self.tally["early steps"] += row.get("unsettled_user_ids") is not None
            self.tally["covered"] += row.get("outcome") == "covered"
        for change in write.changes:
            self.tally[f"change: {change['type']}"] += 1
            self.tally["read ahead"] += change["cause"]["event_type"] == "billhook.read_ahead"


def _skew():
    """Any two clocks agree within a second."""
    return random.choice([-0.49, 0, 0.49])
