"""The source of the earlier releases, from this repository's history."""

import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
COMMITS = {"0.1.0": "c3e2c9f", "0.2.0": "10ea21b", "0.3.0": "cdd72d4"}


def extract(release, folder):
    """Put a release's files in `folder`. Skips the test in a clone that lacks the commit."""
    archive = subprocess.run(["git", "archive", COMMITS[release]], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"This clone lacks {COMMITS[release]}, which is {release}.")
    folder.mkdir(exist_ok=True)
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder
