"""The `sam local` commands of docs/contributing.md, against the pipeline of `billhook dev`."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from billhook import Billing
from billhook.formats.settings import WEBHOOK_PATH
from billhook.infra import bundle
from billhook.local.pipeline import Pipeline, StripeAccess
from billhook.local.server import serve
from billhook.simulator import SimulatedStripe

pytestmark = [pytest.mark.xdist_group("cdk"), pytest.mark.no_cover]

ROOT = Path(__file__).parents[2]


def sam(folder, steps, **shell):
    template, driver = (
        folder / "Billhook-dev.template.json",
        Path(__file__).with_name("sam_driver.py"),
    )
    result = subprocess.run(
        [
            ROOT / ".tools/sam/bin/python",
            "-I",
            driver,
            template,
            ROOT / "sam/env.json",
            sys.executable,
        ],
        env=os.environ | shell | {"HOME": str(folder)},
        input=json.dumps(steps),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def only_the_handler(function, directory, **_):
    """The driver runs the installed package, and only checks that SAM found the right bundle."""
    handler = directory / f"billhook/functions/{function}/handler.py"
    handler.parent.mkdir(parents=True)
    handler.touch()


def test_sam_routes_the_signed_bytes_and_runs_the_samples(emulator, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(sys, "argv", ["synth.py", str(tmp_path)])
    monkeypatch.setattr(bundle, "build", only_the_handler)
    runpy.run_path("sam/synth.py")
    stripe = SimulatedStripe()
    sampled = stripe.platform.subscribe().customer
    session = stripe.platform.checkout(metadata={"note": "café\r\n"})
    body, signature = stripe.signed(stripe.events[-1])
    assert not body.isascii()
    unsigned = (ROOT / "sam/events/unsigned-request.json").read_text()
    batch = (ROOT / "sam/events/queue-batch.json").read_text().replace("cus_REPLACE", sampled)

    emulator.reset()
    with serve(stripe) as api:
        access = StripeAccess(
            api_url=api, api_key=stripe.api_key, signing_secret=stripe.signing_secret
        )
        with Pipeline(emulator, access).listening() as dev:
            answers = sam(
                tmp_path,
                [
                    ["post", WEBHOOK_PATH, body.decode(), signature],
                    ["post", WEBHOOK_PATH, body.decode() + "\n", signature],
                    ["invoke", "Receiver", unsigned],
                    ["invoke", "Consumer", batch],
                ],
                AWS_ENDPOINT_URL=emulator.url,
                BILLHOOK_STRIPE_API=api,
            )
            dev.drain()

    signed, altered, refused, consumed = answers
    billing = Billing(dev.deployment.state_table, session=emulator.session)
    assert (signed, altered, refused["statusCode"]) == (200, 400, 400)
    assert billing.order(session).status == "paid"
    assert consumed == {"batchItemFailures": []}
    assert billing.customer(sampled).active
