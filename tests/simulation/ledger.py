"""What has been written for one account, and how far along the account's history it has got."""

from collections import Counter, defaultdict
from operator import itemgetter
from typing import NamedTuple

import msgspec


class Rested(NamedTuple):
    moment: int = 0
    changes: int = 0
    """How many had been recorded."""
    stored: frozenset[str] = frozenset()


class Ledger:
    def __init__(self, history, queues, dlq):
        self.history = history
        self.queues = queues
        self.dlq = dlq
        self.accepted = set()
        self.marked = set()
        self.sees_all_sources = True
        """False while the account's lists fail, or are too short, to show all that a user has."""
        self.rows = defaultdict(dict)
        """By kind, then by id."""
        self.changes = []
        self.announced = Counter()
        """By what a change says has happened, whatever its id."""
        self.told = {}
        """By user: whether the last flip announced was a grant. An erasure ends the story."""
        self.begun_again = {}
        """By user: the erasure at which a row that outlasted it last began a new story."""
        self.versions = Counter()
        """By user: the highest version that their row has had, erased or not."""
        self.columns = {}
        """By user: the access that an app has copied, from an export or from `user.changed`."""
        self.rests = [Rested()]
        self.tally = Counter()
        self._reached = Counter()

    def note(self, pairs):
        """Take in an atomic write of DynamoDB's, and return it in plain values."""
        write = Write()
        for old, item in pairs:
            kind, _, id = (item or old)["pk"]["S"].split("#", 2)
            before = self.rows[kind].pop(id, {})
            if not item:
                write.deleted[kind].append(before)
                continue
            self.rows[kind][id] = row = _plain({"M": item})
            write.rows[kind].append((before, row))
            if kind == "change":
                change = msgspec.json.decode(row["detail"])
                write.changes.append(change)
                self.announced[fact_of(change)] += 1
            elif "processed_at" in row:
                self.marked.add(id)
        return write

    def close(self, write):
        """Add a write to the users' stories, once it has been checked against them."""
        self.changes += write.changes
        for change in write.changes:
            if change["type"].startswith("user.access."):
                self.told[change["user_id"]] = change["type"].endswith("granted")
        for _, row in write.of("user"):
            self.versions[row["id"]] = row["version"]
        for row in write.deleted["user"]:
            self.told.pop(row["id"], None)
        self._keep_columns(write)

    def note_rest(self):
        history = self.history
        history.note_rest()
        self.rests.append(Rested(history.last_rest, len(self.changes), history.stored))

    def begin_again(self, user):
        """End a user's story, if an erasure that is still taking effect has not ended it yet."""
        history = self.history
        erasure = history.erasure_begun.get(user)
        if erasure in (history.erasure_done.get(user), self.begun_again.get(user)):
            return False
        self.begun_again[user] = erasure
        self.told.pop(user, None)
        return True

    def _keep_columns(self, write):
        """An app exports the users from before billhook, and itself forgets an erased one."""
        history = self.history
        is_first_sync = any(not before.get("synced_at") for before, _ in write.of("customer"))
        for before, row in write.of("user"):
            user, gained = row["id"], self._sources(row) - self._sources(before)
            gained = self._sources(row) if is_first_sync else gained
            is_exported = user not in self.told and any(map(history.is_older, gained))
            if is_exported or history.is_being_erased(user):
                self.columns[user] = row
        for change in write.changes:
            if change["type"] == "user.changed":
                copies = change["access"], self.columns.get(change["user_id"], change["access"])
                self.columns[change["user_id"]] = max(copies, key=itemgetter("version"))
        for row in write.deleted["user"]:
            self.columns.pop(row["id"], None)

    def _sources(self, row):
        """A user's subscriptions and purchases, by the keys that the history has for them."""
        account = self.history.account
        sales = (each["order_id"] for each in row.get("purchases", ()))
        bought = {id if id in account.invoices else account.intent_of(id) for id in sales}
        return bought | {each["id"] for each in row.get("subscriptions", ())}

    def advance(self, what, fits, since=0):
        """Move `what` on to the next moment that fits, if there is one."""
        moment = self.history.first(fits, max(since, self._reached[what]))
        if moment is not None:
            self._reached[what] = moment
        return moment is not None


class Write:
    def __init__(self):
        self.rows = defaultdict(list)
        self.deleted = defaultdict(list)
        self.changes = []

    def of(self, *kinds):
        """The (before, after) of the rows of these kinds."""
        return [pair for kind in kinds for pair in self.rows.get(kind, ())]


class Fields(dict):
    """A stored row leaves out a field that is null."""

    def __missing__(self, name):
        return None


def fact_of(change):
    type = change["type"]
    match type.split("."):
        case ["refund", _]:
            return type, change["refund"]["id"]
        case ["dispute", "opened"]:
            return type, change["dispute"]["id"]
        case ["dispute", _]:
            return type, change["dispute"]["id"], change["dispute"]["status"]
        case ["order", _]:
            return type, change["order"]["payment_intent_id"]
        case ["invoice", "payment_failed"]:
            return type, change["invoice"]["id"], change["invoice"]["attempt_count"]
        case ["invoice", "credited"]:
            return type, change["invoice"]["id"], change["version"]
        case ["invoice", _]:
            return type, change["invoice"]["id"]
        case ["subscription", "trial_ending"]:
            return type, change["subscription"]["id"]
    return type, change["subject"], change["version"]


def _plain(attribute):
    [(kind, value)] = attribute.items()
    if kind == "M":
        return Fields({name: each.get("S") or _plain(each) for name, each in value.items()})
    if kind == "L":
        return [_plain(each) for each in value]
    return int(value) if kind == "N" else None if kind == "NULL" else value
