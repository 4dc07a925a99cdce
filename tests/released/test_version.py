"""pip upgrades only to a newer version, so whatever is new needs one."""

import re
import tomllib
from pathlib import Path

from billhook import __version__
from billhook.cli.app import app
from tests.released import surface
from tests.released.recorded import LAST, RELEASES, recorded

ROOT = Path(__file__).parents[2]


def test_a_surface_that_differs_from_the_last_release_has_a_newer_version():
    now = {"names": surface.library(), "commands": surface.commands(app)}
    assert surface.unversioned_changes(now, __version__) == []


def test_an_addition_under_the_released_version_is_noticed():
    released = recorded("commands", LAST)
    more = released | {"new": released["doctor"]}

    assert surface.unversioned_changes({"commands": released}, LAST) == []
    assert surface.unversioned_changes({"commands": more}, LAST) == ["new"]


def test_the_package_and_pip_give_the_same_version():
    assert tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"] == __version__


def test_the_changelog_has_this_version_and_each_release_newest_first():
    headings = re.findall(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.M)
    assert headings == list(dict.fromkeys([__version__, *reversed(RELEASES)]))
