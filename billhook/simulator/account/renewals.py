"""The end of a period or a trial, and the period that follows."""

from dataclasses import dataclass

from billhook.simulator.account import objects
from billhook.simulator.account.cards import Outcome
from billhook.simulator.account.catalog import Catalog
from billhook.simulator.account.changes import Changes
from billhook.simulator.account.dunning import Dunning
from billhook.simulator.account.invoicing import Invoicing
from billhook.simulator.account.pending_updates import PendingUpdates
from billhook.simulator.account.records import Impossible, Records
from billhook.simulator.account.schedules import Schedules
from billhook.simulator.account.subscriptions import Subscriptions, ends_with_period, period_end
from billhook.simulator.events import Json


@dataclass
class Renewals:
    records: Records
    catalog: Catalog
    subscriptions: Subscriptions
    invoicing: Invoicing
    pending_updates: PendingUpdates
    dunning: Dunning
    changes: Changes
    schedules: Schedules

    def renew(
        self,
        subscription: str,
        *,
        paid: bool = True,
        outcome: Outcome | None = None,
        reason: str = "subscription_cycle",
    ) -> str:
        """Pass the end of the period, and return the latest invoice.

        That is the next period's, unless the subscription was set to end or pause here. Its card
        decides whether it is paid, unless `paid` is false or there is an `outcome`.
        """
        stored = self.records.subscriptions[subscription]
        if ends_with_period(stored):
            self.end_as_planned(stored)
        elif not self.subscriptions.stops_without_card(stored):
            self._begin_period(stored, None, outcome or (None if paid else "declined"), reason)
        return _latest_invoice(stored)

    def end_trial(self, id: str, *, paid: bool = True) -> str:
        """End a trial early, which also sends its notice, and return the latest invoice."""
        subscription = self.records.subscriptions[id]
        now = self.records.now(subscription["customer"])
        subscription.update(trial_end=now, billing_cycle_anchor=now)
        if not self.subscriptions.stops_without_card(subscription):
            self._begin_period(subscription, now, None if paid else "declined")
        self.subscriptions.trial_will_end(id)
        return _latest_invoice(subscription)

    def resume_subscription(self, id: str) -> str:
        """Take a subscription out of the status `paused`, with a period that begins now."""
        stored = self.records.subscriptions[id]
        if stored["status"] != "paused":
            raise Impossible("Only a paused subscription can be resumed.")
        now = self.records.now(stored["customer"])
        outcome = self.changes.try_card(stored, "allow_incomplete")
        self._begin_period(stored, now, outcome)
        return id

    def end_as_planned(self, stored: Json) -> None:
        """End a subscription, and bill what is pending. `canceled_at` stays the request's time."""
        asked = stored["canceled_at"] or self.records.now(stored["customer"])
        self.subscriptions.cancel_subscription(stored["id"], canceled_at=asked)
        self.invoicing.bill_last(stored, "subscription_cycle")

    def _begin_period(
        self,
        stored: Json,
        start: int | None,
        outcome: Outcome | None,
        reason: str = "subscription_cycle",
    ) -> None:
        """Bill and collect a period from a new anchor at `start`, or else from the present end."""
        if (in_phase := self.schedules.pass_phases(stored, start)) is None:
            return
        self.pending_updates.drop_pending(stored)
        fields: Json = {"status": "unpaid" if stored["status"] == "unpaid" else "active"}
        fields |= ({"billing_cycle_anchor": start} if start else {}) | in_phase
        if stored["status"] == "trialing" and start is None:
            fields["billing_cycle_anchor"] = period_end(stored)
        fields |= self.subscriptions.period_from(stored | fields, start)
        # Features that were attached meanwhile arrive now, with no event of their own.
        self.catalog.entitle(stored["customer"], announce=False)
        invoice = self.invoicing.bill(stored | fields, reason)
        _look_back(invoice, stored)
        self.dunning.charge(stored, fields, invoice, outcome)


def _look_back(invoice: Json, before: Json) -> None:
    """Give a renewal, and its metered lines, the period that has just ended. Others look ahead."""
    for item in before["items"]["data"]:
        start = item["current_period_start"]
        end = max(start, min(item["current_period_end"], invoice["created"]))
        invoice.update(period_start=start, period_end=end)
        for line in invoice["lines"]["data"]:
            if objects.is_metered(item["price"]) and objects.item_billed_by(line) == item["id"]:
                line["period"] = {"start": start, "end": end}


def _latest_invoice(subscription: Json) -> str:
    return str(subscription["latest_invoice"] or "")
