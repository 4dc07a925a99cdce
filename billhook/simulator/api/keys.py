"""API keys, and what a restricted one may do."""

from billhook.simulator.errors import ApiError

# The permission for each kind of object, and the paths that it covers.
_COVERS = {
    "account": ("account",),
    "charges": ("charge", "charges", "refund", "refunds"),
    "checkout_sessions": ("checkout", "checkout.session", "payment_pages"),
    "coupons": ("coupon", "coupons"),
    "credit_notes": ("credit_note", "credit_notes"),
    "customer_portal": ("billing_portal",),
    "customers": ("card", "customer", "customers"),
    "disputes": ("dispute", "disputes"),
    "entitlements": ("active_entitlements",),
    "events": ("events",),
    "features": ("entitlements.feature", "features"),
    "invoices": ("invoice", "invoices", "invoice_payment", "invoice_payments", "invoiceitems"),
    "payment_intents": ("payment_intent", "payment_intents"),
    "payment_methods": ("payment_method", "payment_methods"),
    "prices": ("currency_options", "plans", "price", "prices"),
    "products": ("product", "products"),
    "promotion_codes": ("promotion_code", "promotion_codes"),
    "setup_intents": ("setup_intent", "setup_intents"),
    "subscriptions": (
        *("subscription", "subscriptions", "subscription_items"),
        *("subscription_schedule", "subscription_schedules"),
    ),
    "tax_rates": ("tax_rates",),
    "test_clocks": ("test_helpers", "test_helpers.test_clock"),
    "webhook_endpoints": ("event_destinations", "webhook_endpoints"),
}
_PERMISSION_FOR = {name: permission for permission, names in _COVERS.items() for name in names}

PERMISSIONS = frozenset({*_COVERS, *(f"{name}:write" for name in _COVERS)})

Grants = set[str] | None
"""A restricted key's permissions, such as "invoices" or "customers:write". None is all."""


def check_path(grants: Grants, method: str, path: str) -> None:
    """Refuse a request that the key may not make."""
    if grants is not None:
        name = next(part for part in path.split("/") if part in _PERMISSION_FOR)
        check(grants, name, write=method != "GET")


def check(grants: Grants, kind: str, *, write: bool = False) -> None:
    """Refuse to read or write a kind of object if the key may not. Writing includes reading."""
    needed = _PERMISSION_FOR.get(kind)
    if grants is None or needed is None:
        return
    if f"{needed}:write" in grants or (needed in grants and not write):
        return
    raise ApiError(
        403,
        "The provided key does not have the required permissions for this endpoint. Having the"
        f" 'rak_{needed}_{'write' if write else 'read'}' permission would allow this request to"
        " continue.",
    )
