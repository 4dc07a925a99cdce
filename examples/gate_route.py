"""Gate a route on a plan, and greet a buyer who is back from Checkout.

Create the Checkout session with `client_reference_id` set to your user's id, and a `success_url`
that ends in `/success?session_id={CHECKOUT_SESSION_ID}`.
"""

from flask import Flask, abort, request, session

from billhook import Billing, CheckoutNotFound, CheckoutUnavailable


def create_app(billing: Billing) -> Flask:
    app = Flask(__name__)

    def signed_in_user() -> str:
        return str(session.get("user_id") or abort(401))

    @app.get("/reports")
    def reports() -> str:
        access = billing.user(signed_in_user())
        if not access.has("pro"):
            abort(403)
        return f"Reports for up to {access.quantity('pro')} seats."

    @app.get("/success")
    def success() -> str:
        # This page only tells. A buyer may never load it, so `order.paid` does the fulfilling.
        try:
            result = billing.sync_checkout(
                request.args.get("session_id", ""), expected_user=signed_in_user()
            )
        except CheckoutNotFound:
            abort(404)
        except CheckoutUnavailable:
            return "We are confirming your payment."
        return {
            "paid": "Thank you! You are all set.",
            "pending": "We are confirming your payment.",
        }.get(result.state, "The payment did not go through.")

    return app
