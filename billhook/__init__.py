"""Stripe webhooks on AWS that lose nothing, apply nothing twice and never go backwards."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from billhook.aio import AsyncBilling, AsyncSeller
    from billhook.balances import Balance, Settlement, Spend
    from billhook.changes import (
        AccessChange,
        AllowanceChange,
        Change,
        DisputeChange,
        ForwardedEvent,
        InvoiceChange,
        LifecycleChange,
        OrderChange,
        RefundChange,
        SubscriptionChange,
        TrialChange,
    )
    from billhook.client import Billing
    from billhook.errors import (
        AllowanceExceeded,
        AllowanceUnavailable,
        AlreadyOwned,
        BillhookError,
        CannotChange,
        CatalogUnavailable,
        CheckoutError,
        CheckoutNotFound,
        CheckoutUnavailable,
        InvalidSetting,
        InvalidUse,
        TooManyHolds,
        UnknownFormat,
    )
    from billhook.models import (
        Access,
        CheckoutResult,
        Dispute,
        Invoice,
        InvoiceLine,
        Item,
        LineItem,
        Order,
        Purchase,
        Refund,
        Subscription,
        SubscriptionSummary,
    )
    from billhook.selling import (
        NextCharge,
        Offer,
        PaymentMethod,
        PlanChange,
        Seller,
        SubscriptionOverview,
    )
    from billhook.spending.hold import Hold
else:

    def __getattr__(name: str) -> object:
        # On first use, because the receiver's cold start passes through this package too.
        if name not in __all__:
            raise AttributeError(f"module 'billhook' has no attribute {name!r}")
        homes = (import_module(f"billhook.{home}") for home in _HOMES)
        return next(getattr(home, name) for home in homes if hasattr(home, name))


__version__ = "0.4.0"
"""As in pyproject.toml. A Lambda bundle has no package metadata to ask."""

_HOMES = ("errors", "models", "balances", "changes", "client", "selling", "aio")

__all__ = [
    "Access",
    "AccessChange",
    "AllowanceChange",
    "AllowanceExceeded",
    "AllowanceUnavailable",
    "AlreadyOwned",
    "AsyncBilling",
    "AsyncSeller",
    "Balance",
    "BillhookError",
    "Billing",
    "CannotChange",
    "CatalogUnavailable",
    "Change",
    "CheckoutError",
    "CheckoutNotFound",
    "CheckoutResult",
    "CheckoutUnavailable",
    "Dispute",
    "DisputeChange",
    "ForwardedEvent",
    "Hold",
    "InvalidSetting",
    "InvalidUse",
    "Invoice",
    "InvoiceChange",
    "InvoiceLine",
    "Item",
    "LifecycleChange",
    "LineItem",
    "NextCharge",
    "Offer",
    "Order",
    "OrderChange",
    "PaymentMethod",
    "PlanChange",
    "Purchase",
    "Refund",
    "RefundChange",
    "Seller",
    "Settlement",
    "Spend",
    "Subscription",
    "SubscriptionChange",
    "SubscriptionOverview",
    "SubscriptionSummary",
    "TooManyHolds",
    "TrialChange",
    "UnknownFormat",
]
