"""`billhook link`: write the user ids from a CSV file to the customers' metadata in Stripe."""

from collections.abc import Callable
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Annotated, get_args

from cyclopts import Parameter

from billhook.cli.exits import NEEDS_ATTENTION, OK, Misuse
from billhook.cli.link.file import read_rows
from billhook.cli.link.linker import Linker
from billhook.cli.link.plan import WRITING, Action, Plan, Step
from billhook.cli.output import counted, note, say, show_json_with_list
from billhook.cli.prompts import ask_api_key, confirm
from billhook.cli.target import NO_FLAGS, Common, Target, find
from billhook.cli.typed import Account, DryRun, Word, Yes
from billhook.errors import BillhookError, StripeFailure, StripeForbidden
from billhook.stripe.api import StripeApi

SHOWN_BEFORE_ASKING = 10
COUNTED = [action for action in get_args(Action) if action != "unchecked"]
LEFT_ALONE: dict[Action, str] = {
    "unchanged": "already linked",
    "conflict": "with another user (see --overwrite)",
    "deleted": "deleted in Stripe",
    "bad": "in bad rows",
    "no_customer": "without a customer",
}


def link(
    file: Path,
    /,
    *,
    user_column: Annotated[Word | None, Parameter(help="The heading of the user ids.")] = None,
    overwrite: Annotated[
        bool, Parameter(negative=(), help="Also relink customers that have another user.")
    ] = False,
    skip_bad_rows: Annotated[
        bool, Parameter(negative=(), help="Link the good rows although some are bad.")
    ] = False,
    account: Account = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    common: Common = NO_FLAGS,
) -> int:
    """Write the user ids in a CSV file to their customers' metadata in Stripe.

    It needs a key of your own that may write Customers, from STRIPE_SECRET_KEY or a prompt.
    """
    target = find(common)
    key = target.deployment.user_id_key
    with closing(Plan(read_rows(file, key, user_column))) as plan:
        if not skip_bad_rows:
            _refuse_bad_rows(plan)
        api, store = _own_stripe(target), target.store
        linker = Linker(api=api, store=store, account=account, user_id_key=key, overwrite=overwrite)
        linker.check(plan)
        if not skip_bad_rows:
            _refuse_bad_rows(plan)
        show = note if common.json else say
        if not (dry_run and common.json):
            _show_plan(plan, show, None if dry_run else SHOWN_BEFORE_ASKING)
        if not dry_run:
            _write(linker, plan, show, yes)
        counts = dict.fromkeys(COUNTED, 0) | plan.counts()
        if common.json:
            rows = (step._asdict() for step in plan.steps())
            show_json_with_list({"dry_run": dry_run, "counts": counts}, "rows", rows)
        else:
            say(_summary("Would link" if dry_run else "Linked", counts))
    return NEEDS_ATTENTION if counts["conflict"] or counts["deleted"] or counts["bad"] else OK


def _refuse_bad_rows(plan: Plan) -> None:
    if count := plan.counts().get("bad"):
        for step in plan.steps("bad"):
            note(_describe(step))
        raise Misuse(
            f"The file has {counted(count, 'bad row')}, so nothing was written. "
            "Correct it, or pass --skip-bad-rows."
        )


def _own_stripe(target: Target) -> StripeApi:
    """Use the operator's key, since the stack's only reads. `billhook dev`'s is your own."""
    return target.stripe(None if target.is_local else ask_api_key(target.deployment.mode))


def _show_plan(plan: Plan, show: Callable[[str], None], most: int | None) -> None:
    """Show up to `most` of the plain links, and every row that is not one."""
    for step in islice(plan.steps("link"), most):
        show(_describe(step))
    if most and (more := plan.counts().get("link", 0) - most) > 0:
        show(f"And {more} more, which --dry-run lists.")
    for step in plan.steps("overwrite", "conflict", "deleted", "bad"):
        show(_describe(step))


def _write(linker: Linker, plan: Plan, show: Callable[[str], None], yes: bool) -> None:
    if not (total := _to_write(plan.counts())):
        return
    customers = counted(total, "customer")
    confirm(f"This sets metadata[{linker.user_id_key}] on {customers} in Stripe.", yes=yes)
    try:
        for step in linker.write(plan, total):
            show(_describe(step))
    except StripeForbidden as error:
        raise BillhookError(f"{error} Use a key that may write Customers.") from None
    except StripeFailure as error:
        raise BillhookError(f"{error} Run this again to link the rest.") from None


def _to_write(counts: dict[Action, int]) -> int:
    return sum(counts.get(action, 0) for action in WRITING)


def _summary(done: str, counts: dict[Action, int]) -> str:
    left = ", ".join(f"{counts[each]} {why}" for each, why in LEFT_ALONE.items() if counts[each])
    linked = f"{done} {counted(_to_write(counts), 'customer')}."
    return f"{linked} Left alone: {left}." if left else linked


def _describe(step: Step) -> str:
    customer, user, other = step.customer_id, step.user_id, step.detail
    what = {
        "link": f"{customer} gets the user {user}",
        "overwrite": f"{customer} gets the user {user} in place of {other}",
        "conflict": f"{customer} keeps the user {other}, and does not get {user}",
        "unchanged": f"{customer} has the user {user} already",
        "deleted": f"{customer} is deleted in Stripe",
    }
    return f"Line {step.line}: {what.get(step.action, step.detail)}."
