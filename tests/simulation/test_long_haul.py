"""Hours of trouble on a simulated clock, with the live defaults: nothing is dead-lettered."""

import statistics

import pytest

from rigs.simulation import hauls
from rigs.simulation.pipeline import CONSUMERS


def report(outcome):
    figures = {**vars(outcome), "signup_waits": max(outcome.signup_waits, default=0)}
    print("\n" + ", ".join(f"{name} {value:,.0f}" for name, value in figures.items()))
    return outcome


@pytest.mark.parametrize("fault", ["stripe 500", "stripe 429"])
def test_six_hours_of_errors_from_stripe_dead_letter_nothing(soak, fault):
    outcome = report(hauls.outage(fault, 300 if soak else 20))

    assert outcome.longest_renewal_wait > 6 * hauls.HOUR
    assert (outcome.dead, outcome.unapplied) == (0, 0)


def test_six_hours_of_silence_from_stripe_dead_letter_nothing(soak):
    """Timeouts run a full batch into the deadline, and a hand-back uses up a receive too."""
    consumers = CONSUMERS if soak else 1

    outcome = report(hauls.outage("stripe timeout", 75 * consumers, consumers=consumers))

    assert outcome.longest_renewal_wait > 6 * hauls.HOUR
    assert (outcome.dead, outcome.unapplied) == (0, 0)


def test_100_000_renewals_an_hour_keep_no_new_payer_waiting():
    """`make bench` plays the whole hour, and a backfill of 10,000."""
    outcome = report(hauls.renewals(1_000))

    assert (outcome.dead, outcome.unapplied) == (0, 0)
    assert outcome.longest_renewal_wait <= 20 * 60
    assert statistics.quantiles(outcome.signup_waits, n=100, method="inclusive")[98] <= 10


def test_renewals_against_an_exhausted_rate_limit_dead_letter_nothing(soak):
    outcome = report(hauls.renewals(3_000 if soak else 300, app_reads=(20, 25)))

    assert outcome.rate_limited > outcome.stripe_reads / 40
    assert (outcome.dead, outcome.unapplied) == (0, 0)


def test_a_backfill_brings_in_everyone_and_keeps_no_new_payer_waiting():
    outcome = report(hauls.backfill(300))

    assert (outcome.dead, outcome.unapplied) == (0, 0)
    assert max(outcome.signup_waits) <= 10
