"""The calls by which an app makes and changes objects, with one module for each resource."""

from billhook.simulator.api.resources import (
    checkout_sessions,
    coupons,
    credit_notes,
    customers,
    disputes,
    invoice_items,
    invoice_previews,
    invoices,
    payment_intents,
    payment_methods,
    payment_pages,
    plans,
    portal_sessions,
    prices,
    products,
    promotion_codes,
    refunds,
    setup_intents,
    subscription_items,
    subscription_schedules,
    subscriptions,
    tax_rates,
    test_clocks,
)

_MODULES = (
    *(checkout_sessions, coupons, credit_notes, customers, disputes, invoice_items),
    *(invoice_previews, invoices, payment_intents, payment_methods, payment_pages, plans),
    *(portal_sessions, prices, products, promotion_codes, refunds, setup_intents),
    *(subscription_items, subscription_schedules, subscriptions, tax_rates, test_clocks),
)

ROUTES = {route: answer for module in _MODULES for route, answer in module.writes.items()}
