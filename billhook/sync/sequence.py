"""The one sequence by which anything is synced, and what a subject must supply for it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Set
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar, cast

from billhook.errors import CommitCollided
from billhook.formats.rows import Commit, SubjectRow
from billhook.rules.staleness import RetryLater
from billhook.sync.request import Request

Stored = TypeVar("Stored", bound=SubjectRow | None)
Fetched = TypeVar("Fetched")


@dataclass(frozen=True)
class Outcome(Generic[Stored, Fetched]):
    """What the sync of one subject did."""

    before: Stored
    row: Stored
    fetched: Fetched | None = None
    """None if another worker's fetch had covered the event."""
    commits: tuple[Commit, ...] = ()
    unconfirmed: frozenset[str] = frozenset()
    """The users who would lose access. The commit waits until their other purchases are synced."""


@dataclass(frozen=True)
class Subject(ABC, Generic[Stored, Fetched]):
    """Something whose row has a version of its own: a customer, an order or an invoice."""

    request: Request
    id: str

    @abstractmethod
    def read(self) -> Stored:
        """Return the subject's row."""

    def is_covered(self, stored: Stored) -> bool:
        """Return whether another worker's fetch has done this event's work."""
        return False

    @abstractmethod
    def fetch(self, stored: Stored) -> Fetched:
        """Return what Stripe says now."""

    @abstractmethod
    def staleness(self, stored: Stored, fetched: Fetched) -> RetryLater | None:
        """Return a reason to think that the fetch is stale."""

    @abstractmethod
    def decide(self, stored: Stored, fetched: Fetched) -> list[Commit]:
        """Return the commits, from a pure rule. It may read other rows, but never Stripe."""

    def with_stored_rows(self, fetched: Fetched) -> Fetched:
        """Return the fetch with a new read of any stored rows that it carries."""
        return fetched

    @abstractmethod
    def pass_on(self, outcome: Outcome[Stored, Fetched]) -> list[Commit]:
        """Update the other stored rows that follow from the subject's, and return the commits."""

    def related(self, outcome: Outcome[Stored, Fetched]) -> Iterable["Subject[Any, Any]"]:
        """Return the subjects to sync next."""
        return ()


def sync(subject: Subject[Stored, Fetched], confirmed: Set[str]) -> Outcome[Stored, Fetched]:
    """Store a subject as Stripe has it, unless a user who is not `confirmed` would lose access."""
    stored = subject.read()  # Before the fetch: its version fences the commit.
    if subject.is_covered(stored):
        return Outcome(stored, stored)
    fetched = subject.fetch(stored)
    subject.request.retry_if(subject.staleness(stored, fetched))
    return commit(subject, Outcome(stored, stored, fetched), confirmed)


def commit(
    subject: Subject[Stored, Fetched], so_far: Outcome[Stored, Fetched], confirmed: Set[str]
) -> Outcome[Stored, Fetched]:
    """Decide and commit. If only a row other than the subject's has changed, decide again."""
    request = subject.request

    def decide_and_commit() -> Outcome[Stored, Fetched]:
        nonlocal so_far
        assert so_far.fetched is not None
        steps = subject.decide(so_far.row, so_far.fetched)
        if unconfirmed := revoked_by(steps) - confirmed:
            return replace(so_far, unconfirmed=unconfirmed)
        try:
            for step in map(request.commit, steps):
                row = cast("Stored", step.subject)
                so_far = replace(so_far, row=row, commits=(*so_far.commits, step))
        except CommitCollided:
            so_far = reread(subject, so_far)
            raise
        return so_far

    return request.retrying(decide_and_commit, CommitCollided)


def reread(
    subject: Subject[Stored, Fetched], so_far: Outcome[Stored, Fetched]
) -> Outcome[Stored, Fetched]:
    """Read an unfinished sync's other rows again, so that it can be decided again."""
    assert so_far.fetched is not None
    fetched = subject.with_stored_rows(so_far.fetched)
    return replace(so_far, fetched=fetched, unconfirmed=frozenset())


def revoked_by(commits: list[Commit]) -> frozenset[str]:
    """Return the users whose access these commits would revoke."""
    changes = (change for commit in commits for change in commit.changes)
    return frozenset(each.user_id or "" for each in changes if each.type == "user.access.revoked")
