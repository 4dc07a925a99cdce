"""What billhook takes Stripe to do though Stripe does not promise it, tried with the stack's key.

Each function returns whether the assumption holds, and what it saw.
"""

from collections.abc import Callable

from msgspec import Struct

from billhook.cli.verify.report import AssumptionResult
from billhook.cli.verify.sandbox import SEATS, Sandbox
from billhook.errors import BillhookError, StripeNotFound
from billhook.stripe.api import StripeApi, path_of
from billhook.stripe.objects import InvoicePayment, Object, Page, Subscription
from billhook.stripe.reader import CUSTOMERS, INVOICE_PAYMENTS, SUBSCRIPTIONS

Seen = tuple[bool, str]
Assumption = Callable[[StripeApi, Sandbox], Seen]


class _Customer(Object, frozen=True, kw_only=True):
    subscriptions: Page[Object] = Page([])


class _EventData(Struct, frozen=True):
    object: Object


class _Event(Object, frozen=True, kw_only=True):
    data: _EventData


def attempt(assumption: Assumption, api: StripeApi, sandbox: Sandbox) -> AssumptionResult:
    try:
        holds, detail = assumption(api, sandbox)
    except BillhookError as error:
        return AssumptionResult(assumption.__name__, "untried", str(error))
    return AssumptionResult(assumption.__name__, "holds" if holds else "differs", detail)


def customer_embeds_live(api: StripeApi, sandbox: Sandbox) -> Seen:
    holds = _is_embedded(api, sandbox)
    return holds, f"A customer {'embeds' if holds else 'lacks'} its new subscription at once."


def lists_are_current(api: StripeApi, sandbox: Sandbox) -> Seen:
    seats = [item.quantity for each in _subscriptions(api, sandbox) for item in each.items.data]
    holds = seats == [SEATS]
    return holds, f"A list {'shows' if holds else 'lags behind'} a change that was just made."


def payment_leads_to_invoice(api: StripeApi, sandbox: Sandbox) -> Seen:
    payment = {"type": "payment_intent", "payment_intent": sandbox.payment_intent_id}
    found = api.page(InvoicePayment, INVOICE_PAYMENTS, payment=payment).data
    holds = [each.invoice for each in found] == [sandbox.invoice_id]
    return holds, f"The stack's key {'finds' if holds else 'does not find'} a payment's invoice."


def customer_omits_canceled(api: StripeApi, sandbox: Sandbox) -> Seen:
    holds = not _is_embedded(api, sandbox)
    return holds, f"A customer {'no longer' if holds else 'still'} embeds a canceled subscription."


def events_are_listed(api: StripeApi, sandbox: Sandbox) -> Seen:
    since = {"gte": sandbox.began_at}
    listed = api.page(_Event, "/v1/events", types=["customer.subscription.created"], created=since)
    holds = any(each.data.object.id == sandbox.subscription_id for each in listed.data)
    return holds, f"The catch-up {'can' if holds else 'cannot yet'} list a delivered event."


def deleted_customer_is_readable(api: StripeApi, sandbox: Sandbox) -> Seen:
    """billhook allows for all three answers that the list may give. This says which it is."""
    sandbox.delete_customer()
    try:
        answer = "still answers" if _subscriptions(api, sandbox) else "is empty"
    except StripeNotFound:
        answer = "gives 404"
    try:
        status = api.get(Subscription, path_of(SUBSCRIPTIONS, sandbox.subscription_id)).status
    except StripeNotFound:
        status = "not found"
    detail = f"A deleted customer's list {answer}, and its subscription is {status}."
    return status == "canceled", detail


def _is_embedded(api: StripeApi, sandbox: Sandbox) -> bool:
    customer = api.get(_Customer, path_of(CUSTOMERS, sandbox.customer_id), expand=["subscriptions"])
    return any(each.id == sandbox.subscription_id for each in customer.subscriptions.data)


def _subscriptions(api: StripeApi, sandbox: Sandbox) -> list[Subscription]:
    return api.page(Subscription, SUBSCRIPTIONS, customer=sandbox.customer_id, status="all").data
