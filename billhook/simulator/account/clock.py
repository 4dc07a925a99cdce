"""What Stripe does by itself as time passes: notices, renewals, retries and ends."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter

from billhook.simulator.account.cards import Outcome
from billhook.simulator.account.objects import ENDED
from billhook.simulator.account.pending_updates import TIME_TO_PAY
from billhook.simulator.account.periods import DAY
from billhook.simulator.account.portal import Portal
from billhook.simulator.account.records import Impossible, atomic
from billhook.simulator.account.subscriptions import TRIAL_NOTICE, period_end
from billhook.simulator.events import Json
from billhook.simulator.world import World

Due = tuple[int, Callable[[], object]]


class Clock(Portal):
    def __init__(self, world: World, id: str | None) -> None:
        super().__init__(world, id)
        self.renewal_notice = 7 * DAY
        """How long before a renewal `invoice.upcoming` comes. In Stripe it is a setting too."""
        self.next_outcomes: dict[str, Outcome] = {}
        """For a subscription's id, how the payment of its next renewal ends, whatever its card."""
        self._noticed: set[tuple[str, int]] = set()
        self._announced: set[tuple[str, int]] = set()

    @atomic
    def create_test_clock(self, frozen_time: int | None = None) -> str:
        clock = {
            "id": self.world.new_id("clock"),
            "object": "test_helpers.test_clock",
            "created": self.world.now(),
            "frozen_time": self.now() if frozen_time is None else frozen_time,
            "livemode": self.world.livemode,
            "status": "ready",
        }
        return self.test_clocks.put(clock)

    @atomic
    def advance(self, seconds: float, *, test_clock: str | None = None) -> None:
        """Move a test clock's time on, or else the account's, and do all that falls due.

        As with Stripe's test clocks, events keep the real time.
        """
        if seconds < 0:
            raise Impossible("Time moves only forwards.")
        if test_clock:
            self.test_clocks[test_clock]["frozen_time"] += int(seconds)
            until = self.test_clocks[test_clock]["frozen_time"]
        else:
            self._seconds_ahead += int(seconds)
            until = self.now()
        while due := min(self._due(test_clock), key=itemgetter(0), default=None):
            at, act = due
            if at > until:
                break
            with self.dated(at):
                act()

    @atomic
    def next_due_at(self) -> float:
        """When Stripe next does something by itself, test clocks aside. Infinity if never."""
        return min((at for at, _ in self._due(None)), default=math.inf)

    @atomic
    def hear_from_banks(self) -> None:
        """Settle the test debits whose time has come."""
        for id, (at, paid) in list(self._debits.items()):
            if at <= self.now(self.payment_intents[id]["customer"]):
                self.settle_debit(id, paid=paid)

    @atomic
    def settle_debit(self, sale: str, *, paid: bool) -> str:
        """Give the bank's answer to a payment that is `processing`.

        A first invoice whose debit bounces is voided, and its subscription stays active.
        """
        intent = self._intent(sale, "processing")["id"]
        outcome: Outcome = "paid" if paid else "declined"
        id = next((each["invoice"] for each in self.invoice_payments.naming(intent)), None)
        if sessions := self.sessions.naming(id or intent):
            self.settle_checkout(sessions[0]["id"], paid=paid)
        elif not id:
            self.settle_intent(intent, outcome)
        elif paid or self.invoices[id]["billing_reason"] != "subscription_create":
            self._try_again(self.invoices[id], outcome)
        else:
            self.retry_invoice(id, paid=False, last=True)
            self.void_invoice(id)
        return sale

    @atomic
    def trial_will_end(self, id: str) -> str:
        """Send the notice that a trial is about to end."""
        self._noticed.add((id, self.subscriptions[id]["trial_end"]))
        return super().trial_will_end(id)

    @atomic
    def announce_renewal(self, subscription: str) -> str:
        """Send `invoice.upcoming` for the present period."""
        self._announced.add((subscription, period_end(self.subscriptions[subscription])))
        return super().announce_renewal(subscription)

    def _due(self, test_clock: str | None) -> Iterator[Due]:
        """All that is planned. Of two things at one time, the earlier here comes first."""
        for id in self._terms:
            if self._test_clock_of(self.sessions[id]["customer"]) == test_clock:
                yield self.sessions[id]["expires_at"], partial(self.expire_checkout, id)
        for id, (at, paid) in self._debits.items():
            if self._test_clock_of(self.payment_intents[id]["customer"]) == test_clock:
                yield at, partial(self.settle_debit, id, paid=paid)
        for subscription in self.subscriptions.values():
            if subscription["test_clock"] == test_clock and subscription["status"] not in ENDED:
                yield from self._due_for(subscription)
        for invoice in self.invoices.values():
            if not invoice["parent"] and invoice["test_clock"] == test_clock:
                yield from self._due_for_invoice(invoice)

    def _due_for(self, subscription: Json) -> Iterator[Due]:
        id, status, trial_end = itemgetter("id", "status", "trial_end")(subscription)
        ends = period_end(subscription)
        if subscription["cancel_at"] or subscription["cancel_at_period_end"]:
            yield subscription["cancel_at"] or ends, partial(self._end_as_planned, subscription)
        if status == "incomplete":
            yield subscription["created"] + TIME_TO_PAY, partial(self._expire, subscription)
        if status == "trialing" and trial_end and (id, trial_end) not in self._noticed:
            yield trial_end - TRIAL_NOTICE, partial(self.trial_will_end, id)
        if resumes_at := (subscription["pause_collection"] or {}).get("resumes_at"):
            yield resumes_at, partial(self.pause_collection, id, None)
        if subscription["pending_update"] and (waiting := self._pending_invoice(subscription)):
            yield subscription["pending_update"]["expires_at"], partial(self.void_invoice, waiting)
        for invoice in self.invoices.naming(id):
            yield from self._due_for_invoice(invoice)
        newest = self._newest_invoice(subscription) if status == "active" else None
        if newest and newest["status"] == "open" and newest["due_date"]:
            yield newest["due_date"], partial(self._set_status, subscription, "past_due")
        if status not in ("trialing", "active", "past_due", "unpaid"):
            return
        schedule = self.schedules.get(subscription["schedule"])
        if schedule and (turns := schedule["current_phase"]["end_date"]) < ends:
            yield turns, partial(self._enter_next_phase, schedule)
        if self._awaits_notice(subscription):
            begins = subscription["items"]["data"][0]["current_period_start"]
            yield max(ends - self.renewal_notice, begins), partial(self.announce_renewal, id)
        yield ends, partial(self._renew_when_due, id)

    def _due_for_invoice(self, invoice: Json) -> Iterator[Due]:
        if invoice["automatically_finalizes_at"]:
            yield invoice["automatically_finalizes_at"], partial(self._open_draft, invoice)
        if invoice["next_payment_attempt"]:
            yield invoice["next_payment_attempt"], partial(self._retry, invoice)

    def _awaits_notice(self, subscription: Json) -> bool:
        if (subscription["id"], period_end(subscription)) in self._announced:
            return False
        automatic = subscription["collection_method"] == "charge_automatically"
        return automatic and not (
            subscription["pause_collection"] or subscription["status"] == "unpaid"
        )

    def _renew_when_due(self, id: str) -> None:
        self.renew(id, outcome=self.next_outcomes.pop(id, None))

    def _expire(self, subscription: Json) -> None:
        invoice = self.invoices.get(subscription["latest_invoice"])
        if invoice and invoice["status"] == "open":
            self.void_invoice(invoice["id"])
        self._set_status(subscription, "incomplete_expired")

    def _open_draft(self, invoice: Json) -> None:
        self.finalize_invoice(invoice["id"])
        if invoice["next_payment_attempt"]:
            self._retry(invoice)

    def _retry(self, invoice: Json) -> None:
        method = self.method_for(invoice)
        self._try_again(invoice, self.outcome_of(method, invoice["customer"]), method)
