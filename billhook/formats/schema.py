"""The names that outlive a release: keys, indexes and format numbers.

The CDK construct and the local pipeline both build their tables from here.
"""

import hashlib
from datetime import timedelta
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from billhook.formats.rows import Kind

FORMAT = 1
"""On every row. It rises only when an older reader would misread a newer row."""
RULES = 2
"""It rises when a release would store other rows than the last: the review then goes over all."""

PARTITION_KEY = "pk"
SORT_KEY = "sk"
BLANK = "-"
"""Stands in a key for what is absent: the sort key, or a connected account."""

TTL_ATTRIBUTE = "expires_at"
LOG_RETENTION = timedelta(days=90)


class Key(NamedTuple):
    kind: "Kind"
    account: str | None
    id: str

    @property
    def pk(self) -> str:
        # The id comes last, since a user's may hold any character.
        return f"{self.kind}#{self.account or BLANK}#{self.id}"

    @classmethod
    def from_pk(cls, pk: str) -> "Key":
        kind, account, id = pk.split("#", 2)
        return cls(kind, None if account == BLANK else account, id)


class Index(NamedTuple):
    """A global index on two strings. All project keys only, which keeps writes small."""

    name: str
    partition_key: str
    sort_key: str


BY_DAY = Index("by_day", "day_key", "at")
BY_CUSTOMER = Index("by_customer", "customer_key", "at")
LOG_INDEXES = (BY_DAY, BY_CUSTOMER)

BY_LIST = Index("by_list", "list_key", "list_order")
"""Sparse: live subscriptions, customers' past, connected accounts, pending payments, erasures."""
BY_USER = Index("by_user", "user_key", "user_order")
"""Sparse: a user's subscriptions, orders and invoices, each kind by age; sales without a user."""
STATE_INDEXES = (BY_LIST, BY_USER)

CHANGE_SOURCE = "billhook"
PUBLISHABLE_ATTRIBUTE = "outbox"
PUBLISHABLE = "publish"
"""The publisher takes the inserts of the Log rows whose `outbox` attribute has this value."""

THRESHOLD = "threshold"
"""The `kind` of the Usage rows whose inserts the publisher makes changes of."""

CLOCK_HEADER = "x-billhook-now"
"""The local DynamoDB sends its simulated time in this, so that an app's allowances follow it."""


def usage_table(state_table: str) -> str:
    """Return the Usage table's name, which follows from the one name that an app knows."""
    return f"{state_table}-usage"


def digest(user_id: str) -> str:
    """Return what stands for a user in a key that must be short, or must not name them."""
    return hashlib.sha256(user_id.encode()).hexdigest()[:32]


def short_digest(text: str) -> str:
    """Return what tells a text from a few others."""
    return digest(text)[:8]


def user_list(kind: "Kind", account: str | None, user_id: str) -> str:
    """Return the partition of `BY_USER` that lists a user's rows of one kind."""
    return Key(kind, account, digest(user_id)).pk
