"""What Stripe does by itself as time passes: notices, renewals, retries and ends."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import itemgetter

from billhook.simulator.account.cards import Outcome
from billhook.simulator.account.checkouts import Checkouts
from billhook.simulator.account.dunning import Dunning
from billhook.simulator.account.invoices import Invoices
from billhook.simulator.account.objects import ENDED
from billhook.simulator.account.payment_methods import PaymentMethods
from billhook.simulator.account.payments import Payments
from billhook.simulator.account.pending_updates import TIME_TO_PAY, PendingUpdates
from billhook.simulator.account.previews import Previews
from billhook.simulator.account.records import Impossible, Records
from billhook.simulator.account.renewals import Renewals
from billhook.simulator.account.schedules import Schedules
from billhook.simulator.account.subscriptions import TRIAL_NOTICE, Subscriptions, period_end
from billhook.simulator.events import Json

Due = tuple[int, Callable[[], object]]


@dataclass
class Clock:
    records: Records
    payment_methods: PaymentMethods
    payments: Payments
    invoices: Invoices
    subscriptions: Subscriptions
    pending_updates: PendingUpdates
    dunning: Dunning
    schedules: Schedules
    renewals: Renewals
    checkouts: Checkouts
    previews: Previews

    def create_test_clock(self, frozen_time: int | None = None) -> str:
        clock = {
            "id": self.records.world.new_id("clock"),
            "object": "test_helpers.test_clock",
            "created": self.records.world.now(),
            "frozen_time": self.records.now() if frozen_time is None else frozen_time,
            "livemode": self.records.world.livemode,
            "status": "ready",
        }
        return self.records.test_clocks.put(clock)

    def advance(self, seconds: float, *, test_clock: str | None = None) -> None:
        """Move a test clock's time on, or else the account's, and do all that falls due.

        As with Stripe's test clocks, events keep the real time.
        """
        if seconds < 0:
            raise Impossible("Time moves only forwards.")
        if test_clock:
            self.records.test_clocks[test_clock]["frozen_time"] += int(seconds)
            until = self.records.test_clocks[test_clock]["frozen_time"]
        else:
            self.records.seconds_ahead += int(seconds)
            until = self.records.now()
        while due := min(self._due(test_clock), key=itemgetter(0), default=None):
            at, act = due
            if at > until:
                break
            with self.records.dated(at):
                act()

    def next_due_at(self) -> float:
        """When Stripe next does something by itself, test clocks aside. Infinity if never."""
        return min((at for at, _ in self._due(None)), default=math.inf)

    def hear_from_banks(self) -> None:
        """Settle the test debits whose time has come."""
        for id, (at, paid) in list(self.payments.debits.items()):
            if at <= self.records.now(self.records.payment_intents[id]["customer"]):
                self.settle_debit(id, paid=paid)

    def settle_debit(self, sale: str, *, paid: bool) -> str:
        """Give the bank's answer to a payment that is `processing`.

        A first invoice whose debit bounces is voided, and its subscription stays active.
        """
        intent = self.payments.intent(sale, "processing")["id"]
        outcome: Outcome = "paid" if paid else "declined"
        id = next((each["invoice"] for each in self.records.invoice_payments.naming(intent)), None)
        if sessions := self.records.sessions.naming(id or intent):
            self.checkouts.settle_checkout(sessions[0]["id"], paid=paid)
        elif not id:
            self.payments.settle_intent(intent, outcome)
        elif paid or self.records.invoices[id]["billing_reason"] != "subscription_create":
            self.dunning.try_again(self.records.invoices[id], outcome)
        else:
            self.dunning.retry_invoice(id, paid=False, last=True)
            self.dunning.void_invoice(id)
        return sale

    def _due(self, test_clock: str | None) -> Iterator[Due]:
        """All that is planned. Of two things at one time, the earlier here comes first."""
        for id in self.checkouts.terms:
            if self.records.test_clock_of(self.records.sessions[id]["customer"]) == test_clock:
                yield (
                    self.records.sessions[id]["expires_at"],
                    partial(self.checkouts.expire_checkout, id),
                )
        for id, (at, paid) in self.payments.debits.items():
            if (
                self.records.test_clock_of(self.records.payment_intents[id]["customer"])
                == test_clock
            ):
                yield at, partial(self.settle_debit, id, paid=paid)
        for subscription in self.records.subscriptions.values():
            if subscription["test_clock"] == test_clock and subscription["status"] not in ENDED:
                yield from self._due_for(subscription)
        for invoice in self.records.invoices.values():
            if not invoice["parent"] and invoice["test_clock"] == test_clock:
                yield from self._due_for_invoice(invoice)

    def _due_for(self, subscription: Json) -> Iterator[Due]:
        id, status, trial_end = itemgetter("id", "status", "trial_end")(subscription)
        ends = period_end(subscription)
        if subscription["cancel_at"] or subscription["cancel_at_period_end"]:
            yield (
                subscription["cancel_at"] or ends,
                partial(self.renewals.end_as_planned, subscription),
            )
        if status == "incomplete":
            yield subscription["created"] + TIME_TO_PAY, partial(self._expire, subscription)
        if (
            status == "trialing"
            and trial_end
            and (id, trial_end) not in self.subscriptions.trial_notices
        ):
            yield trial_end - TRIAL_NOTICE, partial(self.subscriptions.trial_will_end, id)
        if resumes_at := (subscription["pause_collection"] or {}).get("resumes_at"):
            yield resumes_at, partial(self.subscriptions.pause_collection, id, None)
        if subscription["pending_update"] and self.pending_updates.pending_invoice(subscription):
            yield (
                subscription["pending_update"]["expires_at"],
                partial(self.pending_updates.drop_pending, subscription),
            )
        for invoice in self.records.invoices.naming(id):
            yield from self._due_for_invoice(invoice)
        newest = self.dunning.newest_invoice(subscription) if status == "active" else None
        if newest and newest["status"] == "open" and newest["due_date"]:
            yield newest["due_date"], partial(self.dunning.set_status, subscription, "past_due")
        if status not in ("trialing", "active", "past_due", "unpaid"):
            return
        schedule = self.records.schedules.get(subscription["schedule"])
        if schedule and (turns := schedule["current_phase"]["end_date"]) < ends:
            yield turns, partial(self.schedules.enter_next_phase, schedule)
        if self._awaits_notice(subscription):
            begins = subscription["items"]["data"][0]["current_period_start"]
            yield (
                max(ends - self.records.renewal_notice, begins),
                partial(self.previews.announce_renewal, id),
            )
        yield ends, partial(self._renew_when_due, id)

    def _due_for_invoice(self, invoice: Json) -> Iterator[Due]:
        if invoice["automatically_finalizes_at"]:
            yield invoice["automatically_finalizes_at"], partial(self._open_draft, invoice)
        if invoice["next_payment_attempt"]:
            yield invoice["next_payment_attempt"], partial(self._retry, invoice)

    def _awaits_notice(self, subscription: Json) -> bool:
        if (subscription["id"], period_end(subscription)) in self.previews.renewal_notices:
            return False
        automatic = subscription["collection_method"] == "charge_automatically"
        return automatic and not (
            subscription["pause_collection"] or subscription["status"] == "unpaid"
        )

    def _renew_when_due(self, id: str) -> None:
        self.renewals.renew(id, outcome=self.records.next_outcomes.pop(id, None))

    def _expire(self, subscription: Json) -> None:
        invoice = self.records.invoices.get(subscription["latest_invoice"])
        if invoice and invoice["status"] == "open":
            self.dunning.void_invoice(invoice["id"])
        self.dunning.set_status(subscription, "incomplete_expired")

    def _open_draft(self, invoice: Json) -> None:
        self.invoices.finalize_invoice(invoice["id"])
        if invoice["next_payment_attempt"]:
            self._retry(invoice)

    def _retry(self, invoice: Json) -> None:
        method = self.subscriptions.method_for(invoice)
        self.dunning.try_again(
            invoice, self.payment_methods.outcome_of(method, invoice["customer"]), method
        )
