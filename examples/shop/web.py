"""The shop's pages. Its sign-up asks for no password: put your own in its place."""

import os
import secrets
from collections.abc import Iterator
from typing import Any
from uuid import NAMESPACE_URL, uuid5

from flask import (
    Flask,
    Response,
    abort,
    g,
    redirect,
    render_template,
    request,
    session,
    stream_template,
    url_for,
)
from flask.typing import ResponseReturnValue as Page
from stripe import StripeError
from werkzeug.exceptions import HTTPException

from billhook import AllowanceExceeded, AlreadyOwned, CannotChange, CheckoutNotFound
from shop import store
from shop.billing import billing, seller

MOST_OF = {"pro_monthly": 100, "team_monthly": 100, "lifetime": 1, "credits": 100}
"""What is for sale, and how many of it in one purchase."""
TRIAL_DAYS = 14
POEM = ("Morning, and {} waits.", "All day we talk of {}.", "At night, {} again.")
STATUSES = {AllowanceExceeded: 402, CheckoutNotFound: 404, AlreadyOwned: 409, CannotChange: 410}

app = Flask(__name__)
app.config.update(
    SECRET_KEY=os.environ.get("SHOP_SECRET") or secrets.token_hex(),
    SESSION_COOKIE_SAMESITE="Lax",
    PARTNER_CODE=os.environ.get("SHOP_PARTNER_CODE") or secrets.token_hex(),
)
app.jinja_env.globals.update(MOST_OF=MOST_OF, TRIAL_DAYS=TRIAL_DAYS, new_id=secrets.token_hex)


@app.before_request
def find_user() -> None:
    is_valid = "id" in session and store.has_session(session["user"], session["id"])
    g.user = session["user"] if is_valid else None


@app.after_request
def forbid_caching(response: Response) -> Response:
    """Otherwise Back would show these pages to the browser's next user."""
    response.headers["Cache-Control"] = "no-store"
    return response


def signed_in() -> str:
    return str(g.user or abort(redirect("/")))


def quantity_of(key: str) -> int:
    most = MOST_OF.get(key) or abort(404)
    quantity = request.values.get("quantity", "1").strip().lstrip("0")
    if quantity not in map(str, range(1, most + 1)):
        abort(400, f"Choose a whole number from 1 to {most}.")
    return int(quantity)


@app.post("/sign-up")
def sign_up() -> Page:
    if "@" not in request.form["email"]:
        abort(400, "That is no e-mail address.")
    sign_out()
    user = store.sign_up(request.form["email"])
    session.update(user=user, id=store.begin_session(user))
    return redirect("/", 303)


@app.post("/sign-out")
def sign_out() -> Page:
    if g.user:
        store.end_session(g.user, session["id"])
    session.clear()
    return redirect("/", 303)


@app.get("/")
def pricing() -> Page:
    try:
        offers = seller.prices(g.user)
    except StripeError:
        app.logger.exception("The prices cannot be read")
        offers = []  # Signing in must still work.
    access = billing.user(g.user) if g.user else None
    return render_template("pricing.html", offers=offers, access=access)


@app.post("/buy/<key>")
def buy(key: str) -> Page:
    user, quantity = signed_in(), quantity_of(key)
    thanks = url_for("success", _external=True) + "?session_id={CHECKOUT_SESSION_ID}"
    terms: Any = {"success_url": thanks, "cancel_url": url_for("pricing", _external=True)}
    if key.endswith("_monthly"):
        terms["subscription_data"] = {"trial_period_days": TRIAL_DAYS}
    return redirect(str(seller.checkout(user, key, quantity, **terms).url), 303)


@app.route("/change/<any(pro_monthly, team_monthly):key>", methods=["GET", "POST"])
def change(key: str) -> Page:
    user, seats = signed_in(), quantity_of(key)
    if request.method == "POST":
        return redirect(seller.change(user, key, seats).pay_url or "/billing", 303)
    charge = seller.preview_change(user, key, seats)
    return render_template("change.html", key=key, seats=seats, charge=charge)


@app.route("/cancel", methods=["GET", "POST"])
def cancel() -> Page:
    if request.method == "POST":
        seller.cancel(signed_in())
        return redirect("/billing", 303)
    return render_template("cancel.html", plans=seller.overview(signed_in()))


@app.post("/resume")
def resume() -> Page:
    seller.resume(signed_in())
    return redirect("/billing", 303)


@app.get("/success")
def success() -> Page:
    """It only tells what came of a purchase, as a buyer may never load it."""
    user, session_id = signed_in(), request.args.get("session_id", "")
    result, invoices = billing.sync_checkout(session_id, expected_user=user), billing.invoices(user)
    credits = billing.balance(user, "credits")
    return render_template("success.html", result=result, invoices=invoices, credits=credits)


@app.post("/partner")
def partner() -> Page:
    user, code = signed_in(), request.form["code"].strip()
    if not secrets.compare_digest(code.encode(), app.config["PARTNER_CODE"].encode()):
        abort(403, "That is not the partner code.")
    if not store.has_had(user, "partner"):
        seller.grant(user, "pro_monthly", days=365)
        billing.sync_user(user)  # The next page can come before the webhook.
        store.note(user, "partner")
    elif not any(each.granted and each.active for each in billing.user(user).subscriptions):
        abort(403, "You have had your free year.")
    return redirect("/billing", 303)


@app.get("/reports")
def reports() -> Page:
    access = billing.user(signed_in())
    seats = access.plans[access.plan] if access.plan else 0
    return render_template("reports.html", seats=seats), 200 if seats else 403


@app.route("/slogans", methods=["GET", "POST"])
def slogans() -> Page:
    user, topic, slogan = signed_in(), request.form.get("topic", "").strip(), None
    if topic:
        # A form that is sent twice costs one credit, unless its topic has changed.
        request_id = uuid5(NAMESPACE_URL, f"{request.form['form_id']} {topic}")
        with billing.spending(user, "credits", key=request_id):
            slogan = f"{topic}: you will wonder how you did without."
    return render_template("slogans.html", slogan=slogan)


@app.route("/poems", methods=["GET", "POST"])
def poems() -> Page:
    user, topic = signed_in(), request.form.get("topic", "").strip()
    if not topic:
        return render_template("poems.html", lines=())
    # Before the answer begins, so that a refusal can still be an error page.
    hold = billing.reserve(user, "credits", len(POEM))

    def write() -> Iterator[str]:
        with hold:  # A reader who leaves early pays for the lines that were written.
            for line in POEM:
                hold.used += 1
                yield line.format(topic)

    return stream_template("poems.html", lines=write())


@app.get("/billing")
def billing_page() -> Page:
    user = signed_in()
    plans, access = seller.overview(user), billing.user(user)
    orders, invoices = billing.orders(user), billing.invoices(user)
    credits = billing.balance(user, "credits")
    shown = {"plans": plans, "access": access, "orders": orders, "invoices": invoices}
    return render_template("billing.html", credits=credits, **shown)


@app.get("/invoices/<invoice_id>")
def invoice(invoice_id: str) -> Page:
    """Stripe's links expire, so this gets a fresh one."""
    user, found = signed_in(), billing.sync_invoice(invoice_id)
    return redirect((found and found.user_id == user and found.hosted_invoice_url) or abort(404))


@app.post("/portal")
def portal() -> Page:
    visit = seller.portal(signed_in(), return_url=url_for("billing_page", _external=True))
    return redirect(visit.url, 303)


@app.errorhandler(Exception)
def trouble(error: Exception) -> Page:
    status = (error.code if isinstance(error, HTTPException) else STATUSES.get(type(error))) or 503
    if status == 503:
        app.logger.error("A page failed", exc_info=error)
    credits = billing.balance(g.user, "credits") if status == 402 else None
    return render_template("trouble.html", status=status, error=error, credits=credits), status
