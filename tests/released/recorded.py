"""What `record.py` recorded from each release. Never edit it to make a test pass."""

import json
from functools import cache
from pathlib import Path

from packaging.version import Version

HERE = Path(__file__).parent
RELEASES = sorted((folder.name for folder in HERE.glob("*.*.*/")), key=Version)
"""Oldest first."""
LAST = RELEASES[-1]


@cache
def recorded(name, release=RELEASES[0]):
    return json.loads((HERE / release / f"{name}.json").read_bytes())


def releases_with(name):
    return [release for release in RELEASES if (HERE / release / f"{name}.json").exists()]
