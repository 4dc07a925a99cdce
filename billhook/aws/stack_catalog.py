"""The catalog that was deployed with a stack, which keeps it in SSM."""

import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from billhook.errors import CatalogUnavailable
from billhook.formats.catalog import Catalog
from billhook.formats.deployment import PARAMETER_LENGTH, catalog_parameter, from_parts

if TYPE_CHECKING:
    from mypy_boto3_ssm import SSMClient

KEPT = timedelta(minutes=3)
RETRIED_AFTER = timedelta(seconds=30)
# An access check is waiting, and can do without.
ONE_QUICK_TRY = Config(connect_timeout=1, read_timeout=2, retries={"total_max_attempts": 1})


def read_catalog(ssm: "SSMClient", state_table: str) -> Catalog:
    """Return a stack's catalog, which is empty if it has none. Raises `CatalogUnavailable`."""
    parts: list[str] = []
    try:
        with suppress(ssm.exceptions.ParameterNotFound):
            while not parts or len(parts[-1]) == PARAMETER_LENGTH:
                name = catalog_parameter(state_table, len(parts))
                parts.append(ssm.get_parameter(Name=name)["Parameter"]["Value"])
        return from_parts(parts)
    except (BotoCoreError, ClientError, ValueError) as error:
        raise CatalogUnavailable(
            f"The stack's catalog cannot be read ({error}). Wait for any deploy to end, and check "
            "that the role has `hooks.grant_read`."
        ) from error


class CachedCatalog:
    """An app's copy of the stack's catalog. While SSM fails, the last one that was read stands."""

    def __init__(self, read: Callable[[], Catalog]) -> None:
        self._read = read
        self._reading = threading.Lock()
        self._latest: Catalog | CatalogUnavailable | None = None
        self._due_at: datetime | None = None

    def get(self, now: datetime) -> Catalog:
        """Return the catalog. Raises `CatalogUnavailable` if it could never be read."""
        # One thread reads it again, and the others go on with the copy that there is.
        if self._is_due(now) and self._reading.acquire(blocking=self._latest is None):
            try:
                if self._is_due(now):
                    self._refresh(now)
            finally:
                self._reading.release()
        if not isinstance(self._latest, Catalog):
            raise CatalogUnavailable(str(self._latest))
        return self._latest

    def _is_due(self, now: datetime) -> bool:
        return self._due_at is None or now >= self._due_at

    def _refresh(self, now: datetime) -> None:
        try:
            self._latest, self._due_at = self._read(), now + KEPT
        except CatalogUnavailable as error:
            self._latest = self._latest if isinstance(self._latest, Catalog) else error
            self._due_at = now + RETRIED_AFTER
