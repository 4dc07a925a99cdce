"""Changing a subscription's price or seats."""

from contextlib import suppress
from datetime import UTC, datetime

from billhook.formats import notes
from billhook.formats.rows import InvoiceRow
from billhook.selling import holdings, previews
from billhook.selling.api import Params, sdk
from billhook.selling.buyer import Buyer
from billhook.selling.customers import Customers
from billhook.selling.editor import Editor, scheduled
from billhook.selling.holdings import Holdings
from billhook.selling.models import NextCharge, PlanChange
from billhook.selling.objects import Subscription
from billhook.selling.periods import Period
from billhook.selling.subscriptions import is_ending, open_invoice, payment_method, renewing
from billhook.selling.targets import Target, Wish
from billhook.stripe.translate import id_of

PAID_AT_ONCE = frozenset(
    {
        *("card", "link", "paypal", "klarna", "cashapp", "amazon_pay", "revolut_pay"),
        *("alipay", "afterpay_clearpay", "eps", "gopay", "kakao_pay", "naver_pay", "ng_card"),
        *("kr_card", "payto", "pix", "promptpay", "satispay", "crypto", "swish", "twint", "upi"),
        "wechat_pay",
    }
)
"""The payment methods for which Stripe can hold a change back until it is paid."""
NEW_PERIOD = {"billing_cycle_anchor": {"type": "now"}}


class Change:
    """One call of `Seller.change` or `Seller.preview_change`."""

    def __init__(
        self, buyer: Buyer, customers: Customers, price: str, quantity: int | None, now: bool | None
    ) -> None:
        self._buyer = buyer
        self._api = buyer.api
        found = customers.read(holdings.reads_for(buyer), lambda: buyer.prices.find(price))
        if not found.recurring:
            raise ValueError(f"Change to a recurring price: {price!r} is paid once.")
        self._wish = Wish(buyer, price.strip(), found, quantity, now)
        subscription = self._wish.subscription_among(Holdings(buyer, customers.payers))
        self._editor = Editor(buyer, subscription.id)
        self._takes_payment_behavior = subscription.collection_method != "send_invoice"

    def make(self) -> PlanChange:
        return self._editor.run(self._step)

    def preview(self) -> NextCharge:
        """Return the first invoice that has the change."""
        full = self._editor.full
        target, is_trial = self._wish.target_in(full), full.status == "trialing"
        is_today = not is_trial and self._wish.is_for_today(target, full)
        if is_today and Period(self._buyer, full, target.item).may_be_credited():
            details = _billed_today(target) | (renewing(full) if target.has_other_interval else {})
            at = self._buyer.now
        else:
            at = datetime.fromtimestamp(target.item.current_period_end or 0, UTC)
            if full.schedule:
                plan = self._editor.swap(target.item, target.price, target.quantity).request()
                plan |= {"end_behavior": "release"} if is_ending(full) else {}
                return previews.charge(
                    self._api, at, schedule=id_of(full.schedule), schedule_details=plan
                )
            details = {"items": target.items, "proration_behavior": "none", **renewing(full)}
            # The next invoice would not be for a whole new interval, but one of today is.
            if target.has_other_interval:
                details |= {"trial_end": "now"} if is_trial else NEW_PERIOD
        return previews.charge(self._api, at, subscription=full.id, subscription_details=details)

    def _step(self) -> PlanChange | None:
        editor, full = self._editor, self._editor.full
        target = self._wish.target_in(full)
        swap = editor.swap(target.item, target.price, target.quantity)
        is_today = self._wish.is_for_today(target, full)

        awaited = (full.pending_update.subscription_items or ()) if full.pending_update else ()
        if is_today and any(map(target.is_met_by, awaited)) and (invoice := open_invoice(full)):
            return _needs_payment(invoice.hosted_invoice_url)
        if editor.drop_pending_update():
            return None
        if target.is_met_by(target.item):
            return None if editor.clear_way(swap) else self._result(full)
        note = notes.lookup_key_note(target.price.id, target.price.lookup_key)
        if not note.items() <= (full.metadata or {}).items():
            editor.set(metadata=note)
            return None

        if is_today and full.status == "trialing":
            if not editor.clear_way(swap):
                editor.update(items=target.items, proration_behavior="none")
            return None
        if is_today:
            period = Period(self._buyer, full, target.item)
            if period.owed:
                return self._collect(period.owed)
            if period.may_be_credited():
                return None if editor.clear_way(swap) else self._bill_today(target, period)
        if editor.take_back_end():
            return None
        if swap.is_planned():
            return scheduled(swap.at)
        editor.plan(swap)
        return None

    def _result(self, changed: Subscription) -> PlanChange:
        """Where Stripe cannot hold a change back, it makes it even though the payment fails."""
        has_failed = changed.pending_update or changed.status == "past_due"
        invoice = open_invoice(changed) if has_failed else None
        if invoice and invoice.billing_reason == "subscription_update":
            return _needs_payment(invoice.hosted_invoice_url)
        return PlanChange(state="done", at=self._buyer.now)

    def _collect(self, owed: InvoiceRow) -> PlanChange | None:
        """The period must be paid for first. In its first hour, Stripe has yet to try that."""
        if owed.status == "open":
            return _needs_payment(owed.hosted_invoice_url)
        with suppress(sdk().CardError):
            self._api.send(self._api.v1.invoices.pay, owed.id, params={})
        return None

    def _bill_today(self, target: Target, period: Period) -> PlanChange | None:
        editor, full = self._editor, self._editor.full
        if target.has_other_interval and is_ending(full) and not full.cancel_at_period_end:
            # A date would stay put, and cut the new period short.
            editor.set(cancel_at_period_end=True)
            return None
        try:
            # The call ends here. Another read could show a later call's change, and undo that.
            changed = editor.update(**_billed_today(target), **self._payment_behavior(period))
            return self._result(changed)
        except sdk().CardError:
            return self._needs_a_card()
        except sdk().InvalidRequestError as error:
            if error.code == "resource_missing" and not payment_method(full):
                return self._needs_a_card()
            is_managed = full.managed_payments and full.managed_payments.enabled
            if not (
                is_managed and self._takes_payment_behavior and "payment_behavior" in str(error)
            ):
                raise
            self._takes_payment_behavior = False
        return None

    def _payment_behavior(self, period: Period) -> Params:
        if not self._takes_payment_behavior:
            return {}
        method = payment_method(self._editor.full) or {"type": "card"}
        # A pending update's invoice would credit an earlier change, and leave out its charge.
        can_wait = (
            method.get("type", method.get("object")) in PAID_AT_ONCE
            and not period.has_unbilled_change
        )
        return {"payment_behavior": "pending_if_incomplete" if can_wait else "error_if_incomplete"}

    def _needs_a_card(self) -> PlanChange:
        customer, flow = id_of(self._editor.full.customer), {"type": "payment_method_update"}
        create = self._api.v1.billing_portal.sessions.create
        return _needs_payment(
            self._api.send(create, params={"customer": customer, "flow_data": flow}).url
        )


def _billed_today(target: Target) -> Params:
    update = {"items": target.items, "proration_behavior": "always_invoice"}
    # Flexible billing would go on with the old period.
    return update | (NEW_PERIOD if target.has_other_interval else {})


def _needs_payment(url: str | None) -> PlanChange:
    return PlanChange(state="needs_payment", pay_url=url)
