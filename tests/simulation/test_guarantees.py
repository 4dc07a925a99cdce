"""The first seeds of the search. `python -m tests.simulation` plays many more."""

import os
import subprocess
import sys
from pathlib import Path

from rigs.simulation.network import FAULTS, RESENT
from tests.simulation import author, books, mutations, paying, plans
from tests.simulation.author import draw
from tests.simulation.plans import Plan, World
from tests.simulation.search import TESTED_SEEDS, TOO_HARD, minimised, play, search
from tests.simulation.settings import SWITCHES

EXERCISED = (
    *FAULTS,
    *(f"delivery: {how}" for how in plans.DELIVERIES),
    *(f"action: {action}" for action in author.EVERYTHING if action != "abandon_checkout"),
    *(f"action: {action}" for action in paying.ACTIONS),
    *(
        f"withheld: {why}"
        for why in ("first_payment_failed", "dispute_lost", "unpaid", "grant_ended")
    ),
    *(f"reconciler: {task}" for task in ("catch_up", "sweep", "scheduled", "orders", "history")),
    *(f"deploy: {setting} {state}" for setting in SWITCHES for state in ("on", "off")),
    *(f"change: refund.{outcome}" for outcome in ("succeeded", "failed")),
    *("change: dispute.closed", "change: order.failed", "change: user.access.revoked"),
    *(
        "change: subscription.trial_ending",
        "change: user.changed",
        "actions in a connected account",
    ),
    *("erasures", "erasures refused", "erasures run again"),
    *("checkout returns", "repairs", "replays", "early steps", "covered", "lags", "bulk writes"),
    "read ahead",
    *(f"spend: {answer}" for answer in ("charged", "repeated", "refused", "invalid", "no answer")),
    *("give_back: done", "top_up: done", "balance: done", "deploy: catalog edited"),
    *("action: buy_packs", "action: change_plan", "action: be_billed_on_time"),
    *(RESENT, "writes that met a transaction"),
)


def test_no_schedule_breaks_a_guarantee():
    tally = search(TESTED_SEEDS)

    assert [name for name in EXERCISED if not tally[name]] == []
    assert tally[TOO_HARD] == 0


def test_a_schedule_that_is_too_hard_to_judge_is_counted_and_shown(monkeypatch, capsys):
    monkeypatch.setattr(books, "MOST_STATES", 1)

    tally = search([3])

    assert tally[TOO_HARD] == 1
    assert "Seed 3 is too hard to judge." in capsys.readouterr().out


def test_a_seed_replays_call_for_call_in_another_process():
    told = [repr(draw(5).world)]
    play(draw(5), tell=told.append)

    replay = subprocess.run(
        [sys.executable, "-m", "tests.simulation", "--replay", "5"],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "PYTHONHASHSEED": "1"},
        capture_output=True,
        text=True,
        check=True,
    )

    assert any("reads /v1/" in line for line in told)
    assert replay.stdout.splitlines() == told


def test_the_shortcut_past_the_sdk_changes_nothing():
    for world, steps in map(draw, range(12)):
        with_sdk, without = [], []
        play(Plan(world._replace(through_the_sdk=True), steps), tell=with_sdk.append)
        play(Plan(world._replace(through_the_sdk=False), steps), tell=without.append)

        assert with_sdk == without


def test_a_failure_is_cut_down_to_the_steps_that_matter():
    needed = [plans.Happen(0, "check_out", "a"), plans.Run(0)]
    steps = [plans.Happen(1, "buy", "b", "late"), needed[0], plans.Wait(2), needed[1]]

    with mutations.applied(mutations.mark_first_then_work):
        plan = minimised(Plan(World(small_pages=True), steps))

    assert plan.world == World()
    assert [type(step) for step in plan.steps] == [plans.Happen, plans.Run]
