"""`billhook trigger`."""

from typing import Annotated

import msgspec
import requests
from cyclopts import Parameter, validators

from billhook.cli.exits import NEEDS_ATTENTION, OK, Misuse
from billhook.cli.output import AsJson, counted, note, say, show_json, show_table
from billhook.client import MAX_ID_LENGTH
from billhook.errors import BillhookError
from billhook.local import dev_file
from billhook.local.triggers import Fault, Scenario, Selection, Trigger, TriggerResult


def trigger(
    scenario: Scenario,
    /,
    *,
    user: str = "u_42",
    price: str | None = None,
    seats: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=999_999))] | None = None,
    trial: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=730))] | None = None,
    feature: Annotated[tuple[str, ...], Parameter(negative=())] = (),
    fault: Annotated[tuple[Fault, ...], Parameter(negative=())] = (),
    as_json: AsJson = False,
) -> int:
    """Play a scenario into the `billhook dev` that runs in this folder.

    It returns when the result is stored and your handlers have run. It exits with 3 if an event or
    a handler failed for good. A scenario that needs a renewal or a trial's end skips ahead to it,
    and that time passes for every user.

    Parameters
    ----------
    scenario
        `lifecycle` is subscribe, upgrade, fail-payment and cancel in turn.
    user
        Whom it happens to. A user who lacks the subscription or order for it buys one first.
    price
        The id or lookup key of the price to buy or upgrade to. An unknown name makes a price.
    seats
        The quantity to buy or upgrade to.
    trial
        The days of a new subscription's trial.
    feature
        An entitlement that comes with the price, by its lookup key. Can be repeated.
    fault
        What goes wrong on the way. Can be repeated.
    """
    if not 0 < len(user.strip()) <= MAX_ID_LENGTH:
        raise Misuse(f"--user needs an id of 1 to {MAX_ID_LENGTH} characters.")
    selection = Selection(price and price.strip(), seats, trial, feature)
    result = _play(Trigger(scenario, user.strip(), fault, selection))
    (show_json if as_json else _show)(result)
    problems = _problems(result)
    for problem in problems:
        note(f"{problem} The output of `billhook dev` says why.")
    return NEEDS_ATTENTION if problems else OK


def _play(wanted: Trigger) -> TriggerResult:
    url = dev_file.find().trigger_url
    if not url:
        raise BillhookError("This `billhook dev` is using Stripe itself. Run `stripe trigger`.")
    with requests.Session() as direct:
        direct.trust_env = False
        try:
            # No limit on the answer: `dev` keeps its own.
            answer = direct.post(url, msgspec.json.encode(wanted), timeout=(5, None))
        except requests.ConnectionError:
            raise BillhookError("`billhook dev` stopped before the scenario was over.") from None
    if not answer.ok:
        raise BillhookError(answer.text)
    return msgspec.json.decode(answer.content, type=TriggerResult)


def _show(result: TriggerResult) -> None:
    say(f"Stripe sent {counted(len(result.events), 'event')}:", ", ".join(result.events))
    ids = msgspec.structs.asdict(result).items()
    show_table(("Id", "Value"), (each for each in ids if isinstance(each[1], str)))
    if result.handlers:
        say()
        show_table(("Handler", "Change", "Outcome"), map(msgspec.structs.astuple, result.handlers))


def _problems(result: TriggerResult) -> list[str]:
    problems = [
        f"{each.handler} failed on {each.change_type}."
        for each in result.handlers
        if each.outcome == "dead"
    ]
    if result.dead_letters:
        problems.append(f"{counted(result.dead_letters, 'event')} went to the dead-letter queue.")
    if not result.settled:
        problems.append("An event or a handler is still not done.")
    return problems
