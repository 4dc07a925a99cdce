"""Syncing a subject and all that follows from it."""

from collections.abc import Collection, Iterable, Set
from dataclasses import replace
from datetime import timedelta
from itertools import chain
from typing import Any

from billhook.errors import ReadLags, StripeFailure, StripeUnavailable
from billhook.formats.rows import LONG_AGO, Commit
from billhook.rules.staleness import RETRY_SECONDS, RetryLater
from billhook.sync import events, grants, sequence
from billhook.sync.request import Request
from billhook.sync.sequence import Outcome, Subject
from billhook.sync.sources import sources_of

OUTAGE = timedelta(minutes=1)

AnySubject = Subject[Any, Any]
AnyOutcome = Outcome[Any, Any]


class Runner:
    def __init__(self) -> None:
        self._stripe_down_until = LONG_AGO

    def run_event(self, request: Request) -> list[AnyOutcome]:
        """Sync the subject that an event is about, if there is one."""
        subject = events.subject_of(request)
        return self.run(subject) if subject else []

    def run(
        self,
        subject: AnySubject,
        confirmed: Set[str] = frozenset(),
        deciding: Set[str] = frozenset(),
    ) -> list[AnyOutcome]:
        """Sync a subject and then its related ones. Return the outcomes in that order.

        `deciding` are the users for whose sake another sync reads this subject. Only that sync may
        revoke them, once it has read all their sources.
        """
        outcome, others = sequence.sync(subject, confirmed), list[Commit]()
        while outcome.unconfirmed:
            if outcome.unconfirmed & deciding:
                return [outcome]
            # A user's customers and purchases are subjects whose events can come in any order.
            confirmed |= outcome.unconfirmed
            others += self._confirm_revokes(subject, outcome.unconfirmed, confirmed | deciding)
            outcome = sequence.commit(subject, sequence.reread(subject, outcome), confirmed)
        others += subject.pass_on(outcome)
        outcomes = [replace(outcome, commits=(*outcome.commits, *others))]
        grantees = grants.with_ending_due(subject.request, outcomes[0].commits)
        for related in chain(self.related(subject, outcome), grantees):
            outcomes += self.run(related, confirmed, deciding)
        return outcomes

    def related(self, subject: AnySubject, outcome: AnyOutcome) -> Iterable[AnySubject]:
        return subject.related(outcome)

    def run_sources(
        self, request: Request, user_ids: Set[str], skipping: Collection[str], deciding: Set[str]
    ) -> list[Commit]:
        """Sync all else that may give these users access, and return the commits."""
        sources = sources_of(request.without_event(), sorted(user_ids), skipping)
        outcomes = (outcome for each in sources for outcome in self.run(each, deciding=deciding))
        return [commit for outcome in outcomes for commit in outcome.commits]

    def _confirm_revokes(
        self, subject: AnySubject, user_ids: Set[str], deciding: Set[str]
    ) -> list[Commit]:
        """Sync the users' other sources of access. If Stripe fails, the revoke waits a little."""
        request = subject.request
        retry = RetryLater("A user's other purchases could not be read.", retries=2)
        # During an outage, each revoke would wait for its own timeout and hold up the queue.
        if request.clock.now() >= self._stripe_down_until:
            try:
                return self.run_sources(request, user_ids, [subject.id], deciding)
            except ReadLags:
                # The lagging read may be of a purchase that gives access, so it gets every retry.
                # One more outlasts the doubt that an erasure during those retries casts on a read.
                retries = len(RETRY_SECONDS) + 1
                retry = RetryLater("A read of a user's other purchases lags.", retries)
            except StripeUnavailable:
                self._stripe_down_until = request.clock.now() + OUTAGE
            except StripeFailure:
                pass
        request.retry_if(retry)
        return []
