"""Plain stand-ins for the pages that Stripe hosts: Checkout, the portal and an invoice's."""

from collections.abc import Iterable
from urllib.parse import parse_qsl

from billhook.simulator.account import Account
from billhook.simulator.pages import checkout, html, invoice, portal
from billhook.simulator.wire import Request, Response

PREFIXES = ("/invoice/", "/pay/", "/portal/")


def respond(request: Request, accounts: Iterable[Account]) -> Response:
    """Show a page, or carry out the form that was posted to it."""
    _, page, id = request.path.split("/", 2)
    body = request.body.decode(errors="replace") if request.method == "POST" else ""
    form = dict(parse_qsl(body))
    for account in accounts:
        if page == "pay" and id in account.sessions:
            return checkout.respond(account, account.sessions[id], form)
        if page == "portal" and id in account.portal_sessions:
            return portal.respond(account, account.portal_sessions[id], form, request.path)
        if page == "invoice" and (hosted := account.hosted_invoice(id)):
            return invoice.respond(account, hosted, form)
    return html.page("No such page", ["<p>Get a new link from your app.</p>"], 404)
