"""The list of commands, and what becomes of their errors."""

import io
import os
import sys

from botocore.exceptions import BotoCoreError, ClientError
from cyclopts import App, CycloptsError

from billhook.cli.exits import FAILED, INTERRUPTED, MISUSED, Misuse, aws_trouble
from billhook.cli.output import errors, plain
from billhook.errors import BillhookError

app = App(
    name="billhook",
    help="Run, inspect and fix a Stripe webhook pipeline.",
    result_action="return_int_as_exit_code_else_zero",
)
# By name, so that a command loads only what it needs: moto alone takes a second.
app.command("billhook.cli.commands.dev:dev", help="Run the pipeline on this machine.")
app.command(
    "billhook.cli.commands.trigger:trigger", help="Play a scenario into a running `billhook dev`."
)
app.command("billhook.cli.commands.demo:demo", help="Watch a subscription survive a bad day.")
app.command(
    "billhook.cli.commands.connect:connect", help="Store the API key and set up Stripe's endpoint."
)
app.command("billhook.cli.doctor.command:doctor", help="Check a deployment, and say how to fix it.")
app.command(
    "billhook.cli.verify.command:verify", help="Prove a test deployment by selling through it."
)
app.command(
    "billhook.cli.explain.command:explain", help="Show a user, subscription or sale, and why."
)
app.command("billhook.cli.commands.sync:sync", help="Read one user from Stripe now.")
app.command("billhook.cli.commands.events:events", help="List, show and replay events.")
app.command("billhook.cli.commands.dlq:dlq", help="List, redrive and discard dead letters.")
app.command("billhook.cli.commands.changes:changes", help="List, republish and redrive changes.")
app.command(
    "billhook.cli.commands.reconcile:reconcile", help="Catch up with Stripe and sweep, now."
)
app.command("billhook.cli.commands.reconcile:backfill", help="Import the existing subscribers.")
app.command("billhook.cli.commands.accounts:accounts", help="List and retire connected accounts.")
app.command("billhook.cli.link.command:link", help="Give Stripe's customers their users, from CSV.")
app.command("billhook.cli.commands.export:export", help="Write users, sales or use as CSV.")
app.command("billhook.cli.commands.erase:erase", help="Remove a user from all that is stored.")
app.command(
    "billhook.cli.commands.rotate_secret:rotate_secret",
    name="rotate-secret",
    help="Add a new signing secret, or retire the old one.",
)


def run(arguments: list[str]) -> int:
    """Run one command and return its exit code. An error that can be foreseen prints one line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Escape what the terminal's encoding lacks, as Python does on stderr.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return int(app(arguments, exit_on_error=False))
    except CycloptsError:
        return MISUSED
    except BillhookError as error:
        errors.print(plain(error, "red"), soft_wrap=True)
        return MISUSED if isinstance(error, Misuse) else FAILED
    except (BotoCoreError, ClientError) as error:
        errors.print(plain(aws_trouble(error), "red"), soft_wrap=True)
        return FAILED
    except BrokenPipeError:
        # As in `billhook export orders | head`. Python would fail again, flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
