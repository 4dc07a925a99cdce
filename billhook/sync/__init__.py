"""The only write path: read the subject's version, fetch it from Stripe, decide, commit."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from billhook.errors import Contention, ReadLags, UnknownEventType
from billhook.formats.checkouts import Checkout
from billhook.formats.messages import Message
from billhook.formats.routes import ROUTES
from billhook.formats.rows import EventRow, InvoiceRow, SaleRow
from billhook.models import Access, CheckoutResult, Invoice
from billhook.stripe.api import Scope
from billhook.sync import bills, calls, copies, packs, users
from billhook.sync.attempt import Attempt, Result, retrying
from billhook.sync.customer import Copy
from billhook.sync.events import sync_event
from billhook.sync.intake import Intake
from billhook.sync.read_ahead import ReadAhead
from billhook.sync.sources import Sources
from billhook.sync.wiring import Parts

CALL_PAUSES_SECONDS = (0.5, 1.0)
"""An app's call has no queue to go back to, so it waits on the spot for a lagging read."""

T = TypeVar("T")


class Sync:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._sources = Sources()
        self.prepare = Intake(parts).prepare
        self.read_ahead = ReadAhead(parts, self._attempt).around

    def process(self, message: Message) -> Result:
        """Apply a prepared message once, however often and in whatever order it comes."""
        return retrying(lambda: self._process(message), Contention, self._parts.clock)

    def apply_copy(self, scope: Scope, copy: Copy, checkouts: Sequence[Checkout]) -> copies.Verdict:
        """Sync a customer from its expansion in a page."""
        return copies.apply_copy(self._bulk(scope), copy, checkouts)

    def refresh_user(self, account: str | None, user_id: str) -> None:
        """Derive a user's access anew from the stored rows. It reads no Stripe."""
        users.refresh(self._bulk(Scope(account)), user_id)

    def refresh_customer(self, account: str | None, customer_id: str) -> None:
        """Give a stored customer the plans that the catalog now names. It reads no Stripe."""
        users.refresh_customer(self._bulk(Scope(account)), customer_id)

    def follow_customer(self, account: str | None, sale: SaleRow) -> None:
        """Give a stored sale the user that its customer has got since. It reads no Stripe."""
        users.follow_sale(self._bulk(Scope(account)), sale)

    def add_bills(self, account: str | None, invoices: list[InvoiceRow]) -> list[str]:
        """Give subscriptions their stored invoices' bills. Return the customers to sync for it."""
        return bills.add_stored(self._bulk(Scope(account)), invoices)

    def recount_packs(self, account: str | None, sale: SaleRow) -> None:
        """Count a stored sale's packs as the catalog now has them. It reads no Stripe."""
        packs.recount(self._bulk(Scope(account)), sale)

    def return_from_checkout(
        self, account: str | None, session_id: str, expected_user: str | None
    ) -> CheckoutResult:
        """Sync a session now, for a buyer who is back before its event has left the queue."""
        message = Message.checkout_return(account, session_id, self._parts.clock.now())
        return self._call(
            message, lambda attempt: calls.return_from_checkout(attempt, session_id, expected_user)
        )

    def sync_user(self, account: str | None, user_id: str) -> Access:
        message = Message.app_call(account, "user", self._parts.clock.now())
        return self._call(message, lambda attempt: calls.sync_user(attempt, user_id))

    def sync_invoice(self, account: str | None, invoice_id: str) -> Invoice | None:
        message = Message.app_call(account, "invoice", self._parts.clock.now())
        return self._call(message, lambda attempt: calls.sync_invoice(attempt, invoice_id))

    def _attempt(self, message: Message, earlier: EventRow | None = None) -> Attempt:
        return Attempt(self._parts, message, earlier, self._sources.confirm_revokes)

    def _bulk(self, scope: Scope) -> Attempt:
        return self._attempt(Message.bulk_read(*scope, self._parts.clock.now()))

    def _call(self, message: Message, work: Callable[[Attempt], T], retries: int = 0) -> T:
        clock = self._parts.clock
        try:
            return retrying(lambda: work(self._attempt(message).after(retries)), Contention, clock)
        except ReadLags:
            if retries == len(CALL_PAUSES_SECONDS):
                raise
        clock.sleep(CALL_PAUSES_SECONDS[retries])
        return self._call(message, work, retries + 1)

    def _process(self, message: Message) -> Result:
        store = self._parts.store
        earlier = store.log.event(message.account, message.event_id)
        if earlier and earlier.processed_at:
            store.log.count_duplicate(message)
            return Result("duplicate")
        attempt = self._attempt(message, earlier)
        if message.type not in (*ROUTES, *attempt.policy.forward_events):
            raise UnknownEventType(
                f"This deployment neither handles nor forwards {message.type}. "
                "Deploy the release and the settings that queued it, and redrive it."
            )
        if message.account and message.is_from_stripe:
            store.accounts.note(message.account, message.context, message.received_at)
        sync_event(attempt)
        return attempt.mark()
