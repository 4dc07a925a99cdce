"""The list of commands, and what becomes of their errors."""

from cyclopts import App, CycloptsError

from billhook.cli.output import errors, plain
from billhook.errors import BillhookError

FAILED, MISUSED, INTERRUPTED = 1, 2, 130

app = App(
    name="billhook",
    help="Run, inspect and mend a Stripe webhook pipeline.",
    result_action="return_int_as_exit_code_else_zero",
)
# By name, so that a command loads only what it needs: moto alone takes a second.
app.command("billhook.cli.dev:dev", help="Run the pipeline on this machine.")
app.command("billhook.cli.trigger:trigger", help="Play a scenario into a running `billhook dev`.")
app.command("billhook.cli.demo:demo", help="Watch a subscription survive a bad day.")


def run(arguments: list[str]) -> int:
    try:
        return int(app(arguments, exit_on_error=False))
    except CycloptsError:
        return MISUSED
    except BillhookError as error:
        errors.print(plain(error, "red"), soft_wrap=True)
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
