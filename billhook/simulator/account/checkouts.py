"""Checkout sessions, from open to complete or expired."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, Literal, NamedTuple

from billhook.simulator.account import amounts, objects, periods
from billhook.simulator.account.cards import UNPAID, Outcome
from billhook.simulator.account.customers import Customers
from billhook.simulator.account.objects import Metadata
from billhook.simulator.account.records import Impossible, atomic
from billhook.simulator.account.subscriptions import Start
from billhook.simulator.events import Json
from billhook.simulator.world import World


class Signup(NamedTuple):
    customer: str
    subscription: str
    session: str
    invoice: str


@dataclass
class Terms:
    """What an open session does not show: what it will make, and what it has made so far."""

    metadata: Metadata = None
    """That of the subscription, or in the other modes of the intent."""
    trial_days: int | None = None
    manual_capture: bool = False
    invoice_creation: bool = False
    customer_creation: bool = False
    start: Start = field(default_factory=Start)
    """How the subscription will begin."""
    intent_fields: Json = field(default_factory=dict)
    invoice_fields: Json = field(default_factory=dict)
    adjustable: dict[str, range] = field(default_factory=dict)
    """For a line item's id, the quantities from which the buyer may choose."""
    method: str | None = None
    intent: Json | None = None
    subscription: Json | None = None


class Checkouts(Customers):
    def __init__(self, world: World, id: str | None) -> None:
        super().__init__(world, id)
        self._terms: dict[str, Terms] = {}
        self.managed_payments_by_default = False
        """Whether Stripe is the merchant of record unless a session says otherwise."""

    def currency_of(self, customer: str) -> str | None:
        """The currency to which a customer is bound, for as long as something bills in it."""
        binding = (
            *(s for s in self.subscriptions.naming(customer) if s["status"] not in objects.ENDED),
            *(item for item in self.invoice_items.naming(customer) if not item["invoice"]),
            *(
                session
                for session in self.sessions.naming(customer)
                if (session["mode"], session["status"]) == ("subscription", "open")
            ),
        )
        return next((each["currency"] for each in binding), None)

    @atomic
    def open_session(
        self,
        mode: str,
        customer: str | None,
        lines: list[Json],
        terms: Terms,
        /,
        **fields: Any,
    ) -> str:
        """An open session. `fields` are its own, such as `success_url`."""
        buyer = self.customers[customer] if customer else None
        session = objects.session(self.world, self.now(customer), mode, buyer, lines) | fields
        if lines:
            self._add_up_session(session, terms)
        if mode == "payment":
            creation = {"enabled": terms.invoice_creation, "invoice_data": terms.invoice_fields}
            session["invoice_creation"] = creation
        elif mode == "setup":
            metadata = dict(terms.metadata or {})
            self.open_setup_intent(customer, session["setup_intent"], metadata=metadata)
        self._terms[session["id"]] = terms
        return self.sessions.put(session)

    @atomic
    def begin_signup(
        self,
        customer: str | None = None,
        *,
        reference: str | None = None,
        metadata: Metadata = None,
        session_metadata: Metadata = None,
        prices: Sequence[str] = ("pro",),
        quantity: int = 1,
        trial_days: int | None = None,
    ) -> str:
        """An open session in subscription mode. `metadata` will be the subscription's."""
        return self.open_session(
            "subscription",
            customer,
            [self.line_item(self.price(name), quantity) for name in prices],
            Terms(metadata, trial_days),
            client_reference_id=reference,
            metadata=dict(session_metadata or {}),
        )

    @atomic
    def subscribe(
        self,
        customer: str | None = None,
        *,
        reference: str | None = None,
        metadata: Metadata = None,
        session_metadata: Metadata = None,
        prices: Sequence[str] = ("pro",),
        quantity: int = 1,
        trial_days: int | None = None,
        outcome: Outcome = "paid",
        created: int | None = None,
    ) -> Signup:
        """A whole sign-up in which the subscription is `incomplete` until it is paid.

        That is the order of API versions before 2025-03-31, and of sign-ups without Checkout.
        `begin_signup` and `complete_checkout` play today's, in which the payment comes first.
        """
        with self.dated(created):
            id = self.begin_signup(
                customer,
                reference=reference,
                metadata=metadata,
                session_metadata=session_metadata,
                prices=prices,
                quantity=quantity,
                trial_days=trial_days,
            )
            session, terms = self.sessions[id], self._terms[id]
            self._find_customer(session, terms)
            terms.method = self.create_card()
            subscription = self._start_subscription(session, terms, "incomplete", outcome)
            if outcome not in UNPAID:
                self._complete(session, terms, outcome)
        return Signup(session["customer"], subscription["id"], id, subscription["latest_invoice"])

    def signup_of(self, session: str) -> Signup:
        """The ids of all that a complete session in subscription mode has made."""
        stored = self.sessions[session]
        return Signup(stored["customer"], stored["subscription"], session, stored["invoice"])

    @atomic
    def checkout(
        self,
        *,
        mode: Literal["payment", "setup"] = "payment",
        customer: str | None = None,
        reference: str | None = None,
        metadata: Metadata = None,
        items: Sequence[tuple[str, int, int]] = (("book", 1, 2500),),
        payment_status: str = "paid",
        status: Literal["complete", "open", "expired"] = "complete",
        created: int | None = None,
        intent_metadata: Metadata = None,
        invoice_creation: bool = False,
        manual_capture: bool = False,
        payment_link: str | None = None,
        prices: Sequence[str] = (),
        quantity: int = 1,
    ) -> str:
        """A Checkout session that is no sign-up. Without a customer it is a guest's.

        It sells `quantity` of each of the `prices`, or else the `items`, which are triples of a
        price's name, a quantity and a unit amount.
        """
        lines = [self.line_item(self.price(name, recurring=False), quantity) for name in prices]
        with self.dated(created):
            id = self.open_session(
                mode,
                customer,
                lines or self._one_time_lines(() if mode == "setup" else items),
                Terms(intent_metadata, None, manual_capture, invoice_creation),
                client_reference_id=reference,
                metadata=dict(metadata or {}),
                payment_link=payment_link,
            )
            if status == "complete":
                self.complete_checkout(id, "processing" if payment_status == "unpaid" else "paid")
            elif status == "expired":
                self.expire_checkout(id)
        return id

    @atomic
    def complete_checkout(
        self,
        session: str,
        outcome: Outcome = "paid",
        *,
        stop_after: Literal["payment", "subscription"] | None = None,
        method: str | None = None,
    ) -> str:
        """The buyer pays an open session. If the card is declined, it stays open.

        Without a payment `method`, they enter a card, if the session asks for one.

        Stripe takes the payment, then makes the subscription and its invoice, and only then
        completes the session. `stop_after` stops between two of these steps; a later call goes on.
        """
        stored, terms = self._open(session)
        if outcome == "paid" and terms.manual_capture:
            outcome = "authorized"
        if not (terms.subscription or (terms.intent and terms.intent["amount_received"])):
            self._bring_up_to_date(stored, terms)
        self._find_customer(stored, terms)
        if stored["amount_total"] or stored.get("payment_method_collection") != "if_required":
            terms.method = method or terms.method or self._entered_card(stored, terms)
        if stored["amount_total"] and not terms.subscription:
            self._pay(stored, terms, outcome)
        if outcome in UNPAID or stop_after == "payment":
            return session
        if stored["mode"] == "subscription" and not terms.subscription:
            self._start_subscription(stored, terms, "active", outcome)
        if stop_after is None:
            self._complete(stored, terms, outcome)
        return session

    @atomic
    def enter_promotion_code(self, session: str, code: str) -> str:
        """The buyer types a code. Raises `Impossible` if the session does not take it."""
        stored, terms = self._open(session)
        found = [c for c in self.active_codes(code) if c["customer"] in (None, stored["customer"])]
        if not (stored["allow_promotion_codes"] and found):
            raise Impossible("This code is invalid.")
        offers = [{"coupon": found[0]["promotion"]["coupon"], "promotion_code": found[0]["id"]}]
        self._check_offers(stored, offers)
        stored["discounts"] = offers
        self._add_up_session(stored, terms)
        return session

    @atomic
    def adjust_quantity(self, session: str, line: str, quantity: int) -> str:
        """The buyer chooses another quantity for a line item that allows it."""
        stored, terms = self._open(session)
        if quantity not in terms.adjustable.get(line, ()):
            raise Impossible("That quantity cannot be chosen.")
        next(each for each in stored["line_items"]["data"] if each["id"] == line)["quantity"] = (
            quantity
        )
        self._add_up_session(stored, terms)
        return session

    def adjustable(self, session: str) -> dict[str, range]:
        return self._open(session)[1].adjustable

    def success_url(self, session: str) -> str | None:
        """Where Checkout sends the buyer afterwards, with the session's id filled in."""
        stored = self.sessions[session]
        url: str | None = stored["success_url"] or stored.get("return_url")
        return url and url.replace("{CHECKOUT_SESSION_ID}", session)

    @atomic
    def expire_checkout(self, session: str) -> str:
        stored, _ = self._open(session)
        del self._terms[session]
        stored.update(status="expired", url=None)
        self.emit("checkout.session.expired", stored)
        return session

    @atomic
    def settle_checkout(self, session: str, *, paid: bool) -> str:
        """A delayed payment method gives its answer.

        If a subscription's first debit fails, its invoice is voided and it stays active.
        """
        stored = self.sessions[session]
        outcome: Outcome = "paid" if paid else "declined"
        if stored["mode"] == "payment":
            self._attempt(self.payment_intents[stored["payment_intent"]], outcome)
        else:
            self._collect(self.invoices[stored["invoice"]], outcome, last=True)
            if not paid:
                self.void_invoice(stored["invoice"])
        if paid:
            self._mark_session_paid(stored)
        self.emit(f"checkout.session.async_payment_{'succeeded' if paid else 'failed'}", stored)
        return session

    @atomic
    def capture(self, sale: str, amount: int | None = None) -> str:
        """Collect an authorised payment. Its session becomes `paid`, with no event of its own."""
        super().capture(sale, amount)
        for session in self.sessions.naming(self.intent_of(sale)):
            self._mark_session_paid(session)
        return sale

    def _open(self, session: str) -> tuple[Json, Terms]:
        stored = self.sessions[session]
        if session not in self._terms:
            raise Impossible(f"The Checkout session {session} is {stored['status']}, not open.")
        return stored, self._terms[session]

    def _bring_up_to_date(self, session: Json, terms: Terms) -> None:
        """Before a payment, allow for what has changed since the session was opened."""
        self._check_offers(session, session["discounts"])
        anchor = terms.start.fields.get("billing_cycle_anchor")
        if anchor and anchor <= self.now(session["customer"]):
            # Checkout then charges for a whole period.
            del terms.start.fields["billing_cycle_anchor"]
            terms.start.prorate = True
        if anchor or session["automatic_tax"]["enabled"]:
            self._add_up_session(session, terms)

    def _check_offers(self, session: Json, offers: list[Json]) -> None:
        for offer in offers:
            amount = sum(line["amount_subtotal"] for line in session["line_items"]["data"])
            self.check_offer(offer, session["customer"], session["currency"], amount)

    def _entered_card(self, session: Json, terms: Terms) -> str | None:
        """A new card, if the sale keeps it."""
        keeps = session["mode"] != "payment" or terms.intent_fields.get("setup_future_usage")
        return self.create_card() if keeps else None

    def _add_up_session(self, session: Json, terms: Terms) -> None:
        """Work out what is due today, as the first invoice will."""
        lines, fields = session["line_items"]["data"], terms.start.fields
        sale = {"default_tax_rates": fields.get("default_tax_rates", []), **session}
        rows = []
        for line in lines:
            price = line["price"]
            whole = self.unit_amount(price, line["currency"]) * (line["quantity"] or 0)
            share = self._share_today(session, terms, price)
            rates = self._rates_for(sale, self.line_rates.get(line["id"], ()), price["id"])
            due = whole if share == 1 else amounts.rounded(Fraction(whole * share))
            rows.append(amounts.Row(due, price["product"], rates))
            line.update(amount_subtotal=whole, amount_total=whole)
        amounts.take_off([self.coupons[each["coupon"]] for each in session["discounts"]], rows)
        for line, row in zip(lines, rows, strict=True):
            if row.amount:
                line.update(amount_subtotal=row.amount, amount_total=row.total)
                line.update(amount_discount=row.amount - row.net, amount_tax=row.tax)
        total = sum(row.total for row in rows)
        session.update(amount_subtotal=sum(row.amount for row in rows), amount_total=total)
        session["payment_status"] = "unpaid" if total else "no_payment_required"
        for name in ("amount_discount", "amount_tax"):
            session["total_details"][name] = sum(line[name] for line in lines)

    def _share_today(self, session: Json, terms: Terms, price: Json) -> Fraction | int:
        """How much of a price the first payment is for."""
        fields = terms.start.fields
        if not price["recurring"]:
            return 1
        if terms.trial_days or fields.get("trial_end"):
            return 0
        now = self.now(session["customer"])
        if (anchor := fields.get("billing_cycle_anchor", now)) <= now:
            return 1
        return periods.share(anchor, price["recurring"], now, anchor) if terms.start.prorate else 0

    def _find_customer(self, session: Json, terms: Terms) -> None:
        """Make a customer for a session that needs one and came without."""
        needed = session["mode"] == "subscription" or terms.invoice_creation
        if (needed or terms.customer_creation) and not session["customer"]:
            customer = objects.customer(self.world, self.now(), None)
            if session["customer_email"]:
                customer["email"] = session["customer_email"]
            session["customer"] = self.customers.put(customer)
            session["customer_details"] = {"email": customer["email"], "name": customer["name"]}
            self.sessions.put(session)
            self._emit_routine("customer.created", customer)

    def _pay(self, session: Json, terms: Terms, outcome: Outcome) -> None:
        if terms.intent is None:
            metadata = terms.metadata if session["mode"] == "payment" else None
            terms.intent = self._new_intent(
                session["amount_total"],
                session["currency"],
                session["customer"],
                metadata,
                **terms.intent_fields,
            )
        if terms.intent["status"] in ("requires_payment_method", "requires_action"):
            terms.intent.update(amount=session["amount_total"], payment_method=terms.method)
            self._attempt(terms.intent, outcome)

    def _start_subscription(
        self, session: Json, terms: Terms, status: str, outcome: Outcome
    ) -> Json:
        sold = session["line_items"]["data"]
        lines = [line for line in sold if line["price"]["recurring"]]
        inherited = {name: session[name] for name in ("automatic_tax", "currency")}
        start = replace(
            terms.start,
            fields=terms.start.fields
            | inherited
            | {"default_payment_method": self._save(session, terms)},
            items=[{"tax_rates": self.line_rates.get(line["id"], [])} for line in lines],
            offers=session["discounts"],
            prepaid=True,
            add_ons=[line for line in sold if not line["price"]["recurring"]],
        )
        id = self.create_subscription(
            session["customer"],
            prices=[line["price"]["id"] for line in lines],
            quantity=[line["quantity"] for line in lines],
            status=status,
            metadata=terms.metadata,
            trial_days=terms.trial_days,
            start=start,
        )
        terms.subscription = subscription = self.subscriptions[id]
        invoice = self._bill_first(subscription, start)
        self._finalize(invoice, terms.intent)
        if subscription["status"] == "incomplete" and outcome not in UNPAID:
            self.update_subscription(id, status="active")
        self._collect(invoice, outcome, last=True)
        return subscription

    def _save(self, session: Json, terms: Terms) -> str | None:
        """Give the customer the payment method that they entered, and return it."""
        if terms.method and session["customer"]:
            self.payment_methods.put(
                self.payment_methods[terms.method] | {"customer": session["customer"]}
            )
        return terms.method

    def _complete(self, session: Json, terms: Terms, outcome: Outcome) -> None:
        if subscription := terms.subscription:
            session.update(subscription=subscription["id"], invoice=subscription["latest_invoice"])
        elif intent := self.setup_intents.get(session["setup_intent"]):
            method = self._save(session, terms)
            intent.update(status="succeeded", customer=session["customer"], payment_method=method)
            self.setup_intents.put(intent)
        else:
            session["payment_intent"] = terms.intent["id"] if terms.intent else None
            self.redeem(session["discounts"], session["customer"], checkout_session=session["id"])
            if terms.intent_fields.get("setup_future_usage"):
                self._save(session, terms)
        session.update(status="complete", url=None)
        if outcome == "paid" and session["amount_total"]:
            self._mark_session_paid(session)
        del self._terms[self.sessions.put(session)]
        self.emit("checkout.session.completed", session)

    def _mark_session_paid(self, session: Json) -> None:
        session["payment_status"] = "paid"
        if (session["invoice_creation"] or {}).get("enabled"):
            fields = session["invoice_creation"]["invoice_data"] | {
                "automatic_tax": session["automatic_tax"],
                "discounts": [
                    each["id"]
                    for each in self.discounts.naming(session["customer"])
                    if each["checkout_session"] == session["id"]
                ],
            }
            invoice = self._new_invoice(session["customer"], session["currency"], fields)
            self._add_items(invoice, session["line_items"]["data"])
            self._draft(invoice)
            self._finalize(invoice, self.payment_intents[session["payment_intent"]])
            session["invoice"] = invoice["id"]
            self._collect(invoice, "paid")
