"""billhook and the baseline, side by side on a fresh ministack, reading one simulated Stripe."""

import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import certifi
import msgspec

from benchmarks.design import Design
from benchmarks.stripe_line import Latency, StripeLine
from billhook.aws import clients
from billhook.formats.deployment import Deployment
from billhook.formats.settings import QUEUE_DELAY_SECONDS
from billhook.local import resources
from billhook.local.server import serve
from billhook.simulator import SimulatedStripe
from rigs.ministack import ministack

SEED = 7
UNPACED = 1000.0


@dataclass(frozen=True)
class Rig:
    stripe: SimulatedStripe
    deployment: Deployment
    billhook: Design
    baseline: Design
    lines: dict[str, StripeLine]

    @property
    def designs(self) -> list[Design]:
        return [self.billhook, self.baseline]

    def reads(self, design: Design) -> int:
        return len(self.lines[design.name].paths)


@contextmanager
def running(
    latency: Latency = lambda _: 0,
    reads_per_second: float = UNPACED,
    *,
    payment_intents: bool = False,
) -> Iterator[Rig]:
    """Each AWS client that this process makes from now on talks to the new ministack."""
    # ministack has a process group of its own, and would outlive a sudden end.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    stripe = SimulatedStripe(livemode=True, seed=SEED, every_event=payment_intents)
    lines = {name: StripeLine(stripe, latency, Random(SEED)) for name in ("billhook", "baseline")}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        offered = stack.enter_context(ministack(folder)).environment
        access = {name: each for name, each in offered.items() if name.startswith(("AWS_", "NO_"))}
        # On Lambda each client's first call loads all the public authorities, and so it does here.
        authorities = folder / "authorities.pem"
        authorities.write_text(certifi.contents() + Path(access["AWS_CA_BUNDLE"]).read_text())
        access["AWS_CA_BUNDLE"] = str(authorities)
        for name in [name for name in os.environ if name.startswith(("AWS_", "BILLHOOK_"))]:
            del os.environ[name]
        os.environ.update(access)

        urls = {name: stack.enter_context(serve(line)) for name, line in lines.items()}
        deployment = resources.create(
            clients.client,
            mode="live",
            webhook_url="http://127.0.0.1/unused",
            stripe_api=urls["billhook"],
            api_key=stripe.api_key,
            signing_secret=stripe.signing_secret,
        )
        deployment = msgspec.structs.replace(deployment, payment_intents=payment_intents)
        yield Rig(
            stripe,
            deployment,
            billhook=_billhook(deployment, reads_per_second, access),
            baseline=_baseline(deployment, urls["baseline"], access),
            lines=lines,
        )


def _billhook(deployment: Deployment, reads_per_second: float, access: dict[str, str]) -> Design:
    delay = {"DelaySeconds": str(QUEUE_DELAY_SECONDS)}
    clients.client("sqs").set_queue_attributes(QueueUrl=deployment.queue_url, Attributes=delay)
    settings: dict[str, Any] = msgspec.structs.asdict(deployment) | {
        "deployment": "Billhook-prod",
        "reads_per_second": reads_per_second,
    }
    variables = {f"BILLHOOK_{name.upper()}": str(each) for name, each in settings.items() if each}
    return Design(
        "billhook",
        "billhook.functions.{}.handler",
        (deployment.queue_url, deployment.bulk_queue_url),
        deployment.state_table,
        access | variables,
    )


def _baseline(deployment: Deployment, stripe_api: str, access: dict[str, str]) -> Design:
    name = "baseline"
    clients.client("dynamodb").create_table(
        TableName=name,
        BillingMode="PAY_PER_REQUEST",
        AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "S"}],
        KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
    )
    queue_url = clients.client("sqs").create_queue(QueueName=name)["QueueUrl"]
    variables = {
        "QUEUE_URL": queue_url,
        "TABLE": name,
        "SIGNING_SECRET_ID": deployment.signing_secret_id,
        "API_KEY_SECRET_ID": deployment.api_key_secret_id,
        "STRIPE_API": stripe_api,
    }
    return Design(name, "benchmarks.baseline.{}", (queue_url,), name, access | variables)
