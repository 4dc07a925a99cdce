"""What can happen in a Stripe account. Each change appends the events that Stripe would send."""

import copy
from collections.abc import Callable
from typing import Literal, Self

from billhook.simulator.account.cards import Outcome
from billhook.simulator.account.catalog import Catalog
from billhook.simulator.account.changes import Changes
from billhook.simulator.account.checkouts import Checkouts, Signup
from billhook.simulator.account.clock import Clock
from billhook.simulator.account.coupons import Coupons
from billhook.simulator.account.credit_notes import CreditNotes
from billhook.simulator.account.customers import Customers
from billhook.simulator.account.dunning import Dunning
from billhook.simulator.account.invoices import Invoices
from billhook.simulator.account.invoicing import Invoicing
from billhook.simulator.account.payment_methods import PaymentMethods
from billhook.simulator.account.payments import Payments
from billhook.simulator.account.pending_updates import PendingUpdates
from billhook.simulator.account.phases import Phases
from billhook.simulator.account.portal import Portal
from billhook.simulator.account.previews import Previews
from billhook.simulator.account.prorations import Prorations
from billhook.simulator.account.records import TABLES, AfterRetries, Impossible, Records
from billhook.simulator.account.renewals import Renewals
from billhook.simulator.account.schedules import Schedules
from billhook.simulator.account.setup_intents import SetupIntents
from billhook.simulator.account.subscriptions import Subscriptions
from billhook.simulator.account.tax_rates import TaxRates
from billhook.simulator.world import World

__all__ = ["Account", "AfterRetries", "Impossible", "Outcome", "Signup"]


class Account(Records):
    """An account's records, and the actions of the parts that work on them."""

    def __init__(self, world: World, id: str | None) -> None:
        super().__init__(world, id)
        self._assemble()

    def rehearsal(self, customer: str | None) -> Self:
        """A copy of the account as one customer sees it, on which to try something out.

        A preview is the real change made here, so the two cannot disagree.
        """
        with self.world.lock:
            twin = self._copy_for(customer)
            twin._assemble()
            for part, new_part in zip(self._parts, twin._parts, strict=True):
                for name, value in vars(part).items():
                    if isinstance(value, dict | set):
                        setattr(new_part, name, copy.copy(value))
            return twin

    def garble(
        self, id: str, how: Literal["null_status", "null_product", "lone_surrogate"]
    ) -> Callable[[], None]:
        """Make one object hard to decode, in reads and later events. Returns what mends it."""
        with self.world.lock:
            obj = next(table[id] for table in map(self.table, TABLES) if id in table)
            if how == "null_product":
                obj = (obj.get("items") or obj["line_items"])["data"][0]
                odd = {"price": obj["price"] | {"product": None}}
            elif how == "null_status":
                odd = {"status": None}
            else:
                odd = {"metadata": obj["metadata"] | {"note": "\ud83d"}}
            sound = {name: obj[name] for name in odd}
            obj.update(odd)
            return lambda: obj.update(sound)

    def _assemble(self) -> None:
        """Build the parts, of which each uses only those before it, and offer their actions."""
        catalog = Catalog(self)
        tax_rates = TaxRates(self)
        coupons = Coupons(self)
        payment_methods = PaymentMethods(self)
        setup_intents = SetupIntents(self, payment_methods)
        payments = Payments(self, payment_methods)
        invoices = Invoices(self, catalog, tax_rates, coupons, payments)
        subscriptions = Subscriptions(self, catalog, coupons, payment_methods)
        phases = Phases(self, coupons, subscriptions)
        prorations = Prorations(self, catalog, coupons, invoices)
        invoicing = Invoicing(self, coupons, payment_methods, invoices, subscriptions, prorations)
        pending_updates = PendingUpdates(
            self, payment_methods, invoices, subscriptions, phases, prorations, invoicing
        )
        dunning = Dunning(
            self, payment_methods, payments, invoices, subscriptions, invoicing, pending_updates
        )
        changes = Changes(
            self,
            coupons,
            payment_methods,
            invoices,
            subscriptions,
            phases,
            prorations,
            invoicing,
            pending_updates,
            dunning,
            lambda customer: self.rehearsal(customer)._changes,
        )
        schedules = Schedules(self, subscriptions, phases, pending_updates, changes)
        renewals = Renewals(
            self, catalog, subscriptions, invoicing, pending_updates, dunning, changes, schedules
        )
        customers = Customers(self, payment_methods, subscriptions)
        checkouts = Checkouts(
            self,
            catalog,
            tax_rates,
            coupons,
            payment_methods,
            setup_intents,
            payments,
            invoices,
            subscriptions,
            invoicing,
            dunning,
        )
        credit_notes = CreditNotes(self, payments, invoices, dunning)
        previews = Previews(self, renewals, lambda customer: self.rehearsal(customer)._previews)
        portal = Portal(self, catalog, payment_methods, subscriptions, changes, schedules)
        clock = Clock(
            self,
            payment_methods,
            payments,
            invoices,
            subscriptions,
            pending_updates,
            dunning,
            schedules,
            renewals,
            checkouts,
            previews,
        )
        self._changes: Changes = changes
        self._previews: Previews = previews
        self._parts = (
            catalog,
            tax_rates,
            payment_methods,
            payments,
            subscriptions,
            prorations,
            pending_updates,
            dunning,
            changes,
            checkouts,
            previews,
            portal,
        )
        """Those that remember something of their own."""

        locked = self.world.locked
        self.create_price = locked(catalog.create_price)
        self.create_product = locked(catalog.create_product)
        self.price = locked(catalog.price)
        self.known_price = locked(catalog.known_price)
        self.price_with_key = locked(catalog.price_with_key)
        self.transfer_lookup_key = locked(catalog.transfer_lookup_key)
        self.attach_features = locked(catalog.attach_features)
        self.set_entitlements = locked(catalog.set_entitlements)
        self.unit_amount = locked(catalog.unit_amount)
        self.line_item = locked(catalog.line_item)

        self.create_tax_rate = locked(tax_rates.create_tax_rate)
        self.set_automatic_tax = locked(tax_rates.set_automatic_tax)

        self.create_coupon = locked(coupons.create_coupon)
        self.create_promotion_code = locked(coupons.create_promotion_code)
        self.check_offer = locked(coupons.check_offer)
        self.redeem = locked(coupons.redeem)

        self.create_card = locked(payment_methods.create_card)
        self.create_debit = locked(payment_methods.create_debit)
        self.create_source = locked(payment_methods.create_source)
        self.check_usable = locked(payment_methods.check_usable)
        self.check_attachable = locked(payment_methods.check_attachable)
        self.attach = locked(payment_methods.attach)
        self.detach = locked(payment_methods.detach)
        self.default_method = locked(payment_methods.default_method)
        self.outcome_of = locked(payment_methods.outcome_of)
        self.refusal_of = locked(payment_methods.refusal_of)

        self.open_setup_intent = locked(setup_intents.open_setup_intent)
        self.confirm_setup_intent = locked(setup_intents.confirm_setup_intent)

        self.create_payment_intent = locked(payments.create_payment_intent)
        self.open_intent = locked(payments.open_intent)
        self.confirm_intent = locked(payments.confirm_intent)
        self.settle_intent = locked(payments.settle_intent)
        self.cancel_intent = locked(payments.cancel_intent)
        self.intent_of = locked(payments.intent_of)
        self.refund = locked(payments.refund)
        self.update_refund = locked(payments.update_refund)
        self.dispute = locked(payments.dispute)
        self.update_dispute = locked(payments.update_dispute)

        self.create_invoice = locked(invoices.create_invoice)
        self.draft_invoice = locked(invoices.draft_invoice)
        self.create_invoice_item = locked(invoices.create_invoice_item)
        self.delete_invoice_item = locked(invoices.delete_invoice_item)
        self.pending_items = locked(invoices.pending_items)
        self.hosted_invoice = locked(invoices.hosted_invoice)
        self.invoice_that_is = locked(invoices.invoice_that_is)
        self.edit_invoice = locked(invoices.edit_invoice)
        self.delete_invoice = locked(invoices.delete_invoice)
        self.finalize_invoice = locked(invoices.finalize_invoice)
        self.send_invoice = locked(invoices.send_invoice)

        self.create_subscription = locked(subscriptions.create_subscription)
        self.update_subscription = locked(subscriptions.update_subscription)
        self.cancel_subscription = locked(subscriptions.cancel_subscription)
        self.cancel_at_period_end = locked(subscriptions.cancel_at_period_end)
        self.keep_subscription = locked(subscriptions.keep_subscription)
        self.plan_to_end = locked(subscriptions.plan_to_end)
        self.pause_collection = locked(subscriptions.pause_collection)
        self.trial_will_end = locked(subscriptions.trial_will_end)
        self.method_for = locked(subscriptions.method_for)
        self.new_item = locked(subscriptions.new_item)

        self.next_phase = locked(phases.next_phase)

        self.send_first_invoice = locked(invoicing.send_first_invoice)

        self.retry_invoice = locked(dunning.retry_invoice)
        self.exhaust_retries = locked(dunning.exhaust_retries)
        self.pay_invoice = locked(dunning.pay_invoice)
        self.pay_out_of_band = locked(dunning.pay_out_of_band)
        self.void_invoice = locked(dunning.void_invoice)
        self.mark_uncollectible = locked(dunning.mark_uncollectible)

        self.start_subscription = locked(changes.start_subscription)
        self.change_subscription = locked(changes.change_subscription)
        self.change_plan = locked(changes.change_plan)
        self.rehearse_change = locked(changes.rehearse_change)
        self.end_subscription = locked(changes.end_subscription)

        self.create_schedule = locked(schedules.create_schedule)
        self.update_schedule = locked(schedules.update_schedule)
        self.change_at_period_end = locked(schedules.change_at_period_end)
        self.release_schedule = locked(schedules.release_schedule)
        self.active_schedule = locked(schedules.active_schedule)

        self.renew = locked(renewals.renew)
        self.end_trial = locked(renewals.end_trial)
        self.resume_subscription = locked(renewals.resume_subscription)

        self.create_customer = locked(customers.create_customer)
        self.update_customer = locked(customers.update_customer)
        self.delete_customer = locked(customers.delete_customer)

        self.currency_of = locked(checkouts.currency_of)
        self.open_session = locked(checkouts.open_session)
        self.begin_signup = locked(checkouts.begin_signup)
        self.subscribe = locked(checkouts.subscribe)
        self.signup_of = locked(checkouts.signup_of)
        self.checkout = locked(checkouts.checkout)
        self.complete_checkout = locked(checkouts.complete_checkout)
        self.enter_promotion_code = locked(checkouts.enter_promotion_code)
        self.adjust_quantity = locked(checkouts.adjust_quantity)
        self.terms_of = locked(lambda session: checkouts.terms[session])
        self.adjustable = locked(checkouts.adjustable)
        self.success_url = locked(checkouts.success_url)
        self.expire_checkout = locked(checkouts.expire_checkout)
        self.settle_checkout = locked(checkouts.settle_checkout)
        self.capture = locked(checkouts.capture)

        self.create_credit_note = locked(credit_notes.create_credit_note)
        self.void_credit_note = locked(credit_notes.void_credit_note)

        self.announce_renewal = locked(previews.announce_renewal)
        self.rehearse_renewal = locked(previews.rehearse_renewal)

        self.visit_portal = locked(portal.visit_portal)
        self.portal_change = locked(portal.portal_change)
        self.portal_change_now = locked(portal.portal_change_now)
        self.portal_change_later = locked(portal.portal_change_later)
        self.portal_cancel = locked(portal.portal_cancel)
        self.portal_keep = locked(portal.portal_keep)
        self.replace_card = locked(portal.replace_card)
        self.use_debit = locked(portal.use_debit)
        self.plans_on_offer = locked(portal.plans_on_offer)

        self.create_test_clock = locked(clock.create_test_clock)
        self.advance = locked(clock.advance)
        self.next_due_at = locked(clock.next_due_at)
        self.hear_from_banks = locked(clock.hear_from_banks)
        self.settle_debit = locked(clock.settle_debit)
