"""What `verify` does in Stripe, and undoes.

The objects are made by the same calls as in the fixtures of Stripe's CLI.
"""

import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from billhook.cli.prompts import KEY_VARIABLE
from billhook.cli.retries import retrying
from billhook.cli.verify.report import PLEASE_REPORT, Stuck
from billhook.errors import BillhookError, StripeForbidden, StripeKeyRefused, StripeNotFound
from billhook.stripe.api import StripeApi
from billhook.stripe.objects import InvoicePayment, Object, Page
from billhook.stripe.translate import id_of

DESCRIPTION = "(created by billhook verify)"
TEST_CARD = "pm_card_visa"
PRICE_AMOUNT = 1500
INVOICE_AMOUNT = 2000
SEATS = 3
RETRY_SECONDS = (1, 2)
PERMISSIONS = {
    "customers": "Customers and Payment Methods",
    "products": "Products",
    "prices": "Prices",
    "subscriptions": "Subscriptions",
    "invoiceitems": "Invoices",
    "invoices": "Invoices",
    "invoice_payments": "Invoices",
    "refunds": "Charges and Refunds",
}
"""What a restricted key must be allowed to write, for each of the API's collections."""

T = TypeVar("T")


class _Made(Object, frozen=True, kw_only=True):
    created: int = 0
    status: str | None = None
    items: Page[Object] | None = None


class Sandbox:
    """One test user's purchases. Each id is empty until its object is made."""

    customer_id = product_id = price_id = subscription_id = invoice_id = payment_intent_id = ""
    higher_price_id = ""
    began_at = 0
    """When the customer was made, by Stripe's clock."""

    def __init__(self, api: StripeApi, owner: dict[str, str]) -> None:
        self.api_key = api.api_key()
        self._api = api
        self._owner = owner
        self._item_id = ""
        self._is_customer_deleted = False

    def create_customer(self) -> None:
        customer = self._post(
            "customers",
            description=DESCRIPTION,
            metadata=self._owner,
            payment_method=TEST_CARD,
            invoice_settings={"default_payment_method": TEST_CARD},
        )
        self.customer_id, self.began_at = customer.id, customer.created

    def subscribe(self) -> str:
        self.product_id = self._post("products", name="billhook verify", description=DESCRIPTION).id
        self.price_id = self._create_price(PRICE_AMOUNT)
        made = self._post(
            "subscriptions", customer=self.customer_id, items=[{"price": self.price_id}]
        )
        self.subscription_id = made.id
        if made.status != "active" or not made.items:
            raise Stuck(
                f"Stripe made {made.id} {made.status}, so the test card was not charged.",
                "Check that the sandbox takes cards in USD, and that no Radar rule blocks them.",
            )
        self._item_id = made.items.data[0].id
        return made.id

    def change_seats(self) -> str:
        # A proration would be a pending item, and so come onto the invoice that is next.
        return self._post(
            f"subscriptions/{self.subscription_id}",
            items=[{"id": self._item_id, "quantity": SEATS}],
            proration_behavior="none",
        ).id

    def pay_invoice(self) -> str:
        theirs = {"customer": self.customer_id, "description": DESCRIPTION}
        self._post("invoiceitems", amount=INVOICE_AMOUNT, currency="usd", **theirs)
        self.invoice_id = self._post(
            "invoices", pending_invoice_items_behavior="include", **theirs
        ).id
        return self._post(f"invoices/{self.invoice_id}/pay").id

    def refund(self) -> str:
        payments = self._request(
            Page[InvoicePayment], "get", "invoice_payments", invoice=self.invoice_id, status="paid"
        )
        intents = (id_of(each.payment.payment_intent) for each in payments.data)
        self.payment_intent_id = next(filter(None, intents), "")
        if not self.payment_intent_id:
            raise Stuck(f"Stripe lists no payment for {self.invoice_id}.", PLEASE_REPORT)
        return self._post("refunds", payment_intent=self.payment_intent_id).id

    def create_higher_price(self) -> str:
        self.higher_price_id = self._create_price(2 * PRICE_AMOUNT)
        return self.higher_price_id

    def delete_customer(self) -> None:
        """Delete the customer, which also cancels its subscription and removes its card."""
        if not self._is_customer_deleted:
            # After an answer that was lost, the second try finds it gone.
            with suppress(StripeNotFound):
                self._request(Object, "delete", f"customers/{self.customer_id}")
            self._is_customer_deleted = True

    def remove_all(self) -> Iterator[str]:
        """Undo all that Stripe lets be undone. Yield each object that is left, and why."""
        # Stripe deletes no price, and no product that has one.
        archive = partial(self._post, active=False)
        removals: list[tuple[str, Callable[[], object]]] = [
            (self.invoice_id, self._drop_unpaid_invoice),
            (self.customer_id, self.delete_customer),
            (self.price_id, lambda: archive(f"prices/{self.price_id}")),
            (self.higher_price_id, lambda: archive(f"prices/{self.higher_price_id}")),
            (self.product_id, lambda: archive(f"products/{self.product_id}")),
        ]
        for id, remove in removals:
            try:
                if id:
                    remove()
            except BillhookError as error:
                yield f"{id} is left in Stripe: {error}"

    def _create_price(self, amount: int) -> str:
        monthly = {"currency": "usd", "recurring": {"interval": "month"}}
        return self._post("prices", product=self.product_id, unit_amount=amount, **monthly).id

    def _drop_unpaid_invoice(self) -> None:
        path = f"invoices/{self.invoice_id}"
        status = self._request(_Made, "get", path).status
        if status == "draft":
            self._request(Object, "delete", path)
        elif status == "open":
            self._post(f"{path}/void")

    def _post(self, path: str, **params: Any) -> _Made:
        # With the key, a request that is tried again still makes one object.
        return self._request(_Made, "post", path, idempotency_key=str(uuid.uuid4()), **params)

    def _request(self, kind: type[T], method: str, path: str, **params: Any) -> T:
        request = partial(self._api.request, kind, method, f"/v1/{path}", **params)
        try:
            return retrying(request, RETRY_SECONDS)
        except StripeKeyRefused:
            raise Stuck(
                "Stripe refuses the sandbox key that you gave.",
                f"Give the sandbox's secret key, in {KEY_VARIABLE} or at the prompt.",
            ) from None
        except StripeForbidden:
            raise Stuck(
                f"The sandbox key that you gave may not write {PERMISSIONS[path.split('/')[0]]}.",
                "Give the sandbox's secret key. The stack's key only reads, and should stay so.",
            ) from None
