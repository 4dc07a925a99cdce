"""Designs that look right and are not, each as a patch to the real code."""

import itertools
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from unittest.mock import patch

import msgspec

import billhook.sync
from billhook.formats.rows import Commit
from billhook.models import Subscription
from billhook.rules import customers, fences, owners
from billhook.store import state
from billhook.stripe import holdings
from billhook.sync import sequence
from billhook.sync.attempt import Attempt
from billhook.sync.customer import CustomerSubject
from billhook.sync.order import CheckoutSubject

# Each gets `wrap(owner, name)`, a decorator that puts its function in the place of that one, and
# passes it the real one first.


def refetch_then_upsert(wrap):
    @wrap(state, "unchanged_since")
    def _(real, version):
        return {}


def mark_first_then_work(wrap):
    commit_with_mark = Attempt.commit

    @wrap(billhook.sync, "_sync_event")
    def _(real, attempt):
        commit_with_mark(attempt, Commit(), mark=True)
        real(attempt)

    @wrap(Attempt, "commit")
    def _(real, self, commit, mark):
        if commit.subject:
            real(self, commit, mark=False)


def fetch_before_reading_the_version(wrap):
    @wrap(sequence, "_commit")
    def _(real, subject, stored, fresh, mark):
        real(subject, _read_again(subject), fresh, mark=mark)


def raise_the_version_only_on_a_change(wrap):
    @wrap(customers, "apply")
    def _(real, stored, fresh, context):
        commits, before = real(stored, fresh, context), stored.customer
        same = msgspec.structs.replace(
            before,
            version=before.version + 1,
            synced_at=fresh.span.began_at,
            fetch_ended_at=fresh.span.ended_at,
        )
        return [Commit()] if before.synced_at and commits == [Commit(same)] else commits


def take_a_ticket_and_the_highest_wins(wrap):
    dispenser = itertools.count(1)
    tickets = {}  # By the time of the fetch, which is what a row keeps.

    @wrap(CustomerSubject, "fetch")
    def _(real, self, stored):
        ticket, fresh = next(dispenser), real(self, stored)
        tickets[fresh.span.began_at] = ticket
        return fresh

    @wrap(sequence, "_commit")
    def _(real, subject, stored, fresh, mark):
        if isinstance(subject, CustomerSubject):
            latest = _read_again(subject)
            wins = tickets[fresh.span.began_at] > tickets.get(latest.synced_at, 0)
            # A loser, or one who would drop a link, goes the real way: only a win is at fault.
            if wins and latest.is_settled and latest.link == stored.link:
                stored = latest
        real(subject, stored, fresh, mark=mark)


def sync_one_subscription_at_a_time(wrap):
    @wrap(CustomerSubject, "fetch")
    def _(real, self, stored):
        fresh, id = real(self, stored), self._subscription_id
        if not (id and stored.synced_at):
            return fresh
        held = {e.id: self.attempt.stored(Subscription, e.id) for e in stored.subscriptions}
        held |= {each.id: each for each in fresh.subscriptions if each.id == id}
        return replace(fresh, subscriptions=list(held.values()))


def cover_a_checkout_link(wrap):
    @wrap(CustomerSubject, "is_covered")
    def _(real, self, stored):
        same = CustomerSubject(
            self.attempt, self.id, subscription_id=self._subscription_id, coverable=self._coverable
        )
        return real(same, stored)


def trust_one_pass_over_several_pages(wrap):
    @wrap(holdings, "_collect")
    def _(real, *arguments):
        found, _ = real(*arguments)
        return found, True


def let_the_link_outrank_a_subscriptions_own_session(wrap):
    @wrap(owners, "_checkout_user")
    def _(real, found, before, evidence):
        return evidence.link.user_id if evidence.link else real(found, before, evidence)


def look_for_a_missing_user_only_in_repairs(wrap):
    @wrap(owners, "needs_search")
    def _(real, *arguments, insist):
        return insist and real(*arguments, insist=insist)


def believe_a_contradicting_read_at_once(wrap):
    @wrap(sequence, "_fetch_until_believed")
    def _(real, subject, stored):
        return subject.fetch(stored)


def let_a_fetch_without_refunds_cover_a_refund(wrap):
    @wrap(CheckoutSubject, "is_covered")
    def _(real, self, stored):
        is_later = stored and fences.covers(stored.synced_at, self.attempt.message)
        return is_later if self._with_after_sale else real(self, stored)


def revoke_without_looking_for_a_purchase(wrap):
    @wrap(sequence, "_unconfirmed_revokes")
    def _(real, *arguments):
        return []


def apply_a_page_without_the_time_fence(wrap):
    @wrap(fences, "is_newer")
    def _(real, read, stored):
        return stored.version == 0 or stored.is_settled


def fence_a_page_by_when_the_rows_fetch_began(wrap):
    @wrap(fences, "is_newer")
    def _(real, read, stored):
        return real(read, msgspec.structs.replace(stored, fetch_ended_at=stored.synced_at))


def _read_again(subject):
    subject._rows = None
    return subject.read()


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
