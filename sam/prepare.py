"""Write all that `sam local` needs to use the running `billhook dev`, and print the commands.

Run it from the project's root. The template is for SAM only: do not deploy it.
"""

import argparse
import json
import platform
import shlex
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

from aws_cdk import App, Stack
from aws_cdk import aws_lambda as lambda_
from stripe import StripeClient

from billhook.aws.stack_catalog import read_catalog
from billhook.errors import BillhookError
from billhook.formats import events, settings, signature
from billhook.formats.deployment import catalog_digest
from billhook.formats.messages import Message
from billhook.infra import StripeWebhooks
from billhook.local import dev_file
from billhook.local.event_sources import sqs_event
from billhook.local.loopback import LoopbackSession
from billhook.local.server import HOST

STACK = "Billhook-dev"
NAMES = (
    *("api_key_secret_id", "bulk_queue_url", "bus_name", "dlq_url", "log_table", "mode"),
    *("queue_url", "signing_secret_id", "state_table"),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("cdk.out/sam"), help="where to write")
    parser.add_argument(
        "--host", default="host.docker.internal", help="this machine's name in a container"
    )
    options = parser.parse_args()
    dev, out = dev_file.find(), options.out
    variables = variables_for(dev, options.host)
    files = samples(dev) | {"env.json": {"Parameters": variables}}
    synthesize(out, variables)
    for name, content in files.items():
        (out / name).write_text(json.dumps(content, indent=2), encoding="utf-8")
    shared = ["-t", f"{out}/{STACK}.template.json", "--env-vars", f"{out}/env.json"]
    for command in (
        ["invoke", "Consumer", "-e", f"{out}/queue-batch.json"],
        ["invoke", "Receiver", "-e", f"{out}/webhook.json"],
        ["start-api"],
    ):
        print(shlex.join(["sam", "local", *command, *shared]))
    print(
        "# A container must reach:", variables["AWS_ENDPOINT_URL"], variables["BILLHOOK_STRIPE_API"]
    )


def variables_for(dev: dev_file.Dev, host: str) -> dict[str, str]:
    """The variables that give a function in a container the resources and settings of `dev`."""
    deployment, ssm = dev.deployment, LoopbackSession(dev.aws_endpoint_url).client("ssm")
    return {
        **{f"BILLHOOK_{name.upper()}": getattr(deployment, name) for name in NAMES},
        # An empty variable unsets what cdk.json has set and `dev` has not.
        **{f"BILLHOOK_{name.upper()}": "" for name in settings.sync_settings(deployment)},
        **settings.to_environment(settings.SyncSettings(**settings.sync_settings(deployment))),
        "AWS_ENDPOINT_URL": dev.aws_endpoint_url.replace(HOST, host),
        "BILLHOOK_CATALOG_DIGEST": catalog_digest(read_catalog(ssm, deployment.state_table)) or "",
        "BILLHOOK_DEPLOYMENT": deployment.name,
        "BILLHOOK_STRIPE_API": deployment.stripe_api.replace(HOST, host),
    }


def samples(dev: dev_file.Dev) -> dict[str, object]:
    """Stripe's newest event about a subscription, as the receiver and the consumer would get it."""
    deployment = dev.deployment
    secrets = LoopbackSession(dev.aws_endpoint_url).client("secretsmanager")
    key, secret = (
        secrets.get_secret_value(SecretId=id)["SecretString"].split()[0]
        for id in (deployment.api_key_secret_id, deployment.signing_secret_id)
    )
    stripe = StripeClient(key, base_addresses={"api": deployment.stripe_api})
    if not (found := stripe.v1.events.list({"type": "customer.subscription.*", "limit": 1}).data):
        raise BillhookError("There is no event yet. Run `billhook trigger subscribe --fault drop`.")
    body = str(found[0])
    message = Message.of(events.parse(body.encode()), "webhook", datetime.now(UTC))
    request = {
        "version": "2.0",
        "rawPath": settings.WEBHOOK_PATH,
        "headers": {"stripe-signature": signature.sign(body.encode(), secret, time.time())},
        "requestContext": {"http": {"method": "POST", "sourceIp": HOST}},
        "body": body,
        "isBase64Encoded": False,
    }
    batch = sqs_event(
        [
            {
                "MessageId": "sample",
                "ReceiptHandle": "sample",
                "Body": message.encode(),
                "Attributes": {"ApproximateReceiveCount": "1"},
            }
        ]
    )
    return {"webhook.json": request, "queue-batch.json": batch}


def synthesize(out: Path, variables: dict[str, str]) -> None:
    """Write the dev stack. SAM sets only those variables that a template declares."""
    chosen = json.loads(Path("cdk.json").read_bytes())["context"]["environments"]["dev"]
    chosen["architecture"] = "arm64" if platform.machine() in ("arm64", "aarch64") else "x86_64"
    app = App(outdir=str(out), context={"aws:cdk:enable-asset-metadata": True})
    hooks = StripeWebhooks(Stack(app, STACK), "Billing", **chosen)
    for function in hooks.node.find_all():
        if isinstance(function, lambda_.Function):
            for name, value in variables.items():
                function.add_environment(name, value)
            resource = function.node.default_child
            assert isinstance(resource, lambda_.CfnFunction)
            resource.add_metadata("SamResourceId", function.node.id)  # As in `invoke Receiver`.
    app.synth()


if __name__ == "__main__":
    try:
        main()
    except BillhookError as error:
        sys.exit(str(error))
