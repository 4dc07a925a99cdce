"""What is put right about a message before it is synced or recorded."""

import json
import re
from functools import cached_property

from msgspec.structs import replace

from billhook.formats.messages import Message
from billhook.formats.rows import CustomerRow
from billhook.stripe.api import PLATFORM
from billhook.stripe.reader import StripeReader
from billhook.sync.wiring import Parts


class Intake:
    def __init__(self, parts: Parts) -> None:
        self._store = parts.store
        self._platform = StripeReader(parts.stripe, PLATFORM)
        self._found_own_id: str | None = None
        keys = "|".join(map(re.escape, (parts.policy.user_id_key, "client_reference_id")))
        self._user_field = re.compile(rf'"(?:{keys})"\s*:\s*("(?:[^"\\]|\\.)*")')

    def prepare(self, message: Message) -> Message:
        """Return the message under its true account, and without an erased user's payload."""
        if message.account_unconfirmed:
            account = None if self._is_own_account(message) else message.account
            message = replace(message, account=account, account_unconfirmed=False)
        if message.payload and self._is_about_erased_user(message, message.payload):
            message = replace(message, payload=None)
        return message

    def _is_own_account(self, message: Message) -> bool:
        account, route = message.account, message.route
        if own_id := self._own_id or self._found_own_id:
            return account == own_id
        # A restricted key may not read its account. But it sees only that account's objects.
        if not (account and route and message.object_id) or self._store.accounts.get(account):
            return False
        if self._platform.holds(route.object, message.object_id):
            self._found_own_id = account
        return account == self._found_own_id

    @cached_property
    def _own_id(self) -> str | None:
        return self._platform.own_account_id()

    def _is_about_erased_user(self, message: Message, payload: str) -> bool:
        account, customer_id = message.account, message.customer_id
        customer = self._store.get(CustomerRow, account, customer_id) if customer_id else None
        named = (json.loads(each).strip() for each in self._user_field.findall(payload))
        user_ids = [id for id in named if id.isprintable()]
        return bool(customer and customer.erased) or bool(self._store.erasures(account, user_ids))
