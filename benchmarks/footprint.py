"""Each shipped function's size, and its peak memory on a customer with 500 subscriptions."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

from benchmarks import bundles
from benchmarks.design import webhook
from benchmarks.pollers import StreamPoller
from benchmarks.rig import running
from benchmarks.sizes import sized
from billhook.aws import clients
from billhook.aws.queue import Queue
from billhook.local.event_sources import sqs_event

SUBSCRIPTIONS = sized(500, tiny=3)


def measure() -> dict[str, dict[str, float]]:
    memory: dict[str, float] = {}
    size: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as scratch, running() as rig:

        def invoke(function: str, event: object) -> Any:
            bundle = bundles.shipped(function, Path(scratch, function))
            size[function] = _zipped_megabytes(bundle)
            answer, _, memory[function] = bundles.invoke(bundle, rig.billhook, function, event)
            return answer

        account = rig.stripe.platform
        signup = account.subscribe(reference="user_large")
        for _ in range(SUBSCRIPTIONS - 1):
            account.create_subscription(signup.customer)

        assert invoke("receiver", webhook(rig.stripe, rig.stripe.events[0]))["statusCode"] == 200
        queue = Queue(clients.client("sqs"), rig.billhook.queue_url)
        [message] = queue.receive(hide_seconds=60, wait_seconds=5)
        assert not invoke("consumer", sqs_event([message]))["batchItemFailures"]
        assert invoke("checkout", {"session_id": signup.session})["result"]["state"] == "paid"
        assert invoke("reconciler", {})["subscriptions_listed"] == SUBSCRIPTIONS
        assert StreamPoller(rig.deployment.log_table, lambda batch, _: invoke("publisher", batch))()
        size["baseline"] = _zipped_megabytes(bundles.baseline(Path(scratch, "baseline")))
    return {"peak_memory_mb": memory, "bundle_zip_mb": size}


def _zipped_megabytes(folder: Path) -> float:
    return Path(shutil.make_archive(str(folder), "zip", folder)).stat().st_size / 2**20
