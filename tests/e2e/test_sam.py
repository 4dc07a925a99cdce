"""The `sam local` commands of docs/local.md, against the pipeline of `billhook dev`."""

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
from billhook.local import dev_file
from billhook.local.pipeline import Pipeline, StripeAccess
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
            folder / "env.json",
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


@pytest.fixture
def stripe():
    return SimulatedStripe()


@pytest.fixture
def dev(emulator, stripe, tmp_path, monkeypatch):
    """A pipeline on the simulated Stripe, which `sam/prepare.py` finds as it would `dev`."""
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(dev_file, "FOLDER", tmp_path / ".billhook")
    monkeypatch.setattr(bundle, "build", only_the_handler)
    monkeypatch.setattr(sys, "argv", ["prepare.py", "--out", str(tmp_path), "--host", "localhost"])
    (catalog := tmp_path / "catalog.json").write_text('{"plans": {"gold": ["pro"]}}')
    emulator.reset()
    with (
        StripeAccess.simulated(stripe) as access,
        Pipeline(emulator, access, options={"BILLHOOK_CATALOG": str(catalog)}).listening() as dev,
        dev_file.announcing(dev_file.Dev(aws_endpoint_url=emulator.url, deployment=dev.deployment)),
    ):
        yield dev


def test_sam_runs_the_samples_and_routes_the_signed_bytes(dev, emulator, stripe, tmp_path, capsys):
    sampled = stripe.platform.subscribe().customer
    session = stripe.platform.checkout(metadata={"note": "café\r\n"})
    runpy.run_path("sam/prepare.py", run_name="__main__")
    assert capsys.readouterr().out.count("sam local ") == 3
    body, signature = stripe.signed(stripe.events[-1])
    assert not body.isascii()

    consumed, received, signed, altered = sam(
        tmp_path,
        [
            ["invoke", "Consumer", (tmp_path / "queue-batch.json").read_text()],
            ["invoke", "Receiver", (tmp_path / "webhook.json").read_text()],
            ["post", WEBHOOK_PATH, body.decode(), signature],
            ["post", WEBHOOK_PATH, body.decode() + "\n", signature],
        ],
        # What `dev` has an app export must not reach a container.
        AWS_ENDPOINT_URL="http://127.0.0.1:1",
    )

    assert (consumed, received["statusCode"], signed, altered) == (
        {"batchItemFailures": []},
        200,
        200,
        400,
    )
    billing = Billing(dev.deployment.state_table, session=emulator.session)
    assert billing.customer(sampled).has("gold")
    dev.drain()
    assert billing.order(session).status == "paid"


def test_without_an_event_it_says_how_to_make_one(dev):
    with pytest.raises(SystemExit, match="billhook trigger subscribe"):
        runpy.run_path("sam/prepare.py", run_name="__main__")
