"""Look at the payments that are authorised, and have those synced that were captured or released.

Stripe tells of that only by a PaymentIntent's events, which would add an event to every payment.
"""

from msgspec.structs import replace

from billhook.errors import StripeNotFound, StripeUndecodable
from billhook.formats.cursors import CapturesCursor, ListPosition
from billhook.formats.messages import Message
from billhook.formats.rows import OrderRow, PaymentRow
from billhook.functions.reconciler.job import Job
from billhook.rules import orders
from billhook.stripe.api import Scope
from billhook.stripe.reader import StripeReader
from billhook.stripe.translate import intent_state

PAGE_SIZE = 25


class Captures(Job[CapturesCursor]):
    cursor_type = CapturesCursor
    per_account = False

    def begin(self, scope: Scope, cursor: CapturesCursor) -> CapturesCursor:
        return replace(cursor, unfinished=ListPosition())

    def step(self, scope: Scope, cursor: CapturesCursor) -> CapturesCursor:
        run, position = self.run, cursor.unfinished
        assert position
        page = run.store.pending.page(after=position.after, size=PAGE_SIZE)
        for account, payment in page:
            known = run.store.accounts.get(account) if account else None
            if not (known and known.retired_at):
                with run.isolating_failure(known):
                    self._check(Scope(account, known.context if known else None), payment)
        return replace(cursor, unfinished=ListPosition(after=page[-1][1].id) if page else None)

    def _check(self, scope: Scope, payment: PaymentRow) -> None:
        run = self.run
        order = run.store.get(OrderRow, scope.account, payment.order_id)
        # An import can have stored the outcome, and announces nothing.
        if not order or (order.status != "pending" and orders.is_all_announced(order)):
            run.store.pending.remove(scope.account, payment)
            return
        try:
            intent = StripeReader(run.stripe, scope).intent(payment.id)
        except StripeNotFound:
            # A sandbox's data can be deleted.
            run.store.pending.remove(scope.account, payment)
            return
        except StripeUndecodable:
            run.skip(scope, [payment.id], ())
            return
        if intent_state(intent) != "pending":
            run.queue_repairs(scope, [Message.capture(scope.account, payment.id, run.clock.now())])
        elif intent.status != "requires_capture" and intent.capture_method != "manual":
            # A bank debit has an event for its outcome.
            run.store.pending.remove(scope.account, payment)
