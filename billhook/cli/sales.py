"""Who pays for what, from one scan of the State table."""

from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from billhook.formats.rows import CustomerRow, InvoiceRow, OrderRow, SaleRow, UserRow
from billhook.models import Access
from billhook.rules.access import is_kept
from billhook.store.table import Table, decode

WANTED = (
    "(#kind IN (:user, :customer) AND #active = :true)"
    " OR (#kind IN (:order, :invoice) AND #status = :paid AND attribute_exists(line_items))"
)


class Payer(NamedTuple):
    name: str
    """The user's id, with the connected account if there is one."""
    access: Access


@dataclass
class Sales:
    users: list[Payer] = field(default_factory=list)
    """Those who have access."""
    customers_without_user: list[Payer] = field(default_factory=list)
    one_time: dict[str | None, list[SaleRow]] = field(default_factory=dict)
    """The sales of one-time prices that are paid and not taken back, by account."""
    rows_read: int = 0
    is_complete: bool = True


def named(account: str | None, id: str) -> str:
    return f"{id} of {account}" if account else id


def scan_sales(state: Table, *, most_pages: int | None = None) -> Sales:
    texts = ("user", "customer", "order", "invoice", "paid")
    values: dict[str, Any] = {f":{text}": {"S": text} for text in texts}
    pages = state.client.get_paginator("scan").paginate(
        TableName=state.name,
        FilterExpression=WANTED,
        ExpressionAttributeNames={f"#{name}": name for name in ("kind", "status", "active")},
        ExpressionAttributeValues=values | {":true": {"BOOL": True}},
    )
    sales = Sales()
    for page in islice(pages, most_pages):
        for item in page["Items"]:
            _add(sales, item)
        sales.rows_read += page["ScannedCount"]
        sales.is_complete = "LastEvaluatedKey" not in page
    return sales


def _add(sales: Sales, item: dict[str, Any]) -> None:
    account, kind = item["account"].get("S"), item["kind"]["S"]
    if kind == "user":
        user = decode(item, UserRow)
        sales.users.append(Payer(named(account, user.id), user.access()))
    elif kind == "customer":
        customer = decode(item, CustomerRow)
        if not customer.user_ids:
            sales.customers_without_user.append(
                Payer(named(account, customer.id), customer.access())
            )
    else:
        sale = decode(item, OrderRow) if kind == "order" else decode(item, InvoiceRow)
        if is_kept(sale):
            sales.one_time.setdefault(account, []).append(sale)
