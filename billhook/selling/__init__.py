"""Selling from an app, with the app's own Stripe key."""

from billhook.selling.models import (
    NextCharge,
    Offer,
    PaymentMethod,
    PlanChange,
    SubscriptionOverview,
)
from billhook.selling.seller import Seller

__all__ = ["NextCharge", "Offer", "PaymentMethod", "PlanChange", "Seller", "SubscriptionOverview"]
