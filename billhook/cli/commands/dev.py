"""`billhook dev`."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators

from billhook.cli.exits import OK, Misuse
from billhook.cli.live_log import LogEntry, entry_of_call, show_entry, watching_log
from billhook.cli.output import AsJson, note, say
from billhook.errors import BillhookError
from billhook.local import dev_file, environment, handlers
from billhook.local.emulator import Emulator
from billhook.local.loopback import REGION
from billhook.local.pipeline import Pipeline, StripeAccess
from billhook.local.scenarios import ScenarioRunner
from billhook.local.server import serve
from billhook.simulator import SimulatedStripe
from billhook.system.clock import MovableClock

DESCRIBED = ("state_table", "log_table", "queue_url", "dlq_url", "bus_name", "stripe_api")
API_VARIABLE = "BILLHOOK_API_URL"
WAKE_SECONDS = 0.2


def dev(
    *command: str,
    on: Annotated[tuple[str, ...], Parameter(negative=())] = (),
    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65535))] = 4242,
    stripe_api: str | None = None,
    workers: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=32))] = 4,
    as_json: AsJson = False,
) -> int:
    """Run the pipeline on this machine, and show each event's entry. It touches no real AWS.

    With STRIPE_SECRET_KEY and STRIPE_WEBHOOK_SECRET set, also in .env, it reads from Stripe and
    suits `stripe listen`. Without them it starts a simulated Stripe, for your app's own calls and
    for `billhook trigger`.

    A setting of the stack is BILLHOOK_ and its name in capitals, in the environment or in .env.
    With BILLHOOK_CATALOG=catalog.json your app can spend allowances. Like all that `dev` stores,
    use lasts until it stops. For other languages, the HTTP API is at BILLHOOK_API_URL.

    Parameters
    ----------
    command
        Your app, after `--`. It runs with the variables that point it here, and `dev` ends with it.
    on
        Call a function with changes, as in `order.paid=shop:fulfil`, or post them to a URL on
        this machine, as in `order.paid=http://127.0.0.1:3000/changes`. Can be repeated.
    port
        The webhook's port. 0 takes a free one.
    stripe_api
        Read from this URL in place of Stripe's API.
    workers
        How many consumers run at once.
    """
    routes = [_route(text) for text in on]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        show = stack.enter_context(_json_lines()) if as_json else show_entry
        stack.enter_context(watching_log(show))
        stack.enter_context(environment.sealed())
        variables = environment.variables()
        stripe = environment.stripe_access(variables, stripe_api)
        simulated, clock = None, MovableClock()
        if not stripe:
            simulated = SimulatedStripe(clock=clock.timestamp, every_event=True)
            stripe = stack.enter_context(StripeAccess.simulated(simulated))
        emulator = stack.enter_context(Emulator.running())
        pipeline = _listen(stack, Pipeline(emulator, stripe, options=variables, clock=clock), port)
        deployment, exports = pipeline.deployment, environment.for_app(pipeline)
        exports[API_VARIABLE] = api_url = stack.enter_context(pipeline.serving_api())
        os.environ.update(environment.without_aws(variables) | exports)

        trigger_url = None
        if simulated:
            runner = ScenarioRunner(simulated, pipeline, clock)
            trigger_url = stack.enter_context(serve(runner.app()))
        _add_handlers(pipeline, routes, show)
        running = dev_file.Dev(
            aws_endpoint_url=emulator.url, deployment=deployment, trigger_url=trigger_url
        )
        if dev_file.running():
            note("Another `billhook dev` is running in this folder. Commands go to the newest.")
        stack.enter_context(dev_file.announcing(running))
        if as_json:
            show(
                _description(running, stripe.api_key if simulated else None) | {"api_url": api_url}
            )
        else:
            _greet(pipeline, exports, simulated=bool(simulated))
        stack.enter_context(pipeline.working(workers))
        return _run(command) if command else _wait()
    return OK


def _route(text: str) -> tuple[str, str]:
    types, _, function = text.partition("=")
    if not function:
        raise Misuse(
            f"--on takes TYPE=MODULE:FUNCTION or TYPE=URL, as in order.paid=shop:fulfil: {text!r}."
        )
    return types, function


@contextmanager
def _json_lines() -> Iterator[Callable[[LogEntry], None]]:
    """Keep stdout for JSON, and send what the app prints to stderr."""
    out = sys.stdout
    with redirect_stdout(sys.stderr):
        # One write, as several threads share it.
        yield lambda entry: print(
            f"{json.dumps(entry, default=str)}\n", end="", file=out, flush=True
        )


def _listen(stack: ExitStack, pipeline: Pipeline, port: int) -> Pipeline:
    try:
        return stack.enter_context(pipeline.listening(port))
    except OSError as error:
        raise BillhookError(f"Port {port} is not free ({error.strerror}). Try --port 0.") from None


def _add_handlers(
    pipeline: Pipeline, routes: Sequence[tuple[str, str]], show: Callable[[LogEntry], None]
) -> None:
    sys.path.insert(0, str(Path.cwd()))
    pipeline.call_listeners.append(lambda call: show(entry_of_call(call)))
    for types, name in routes:
        pipeline.on(types, handlers.load(name))


def _description(running: dev_file.Dev, simulated_key: str | None) -> dict[str, Any]:
    return {
        "webhook_url": running.deployment.webhook_url,
        "aws_endpoint_url": running.aws_endpoint_url,
        "region": REGION,
        **{name: getattr(running.deployment, name) for name in DESCRIBED},
        "stripe_key": simulated_key,
    }


def _greet(pipeline: Pipeline, exports: dict[str, str], *, simulated: bool) -> None:
    deployment = pipeline.deployment
    say("Listening on", deployment.webhook_url)
    say("To point your app here:")
    for name, value in exports.items():
        if simulated or name != environment.KEY:
            say(f"  export {name}={shlex.quote(value)}")
    if simulated:
        say("Stripe is simulated. In another terminal, in this folder: billhook trigger lifecycle")
        say("Or, with Stripe's own CLI:")
        key, api = pipeline.stripe.api_key, deployment.stripe_api
        say(f"  STRIPE_API_KEY={key} stripe trigger EVENT --api-base {api}")
    else:
        events = shlex.quote(",".join(pipeline.event_types()))
        say(f"Reading {deployment.mode} data from {deployment.stripe_api}. For events:")
        say(f"  stripe listen --events {events} --forward-to {deployment.webhook_url}")


def _wait() -> int:
    # A signal that reaches another thread would not wake one endless wait.
    while True:
        time.sleep(WAKE_SECONDS)


def _run(command: Sequence[str]) -> int:
    """Run the user's app until it ends, and return its exit code. If `dev` ends first, stop it."""
    try:
        app = subprocess.Popen(command, stdout=sys.stdout)
    except OSError as error:
        raise Misuse(f"{command[0]!r} cannot be run: {error.strerror}.") from None
    with app:
        try:
            while app.poll() is None:
                time.sleep(WAKE_SECONDS)
        finally:
            app.terminate()
    return app.returncode
