"""The syncs that an app asks for and waits on: a success page's, a user's and an invoice's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from billhook.errors import CheckoutNotFound, ReadLags, StripeAccountGone, StripeNotFound
from billhook.formats.messages import Message
from billhook.formats.rows import Commit, CustomerRow, OrderRow, UserRow
from billhook.models import NO_ACCESS, Access, CheckoutResult, Invoice
from billhook.stripe import translate
from billhook.sync.customer import CustomerSubject
from billhook.sync.invoice import InvoiceSubject
from billhook.sync.order import CheckoutSubject, FetchedCheckout
from billhook.sync.request import Request
from billhook.sync.runner import Runner
from billhook.sync.sources import current_customers
from billhook.sync.wiring import Parts

PAUSES_SECONDS = (0.5, 1.0)
"""An app's call has no queue to go back to, so it waits on the spot for a lagging read."""

T = TypeVar("T")


class Calls:
    def __init__(self, parts: Parts, runner: Runner) -> None:
        self._parts, self._runner = parts, runner

    def return_from_checkout(
        self, account: str | None, session_id: str, expected_user: str | None
    ) -> CheckoutResult:
        """Sync a session now, for a buyer who is back before its event has left the queue."""

        def work(request: Request) -> CheckoutResult:
            subject = _ReturnedCheckout(request, session_id, expected_user=expected_user)
            outcomes = self._runner.run(subject)
            last = [each for each in outcomes if isinstance(each.fetched, FetchedCheckout)][-1]
            assert last.fetched
            order, session = last.row, last.fetched.session
            failed = order is not None and order.status == "failed"
            user_id = expected_user or _owner(request, last.fetched)
            return CheckoutResult(
                state=translate.checkout_state(session, failure_announced=failed),
                order=order.public() if order else None,
                access=_access(request, user_id, translate.id_of(session.customer)),
            )

        message = Message.checkout_return(account, session_id, self._parts.clock.now())
        return self._waiting_out_lag(message, work)

    def sync_user(self, account: str | None, user_id: str) -> Access:
        """Sync a user's customers. If that leaves them without access, look for newer ones too."""

        def work(request: Request) -> Access:
            user = request.stored(UserRow, user_id)
            customer_ids = current_customers(user) if user else []
            for id in customer_ids:
                self._runner.run(CustomerSubject(request, id))
            # A revoke has just looked for them.
            if not ((user and user.active) or _access(request, user_id).active):
                try:
                    self._runner.run_sources(request, {user_id}, customer_ids, frozenset())
                except StripeAccountGone:
                    if user:
                        raise
            return _access(request, user_id)

        message = Message.app_call(account, "user", self._parts.clock.now())
        return self._waiting_out_lag(message, work)

    def sync_invoice(self, account: str | None, invoice_id: str) -> Invoice | None:
        def work(request: Request) -> Invoice | None:
            try:
                self._runner.run(InvoiceSubject(request, invoice_id))
            except (StripeNotFound, StripeAccountGone):
                if request.stored(Invoice, invoice_id):
                    raise
            return request.stored(Invoice, invoice_id)

        message = Message.app_call(account, "invoice", self._parts.clock.now())
        return self._waiting_out_lag(message, work)

    def _waiting_out_lag(self, message: Message, work: Callable[[Request], T]) -> T:
        request = Request.of(self._parts, message)
        for pause in PAUSES_SECONDS:
            try:
                return request.retrying(partial(work, request))
            except ReadLags:
                lagged_at = (*request.lagged_at, request.clock.now())
                request = Request.of(self._parts, message, lagged_at)
                request.clock.sleep(pause)
        return request.retrying(partial(work, request))


@dataclass(frozen=True)
class _ReturnedCheckout(CheckoutSubject):
    """A session whose id came from a URL, and whose buyer is waiting."""

    expected_user: str | None = None

    def fetch(self, stored: OrderRow | None) -> FetchedCheckout:
        fetched = super().fetch(stored)
        if self.expected_user not in (None, fetched.buyer, _owner(self.request, fetched)):
            raise CheckoutNotFound
        return fetched

    def decide(self, stored: OrderRow | None, fetched: FetchedCheckout) -> list[Commit]:
        # Success URLs get bookmarked, and an earlier handler has fulfilled the older sessions.
        is_recent = fetched.session.created >= self.request.policy.announce_from.timestamp()
        return super().decide(stored, fetched) if is_recent else []


def _owner(request: Request, fetched: FetchedCheckout) -> str | None:
    """Return who gets what was bought. A subscription's metadata outranks its session's."""
    session = fetched.session
    holders = (session.subscription, session.customer) if session.subscription else ()
    return translate.user_named_by(*holders, key=request.policy.user_id_key) or fetched.buyer


def _access(request: Request, user_id: str | None, customer_id: str | None = None) -> Access:
    row = request.stored(UserRow, user_id) if user_id else request.stored(CustomerRow, customer_id)
    return row.access() if row else NO_ACCESS
