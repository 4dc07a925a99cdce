"""`billhook erase`: remove a user from every table."""

from billhook.cli.output import counted, progress, say, show_json
from billhook.cli.prompts import confirm
from billhook.cli.target import NO_FLAGS, Common, find
from billhook.cli.typed import Account, DryRun, UserId, Yes
from billhook.store.erasure import Erasure, despite_conflicts
from billhook.system.clock import Clock

NOUNS = {"credits": "credit total"}


def erase(
    user: UserId,
    /,
    *,
    account: Account = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    common: Common = NO_FLAGS,
) -> None:
    """Remove a user's id, metadata, descriptions, invoice links, payloads and use, for good.

    Their credits end with it, and if the same id returns, it has its free allowances anew.
    """
    target = find(common)
    erasure = Erasure(target.store, account, user)
    with progress("Reading the tables"):
        traces = erasure.find()
        counters, receipts = target.usage.of_user(account, user)
    counts = {name: len(ids) for name, ids in vars(traces).items()}
    counts["use_rows"] = len(counters) + len(receipts)
    places = ", ".join(
        counted(count, NOUNS.get(name, name.replace("_", " ").removesuffix("s")))
        for name, count in counts.items()
        if count
    )
    if not dry_run:
        what = (
            f"This erases {user} from {places}. Any lifetime purchase or credit of theirs ends."
            if places
            else f"Nothing stored names {user}. This keeps their past sales from ever naming them."
        )
        confirm(f"{what} It cannot be undone.", yes=yes)
        with progress("Erasing"):
            erasure.erase(traces, Clock().now())
            # Last, or their packs would be unspent for a moment.
            despite_conflicts(target.usage.erase, account, user)
    if common.json:
        show_json({"dry_run": dry_run, "counts": counts})
    elif not places:
        say(f"Nothing stored names {user}. For a connected account's user, pass --account.")
    elif dry_run:
        say(f"Would erase {user} from {places}.")
    else:
        say(f"Erased {user} from {places}. Stripe, backups and queues are not touched.")
