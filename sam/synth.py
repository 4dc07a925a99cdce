"""Write the dev stack to cdk.out/sam, for `sam local`. Run it from the project's root.

SAM overrides only the variables that a template declares, so this one declares where AWS is.
"""

import json
import platform
import sys
from pathlib import Path

from aws_cdk import App, Stack
from aws_cdk import aws_lambda as lambda_

from billhook.infra import StripeWebhooks

NOWHERE = "http://127.0.0.1:9"
"""Until the shell says where `billhook dev` is, a function reaches no AWS at all."""

settings = json.loads(Path("cdk.json").read_bytes())["context"]["environments"]["dev"]
settings["architecture"] = "arm64" if platform.machine() in ("arm64", "aarch64") else "x86_64"

app = App(
    outdir=sys.argv[1] if len(sys.argv) > 1 else "cdk.out/sam",
    context={"aws:cdk:enable-asset-metadata": True},
)
hooks = StripeWebhooks(Stack(app, "Billhook-dev"), "Billing", **settings)
for function in hooks.node.find_all():
    if isinstance(function, lambda_.Function):
        function.add_environment("AWS_ENDPOINT_URL", NOWHERE)
        resource = function.node.default_child
        assert isinstance(resource, lambda_.CfnFunction)
        resource.add_metadata("SamResourceId", function.node.id)  # For `sam local invoke Receiver`.
app.synth()
