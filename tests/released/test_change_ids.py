"""Apps keep the ids of the changes that they have acted on. A new id makes them act again."""

import pytest

from tests.released import stories
from tests.released.recorded import recorded, releases_with

STORIES = {
    "change_ids": (stories.PLAIN, stories.each_change),
    "change_ids_full": (stories.FULL, stories.each_later_change),
    "change_ids_lifecycle": (stories.PLAIN, stories.each_lifecycle_change),
}


@pytest.mark.parametrize("name", STORIES)
def test_each_type_of_change_keeps_its_id(emulator, name):
    shop, play = STORIES[name]
    with stories.deployed(emulator, shop) as hook:
        play(hook)
        ids = stories.change_ids(hook)

    assert releases_with(name)
    for release in releases_with(name):
        then = recorded(name, release)
        types = {each.split()[0] for each in then.values()}
        assert {id: each for id, each in ids.items() if each.split()[0] in types} == then, release
