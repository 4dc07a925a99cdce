"""What the `billhook` fixture gives a test: the whole pipeline, moved only when the test says."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, Self, get_args
from unittest.mock import patch
from urllib.parse import urlsplit

import msgspec
from stripe import StripeClient
from stripe.checkout import Session

from billhook.aws import stack_catalog
from billhook.aws.queue import Queue
from billhook.changes import Change
from billhook.client import Billing, PlanPrices
from billhook.errors import BillhookError, InvalidSetting
from billhook.formats.catalog import VARIABLE, Catalog, Source, load
from billhook.local import environment, handlers, resources
from billhook.local.calendar import Calendar
from billhook.local.emulator import Emulator, Function
from billhook.local.pipeline import SYNC_SETTINGS, Pipeline, StripeAccess
from billhook.local.quiet_log import QuietLog
from billhook.selling import memory
from billhook.simulator import SimulatedStripe
from billhook.simulator.account import AfterRetries
from billhook.system.clock import MovableClock

MAX_ROUNDS = 50


class Offline:
    """billhook's real functions on an emulated AWS, with a simulated Stripe."""

    billing: Billing
    """Reads what the pipeline has stored."""
    stripe: StripeClient
    """Stripe's own client, pointed at the simulated Stripe."""

    def __init__(self, pipeline: Pipeline, simulated: SimulatedStripe, clock: MovableClock) -> None:
        self._pipeline = pipeline
        self._simulated = simulated
        self._clock = clock
        self._calendar = Calendar(simulated, pipeline, clock, self.settle)
        self._log = QuietLog()
        self._calls: list[handlers.Call] = []
        pipeline.call_listeners.append(self._calls.append)
        self._plans: PlanPrices | None = None
        self.billing = self._plain_billing = self._billing(None, Catalog())
        self.stripe = StripeClient(
            simulated.api_key, base_addresses={"api": pipeline.deployment.stripe_api}
        )

    @property
    def now(self) -> datetime:
        """The time in this test, for Stripe and billhook alike. `advance` moves it on."""
        return self._clock.now()

    def configure(
        self,
        *,
        plans: PlanPrices | None = None,
        catalog: Source | None = None,
        **settings: str | bool | datetime | Iterable[str],
    ) -> None:
        """Set the stack's settings for this test, such as `lifetime_prices=["lifetime"]`.

        `plans` are those that your app gives to `Billing`, and `billing` then knows them too.
        `catalog` is a path or a mapping, by default the file in `BILLHOOK_CATALOG`. The stack and
        `billing` get it, and by that variable so does a `Billing()` that is made afterwards.
        Raises `InvalidSetting` for a bad value, or a setting that has no meaning here.
        """
        if unknown := settings.keys() - {*SYNC_SETTINGS}:
            known = ", ".join((*SYNC_SETTINGS, "plans", "catalog"))
            raise InvalidSetting(f"{min(unknown)!r} cannot be set in a test. These can: {known}.")
        given = {f"BILLHOOK_{name.upper()}": _as_text(value) for name, value in settings.items()}
        billing, pipeline = self.billing, self._pipeline
        if plans is not None or catalog is not None:
            plans = self._plans if plans is None else plans
            loaded = pipeline.catalog if catalog is None else load(catalog)
            billing = self._billing(plans, loaded)
            if catalog is not None:
                given[VARIABLE] = self._saved(loaded)
        pipeline.configure({**pipeline.options, **given})
        os.environ.update(environment.catalog_variable(given))
        self.billing, self._plans = billing, self._plans if plans is None else plans

    def on(self, types: str | Iterable[str], handler: Function | str) -> None:
        """Call a function, or one named as `shop.billing:fulfil`, with changes of these types.

        It gets the event and the context that Lambda would give it. Raises `InvalidSetting` for an
        unknown type or name.
        """
        self._pipeline.on(types, handlers.load(handler) if isinstance(handler, str) else handler)

    def pay(
        self,
        session: Session | str,
        outcome: Literal["paid", "declined", "processing"] = "paid",
        *,
        settle: bool = True,
        promotion_code: str | None = None,
    ) -> str | None:
        """Pay a Checkout session, given as itself, its id or its URL, and then `settle`.

        `processing` is a bank debit, which arrives after five days unless you `bounce` it.
        Returns the URL to which Stripe sends the buyer, or None if the card is declined. With
        `settle=False`, the buyer is there before the webhook. Raises `ValueError` if the session
        is not open, or does not take the `promotion_code` that the buyer types.
        """
        account = self._simulated.platform
        id = urlsplit(session).path.rpartition("/")[2] if isinstance(session, str) else session.id
        if id not in account.sessions:
            raise ValueError(f"{session!r} is no Checkout session of this test.")
        if promotion_code is not None:
            account.enter_promotion_code(id, promotion_code)
        method = account.create_debit() if outcome == "processing" else None
        account.complete_checkout(id, outcome, method=method)
        if settle:
            self.settle()
        return None if outcome == "declined" else account.success_url(id)

    def bounce(self, sale_id: str) -> None:
        """Fail the bank debit of a Checkout session or an invoice, and then `settle`.

        Raises `ValueError` unless a debit is under way.
        """
        self._simulated.platform.settle_debit(sale_id, paid=False)
        self.settle()

    def decline_renewals(self, customer_id: str, declined: bool = True) -> None:
        """Have this customer's card fail, or work again, at the renewals and retries to come."""
        account = self._simulated.platform
        if customer_id not in account.customers:
            raise ValueError(f"{customer_id!r} is no customer of this test.")
        (account.declining.add if declined else account.declining.discard)(customer_id)

    def set_status_after_retries(self, status: AfterRetries) -> None:
        """Choose what Stripe makes of a subscription whose last retry fails: at first, `canceled`.

        Raises `ValueError` for another status than that, `past_due` or `unpaid`.
        """
        if status not in (known := get_args(AfterRetries)):
            raise ValueError(f"After its retries a subscription is one of {', '.join(known)}.")
        self._simulated.platform.after_retries = status

    def attach_features(self, price: str, *lookup_keys: str) -> None:
        """Have a price, given by id or lookup key, entitle its subscribers to these features.

        They count with the `entitlements` setting. Raises `ValueError` for an unknown price.
        """
        if not self._simulated.platform.known_price(price):
            raise ValueError(f"{price!r} is no price of this test.")
        self._simulated.platform.attach_features(price, *lookup_keys)

    def set_tax_rate(self, percent: float) -> None:
        """Charge this rate from now on, wherever `automatic_tax` is enabled. It begins at zero.

        Raises `ValueError` unless it is from 0 to 100.
        """
        self._simulated.platform.set_automatic_tax(percent)

    def dispute(self, sale_id: str, outcome: Literal["open", "won", "lost"] = "open") -> None:
        """Dispute an order or an invoice, or close its dispute, and then `settle`.

        Raises `ValueError` if it was not paid.
        """
        account = self._simulated.platform
        earlier = account.disputes.naming(account.intent_of(sale_id))
        id = earlier[-1]["id"] if earlier and outcome != "open" else account.dispute(sale_id)
        if outcome != "open":
            account.update_dispute(id, outcome)
        self.settle()

    def advance(self, *, days: float = 0, hours: float = 0) -> None:
        """Move `now` on, and `settle`. Trials end, renewals are charged, and the sweep runs.

        `datetime.now()` stays as it is. Raises `ValueError` for a negative time.
        """
        left = timedelta(days=days, hours=hours)
        if left < timedelta():
            raise ValueError("Time moves only forwards.")
        self.settle()
        if left:
            self._calendar.advance(left)
            self._calendar.run_schedule()

    def settle(self) -> None:
        """Deliver Stripe's new events, and return when they are applied and handlers have run.

        Raises what a handler raised, if it failed on all three of its tries, and `BillhookError`
        if an event could not be applied.
        """
        pipeline = self._pipeline
        dead_before = pipeline.dlq.depth().total
        self._calls.clear()
        for _ in range(MAX_ROUNDS):
            events = pipeline.subscribed(self._simulated.take_events())
            self._simulated.deliver(pipeline.deployment.webhook_url, events)
            if not pipeline.drain():
                break
        else:
            raise BillhookError("It never settles: a handler keeps changing what it is called for.")
        for call in self._calls:
            if call.outcome == "dead" and call.error:
                raise call.error
        if pipeline.dlq.depth().total > dead_before:
            raise BillhookError(f"An event could not be applied: {self._log.last_failure}")

    def redeliver(self, change: Change) -> None:
        """Give one of `changes()` to its handlers again, as EventBridge may, and then `settle`.

        Raises `ValueError` if it was not announced in this test, or if no handler takes its type.
        """
        id = getattr(change, "change_id", None)
        event = next(
            (each for each in self._announced() if each["detail"]["change_id"] == id), None
        )
        if not event:
            raise ValueError("That is no change of this test. Take one from `changes()`.")
        takers = self._pipeline.handlers_of(change.type)
        if not takers:
            raise ValueError(f"No handler takes {change.type}. Add one with `on`.")
        for each in takers:
            each.deliver(event)
        self.settle()

    def changes(self, prefix: str = "") -> list[Change]:
        """The changes announced in this test whose type starts with `prefix`, oldest first."""
        changes = map(Change.parse, self._announced())
        return [change for change in changes if change.type.startswith(prefix)]

    @classmethod
    @contextmanager
    def running(cls) -> Iterator[Self]:
        """Start the servers. Their URLs and the key hold until the block ends."""
        clock = MovableClock()
        simulated = SimulatedStripe(clock=clock.timestamp, every_event=True)
        with ExitStack() as stack:
            with environment.sealed():
                stripe = stack.enter_context(StripeAccess.simulated(simulated))
                emulator = stack.enter_context(Emulator.running())
                pipeline = Pipeline(emulator, stripe, backoff_scale=0, clock=clock)
                offline = cls(stack.enter_context(pipeline.listening()), simulated, clock)
            yield offline

    @contextmanager
    def isolated(self) -> Iterator[None]:
        """Forget everything, and point the environment here for as long as the block lasts."""
        pipeline = self._pipeline
        with environment.sealed(), self._log.muting(), ExitStack() as self._cleanup:
            # An app's `Billing` and `Seller` outlive a test, and must not keep what they read.
            memory.clear_all()
            self._cleanup.enter_context(patch.object(stack_catalog, "KEPT", timedelta()))
            self._clock.skipped = timedelta()
            self._simulated.reset()
            pipeline.emulator.reset()
            pipeline.deploy(
                pipeline.deployment.webhook_url, environment.catalog_variable(os.environ)
            )
            os.environ.update(environment.for_app(pipeline))
            self.billing, self._plans = self._plain_billing, None
            if pipeline.options:
                self.billing = self._billing(None, pipeline.catalog)
            url = resources.subscribe_to_changes(pipeline.client, pipeline.deployment.bus_name)
            self._target = Queue(pipeline.client("sqs"), url)
            self._events: list[dict[str, Any]] = []
            yield

    def _billing(self, plans: PlanPrices | None, catalog: Catalog) -> Billing:
        table, session = self._pipeline.deployment.state_table, self._pipeline.emulator.session
        return Billing(table, session=session, plans=plans, catalog=catalog)

    def _saved(self, catalog: Catalog) -> str:
        """Return the path of a copy that lasts for this test, for an app in any process."""
        path = Path(self._cleanup.enter_context(TemporaryDirectory()), "catalog.json")
        path.write_text(catalog.to_json(), encoding="utf-8")
        return str(path)

    def _announced(self) -> list[dict[str, Any]]:
        """Return the events that the bus has carried in this test."""
        while messages := self._target.receive(hide_seconds=handlers.HANDLER_SECONDS):
            self._events += [json.loads(each["Body"]) for each in messages]
        return self._events


def _as_text(value: object) -> str:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return json.dumps([*value])
    return str(msgspec.to_builtins(value))
