"""A month's renewals and a first backfill, on the simulated clock."""

from math import ceil
from typing import Any

from benchmarks.sizes import sized
from billhook.functions.reconciler.reconciler import DEADLINE_MARGIN
from rigs.simulation import hauls
from rigs.simulation.pipeline import RECONCILER_SECONDS

RENEWALS = sized(100_000, tiny=200)
CUSTOMERS = sized(10_000, tiny=50)
SHORTER_RENEWALS = sized(10_000, tiny=200)
PAID_LATER: dict[str, Any] = {"thin": True, "paid_after": hauls.AN_HOUR_LATER}
HARDER_CASES = {
    "paid_later": PAID_LATER,
    "payment_intents": PAID_LATER | {"payment_intents": True},
    "entitlements": PAID_LATER | {"entitlements": True},
}


def waits() -> dict[str, float]:
    renewals = complete(hauls.renewals(RENEWALS))
    backfill = complete(hauls.backfill(CUSTOMERS, signups=True))
    in_renewals, in_backfill = (percentile_99(each.signup_waits) for each in (renewals, backfill))
    return {
        "renewal_wait_minutes": renewals.longest_renewal_wait / 60,
        "stripe_reads_per_renewal_in_a_crowd": renewals.stripe_reads / RENEWALS,
        "signup_wait_seconds": max(in_renewals, in_backfill),
        "signup_wait_seconds_in_renewals": in_renewals,
        "signup_wait_seconds_in_backfill": in_backfill,
        "longest_signup_wait_seconds": max(renewals.signup_waits + backfill.signup_waits),
        "backfill_minutes": backfill.seconds / 60,
    }


def harder_waits() -> dict[str, Any]:
    """A tenth of the hour, at the same rate."""
    figures = {}
    for name, case in HARDER_CASES.items():
        outcome = complete(hauls.renewals(SHORTER_RENEWALS, **case))
        figures[name] = {
            "renewal_wait_minutes": outcome.longest_renewal_wait / 60,
            "signup_wait_seconds": percentile_99(outcome.signup_waits),
            "stripe_reads_per_renewal": outcome.stripe_reads / SHORTER_RENEWALS,
        }
    longest = figures["entitlements"]["renewal_wait_minutes"]
    return {"entitlements_wait_minutes": longest, "harder_renewals": figures}


def sweeps() -> dict[str, Any]:
    minutes = {str(count): hauls.daily_sweep(count) / 60 for count in (CUSTOMERS, RENEWALS)}
    minutes_a_day = 24 * (RECONCILER_SECONDS - DEADLINE_MARGIN.total_seconds()) / 60
    largest = RENEWALS * minutes_a_day / minutes[str(RENEWALS)]
    return {"sweep_minutes": minutes, "largest_daily_sweep": int(largest)}


def backfill_reads() -> dict[str, float]:
    backfill = complete(hauls.backfill(CUSTOMERS, signups=False))
    return {"backfill_reads_per_customer": backfill.stripe_reads / CUSTOMERS}


def complete(outcome: hauls.Outcome) -> hauls.Outcome:
    assert not outcome.dead, f"{outcome.dead} messages were dead-lettered."
    assert not outcome.unapplied, f"{outcome.unapplied} subscribers were left wrong."
    return outcome


def percentile_99(waits: list[float]) -> float:
    """By rank, so that it is a wait which somebody had."""
    return sorted(waits)[ceil(0.99 * len(waits)) - 1]
