"""Carry new changes from the Log table's stream to the bus, and new thresholds into the Log."""

from collections.abc import Callable
from functools import cache
from typing import Any

from billhook.aws.bus import Announcement, Bus
from billhook.aws.telemetry import Telemetry
from billhook.formats.metrics import Metric
from billhook.formats.schema import PUBLISHABLE, PUBLISHABLE_ATTRIBUTE, THRESHOLD
from billhook.formats.settings import PublisherSettings
from billhook.system.clock import Clock


class Publisher:
    def __init__(
        self, settings: PublisherSettings, client: Callable[[str], Any], clock: Clock
    ) -> None:
        self._bus = Bus(client("events"), settings.bus_name, clock)
        self._telemetry = Telemetry(settings.deployment)
        self._settings, self._client = settings, cache(client)

    def __call__(self, event: dict[str, Any], context: object = None) -> dict[str, Any]:
        for record in event["Records"]:
            if _is_new(record, "kind", THRESHOLD):
                self._record_threshold(record["dynamodb"]["NewImage"])
        due = {
            record["dynamodb"]["SequenceNumber"]: _announcement(record["dynamodb"]["NewImage"])
            for record in event["Records"]
            if _is_new(record, PUBLISHABLE_ATTRIBUTE, PUBLISHABLE)
        }
        refused = self._bus.publish(list(due.values()))
        for change in due.values():
            facts: dict[str, Any] = {"change_id": change.change_id, "change_type": change.type}
            if cause := refused.get(change.change_id):
                self._telemetry.warn(
                    "Change refused", Metric.PUBLISH_FAILURES, cause=cause, **facts
                )
            else:
                self._telemetry.info("Change published", Metric.CHANGES_PUBLISHED, **facts)
        # Lambda resumes at the first of these, so what came after it is published twice.
        failed = (number for number, change in due.items() if change.change_id in refused)
        return {"batchItemFailures": [{"itemIdentifier": number} for number in failed]}

    def _record_threshold(self, image: dict[str, Any]) -> None:
        """An error fails the batch, which Lambda splits and tries again."""
        # Imported here, so that a stack without thresholds starts as quickly as it can.
        from billhook.functions.publisher import thresholds

        thresholds.record(image, self._settings, self._client("dynamodb"))


def _is_new(record: dict[str, Any], attribute: str, value: str) -> bool:
    image: dict[str, object] = record["dynamodb"].get("NewImage", {})
    return record["eventName"] == "INSERT" and image.get(attribute) == {"S": value}


def _announcement(image: dict[str, Any]) -> Announcement:
    return Announcement(image["change_id"]["S"], image["type"]["S"], image["detail"]["S"])
