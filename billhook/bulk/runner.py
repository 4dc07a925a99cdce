"""Running an event's sync with the copies that its own reads bring along."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from billhook.bulk.copies import Copy, apply_copy, from_copy
from billhook.formats.rows import CustomerRow
from billhook.rules.fences import Span
from billhook.rules.fresh_customer import FreshCustomer
from billhook.stripe import objects, translate
from billhook.sync import events
from billhook.sync.customer import CustomerSubject
from billhook.sync.invoice import FetchedInvoice
from billhook.sync.order import FetchedCheckout
from billhook.sync.request import Request
from billhook.sync.runner import AnyOutcome, AnySubject, Runner


class CopyingRunner(Runner):
    _subscribes_by_checkout = False
    """Set once a Checkout has made a subscription. New subscribers are then read by session."""

    def run_event(self, request: Request) -> list[AnyOutcome]:
        subject = None if _pays_a_stored_renewal(request) else events.subject_of(request)
        if isinstance(subject, CustomerSubject):
            by_checkout = self._subscribes_by_checkout
            subject = _NewCustomer(**vars(subject), subscribes_by_checkout=by_checkout)
        return self.run(subject) if subject else []

    def related(self, subject: AnySubject, outcome: AnyOutcome) -> Iterator[AnySubject]:
        fetched, request, copy = outcome.fetched, subject.request, None
        if isinstance(fetched, FetchedCheckout):
            self._subscribes_by_checkout |= bool(fetched.session.subscription)
            copy = _copy(fetched.session.customer, fetched.span)
        elif isinstance(fetched, FetchedInvoice) and request.message.is_from_stripe:
            # The same read covers the renewal's other event, if that is still to be processed.
            subscriber = _copy(fetched.found.customer, fetched.span)
            if subscriber and fetched.found.subscription:
                apply_copy(request, subscriber, may_be_first=False)
        for each in super().related(subject, outcome):
            is_copied = copy and isinstance(each, CustomerSubject)
            yield _CopiedCustomer(**vars(each), copy=copy) if is_copied else each


@dataclass(frozen=True)
class _CopiedCustomer(CustomerSubject):
    """A customer that is fetched only if its copy will not do."""

    copy: Copy | None = None

    def fetch(self, stored: CustomerRow) -> FreshCustomer:
        copied = from_copy(self, stored, self.copy) if self.copy else None
        if isinstance(copied, FreshCustomer):
            return self.with_features_and_invoices(copied)
        return super().fetch(stored)


@dataclass(frozen=True)
class _NewCustomer(_CopiedCustomer):
    """An event's customer. If it is new, one read gives it with its sessions or subscriptions."""

    subscribes_by_checkout: bool = False

    def fetch(self, stored: CustomerRow) -> FreshCustomer:
        return _CopiedCustomer.fetch(self if stored.version else self._with_copy(), stored)

    def _with_copy(self) -> _CopiedCustomer:
        request, claim = self.request, self.request.message.claim
        began_at, customer, checkouts = request.clock.now(), None, self.checkouts
        if claim and (claim.is_signup or (claim.is_paid_signup and self.subscribes_by_checkout)):
            sessions, key = request.stripe.few_sessions_of(self.id), request.policy.user_id_key
            checkouts = tuple(translate.checkout(each, key) for each in sessions)
            customer = sessions[0].customer if sessions else None
        elif request.context().is_about(self.id, "created", "updated"):
            customer = request.stripe.customer_copy(self.id)
        copy = _copy(customer, Span(began_at, request.clock.now()))
        return replace(self, checkouts=checkouts, copy=copy)


def _copy(customer: str | objects.Customer | None, span: Span) -> Copy | None:
    return Copy(customer, span) if isinstance(customer, objects.Customer) else None


def _pays_a_stored_renewal(request: Request) -> bool:
    """Return whether the event is of a PaymentIntent that a page showed to be a renewal's."""
    route, id = request.message.route, request.message.object_id
    is_of_intent = route and route.object == "intent" and not route.reads_refunds
    return bool(id and is_of_intent and request.store.renewals.has_payment(request.account, id))
