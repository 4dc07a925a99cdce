"""One user's spends at once, on a DynamoDB whose transactions conflict."""

from collections import Counter

import pytest

from rigs.simulation.spenders import Spenders


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("included", [1000, 30])
def test_fifty_spends_at_once_all_get_an_answer_and_take_what_is_left(included, seed):
    world, allowed = Spenders(included, seed=seed), min(included, 50)

    answers = world.spend([0] * 50)

    assert Counter(each.allowed for each in answers) == Counter(
        {True: allowed, False: 50 - allowed}
    )
    assert world.used() == allowed
    assert world.dynamodb.conflicts >= 49


def test_two_servers_answer_400_spends_a_second_within_a_second():
    world = Spenders(1000, servers=2)

    answers = world.spend([number / 400 for number in range(1200)])

    assert Counter(each.allowed for each in answers) == Counter({True: 1000, False: 200})
    assert world.used() == 1000
    assert max(each.seconds for each in answers) < 1
    assert world.network.calls["transact_write_items"] < 1200 / 4
