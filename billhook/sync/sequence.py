"""The one sequence by which anything is synced, and what a subject must supply for it."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar, cast

from billhook.errors import CommitCollided
from billhook.formats.rows import Commit, SubjectRow
from billhook.rules.staleness import Doubt
from billhook.sync.attempt import Attempt, retrying

Stored = TypeVar("Stored", bound=SubjectRow | None)
Fresh = TypeVar("Fresh")


class Subject(ABC, Generic[Stored, Fresh]):
    """Something whose row has a version of its own: a customer, an order or an invoice."""

    def __init__(self, attempt: Attempt, id: str) -> None:
        self.attempt = attempt
        self.id = id

    @abstractmethod
    def read(self) -> Stored:
        """Return the subject's row."""

    def is_covered(self, stored: Stored) -> bool:
        """Return whether another worker's fetch has done this event's work."""
        return False

    @abstractmethod
    def fetch(self, stored: Stored) -> Fresh:
        """Return what Stripe says now."""

    @abstractmethod
    def doubt(self, stored: Stored, fresh: Fresh) -> Doubt | None:
        """Return a reason to think that the fetch is stale."""

    @abstractmethod
    def decide(self, stored: Stored, fresh: Fresh) -> list[Commit]:
        """Return the commits, from a pure rule. It may read other rows, but never Stripe."""


def sync(subject: Subject[Stored, Fresh]) -> tuple[Stored, Fresh | None]:
    """Store a subject as Stripe has it. Return its row, and what was fetched unless covered."""
    row, fresh = subject.read(), None  # Before the fetch: its version fences the commit.
    if not subject.is_covered(row):
        fresh = subject.fetch(row)
        subject.attempt.retry_if(subject.doubt(row, fresh))
        row = commit(subject, row, fresh)
    subject.attempt.note(row, is_covered=fresh is None)
    return row, fresh


def commit(subject: Subject[Stored, Fresh], stored: Stored, fresh: Fresh) -> Stored:
    """Decide and commit, and return the row. If only another row has changed, decide again."""
    attempt = subject.attempt

    def decide_and_commit() -> Stored:
        nonlocal stored
        commits = subject.decide(stored, fresh)
        while user_ids := _unconfirmed_revokes(attempt, commits):
            attempt.confirm_revokes(attempt, user_ids, subject.id)
            commits = subject.decide(stored, fresh)
        for step in commits:
            attempt.commit(step)
            stored = cast("Stored", step.subject)
        return stored

    return retrying(decide_and_commit, CommitCollided, attempt.clock)


def _unconfirmed_revokes(attempt: Attempt, commits: list[Commit]) -> list[str]:
    """A user's customers and purchases are subjects whose events can come in any order."""
    changes = (change for commit in commits for change in commit.changes)
    revoked = {each.user_id or "" for each in changes if each.type == "user.access.revoked"}
    return sorted(revoked - attempt.confirmed_users)
