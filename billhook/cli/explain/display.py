"""Printing a story for a person."""

from collections.abc import Sequence

from billhook.balances import Balance
from billhook.cli.explain.balances import balance_reason
from billhook.cli.explain.stories import Entry, State, Story, time_of
from billhook.cli.log_rows import change_fields, is_held
from billhook.cli.output import plain, say, show_facts, show_table
from billhook.cli.use import Use
from billhook.formats.rows import CustomerRow, EventRow, UserRow
from billhook.models import Invoice, Order, Subscription

Line = tuple[object, ...]

SALE_FACTS = {
    "User": "user_id",
    "Customer": "customer_id",
    "Subscription": "subscription_id",
    "Number": "number",
    "Payment": "payment_intent_id",
    "Same payment as invoice": "invoice_id",
    "Same payment as order": "order_id",
    "Paid": "amount_paid",
    "Tax": "amount_tax",
    "Discount": "amount_discount",
    "Credited": "amount_credited",
    "Still owed": "amount_remaining",
    "Attempts": "attempt_count",
    "Next attempt (UTC)": "next_payment_attempt",
    "Due (UTC)": "due_at",
    "Synced (UTC)": "synced_at",
}


def show_story(id: str, story: Story) -> None:
    say(plain(f"{story.kind.capitalize()} {id}", "bold"))
    say(story.why)
    state = story.state
    if state:
        show_facts(_facts(state))
    if story.plans:
        show_facts([("Plans", ", ".join(story.plans))])
    if story.prices_in_no_plan:
        prices = ", ".join(story.prices_in_no_plan)
        say(plain(f"Pays for {prices}, which no plan of the catalog lists.", "yellow"))
    _show(
        ("Allowance", "Included", "Used", "Extra", "Remaining", "Resets (UTC)"),
        [_balance(*each) for each in story.balances.items()],
    )
    for allowance, balance in story.balances.items():
        say(plain(balance_reason(allowance, balance)))
    _show(
        ("Time (UTC)", "Use", "Allowance", "Amount", "Given back", "Key"),
        list(map(_use, story.use)),
    )
    subscriptions = [state] if isinstance(state, Subscription) else story.subscriptions
    sales: list[Order | Invoice] = [*story.orders, *story.invoices]
    if isinstance(state, Order | Invoice):
        sales = [state]
    _show(
        ("Subscription", "Status", "Items", "User", "Ends (UTC)"), list(map(_held, subscriptions))
    )
    _show(("Sale", "Made (UTC)", "Status", "Total", "Refunded"), list(map(_sale, sales)))
    _show(
        ("Refund or dispute", "Made (UTC)", "Status", "Amount", "Reason"),
        [line for sale in sales for line in _reversals(sale)],
    )
    _show(("Time (UTC)", "What", "Result", "Id"), list(map(_entry, story.timeline)))
    say()


def _show(headings: Sequence[str], lines: list[Line]) -> None:
    if lines:
        say()
        show_table(headings, lines)


def _facts(state: State) -> list[tuple[str, object]]:
    facts: list[tuple[str, object]]
    if isinstance(state, Order | Invoice):
        known = ((name, getattr(state, field, None)) for name, field in SALE_FACTS.items())
        facts = [(name, value) for name, value in known if value is not None]
    else:
        facts = [("Access", "yes" if state.active else "no")]
    if isinstance(state, UserRow):
        facts += [("Customers", ", ".join(state.customer_ids) or None)]
        facts += [("For life", each.lookup_key or each.price_id) for each in state.purchases]
    elif isinstance(state, CustomerRow):
        facts += [
            ("User in its metadata", state.metadata_user_id),
            ("User from Checkout", state.link and state.link.user_id),
            ("Synced (UTC)", state.synced_at),
        ]
    elif isinstance(state, Subscription):
        facts += [
            ("Customer", state.customer_id),
            ("Started (UTC)", state.started_at),
            ("Feedback on leaving", state.cancellation_feedback),
            ("Synced (UTC)", state.synced_at),
        ]
    if isinstance(state, UserRow | CustomerRow):
        return facts + ([("Features", ", ".join(state.features))] if state.features else [])
    return facts + [(f"Metadata {key}", value) for key, value in state.metadata.items()]


def _balance(allowance: str, balance: Balance) -> Line:
    included, remaining = (
        "unlimited" if each is None else each for each in (balance.included, balance.remaining)
    )
    return allowance, included, balance.used, balance.extra, remaining, balance.resets_at


def _use(use: Use) -> Line:
    amount = _with(str(use.amount), f"{use.from_extra} of extra" if use.from_extra else None)
    kind = _with(use.kind, f"until {use.held_until:%Y-%m-%d %H:%M}" if use.held_until else None)
    return use.at, kind, use.allowance, amount, use.given_back or None, use.key


def _held(subscription: Subscription) -> Line:
    items = ", ".join(
        (item.lookup_key or item.price_id)
        + ("" if item.quantity is None else f" x{item.quantity}")
        + " (grant ended)" * item.withheld
        for item in subscription.items
    )
    status = _with(subscription.status, subscription.cancellation_reason)
    if subscription.withheld:
        status += _with(", withheld", subscription.withheld)
    if subscription.granted:
        status += ", granted"
    if subscription.collection_paused:
        status += _with(", collection paused", subscription.pause_behavior)
    return subscription.id, status, items, subscription.user_id, subscription.ends_at


def _sale(sale: Order | Invoice) -> Line:
    total = sale.amount_total if isinstance(sale, Order) else sale.total
    status = sale.status + (f", dispute {sale.dispute_status}" if sale.dispute_status else "")
    return sale.id, sale.created_at, status, f"{total} {sale.currency}", sale.amount_refunded


def _reversals(sale: Order | Invoice) -> list[Line]:
    return [
        *(
            (r.id, r.created_at, _with(r.status, r.failure_reason), r.amount, r.reason)
            for r in sale.refunds
        ),
        *((d.id, d.created_at, d.status, d.amount, d.reason) for d in sale.disputes),
    ]


def _with(word: str, detail: str | None) -> str:
    return f"{word} ({detail})" if detail else word


def _entry(entry: Entry) -> Line:
    if isinstance(entry, EventRow):
        failing = entry.errors and not entry.processed_at
        result = f"{entry.outcome}: {entry.errors[-1].cause}" if failing else entry.outcome
        return time_of(entry), entry.message.type, result, entry.message.event_id
    result = entry.subject
    if "changed" in (detail := change_fields(entry)):
        after = detail["after"]
        changed = ", ".join(detail["changed"]) if detail["before"] else "new"
        result = f"{after['id']} is {after['status']} ({changed})"
    what = plain(f"=> {entry.type}{' (held)' * is_held(entry)}", "cyan")
    return time_of(entry), what, result, entry.change_id
