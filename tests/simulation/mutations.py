"""Designs that look right and are not, each as a patch to the real code.

Each gets `wrap(owner, name)`, a decorator that puts its function in the place of that one, and
passes it the real one first.
"""

import itertools
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from dataclasses import replace
from math import ceil, inf
from unittest.mock import patch

from msgspec.structs import replace as with_fields

from billhook.allowances import spends
from billhook.allowances.ledger import Ledger
from billhook.balances import Spend
from billhook.bulk import copies
from billhook.bulk.runner import CopyingRunner
from billhook.errors import Contention
from billhook.formats.rows import LONG_AGO, AnnouncedChanges, OrderRow
from billhook.formats.usage import Counter, Entry
from billhook.functions.reconciler.review import Review
from billhook.models import Subscription
from billhook.rules import (
    access,
    customers,
    erasures,
    fences,
    invoices,
    lifecycle,
    lookup_keys,
    orders,
    owners,
    packs,
    sales,
    standing,
    subscribers,
    subscriptions,
)
from billhook.spending.meter import Meter
from billhook.store import state, usage
from billhook.store.accounts import Accounts
from billhook.store.usage import Usage
from billhook.stripe import holdings
from billhook.sync import marks, sequence, users
from billhook.sync.customer import CustomerSubject
from billhook.sync.order import CheckoutSubject
from billhook.sync.request import Request

# The write path


def refetch_then_upsert(wrap):
    @wrap(state, "unchanged_since")
    def _(real, version):
        return {}


def mark_first_then_work(wrap):
    @wrap(CopyingRunner, "run_event")
    def _(real, self, request):
        marks.mark(request, None, [])
        return real(self, request)


def fetch_before_reading_the_version(wrap):
    @wrap(sequence, "commit")
    def _(real, subject, so_far, confirmed):
        return real(subject, _read_again(subject, so_far), confirmed)


def raise_the_version_only_on_a_change(wrap):
    @wrap(customers, "apply")
    def _(real, stored, *arguments):
        [first, *_] = commits = real(stored, *arguments)
        times = {"synced_at": stored.synced_at, "fetch_ended_at": stored.fetch_ended_at}
        is_same = with_fields(first.subject, version=stored.version, **times) == stored
        return [] if stored.is_settled and is_same and not first.rows else commits


def take_a_ticket_and_the_highest_wins(wrap):
    dispenser = itertools.count(1)
    tickets = {}  # By the time of the fetch, which is what a row keeps.

    @wrap(CustomerSubject, "fetch")
    def _(real, self, stored):
        ticket, fetched = next(dispenser), real(self, stored)
        tickets[fetched.span.began_at] = ticket
        return fetched

    @wrap(sequence, "commit")
    def _(real, subject, so_far, confirmed):
        if isinstance(subject, CustomerSubject):
            again = _read_again(subject, so_far)
            ticket, latest = tickets.get(so_far.fetched.span.began_at, 0), again.row
            wins = ticket > tickets.get(latest.synced_at, 0)
            # A loser, or one who would drop a link, goes the real way: only a win is at fault.
            if wins and latest.is_settled and latest.link == so_far.row.link:
                so_far = again
        return real(subject, so_far, confirmed)


def sync_one_subscription_at_a_time(wrap):
    @wrap(CustomerSubject, "fetch")
    def _(real, self, stored):
        fresh, id = real(self, stored), self.subscription_id
        if not (id and stored.synced_at):
            return fresh
        held = {e.id: self.request.stored(Subscription, e.id) for e in stored.subscriptions}
        held |= {each.id: each for each in fresh.subscriptions if each.id == id}
        return self.with_stored_rows(replace(fresh, subscriptions=list(held.values())))


def trust_one_pass_over_several_pages(wrap):
    @wrap(holdings, "_collect")
    def _(real, *arguments):
        found, _ = real(*arguments)
        return found, True


def believe_a_contradicting_read_at_once(wrap):
    @wrap(Request, "retry_if")
    def _(real, self, doubt):
        pass


def let_a_fetch_without_refunds_cover_a_refund(wrap):
    @wrap(CheckoutSubject, "is_covered")
    def _(real, self, stored):
        is_later = stored and fences.covers(stored.synced_at, self.request.message.received_at)
        return is_later if self.reads_refunds else real(self, stored)


def apply_a_page_without_the_time_fence(wrap):
    @wrap(copies, "is_newer")
    def _(real, read, stored):
        return stored.version == 0 or stored.is_settled


def fence_a_page_by_when_the_rows_fetch_began(wrap):
    @wrap(copies, "is_newer")
    def _(real, read, stored):
        return real(read, with_fields(stored, fetch_ended_at=stored.synced_at))


# Whose it is


def cover_a_checkout_link(wrap):
    @wrap(CustomerSubject, "is_covered")
    def _(real, self, stored):
        return real(replace(self, checkouts=()), stored)


def let_the_link_outrank_a_subscriptions_own_session(wrap):
    @wrap(owners, "owner")
    def _(real, bought, evidence):
        link = evidence.link
        return real(bought._replace(checkout_user_id=link.user_id) if link else bought, evidence)


def look_for_a_missing_user_only_in_repairs(wrap):
    @wrap(subscribers, "_bought")
    def _(real, found, fresh, context):
        bought = real(found, fresh, context)
        return bought._replace(was_searched=True) if context.is_from_stripe else bought


def store_every_invoice_without_a_user(wrap):
    @wrap(invoices, "apply")
    def _(real, stored, fresh, *arguments):
        nameless = with_fields(fresh.invoice, user_id=None)
        return real(stored, fresh._replace(invoice=nameless), *arguments)


def move_a_paid_sale_with_its_customer(wrap):
    @wrap(sales, "user_of")
    def _(real, stored, fresh):
        return fresh.user_id or real(stored, fresh)


def leave_earlier_sales_out_of_a_link(wrap):
    @wrap(users, "_assign")
    def _(real, *arguments):
        pass


# Features


def sweep_only_the_platforms_account(wrap):
    @wrap(Accounts, "note")
    def _(real, *arguments):
        pass


def leave_features_with_whoever_once_had_them(wrap):
    @wrap(access, "with_features")
    def _(real, row, customer):
        return real(row, customer) if row.id in access.feature_holders(customer) else row


def give_a_trials_notice_before_its_checkout_is_complete(wrap):
    @wrap(subscribers, "trial_awaits_user")
    def _(real, *arguments):
        return False


def keep_one_customer_for_each_user(wrap):
    @wrap(customers.subscriptions, "given_to")
    def _(real, user, customer, own, **options):
        return real(with_fields(user, subscriptions=()) if own else user, customer, own, **options)


def revoke_without_looking_for_a_purchase(wrap):
    @wrap(sequence, "revoked_by")
    def _(real, commits):
        return frozenset()


def keep_lifetime_access_after_a_lost_dispute(wrap):
    @wrap(access, "is_kept")
    def _(real, order):
        return real(with_fields(order, disputes=()))


def let_an_import_flip_access_in_silence(wrap):
    @wrap(access, "flip")
    def _(real, row, context, **about):
        return () if context.is_import else real(row, context, **about)


def import_a_lifetime_order_without_its_refunds(wrap):
    @wrap(orders, "merged")
    def _(real, stored, fresh):
        return with_fields(real(stored, fresh), is_counted=True)


def leave_rows_as_the_old_settings_made_them(wrap):
    @wrap(Review, "_review")
    def _(real, *arguments):
        pass


def erase_only_what_is_stored(wrap):
    @wrap(erasures, "filtered")
    def _(real, row, stored, erased):
        return real(row, stored, {})


def erase_what_is_bought_afterwards_too(wrap):
    @wrap(erasures, "filtered")
    def _(real, row, stored, erased):
        is_erased = isinstance(row, OrderRow) and row.user_id in erased
        return row.anonymized() if is_erased else real(row, stored, erased)


def begin_an_erased_ids_versions_again(wrap):
    @wrap(access, "user")
    def _(real, id, stored=None, erasure=None):
        user = real(id, stored, erasure)
        return user._replace(row=real(id, stored).row)


# Money and lifecycle


def take_the_authorised_amount_as_paid(wrap):
    @wrap(orders, "merged")
    def _(real, stored, fresh):
        paid = fresh.amount_total if fresh.amount_paid else 0
        return real(stored, with_fields(fresh, amount_paid=paid))


def announce_only_an_invoices_first_credit(wrap):
    @wrap(invoices, "_has_news_of_credit")
    def _(real, stored, row, context):
        return not row.credit_announced and real(stored, row, context)


def forget_what_was_told_of_a_subscription(wrap):
    @wrap(lifecycle, "already_announced")
    def _(real, before, row, is_older):
        return AnnouncedChanges(started=is_older)


def tell_a_story_only_at_first_sight(wrap):
    @wrap(lifecycle, "news")
    def _(real, before, row, story, context, **options):
        story, moments = real(before, row, story, context, **options)
        return story, [] if before else moments


def take_a_change_of_seats_for_none(wrap):
    @wrap(lifecycle, "_plan")
    def _(real, subscription):
        return {price for price, _ in real(subscription)}


def pass_on_a_renewals_notice_to_one_who_has_canceled(wrap):
    @wrap(lifecycle, "_announced_renewal")
    def _(real, row, context):
        return real(with_fields(row, ends_at=None), context)


# Paying and plans


def take_a_bounced_debit_for_a_payment(wrap):
    @wrap(standing, "_has_failed_its_first_payment")
    def _(real, *arguments):
        return False


def keep_a_subscription_after_a_lost_dispute(wrap):
    @wrap(standing, "_has_lost_its_payment")
    def _(real, *arguments):
        return False


def wait_for_a_payment_for_ever(wrap):
    @wrap(standing, "_is_long_unpaid")
    def _(real, owed, now):
        return real(owed, LONG_AGO)


def give_lost_access_back_on_a_write_off(wrap):
    @wrap(standing, "_given_up")
    def _(real, row, before, bills, owed):
        return []


def let_a_grant_run_as_long_as_its_subscription(wrap):
    @wrap(standing, "_is_past_its_grant")
    def _(real, *arguments):
        return False


def let_an_add_on_pay_for_an_ended_grant(wrap):
    @wrap(standing, "_with_withheld_items")
    def _(real, row, *arguments):
        return row


def take_paused_collection_for_arrears(wrap):
    @wrap(standing, "_is_owed")
    def _(real, bill, *arguments):
        return bill.status in ("open", "uncollectible")


def notice_arrears_only_at_an_event(wrap):
    @wrap(standing, "is_due")
    def _(real, *arguments):
        return False


def take_a_price_without_a_key_for_no_plan(wrap):
    @wrap(lookup_keys, "former_key")
    def _(real, *arguments):
        return None


def announce_a_user_only_when_access_flips(wrap):
    @wrap(access, "_plans_or_features_differ")
    def _(real, *arguments):
        return False


def tell_a_payer_that_their_grant_ends(wrap):
    @wrap(subscriptions, "is_spare_grant")
    def _(real, *arguments):
        return False


def leave_a_deferred_ending_to_the_sync_that_made_it_due(wrap):
    @wrap(subscriptions, "is_ending_due")
    def _(real, *arguments):
        return False


# Allowances


def check_the_balance_and_then_count(wrap):
    @wrap(usage, "_update")
    def _(real, counter, entry):
        return real(counter, entry._replace(slack=inf))


def refuse_a_spend_that_meets_another(wrap):
    @wrap(Meter, "_retrying")
    def _(real, self, once, *_):
        try:
            return once()
        except Contention:
            answers = real(self, once)
            refusal = Spend(allowed=False, remaining=0)
            return (
                [refusal]
                if isinstance(answers, list) and isinstance(answers[0], Spend)
                else answers
            )


def look_for_the_key_and_then_charge(wrap):
    @wrap(usage, "_as_read")
    def _(real, row):
        return real(row) if isinstance(row, Counter) else {}


def count_without_a_request_token(wrap):
    """As an `UpdateItem` does, which botocore sends again after a timeout."""

    @wrap(Usage, "write")
    def _(real, self, user, read, entry):
        before = read.counter
        if before.version and entry.slack is not None and entry.counter.taken > before.taken:
            key = usage._counter_key(user, before.allowance)
            with suppress(self._client.exceptions.ConditionalCheckFailedException):
                self._client.update_item(
                    TableName=self.name, Key=key, **usage._update(before, entry)
                )
                entry = Entry(before, entry.receipts)
        return real(self, user, read, entry)


def spend_packs_first(wrap):
    @wrap(Ledger, "take")
    def _(real, self, amount):
        if not self.is_limit and self.extra >= amount:
            self = copy(self)
            self.terms = self.terms._replace(included=0)
        return real(self, amount)


def give_back_as_often_as_asked(wrap):
    @wrap(spends, "give_back")
    def _(real, amount, ledger, receipt):
        decision = real(amount, ledger, receipt)
        return decision._replace(entry=decision.entry and decision.entry._replace(receipts=()))


def take_a_pack_back_only_if_all_is_refunded(wrap):
    @wrap(packs, "_share_kept")
    def _(real, sale):
        return ceil(real(sale))


def keep_a_pack_after_a_lost_dispute(wrap):
    @wrap(packs, "_share_kept")
    def _(real, sale):
        return real(with_fields(sale, disputes=()))


def leave_a_pack_whole_after_a_credit_note(wrap):
    @wrap(packs, "_share_kept")
    def _(real, sale):
        credited = "invoice_credited" if isinstance(sale, OrderRow) else "amount_credited"
        return real(with_fields(sale, credited_apart=0, **{credited: 0}))


def count_no_pack_on_an_invoice(wrap):
    @wrap(packs, "ids_to_read")
    def _(real, sale, policy):
        return real(sale, policy) if isinstance(sale, OrderRow) else []


def value_old_packs_by_todays_catalog(wrap):
    @wrap(packs, "counted")
    def _(real, sale, known, *arguments):
        return real(sale, {id: with_fields(e, credits={}) for id, e in known.items()}, *arguments)


def leave_an_erased_users_use(wrap):
    @wrap(Usage, "erase")
    def _(real, *arguments):
        pass


def _read_again(subject, so_far):
    return sequence.reread(subject, replace(so_far, row=subject.read()))


@contextmanager
def applied(mutation):
    with ExitStack() as patches:

        def wrap(owner, name):
            real = getattr(owner, name)
            return lambda fake: patches.enter_context(
                patch.object(owner, name, lambda *a, **k: fake(real, *a, **k))
            )

        mutation(wrap)
        yield
