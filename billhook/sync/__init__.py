"""The only write path: read the subject's version, fetch it from Stripe, decide, commit."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from billhook.errors import (
    Contention,
    PermissionMissing,
    StripeAccountGone,
    StripeFailure,
    StripeForbidden,
    UnknownEventType,
)
from billhook.formats.messages import Message
from billhook.formats.rows import Commit
from billhook.models import Access, CheckoutResult, Invoice
from billhook.rules.fences import Span
from billhook.stripe import objects, translate
from billhook.stripe.api import Scope
from billhook.sync import calls, copies
from billhook.sync.attempt import Attempt, Result, retrying
from billhook.sync.customer import Copy
from billhook.sync.intake import Intake
from billhook.sync.read_ahead import ReadAhead
from billhook.sync.sequence import sync
from billhook.sync.subjects import subject_of
from billhook.sync.users import confirming_revokes
from billhook.sync.wiring import Parts

T = TypeVar("T")


class Sync:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self.prepare = Intake(parts).prepare
        self.read_ahead = ReadAhead(parts).around

    def process(self, message: Message) -> Result:
        """Apply a prepared message once, however often and in whatever order it comes."""
        return retrying(lambda: self._process(message), Contention, self._parts.clock)

    def apply_copy(
        self,
        scope: Scope,
        customer: objects.Customer,
        span: Span,
        sessions: Sequence[objects.Session] = (),
    ) -> copies.Verdict:
        """Level a customer with its expansion in a page read during `span`. It reads no Stripe."""
        message = Message.bulk_read(scope.account, scope.context, span.ended_at)
        checkouts = [translate.checkout(each, self._parts.policy.user_id_key) for each in sessions]
        attempt = Attempt(self._parts, message)
        return copies.apply_copy(attempt, Copy(customer, span), checkouts, may_be_first=True)

    def return_from_checkout(
        self, account: str | None, session_id: str, expected_user: str | None
    ) -> CheckoutResult:
        """Sync a session now, for a buyer who is back before its event has left the queue."""
        message = Message.checkout_return(account, session_id, self._parts.clock.now())
        return self._call(
            message, lambda a: calls.return_from_checkout(a, session_id, expected_user)
        )

    def sync_user(self, account: str | None, user_id: str) -> Access:
        message = Message.app_call(account, "user", self._parts.clock.now())
        return self._call(message, lambda attempt: calls.sync_user(attempt, user_id))

    def sync_invoice(self, account: str | None, invoice_id: str) -> Invoice | None:
        message = Message.app_call(account, "invoice", self._parts.clock.now())
        return self._call(message, lambda attempt: calls.sync_invoice(attempt, invoice_id))

    def _call(self, message: Message, work: Callable[[Attempt], T]) -> T:
        def once() -> T:
            attempt = Attempt(self._parts, message)
            return confirming_revokes(attempt, lambda: work(attempt))

        return retrying(once, Contention, self._parts.clock)

    def _process(self, message: Message) -> Result:
        store = self._parts.store
        earlier = store.log.event(message.account, message.event_id)
        if earlier and earlier.processed_at:
            store.log.count_duplicate(message)
            return Result("duplicate")
        attempt = Attempt(self._parts, message, earlier)
        if not attempt.route and message.type not in attempt.policy.forward_events:
            raise UnknownEventType(
                f"This deployment neither handles nor forwards {message.type}. "
                "Deploy the release and the settings that queued it, and redrive it."
            )
        if message.account and message.is_from_stripe:
            store.accounts.note(message.account, message.context, message.received_at)
        try:
            confirming_revokes(attempt, lambda: _sync_event(attempt))
        except StripeFailure as error:
            _keep_upgrade_quiet(attempt, error)
            raise
        return attempt.result


def _sync_event(attempt: Attempt) -> None:
    subject = subject_of(attempt, attempt.route) if attempt.route else None
    if subject:
        sync(subject)
    else:
        attempt.commit(Commit(), mark=True)


def _keep_upgrade_quiet(attempt: Attempt, error: StripeFailure) -> None:
    """Spare a stack the consequences of handling a type that the first release only forwarded.

    Forwarding it needed no read, so it does not wait for one now. And until its operator has
    asked for the type, a key that may not read it is no failure.
    """
    message = attempt.message
    if not (attempt.route and attempt.route.added):
        return
    attempt.forward_now()
    is_unasked = message.source == "catch_up" or message.type in attempt.policy.forward_events
    if (
        is_unasked
        and isinstance(error, StripeForbidden)
        and not isinstance(error, StripeAccountGone)
    ):
        raise PermissionMissing(f"{error} `billhook doctor` names the permission.") from None
