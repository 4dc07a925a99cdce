"""Runs the operator's commands with `--json`, on the shop of `stories.py`."""

import io
import json
from contextlib import contextmanager, redirect_stdout
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from billhook.cli.app import run
from billhook.local.server import serve
from billhook.system.clock import Clock
from tests.cli.stacks import cloudformation
from tests.released.breaks import unannounced
from tests.released.recorded import LAST, recorded
from tests.released.stories import DEPLOYED, PLAIN, scene
from tests.released.surface import json_keys

COMMANDS = {
    "explain user": "explain u_past_due",
    "explain customer": "explain cus_pastdue1",
    "explain subscription": "explain sub_pastdue1",
    "events list": "events list",
    "events show": "events show evt_dead1",
    "events replay": "events replay evt_dead1 --dry-run",
    "changes list": "changes list",
    "changes republish": "changes republish --dry-run",
    "dlq list": "dlq list",
    "dlq redrive": "dlq redrive --dry-run",
    "dlq discard": "dlq discard --yes",
    "connect": "connect --yes",
    "rotate-secret": "rotate-secret",
    "doctor": "doctor",
    "backfill": "backfill",
    "reconcile": "reconcile",
    "explain order": "explain cs_test_orders1",
    "explain invoice": "explain in_pastdue1",
    "backfill --history": "backfill --history",
    "accounts list": "accounts list",
    "accounts forget": "accounts forget acct_1",
    "export subscriptions": "export subscriptions",
    "export orders": "export orders",
    "export invoices": "export invoices",
    "link": "link users.csv --dry-run",
    "erase": "erase u_canceled --dry-run",
}


def answers(hook):
    """What each command prints."""
    a_moment_ago = (datetime.now(UTC) - DEPLOYED) / timedelta(hours=1) - 0.5
    with scene(hook, "today", a_moment_ago):
        hook.account.subscribe(reference="u_today")
        hook.account.checkout()
        hook.play()
    with scene(hook, "dead", a_moment_ago + 0.1):
        about = {"id": "cs_unknown", "object": "checkout.session"}
        hook.play([hook.account.emit("checkout.session.completed", about)])
    with terminal(hook) as answer:
        Path("users.csv").write_text("customer_id,user_id\ncus_older3,u_linked\n")
        return {name: answer(line) for name, line in COMMANDS.items()}


@contextmanager
def terminal(hook):
    """Yields a function that runs a command on the pipeline, as if that were deployed."""
    outputs = [hook.url, f"/billhook/{hook.deployment.state_table}"]
    with (
        serve(cloudformation({"Billhook-prod": outputs})) as url,
        pytest.MonkeyPatch.context() as patch,
        TemporaryDirectory() as folder,
    ):
        patch.chdir(folder)
        patch.setenv("AWS_ENDPOINT_URL", hook.pipeline.emulator.url)
        patch.setenv("AWS_ENDPOINT_URL_CLOUDFORMATION", url)
        patch.setenv("STRIPE_SECRET_KEY", hook.stripe.api_key)
        patch.setenv("STRIPE_WEBHOOK_SECRET", "whsec_" + "r" * 32)
        patch.setattr("sys.stdin", io.StringIO())
        # The pipeline works while a command waits.
        patch.setattr(Clock, "sleep", lambda _, seconds: (hook.clock.sleep(seconds), hook.drain()))
        # The emulator's counts are exact.
        patch.setattr("billhook.cli.commands.reconcile.COUNT_LAG", timedelta())
        # Each command makes a session, which would spend most of its time parsing these again.
        models = hook.pipeline.emulator.session._loader
        patch.setattr("botocore.session.create_loader", lambda _: models)
        yield _answer


def _answer(line):
    with redirect_stdout(io.StringIO()) as out:
        run([*line.split(), "--env", "prod", "--json"])
    assert out.getvalue(), f"`billhook {line}` printed nothing."
    if line.startswith("export"):
        return [json.loads(each) for each in out.getvalue().splitlines()]
    return json.loads(out.getvalue())


def lost_keys(command, answer, shop=PLAIN):
    """The keys that the last release printed for this command, and that `answer` lacks."""
    lost = set(recorded(f"json_keys{shop.suffix}", LAST)[command]) - json_keys(answer)
    return unannounced(f"{command} {key}" for key in sorted(lost))
