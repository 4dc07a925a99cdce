"""`billhook verify`: sell to a test user in a sandbox, and watch each result come through."""

import os
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

from botocore.exceptions import BotoCoreError, ClientError
from cyclopts import Parameter, validators
from rich.text import Text

from billhook import __version__
from billhook.cli.exits import INTERRUPTED, NEEDS_ATTENTION, OK, Misuse, aws_trouble
from billhook.cli.output import note, plain, say, show_json
from billhook.cli.prompts import KEY_VARIABLE, ask_api_key, confirm
from billhook.cli.target import NO_FLAGS, Common, Target, find
from billhook.cli.typed import Yes
from billhook.cli.verify.interrupts import Interrupts
from billhook.cli.verify.report import PLEASE_REPORT, Report, StepResult, Stuck
from billhook.cli.verify.sandbox import Sandbox
from billhook.cli.verify.steps import Step, Steps
from billhook.cli.verify.watcher import Watcher
from billhook.errors import BillhookError
from billhook.stripe.api import StripeApi

COLOURS = {"ok": "green", "holds": "green", "untried": "yellow", "differs": "yellow"}


def verify(
    *,
    timeout: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=3600))] = 60,
    yes: Yes = False,
    common: Common = NO_FLAGS,
) -> int:
    """Prove a test-mode stack: subscribe, pay, refund, change the plan, cancel and check out.

    It needs the sandbox's secret key, in STRIPE_SECRET_KEY or at the prompt, and does not store
    it. Your app's handlers will run. It removes what it made, and exits with 3 if a step failed.

    Parameters
    ----------
    timeout
        The seconds to wait for each result.
    """
    target = find(common)
    user_id_key = _user_id_key(target)
    api = _sandbox_api(target)
    report = Report(
        version=__version__,
        stack_version=target.deployment.version,
        deployment=target.deployment.name,
        user_id=f"billhook_verify_{secrets.token_hex(4)}",
    )
    warning = f"This sells to {report.user_id} in the sandbox, and your app's handlers will run."
    confirm(warning, yes=yes)
    if yes:
        note(warning)

    interrupts, sandbox = Interrupts(), Sandbox(api, {user_id_key: report.user_id})
    steps = Steps(target, sandbox, Watcher(target, sandbox, interrupts, timeout), report)
    with interrupts.deferred():
        _run_all(steps, interrupts, report, show=(lambda _: None) if common.json else _show_step)
    (show_json if common.json else _show_verdict)(report)
    return INTERRUPTED if report.interrupted else OK if report.passed else NEEDS_ATTENTION


def _user_id_key(target: Target) -> str:
    """Return the metadata key that names a user. Raises `Misuse` if the stack cannot be tried."""
    deployment = target.deployment
    if deployment.mode == "live":
        raise Misuse(
            f"{deployment.name} is a live deployment, and `verify` would move real money. "
            "Run it against one in test mode."
        )
    return deployment.user_id_key


def _sandbox_api(target: Target) -> StripeApi:
    if target.is_local and not os.environ.get(KEY_VARIABLE, "").strip():
        return target.stripe()  # With the key of `billhook dev`.
    return target.stripe(ask_api_key("test"))


def _run_all(
    steps: Steps, interrupts: Interrupts, report: Report, show: Callable[[StepResult], None]
) -> None:
    """Run the steps until one fails, and clean up however that ends."""
    try:
        with suppress(KeyboardInterrupt):
            for name, step in steps.in_order().items():
                interrupts.check()
                report.steps.append(result := _run(name, step))
                show(result)
                if not result.passed:
                    break
    finally:
        report.interrupted = interrupts.happened
        report.steps.append(result := _run("cleanup", steps.clean_up))
        show(result)
    report.passed = not report.interrupted and all(each.passed for each in report.steps)


def _run(name: str, step: Step) -> StepResult:
    began, fix = time.monotonic(), None
    try:
        detail = step()
    except Stuck as stuck:
        detail, fix = str(stuck), stuck.fix
    except BillhookError as error:
        detail, fix = str(error), PLEASE_REPORT
    except (BotoCoreError, ClientError) as error:
        detail, fix = aws_trouble(error), "Fix that, and run this again."
    return StepResult(name, fix is None, round(time.monotonic() - began, 1), detail, fix)


def _show_step(result: StepResult) -> None:
    outcome = _outcome("ok" if result.passed else "FAILED")
    say(outcome, f"{result.step:10}{result.seconds:5.1f} s ", result.detail)
    if result.fix:
        say(" " * 26, plain(result.fix, "bold"))


def _show_verdict(report: Report) -> None:
    if report.assumptions:
        say("What billhook assumes of Stripe:")
    for each in report.assumptions:
        say(_outcome(each.outcome), each.detail)
    if any(each.outcome == "differs" for each in report.assumptions):
        say(PLEASE_REPORT)
    verdict = "was interrupted" if report.interrupted else "passed" if report.passed else "failed"
    say(f"{report.deployment}: verify {verdict}.")


def _outcome(word: str) -> Text:
    return plain(f"{word:7}", COLOURS.get(word, "bold red"))
