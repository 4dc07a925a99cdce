"""What this version breaks, on purpose, for a program that follows the last release's manual."""

import re

from tests.released.manual import ROOT

BREAKS: dict[str, str] = {}
"""How each break's description begins, and words of its upgrade step in the changelog."""


def unannounced(found):
    """Return those of these breaks for which this version's changelog has no upgrade step."""
    newest = re.split(r"^## ", (ROOT / "CHANGELOG.md").read_text(), flags=re.M)[1]
    announced = tuple(name for name, step in BREAKS.items() if step in " ".join(newest.split()))
    return [each for each in found if not each.startswith(announced)]
