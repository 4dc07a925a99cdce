"""What more than one page says, in a customer's words."""

from urllib.parse import urljoin

from billhook.simulator.account import Account
from billhook.simulator.events import Json
from billhook.simulator.pages import html


def offer(account: Account, price: Json, currency: str, quantity: int | None = None) -> str:
    name, amount = account.products[price["product"]]["name"], account.unit_amount(price, currency)
    return html.offer(name, price, amount, currency, quantity)


def way_back(*sessions: Json) -> str:
    """A link to the app, from the first Checkout or portal session that says where the app is."""
    for session in sessions:
        url = session.get("cancel_url") or session.get("return_url")
        # A success page would claim a purchase, so the link goes to the root of its site.
        if url := url or (session.get("success_url") and urljoin(session["success_url"], "/")):
            return html.link(url, "Back to the shop")
    return ""
