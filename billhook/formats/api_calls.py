"""The calls of `Billing` and `Seller` that the HTTP API serves."""

from typing import Literal, NamedTuple

Service = Literal["billing", "seller"]

VERSION_PATH = "/v1"
DOCUMENT_PATH = f"{VERSION_PATH}/openapi.json"


class ApiCall(NamedTuple):
    service: Service
    name: str
    only_reads: bool = False

    @property
    def path(self) -> str:
        return f"{VERSION_PATH}/{self.service}/{self.name}"


API_CALLS = (
    ApiCall("billing", "user", only_reads=True),
    ApiCall("billing", "customer", only_reads=True),
    ApiCall("billing", "subscription", only_reads=True),
    ApiCall("billing", "order", only_reads=True),
    ApiCall("billing", "invoice", only_reads=True),
    ApiCall("billing", "subscriptions", only_reads=True),
    ApiCall("billing", "orders", only_reads=True),
    ApiCall("billing", "invoices", only_reads=True),
    ApiCall("billing", "balance", only_reads=True),
    ApiCall("billing", "sync_checkout"),
    ApiCall("billing", "sync_user"),
    ApiCall("billing", "sync_invoice"),
    ApiCall("billing", "spend"),
    ApiCall("billing", "give_back"),
    ApiCall("billing", "top_up"),
    ApiCall("billing", "reserve"),
    ApiCall("billing", "settle"),
    ApiCall("billing", "set_limit"),
    ApiCall("seller", "prices", only_reads=True),
    ApiCall("seller", "overview", only_reads=True),
    ApiCall("seller", "preview_change", only_reads=True),
    ApiCall("seller", "customer_id"),
    ApiCall("seller", "checkout"),
    ApiCall("seller", "change"),
    ApiCall("seller", "cancel"),
    ApiCall("seller", "resume"),
    ApiCall("seller", "portal"),
    ApiCall("seller", "grant"),
)


def served(*, selling: bool) -> list[ApiCall]:
    """Return the calls of a stack, which has `Seller`'s only if it has a selling key."""
    return [each for each in API_CALLS if selling or each.service != "seller"]
