"""`billhook export`: stream the stored users, subscriptions, sales or use as CSV or JSON Lines."""

import csv
import io
import json
import re
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Annotated, Any, Literal

import msgspec
from cyclopts import Parameter

from billhook.cli.exits import Misuse
from billhook.cli.output import counted, note, show_json
from billhook.cli.spreadsheet import protect, protect_json
from billhook.cli.target import NO_FLAGS, Common, Target, find
from billhook.cli.typed import Account
from billhook.cli.use import Use, totals
from billhook.formats.rows import ROW_KINDS, UserRow
from billhook.formats.usage import Counter
from billhook.models import Invoice, Item, Order, Subscription
from billhook.store.next_attempt import with_true_next_attempt

Exported = Subscription | Order | Invoice
Record = dict[str, Any]

MODELS: dict[str, type[Exported]] = {
    "subscriptions": Subscription,
    "orders": Order,
    "invoices": Invoice,
}
USER_COLUMNS = ("active", "plan", "plans", "version")
ITEM_COLUMNS = {
    name: f"item_{name}" if name in Subscription.__struct_fields__ else name
    for name in Item.__struct_fields__
}
LAST_COLUMNS = (
    *("started_at", "billing_anchor", "cancellation_feedback"),
    *("amount_tax", "amount_discount", "amount_credited"),
    *("withheld", "granted", "granted_quantity", "grant_ends_at", "item_withheld"),
)
"""These came later, in this order, so that a sheet that goes by position still works."""
TERMINAL_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def export(
    what: Literal["users", "subscriptions", "orders", "invoices", "use"],
    /,
    *,
    without_user: Annotated[
        bool, Parameter(negative=(), help="Only those with no user, and no ended subscription.")
    ] = False,
    account: Account = None,
    common: Common = NO_FLAGS,
) -> None:
    """Write everything stored of one kind to stdout: CSV, or JSON Lines with --json.

    `users` has each user's active, plan, plans and version, as `user.changed` gives them.

    `use` has a row for each spend, hold and top_up whose key is still kept, and rows with each
    user's totals: used in a window, extra_used, topped_up and limit. Filter on `kind` before you
    sum `amount`.
    """
    if without_user and what not in MODELS:
        raise Misuse(f"Every row of `export {what}` has a user. Leave out --without-user.")
    target = find(common)
    if what == "users":
        records = _user_records(target, account)
    elif what == "use":
        records = _use_records(target, account)
    else:
        records = _records(target, MODELS[what], account, without_user)
    if common.json:
        for record in records:
            show_json(record)
    else:
        _write_csv(_columns(what), _per_item(records) if what == "subscriptions" else records)


def _columns(what: str) -> list[str]:
    if what == "users":
        return ["user_id", *USER_COLUMNS, "account"]
    if what == "subscriptions":
        own = [name for name in Subscription.__struct_fields__ if name != "items"]
        return [*own, "active", *ITEM_COLUMNS.values(), "account"]
    columns = [*MODELS.get(what, Use).__struct_fields__, "account"]
    return sorted(columns, key="amount_paid".__eq__) if what == "orders" else columns


def _user_records(target: Target, account: str | None) -> Iterator[Record]:
    plans = target.policy.plans
    for owner, row in target.store.state.scan(ROW_KINDS[UserRow], UserRow):
        if account in (None, owner):
            # As `Billing` does, since a row follows a new catalog only at the next review.
            access = plans.applied_to(row.access())
            fields = {name: getattr(access, name) for name in USER_COLUMNS}
            yield {"user_id": row.id, **fields, "account": owner}


def _use_records(target: Target, account: str | None) -> Iterator[Record]:
    for owner, user_id, row in target.usage.scan():
        if account in (None, owner):
            uses = totals(row) if isinstance(row, Counter) else [Use.of(row, user_id)]
            yield from (msgspec.to_builtins(use) | {"account": owner} for use in uses)


def _records(
    target: Target, model: type[Exported], account: str | None, without_user: bool
) -> Iterator[Record]:
    unpriced = 0
    for owner, row in target.store.state.scan(ROW_KINDS[model], model):
        ended = isinstance(row, Subscription) and not row.live
        if account not in (None, owner) or (without_user and (row.user_id or ended)):
            continue
        shown = row
        if isinstance(row, Invoice):
            shown = with_true_next_attempt(row, partial(target.store.get, Subscription, owner))
        record = msgspec.to_builtins(shown) | {"account": owner}
        if isinstance(row, Subscription):
            record["active"] = row.active
            unpriced += row.live and any(item.currency is None for item in row.items)
        yield record
    if unpriced:
        note(
            f"An earlier release stored {counted(unpriced, 'live subscription')} without amounts. "
            f"Run {target.command('backfill')} to fill them in."
        )


def _per_item(subscriptions: Iterable[Record]) -> Iterator[Record]:
    """Give each item a row of its own, so that revenue is a sum over rows."""
    for subscription in subscriptions:
        for item in subscription["items"] or [{}]:
            yield subscription | {ITEM_COLUMNS[name]: value for name, value in item.items()}


def _write_csv(columns: list[str], records: Iterable[Record]) -> None:
    last = [name for name in LAST_COLUMNS if name in columns]
    columns = [name for name in columns if name not in last] + last
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    writer = csv.writer(sys.stdout)
    writer.writerow(columns)
    writer.writerows([_cell(record.get(name)) for name in columns] for record in records)
    sys.stdout.flush()


def _cell(value: object) -> object:
    if isinstance(value, bool | dict | list | tuple):
        value = protect_json(json.dumps(value, ensure_ascii=False))
    if isinstance(value, str):
        return protect(TERMINAL_CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", value))
    return value
